//! A model of the API server: one sequence of resourceVersions, and a log of events for each watch.

mod app;
mod controller;
mod patch;
mod requests;
mod sources;
mod users;

use std::{cell::Cell, collections::BTreeMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use reloader_api::{ReloadStateStatus, SourceKind};
use reloader_core::{
    digest::DigestKey,
    index::{Feed, Object, Resource, Watermark},
    kind::Kind,
    object::Version,
    rules::{Rules, Strategy},
    state::{Key, State},
};

pub use self::{
    app::{App, PAUSED_AT},
    controller::Pod,
    requests::Reply,
    sources::{BAD, CANARY, Content, Edit, SOURCES, Slot},
};
use crate::history::Setup;
pub use crate::history::{WATCHES, Watch};

pub const NAMESPACE: &str = "shop";

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Added,
    Modified,
    Deleted,
}

pub struct Cluster {
    pub now: Timestamp,
    pub version: Version,
    pub rules: Arc<Rules>,
    pub kind: Arc<Kind>,
    pub sources: [Slot; 3],
    pub apps: Vec<App>,
    pub logs: [Vec<(Verb, Object)>; 4],
    /// The version at which the latest install was made, which also names it.
    pub installed: Version,
    /// The annotation on its Lease.
    pub watermark: Option<Watermark>,
    states: BTreeMap<Key, Arc<State>>,
    digest_key: DigestKey,
    ids: Cell<u64>,
}

impl Cluster {
    pub fn new(setup: &Setup) -> Self {
        let kind =
            Arc::new(Kind::known().find(|kind| format!("{:?}", kind.family) == format!("{:?}", setup.kind)).unwrap());
        let flags = setup.flags;
        let mut rules = Rules {
            strategy: if flags.annotation_markers { Strategy::Annotations } else { Strategy::EnvVars },
            debounce: SignedDuration::from_secs(flags.debounce_seconds),
            rollout_timeout: SignedDuration::from_secs(flags.rollout_timeout_seconds),
            reload_on_create: flags.reload_on_create,
            reload_on_delete: flags.reload_on_delete,
            webhook: flags.webhook,
            max_concurrent_rollouts: flags.max_concurrent_rollouts,
            halt_after_failures: flags.halt_after_failures,
            ..Rules::default()
        };
        rules.scope.kinds = vec![kind.clone()];
        let mut cluster = Self {
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            version: 1,
            rules: Arc::new(rules),
            sources: Default::default(),
            apps: setup.apps.iter().enumerate().map(|(number, shape)| App::new(&kind, number, shape)).collect(),
            kind,
            logs: Default::default(),
            installed: 0,
            watermark: None,
            states: BTreeMap::new(),
            digest_key: DigestKey::new(&[0; 32]).unwrap(),
            ids: Cell::new(0),
        };
        for source in 0..SOURCES.len() {
            cluster.set_content(source, Some([1, 1]));
        }
        for app in 0..setup.apps.len() {
            cluster.create(app);
            while cluster.control(app) {}
        }
        cluster
    }

    pub fn feed(&self, watch: Watch) -> Feed {
        let resource = match watch {
            Watch::ConfigMaps => Resource::Sources(SourceKind::ConfigMap),
            Watch::Secrets => Resource::Sources(SourceKind::Secret),
            Watch::Workloads => Resource::Workloads(self.kind.clone()),
            Watch::States => Resource::States,
        };
        Feed { resource, namespace: None }
    }

    pub fn list(&self, watch: Watch) -> Vec<Object> {
        match watch {
            Watch::ConfigMaps | Watch::Secrets => {
                let slots = self.sources.iter().enumerate().filter(|(source, _)| Watch::of(*source) == watch);
                slots.filter_map(|(_, slot)| slot.view.clone()).map(Object::Source).collect()
            }
            Watch::Workloads => {
                let stored = self.apps.iter().flat_map(|app| app.live.iter().chain(&app.stand_in));
                stored.map(|stored| Object::Workload(stored.view.clone())).collect()
            }
            Watch::States => self.states.values().cloned().map(Object::State).collect(),
        }
    }

    pub fn app_of(&self, key: &Key) -> usize {
        self.apps.iter().position(|app| app.key == *key).unwrap()
    }

    pub fn state(&self, app: usize) -> Option<&Arc<State>> {
        self.states.get(&self.apps[app].key)
    }

    pub fn status(&self, app: usize) -> Option<&ReloadStateStatus> {
        self.state(app)?.status.as_ref()
    }

    /// What stands in for 40 random hex digits.
    pub fn random_id(&self) -> String {
        format!("{:040x}", self.ids.replace(self.ids.get() + 1))
    }

    /// The name of the latest install.
    pub fn install(&self) -> String {
        format!("reloader/{:08}", self.installed)
    }

    pub fn reinstall(&mut self) {
        (self.installed, self.watermark) = (self.next_version(), None);
    }

    fn next_version(&mut self) -> Version {
        self.version += 1;
        self.version
    }

    fn put_state(&mut self, mut state: State) -> Arc<State> {
        state.meta.version = self.next_version();
        let state = Arc::new(state);
        let verb = if self.states.insert(state.key(), state.clone()).is_some() { Verb::Modified } else { Verb::Added };
        self.logs[Watch::States as usize].push((verb, Object::State(state.clone())));
        state
    }

    pub fn delete_state(&mut self, app: usize) {
        let Some(mut state) = self.states.remove(&self.apps[app].key) else { return };
        Arc::make_mut(&mut state).meta.version = self.next_version();
        self.logs[Watch::States as usize].push((Verb::Deleted, Object::State(state)));
    }

    /// Deletes the states whose owners are gone.
    pub fn collect_garbage(&mut self) {
        for number in 0..self.apps.len() {
            let app = &self.apps[number];
            let owns = |uid: &String| app.live.iter().chain(&app.stand_in).any(|it| it.view.meta.uid == *uid);
            if self.state(number).is_some_and(|state| !state.owner.as_ref().is_some_and(owns)) {
                self.delete_state(number);
            }
        }
    }
}
