//! Writing `ReloadState`s, and collecting them as garbage.

use std::rc::Rc;

use super::Cluster;
use crate::{
    history::Watch,
    objects::{Object, State, Verb},
};

impl Cluster {
    /// Changes the state, and creates it if there is none.
    pub fn write_state(&mut self, app: usize, change: impl FnOnce(&mut State)) {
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

    pub fn delete_state(&mut self, app: usize) {
        let Some(mut state) = self.apps[app].state.take() else { return };
        Rc::make_mut(&mut state).version = self.next_version();
        self.announce(Watch::States, Verb::Deleted, Object::State(state));
    }

    /// Deletes the states whose owners are gone.
    pub fn collect_garbage(&mut self) {
        for number in 0..self.apps.len() {
            let app = &self.apps[number];
            let Some(state) = &app.state else { continue };
            if !app.live.iter().chain(&app.stand_in).any(|workload| workload.uid == state.owner) {
                self.delete_state(number);
            }
        }
    }
}
