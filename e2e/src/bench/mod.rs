//! The benchmark. It judges an operator only by its process and its patches, so it can measure any that takes
//! Stakater Reloader's flags and annotations.

mod failover;
mod fleet;
mod harness;
mod hostile;
mod memory;
mod speed;

use std::path::PathBuf;

use anyhow::Result;

use self::harness::Subject;
use crate::{Profile, binary};

/// What to measure.
#[derive(clap::Args)]
pub struct Options {
    /// Measure this executable in place of the workspace's release build.
    #[arg(long, value_name = "PATH")]
    operator: Option<PathBuf>,
    /// Run only this part.
    #[arg(long)]
    only: Option<Part>,
    /// Arguments for the operator. For reloader-rs, pass --debounce=0s along with --operator.
    #[arg(last = true)]
    args: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    Memory,
    Speed,
    Hostile,
    Failover,
}

/// Runs the benchmark, and prints each row of its table as it is measured.
pub async fn run(options: Options) -> Result<()> {
    let wanted = |part| options.only.is_none_or(|only| only == part);
    let own_build = options.operator.is_none();
    let subject = match options.operator {
        Some(path) => Subject { program: path.canonicalize()?, args: options.args },
        None => {
            let own = ["--debounce=0s", "--http-addr=127.0.0.1:0"].map(String::from);
            Subject { program: binary(Profile::Release).await?, args: own.into_iter().chain(options.args).collect() }
        }
    };
    println!("| Work | Result |\n|---|---|");
    if wanted(Part::Memory) {
        memory::measure(&subject, 200).await?;
        memory::measure(&subject, 2000).await?;
    }
    if wanted(Part::Speed) {
        speed::measure(&subject).await?;
    }
    if wanted(Part::Hostile) {
        hostile::measure(&subject).await?;
    }
    if own_build && wanted(Part::Failover) {
        failover::measure(&subject).await?;
    }
    Ok(())
}
