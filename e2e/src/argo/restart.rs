//! `spec.restartAt`.

use anyhow::Result;
use http::Method;
use jiff::Timestamp;
use serde_json::Value;

use super::POD_HASH;
use super::replica_sets::ReplicaSets;
use super::status::{Status, time};
use crate::api::Api;
use crate::json;
use crate::manifest::ObjectRef;

/// Evicts one pod that is older than `restartAt` if all are ready, and says whether it did. Argo does so whatever else
/// the Rollout is doing, and to stable and canary pods alike.
pub async fn evict_next(api: &Api, spec: &Value, sets: &ReplicaSets, status: &mut Status) -> Result<bool> {
    let Some(restart_at) = time(&spec["restartAt"]) else { return Ok(false) };
    if status.restarted_at == Some(restart_at) || Timestamp::now() < restart_at {
        return Ok(false);
    }

    let path = format!("/api/v1/namespaces/{}/pods?labelSelector={POD_HASH}", api.namespace());
    let mut pods = json::take_items(&mut api.send(Method::GET, &path, None).await?);
    pods.retain(|pod| sets.0.iter().any(|set| pod["metadata"]["ownerReferences"][0]["name"] == set.name));
    let Some(old) = pods.iter().find(|pod| time(&pod["metadata"]["creationTimestamp"]) < Some(restart_at)) else {
        // The last pod's replacement need not be ready, or even exist.
        status.restarted_at = Some(restart_at);
        return Ok(false);
    };

    if pods.len() as u64 >= sets.sum(|set| set.wanted) && pods.iter().all(is_ready) {
        api.evict(&ObjectRef::new("v1", "Pod", &ObjectRef::of(old).name)).await?;
        return Ok(true);
    }
    Ok(false)
}

fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
