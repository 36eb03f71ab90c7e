//! Everything that makes one workload wait for another: `--max-concurrent-rollouts` and `--halt-after-failures`.
//!
//! All but the grants in flight is derived from the states, so a new leader's scheduler is the old one's.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use reloader_api::{Change, ReloadStateStatus};

use crate::{
    config::OperatorConfig,
    index::Index,
    model::{Pending, Reload, Stall, StallKind, WaitKind, changes::same_source},
    plan::record::is_current,
    snapshot::{SlotDecision, SlotRequest},
    source::SourceKey,
    state::Key,
};

/// How many failed workloads a halted one names.
const MAX_NAMED: usize = 3;

/// The slots and the failures of one install.
#[derive(Debug)]
pub struct Scheduler {
    config: Arc<OperatorConfig>,
    /// The states that show a reload which holds a slot.
    holding: BTreeSet<Key>,
    /// The keys that were told to go, and whose states may not show it yet.
    granted: BTreeSet<Key>,
    /// The states that wait for a slot, oldest first, and the same by key.
    queue: BTreeSet<(Timestamp, Key)>,
    queued_since: BTreeMap<Key, Timestamp>,
    /// Queued states that could not use a slot when they last ran. They keep nobody waiting.
    passed_over: BTreeSet<Key>,
    /// The changes that each workload has failed on.
    failed: BTreeMap<Key, Vec<Change>>,
}

/// Adds or removes a member. Returns whether that changed the set.
fn set_member(members: &mut BTreeSet<Key>, key: &Key, present: bool) -> bool {
    if present { members.insert(key.clone()) } else { members.remove(key) }
}

impl Scheduler {
    pub(crate) fn new(config: Arc<OperatorConfig>) -> Self {
        Self {
            config,
            holding: BTreeSet::new(),
            granted: BTreeSet::new(),
            queue: BTreeSet::new(),
            queued_since: BTreeMap::new(),
            passed_over: BTreeSet::new(),
            failed: BTreeMap::new(),
        }
    }

    /// Answers a request. A slot that it grants stays taken until [`end_run`](Self::end_run).
    pub(crate) fn answer(&mut self, key: &Key, request: &SlotRequest, index: &Index) -> SlotDecision {
        if let Some(halted) = request.changes.iter().find_map(|change| self.halt(key, change, index)) {
            return halted;
        }
        if !request.needs_slot || self.config.max_concurrent_rollouts.is_none() {
            return SlotDecision::Go;
        }
        let is_older = |(since, other): &&(Timestamp, Key)| other != key && (*since, other) < (request.since, key);
        let has_slot = self.holding.contains(key) || self.granted.contains(key);
        if has_slot || self.next_in_line().filter(is_older).count() < self.free_slots() {
            self.granted.insert(key.clone());
            return SlotDecision::Go;
        }
        SlotDecision::Queued
    }

    /// Ends a key's run, once the index has its state as it is. `was_queued` says that it was left waiting for a slot.
    pub(crate) fn end_run(&mut self, key: &Key, was_queued: bool, index: &mut Index) {
        let had_grant = self.granted.remove(key);
        let is_passed_over = self.queued_since.contains_key(key) && !was_queued;
        if set_member(&mut self.passed_over, key, is_passed_over) || had_grant {
            self.call_next(index);
        }
    }

    /// Forgets the runs of an earlier term as leader.
    pub(crate) fn begin_term(&mut self) {
        self.granted.clear();
        self.passed_over.clear();
    }

    /// Takes in that the index has another version of this key's state, or none.
    pub(crate) fn state_changed(&mut self, key: &Key, index: &mut Index) {
        let status = index.own_status(key);
        let reload = status.and_then(|status| status.reload.as_ref()).map(Reload::from_stored);
        let holds_slot =
            reload.as_ref().is_some_and(|it| it.delivery.holds_slot()) && !status.is_some_and(is_set_aside);
        set_member(&mut self.holding, key, holds_slot);

        if let Some(since) = self.queued_since.remove(key) {
            self.queue.remove(&(since, key.clone()));
        }
        let pending = status.and_then(|status| status.pending.as_ref()).map(Pending::from_stored);
        if let Some(pending) = pending.filter(|pending| pending.wait.kind == WaitKind::Slot) {
            self.queued_since.insert(key.clone(), pending.since);
            self.queue.insert((pending.since, key.clone()));
        }

        let blamed: Vec<_> = reload.iter().flat_map(Reload::blamed_changes).cloned().collect();
        let had_failed = self.failed.remove(key).is_some();
        if had_failed || !blamed.is_empty() {
            index.touch_pending(&key.namespace);
        }
        if !blamed.is_empty() {
            self.failed.insert(key.clone(), blamed);
        }
        self.call_next(index);
    }

    fn free_slots(&self) -> usize {
        self.config.max_concurrent_rollouts.unwrap_or(0).saturating_sub(self.holding.union(&self.granted).count())
    }

    /// The queued keys that would get the free slots.
    fn next_in_line(&self) -> impl Iterator<Item = &(Timestamp, Key)> {
        let waiting =
            self.queue.iter().filter(|(_, key)| !self.passed_over.contains(key) && !self.granted.contains(key));
        waiting.take(self.free_slots())
    }

    fn call_next(&self, index: &mut Index) {
        for (_, key) in self.next_in_line() {
            index.touch_key(key.clone());
        }
    }

    fn halt(&self, key: &Key, change: &Change, index: &Index) -> Option<SlotDecision> {
        let limit = self.config.halt_after_failures?;
        let source = SourceKey::new(change.kind, &change.name);
        let current = index.source(&key.namespace, &source);
        let mut failed = Vec::new();
        for (other, blamed) in self.failed.iter().filter(|(other, _)| other.namespace == key.namespace && *other != key)
        {
            let Some(theirs) = blamed.iter().find(|it| same_source(it, change)) else {
                continue;
            };
            // Where only some keys count, an edit of the others leaves the content that failed as it was.
            let mut records = index.own_status(other).into_iter().flat_map(|status| &status.sources);
            let record = records.find(|record| record.subset.is_some() && source.is_of(record));
            if theirs.digest == change.digest
                || record.zip(current.as_ref()).is_some_and(|(it, now)| is_current(it, now))
            {
                failed.push(other.name.clone());
            }
        }
        if failed.len() < limit {
            return None;
        }
        failed.truncate(limit.min(MAX_NAMED));
        Some(SlotDecision::Halted { source: source.to_string(), failed })
    }
}

/// Without its template a workload's rollout cannot be followed, and would keep its slot for ever.
fn is_set_aside(status: &ReloadStateStatus) -> bool {
    Stall::from_stored(status).is_some_and(|stall| stall.kind == StallKind::WorkloadUnreadable)
}
