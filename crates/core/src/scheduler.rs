//! Everything that makes one workload wait for another.
//!
//! A reload that is due is asked these in turn, and takes a slot only once nothing else holds it up. So a reload that
//! waits for another never has a slot that the other needs.
//!
//! | Module | Question |
//! |---|---|
//! | [`halts`] | Has its content made other rollouts fail? |
//! | [`order`] | Is a workload that comes first unfinished? |
//! | [`stages`] | Is the same change unfinished in a lower stage? |
//! | [`slots`] | Is a slot free, and is it next? |
//!
//! All but the grants in flight is derived from the states, so a new leader's scheduler is the old one's.

mod halts;
mod order;
mod peer;
mod slots;
mod stages;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use self::{
    halts::Halts,
    slots::{Slots, Ticket},
};
use crate::{
    config::OperatorConfig,
    index::Index,
    model::{Pending, Reload, Stall, StallKind, Wait},
    snapshot::{SlotDecision, SlotRequest},
    state::Key,
};

/// How many workloads a message names.
const MAX_NAMED: usize = 3;

/// What the scheduler needs to know of a run that has ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RunEnd {
    /// It was left waiting for a slot.
    pub was_queued: bool,
    /// It may have stored an intent that the index does not show.
    pub state_is_uncertain: bool,
    /// It has written a marker, and left the status to the next run.
    pub has_yielded: bool,
    /// A request has failed, and the run will be repeated.
    pub has_failed: bool,
    pub now: Timestamp,
}

/// A wait for something other than a slot.
struct Blocked {
    /// The workload whose next run may end it.
    by: Option<Key>,
    wait: Wait,
}

/// The slots, the failures and the waits of one install.
#[derive(Debug)]
pub struct Scheduler {
    config: Arc<OperatorConfig>,
    slots: Slots,
    halts: Halts,
    /// For each key, those that were last told to wait for it.
    waiters: BTreeMap<Key, BTreeSet<Key>>,
    /// When each key that waits first asked in this term. The time for which no operator ran must not use up its patience.
    due_since: BTreeMap<Key, Timestamp>,
}

impl Scheduler {
    pub(crate) fn new(config: Arc<OperatorConfig>) -> Self {
        Self {
            slots: Slots::new(config.clone()),
            halts: Halts::default(),
            waiters: BTreeMap::new(),
            due_since: BTreeMap::new(),
            config,
        }
    }

    /// Answers a request. A slot that it grants stays taken until [`end_run`](Self::end_run).
    pub(crate) fn answer(&mut self, key: &Key, request: &SlotRequest, index: &Index, now: Timestamp) -> SlotDecision {
        let (failures, halt) = self.halts.check(key, request, index, self.config.halt_after_failures);
        if !request.is_due || halt.is_some() {
            self.due_since.remove(key);
            return SlotDecision { wait: halt, failures };
        }
        let due_since = *self.due_since.entry(key.clone()).or_insert(now);
        let patience = peer::Patience::new(request, due_since, &self.config, now);
        let blocked = order::check(key, index, patience).or_else(|| stages::check(key, request, index, patience));
        let wait = match blocked {
            Some(Blocked { by, wait }) => {
                if let Some(by) = by {
                    self.waiters.entry(by).or_default().insert(key.clone());
                }
                Some(wait)
            }
            None if request.needs_slot => self.slots.take(key, request, index, now).err(),
            None => None,
        };
        SlotDecision { wait, failures }
    }

    /// Ends a key's run, once the index has its state as it is. Returns when its slot is due to end.
    pub(crate) fn end_run(&mut self, key: &Key, end: RunEnd, index: &mut Index) -> Option<Timestamp> {
        // Whatever a waiter may be waiting for, be it a state, a workload or a source, leads to a run of this key.
        for waiter in self.waiters.remove(key).unwrap_or_default() {
            index.touch_key(waiter);
        }
        self.slots.end_run(key, end, index)
    }

    /// Forgets the runs of an earlier term as leader.
    pub(crate) fn begin_term(&mut self) {
        self.slots.begin_term();
        self.waiters.clear();
        self.due_since.clear();
    }

    /// Takes in that the index has another version of this key's state, or none.
    pub(crate) fn state_changed(&mut self, key: &Key, index: &mut Index) {
        let status = index.own_status(key);
        let reload = status.and_then(|status| status.reload.as_ref()).map(Reload::from_stored);
        let pending = status.and_then(|status| status.pending.as_ref()).map(Pending::from_stored);
        if pending.is_none() && reload.as_ref().is_none_or(|reload| reload.delivery.intent().is_none()) {
            self.due_since.remove(key);
        }
        let last_reload_time = status.and_then(|status| status.last_reload_time);
        // Without its template a workload's rollout cannot be followed.
        let stall = status.and_then(Stall::from_stored);
        let is_set_aside = stall.is_some_and(|stall| stall.kind == StallKind::WorkloadUnreadable);
        let slot_deadline =
            if is_set_aside { None } else { reload.as_ref().and_then(|it| it.slot_deadline(&self.config)) };

        let ticket = Ticket::of(key, pending.as_ref(), reload.as_ref());

        self.halts.state_changed(key, reload.as_ref(), index);
        self.slots.state_changed(key, slot_deadline, ticket, last_reload_time, index);
    }
}

/// The first of the names, and whether there are more.
fn name_some(mut names: impl Iterator<Item = String>) -> String {
    let named: Vec<_> = names.by_ref().take(MAX_NAMED).collect();
    format!("{}{}", named.join(", "), if names.next().is_some() { " and more" } else { "" })
}
