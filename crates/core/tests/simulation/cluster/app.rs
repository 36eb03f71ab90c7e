//! Everything under one workload's name, and the writes that create, change and delete the workload.

use std::{collections::BTreeSet, rc::Rc};

use reloader_api::ReloadStateStatus;
use serde_json::{Map, Value, json};

use super::{
    Cluster, NAMESPACE, Object, Pod, State, Verb, Version, Workload, whole_seconds,
    workload::{DEPLOYER, Manager, Uses, template_mut},
};
use crate::{
    annotations::Annotation,
    history::{Kind, Mutation, Shape, Watch},
};

pub struct App {
    pub name: String,
    pub shape: Shape,
    pub live: Option<Rc<Workload>>,
    /// Every version of the workload since a user created it. For a Job, that includes its replacements.
    pub versions: Vec<Rc<Workload>>,
    pub stand_in: Option<Rc<Workload>>,
    pub state: Option<Rc<State>>,
    /// For a CronJob, the pod of its latest Job.
    pub pods: Vec<Pod>,
    /// The version of the last change of a pod.
    pub pods_version: Version,
    /// Every template that was rolled out. A template that returns finds its pods again, as in a ReplicaSet.
    pub templates: Vec<Value>,
    /// The positions in `templates`, in the order in which they were rolled out.
    pub revisions: Vec<usize>,
    /// The names of the Jobs created from a CronJob.
    pub runs: Vec<String>,
    /// An admission webhook refuses the operator's actions.
    pub refusing: bool,
    /// What an admission webhook does to the operator's patches.
    pub mutation: Option<Mutation>,
}

impl App {
    pub(super) fn new(number: usize, shape: &Shape) -> Self {
        Self {
            name: format!("app-{number}"),
            shape: shape.clone(),
            live: None,
            versions: Vec::new(),
            stand_in: None,
            state: None,
            pods: Vec::new(),
            pods_version: 0,
            templates: Vec::new(),
            revisions: Vec::new(),
            runs: Vec::new(),
            refusing: false,
            mutation: None,
        }
    }

    pub fn has(&self, annotation: Annotation) -> bool {
        self.live.as_ref().is_some_and(|live| live.has(annotation))
    }

    pub fn is_opted_in(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.is_opted_in())
    }

    pub fn pauser(&self) -> Option<&'static str> {
        self.live.as_ref()?.pauser()
    }

    /// The version of the workload that was current at `version`, and all later ones.
    pub fn versions_since(&self, version: Version) -> &[Rc<Workload>] {
        let later = self.versions.partition_point(|workload| workload.version <= version);
        &self.versions[later.saturating_sub(1)..]
    }

    /// The status of `state`, unless that was written for an earlier workload of this name.
    pub fn own_status<'a>(&self, state: Option<&'a State>) -> Option<&'a ReloadStateStatus> {
        let status = state?.status.as_ref()?;
        self.versions.iter().any(|workload| workload.uid == status.workload_uid).then_some(status)
    }

    pub fn status(&self) -> Option<&ReloadStateStatus> {
        self.own_status(self.state.as_deref())
    }

    /// Whether the live Job is the replacement that was made from a stand-in which still exists.
    pub fn is_just_replaced(&self) -> bool {
        let (Some(job), Some(stand_in)) = (&self.live, &self.stand_in) else { return false };
        stand_in.stands_in_for.as_ref() != Some(&job.uid)
    }
}

impl Cluster {
    pub(super) fn create(&mut self, number: usize) {
        self.delete(number);
        let app = &mut self.apps[number];
        app.versions.clear();
        let annotations: Map<_, _> =
            app.shape.annotations.iter().map(|it| (it.name.to_owned(), it.value.into())).collect();
        let mut object = json!({
            "metadata": { "name": app.name, "annotations": annotations },
            "spec": { "replicas": app.shape.replicas },
        });
        let template = template_mut(self.kind, &mut object);
        *template = json!({ "spec": {
            "containers": [{ "name": "app", "image": "0", "volumeMounts": [{ "name": "all" }] }],
            "volumes": [{ "name": "all", "projected": { "sources": [] } }],
        }});
        Uses { sources: 2, keys: 1 }.write(template, app.shape.names_keys);
        self.add_workload(number, DEPLOYER, object);
    }

    pub(super) fn add_workload(&mut self, number: usize, manager: &'static str, object: Value) {
        let workload = self.new_workload(manager, object);
        self.store(number, Verb::Added, workload);
        if self.kind != Kind::Deployment {
            self.run_once(number);
        }
    }

    pub(super) fn add_stand_in(&mut self, number: usize, manager: &'static str, object: Value) {
        let mut stand_in = self.new_workload(manager, object);
        stand_in.stands_in_for = self.apps[number].live.as_ref().map(|job| job.uid.clone());
        self.apps[number].stand_in = Some(self.publish(Verb::Added, stand_in));
    }

    fn new_workload(&self, manager: &'static str, mut json: Value) -> Workload {
        let uid = format!("workload-{}", self.version);
        let created = whole_seconds(self.now);
        let metadata = &mut json["metadata"];
        metadata["namespace"] = NAMESPACE.into();
        metadata["uid"] = uid.as_str().into();
        metadata["generation"] = 1.into();
        metadata["creationTimestamp"] = json!(created);
        let managers = [(manager, Manager { time: created, owns_template: true, ..Manager::default() })].into();
        let mut workload = Workload {
            kind: self.kind,
            uid,
            version: 0,
            created,
            stands_in_for: None,
            json,
            managers,
            markers: BTreeSet::new(),
        };
        workload.write_managed_fields();
        workload
    }

    pub(super) fn delete(&mut self, number: usize) {
        let app = &mut self.apps[number];
        app.pods.clear();
        app.templates.clear();
        app.revisions.clear();
        if let Some(gone) = app.live.take() {
            self.publish(Verb::Deleted, Rc::unwrap_or_clone(gone));
        }
    }

    pub(super) fn delete_stand_in(&mut self, number: usize) {
        if let Some(gone) = self.apps[number].stand_in.take() {
            self.publish(Verb::Deleted, Rc::unwrap_or_clone(gone));
        }
    }

    /// Changes the workload as `manager`. A write that changes nothing makes no version.
    pub(super) fn update(&mut self, number: usize, manager: &'static str, change: impl FnOnce(&mut Value)) {
        let Some(old) = self.apps[number].live.clone() else { return };
        let mut new = Workload::clone(&old);
        change(&mut new.json);
        if new.json == old.json {
            return;
        }
        new.record_write(&old, manager, whole_seconds(self.now));
        let annotated = new.json["metadata"]["annotations"] != old.json["metadata"]["annotations"];
        if new.json["spec"] != old.json["spec"] || (annotated && self.kind == Kind::Deployment) {
            new.json["metadata"]["generation"] = (old.generation() + 1).into();
        }
        self.store(number, Verb::Modified, new);
    }

    /// Writes the status. Returns whether it differed.
    pub(super) fn update_status(&mut self, number: usize, status: Value) -> bool {
        let Some(old) = self.apps[number].live.take_if(|old| old.json["status"] != status) else { return false };
        let mut new = Rc::unwrap_or_clone(old);
        new.json["status"] = status;
        self.store(number, Verb::Modified, new);
        true
    }

    fn store(&mut self, number: usize, verb: Verb, workload: Workload) {
        let workload = self.publish(verb, workload);
        self.apps[number].versions.push(workload.clone());
        self.apps[number].live = Some(workload);
    }

    fn publish(&mut self, verb: Verb, mut workload: Workload) -> Rc<Workload> {
        workload.version = self.next_version();
        workload.json["metadata"]["resourceVersion"] = workload.version.to_string().into();
        let workload = Rc::new(workload);
        self.announce(Watch::Workloads, verb, Object::Workload(workload.clone()));
        workload
    }
}
