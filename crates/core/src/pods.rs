//! The pods of a workload that is being evicted.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;

use crate::{
    json::Lenient,
    object::{DecodeError, Meta, OnlyMeta, RawMeta},
};

/// Reasons for a container to wait that mean it tried and could not.
const FAILURES: [&str; 6] = [
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
];

/// A workload's own pods that are neither terminating nor finished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    /// The API server's time when they were listed, to the second.
    pub at: Timestamp,
    /// The pods.
    pub live: Vec<Pod>,
}

/// The projection of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// Its identity.
    pub meta: Meta,
    /// Since when it has been ready.
    pub ready_since: Option<Timestamp>,
    /// Why one of its containers cannot run.
    pub failure: Option<String>,
}

/// The UID of the object, such as a ReplicaSet, if `owner` controls it.
pub fn uid_if_controlled(json: &[u8], owner: &str) -> Result<Option<String>, DecodeError> {
    let OnlyMeta { metadata } = serde_json::from_slice(json)?;
    Ok((metadata.controller() == Some(owner)).then_some(metadata.uid))
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct RawPod<'a> {
    metadata: RawMeta<'a>,
    #[serde(default)]
    status: RawStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawStatus {
    phase: String,
    conditions: Vec<RawCondition>,
    init_container_statuses: Vec<RawContainerStatus>,
    container_statuses: Vec<RawContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawCondition {
    r#type: String,
    status: String,
    last_transition_time: Lenient<Option<Timestamp>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawContainerStatus {
    state: RawContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawContainerState {
    waiting: RawWaiting,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawWaiting {
    reason: String,
}

impl Pod {
    /// Projects a pod; `None` unless it is live and one of `owners` controls it.
    pub fn parse(json: &[u8], owners: &BTreeSet<String>) -> Result<Option<Self>, DecodeError> {
        let RawPod { metadata, status } = serde_json::from_slice(json)?;
        let gone = metadata.is_deleting() || status.phase == "Succeeded" || status.phase == "Failed";
        if gone || !metadata.controller().is_some_and(|uid| owners.contains(uid)) {
            return Ok(None);
        }
        let meta = metadata.identity()?;
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "True");
        let ready_since = ready.map(|ready| ready.last_transition_time.unwrap_or(meta.created));
        let containers = status.init_container_statuses.into_iter().chain(status.container_statuses);
        let mut reasons = containers.map(|container| container.state.waiting.reason);
        let failure = reasons.find(|reason| FAILURES.contains(&reason.as_str()));
        Ok(Some(Self { meta, ready_since, failure }))
    }
}
