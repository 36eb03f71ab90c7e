//! Converting the model to and from the CRD's types.
//!
//! The CRD's enums are open to later releases. [`State::parse`](crate::state::State::parse) has replaced every value
//! that this release does not know, so the wildcard arms here only take combinations that somebody has edited in.

mod reasons;
mod reload;

use jiff::Timestamp;
use reloader_api::{self as api, ReloadStateStatus};

pub(super) use self::reload::stored_method;
use super::{
    history::History,
    reload::{Reload, Wait, WaitKind},
    status::{Pending, Records, Stall, StallKind, Status},
    summary::{self, Problems},
};

impl Status {
    /// Reads a stored status.
    pub fn from_stored(stored: &ReloadStateStatus) -> Self {
        Self {
            workload_uid: stored.workload_uid.clone(),
            records: Records {
                sources: stored.sources.clone(),
                patterns_digest: stored.patterns_digest.clone(),
                unwatched: stored.unwatched.clone(),
            },
            pending: stored.pending.as_ref().map(Pending::from_stored),
            reload: stored.reload.as_ref().map(Reload::from_stored),
            pause: stored.pause.clone(),
            stall: Stall::from_stored(stored),
            obstacle: stored.obstacle.clone(),
            damping: stored.damping.clone(),
            handled: stored.handled.clone(),
            reloads: stored.reloads,
            last_reload_time: stored.last_reload_time,
            history: History(stored.history.clone()),
        }
    }

    /// The status to store in place of `previous`, whose versions and times of transition it keeps.
    pub fn into_stored(self, previous: &ReloadStateStatus, problems: Problems, now: Timestamp) -> ReloadStateStatus {
        let mut stored = ReloadStateStatus {
            observed_generation: previous.observed_generation,
            workload_version: previous.workload_version.clone(),
            conditions: previous.conditions.clone(),
            workload_uid: self.workload_uid,
            sources: self.records.sources,
            patterns_digest: self.records.patterns_digest,
            unwatched: self.records.unwatched,
            pending: self.pending.map(Pending::into_stored),
            reload: self.reload.map(Reload::into_stored),
            pause: self.pause,
            obstacle: self.obstacle,
            damping: self.damping,
            handled: self.handled,
            reloads: self.reloads,
            last_reload_time: self.last_reload_time,
            history: self.history.0,
            ..ReloadStateStatus::default()
        };
        summary::fill_in(&mut stored, self.stall.map(|stall| (stall.kind.reason(), stall.message)), problems, now);
        stored
    }
}

impl Stall {
    /// Reads the stall of a stored status.
    pub fn from_stored(stored: &ReloadStateStatus) -> Option<Self> {
        let kind = StallKind::of(stored.reason)?;
        Some(Self { kind, message: stored.message.clone() })
    }
}

impl Pending {
    /// Reads stored pending changes.
    pub fn from_stored(stored: &api::Pending) -> Self {
        let kind = WaitKind::of(stored.reason).unwrap_or(WaitKind::Debounce);
        Self {
            changes: stored.changes.clone(),
            digest: stored.digest.clone(),
            since: stored.since,
            last_change_at: stored.last_change_at,
            wait: Wait { kind, until: stored.deadline, message: stored.message.clone() },
            is_recovery: stored.recovery,
            was_healthy: stored.was_healthy,
            failures: stored.failures.clone(),
        }
    }

    fn into_stored(self) -> api::Pending {
        api::Pending {
            changes: self.changes,
            digest: self.digest,
            since: self.since,
            last_change_at: self.last_change_at,
            reason: self.wait.kind.reason(),
            message: self.wait.message,
            deadline: self.wait.until,
            recovery: self.is_recovery,
            was_healthy: self.was_healthy,
            failures: self.failures,
        }
    }
}
