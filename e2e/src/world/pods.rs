//! The pods in a test's namespace, and what they read.

use super::namespace::World;
use crate::kubelet::{self, PodControl, StartedPod};
use crate::manifest::ObjectRef;
use crate::wait::eventually;

impl World {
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
