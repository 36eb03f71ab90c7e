//! Workloads, stored as JSON so that the real projection reads them and the real patches write them.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use reloader_api::SourceKind;
use reloader_core::{
    duration::floor,
    index::Object,
    kind::{Family, Kind},
    object::Version,
    state::Key,
    workload::Workload,
};
use serde_json::{Map, Value, json};

use super::{Cluster, NAMESPACE, Pod, SOURCES, Verb, Watch, sources::KEYS};
use crate::history::Shape;

pub const PAUSED_AT: &str = "deployment.reloader.stakater.com/paused-at";

/// The manager of what users deploy.
pub const DEPLOYER: &str = "deployer";

/// Everything under one workload's name.
pub struct App {
    pub name: String,
    pub key: Key,
    pub shape: Shape,
    pub live: Option<Stored>,
    pub stand_in: Option<Stored>,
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
    pub refusing: bool,
}

#[derive(Clone)]
pub struct Stored {
    pub json: Value,
    pub view: Arc<Workload>,
    managers: Managers,
}

/// When each field manager last wrote, and whether it owns part of the template, `paused` and `paused-at`.
type Managers = BTreeMap<&'static str, (Timestamp, [bool; 3])>;

impl App {
    pub fn new(kind: &Kind, number: usize, shape: &Shape) -> Self {
        let name = format!("app-{number}");
        Self {
            key: Key::of(kind, NAMESPACE, &name),
            name,
            shape: shape.clone(),
            live: None,
            stand_in: None,
            pods: Vec::new(),
            pods_version: 0,
            templates: Vec::new(),
            revisions: Vec::new(),
            runs: Vec::new(),
            refusing: false,
        }
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.live.as_ref()?.json["metadata"]["annotations"][name].as_str()
    }

    /// The manager that paused it.
    pub fn pauser(&self) -> Option<&'static str> {
        self.live.as_ref()?.managers.iter().find(|(_, (_, [_, paused, _]))| *paused).map(|(manager, _)| *manager)
    }

    /// The fields of a container by which it uses the first `count` sources.
    pub fn references(&self, count: usize) -> Vec<Value> {
        let reference = |(kind, name): &(SourceKind, &str)| {
            let field = if *kind == SourceKind::Secret { "secret" } else { "configMap" };
            if self.shape.names_keys {
                json!({ field: { "name": name, "items": [{ "key": KEYS[0] }] } })
            } else {
                json!({ field: { "name": name } })
            }
        };
        SOURCES[..count].iter().map(reference).collect()
    }
}

/// Where a template lists the sources that it uses.
pub const USED: &str = "/spec/volumes/0/projected/sources";

pub fn template<'a>(kind: &Kind, object: &'a Value) -> &'a Value {
    kind.template_path.iter().fold(object, |at, field| &at[field])
}

pub fn template_mut<'a>(kind: &Kind, object: &'a mut Value) -> &'a mut Value {
    kind.template_path.iter().fold(object, |at, field| &mut at[field])
}

impl Cluster {
    pub fn create(&mut self, number: usize) {
        self.delete(number);
        let app = &self.apps[number];
        let annotations: Map<_, _> =
            app.shape.annotations.iter().map(|it| (it.name.to_owned(), it.value.into())).collect();
        let mut object = json!({
            "metadata": { "name": app.name, "annotations": annotations },
            "spec": { "replicas": app.shape.replicas },
        });
        *template_mut(&self.kind, &mut object) = json!({ "spec": {
            "containers": [{ "name": "app", "image": "0", "volumeMounts": [{ "name": "all" }] }],
            "volumes": [{ "name": "all", "projected": { "sources": app.references(2) } }],
        }});
        self.add_workload(number, DEPLOYER, object);
    }

    /// Stores a new workload or stand-in.
    pub fn add_workload(&mut self, number: usize, manager: &'static str, mut object: Value) {
        let metadata = &mut object["metadata"];
        metadata["namespace"] = NAMESPACE.into();
        metadata["uid"] = format!("workload-{}", self.version).into();
        metadata["generation"] = 1.into();
        metadata["creationTimestamp"] = json!(floor(self.now));
        let managers = [(manager, (floor(self.now), [true, false, false]))].into();
        let stored = self.publish(Verb::Added, object, managers);
        if stored.view.stand_in.is_some() {
            self.apps[number].stand_in = Some(stored);
            return;
        }
        self.apps[number].live = Some(stored);
        if self.kind.family != Family::Deployment {
            self.run_once(number);
        }
    }

    pub fn delete(&mut self, number: usize) {
        let app = &mut self.apps[number];
        (app.pods, app.templates, app.revisions) = Default::default();
        let gone = app.live.take();
        self.publish_deletion(gone);
    }

    pub fn publish_deletion(&mut self, gone: Option<Stored>) {
        if let Some(Stored { mut view, .. }) = gone {
            Arc::make_mut(&mut view).meta.version = self.next_version();
            self.logs[Watch::Workloads as usize].push((Verb::Deleted, Object::Workload(view)));
        }
    }

    /// Changes the workload as `manager`. A write that changes nothing makes no version.
    pub fn update(&mut self, number: usize, manager: &'static str, change: impl FnOnce(&mut Value)) {
        let Some(old) = &self.apps[number].live else { return };
        let mut new = old.json.clone();
        change(&mut new);
        if new == old.json {
            return;
        }
        let mut managers = old.managers.clone();
        let (before, after) = (tracked(&self.kind, &old.json), tracked(&self.kind, &new));
        managers.entry(manager).or_default().0 = floor(self.now);
        for field in (0..before.len()).filter(|field| before[*field] != after[*field]) {
            for (name, (_, owned)) in &mut managers {
                // Several managers share the template, until the last marker is gone.
                let keeps = field == 0 && owned[0] && (*name == DEPLOYER || is_marked(after[0]));
                owned[field] = keeps || *name == manager && !after[field].is_null();
            }
        }
        managers.retain(|_, (_, owned)| owned.contains(&true));
        let annotated = new["metadata"]["annotations"] != old.json["metadata"]["annotations"];
        if new["spec"] != old.json["spec"] || annotated && self.kind.family == Family::Deployment {
            new["metadata"]["generation"] = (old.view.generation + 1).into();
        }
        new["metadata"]["managedFields"].take();
        self.apps[number].live = Some(self.publish(Verb::Modified, new, managers));
    }

    /// Writes the status. Returns whether it differed.
    pub fn update_status(&mut self, number: usize, status: Value) -> bool {
        let changed = self.apps[number].live.take_if(|old| old.json["status"] != status);
        let Some(Stored { mut json, managers, .. }) = changed else { return false };
        json["status"] = status;
        self.apps[number].live = Some(self.publish(Verb::Modified, json, managers));
        true
    }

    fn publish(&mut self, verb: Verb, mut json: Value, managers: Managers) -> Stored {
        json["metadata"]["resourceVersion"] = self.next_version().to_string().into();
        if json["metadata"]["managedFields"].is_null() {
            json["metadata"]["managedFields"] = managers.iter().map(|entry| self.managed_fields(entry)).collect();
        }
        let view = Workload::parse(&self.kind, &serde_json::to_vec(&json).unwrap(), &self.rules.annotations);
        let view = Arc::new(view.unwrap());
        self.logs[Watch::Workloads as usize].push((verb, Object::Workload(view.clone())));
        Stored { json, view, managers }
    }

    fn managed_fields(&self, (manager, (time, owned)): (&&str, &(Timestamp, [bool; 3]))) -> Value {
        let template: Vec<_> = self.kind.template_path.iter().map(String::as_str).collect();
        let paths: [&[&str]; 3] = [&template, &["spec", "paused"], &["metadata", "annotations", PAUSED_AT]];
        let mut fields = json!({});
        for (path, _) in paths.into_iter().zip(owned).filter(|(_, owned)| **owned) {
            *path.iter().fold(&mut fields, |at, name| &mut at[format!("f:{name}")]) = json!({});
        }
        json!({ "manager": manager, "time": time, "fieldsV1": fields })
    }
}

/// The fields whose owners are tracked.
fn tracked<'a>(kind: &Kind, object: &'a Value) -> [&'a Value; 3] {
    [template(kind, object), &object["spec"]["paused"], &object["metadata"]["annotations"][PAUSED_AT]]
}

fn is_marked(template: &Value) -> bool {
    !template["metadata"].is_null() || !template["spec"]["containers"][0]["env"].is_null()
}
