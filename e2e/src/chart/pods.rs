//! The kubelet's part for the chart's own pods: it runs them, probes them, stops them and reports on them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::container::{Container, ContainerContext, Runtime, text};
use crate::api::Api;
use crate::background::{self, Task};
use crate::cluster::Cluster;
use crate::kubelet::{PodStatus, bind, finish_deletion, report};
use crate::operator::{Profile, binary, get};
use crate::process::{Process, ScratchDir, Signal, read_log, tail};
use crate::proxy::{Proxy, Request};
use crate::wait::eventually;
use crate::watch::{Change, follow};
use crate::world::World;

const REPOSITORY: &str = "localhost/reloader-rs:";
const IMAGE: &str = concat!("localhost/reloader-rs:", env!("CARGO_PKG_VERSION"));
const PROBE_PERIOD: Duration = Duration::from_millis(200);

/// Runs every pod of the chart's image in one namespace, with that pod's own args, environment and token.
///
/// A pod with another tag of the image stays pending, as if the pull had failed. A process that ends is not started
/// again. Dropping this kills them all, and in a failing test prints their logs.
#[must_use = "the pods are killed when this is dropped"]
pub struct Pods {
    _watch: Task,
    node: Arc<Node>,
}

struct Node {
    cluster: Arc<Cluster>,
    runtime: Runtime,
    proxy: Proxy,
    records: Mutex<BTreeMap<String, Record>>,
    dir: ScratchDir,
}

#[derive(Clone)]
struct Record {
    address: SocketAddr,
    exit: Option<ExitStatus>,
}

impl Pods {
    /// Runs them with the workspace's binary. The namespace enforces the `restricted` Pod Security level from now on.
    pub async fn run(world: &World) -> Self {
        let program = binary(Profile::Debug).await.unwrap_or_else(|error| panic!("{error:#}"));
        Self::run_with(world, Runtime::Binary(program)).await
    }

    /// [`run`](Self::run), with another binary or an image.
    pub async fn run_with(world: &World, runtime: Runtime) -> Self {
        world.label(&world.namespace_ref(), "pod-security.kubernetes.io/enforce", "restricted").await;
        world.kubelet().leave_alone(|pod| image(pod).starts_with(REPOSITORY));
        let cluster = world.cluster().clone();
        let proxy = Proxy::start(&cluster);
        let dir = ScratchDir::new().expect("a directory for the pods");
        let node = Arc::new(Node { cluster, runtime, proxy, records: Mutex::default(), dir });
        Self { _watch: background::spawn(node.clone().watch(world.namespace().into())), node }
    }

    /// The requests that RBAC has refused. Pods of a [`Runtime::Image`] go straight to the server, and are not seen.
    pub fn forbidden(&self) -> Vec<String> {
        let forbidden = self.node.proxy.log().into_iter().filter(|request| request.server_status == Some(403));
        forbidden.map(|request| format!("{:?} {}", request.verb, request.path)).collect()
    }

    /// Every request of every pod.
    pub fn requests(&self) -> Vec<Request> {
        self.node.proxy.log()
    }

    /// Waits for a pod's process to end.
    pub async fn wait_exit(&self, pod: &str) -> ExitStatus {
        eventually(&format!("{pod} to exit"), async || self.node.records.lock().get(pod)?.exit).await
    }

    /// The text of a pod's `/metrics`.
    pub async fn metrics(&self, pod: &str) -> String {
        let record = self.node.records.lock().get(pod).cloned().unwrap_or_else(|| panic!("{pod} has never run"));
        get(record.address, "/metrics").await.expect("/metrics answers").1
    }
}

impl Drop for Pods {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for (pod, record) in &*self.node.records.lock() {
                eprintln!("--- {pod} (exit: {:?}) ---\n{}", record.exit, tail(&read_log(&self.node.log(pod)), 30));
            }
            eprintln!("--- forbidden requests ---\n{:#?}", self.forbidden());
        }
    }
}

impl Node {
    async fn watch(self: Arc<Self>, namespace: String) {
        let api = self.cluster.api().in_namespace(&namespace).as_manager("kubelet");
        let mut running: HashMap<String, (CancellationToken, Task)> = HashMap::new();
        follow(api.clone(), format!("/api/v1/namespaces/{namespace}/pods"), |change| {
            let written = match change {
                Change::Listed(pods) => pods,
                Change::Written(pod) => vec![pod],
                Change::Deleted(pod) => return drop(running.remove(text(&pod["metadata"]["uid"]))),
            };
            for pod in written.into_iter().filter(|pod| image(pod).starts_with(REPOSITORY)) {
                let (deleted, _) = running.entry(text(&pod["metadata"]["uid"]).into()).or_insert_with(|| {
                    let deleted = CancellationToken::new();
                    (deleted.clone(), background::spawn(self.clone().sync_pod(api.clone(), pod.clone(), deleted)))
                });
                if pod["metadata"]["deletionTimestamp"].is_string() {
                    deleted.cancel();
                }
            }
        })
        .await;
    }

    async fn sync_pod(self: Arc<Self>, api: Api, mut pod: Value, deleted: CancellationToken) {
        match self.run(&api, &pod, &deleted).await {
            Ok(Some(PodStatus::Succeeded)) => pod["status"]["phase"] = "Succeeded".into(),
            Ok(_) => {}
            Err(error) => eprintln!("pod {} cannot run: {error:#}", pod["metadata"]["name"]),
        }
        deleted.cancelled().await;
        // It fails only if the pod is already gone.
        let _ = finish_deletion(&api, &pod).await;
    }

    /// Runs a pod until its process ends, and gives the last status reported.
    async fn run(&self, api: &Api, pod: &Value, deleted: &CancellationToken) -> Result<Option<PodStatus>> {
        bind(api, pod).await?;
        if image(pod) != IMAGE {
            return Ok(None);
        }
        let name = text(&pod["metadata"]["name"]);
        let dir = self.dir.path().join(name);
        fs::create_dir(&dir)?;
        let context = ContainerContext { cluster: &self.cluster, proxy_url: self.proxy.url(), dir: &dir };
        let mut container = Container::prepare(api, pod, &self.runtime, context).await?;
        let probes = container.probes()?;
        let mut process = Process::spawn(&mut container.command, &self.log(name))?;
        self.records.lock().insert(name.into(), Record { address: container.address, exit: None });

        tokio::select! {
            failed = report_readiness(api, pod, container.address, &probes) => failed?,
            _ = process.wait() => {}
            () = deleted.cancelled() => {}
        }
        process.signal(Signal::TERM);
        let grace = Duration::from_secs(pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or_default());
        if tokio::time::timeout(grace, process.wait()).await.is_err() {
            process.signal(Signal::KILL);
        }
        let exit = process.wait().await;
        self.records.lock().entry(name.into()).and_modify(|record| record.exit = Some(exit));
        let status = match (pod["spec"]["restartPolicy"] == "Always", exit.success()) {
            (true, _) => PodStatus::Unready,
            (false, true) => PodStatus::Succeeded,
            (false, false) => PodStatus::Failed,
        };
        report(api, pod, status).await?;
        Ok(Some(status))
    }

    fn log(&self, pod: &str) -> PathBuf {
        self.dir.path().join(format!("{pod}.log"))
    }
}

/// Keeps a pod's status up to date, for ever. It is ready while all its probes pass, so a wrong liveness probe shows too.
async fn report_readiness(api: &Api, pod: &Value, address: SocketAddr, probes: &[String]) -> Result<()> {
    let mut reported = None;
    loop {
        let mut status = PodStatus::Ready;
        for path in probes {
            if !matches!(get(address, path).await, Ok((200, _))) {
                status = PodStatus::Unready;
            }
        }
        if reported.replace(status) != Some(status) {
            report(api, pod, status).await?;
        }
        tokio::time::sleep(PROBE_PERIOD).await;
    }
}

fn image(pod: &Value) -> &str {
    text(&pod["spec"]["containers"][0]["image"])
}
