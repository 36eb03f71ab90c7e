//! What a node is made of, installed or built on first use.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::chart::in_repository;
use crate::process;
use crate::tools::{self, CONTROL_PLANE, ControlPlane, on_path};

const KUBELET: &str = "kubernetes-node=1.34.3";

/// Each program that the system has to provide, and Debian's package for it.
const SYSTEM_TOOLS: [(&str, &str); 6] = [
    ("qemu-system-x86_64", "qemu-system-x86"),
    ("crun", "crun"),
    ("kmod", "kmod"),
    ("umoci", "umoci"),
    ("unshare", "util-linux"),
    ("apt-get", "apt"),
];

pub(super) struct Parts {
    pub scheduler: PathBuf,
    pub kernel: PathBuf,
    /// The guest's programs, as an initramfs.
    pub programs: PathBuf,
    /// It runs on this machine too, as `cpio` and `ip`.
    pub busybox: PathBuf,
}

impl Parts {
    /// Needs the network only the first time.
    pub async fn find() -> Result<Self> {
        for (program, package) in SYSTEM_TOOLS {
            on_path(program).with_context(|| {
                format!("{program} is not on PATH; `just test-node` installs it on Debian, from the package {package}")
            })?;
        }
        ControlPlane::find().await?;
        let scheduler = tools::install(&CONTROL_PLANE).await?.join("kube-scheduler");
        let built = build().await?;
        let [kernel, programs, busybox] = ["kernel", "programs.cpio", "busybox"].map(|name| built.join(name));
        Ok(Self { scheduler, kernel, programs, busybox })
    }
}

async fn build() -> Result<PathBuf> {
    let script = in_repository("e2e/src/node/build.sh");
    let recipe = Sha256::new().chain_update(fs::read(&script)?).chain_update(KUBELET).finalize();
    let cache = tools::cache()?;
    let built = cache.join(format!("node-{}", hex::encode(&recipe[..6])));
    if built.exists() {
        return Ok(built);
    }

    let kubelet = tools::install(&[KUBELET]).await?.join("kubelet");
    eprintln!("Building the node in {}", built.display());
    let unfinished = tempfile::tempdir_in(cache)?;
    let output = process::run(Command::new(script).arg(kubelet).arg(unfinished.path()), "").await?;
    ensure!(output.status.success(), "cannot build the node:\n{}{}", output.stdout, output.stderr);
    fs::rename(unfinished.path(), &built).with_context(|| format!("cannot create {}", built.display()))?;
    Ok(built)
}
