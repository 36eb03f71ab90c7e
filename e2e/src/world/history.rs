//! Every version of the workloads in a namespace, and what can be counted from them.

use std::collections::HashSet;

use serde_json::Value;

use super::namespace::World;
use crate::manifest::{ObjectRef, template_pointer};
use crate::wait::eventually;

fn version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or_default()
}

impl World {
    /// Records every version of the objects of a further kind from now on, for [`versions`](Self::versions) and the
    /// counts. The five built-in workload kinds, ReplicaSets and `ReloadState`s are recorded from the start.
    pub async fn track(&self, api_version: &str, kind: &str) {
        let path = self.collection_path(&ObjectRef::new(api_version, kind, "")).await;
        let versions = self.record(kind, path.expect("the kind is served"));
        eventually(&format!("a first list of each {kind}"), async || versions.lock().is_some()).await;
    }

    /// Every version that an object of this name has had, up to the live one, oldest first.
    pub async fn versions(&self, object: &ObjectRef) -> Vec<Value> {
        let elsewhere = object.namespace.as_ref().is_some_and(|namespace| namespace != self.namespace());
        assert!(!elsewhere, "{object} is in another World's namespace");
        let live = self.find(object).await.as_ref().map_or(0, version);
        eventually(&format!("the record of {object} to catch up"), async || {
            let versions = self.recorded(&object.kind, |seen| seen["metadata"]["name"] == object.name);
            (versions.last().map_or(0, version) >= live).then_some(versions)
        })
        .await
    }

    /// How often a workload's pod template has changed since the workload was last created. Two changes during one
    /// pause count as two; [`replica_sets`](Self::replica_sets) says how many reached the pods.
    pub async fn rollouts(&self, workload: &ObjectRef) -> usize {
        let versions = self.versions(workload).await;
        let uid = &versions.last().unwrap_or_else(|| panic!("{workload} has never existed"))["metadata"]["uid"];
        let current = versions.iter().filter(|seen| seen["metadata"]["uid"] == *uid);
        let mut templates: Vec<_> = current.map(|seen| seen.pointer(template_pointer(&workload.kind))).collect();
        templates.dedup();
        templates.len() - 1
    }

    /// How many objects have had this name: 2 for a Job that was replaced once.
    pub async fn incarnations(&self, object: &ObjectRef) -> usize {
        self.versions(object).await.iter().map(|seen| &seen["metadata"]["uid"]).collect::<HashSet<_>>().len()
    }

    /// How many ReplicaSets a Deployment or a Rollout has ever had, its first included.
    pub async fn replica_sets(&self, deployment: &ObjectRef) -> usize {
        self.ever_owned("apps/v1", "ReplicaSet", deployment).await
    }

    /// How many Jobs a CronJob has ever had.
    pub async fn jobs(&self, cron_job: &ObjectRef) -> usize {
        self.ever_owned("batch/v1", "Job", cron_job).await
    }

    async fn ever_owned(&self, api_version: &str, kind: &str, owner: &ObjectRef) -> usize {
        let owned = |object: &Value| {
            let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            owners.any(|found| found["kind"] == owner.kind && found["name"] == owner.name)
        };
        let live = self.list(api_version, kind).await.into_iter().filter(owned);
        let uids = live.chain(self.recorded(kind, owned)).map(|object| object["metadata"]["uid"].to_string());
        uids.collect::<HashSet<_>>().len()
    }

    /// The fewest available pods that a workload has reported since it first had them all.
    pub async fn min_available(&self, workload: &ObjectRef) -> u64 {
        let versions = self.versions(workload).await;
        let since_complete = versions.iter().skip_while(|seen| !Progress::of(&workload.kind, seen).complete);
        let available = since_complete.map(|seen| Progress::of(&workload.kind, seen).available);
        available.min().unwrap_or_else(|| panic!("{workload} has never been fully available"))
    }

    /// Waits until every pod of a Deployment, StatefulSet or DaemonSet has the current template and is available.
    pub async fn wait_rolled_out(&self, workload: &ObjectRef) {
        eventually(&format!("{workload} to be rolled out"), async || {
            let live = self.get(workload).await;
            if Progress::of(&workload.kind, &live).complete { Ok(()) } else { Err(live["status"].to_string()) }
        })
        .await;
    }
}

struct Progress {
    available: u64,
    complete: bool,
}

impl Progress {
    fn of(kind: &str, workload: &Value) -> Self {
        let (wanted, fields) = match kind {
            "DaemonSet" => (
                "/status/desiredNumberScheduled",
                ["currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"],
            ),
            _ => ("/spec/replicas", ["replicas", "updatedReplicas", "availableReplicas"]),
        };
        let wanted = workload.pointer(wanted).and_then(Value::as_u64).unwrap_or_default();
        let counts = fields.map(|field| workload["status"][field].as_u64().unwrap_or_default());
        let observed = workload["status"]["observedGeneration"] == workload["metadata"]["generation"];
        Self { available: counts[2], complete: observed && counts == [wanted; 3] }
    }
}
