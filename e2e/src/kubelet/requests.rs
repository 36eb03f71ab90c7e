//! What the scheduler and the kubelet ask of the API server.

use std::time::Duration;

use http::Method;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::status::{State, Status};
use crate::api::{Api, ApiError};
use crate::manifest::ObjectRef;

pub(super) const NODES: [&str; 2] = ["node-a", "node-b"];

/// The exit code of a process that ignored SIGTERM until its grace period was over.
const KILLED: i32 = 137;

/// Repeats a request through an outage of the API server. `None` means that the pod is gone or was replaced.
pub(super) async fn persist<T, F: Future<Output = Result<T, ApiError>>>(request: impl Fn() -> F) -> Option<T> {
    loop {
        match request().await {
            Ok(value) => return Some(value),
            Err(error) if matches!(error.code, 404 | 409 | 422) => return None,
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn reference(pod: &Value) -> ObjectRef {
    ObjectRef { api_version: "v1".into(), kind: "Pod".into(), ..ObjectRef::of(pod) }
}

/// The node that a pod is on, or will be put on.
pub(super) fn node_for(pod: &Value) -> &str {
    // This is how a DaemonSet says which node a pod is for.
    let wanted = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
        /nodeSelectorTerms/0/matchFields/0/values/0";
    pod["spec"]["nodeName"].as_str().or(pod.pointer(wanted).and_then(Value::as_str)).unwrap_or(NODES[0])
}

/// Puts a pod on a node, if it is on none. Only such a pod is deleted gracefully.
pub async fn bind(api: &Api, pod: &Value) -> Result<(), ApiError> {
    let metadata = json!({"name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
    let target = json!({"name": node_for(pod)});
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target});
    match api.send(Method::POST, &format!("{}/binding", api.path(&reference(pod)).await?), Some(&binding)).await {
        Err(error) if !error.message.contains("already assigned") => Err(error),
        _ => Ok(()),
    }
}

/// What a kubelet says of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodStatus {
    /// Running, and failing its readiness probe.
    Unready,
    /// Running and ready.
    Ready,
    /// Ended with status 0.
    Succeeded,
    /// Ended with another status.
    Failed,
}

/// Writes the status of a pod that was started once, unless another pod has taken its name.
pub async fn report(api: &Api, pod: &Value, status: PodStatus) -> Result<(), ApiError> {
    let started = pod["status"]["startTime"].as_str().or(pod["metadata"]["creationTimestamp"].as_str());
    let since = started.and_then(|time| time.parse().ok()).unwrap_or_else(Timestamp::now);
    let mut full = Status::new(since);
    match status {
        PodStatus::Unready | PodStatus::Ready => {
            full.phase = "Running";
            full.first.state = State::Running { since };
            full.set_ready(status == PodStatus::Ready);
        }
        PodStatus::Succeeded => full.end(0, since),
        PodStatus::Failed => full.end(KILLED, since),
    }
    write_status(api, pod, &full.to_json(pod)).await
}

pub(super) async fn write_status(api: &Api, pod: &Value, status: &Value) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": status});
    api.try_patch(&reference(pod), "/status", "application/strategic-merge-patch+json", &patch).await.map(drop)
}

/// Removes a terminating pod, as a kubelet does once its containers have stopped.
pub async fn finish_deletion(api: &Api, pod: &Value) -> Result<(), ApiError> {
    // The Job controller keeps its finalizer on a pod until the pod has ended.
    if pod["metadata"]["finalizers"].is_array() && pod["status"]["phase"] != "Succeeded" {
        report(api, pod, PodStatus::Failed).await?;
    }
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
    api.send(Method::DELETE, &api.path(&reference(pod)).await?, Some(&options)).await.map(drop)
}
