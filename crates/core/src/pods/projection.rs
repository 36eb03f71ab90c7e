//! What is kept of a pod, and which workload it belongs to.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;

use super::{Crash, Pod, Trouble};
use crate::{
    config::annotation,
    json::{self, Lenient, List, Raw},
    kind::Family,
    limits::MAX_LISTED,
    object::{DecodeError, OnlyMeta, RawMeta},
    selector::Selector,
    text::{printable, truncate},
    workload::{MARKER_PREFIX, Workload},
};

const CONFIG_ERROR: &str = "CreateContainerConfigError";
const CRASH_LOOP: &str = "CrashLoopBackOff";

/// Reasons for a container to wait that mean it was tried and could not start.
const START_ERRORS: [&str; 4] = [CONFIG_ERROR, CRASH_LOOP, "CreateContainerError", "RunContainerError"];

const SCHEDULING_ERRORS: [&str; 2] = ["Unschedulable", "SchedulingGated"];

const PULL_ERRORS: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

/// How much of the kubelet's message is passed on.
const MAX_MESSAGE_BYTES: usize = 200;

/// A Deployment cuts its name to this length in the names of its ReplicaSets.
const MAX_SET_PREFIX_BYTES: usize = 242;

/// One version of a pod, with what it takes to find its workload.
#[derive(Clone, Debug, Default)]
pub struct ObservedPod {
    /// The pod.
    pub pod: Pod,
    /// It has succeeded or failed, so nothing of it runs.
    pub finished: bool,
    /// The UID of its controller.
    pub controller: Option<String>,
    /// Where its controller is a ReplicaSet or the like, the workload that this one is named after.
    pub grandparent: Option<(Family, String)>,
    /// Its labels, as JSON.
    pub labels: String,
}

/// Tells a workload's pods from the others in its namespace.
#[derive(Clone, Debug)]
pub struct PodFilter {
    family: Family,
    name: String,
    selector: Selector,
    /// The UIDs of the workload, and of whatever it is known to control.
    pub owners: BTreeSet<String>,
}

impl PodFilter {
    /// The filter for this workload.
    pub fn of(workload: &Workload) -> Self {
        Self {
            family: workload.kind.family,
            name: workload.meta.name.to_string(),
            selector: workload.selector.as_deref().and_then(|text| text.parse().ok()).unwrap_or_default(),
            owners: BTreeSet::from([workload.meta.uid.clone()]),
        }
    }

    /// Whether the pod is the workload's.
    pub fn matches(&self, observed: &ObservedPod) -> bool {
        let is_controlled = observed.controller.as_ref().is_some_and(|uid| self.owners.contains(uid));
        let is_named_after = observed.grandparent.as_ref().is_some_and(|(family, name)| {
            let is_cut = name.len() == MAX_SET_PREFIX_BYTES && self.name.starts_with(name);
            (*family == self.family || self.family == Family::Custom) && (*name == self.name || is_cut)
        });
        if !is_controlled && !is_named_after {
            return false;
        }
        let labels = Raw::parse(observed.labels.as_bytes()).unwrap_or_default();
        self.selector.matches(|key| labels.text_of(key))
    }
}

/// The UID of the object, such as a ReplicaSet, if `owner` controls it.
pub fn uid_if_controlled(json: &[u8], owner: &str) -> Result<Option<String>, DecodeError> {
    let OnlyMeta { metadata } = json::from_slice(json)?;
    Ok((metadata.controller() == Some(owner)).then_some(metadata.uid))
}

/// The end of a reload's id, which is all that is kept of a pod's marker.
pub fn marker_id(reload_id: &str) -> Option<u64> {
    u64::from_str_radix(reload_id.get(24..)?, 16).ok()
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct RawPod<'a> {
    metadata: RawMeta<'a>,
    #[serde(default)]
    spec: Raw<'a>,
    #[serde(default)]
    status: Lenient<RawStatus<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct RawStatus<'a> {
    phase: String,
    conditions: List<'a, RawCondition>,
    init_container_statuses: List<'a, RawContainerStatus>,
    container_statuses: List<'a, RawContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawCondition {
    r#type: String,
    status: String,
    reason: String,
    last_transition_time: Lenient<Option<Timestamp>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawContainerStatus {
    ready: bool,
    restart_count: u32,
    state: RawContainerState,
    last_state: RawContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawContainerState {
    waiting: RawWaiting,
    running: RawRunning,
    terminated: Option<RawTerminated>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawRunning {
    started_at: Lenient<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RawWaiting {
    reason: String,
    message: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawTerminated {
    exit_code: i32,
    started_at: Lenient<Option<Timestamp>>,
    finished_at: Lenient<Option<Timestamp>>,
}

impl ObservedPod {
    /// Projects a pod.
    pub fn parse(json: &[u8]) -> Result<Self, DecodeError> {
        let RawPod { metadata, spec, status } = json::from_slice(json)?;
        let meta = metadata.identity()?;
        let ready = status.conditions.iter().find(|it| it.r#type == "Ready" && it.status == "True");
        let ready_since = ready.map(|ready| ready.last_transition_time.unwrap_or(meta.created));
        // An init container that has done its work is ready, and its end is no crash.
        let unfinished_inits = || status.init_container_statuses.iter().filter(|it| !it.has_succeeded());
        let containers = || unfinished_inits().chain(status.container_statuses.iter());
        let is_unschedulable =
            status.conditions.iter().any(|it| SCHEDULING_ERRORS.contains(&it.reason.as_str()) && it.status == "False");
        let scheduling = is_unschedulable.then(|| Trouble::Blocked("cannot be scheduled".to_owned()));
        let pod = Pod {
            meta,
            absent_at: None,
            terminating: metadata.is_deleting(),
            ready_since,
            was_ready: ready_since.is_some(),
            last_crash: containers().filter_map(|container| container.last_crash()).max(),
            trouble: containers().filter_map(|container| container.trouble()).min().or(scheduling),
            markers: markers(&metadata, spec),
        };
        Ok(Self {
            pod,
            finished: status.phase == "Succeeded" || status.phase == "Failed",
            controller: metadata.controller().map(str::to_owned),
            grandparent: grandparent(&metadata),
            labels: metadata.labels.as_json().to_owned(),
        })
    }
}

impl RawContainerStatus {
    fn has_succeeded(&self) -> bool {
        self.state.terminated.as_ref().is_some_and(|end| end.exit_code == 0)
    }

    fn last_crash(&self) -> Option<Crash> {
        let Some(end) = self.state.terminated.as_ref().or(self.last_state.terminated.as_ref()) else {
            // The kubelet forgets the last state when it removes the dead container.
            return (self.restart_count > 0).then(|| Crash { at: *self.state.running.started_at, ..Crash::default() });
        };
        let at = end.finished_at.unwrap_or_default();
        Some(Crash { at, ran_for: at.duration_since(end.started_at.unwrap_or(at)), exit_code: Some(end.exit_code) })
    }

    fn trouble(&self) -> Option<Trouble> {
        let RawWaiting { reason, message } = &self.state.waiting;
        // The count goes up only once the container has been started again.
        let is_down = self.state.terminated.is_some() || reason == CRASH_LOOP;
        let crashes = self.restart_count.saturating_add(is_down.into());
        if crashes > 1 && !self.ready {
            let exit_code =
                self.last_crash().and_then(|crash| crash.exit_code).map(|code| format!(", exit code {code}"));
            return Some(Trouble::Crashing(format!("keeps crashing ({CRASH_LOOP}{})", exit_code.unwrap_or_default())));
        }
        if reason == CONFIG_ERROR && !message.is_empty() {
            // This message holds only names. Those of the container runtime can quote a variable's value.
            let message = printable(truncate(message, MAX_MESSAGE_BYTES));
            return Some(Trouble::CannotStart(format!("cannot start ({reason}: {message})")));
        }
        if START_ERRORS.contains(&reason.as_str()) {
            return Some(Trouble::CannotStart(format!("cannot start ({reason})")));
        }
        // The kubelet goes back and forth between the reasons, and each would cost a write of the state.
        PULL_ERRORS.contains(&reason.as_str()).then(|| Trouble::Blocked("cannot pull its image".to_owned()))
    }
}

/// The last markers, since a reload appends its variable.
fn markers(metadata: &RawMeta, spec: Raw) -> Vec<u64> {
    let mut ids = Vec::new();
    for variable in spec.field("containers").items().flat_map(|container| container.field("env").items()) {
        if variable.text_of("name").is_some_and(|name| name.starts_with(MARKER_PREFIX)) {
            ids.extend(variable.text_of("value").and_then(|value| marker_id(&value)));
        }
    }
    if let Some(value) = metadata.annotations.text_of(annotation::LAST_RELOADED_FROM) {
        let hash = Raw::parse(value.as_bytes()).unwrap_or_default().text_of("hash");
        ids.extend(hash.and_then(|hash| marker_id(&hash)));
    }
    ids.split_off(ids.len().saturating_sub(MAX_LISTED))
}

/// To read the ReplicaSets would cost each reload another request, and need another right.
fn grandparent(metadata: &RawMeta) -> Option<(Family, String)> {
    let parent = metadata.owner_references.iter().find(|owner| owner.controller)?;
    let without_hash = |label: &str| {
        let hash = metadata.labels.text_of(label)?;
        Some(parent.name.strip_suffix(&*hash)?.strip_suffix('-')?.to_owned())
    };
    match parent.kind.as_str() {
        "ReplicaSet" => match without_hash("rollouts-pod-template-hash") {
            Some(name) => Some((Family::Rollout, name)),
            None => Some((Family::Deployment, without_hash("pod-template-hash")?)),
        },
        "ReplicationController" => {
            let name = metadata.annotations.text_of("openshift.io/deployment-config.name")?;
            Some((Family::DeploymentConfig, name.into_owned()))
        }
        _ => None,
    }
}
