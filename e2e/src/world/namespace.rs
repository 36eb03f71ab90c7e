//! A test's namespace, and the watches that record what happens in it.

use std::collections::HashMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::Value;

use crate::api::Api;
use crate::background::{self, Task};
use crate::cluster::Cluster;
use crate::manifest::ObjectRef;
use crate::watch::{Change, follow};

/// The versions of the objects of one kind, oldest first; `None` until the first list is in.
type Versions = Arc<Mutex<Option<Vec<Value>>>>;

pub(super) struct Recording {
    versions: Versions,
    _watch: Task,
}

/// A fresh namespace, with a record of all that happens to its workloads and pods.
///
/// It dereferences to an [`Api`] in that namespace, which is where `create`, `set`, `patch` and the like come from. In
/// a failing test, dropping it prints the namespace's `ReloadState`s.
pub struct World {
    pub(super) api: Api,
    pub(super) recordings: Mutex<HashMap<String, Recording>>,
    pub(super) cluster: Arc<Cluster>,
}

impl World {
    /// The cluster.
    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    /// The Namespace object, to label, annotate or delete it.
    pub fn namespace_ref(&self) -> ObjectRef {
        ObjectRef::new("v1", "Namespace", self.namespace())
    }

    /// An administrator's kubeconfig whose context has this namespace.
    pub fn kubeconfig(&self) -> PathBuf {
        self.cluster.kubeconfig().with_extension(self.namespace())
    }

    pub(super) fn record(&self, kind: &str, path: String) -> Versions {
        let mut recordings = self.recordings.lock();
        let recording = recordings.entry(kind.into()).or_insert_with(|| {
            let versions = Versions::default();
            let endpoint = self.cluster.endpoint().expect("a running cluster");
            let token = self.cluster.admin_token();
            let record = versions.clone();
            let token = token.to_owned();
            let watch = background::spawn(async move {
                let note = |change| {
                    let mut record = record.lock();
                    let record = record.get_or_insert_default();
                    match change {
                        Change::Listed(objects) => record.extend(objects),
                        Change::Written(object) | Change::Deleted(object) => record.push(object),
                    }
                };
                follow(Api::new(endpoint.client(Some(&token)), "default"), path, note).await;
            });
            Recording { versions, _watch: watch }
        });
        recording.versions.clone()
    }

    /// The versions recorded so far that `keep` is true for, without waiting for the watch to catch up.
    pub(super) fn recorded(&self, kind: &str, keep: impl Fn(&Value) -> bool) -> Vec<Value> {
        let versions = self.recordings.lock().get(kind).map(|recording| recording.versions.clone());
        let versions = versions.unwrap_or_else(|| panic!("call `track` before creating a {kind}"));
        versions.lock().iter().flatten().filter(|object| keep(object)).cloned().collect()
    }
}

impl Deref for World {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
