//! A client for objects of any kind, as JSON.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::json;
use crate::manifest::{Manifest, ObjectRef};
use crate::wait::{TIMEOUT, eventually};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// A request that failed.
#[derive(Clone, Debug)]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no usable reply.
    pub code: u16,
    /// The request, and what the server or the transport said.
    pub message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (status {})", self.message, self.code)
    }
}

impl std::error::Error for ApiError {}

fn must<T>(result: Result<T, ApiError>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

#[derive(Clone)]
struct Resource {
    plural: String,
    namespaced: bool,
}

/// Reads and writes objects of any kind in one namespace, under one field manager.
///
/// A refused request panics with the server's message, except in the methods that return a `Result`. An [`ObjectRef`]
/// or a manifest that names its own namespace is looked for there, and cluster-scoped kinds just work.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    namespace: String,
    manager: String,
    resources: Arc<Mutex<HashMap<(String, String), Resource>>>,
}

impl Api {
    /// Wraps a client. The field manager is `e2e`.
    pub fn new(client: kube::Client, namespace: &str) -> Self {
        Self { client, namespace: namespace.into(), manager: "e2e".into(), resources: Arc::default() }
    }

    /// The same, writing under another field manager.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self { manager: manager.into(), ..self.clone() }
    }

    /// The same, in another namespace.
    pub fn in_namespace(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The client underneath, for typed access.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Creates an object.
    pub async fn create(&self, object: impl Into<Manifest>) -> ObjectRef {
        must(self.try_create(object).await)
    }

    /// Creates an object, or says why not.
    pub async fn try_create(&self, object: impl Into<Manifest>) -> Result<ObjectRef, ApiError> {
        let object = object.into();
        let path = self.collection_path(&object.reference()).await?;
        let mut created = self.write(Method::POST, &path, JSON, &object.0).await?;
        created["apiVersion"] = object.0["apiVersion"].clone();
        Ok(ObjectRef::of(&created))
    }

    /// Applies an object on the server's side, taking over fields that conflict.
    pub async fn apply(&self, object: impl Into<Manifest>) -> ObjectRef {
        let object = object.into();
        let path = format!("{}?force=true", must(self.path(&object.reference()).await));
        ObjectRef::of(&must(self.write(Method::PATCH, &path, "application/apply-patch+yaml", &object.0).await))
    }

    /// Replaces an object, as `kubectl replace` does: whatever it holds now, unless `object` has a resourceVersion.
    pub async fn replace(&self, object: impl Into<Manifest>) -> Value {
        let mut object = object.into();
        let reference = object.reference();
        let path = must(self.path(&reference).await);
        let conditional = object.0["metadata"]["resourceVersion"].is_string();
        loop {
            if !conditional {
                let live = self.get(&reference).await;
                object.0["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            }
            match self.write(Method::PUT, &path, JSON, &object.0).await {
                Err(error) if error.code == 409 && !conditional && error.message.contains("has been modified") => {}
                replaced => return must(replaced),
            }
        }
    }

    /// Sends a JSON merge patch, in which `null` removes a field and a list replaces the whole list.
    pub async fn patch(&self, object: &ObjectRef, patch: Value) -> Value {
        must(self.try_patch(object, "", MERGE_PATCH, &patch).await)
    }

    /// Sends a strategic merge patch, which merges containers and variables by name. Only for built-in kinds.
    pub async fn strategic_patch(&self, object: &ObjectRef, patch: Value) -> Value {
        must(self.try_patch(object, "", "application/strategic-merge-patch+json", &patch).await)
    }

    /// Sends a JSON patch: a list of operations.
    pub async fn json_patch(&self, object: &ObjectRef, operations: Value) -> Value {
        must(self.try_patch(object, "", "application/json-patch+json", &operations).await)
    }

    /// Merges `status` into the status subresource.
    pub async fn patch_status(&self, object: &ObjectRef, status: Value) -> Value {
        must(self.try_patch(object, "/status", MERGE_PATCH, &json!({"status": status})).await)
    }

    /// Sends any patch to an object, or to a `subresource` such as `/status`.
    pub async fn try_patch(
        &self,
        object: &ObjectRef,
        subresource: &str,
        content_type: &str,
        patch: &Value,
    ) -> Result<Value, ApiError> {
        self.write(Method::PATCH, &format!("{}{subresource}", self.path(object).await?), content_type, patch).await
    }

    /// Sets one key of a ConfigMap or a Secret, or removes it with `None`.
    pub async fn set<'a>(&self, source: &ObjectRef, key: &str, value: impl Into<Option<&'a str>>) -> Value {
        let encode = |value: &str| if source.kind == "Secret" { BASE64_STANDARD.encode(value) } else { value.into() };
        self.patch(source, json!({"data": {key: value.into().map(encode)}})).await
    }

    /// Sets an annotation, or removes it with `None`.
    pub async fn annotate<'a>(&self, object: &ObjectRef, key: &str, value: impl Into<Option<&'a str>>) -> Value {
        self.patch(object, json!({"metadata": {"annotations": {key: value.into()}}})).await
    }

    /// Sets a label, or removes it with `None`.
    pub async fn label<'a>(&self, object: &ObjectRef, key: &str, value: impl Into<Option<&'a str>>) -> Value {
        self.patch(object, json!({"metadata": {"labels": {key: value.into()}}})).await
    }

    /// Changes the image of a workload's first container, as a deploy does.
    pub async fn set_image(&self, workload: &ObjectRef, image: &str) -> Value {
        let path = format!("{}/spec/containers/0/image", crate::manifest::template_pointer(&workload.kind));
        self.json_patch(workload, json!([{"op": "replace", "path": path, "value": image}])).await
    }

    /// Deletes an object, and in the background what it owns. It does not wait for finalizers.
    pub async fn delete(&self, object: &ObjectRef) {
        let options = json!({"propagationPolicy": "Background"});
        must(self.send(Method::DELETE, &must(self.path(object).await), Some(&options)).await);
    }

    /// Asks the Eviction API to remove a pod. A PodDisruptionBudget refuses with 429.
    pub async fn evict(&self, pod: &ObjectRef) -> Result<(), ApiError> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name}});
        self.send(Method::POST, &format!("{}/eviction", self.path(pod).await?), Some(&eviction)).await.map(drop)
    }

    /// Reads an object that must exist.
    pub async fn get(&self, object: &ObjectRef) -> Value {
        must(self.try_get(object).await)
    }

    /// Reads an object, if it and its kind exist.
    pub async fn find(&self, object: &ObjectRef) -> Option<Value> {
        match self.try_get(object).await {
            Err(error) if error.code == 404 => None,
            found => Some(must(found)),
        }
    }

    /// Reads an object, or says why not.
    pub async fn try_get(&self, object: &ObjectRef) -> Result<Value, ApiError> {
        self.send(Method::GET, &self.path(object).await?, None).await
    }

    /// Lists the objects of a kind.
    pub async fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        let path = must(self.collection_path(&ObjectRef::new(api_version, kind, "")).await);
        let mut list = must(self.send(Method::GET, &path, None).await);
        let mut items = json::take_items(&mut list);
        for item in &mut items {
            item["apiVersion"] = api_version.into();
            item["kind"] = kind.into();
        }
        items
    }

    /// Applies a CustomResourceDefinition and waits until its kind is served.
    pub async fn install_crd(&self, crd: Value) -> ObjectRef {
        let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).expect("a complete CRD").to_owned();
        let api_version = format!("{}/{}", text("/spec/group"), text("/spec/versions/0/name"));
        let kind = ObjectRef::new(&api_version, &text("/spec/names/kind"), "");
        let installed = self.apply(crd).await;
        eventually(&format!("{} to be served", kind.kind), async || {
            self.send(Method::GET, &self.collection_path(&kind).await?, None).await
        })
        .await;
        installed
    }

    /// The URL path of an object.
    pub async fn path(&self, object: &ObjectRef) -> Result<String, ApiError> {
        Ok(format!("{}/{}", self.collection_path(object).await?, object.name))
    }

    pub(crate) async fn collection_path(&self, object: &ObjectRef) -> Result<String, ApiError> {
        let ObjectRef { api_version, kind, namespace, .. } = object;
        let root = format!("/{}/{api_version}", if api_version.contains('/') { "apis" } else { "api" });
        let key = (api_version.clone(), kind.clone());
        if !self.resources.lock().contains_key(&key) {
            let discovered = self.send(Method::GET, &root, None).await?;
            for resource in discovered["resources"].as_array().into_iter().flatten() {
                if let (Some(plural), Some(kind)) = (resource["name"].as_str(), resource["kind"].as_str())
                    && !plural.contains('/')
                {
                    let resource = Resource { plural: plural.into(), namespaced: resource["namespaced"] == true };
                    self.resources.lock().insert((api_version.clone(), kind.into()), resource);
                }
            }
        }
        let resource = self.resources.lock().get(&key).cloned();
        let Resource { plural, namespaced } =
            resource.ok_or_else(|| ApiError { code: 404, message: format!("{api_version} has no {kind}") })?;
        let namespace = namespace.as_ref().unwrap_or(&self.namespace);
        Ok(if namespaced { format!("{root}/namespaces/{namespace}/{plural}") } else { format!("{root}/{plural}") })
    }

    /// Sends any request, with a JSON body or none.
    pub async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, ApiError> {
        let body = body.map(Value::to_string).unwrap_or_default();
        match self.exchange(method.clone(), path, JSON, body.clone()).await {
            // The pool may hand out a connection to an API server that has since been restarted.
            Err(error) if method == Method::GET && error.message.contains("SendRequest") => {
                self.exchange(method, path, JSON, body).await
            }
            reply => reply,
        }
    }

    async fn write(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value, ApiError> {
        // Strict, so that a misspelt field fails the test instead of being dropped.
        let separator = if path.contains('?') { '&' } else { '?' };
        let path = format!("{path}{separator}fieldManager={}&fieldValidation=Strict", self.manager);
        self.exchange(method, &path, content_type, body.to_string()).await
    }

    async fn exchange(&self, method: Method, path: &str, content_type: &str, body: String) -> Result<Value, ApiError> {
        let failed = |code, cause: &dyn fmt::Display| ApiError { code, message: format!("{method} {path}: {cause}") };
        let request = http::Request::builder().method(&method).uri(path).header("content-type", content_type);
        let request = request.body(body.into_bytes().into()).map_err(|error| failed(0, &error))?;
        let reply = tokio::time::timeout(TIMEOUT, async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head.status, body.collect_bytes().await?))
        });
        let (status, body) = reply.await.map_err(|error| failed(0, &error))?.map_err(|error| failed(0, &error))?;
        match json::parse(&body) {
            Ok(value) if status.is_success() => Ok(value),
            Err(error) if status.is_success() => Err(failed(0, &error)),
            Ok(value) => Err(failed(status.as_u16(), &value["message"].as_str().unwrap_or_default())),
            Err(_) => Err(failed(status.as_u16(), &String::from_utf8_lossy(&body))),
        }
    }
}
