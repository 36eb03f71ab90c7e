//! Stages: a change of a replicated source finishes in the lower ones before it goes to the higher.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};

use super::{
    Blocked,
    peer::{self, Patience},
};
use crate::{
    duration::after,
    index::{Index, Peer},
    limits::MAX_LISTED,
    model::{Reload, RolloutStage, Wait, WaitKind},
    snapshot::SlotRequest,
    source::{Source, SourceKey},
    state::Key,
};

/// How long a lower stage's copy has to follow, since a replicator writes the copies in any order.
const REPLICATION: SignedDuration = SignedDuration::from_secs(30);

pub(super) fn check(key: &Key, request: &SlotRequest, index: &Index, patience: Patience) -> Option<Blocked> {
    let stage = index.stage(&key.namespace)?;
    if let Some(blocked) = wait_for_lists(stage, index, patience) {
        return Some(blocked);
    }
    let mut all = Vec::new();
    for change in &request.changes {
        let source = SourceKey::new(change.kind, &change.name);
        let Some(ours) = index.source(&key.namespace, &source).filter(|it| it.fingerprint.is_some()) else { continue };
        for (lower, theirs) in index.staged_sources(&source).filter(|(lower, _)| *lower < stage) {
            let blocked = if theirs.is_copy_of(&ours) {
                wait_for_rollouts(lower, theirs, index, patience)
            } else {
                wait_for_copy(lower, theirs, &ours, index, patience)
            };
            all.extend(blocked.map(|blocked| (lower, blocked)));
        }
    }
    // The message names the one that is likely to end last, since each change of it costs every waiter a write.
    let last = all.into_iter().max_by_key(|(lower, it)| (it.wait.until.is_none(), Reverse(*lower), it.by.clone()));
    last.map(|(_, blocked)| blocked)
}

/// The operator starts, and the list of dev's ConfigMaps fails while production's does not. Dev would seem to have no copy.
fn wait_for_lists(stage: i64, index: &Index, patience: Patience) -> Option<Blocked> {
    if !patience.waits_for_unrecorded() {
        return None;
    }
    let (lower, namespace) = index.unread_stages().filter(|(lower, _)| *lower < stage).min()?;
    let message = format!("waiting until the operator has read {namespace} (stage {lower})");
    Some(Blocked { by: None, wait: Wait { kind: WaitKind::Stage, until: Some(patience.ends_at), message } })
}

fn wait_for_rollouts(stage: i64, copy: &Source, index: &Index, patience: Patience) -> Option<Blocked> {
    let unfinished = index.watchers(copy).filter(|peer| is_awaited(peer, copy, index, patience)).last()?;
    let message = format!("waiting for {} in stage {stage} to finish with the same change", unfinished.key);
    Some(Blocked { by: Some(unfinished.key), wait: Wait { kind: WaitKind::Stage, until: None, message } })
}

fn wait_for_copy(stage: i64, theirs: &Source, ours: &Source, index: &Index, patience: Patience) -> Option<Blocked> {
    let until = after(patience.last_change_at.max(moved_on_at(theirs, ours, index, patience.now)), REPLICATION);
    if until <= patience.now {
        return None;
    }
    let watcher = index.watchers(theirs).next()?;
    let message =
        format!("waiting for {} in {} (stage {stage}) to get the same content", ours.key(), theirs.meta.namespace);
    Some(Blocked { by: Some(watcher.key), wait: Wait { kind: WaitKind::Stage, until: Some(until), message } })
}

/// When their copy went from our content to another. A fix that reaches the lower stage first must not let the content
/// go that was still on trial there, in the moment before the fix reaches this stage too.
fn moved_on_at(theirs: &Source, ours: &Source, index: &Index, now: Timestamp) -> Timestamp {
    let had_ours = index.source_before(theirs).is_some_and(|before| before.is_copy_of(ours));
    match &theirs.written {
        Some(write) if had_ours && write.at <= after(now, REPLICATION) => write.at,
        _ => Timestamp::MIN,
    }
}

/// Whether the workload has yet to finish with this content, and its rollout will say something about it.
fn is_awaited(peer: &Peer, copy: &Source, index: &Index, patience: Patience) -> bool {
    let source = copy.key();
    let Some(status) = peer.status() else { return patience.waits_for_unrecorded() };
    let record = status.sources.iter().find(|record| source.is_of(record));
    if record.is_none_or(|record| peer::is_unrecorded(record, copy)) {
        // Its state is about the content before, on which it may have failed.
        return patience.waits_for_unrecorded() && !peer.is_stalled();
    }
    let reload = peer.reload();
    let is_pending = record.is_some_and(|record| record.pending_version.is_some());
    let is_unfinished = is_pending || reload.as_ref().is_some_and(|reload| carries(reload, &source));
    // A change of another source may be held while this content's rollout goes on.
    let rollout = reload.as_ref().and_then(|reload| reload.delivery.rollout());
    let is_on_trial = !is_pending && matches!(rollout, Some(RolloutStage::Running(_) | RolloutStage::Soaking(_)));
    let is_stuck = if is_on_trial { peer.is_stalled() } else { peer.waits_for_person(index) };
    is_unfinished && was_healthy(peer, reload.as_ref(), &source) && !is_stuck
}

fn carries(reload: &Reload, source: &SourceKey) -> bool {
    let mut changes = reload.changes.iter().chain(&reload.blame.suspects);
    // A list that is full may have been cut.
    reload.changes.len() == MAX_LISTED || changes.any(|change| change.kind == source.kind && change.name == source.name)
}

/// Whether the workload was healthy, or else was broken by earlier content of this very source.
fn was_healthy(peer: &Peer, reload: Option<&Reload>, source: &SourceKey) -> bool {
    match reload {
        None => peer.workload.rollout.healthy || peer.pending().is_some_and(|pending| pending.was_healthy),
        Some(reload) if reload.is_broken() || reload.blame.follows_failure => {
            reload.blamed_changes().iter().any(|change| change.kind == source.kind && change.name == source.name)
        }
        Some(reload) => reload.blame.was_healthy,
    }
}
