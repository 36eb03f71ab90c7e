//! One version of a pod, which remembers what it read.

use std::rc::Rc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    source::{BAD, Content},
    workload::{Uses, Workload},
};
use crate::{
    clock::{Version, whole_seconds},
    history::Kind,
};

#[derive(Clone)]
pub struct Pod {
    /// The version at which it was created, which also identifies it.
    pub born: Version,
    pub version: Version,
    pub created: Timestamp,
    /// Its workload, as that was when the pod was created.
    pub owner: Rc<Workload>,
    /// Its place in a StatefulSet.
    pub ordinal: Option<usize>,
    pub template: Rc<Value>,
    pub uses: Uses,
    /// The version at which it last read its sources, and what each that it uses held then.
    pub started: Version,
    pub read: Vec<Content>,
    pub container: Container,
    /// When its container last started.
    pub running_since: Timestamp,
    pub restarts: u32,
    /// When the run that last crashed began and ended.
    pub last_crash: Option<(Timestamp, Timestamp)>,
    /// It has been deleted, and runs until this time.
    pub terminates_at: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    Starting,
    Ready(Timestamp),
    Down,
}

impl Pod {
    pub fn uid(&self) -> String {
        format!("pod-{}", self.born)
    }

    pub fn has_read(&self, value: u8) -> bool {
        self.read.iter().flatten().any(|values| values[0] == value)
    }

    pub fn ready_since(&self) -> Option<Timestamp> {
        if let Container::Ready(since) = self.container { Some(since) } else { None }
    }

    pub fn is_ready(&self) -> bool {
        self.ready_since().is_some()
    }

    pub fn is_down(&self) -> bool {
        self.container == Container::Down
    }

    /// Whether it has crashed on content on which it always will.
    pub fn is_broken(&self) -> bool {
        self.is_down() && self.has_read(BAD)
    }

    pub fn is_terminating(&self) -> bool {
        self.terminates_at.is_some()
    }

    pub fn crashes(&self) -> u32 {
        self.restarts + u32::from(self.is_down())
    }

    /// Whether it carries the marker of this reload.
    pub fn has_marker(&self, id: &str) -> bool {
        self.template.to_string().contains(id)
    }

    pub fn json(&self) -> Value {
        let workload = self.owner.json["metadata"]["name"].as_str().unwrap();
        let replica_set = format!("{workload}-hash");
        let (owner, label) = match self.owner.kind {
            Kind::Deployment => (("ReplicaSet", &*replica_set, "replica-set"), "pod-template-hash"),
            Kind::Rollout => (("ReplicaSet", &*replica_set, "replica-set"), "rollouts-pod-template-hash"),
            Kind::StatefulSet => (("StatefulSet", workload, &*self.owner.uid), "controller-revision-hash"),
            Kind::CronJob | Kind::Job => (("Job", workload, &*self.owner.uid), "job-name"),
        };
        let ready = self.ready_since().map(whole_seconds);
        let ready = ready.map(|since| json!({ "type": "Ready", "status": "True", "lastTransitionTime": since }));
        let mut json = json!({
            "metadata": {
                "namespace": self.owner.namespace.name,
                "name": format!("{workload}-{}", self.ordinal.map_or(self.born, |ordinal| ordinal as u64)),
                "uid": self.uid(),
                "resourceVersion": self.version.to_string(),
                "creationTimestamp": whole_seconds(self.created),
                "labels": { label: "hash" },
                "annotations": self.template["metadata"]["annotations"],
                "ownerReferences": [{ "kind": owner.0, "name": owner.1, "uid": owner.2, "controller": true }],
            },
            "spec": { "containers": [{ "env": self.template["spec"]["containers"][0]["env"] }] },
            "status": {
                "phase": "Running",
                "conditions": Vec::from_iter(ready),
                "containerStatuses": [self.container_status()],
            },
        });
        if let Some(time) = self.terminates_at {
            json["metadata"]["deletionTimestamp"] = json!(whole_seconds(time));
        }
        json
    }

    fn container_status(&self) -> Value {
        let last_state = match self.last_crash {
            Some((from, to)) => json!({
                "terminated": { "exitCode": 1, "startedAt": whole_seconds(from), "finishedAt": whole_seconds(to) },
            }),
            None => json!({}),
        };
        let state = match self.container {
            Container::Down if self.restarts == 0 => last_state.clone(),
            Container::Down => json!({ "waiting": { "reason": "CrashLoopBackOff" } }),
            _ => json!({ "running": { "startedAt": whole_seconds(self.running_since) } }),
        };
        json!({ "ready": self.is_ready(), "restartCount": self.restarts, "state": state, "lastState": last_state })
    }
}
