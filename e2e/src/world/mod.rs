//! What one test works with.

mod app;
mod history;
mod lease;
mod settle;
mod states;

use std::collections::HashMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

pub use self::app::App;
use self::history::Recording;
pub use self::settle::SENTINEL;
pub use self::states::{Event, state_ref};
use crate::api::Api;
use crate::cluster::{Cluster, ClusterOptions, EtcdSnapshot};
use crate::kubelet::{self, PodControl, StartedPod};
use crate::manifest::{ObjectRef, object};
use crate::operator::{Operator, OperatorBuilder, run_reloader};
use crate::process::{self, Output};
use crate::wait::eventually;

const RECORDED: [(&str, &str); 6] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "Job"),
    ("batch/v1", "CronJob"),
];

/// A fresh namespace, with a record of all that happens to its workloads and pods.
///
/// It dereferences to an [`Api`] in that namespace, which is where `create`, `set`, `patch` and the like come from. In
/// a failing test, dropping it prints the namespace's `ReloadState`s.
pub struct World {
    api: Api,
    recordings: Mutex<HashMap<String, Recording>>,
    cluster: Arc<Cluster>,
}

impl World {
    /// A namespace in the shared cluster.
    pub async fn new() -> Self {
        Self::in_cluster(&Cluster::shared().await.unwrap_or_else(|error| panic!("{error:#}"))).await
    }

    /// A namespace in a cluster of its own, for a test that changes or watches anything cluster-wide.
    pub async fn dedicated() -> Self {
        Self::dedicated_with(ClusterOptions::default()).await
    }

    /// [`dedicated`](Self::dedicated), without the CRD or the controllers.
    pub async fn dedicated_with(options: ClusterOptions) -> Self {
        Self::in_cluster(&Cluster::dedicated(options).await.unwrap_or_else(|error| panic!("{error:#}"))).await
    }

    /// Another namespace in the same cluster.
    pub async fn sibling(&self) -> Self {
        Self::in_cluster(&self.cluster).await
    }

    /// A namespace in `cluster`.
    pub async fn in_cluster(cluster: &Arc<Cluster>) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self::named(cluster, &format!("test-{}", NEXT.fetch_add(1, Ordering::Relaxed))).await
    }

    /// A new namespace of a given name.
    pub async fn named(cluster: &Arc<Cluster>, namespace: &str) -> Self {
        let api = cluster.api().in_namespace(namespace);
        api.create(object("v1", "Namespace", namespace)).await;
        // Pods are refused until this exists, and their controllers would back off.
        api.apply(object("v1", "ServiceAccount", "default")).await;
        let world = Self { api, recordings: Mutex::default(), cluster: cluster.clone() };
        world.start_recording().await;
        let kubeconfig = cluster.kubeconfig_text(None, cluster.admin_token(), namespace);
        std::fs::write(world.kubeconfig(), kubeconfig).expect("the cluster's directory is writable");
        world
    }

    async fn start_recording(&self) {
        // By its path, since the CRD may come later.
        self.record(states::KIND, format!("/apis/reloader.rs/v1alpha1/namespaces/{}/reloadstates", self.namespace()));
        futures::future::join_all(RECORDED.map(|(api_version, kind)| self.track(api_version, kind))).await;
    }

    /// Takes a dedicated cluster back to a snapshot, and restarts its control plane. This namespace's versions, and so
    /// its [`rollouts`](Self::rollouts), count from then.
    pub async fn restore_etcd(&self, snapshot: &EtcdSnapshot) {
        self.recordings.lock().clear();
        self.cluster.restore_etcd(snapshot).await.unwrap_or_else(|error| panic!("{error:#}"));
        self.start_recording().await;
    }

    /// The cluster.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// The Namespace object, to label, annotate or delete it.
    pub fn namespace_ref(&self) -> ObjectRef {
        ObjectRef::new("v1", "Namespace", self.namespace())
    }

    /// An administrator's kubeconfig whose context has this namespace.
    pub fn kubeconfig(&self) -> PathBuf {
        self.cluster.kubeconfig().with_extension(self.namespace())
    }

    /// Configures an operator that lives in this namespace and watches it.
    pub fn operator(&self) -> OperatorBuilder {
        OperatorBuilder::new(&self.cluster, self.namespace())
    }

    /// Starts an operator with these arguments beside the defaults, and waits until it is ready.
    pub async fn start_operator(&self, args: &[&str]) -> Operator {
        self.operator().args(args).start().await
    }

    /// Runs the operator's binary to its end, as an administrator in this namespace: for subcommands and bad flags.
    pub async fn reloader(&self, args: &[&str]) -> Output {
        run_reloader(&self.kubeconfig(), args).await
    }

    /// Runs kubectl in this namespace.
    pub async fn kubectl(&self, args: &[&str]) -> Output {
        self.kubectl_with_input(args, "").await
    }

    /// Runs kubectl in this namespace, with a manifest for `-f -`.
    pub async fn kubectl_with_input(&self, args: &[&str], stdin: impl ToString) -> Output {
        let mut command = self.cluster.command(self.cluster.kubectl_path());
        command.env("KUBECONFIG", self.kubeconfig()).args(args);
        process::run(&mut command, &stdin.to_string()).await.expect("kubectl starts")
    }

    /// Steers how pods start in this namespace.
    pub fn kubelet(&self) -> PodControl {
        self.cluster.kubelet.control(self.namespace())
    }

    /// Every pod that was ever started for a workload, in order.
    pub fn started_pods(&self, workload: &ObjectRef) -> Vec<StartedPod> {
        let owner = Some(workload.to_string());
        self.kubelet().started().into_iter().filter(|pod| pod.owner == owner).collect()
    }

    /// The pods of a workload that exist now and are not terminating, in the order in which they started.
    pub async fn live_pods(&self, workload: &ObjectRef) -> Vec<StartedPod> {
        eventually(&format!("every pod of {workload} to have started"), async || {
            let mut live = self.list("v1", "Pod").await;
            live.retain(|pod| kubelet::owner(pod) == Some(workload.to_string()));
            live.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            let mut started = self.started_pods(workload);
            started.retain(|started| live.iter().any(|pod| pod["metadata"]["uid"] == started.uid));
            (started.len() == live.len()).then_some(started)
        })
        .await
    }

    /// What each of a workload's [`live_pods`](Self::live_pods) read for one key; empty where it was missing.
    pub async fn live_values(&self, workload: &ObjectRef, source: &ObjectRef, key: &str) -> Vec<String> {
        self.live_pods(workload).await.iter().map(|pod| pod.value(source, key).unwrap_or_default().into()).collect()
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_states();
        }
    }
}
