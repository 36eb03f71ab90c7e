//! An index that hears of everything at once, for decisions that one workload and a few objects settle.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Install, ReloadStateStatus, SourceKind};
use reloader_core::{
    decide::decide,
    index::{Feed, Index, Object, Resource},
    rules::Rules,
    state::{Key, State},
    step::{Action, Notice, Step},
};
use serde_json::{Value, json};

use crate::objects::{Annotations, Manifest, digest_key, map, named, rules, time};

pub struct Desk {
    pub index: Index,
    pub now: Timestamp,
    pub notices: Vec<Notice>,
    key: Key,
    rules: Rules,
    version: u64,
}

fn feed(resource: Resource) -> Feed {
    Feed { resource, namespace: None }
}

impl Desk {
    /// An install with no debounce, which has listed an empty cluster.
    pub fn new(change: impl FnOnce(&mut Rules)) -> Self {
        let (mut rules, now) = (Rules { debounce: SignedDuration::ZERO, ..rules() }, time("2030-01-01T12:00:00Z"));
        change(&mut rules);
        let mut index = Index::new(Arc::new(rules.clone()), Arc::new(Install { name: "ours".into(), started_at: now }));
        let sources = rules.scope.sources.iter().copied().map(Resource::Sources);
        let workloads = rules.scope.kinds.iter().cloned().map(Resource::Workloads);
        for resource in sources.chain(workloads).chain([Resource::Reports, Resource::States, Resource::Namespaces]) {
            index.listed(&feed(resource), Vec::new(), 1);
        }
        let key = Manifest::deployment(&[]).project().key();
        Self { index, now, notices: Vec::new(), key, rules, version: 1 }
    }

    fn project(&mut self, resource: &Resource, mut json: Value) -> Object {
        self.version += 1;
        json["metadata"]["resourceVersion"] = self.version.to_string().into();
        Object::parse(resource, json.to_string().as_bytes(), &self.rules, Some(&digest_key())).unwrap()
    }

    pub fn put(&mut self, resource: Resource, json: Value) -> &mut Self {
        let object = self.project(&resource, json);
        self.index.applied(&feed(resource), object, false);
        self.index.read_policies();
        self
    }

    pub fn remove(&mut self, resource: Resource, json: Value) -> &mut Self {
        let object = self.project(&resource, json);
        self.index.deleted(&feed(resource), &object);
        self.index.read_policies();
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
        self.index.case(&self.key).state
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
        self.index.applied(&feed(Resource::States), Object::State(Arc::new(state)), false);
        self
    }

    /// Carries out the writes of the state, up to a rest or to an action, which it returns.
    pub fn run(&mut self) -> Option<Action> {
        for _ in 0..10 {
            let mut case = self.index.case(&self.key);
            (case.learned.fresh_state, case.learned.fresh_workload) = (true, true);
            let decision = decide(&case, self.now, &format!("{:040x}", self.version));
            self.notices.extend(decision.notices);
            match decision.step {
                Step::Rest(_) => return None,
                Step::Act(action) => return Some(action),
                Step::CreateState(it) | Step::WriteSpec(it) => {
                    self.edit_state(|state| (state.spec, state.owner) = (Some(it.spec), Some(it.owner_uid)));
                }
                Step::WriteStatus(status) => _ = self.edit_state(|state| state.status = Some(*status)),
                Step::DeleteState => self.index.retract(&Object::State(case.state.unwrap())),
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
