//! The subcommands. They judge with `reloader-core` and the config on the operator's Lease, so they agree with it.

mod audit;
mod checks;
mod choice;
mod cluster;
mod connection;
mod consumers;
mod effect;
mod error;
mod explain;
mod finding;
mod impact;
mod install;
mod install_lookup;
mod inventory;
pub mod invocation;
mod name;
mod operator_rights;
pub mod output;
mod release;
mod request;
mod results;
mod resume;
mod scope;
mod skip;
mod stages;
mod stale;
mod subject;
mod target;
mod wait;
mod watching;

use std::process::ExitCode;

/// A subcommand.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the running pods that started before one of their sources changed
    Stale(stale::Stale),
    /// Show what a workload watches and why, what is pending, and what is wrong
    Explain(explain::Explain),
    /// Check every workload and Namespace, or rendered manifests, for mistakes and risks
    Audit(audit::Audit),
    /// Show what would restart if a source changed
    Impact(impact::Impact),
    /// Wait until the current content is rolled out
    Wait(wait::Wait),
    /// Let a deferred, halted or reverted reload go now
    Release(release::Release),
    /// Accept the current content without a restart
    Skip(skip::Skip),
    /// End the pauses that the operator made, and no others
    Resume(resume::Resume),
    /// Print the ReloadState CustomResourceDefinition
    Crd,
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// `interface` is the whole command line, for completions.
    pub async fn run(self, interface: fn() -> clap::Command) -> anyhow::Result<ExitCode> {
        match self {
            Self::Stale(stale) => return stale.run().await,
            Self::Explain(explain) => explain.run().await?,
            Self::Audit(audit) => return audit.run().await,
            Self::Impact(impact) => impact.run().await?,
            Self::Wait(wait) => return wait.run().await,
            Self::Release(release) => return release.run().await,
            Self::Skip(skip) => return skip.run().await,
            Self::Resume(resume) => return resume.run().await,
            Self::Crd => output::print(serde_saphyr::to_string(&reloader_api::crd())?)?,
            Self::Completions { shell } => {
                // The generator panics on a closed pipe.
                let mut interface = interface();
                let mut script = Vec::new();
                let name = interface.get_name().to_owned();
                clap_complete::generate(shell, &mut interface, name, &mut script);
                output::print(String::from_utf8_lossy(&script))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
