//! The gate: `--max-concurrent-rollouts` and `--halt-after-failures`.
//!
//! Everything but the grants in flight is derived from the states, so a new leader's gate is the old one's.

use std::collections::BTreeSet;

use jiff::Timestamp;
use reloader_api::{Change, Method, Reason, Reload, ReloadStateStatus, Stage};

use super::Index;
use crate::{
    blame::blamed,
    decide::is_current,
    source::SourceKey,
    state::{Key, State},
    step::{SlotDecision, SlotRequest},
};

#[derive(Debug, Default)]
pub(super) struct Gate {
    /// States that show an unfinished rollout.
    rolling: BTreeSet<Key>,
    /// Keys that were told to go, and whose states may not show it yet.
    granted: BTreeSet<Key>,
    /// States that show a queued change, oldest first.
    queued: BTreeSet<(Timestamp, Key)>,
    /// Queued states that could not use a place when they last ran. They keep nobody waiting.
    passed: BTreeSet<Key>,
    /// States that show a failure which counts.
    failed: BTreeSet<Key>,
}

fn holds_place(reload: &Reload) -> bool {
    use Reason::{Held, ManualRollout, OutsideWindow, PausedByUser, ReloadFail};
    let waiting = matches!(reload.reason, PausedByUser | ManualRollout | ReloadFail | Held | OutsideWindow);
    matches!(reload.stage, Stage::Intended | Stage::Applied) && reload.method != Method::Absorb && !waiting
}

fn queued_since(status: &ReloadStateStatus) -> Option<Timestamp> {
    status.pending.as_ref().filter(|pending| pending.reason == Reason::Queued).map(|pending| pending.since)
}

fn set<T: Ord>(members: &mut BTreeSet<T>, member: T, present: bool) -> bool {
    if present { members.insert(member) } else { members.remove(&member) }
}

impl Gate {
    /// The queued keys that would get the free places.
    fn next_in_line(&self, limit: usize) -> impl Iterator<Item = &(Timestamp, Key)> {
        let waiting = |key: &Key| !self.passed.contains(key) && !self.granted.contains(key);
        self.queued.iter().filter(move |(_, key)| waiting(key)).take(self.free(limit))
    }

    fn free(&self, limit: usize) -> usize {
        limit.saturating_sub(self.rolling.union(&self.granted).count())
    }
}

impl Index {
    /// Answers a claim. A place that it grants stays taken until [`Index::leave_gate`].
    pub fn admit(&mut self, key: &Key, slot_request: &SlotRequest) -> SlotDecision {
        if let Some(halted) = slot_request.changes.iter().find_map(|change| self.halts(key, change)) {
            return halted;
        }
        let Some(limit) = self.operator_config.max_concurrent_rollouts.filter(|_| slot_request.needs_slot) else {
            return SlotDecision::Go;
        };
        let gate = &mut self.gate;
        let older = gate
            .next_in_line(limit)
            .filter(|(since, other)| other != key && (*since, other) < (slot_request.since, key))
            .count();
        if gate.rolling.contains(key) || gate.granted.contains(key) || older < gate.free(limit) {
            gate.granted.insert(key.clone());
            return SlotDecision::Go;
        }
        SlotDecision::Queued
    }

    /// Ends a key's run, once the index has its state as it is. `queued` says that it was left waiting for a place.
    pub fn leave_gate(&mut self, key: &Key, queued: bool) {
        let in_line = self.entry(key).and_then(|entry| queued_since(entry.state.as_ref()?.status.as_ref()?)).is_some();
        let released = self.gate.granted.remove(key);
        if set(&mut self.gate.passed, key.clone(), in_line && !queued) || released {
            self.call_next();
        }
    }

    /// Forgets the grants of an earlier term as leader.
    pub fn reset_gate(&mut self) {
        self.gate.granted.clear();
        self.gate.passed.clear();
    }

    fn call_next(&mut self) {
        let next = self.gate.next_in_line(self.operator_config.max_concurrent_rollouts.unwrap_or(0));
        self.dirty.extend(next.map(|(_, key)| key.clone()));
    }

    pub(super) fn regate(&mut self, key: &Key, old: Option<&State>, new: Option<&State>) {
        if !self.operator_config.gated() {
            return;
        }
        let new = new.filter(|state| !state.is_foreign(&self.install.name)).and_then(|state| state.status.as_ref());
        let reload = new.and_then(|status| status.reload.as_ref());
        if let Some(since) = old.and_then(|state| queued_since(state.status.as_ref()?)) {
            self.gate.queued.remove(&(since, key.clone()));
        }
        self.gate.queued.extend(new.and_then(queued_since).map(|since| (since, key.clone())));
        // Without its template the rollout cannot be followed, and would keep its place for ever.
        let set_aside = new.is_some_and(|status| status.reason == Reason::WorkloadUnreadable);
        set(&mut self.gate.rolling, key.clone(), reload.is_some_and(holds_place) && !set_aside);
        let failed = reload.is_some_and(|reload| blamed(reload).next().is_some());
        if set(&mut self.gate.failed, key.clone(), failed) || failed {
            self.touch(&key.namespace, |entry| {
                entry.state.iter().flat_map(|it| &it.status).any(|it| it.pending.is_some())
            });
        }
        self.call_next();
    }

    fn halts(&self, key: &Key, change: &Change) -> Option<SlotDecision> {
        let limit = self.operator_config.halt_after_failures?;
        let source = SourceKey::new(change.kind, &change.name);
        let current = self.namespaces.get(&key.namespace)?.sources.get(&source);
        let same_content = |other: &&Key| {
            let Some(status) = self.entry(other).and_then(|entry| entry.state.as_ref()?.status.as_ref()) else {
                return false;
            };
            let mut changes = status.reload.iter().flat_map(blamed);
            let Some(theirs) = changes.find(|it| it.kind == change.kind && it.name == change.name) else {
                return false;
            };
            // Where only some keys count, an edit of the others leaves the content that failed as it was.
            let record = status
                .sources
                .iter()
                .find(|it| it.kind == change.kind && it.name == change.name && it.subset.is_some());
            theirs.digest == change.digest
                || record.zip(current.as_ref()).is_some_and(|(record, source)| is_current(record, source))
        };
        let others = self.gate.failed.iter().filter(|other| other.namespace == key.namespace && *other != key);
        let failed: Vec<_> = others.filter(same_content).take(limit).collect();
        let names = failed.iter().take(3).map(|other| other.name.clone()).collect();
        (failed.len() == limit).then(|| SlotDecision::Halted { source: source.to_string(), failed: names })
    }
}
