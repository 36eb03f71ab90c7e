//! Running this program again in namespaces of its own, which end with it.

use std::path::Path;
use std::process::{Command, ExitStatus};
use std::{env, fs};

use anyhow::{Result, ensure};

use super::parts::Parts;
use crate::process::{self, Process, ScratchDir};

const ISOLATED: &str = "RELOADER_E2E_ISOLATED";

/// Whether [`rerun_isolated`] started this process.
pub fn is_isolated() -> bool {
    env::var_os(ISOLATED).is_some()
}

/// Installs the node's parts, and runs this program to its end in private namespaces, with further variables. Nothing
/// can be downloaded in there, so install every other tool first.
pub async fn rerun_isolated(variables: &[(&str, &Path)]) -> Result<ExitStatus> {
    Parts::find().await?;
    // The end of a pid namespace kills the guardians in it too, so their directories go inside one of ours.
    let scratch = ScratchDir::new()?;
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    unshare.arg(env::current_exe()?).env(ISOLATED, "1").env("TMPDIR", scratch.path()).envs(variables.iter().copied());
    Ok(Process::spawn_attached(&mut unshare)?.wait().await)
}

/// Makes sure that the namespaces are private, and sets them up.
pub(super) async fn enter(parts: &Parts) -> Result<()> {
    // The first line is the table's heading.
    let has_routes = fs::read_to_string("/proc/net/route")?.lines().count() > 1;
    ensure!(std::process::id() == 1 && !has_routes, "a node boots only in the namespaces of `rerun_isolated`");
    for args in [["ip", "link", "set", "lo", "up"], ["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"]] {
        let output = process::run(Command::new(&parts.busybox).args(args), "").await?;
        ensure!(output.status.success(), "`{}` failed: {}", args.join(" "), output.stderr);
    }
    Ok(())
}
