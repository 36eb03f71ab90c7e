//! The pods of the workloads whose reloads are unfinished. No other pod is kept.

mod cache;
pub(crate) mod census;
mod projection;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

pub(crate) use self::cache::PodCache;
pub use self::{
    cache::{PodEvent, PodList, PodWatch},
    projection::{ObservedPod, PodFilter, marker_id, uid_if_controlled},
};
use crate::object::{Meta, Version};

/// What is known of a workload's pods.
#[derive(Clone, Debug, Default)]
pub enum KnownPods {
    /// Nothing yet.
    #[default]
    Unread,
    /// The operator may not list them.
    Forbidden,
    /// These are they.
    Listed(Arc<Pods>),
}

/// A workload's own pods that have not finished.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pods {
    /// The API server's time when they were last listed, to the second.
    pub at: Timestamp,
    /// The pods.
    pub live: Vec<Pod>,
}

/// The projection of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// Its identity, with the earliest version at which it was seen.
    pub meta: Meta,
    /// A version at which it did not exist yet, if one is known.
    pub absent_at: Option<Version>,
    /// It is being deleted. Until it is gone, it runs on what it has read.
    pub terminating: bool,
    /// Since when it has been ready.
    pub ready_since: Option<Timestamp>,
    /// It has been seen ready.
    pub was_ready: bool,
    /// The latest end of a container that should have gone on running.
    pub last_crash: Option<Crash>,
    /// Why it cannot run.
    pub trouble: Option<Trouble>,
    /// The [`marker_id`] of each marker that it carries.
    pub markers: Vec<u64>,
}

/// The end of a container that should have gone on running.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Crash {
    /// When it was, by the node's clock.
    pub at: Timestamp,
    /// How long the container had run; zero if the kubelet no longer says.
    pub ran_for: SignedDuration,
    /// Its exit code, if the kubelet still says.
    pub exit_code: Option<i32>,
}

/// Why a pod cannot run, with the kubelet's or the scheduler's reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    /// A container has crashed more than once, and is not ready.
    Crashing(String),
    /// A container cannot be started, as when a key that it names is missing.
    CannotStart(String),
    /// It cannot be scheduled, or its image cannot be pulled. No content causes that.
    Blocked(String),
}
