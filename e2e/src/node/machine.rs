//! Booting the emulated machine beside a control plane.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::isolation;
use super::parts::Parts;
use crate::chart::in_repository;
use crate::cluster::Cluster;
use crate::manifest::ObjectRef;
use crate::process::{self, Process, ScratchDir, read_log, tail};

const BOOT_TIMEOUT: Duration = Duration::from_secs(300);

/// The guest sees our loopback as 10.0.0.1, which is also the address of the Service `kubernetes`. So pods reach the API
/// server with no kube-proxy.
const NETWORK: &str = "user,model=virtio-net-pci,ipv6=off,net=10.0.0.0/24,host=10.0.0.1,\
    hostfwd=tcp:127.0.0.1:10250-10.0.0.2:10250";

/// The kernel distrusts an emulated TSC and would take a clock that is far slower to read. Fixed addresses let QEMU
/// reuse the code that it has translated.
const KERNEL_ARGS: &str =
    "console=ttyS0 quiet panic=-1 tsc=reliable clocksource=tsc norandmaps nokaslr mitigations=off";

/// A cluster with one real node and no CRD. Dropping it ends both, and in a failing test prints the node's console.
pub struct Node {
    qemu: Process,
    _scheduler: Process,
    cluster: Arc<Cluster>,
    dir: ScratchDir,
}

impl Node {
    /// Boots a node that has the image in this OCI archive, and waits until it is ready.
    pub async fn boot(image: &Path) -> Result<Self> {
        let parts = Parts::find().await?;
        isolation::enter(&parts).await?;
        let cluster = Cluster::for_a_real_node().await?;
        let dir = ScratchDir::new()?;

        let mut scheduler = Command::new(&parts.scheduler);
        scheduler.arg("--kubeconfig").arg(cluster.kubeconfig()).args(["--leader-elect=false", "--secure-port=0"]);
        let scheduler = Process::spawn(scheduler.env_clear(), &dir.path().join("scheduler.log"))?;

        let initramfs = dir.path().join("initramfs");
        write_initramfs(&parts, &cluster, image, &initramfs).await?;
        let mut qemu = Command::new("qemu-system-x86_64");
        // A second processor, or one with AVX, costs more to emulate than it gains.
        qemu.args(["-accel", "tcg", "-smp", "1", "-cpu", "Nehalem", "-m", "2G"]);
        qemu.args(["-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio", "-nic", NETWORK]);
        qemu.arg("-kernel").arg(&parts.kernel).arg("-initrd").arg(&initramfs).args(["-append", KERNEL_ARGS]);
        let qemu = Process::spawn(&mut qemu, &dir.path().join("console.log"))?;

        let mut node = Self { qemu, _scheduler: scheduler, cluster, dir };
        node.wait_ready().await?;
        Ok(node)
    }

    /// The cluster.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    async fn wait_ready(&mut self) -> Result<()> {
        let (api, deadline) = (self.cluster.api(), Instant::now() + BOOT_TIMEOUT);
        let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
        loop {
            let node = api.find(&ObjectRef::new("v1", "Node", "localhost")).await.unwrap_or_default();
            if node["status"]["conditions"].as_array().is_some_and(|conditions| conditions.iter().any(is_ready)) {
                return Ok(());
            }
            if let Some(status) = self.qemu.exit_status() {
                bail!("the node stopped ({status}):\n{}", self.console());
            }
            ensure!(Instant::now() < deadline, "the node is not ready after {BOOT_TIMEOUT:?}:\n{}", self.console());
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    fn console(&self) -> String {
        tail(&read_log(&self.dir.path().join("console.log")), 40)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the node's console ---\n{}", self.console());
        }
    }
}

/// Joins three archives, which the kernel unpacks in turn: the programs, the fixed files, and those of this run.
async fn write_initramfs(parts: &Parts, cluster: &Cluster, image: &Path, initramfs: &Path) -> Result<()> {
    let files = ScratchDir::new()?;
    let [images, kubernetes] = ["images", "etc/kubernetes"].map(|path| files.path().join(path));
    fs::create_dir_all(&images)?;
    fs::create_dir_all(&kubernetes)?;
    fs::copy(image, images.join("operator.tar"))?;
    fs::copy(cluster.ca_file(), kubernetes.join("ca.crt"))?;
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig())?)?;
    kubeconfig["clusters"][0]["cluster"] = json!({"server": "https://10.0.0.1", "certificate-authority": "ca.crt"});
    fs::write(kubernetes.join("kubeconfig"), kubeconfig.to_string())?;

    fs::copy(&parts.programs, initramfs)?;
    for tree in [&in_repository("e2e/src/node/guest"), files.path()] {
        let mut pack = Command::new("sh");
        pack.args(["-c", r#"find . -mindepth 1 | "$0" cpio -o -H newc >>"$1""#]).arg(&parts.busybox).arg(initramfs);
        let output = process::run(pack.current_dir(tree), "").await?;
        ensure!(output.status.success(), "cannot pack {}: {}", tree.display(), output.stderr);
    }
    Ok(())
}
