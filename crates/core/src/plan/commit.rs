//! The changes that are left wait, or become an intent.

use reloader_api::{Change, Pause, Reason};

use super::{damping, diff::Diff, record::version, wait};
use crate::{
    delivery,
    duration::{after, floor},
    limits::MAX_LISTED,
    model::{Blame, Delivery, Method, Pending, Reload, Status, WaitKind, summary},
    snapshot::Need,
    source::SourceKey,
    step::Effects,
    view::View,
};

pub(super) fn wait_or_commit(
    view: &View,
    status: &mut Status,
    diff: &mut Diff,
    id: &str,
    effects: &mut Effects,
) -> Result<(), Need> {
    let earlier = status.pending.take();
    let is_released = view.is_released(&status.handled);
    if is_released && let Some(pause) = &mut status.pause {
        pause.deadline = view.now;
    }
    if diff.differences.is_empty() {
        if let Some(reverted) = status.reload.take_if(|reload| is_released && reload.delivery.revert().is_some()) {
            commit(view, status, reverted.changes, id, effects);
        }
        return Ok(());
    }

    let digest = diff.digest();
    let unchanged = earlier.as_ref().filter(|earlier| earlier.digest == digest);
    if unchanged.is_none() {
        damping::note_change(view, status, &diff.differences, id, effects);
    }
    let mut changes: Vec<_> = diff.differences.iter().map(|difference| difference.change.clone()).collect();
    let since = earlier.as_ref().map_or(view.now, |earlier| earlier.since);
    let last_change_at = unchanged.map_or(view.now, |unchanged| unchanged.last_change_at);

    let wait = if is_released { None } else { wait::reason(view, status, &changes, since, last_change_at)? };
    let Some(wait) = wait else {
        if view.config.method == Method::Notify {
            // The strategy may have changed since the cache last heard, and no later write would conflict and show it.
            view.snapshot.live_workload()?;
        }
        commit(view, status, diff.accept(|_| true), id, effects);
        return Ok(());
    };
    if wait.kind == WaitKind::Halt && earlier.as_ref().is_none_or(|earlier| earlier.wait.kind != WaitKind::Halt) {
        effects.notify(Reason::Halted, &format!("{since} {digest}"), &summary::describe(&changes, &wait.message));
    }
    effects.deadlines.extend(wait.until);
    mark_records_pending(status, diff, unchanged.is_some());
    changes.truncate(MAX_LISTED);
    status.pending = Some(Pending { changes, digest, since, last_change_at, wait });
    Ok(())
}

fn mark_records_pending(status: &Status, diff: &mut Diff, same_changes: bool) {
    // Pods that start now read the new content, so it is no longer enough for the old content to come back.
    let is_starting_pods = status.reload.as_ref().is_some_and(|reload| reload.delivery.is_starting_pods());
    for difference in &diff.differences {
        let Some(record) = diff.records.get_mut(&SourceKey::of(&difference.next)) else { continue };
        // A deletion is dated by the watch's progress, which would otherwise cause a write at every bookmark.
        if !same_changes || version(&record.pending_version).is_none() {
            record.pending_version = Some(difference.version.to_string());
        }
        record.owed |= is_starting_pods;
    }
}

/// Writes down the intent to reload.
fn commit(view: &View, status: &mut Status, changes: Vec<Change>, id: &str, effects: &mut Effects) {
    let Some(cause) = changes.first() else { return };
    damping::lengthen(&mut status.damping);
    let Some(delivery) = delivery::begin(view, cause, id) else {
        let why = if view.operator.dry_run { "--dry-run is set" } else { "the strategy is notify" };
        let ending = format!("nothing was restarted, since {why}");
        delivery::supersede(view, status);
        status.history.record_notified(id, &changes, &ending, view.now);
        return effects.notify(Reason::Notified, id, &summary::describe(&changes, &ending));
    };
    begin_reload(view, status, delivery, changes, id);
    if view.would_pause()
        && let Some(period) = view.config.pause_period
    {
        status.pause = Some(Pause { paused_at: floor(view.now).to_string(), deadline: after(view.now, period) });
    }
}

/// Begins a reload in place of the one under way.
pub(super) fn begin_reload(view: &View, status: &mut Status, delivery: Delivery, mut changes: Vec<Change>, id: &str) {
    changes.truncate(MAX_LISTED);
    let blame = Blame { was_healthy: view.workload.rollout.healthy, ..Blame::default() };
    let mut reload = Reload { id: id.to_owned(), changes, started_at: view.now, blame, delivery };
    if let Some(old) = &status.reload {
        reload.inherit_blame(old);
    }
    delivery::supersede(view, status);
    status.reload = Some(reload);
}
