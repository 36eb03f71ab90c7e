//! Writing a status under the CRD's first revision, which stays in place where only an administrator may update it.

use reloader_api::{Change, Reason, ReloadStateStatus};

/// Leaves out each field that the first revision would drop, and puts an older reason in place of each that it would
/// refuse.
pub fn restrict(status: &mut ReloadStateStatus) {
    restrict_reason(&mut status.reason);
    status.conditions.iter_mut().for_each(|condition| restrict_reason(&mut condition.reason));
    status.sources.iter_mut().for_each(|record| record.immutable = false);
    if let Some(pause) = &mut status.pause {
        pause.period = None;
    }
    if let Some(pending) = &mut status.pending {
        restrict_reason(&mut pending.reason);
        pending.changes.iter_mut().for_each(restrict_change);
        pending.recovery = false;
        pending.was_healthy = false;
        pending.failures.clear();
    }
    if let Some(reload) = &mut status.reload {
        restrict_reason(&mut reload.reason);
        reload.changes.iter_mut().chain(&mut reload.suspects).for_each(restrict_change);
        reload.changed_at = None;
        reload.changed_version = None;
        reload.progress = None;
        reload.progress_at = None;
        reload.slot_since = None;
        reload.recovery = false;
        reload.released_past = None;
    }
}

fn restrict_change(change: &mut Change) {
    change.manager = None;
    change.at = None;
    change.kept_copy = false;
}

fn restrict_reason(reason: &mut Reason) {
    *reason = match *reason {
        Reason::WorkloadUnreadable => Reason::NoPodTemplate,
        Reason::Soaking => Reason::RollingOut,
        Reason::RolloutBlocked | Reason::KeptCopy => Reason::RolloutTimedOut,
        Reason::WaitingForStage | Reason::WaitingForWorkload | Reason::WaitingForJob => Reason::Queued,
        other => other,
    };
}
