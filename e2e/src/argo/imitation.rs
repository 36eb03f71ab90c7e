//! The imitation's loop. It makes the writes that Argo Rollouts 1.10 was seen to make, in the same order.
//!
//! It replaces one pod at a time, and has no Services, traffic routing, experiments or AnalysisRun objects.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::replica_sets::{REVISION, ReplicaSets};
use super::status::Status;
use super::{restart, strategy, template};
use crate::api::Api;
use crate::custom::ARGO;
use crate::json;
use crate::manifest::ObjectRef;
use crate::watch::follow;

const MANAGER: &str = "rollouts-controller";
const WORKLOAD_GENERATION: &str = "rollout.argoproj.io/workload-generation";

/// How often pauses, analyses, restarts and deadlines are looked at.
const TICK: Duration = Duration::from_millis(250);

pub(super) async fn run(api: Api) {
    let api = api.as_manager(MANAGER);
    let changed = Notify::new();
    let watches = [(ARGO, "rollouts"), ("apps/v1", "replicasets"), ("apps/v1", "deployments")]
        .map(|(version, plural)| follow(api.clone(), collection(&api, version, plural), |_| changed.notify_one()));
    let work = async {
        loop {
            if let Ok(true) = sync_all(&api).await {
                changed.notified().await;
            } else {
                tokio::time::timeout(TICK, changed.notified()).await.ok();
            }
        }
    };
    tokio::join!(join_all(watches), work);
}

fn collection(api: &Api, api_version: &str, plural: &str) -> String {
    format!("/apis/{api_version}/namespaces/{}/{plural}", api.namespace())
}

async fn list(api: &Api, api_version: &str, plural: &str) -> Result<Vec<Value>> {
    Ok(json::take_items(&mut api.send(Method::GET, &collection(api, api_version, plural), None).await?))
}

/// Whether every Rollout is at rest, so that only a watch event can give it more to do.
async fn sync_all(api: &Api) -> Result<bool> {
    let rollouts = list(api, ARGO, "rollouts").await?;
    let replica_sets = list(api, "apps/v1", "replicasets").await?;
    let mut at_rest = true;
    for rollout in rollouts {
        let status = &rollout["status"];
        at_rest &= status["phase"] == "Healthy" && status["replicas"] == status["updatedReplicas"];
        // A conflict, or a Deployment that is not there yet, is tried again at the next tick.
        at_rest &= sync(api, rollout, &replica_sets).await.is_ok();
    }
    Ok(at_rest)
}

async fn sync(api: &Api, mut rollout: Value, all_replica_sets: &[Value]) -> Result<()> {
    let before: Status = serde_json::from_value(rollout["status"].clone()).unwrap_or_default();
    let mut status = before.clone();

    let mut spec = rollout["spec"].clone();
    if let Some(name) = spec["workloadRef"]["name"].as_str() {
        let mut deployment = api.try_get(&ObjectRef::deployment(name)).await?;
        let generation = deployment["metadata"]["generation"].to_string();
        if rollout["metadata"]["annotations"][WORKLOAD_GENERATION] != generation.as_str() {
            rollout["metadata"]["annotations"][WORKLOAD_GENERATION] = generation.into();
            return put(api, &rollout, "").await;
        }
        status.workload_observed_generation = generation;
        spec["template"] = deployment["spec"]["template"].take();
        if spec["selector"].is_null() {
            spec["selector"] = deployment["spec"]["selector"].take();
        }
    }
    template::rewrite(&mut spec["template"]);

    let sets = ReplicaSets::ensure_current(api, &rollout, &spec, all_replica_sets).await?;
    // Argo records a new revision by writing the whole Rollout back from its own types. That is the only time at which
    // it rewrites the template, and it raises the generation again.
    let revision = sets.current().revision.to_string();
    if rollout["metadata"]["annotations"][REVISION] != revision.as_str() {
        rollout["metadata"]["annotations"][REVISION] = revision.into();
        if spec["workloadRef"].is_null() {
            rollout["spec"]["template"] = spec["template"].take();
        }
        return put(api, &rollout, "").await;
    }

    if status.current_pod_hash == sets.current().hash {
        if restart::evict_next(api, &spec, &sets, &mut status).await? {
            return Ok(());
        }
        strategy::advance(api, &spec, &sets, &mut status).await?;
    } else {
        status.begin_revision(&spec, &sets.current().hash);
    }

    status.observed_generation = rollout["metadata"]["generation"].to_string();
    status.selector = selector_text(&spec).context("a selector of labels")?;
    status.conclude(&before, &spec, &sets);
    if status != before {
        rollout["status"] = json!(status);
        template::omit_zero_values(&mut rollout["status"], &["currentStepIndex"]);
        put(api, &rollout, "/status").await?;
    }
    Ok(())
}

fn selector_text(spec: &Value) -> Option<String> {
    let labels = spec["selector"]["matchLabels"].as_object()?;
    let terms: Option<Vec<_>> = labels.iter().map(|(key, value)| Some(format!("{key}={}", value.as_str()?))).collect();
    Some(terms?.join(","))
}

async fn put(api: &Api, rollout: &Value, subresource: &str) -> Result<()> {
    let path = format!("{}{subresource}?fieldManager={MANAGER}", api.path(&ObjectRef::of(rollout)).await?);
    api.send(Method::PUT, &path, Some(rollout)).await?;
    Ok(())
}
