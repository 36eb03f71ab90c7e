//! All that one replica holds in memory. It can be rebuilt from the API server at any time.

use std::sync::Arc;

use jiff::Timestamp;
use reloader_api::Install;

use crate::{
    config::OperatorConfig,
    index::Index,
    scheduler::Scheduler,
    snapshot::{SlotDecision, SlotRequest, Snapshot},
    state::Key,
    watermark::{Tracker, Watermark},
};

/// The index, with the scheduler and the watermark that are derived from it.
#[derive(Debug)]
pub struct Cache {
    config: Arc<OperatorConfig>,
    index: Index,
    scheduler: Scheduler,
    watermark: Tracker,
}

impl Cache {
    /// An empty cache.
    pub fn new(config: Arc<OperatorConfig>, install: Arc<Install>) -> Self {
        let index = Index::new(config.clone(), install);
        Self { scheduler: Scheduler::new(config.clone()), watermark: Tracker::default(), index, config }
    }

    /// The index, to read.
    pub fn index(&self) -> &Index {
        &self.index
    }

    /// Changes the index, and tells the scheduler of the states that this touched.
    pub fn update<T>(&mut self, change: impl FnOnce(&mut Index) -> T) -> T {
        let result = change(&mut self.index);
        for key in self.index.take_changed_states() {
            if self.config.is_scheduled() {
                self.scheduler.state_changed(&key, &mut self.index);
            }
        }
        result
    }

    /// Reads every config that is out of date, for a caller that shares the cache with nobody.
    pub fn read_configs(&mut self) {
        while let Some(request) = self.index.next_config_request() {
            self.index.set_config(request.answer());
        }
    }

    /// Forgets every object, and waits for each feed to list again.
    pub fn clear(&mut self) {
        self.index.clear();
        self.scheduler = Scheduler::new(self.config.clone());
    }

    /// The snapshot to decide on for one key.
    pub fn snapshot(&self, key: &Key) -> Snapshot {
        let mut snapshot = self.index.snapshot(key);
        self.watermark.add_evidence(&mut snapshot.subject);
        snapshot
    }

    /// Begins a term as leader with the watermark that the Lease holds, and asks for a decision on every key.
    pub fn begin_term(&mut self, stored: Option<Watermark>) {
        self.watermark = Tracker::inherit(stored, &self.config.scope_fingerprint());
        self.scheduler.begin_term();
        self.index.touch_all();
    }

    /// Moves the watermark as far as it can go, and returns it.
    pub fn advance_watermark(&mut self) -> Option<&Watermark> {
        self.watermark.advance(&self.index, self.config.scope_fingerprint())
    }

    /// Notes that the first state of a workload in the namespace could not be written.
    pub fn note_refused_state(&mut self, namespace: &str, now: Timestamp) {
        self.watermark.note_refused_state(namespace, now);
    }

    pub(crate) fn ask_scheduler(&mut self, key: &Key, request: &SlotRequest) -> SlotDecision {
        self.scheduler.answer(key, request, &self.index)
    }

    pub(crate) fn end_run(&mut self, key: &Key, was_queued: bool) {
        self.scheduler.end_run(key, was_queued, &mut self.index);
    }
}
