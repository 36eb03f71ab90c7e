//! What a pod saw when it started.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::api::{Api, ApiError};
use crate::manifest::ObjectRef;

/// A pod that the stand-in started, with the content that its ConfigMaps and Secrets had at that moment.
#[derive(Clone, Debug)]
pub struct StartedPod {
    /// Its position among the pods started in its namespace, from 0.
    pub order: usize,
    /// The pod's name.
    pub name: String,
    /// The pod's UID.
    pub uid: String,
    /// The workload that it belongs to, as `deployment/web`; for a Deployment's pod, not the ReplicaSet.
    pub owner: Option<String>,
    /// The images of its containers, then those of its init containers.
    pub images: Vec<String>,
    /// The decoded data of each source that it uses, under names such as `secret/db`. A source that was missing is
    /// absent here; unlike a real kubelet, the stand-in starts the pod all the same.
    pub content: BTreeMap<String, BTreeMap<String, String>>,
}

impl StartedPod {
    /// The value that one key of a source had when the pod started.
    pub fn value(&self, source: &ObjectRef, key: &str) -> Option<&str> {
        self.content.get(&source.to_string())?.get(key).map(String::as_str)
    }

    /// The image of the first container.
    pub fn image(&self) -> &str {
        &self.images[0]
    }

    /// The pod, to read, evict or delete it.
    pub fn reference(&self) -> ObjectRef {
        ObjectRef::new("v1", "Pod", &self.name)
    }

    /// Reads the pod's sources now. `api` must be in the pod's namespace.
    pub(super) async fn read(api: &Api, pod: &Value) -> Result<Self, ApiError> {
        let mut content = BTreeMap::new();
        for source in sources(&pod["spec"]) {
            match api.try_get(&source).await {
                Ok(object) => drop(content.insert(source.to_string(), data(&object))),
                Err(error) if error.code == 404 => {}
                Err(error) => return Err(error),
            }
        }
        Ok(Self {
            order: 0,
            name: text(&pod["metadata"]["name"]),
            uid: text(&pod["metadata"]["uid"]),
            owner: owner(pod),
            images: containers(&pod["spec"]).map(|container| text(&container["image"])).collect(),
            content,
        })
    }
}

/// The workload that a pod belongs to, as `deployment/web`.
pub(crate) fn owner(pod: &Value) -> Option<String> {
    let owner = items(&pod["metadata"]["ownerReferences"]).find(|owner| owner["controller"] == true)?;
    let name = owner["name"].as_str()?;
    // A Deployment names its ReplicaSets `<deployment>-<hash>`.
    let hash = pod["metadata"]["labels"]["pod-template-hash"].as_str();
    Some(match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
        Some(deployment) => format!("deployment/{deployment}"),
        None => format!("{}/{name}", owner["kind"].as_str()?.to_lowercase()),
    })
}

fn sources(spec: &Value) -> Vec<ObjectRef> {
    let mut found = Vec::new();
    let mut note = |config_map: &Value, secret: &Value| {
        found.extend(config_map.as_str().map(ObjectRef::config_map));
        found.extend(secret.as_str().map(ObjectRef::secret));
    };
    for container in containers(spec) {
        for from in items(&container["env"]).map(|variable| &variable["valueFrom"]) {
            note(&from["configMapKeyRef"]["name"], &from["secretKeyRef"]["name"]);
        }
        for from in items(&container["envFrom"]) {
            note(&from["configMapRef"]["name"], &from["secretRef"]["name"]);
        }
    }
    // Admission adds the service account's volume to every pod.
    for volume in items(&spec["volumes"]).filter(|volume| !text(&volume["name"]).starts_with("kube-api-access-")) {
        note(&volume["configMap"]["name"], &volume["secret"]["secretName"]);
        for source in items(&volume["projected"]["sources"]) {
            note(&source["configMap"]["name"], &source["secret"]["name"]);
        }
    }
    found
}

fn data(source: &Value) -> BTreeMap<String, String> {
    let mut data = BTreeMap::new();
    for (field, encoded) in [("data", source["kind"] == "Secret"), ("binaryData", true)] {
        for (key, value) in source[field].as_object().into_iter().flatten() {
            let value = text(value);
            let decoded = || String::from_utf8_lossy(&BASE64_STANDARD.decode(&value).unwrap_or_default()).into_owned();
            data.insert(key.clone(), if encoded { decoded() } else { value });
        }
    }
    data
}

fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    items(&spec["containers"]).chain(items(&spec["initContainers"]))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
