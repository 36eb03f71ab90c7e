//! The status of one workload.

use jiff::Timestamp;
use reloader_api::{Change, Damping, FailedRollout, Handled, Obstacle, Pause, SourceRecord};

use super::{
    changes::mark_owed,
    history::History,
    reload::{Reload, Wait},
};

/// All that is stored about a workload, less what only restates the rest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Status {
    /// The UID of the workload that it is about.
    pub workload_uid: String,
    /// What the pods are taken to have.
    pub records: Records,
    /// Changes that wait for their reload.
    pub pending: Option<Pending>,
    /// The reload that is under way, or that failed or was reverted.
    pub reload: Option<Reload>,
    /// The Deployment's pause. With an intent, the pause that its patch is to make.
    pub pause: Option<Pause>,
    /// Why the operator cannot work on the workload.
    pub stall: Option<Stall>,
    /// The request that keeps failing.
    pub obstacle: Option<Obstacle>,
    /// Set while the sources flap.
    pub damping: Option<Damping>,
    /// The users' requests that have been carried out.
    pub handled: Handled,
    /// How many reloads the operator has made.
    pub reloads: i64,
    /// When it made the last one.
    pub last_reload_time: Option<Timestamp>,
    /// The reloads that have ended.
    pub history: History,
}

/// What the pods are taken to have of each source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Records {
    /// One for each watched source.
    pub sources: Vec<SourceRecord>,
    /// A digest of the name patterns in force. A match that appears while it stays the same was newly created.
    pub patterns_digest: Option<String>,
    /// The sources that are used or named and not watched, as `Kind/name`.
    pub unwatched: Vec<String>,
}

/// Changes that wait for their reload. Nothing has been done to the workload, and they may still be withdrawn.
#[derive(Clone, Debug, PartialEq)]
pub struct Pending {
    /// The first changes.
    pub changes: Vec<Change>,
    /// One digest over all the changes, which shows when there is another.
    pub digest: String,
    /// When the first change was seen.
    pub since: Timestamp,
    /// When the latest change was seen.
    pub last_change_at: Timestamp,
    /// What they wait for.
    pub wait: Wait,
    /// They came after a failed reload, so they go ahead of the queue.
    pub is_recovery: bool,
    /// All the workload's pods were available when the first was seen. Bad content can reach them before any reload.
    pub was_healthy: bool,
    /// The rollouts that have failed on the same content.
    pub failures: Vec<FailedRollout>,
}

/// Why the operator cannot work on a workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    /// The kind of cause.
    pub kind: StallKind,
    /// The same in words.
    pub message: String,
}

/// What can keep the operator from working on a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StallKind {
    /// It watches or lists more sources than the limit.
    TooManySources,
    /// It has no pod template.
    NoPodTemplate,
    /// Some of its sources cannot be read.
    SourcesUnreadable,
    /// It is set aside.
    WorkloadUnreadable,
}

impl Status {
    /// Whether it has a reload that is not known to have reached the workload.
    pub fn has_intent(&self) -> bool {
        self.reload.as_ref().is_some_and(|reload| reload.delivery.intent().is_some())
    }

    /// Turns a reload that will not reach the pods back into changes that wait, with those that it replaced.
    pub fn requeue_changes(&mut self, reload: &Reload) {
        mark_owed(&mut self.records.sources, reload.changes.iter().chain(&reload.blame.suspects));
    }
}
