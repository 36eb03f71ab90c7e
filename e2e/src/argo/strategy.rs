//! Moving pods from the stable ReplicaSet to the current one: by canary steps, or blue-green.

use anyhow::{Context, Result};
use jiff::SignedDuration;
use serde_json::Value;

use super::replica_sets::{ReplicaSet, ReplicaSets};
use super::status::{Analysis, Canary, Pause, Status, now, replicas, seconds_since, steps};
use crate::api::Api;
use crate::custom::ARGO;
use crate::manifest::{ObjectRef, object};

pub async fn advance(api: &Api, spec: &Value, sets: &ReplicaSets, status: &mut Status) -> Result<()> {
    if status.abort {
        status.give_up(sets.current().revision, "");
    }
    if spec["paused"] == true {
        Ok(())
    } else if spec["strategy"]["blueGreen"].is_object() {
        blue_green(api, spec, sets, status).await
    } else {
        canary(api, spec, sets, status).await
    }
}

async fn canary(api: &Api, spec: &Value, sets: &ReplicaSets, status: &mut Status) -> Result<()> {
    let index = status.current_step_index.unwrap_or_default();
    let step = steps(spec).get(index);
    let weight = match step {
        _ if status.is_promoted() => 100,
        _ if status.abort => 0,
        Some(_) => steps(spec)[..=index].iter().rev().find_map(|step| step["setWeight"].as_u64()).unwrap_or_default(),
        None => 100,
    };
    let target = |set: &ReplicaSet| {
        if set.hash == status.current_pod_hash {
            (replicas(spec) * weight).div_ceil(100)
        } else if set.hash == status.stable_rs {
            (replicas(spec) * (100 - weight)).div_ceil(100)
        } else {
            0
        }
    };
    if let Some((set, count)) = next_scaling(sets, replicas(spec), target) {
        return set.scale(api, count).await;
    }
    let arrived = sets.0.iter().all(|set| set.available == target(set));
    if status.abort || status.is_promoted() {
        return Ok(());
    }

    let Some(step) = step else {
        if sets.current().available == replicas(spec) {
            status.stable_rs = status.current_pod_hash.clone();
        }
        return Ok(());
    };
    let done = if step["pause"].is_object() {
        pause(status, "CanaryPauseStep", seconds(&step["pause"]["duration"]))
    } else if step["analysis"].is_object() {
        analyse(api, &step["analysis"], sets.current(), status).await?
    } else {
        arrived
    };
    if done {
        status.current_step_index = Some(index + 1);
    }
    Ok(())
}

/// One more pod or one fewer, with a surge of one and no loss of availability.
fn next_scaling(sets: &ReplicaSets, replicas: u64, target: impl Fn(&ReplicaSet) -> u64) -> Option<(&ReplicaSet, u64)> {
    if sets.sum(|set| set.wanted) <= replicas
        && let Some(set) = sets.0.iter().find(|set| set.wanted < target(set))
    {
        return Some((set, set.wanted + 1));
    }
    // A ReplicaSet that was just scaled down still reports the pod that is going.
    let can_spare_one = sets.sum(|set| set.available.min(set.wanted)) > replicas;
    let mut too_large = sets.0.iter().filter(|set| set.wanted > target(set));
    too_large.find(|set| can_spare_one || set.available < set.wanted).map(|set| (set, set.wanted - 1))
}

async fn blue_green(api: &Api, spec: &Value, sets: &ReplicaSets, status: &mut Status) -> Result<()> {
    let (settings, current) = (&spec["strategy"]["blueGreen"], sets.current());
    if current.wanted != replicas(spec) {
        return current.scale(api, replicas(spec)).await;
    }
    if status.is_promoted() {
        let delay = settings["scaleDownDelaySeconds"].as_i64().unwrap_or(30);
        if status.phase == "Healthy" && seconds_since(status.conditions[0].last_update_time) >= delay {
            for old in sets.0.iter().filter(|set| set.hash != current.hash && set.wanted > 0) {
                old.scale(api, 0).await?;
            }
        }
    } else if current.available == replicas(spec) {
        let promoted = match settings["autoPromotionSeconds"].as_i64() {
            _ if settings["autoPromotionEnabled"] == false => pause(status, "BlueGreenPause", None),
            Some(seconds) => pause(status, "BlueGreenPause", Some(seconds)),
            None => true,
        };
        if promoted {
            status.stable_rs = current.hash.clone();
        }
    }
    Ok(())
}

/// Begins a pause or goes on with it, and says whether it is over. The status does not show whether it has an end.
fn pause(status: &mut Status, reason: &str, seconds: Option<i64>) -> bool {
    if !status.controller_pause {
        status.controller_pause = true;
        status.pause_conditions = vec![Pause { reason: reason.into(), start_time: now() }];
        return false;
    }
    let over = match status.pause_conditions.first() {
        Some(pause) => seconds.is_some_and(|seconds| seconds_since(pause.start_time) >= seconds),
        None => true,
    };
    if over {
        status.end_pause();
    }
    over
}

/// A number of seconds, or a text such as `10s`.
fn seconds(duration: &Value) -> Option<i64> {
    duration.as_i64().or_else(|| Some(duration.as_str()?.parse::<SignedDuration>().ok()?.as_secs()))
}

/// Runs the Job of the step's first template, and says whether it has succeeded. A failure aborts the Rollout.
async fn analyse(api: &Api, analysis: &Value, current: &ReplicaSet, status: &mut Status) -> Result<bool> {
    let name = format!("{}-{}-{}", current.name, current.revision, status.current_step_index.unwrap_or_default());
    let job = object("batch/v1", "Job", &name);
    status.canary.current_step_analysis_run_status = Some(Analysis { name, status: "Running".into() });

    let Ok(live) = api.try_get(&job.reference()).await else {
        let name = analysis["templates"][0]["templateName"].as_str().context("the name of a template")?;
        let template = api.try_get(&ObjectRef::new(ARGO, "AnalysisTemplate", name)).await?;
        api.try_create(job.spec(template["spec"]["metrics"][0]["provider"]["job"]["spec"].clone())).await?;
        return Ok(false);
    };
    if live["status"]["failed"] == 1 {
        status.give_up(current.revision, ": Step-based analysis phase error/failed");
    }
    let succeeded = live["status"]["succeeded"] == 1;
    if succeeded {
        status.canary = Canary::default();
    }
    Ok(succeeded)
}
