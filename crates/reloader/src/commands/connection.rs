//! The flags that every subcommand shares with kubectl, and the cluster that they lead to.

use std::{path::PathBuf, time::Duration};

use anyhow::anyhow;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use reloader_core::duration;

use super::{cluster::Cluster, install::InstallName, name, output::Format};
use crate::api::Api;

#[derive(clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Connection {
    /// The namespace [default: the context's]
    #[arg(short, long, value_parser = name::parse)]
    pub namespace: Option<String>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The install of the operator, by its Lease [default: the one that manages the workload]
    #[arg(long, value_name = "NAMESPACE/LEASE")]
    pub install: Option<InstallName>,
    /// The format of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
}

impl Connection {
    pub async fn open(&self) -> anyhow::Result<Cluster> {
        let config = match self.read_kubeconfig().await {
            Ok(config) => config,
            Err(error) if self.context.is_some() || self.kubeconfig.is_some() => return Err(unusable(error)),
            Err(error) => kube::Config::incluster().map_err(|_| unusable(error))?,
        };
        let api = Api::new(config).map_err(|error| anyhow!("the kubeconfig's credentials cannot be used: {error}"))?;
        let namespace = self.namespace.clone().unwrap_or_else(|| api.default_namespace().to_owned());
        Ok(Cluster::new(api, namespace, self.install.clone()))
    }

    async fn read_kubeconfig(&self) -> Result<kube::Config, KubeconfigError> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from)?;
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        kube::Config::from_custom_kubeconfig(file, &options).await
    }
}

fn unusable(error: KubeconfigError) -> anyhow::Error {
    match error {
        // The parser's message quotes the file, credentials included.
        KubeconfigError::Parse(_) => anyhow!("the kubeconfig cannot be parsed; `kubectl config view` says where"),
        KubeconfigError::ReadConfig(cause, path) => anyhow!("cannot read the kubeconfig {}: {cause}", path.display()),
        KubeconfigError::LoadContext(name) => anyhow!("the kubeconfig has no context {name:?}"),
        KubeconfigError::CurrentContextNotSet => anyhow!("the kubeconfig has no current context; give --context"),
        KubeconfigError::FindPath => anyhow!("there is no kubeconfig; set KUBECONFIG or give --kubeconfig"),
        other => anyhow!("the kubeconfig cannot be used: {other}"),
    }
}

/// Reads the value of `--timeout`.
pub fn timeout(text: &str) -> Result<Duration, String> {
    let timeout = duration::parse(text).map_err(|error| error.to_string())?.unsigned_abs();
    if timeout.is_zero() { Err("expected a duration above zero".to_owned()) } else { Ok(timeout) }
}

/// A timeout as it was given.
pub fn format_timeout(timeout: Duration) -> String {
    duration::format(timeout.try_into().unwrap_or_default())
}
