//! The changes that are left wait, or become an intent.

use reloader_api::Reason;

use super::{
    carried, damping,
    diff::Diff,
    intent::{self, Go},
    record::version,
    wait::{self, Candidate},
};
use crate::{
    limits::MAX_LISTED,
    model::{Method, Pending, Reload, Status, WaitKind, summary},
    snapshot::{Need, SlotDecision},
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
            let go = Go {
                changes: reverted.changes,
                cutoff: reverted.cutoff,
                released_past: None,
                are_suspects: false,
                was_healthy: false,
            };
            intent::commit(view, status, go, id, effects);
        }
        return Ok(());
    }

    let digest = diff.digest();
    let unchanged = earlier.as_ref().filter(|earlier| earlier.digest == digest);
    if unchanged.is_none() {
        damping::note_change(view, status, &diff.differences, id, effects);
    }
    let follows_failure = status.reload.as_ref().is_some_and(Reload::is_broken);
    let was_healthy = earlier.as_ref().map_or(view.workload.rollout.healthy, |earlier| earlier.was_healthy);
    let candidate = Candidate {
        changes: diff.differences.iter().map(|difference| difference.change.clone()).collect(),
        since: earlier.as_ref().map_or(view.now, |earlier| earlier.since),
        last_change_at: unchanged.map_or(view.now, |unchanged| unchanged.last_change_at),
        // A change that was queued before the failure gets no place ahead. A source that keeps changing and failing
        // would otherwise take every slot that its own failure frees.
        is_recovery: follows_failure && unchanged.is_none_or(|unchanged| unchanged.is_recovery),
        failures: earlier.as_ref().map(|earlier| earlier.failures.clone()).unwrap_or_default(),
    };
    let cutoff = diff.cutoff(candidate.last_change_at, view.now);
    let SlotDecision { wait, failures } =
        if is_released { SlotDecision::default() } else { wait::reason(view, status, &candidate, effects)? };

    let earlier_wait = earlier.as_ref().map(|earlier| earlier.wait.kind);
    let mut waits = earlier_wait.into_iter().chain(wait.as_ref().map(|wait| wait.kind));
    // Pods are not worth a list for the seconds of a debounce.
    if waits.any(|kind| kind != WaitKind::Debounce)
        && carried::absorb_if_replaced(view, status, diff, cutoff, id, effects)?
    {
        return Ok(());
    }
    let Some(wait) = wait else {
        if view.config.method == Method::Notify {
            // The strategy may have changed since the cache last heard, and no later write would conflict and show it.
            view.snapshot.live_workload()?;
        }
        let released_past = if is_released { earlier_wait.or_else(|| wait::restriction(view)) } else { None };
        let are_suspects = follows_failure && !candidate.is_recovery;
        let go = Go { changes: diff.accept(|_| true), cutoff, released_past, are_suspects, was_healthy };
        intent::commit(view, status, go, id, effects);
        return Ok(());
    };

    let Candidate { mut changes, since, last_change_at, is_recovery, .. } = candidate;
    changes.truncate(MAX_LISTED);
    if wait.kind == WaitKind::Halt && earlier_wait != Some(WaitKind::Halt) {
        let message = summary::describe(&changes, &wait.message);
        effects.notify(Reason::Halted, &format!("{since} {digest}"), &message, &changes);
    }
    effects.deadlines.extend(wait.until);
    mark_records_pending(status, diff, unchanged.is_some());
    status.pending = Some(Pending { changes, digest, since, last_change_at, wait, is_recovery, was_healthy, failures });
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
