//! The ReplicaSets of a Rollout: one for each template that it has had.

use anyhow::Result;
use serde_json::{Value, json};

use super::{POD_HASH, template};
use crate::api::Api;
use crate::custom::ARGO;
use crate::manifest::{ObjectRef, object};

pub const REVISION: &str = "rollout.argoproj.io/revision";

pub struct ReplicaSet {
    pub name: String,
    pub hash: String,
    pub revision: u64,
    /// `spec.replicas`.
    pub wanted: u64,
    pub pods: u64,
    pub available: u64,
}

impl ReplicaSet {
    fn read(set: &Value) -> Self {
        let metadata = &set["metadata"];
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let count = |value: &Value| value.as_u64().unwrap_or_default();
        Self {
            name: text(&metadata["name"]),
            hash: text(&metadata["labels"][POD_HASH]),
            revision: text(&metadata["annotations"][REVISION]).parse().unwrap_or_default(),
            wanted: count(&set["spec"]["replicas"]),
            pods: count(&set["status"]["replicas"]),
            available: count(&set["status"]["availableReplicas"]),
        }
    }

    pub async fn scale(&self, api: &Api, replicas: u64) -> Result<()> {
        self.patch(api, json!({"spec": {"replicas": replicas}})).await
    }

    async fn patch(&self, api: &Api, patch: Value) -> Result<()> {
        let set = ObjectRef::new("apps/v1", "ReplicaSet", &self.name);
        api.try_patch(&set, "", "application/merge-patch+json", &patch).await?;
        Ok(())
    }
}

/// By revision, so the last is that of the present template.
pub struct ReplicaSets(pub Vec<ReplicaSet>);

impl ReplicaSets {
    /// Picks the Rollout's from `all`, and gives the template in `spec` a ReplicaSet with the highest revision.
    pub async fn ensure_current(api: &Api, rollout: &Value, spec: &Value, all: &[Value]) -> Result<Self> {
        let owned = all.iter().filter(|set| set["metadata"]["ownerReferences"][0]["uid"] == rollout["metadata"]["uid"]);
        let mut sets: Vec<_> = owned.map(ReplicaSet::read).collect();
        let hash = template::hash(&spec["template"]);
        let highest = sets.iter().map(|set| set.revision).max().unwrap_or_default();
        match sets.iter_mut().find(|set| set.hash == hash) {
            Some(set) if set.revision == highest => {}
            Some(set) => {
                set.revision = highest + 1;
                set.patch(api, json!({"metadata": {"annotations": {REVISION: set.revision.to_string()}}})).await?;
            }
            None => {
                let set = manifest(rollout, spec, &hash, highest + 1);
                sets.push(ReplicaSet::read(&set));
                api.try_create(set).await?;
            }
        }
        sets.sort_by_key(|set| set.revision);
        Ok(Self(sets))
    }

    pub fn current(&self) -> &ReplicaSet {
        self.0.last().expect("the present template has a ReplicaSet")
    }

    pub fn sum(&self, count: impl Fn(&ReplicaSet) -> u64) -> u64 {
        self.0.iter().map(count).sum()
    }
}

fn manifest(rollout: &Value, spec: &Value, hash: &str, revision: u64) -> Value {
    let (mut template, mut selector) = (spec["template"].clone(), spec["selector"].clone());
    template["metadata"]["labels"][POD_HASH] = hash.into();
    selector["matchLabels"][POD_HASH] = hash.into();
    let (name, uid) = (ObjectRef::of(rollout).name, &rollout["metadata"]["uid"]);
    let owner = json!({"apiVersion": ARGO, "kind": "Rollout", "name": name, "uid": uid, "controller": true});
    let set = object("apps/v1", "ReplicaSet", &format!("{name}-{hash}"))
        .annotation(REVISION, &revision.to_string())
        .merge(json!({"metadata": {"labels": template["metadata"]["labels"], "ownerReferences": [owner]}}))
        .spec(json!({"replicas": 0, "selector": selector, "template": template}));
    set.0
}
