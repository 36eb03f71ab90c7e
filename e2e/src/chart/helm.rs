//! Helm, at a pinned version and cut off from the user's own settings.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::repository::in_repository;
use crate::process::{self, Output, ScratchDir};
use crate::tools::Tool;
use crate::world::World;

/// Runs Helm in one namespace. Charts are given as paths in the repository.
pub struct Helm {
    program: PathBuf,
    namespace: String,
    kubeconfig: Option<PathBuf>,
    user: Option<String>,
    home: ScratchDir,
}

impl Helm {
    /// Works in `world`'s namespace, as the cluster's administrator.
    pub async fn new(version: Tool, world: &World) -> Self {
        Self { kubeconfig: Some(world.kubeconfig()), ..Self::offline(version, world.namespace()).await }
    }

    /// Has no cluster, so it can only render and lint.
    pub async fn offline(version: Tool, namespace: &str) -> Self {
        let program = version.path().await.unwrap_or_else(|error| panic!("{error:#}"));
        let home = ScratchDir::new().expect("a directory for Helm's files");
        Self { program, namespace: namespace.into(), kubeconfig: None, user: None, home }
    }

    /// Has only the rights of `user`.
    #[must_use]
    pub fn as_user(self, user: &str) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// Runs any command from the repository's root.
    pub async fn run(&self, args: &[&str]) -> Output {
        self.execute(args, "").await
    }

    /// Runs a command that takes a values file.
    pub async fn run_with(&self, args: &[&str], values: &Value) -> Output {
        self.execute(&[args, &["--values=-"]].concat(), &values.to_string()).await
    }

    /// Installs a chart and waits until its pods are ready.
    pub async fn install(&self, release: &str, chart: &str, values: &Value) -> String {
        self.run_with(&["install", release, chart, "--wait", "--timeout=90s"], values).await.success()
    }

    /// Upgrades a release and waits until its pods are ready.
    pub async fn upgrade(&self, release: &str, chart: &str, values: &Value) -> String {
        self.run_with(&["upgrade", release, chart, "--wait", "--timeout=90s"], values).await.success()
    }

    /// The objects that a chart renders, hooks included, for a cluster that has the optional monitoring APIs.
    pub async fn template(&self, release: &str, chart: &str, values: &Value) -> Vec<Value> {
        let apis = "--api-versions=monitoring.coreos.com/v1,autoscaling.k8s.io/v1";
        documents(&self.run_with(&["template", release, chart, apis], values).await.success())
    }

    async fn execute(&self, args: &[&str], stdin: &str) -> Output {
        let mut command = Command::new(&self.program);
        command.args(args).current_dir(in_repository("")).env_clear().env("HOME", self.home.path());
        command.env("HELM_NAMESPACE", &self.namespace);
        command.envs(self.kubeconfig.iter().map(|path| ("KUBECONFIG", path)));
        command.envs(self.user.iter().map(|user| ("HELM_KUBEASUSER", user)));
        process::run(&mut command, stdin).await.expect("Helm starts")
    }
}

/// The documents of a YAML stream, without the empty ones. A repeated key panics.
pub fn documents(yaml: &str) -> Vec<Value> {
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap_or_else(|error| panic!("{error}"));
    documents.retain(|document| !document.is_null());
    documents
}
