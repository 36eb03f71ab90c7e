//! What [`decide`](crate::decide::decide) asks for.

use jiff::Timestamp;
use reloader_api::{Change, Marker, Reason, ReloadStateSpec, ReloadStateStatus, SourceKind, WorkloadRef};

use crate::{object::Meta, text::printable};

/// A step, and what to announce once it has succeeded.
#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The step.
    pub step: Step,
    /// The announcements.
    pub notices: Vec<Notice>,
    /// The state held resourceVersions that the cluster has not reached.
    pub versions_went_back: bool,
}

impl Decision {
    pub(crate) fn new(step: Step, notices: Vec<Notice>) -> Self {
        Self { step, notices, versions_went_back: false }
    }
}

impl From<Step> for Decision {
    fn from(step: Step) -> Self {
        Self::new(step, Vec::new())
    }
}

/// One thing to do. It refers to the workload, stand-in and state of the case that it was decided for, and every
/// change of an existing object is conditional on that version of it.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Nothing, until something changes or until this time.
    Rest(Option<Timestamp>),
    /// Read the state from the API server.
    ReadState,
    /// Read the workload from the API server, with a Job's stand-in and, under a namespace selector, the Namespace.
    ReadWorkload,
    /// Ask the API server whether the case's sources are its latest.
    CheckSources,
    /// Ask the API server for its latest resourceVersion of this kind of source.
    ReadVersion(SourceKind),
    /// List the workload's pods, and come back when one of them changes.
    ReadPods,
    /// Ask the gate whether a reload may go.
    Ask(SlotRequest),
    /// Create the state.
    CreateState(Ownership),
    /// Replace the state's spec and owner.
    WriteSpec(Ownership),
    /// Replace the state's status.
    WriteStatus(Box<ReloadStateStatus>),
    /// Delete the state.
    DeleteState,
    /// Do something to the workload or the world.
    Act(Action),
}

/// The steps that have an effect beyond the state.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Patch the marker into the workload, with a pause if there is a `paused-at`.
    Mark {
        /// The marker.
        marker: Marker,
        /// The value of the `paused-at` annotation.
        paused_at: Option<String>,
    },
    /// Remove `paused-at`, and `spec.paused` if it is set.
    Resume,
    /// Evict this pod.
    Evict(Meta),
    /// Create the Job of this name from the CronJob. If it exists already, that is success.
    RunJob(String),
    /// Create the Job's stand-in.
    CreateStandIn,
    /// Delete the Job and its pods.
    DeleteJob,
    /// Create the Job from its stand-in.
    RestoreJob,
    /// Delete the stand-in.
    DeleteStandIn,
    /// Call the webhook.
    Deliver {
        /// The reload's id, by which a receiver can recognise a repeat.
        id: String,
        /// What changed.
        changes: Vec<Change>,
    },
}

/// A state's spec and the object that owns it.
#[derive(Clone, Debug, PartialEq)]
pub struct Ownership {
    /// The spec.
    pub spec: ReloadStateSpec,
    /// The owner: the workload, or a Job's stand-in.
    pub owner: WorkloadRef,
    /// The owner's UID.
    pub owner_uid: String,
}

/// A reload that asks to pass the gate.
#[derive(Clone, Debug, PartialEq)]
pub struct SlotRequest {
    /// When its first change was seen.
    pub since: Timestamp,
    /// Its changes.
    pub changes: Vec<Change>,
    /// Whether it would take a place among the concurrent rollouts.
    pub needs_slot: bool,
}

/// The gate's answer.
#[derive(Clone, Debug, PartialEq)]
pub enum SlotDecision {
    /// Go ahead.
    Go,
    /// No place is free, or an older change comes first.
    Queued,
    /// The same content of `source` made the rollouts of `failed` fail.
    Halted {
        /// The source, as `Kind/name`.
        source: String,
        /// The names of the first states whose rollouts failed.
        failed: Vec<String>,
    },
}

/// Something to tell people: an Event on the workload and a log line, and for some reasons an alert or a count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// The Event's reason.
    pub reason: Reason,
    /// What happened and why.
    pub message: String,
    /// The same for a repeat of this notice, and different for any other with this reason on this workload.
    pub id: String,
}

impl Notice {
    /// A notice. What its message quotes from objects is made printable.
    pub fn new(reason: Reason, id: impl Into<String>, message: impl AsRef<str>) -> Self {
        Self { reason, id: id.into(), message: printable(message.as_ref()).into_owned() }
    }

    /// Whether it is a Warning.
    pub fn is_warning(&self) -> bool {
        use Reason::{Absorbed, Notified, Reloaded, Resumed, Skipped};
        !matches!(self.reason, Reloaded | Absorbed | Notified | Resumed | Skipped)
    }
}
