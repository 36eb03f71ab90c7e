//! The operator's executable: building it, and running it once.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::process::{self, Output};
use crate::wait::TIMEOUT;

/// A Cargo profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// For tests.
    Debug,
    /// For the benchmark and the image.
    Release,
}

/// `$RELOADER_BIN` if it is set; else the workspace's `reloader`, built once a process.
pub async fn binary(profile: Profile) -> Result<PathBuf> {
    static BUILT: [OnceCell<Result<PathBuf, String>>; 2] = [OnceCell::const_new(), OnceCell::const_new()];
    if let Some(path) = env::var_os("RELOADER_BIN") {
        return std::fs::canonicalize(&path).with_context(|| format!("RELOADER_BIN is {}", path.display()));
    }
    let build = async || build(profile).await.map_err(|error| format!("{error:#}"));
    BUILT[profile as usize].get_or_init(build).await.clone().map_err(anyhow::Error::msg)
}

async fn build(profile: Profile) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    // `--workspace` resolves features as `cargo test --workspace` does, so the dependencies are already built.
    cargo.args(["build", "--workspace", "--bin", "reloader", "--message-format=json-render-diagnostics"]);
    if profile == Profile::Release {
        cargo.arg("--release");
    }
    // Cargo set these for this process. Some build scripts watch them, and would run again.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let output = process::run(&mut cargo, "").await?;
    ensure!(output.status.success(), "the operator does not build:\n{}", output.stderr);
    let mut messages = output.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).context("cargo built no executable")
}

/// Runs the binary to its end with nothing in its environment but this kubeconfig.
pub async fn run_reloader(kubeconfig: &Path, args: &[&str]) -> Output {
    let mut command = Command::new(binary(Profile::Debug).await.unwrap_or_else(|error| panic!("{error:#}")));
    command.args(args).env_clear().env("KUBECONFIG", kubeconfig);
    let output = tokio::time::timeout(2 * TIMEOUT, process::run(&mut command, "")).await;
    output.unwrap_or_else(|_| panic!("`reloader {}` did not end", args.join(" "))).expect("the binary starts")
}
