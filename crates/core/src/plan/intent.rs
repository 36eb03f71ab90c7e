//! Beginning a reload.

use reloader_api::{Change, Pause, Reason};

use super::damping;
use crate::{
    delivery,
    duration::{self, after, floor},
    limits::MAX_LISTED,
    model::{Blame, Cutoff, Delivery, Reload, Status, WaitKind, changes::same_source, summary},
    step::Effects,
    view::View,
};

/// Changes that go now.
pub(super) struct Go {
    pub changes: Vec<Change>,
    pub cutoff: Cutoff,
    /// The wait that a user released them past.
    pub released_past: Option<WaitKind>,
    /// They were waiting already when the reload before them failed, so its pods may have failed on them.
    pub are_suspects: bool,
    /// The workload was healthy when they began to wait, whatever it is now.
    pub was_healthy: bool,
}

/// Writes down the intent to reload.
pub(super) fn commit(view: &View, status: &mut Status, go: Go, id: &str, effects: &mut Effects) {
    let Go { changes, cutoff, released_past, are_suspects, was_healthy } = go;
    let Some(cause) = changes.first() else { return };
    damping::lengthen(&mut status.damping);
    let Some(delivery) = delivery::begin(view, cause, id) else {
        let why = if view.operator.dry_run { "--dry-run is set" } else { "the strategy is notify" };
        let ending = format!("nothing was restarted, since {why}");
        delivery::supersede(view, status);
        status.history.record_notified(id, &changes, &ending, view.now);
        return effects.notify(Reason::Notified, id, &summary::describe(&changes, &ending), &changes);
    };
    let reload = begin_reload(view, status, delivery, changes, cutoff, id);
    reload.released_past = released_past;
    reload.blame.was_healthy |= was_healthy;
    if are_suspects {
        reload.share_blame();
    }
    if view.would_pause()
        && let Some(period) = view.config.pause_period
    {
        status.pause = Some(Pause {
            paused_at: floor(view.now).to_string(),
            deadline: after(view.now, period),
            period: Some(duration::format(period)),
        });
    }
}

/// Begins a reload in place of the one under way.
pub(super) fn begin_reload<'a>(
    view: &View,
    status: &'a mut Status,
    delivery: Delivery,
    mut changes: Vec<Change>,
    cutoff: Cutoff,
    id: &str,
) -> &'a mut Reload {
    if let Some(old) = &status.reload {
        keep_warning_of_kept_copies(&mut changes, old);
    }
    if changes.len() > MAX_LISTED {
        changes.sort_by_key(|change| !change.kept_copy);
        changes.truncate(MAX_LISTED);
    }
    let mut reload = Reload {
        id: id.to_owned(),
        changes,
        started_at: view.now,
        blame: Blame { was_healthy: view.workload.rollout.healthy, ..Blame::default() },
        delivery,
        cutoff,
        slot_since: view.now,
        is_recovery: false,
        released_past: None,
    };
    if let Some(old) = &status.reload {
        // A watch that lags can bring a change that is older than those which the pods are still waiting for.
        reload.cutoff = cutoff.max(old.cutoff);
        reload.inherit_blame(old);
        reload.is_recovery = old.is_broken();
        if old.passes_slot_on(view.operator, view.now) {
            reload.slot_since = old.slot_since;
        }
    }
    delivery::supersede(view, status);
    status.reload.insert(reload)
}

/// Another rollout does not make a kubelet drop its copy either.
fn keep_warning_of_kept_copies(changes: &mut Vec<Change>, old: &Reload) {
    for kept in old.changes.iter().filter(|change| change.kept_copy) {
        match changes.iter_mut().find(|change| same_source(change, kept)) {
            Some(change) => change.kept_copy = true,
            None => changes.push(kept.clone()),
        }
    }
}
