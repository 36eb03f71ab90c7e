//! `ReloadState`s.

use std::rc::Rc;

use reloader_api::{ReloadStateSpec, ReloadStateStatus};

use super::{Cluster, Object, Verb, Version};
use crate::history::Watch;

#[derive(Clone, Default)]
pub struct State {
    pub app: usize,
    pub uid: String,
    pub version: Version,
    pub generation: i64,
    /// The UID of its owner.
    pub owner: String,
    pub spec: ReloadStateSpec,
    pub status: Option<ReloadStateStatus>,
}

impl State {
    /// Whether a user has asked for a release that the operator has not used up.
    pub fn is_released(&self) -> bool {
        self.spec.release.as_ref() != self.status.as_ref().and_then(|status| status.handled.release.as_ref())
    }
}

impl Cluster {
    /// Changes the state, and creates it if there is none.
    pub(super) fn write_state(&mut self, app: usize, change: impl FnOnce(&mut State)) {
        let (verb, mut state) = match self.apps[app].state.take() {
            Some(old) => (Verb::Modified, Rc::unwrap_or_clone(old)),
            None => (Verb::Added, State { app, uid: format!("state-{}", self.version), ..State::default() }),
        };
        let old_spec = state.spec.clone();
        change(&mut state);
        if state.spec != old_spec {
            state.generation += 1;
        }
        state.version = self.next_version();
        let state = Rc::new(state);
        self.apps[app].state = Some(state.clone());
        self.announce(Watch::States, verb, Object::State(state));
    }

    pub(super) fn delete_state(&mut self, app: usize) {
        let Some(mut state) = self.apps[app].state.take() else { return };
        Rc::make_mut(&mut state).version = self.next_version();
        self.announce(Watch::States, Verb::Deleted, Object::State(state));
    }

    /// Deletes the states whose owners are gone.
    pub(super) fn collect_garbage(&mut self) {
        for number in 0..self.apps.len() {
            let app = &self.apps[number];
            let Some(state) = &app.state else { continue };
            if !app.live.iter().chain(&app.stand_in).any(|workload| workload.uid == state.owner) {
                self.delete_state(number);
            }
        }
    }
}
