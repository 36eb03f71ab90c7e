//! An index that hears of everything at once, for decisions that one workload and a few objects settle.

use std::{collections::HashMap, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Install, Reason, ReloadStateStatus, SourceKind};
use reloader_core::{
    config::OperatorConfig,
    decide::decide,
    index::{Feed, Index, Object, Resource},
    source::SOURCE_KINDS,
    state::{Key, State},
    step::{Action, Notice, Step},
};
use serde_json::{Value, json};

use crate::objects::{Annotations, Manifest, digest_key, map, named, operator_config, time};

pub struct Desk {
    pub index: Index,
    pub now: Timestamp,
    pub notices: Vec<Notice>,
    /// How many writes of the status found that versions had gone backwards.
    pub restores: usize,
    /// The latest version of each object, by its resource and name.
    cluster: HashMap<(Resource, String), Object>,
    key: Key,
    operator_config: OperatorConfig,
    version: u64,
}

fn feed(resource: Resource) -> Feed {
    Feed { resource, namespace: None }
}

impl Desk {
    /// An install with no debounce, which has listed an empty cluster.
    pub fn new(change: impl FnOnce(&mut OperatorConfig)) -> Self {
        let (mut operator_config, now) =
            (OperatorConfig { debounce: SignedDuration::ZERO, ..operator_config() }, time("2030-01-01T12:00:00Z"));
        change(&mut operator_config);
        let index =
            Index::new(Arc::new(operator_config.clone()), Arc::new(Install { name: "ours".into(), started_at: now }));
        let key = Manifest::deployment(&[]).project().key();
        let cluster = HashMap::new();
        let mut desk = Self { index, now, notices: Vec::new(), restores: 0, cluster, key, operator_config, version: 1 };
        desk.list_everything();
        desk
    }

    fn list_everything(&mut self) {
        let sources = self.operator_config.scope.sources.iter().copied().map(Resource::Sources);
        let workloads = self.operator_config.scope.kinds.iter().cloned().map(Resource::Workloads);
        self.index.set_digest_key(Arc::new(digest_key()));
        for resource in sources.chain(workloads).chain([Resource::Reports, Resource::States, Resource::Namespaces]) {
            let objects = self.cluster.iter().filter(|((of, _), _)| *of == resource).map(|(_, object)| object.clone());
            self.index.listed(&feed(resource.clone()), objects.collect(), self.version);
            self.index.heard(&feed(resource), self.now);
        }
        self.index.read_configs();
    }

    /// A new process takes over, with the watermark and lists. It has seen none of the events so far.
    pub fn restart(&mut self) -> &mut Self {
        let watermark = self.index.advance_watermark().cloned();
        let install = Install { name: "ours".into(), started_at: self.now };
        self.index = Index::new(Arc::new(self.operator_config.clone()), Arc::new(install));
        self.list_everything();
        self.index.adopt_watermark(watermark);
        self
    }

    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn reasons(&self) -> Vec<Reason> {
        self.notices.iter().map(|notice| notice.reason).collect()
    }

    fn store(&mut self, resource: Resource, object: Object) {
        self.cluster.insert((resource.clone(), object.meta().name.clone()), object.clone());
        self.index.applied(&feed(resource), object, false);
        self.index.read_configs();
    }

    fn project(&mut self, resource: &Resource, mut json: Value) -> Object {
        self.version += 1;
        json["metadata"]["resourceVersion"] = self.version.to_string().into();
        Object::parse(resource, json.to_string().as_bytes(), &self.operator_config, Some(&digest_key())).unwrap()
    }

    pub fn put(&mut self, resource: Resource, json: Value) -> &mut Self {
        let object = self.project(&resource, json);
        self.store(resource, object);
        self
    }

    pub fn remove(&mut self, resource: Resource, json: Value) -> &mut Self {
        let object = self.project(&resource, json);
        self.cluster.remove(&(resource.clone(), object.meta().name.clone()));
        self.index.deleted(&feed(resource), &object);
        self.index.read_configs();
        self
    }

    /// The workload that the desk decides on from now on.
    pub fn deploy(&mut self, manifest: &Manifest) -> &mut Self {
        self.key = manifest.project().key();
        self.put(Resource::Workloads(manifest.kind.clone()), manifest.json.clone())
    }

    pub fn config_map(&mut self, name: &str, data: Annotations) -> &mut Self {
        let mut object = named(name);
        object["data"] = map(data);
        self.put(Resource::Sources(SourceKind::ConfigMap), object)
    }

    pub fn namespace(&mut self, labels: Annotations, annotations: Annotations) -> &mut Self {
        let metadata = json!({ "name": "shop", "labels": map(labels), "annotations": map(annotations) });
        self.put(Resource::Namespaces, json!({ "metadata": metadata }))
    }

    pub fn state(&self) -> Option<Arc<State>> {
        self.index.snapshot(&self.key).state
    }

    pub fn status(&self) -> ReloadStateStatus {
        self.state().and_then(|state| state.status.clone()).unwrap()
    }

    pub fn edit_state(&mut self, change: impl FnOnce(&mut State)) -> &mut Self {
        let mut state = self.state().map(Arc::unwrap_or_clone).unwrap_or_default();
        change(&mut state);
        self.version += 1;
        (state.meta.namespace, state.meta.name) = (self.key.namespace.clone(), self.key.name.clone());
        state.meta.version = self.version;
        self.store(Resource::States, Object::State(Arc::new(state)));
        self
    }

    /// Carries out the writes of the state, up to a rest or to an action, which it returns.
    pub fn run(&mut self) -> Option<Action> {
        for _ in 0..10 {
            let mut snapshot = self.index.snapshot(&self.key);
            (snapshot.run.fresh_state, snapshot.run.fresh_workload) = (true, true);
            snapshot.run.latest_versions = SOURCE_KINDS.map(|kind| (kind, self.version)).into();
            let decision = decide(&snapshot, self.now, &format!("{:040x}", self.version));
            self.notices.extend(decision.notices);
            self.restores += usize::from(decision.versions_went_back);
            match decision.step {
                Step::Rest(_) => return None,
                Step::Act(action) => return Some(action),
                Step::CreateState(it) | Step::WriteSpec(it) => {
                    self.edit_state(|state| (state.spec, state.owner) = (Some(it.spec), Some(it.owner_uid)));
                }
                Step::WriteStatus(status) => _ = self.edit_state(|state| state.status = Some(*status)),
                Step::DeleteState => {
                    self.cluster.remove(&(Resource::States, self.key.name.clone()));
                    self.index.retract(&Object::State(snapshot.state.unwrap()));
                }
                other => panic!("the desk cannot {other:?}"),
            }
        }
        panic!("the decisions go round in a circle")
    }

    /// Runs, and expects no action.
    pub fn rest(&mut self) -> &mut Self {
        assert_eq!(self.run(), None);
        self
    }

    pub fn marks(&mut self) -> bool {
        matches!(self.run(), Some(Action::Mark { .. }))
    }
}
