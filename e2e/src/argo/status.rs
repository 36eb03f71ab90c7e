//! A Rollout's status, and how its phase follows from the rest.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::replica_sets::ReplicaSets;

const ABORTED: &str = "RolloutAborted";
const TIMED_OUT: &str = "ProgressDeadlineExceeded";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: String,
    pub workload_observed_generation: String,
    pub selector: String,
    pub phase: String,
    pub message: String,
    pub current_pod_hash: String,
    #[serde(rename = "stableRS")]
    pub stable_rs: String,
    pub current_step_index: Option<usize>,
    pub pause_conditions: Vec<Pause>,
    /// Stays set when a user removes the pause conditions, which is how a promotion is told from a pause yet to begin.
    pub controller_pause: bool,
    pub abort: bool,
    pub restarted_at: Option<Timestamp>,
    pub canary: Canary,
    pub replicas: u64,
    pub updated_replicas: u64,
    pub available_replicas: u64,
    /// Only `Progressing`.
    pub conditions: Vec<Condition>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pause {
    pub reason: String,
    pub start_time: Timestamp,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Canary {
    pub current_step_analysis_run_status: Option<Analysis>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Analysis {
    pub name: String,
    pub status: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    pub last_update_time: Timestamp,
    last_transition_time: Timestamp,
}

/// The time as Argo stores it, in whole seconds.
pub fn now() -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second()).expect("the present is in range")
}

pub fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

pub fn seconds_since(then: Timestamp) -> i64 {
    Timestamp::now().duration_since(then).as_secs()
}

pub fn steps(spec: &Value) -> &[Value] {
    spec["strategy"]["canary"]["steps"].as_array().map_or(&[], Vec::as_slice)
}

pub fn replicas(spec: &Value) -> u64 {
    spec["replicas"].as_u64().unwrap_or(1)
}

impl Status {
    pub fn is_promoted(&self) -> bool {
        self.stable_rs == self.current_pod_hash
    }

    /// Starts over for another template. The first one, and a return to the stable one, skip the steps.
    pub fn begin_revision(&mut self, spec: &Value, hash: &str) {
        self.current_pod_hash = hash.into();
        if self.stable_rs.is_empty() {
            self.stable_rs = hash.into();
        }
        self.current_step_index = match steps(spec).len() {
            0 => None,
            all if self.is_promoted() => Some(all),
            _ => Some(0),
        };
        self.end_pause();
        self.abort = false;
        self.canary = Canary::default();
        self.restarted_at = time(&spec["restartAt"]);
    }

    pub fn end_pause(&mut self) {
        self.pause_conditions.clear();
        self.controller_pause = false;
    }

    /// Gives the canary up. `cause` follows Argo's own words in the message.
    pub fn give_up(&mut self, revision: u64, cause: &str) {
        self.abort = true;
        self.end_pause();
        self.canary = Canary::default();
        self.current_step_index = self.current_step_index.and(Some(0));
        if self.reason() != ABORTED {
            self.set_progressing("False", ABORTED, format!("Rollout aborted update to revision {revision}{cause}"));
        }
    }

    /// Takes the counts from the ReplicaSets, and derives the condition, the phase and the message.
    pub fn conclude(&mut self, before: &Self, spec: &Value, sets: &ReplicaSets) {
        self.replicas = sets.sum(|set| set.pods);
        self.updated_replicas = sets.current().pods;
        self.available_replicas = if spec["strategy"]["blueGreen"].is_object() {
            sets.sum(|set| if set.hash == self.stable_rs { set.available } else { 0 })
        } else {
            sets.sum(|set| set.available)
        };
        if !self.abort {
            self.judge_progress(before, spec, &sets.current().name);
        }

        let (phase, message) = if let ABORTED | TIMED_OUT = self.reason() {
            ("Degraded", format!("{}: {}", self.reason(), self.conditions[0].message))
        } else if spec["paused"] == true {
            ("Paused", "manually paused".into())
        } else if let Some(pause) = self.pause_conditions.first() {
            ("Paused", pause.reason.clone())
        } else if let Some(work) = self.work_left(spec) {
            ("Progressing", work.into())
        } else {
            ("Healthy", String::new())
        };
        self.phase = phase.into();
        self.message = message;
    }

    fn work_left(&self, spec: &Value) -> Option<&'static str> {
        let blue_green = spec["strategy"]["blueGreen"].is_object();
        if spec["restartAt"].is_string() && time(&spec["restartAt"]) != self.restarted_at {
            Some("rollout is restarting")
        } else if self.updated_replicas < replicas(spec) {
            Some("more replicas need to be updated")
        } else if self.available_replicas < self.updated_replicas {
            Some("updated replicas are still becoming available")
        } else if blue_green {
            // It is Healthy from the cutover on, while the old pods still run.
            (!self.is_promoted()).then_some("active service cutover pending")
        } else if self.replicas > self.updated_replicas {
            Some("old replicas are pending termination")
        } else {
            (!self.is_promoted()).then_some("waiting for all steps to complete")
        }
    }

    fn judge_progress(&mut self, before: &Self, spec: &Value, replica_set: &str) {
        let moved = self.position() != before.position();
        let deadline = spec["progressDeadlineSeconds"].as_i64().unwrap_or(600);
        let overdue = self.conditions.first().is_some_and(|it| seconds_since(it.last_update_time) > deadline);
        let analysing = self.canary.current_step_analysis_run_status.is_some();

        let (status, reason, words) = if spec["paused"] == true || !self.pause_conditions.is_empty() {
            ("Unknown", "RolloutPaused", "is paused")
        } else if self.work_left(spec).is_none() {
            ("True", "NewReplicaSetAvailable", "has successfully progressed")
        } else if moved || before.phase == "Paused" || before.phase == "Healthy" {
            ("True", "ReplicaSetUpdated", "is progressing")
        } else if overdue && !analysing {
            ("False", TIMED_OUT, "has timed out progressing")
        } else {
            return;
        };
        if reason != self.reason() || (moved && reason == "ReplicaSetUpdated") {
            self.set_progressing(status, reason, format!("ReplicaSet \"{replica_set}\" {words}."));
        }
    }

    fn position(&self) -> (&str, Option<usize>, [u64; 3]) {
        let counts = [self.replicas, self.updated_replicas, self.available_replicas];
        (&self.current_pod_hash, self.current_step_index, counts)
    }

    fn reason(&self) -> &str {
        self.conditions.first().map_or("", |condition| &condition.reason)
    }

    fn set_progressing(&mut self, status: &str, reason: &str, message: String) {
        let unchanged = self.conditions.first().filter(|condition| condition.status == status);
        self.conditions = vec![Condition {
            r#type: "Progressing".into(),
            status: status.into(),
            reason: reason.into(),
            message,
            last_update_time: now(),
            last_transition_time: unchanged.map_or_else(now, |condition| condition.last_transition_time),
        }];
    }
}
