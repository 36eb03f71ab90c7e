//! What each kind's spec and status say about its rollout.

use serde::Deserialize;

use super::Family;
use crate::{
    json::{Lenient, List, Raw},
    text::{printable, truncate},
};

/// How much of a controller's message is passed on.
const MAX_MESSAGE_BYTES: usize = 300;

/// How far the rollout of the current spec is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    /// Pods are being replaced, or the controller has not seen the spec yet.
    #[default]
    Rolling,
    /// Every pod that is to be replaced has been, and is available.
    Complete,
    /// The controller has given up, for this reason.
    Failed(String),
    /// The workload is paused.
    Paused,
    /// Pods are replaced only when somebody acts.
    Manual,
}

/// The state of a workload's pods.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RolloutStatus {
    /// How far it is.
    pub progress: Progress,
    /// No pod of an earlier template is left.
    pub uniform: bool,
    /// As many pods are available as are wanted.
    pub healthy: bool,
    /// A change of the template replaces every pod, with nobody's help.
    pub replaces_all: bool,
    /// A change of the template replaces no pod until somebody acts.
    pub manual: bool,
    /// How many pods are wanted, if the workload says.
    pub replicas: Option<i64>,
}

/// The fields of a spec that bear on a rollout, in any kind.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Spec<'a> {
    replicas: Lenient<Option<i64>>,
    paused: Lenient<bool>,
    update_strategy: Lenient<UpdateStrategy>,
    triggers: List<'a, Trigger>,
    restart_at: Lenient<Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UpdateStrategy {
    r#type: Lenient<String>,
    rolling_update: Lenient<RollingUpdate>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RollingUpdate {
    partition: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Trigger {
    r#type: String,
}

/// The fields of a status that bear on a rollout, in any kind.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound = "'de: 'a")]
struct Status<'a> {
    observed_generation: Raw<'a>,
    conditions: List<'a, Condition>,
    replicas: Lenient<i64>,
    updated_replicas: Lenient<Option<i64>>,
    available_replicas: Lenient<Option<i64>>,
    ready_replicas: Lenient<i64>,
    desired_number_scheduled: Lenient<i64>,
    current_number_scheduled: Lenient<i64>,
    updated_number_scheduled: Lenient<i64>,
    number_available: Lenient<i64>,
    phase: Lenient<String>,
    message: Lenient<Option<String>>,
    reason: Lenient<Option<String>>,
    restarted_at: Lenient<Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Lenient<String>,
    status: Lenient<String>,
    message: Lenient<Option<String>>,
    reason: Lenient<Option<String>>,
}

impl Status<'_> {
    fn condition(&self, name: &str) -> Option<Condition> {
        self.conditions.iter().find(|condition| *condition.r#type == name)
    }

    /// Argo Rollouts writes the number as a string.
    fn observed_generation(&self) -> Option<i64> {
        self.observed_generation.decode().or_else(|| self.observed_generation.text()?.parse().ok())
    }

    /// Why the controller has given up on the rollout, if it has.
    fn stalled(&self) -> Option<String> {
        let progressing = self.condition("Progressing")?;
        (*progressing.status == "False").then(|| explanation(&progressing.message, &progressing.reason))
    }
}

fn explanation(message: &Option<String>, reason: &Option<String>) -> String {
    let text = message.as_deref().or(reason.as_deref()).unwrap_or("it gives no reason");
    printable(truncate(text, MAX_MESSAGE_BYTES)).into_owned()
}

/// The numbers that most kinds report, under differing names.
struct Counts {
    wanted: i64,
    total: i64,
    updated: i64,
    available: i64,
    /// How many pods a partition keeps on the old template.
    kept: i64,
}

impl Counts {
    fn replicated(spec: &Spec, status: &Status) -> Self {
        Self {
            wanted: spec.replicas.unwrap_or(1),
            total: *status.replicas,
            updated: status.updated_replicas.unwrap_or(0),
            available: status.available_replicas.unwrap_or(0),
            kept: 0,
        }
    }

    fn judge(&self, observed: bool, paused: bool, manual: bool, failure: Option<String>) -> RolloutStatus {
        let uniform = observed && self.updated >= self.total;
        let healthy = self.available >= self.wanted;
        let replaced = self.updated.saturating_add(self.kept) >= self.wanted.max(self.total);
        let progress = match failure {
            _ if observed && replaced && healthy => Progress::Complete,
            _ if paused => Progress::Paused,
            _ if manual => Progress::Manual,
            Some(failure) if observed => Progress::Failed(failure),
            _ => Progress::Rolling,
        };
        let replaces_all = !manual && self.kept == 0;
        RolloutStatus { progress, uniform, healthy, replaces_all, manual, replicas: Some(self.wanted) }
    }
}

/// Reads the rollout of a workload at `generation`.
pub fn read(family: Family, generation: i64, spec: Raw, status: Raw) -> RolloutStatus {
    let spec: Spec = spec.or_default();
    let status: Status = status.or_default();
    let observed = status.observed_generation().is_some_and(|seen| seen >= generation);
    let on_delete = *spec.update_strategy.r#type == "OnDelete";
    let counts = Counts::replicated(&spec, &status);
    match family {
        Family::Deployment => counts.judge(observed, *spec.paused, false, status.stalled()),
        Family::StatefulSet => {
            let kept = spec.update_strategy.rolling_update.partition;
            Counts { kept, ..counts }.judge(observed, false, on_delete, None)
        }
        Family::DaemonSet => Counts {
            wanted: *status.desired_number_scheduled,
            total: *status.current_number_scheduled,
            updated: *status.updated_number_scheduled,
            available: *status.number_available,
            kept: 0,
        }
        .judge(observed, false, on_delete, None),
        Family::DeploymentConfig => {
            let on_change = spec.triggers.iter().find(|trigger| trigger.r#type == "ConfigChange");
            let manual = spec.triggers.raw.is_list() && on_change.is_none();
            counts.judge(observed, *spec.paused, manual, status.stalled())
        }
        Family::Rollout => argo(observed, &spec, &status, counts),
        Family::CronJob | Family::Job => {
            RolloutStatus { progress: Progress::Complete, healthy: true, ..RolloutStatus::default() }
        }
        Family::Custom => custom(observed || status.observed_generation().is_none(), &spec, &status, counts),
    }
}

fn argo(observed: bool, spec: &Spec, status: &Status, counts: Counts) -> RolloutStatus {
    let restarted = spec.restart_at.is_none() || *spec.restart_at == *status.restarted_at;
    let progress = match status.phase.as_str() {
        _ if !observed => Progress::Rolling,
        "Healthy" if restarted => Progress::Complete,
        "Degraded" => Progress::Failed(explanation(&status.message, &status.reason)),
        "Paused" => Progress::Paused,
        _ => Progress::Rolling,
    };
    let uniform = progress == Progress::Complete;
    let healthy = *status.phase == "Healthy";
    RolloutStatus { progress, uniform, healthy, replaces_all: true, manual: false, replicas: Some(counts.wanted) }
}

/// Goes by the conventions: a `Ready` condition, else replica counts. A kind that follows neither counts as done.
/// Nothing says that it replaces every pod, so it never absorbs a change.
fn custom(observed: bool, spec: &Spec, status: &Status, counts: Counts) -> RolloutStatus {
    let (progress, healthy) = if let Some(ready) = status.condition("Ready") {
        let progress = match ready.status.as_str() {
            "True" if observed => Progress::Complete,
            "False" if observed => Progress::Failed(explanation(&ready.message, &ready.reason)),
            _ => Progress::Rolling,
        };
        (progress, *ready.status == "True")
    } else if status.updated_replicas.is_some() {
        let available = status.available_replicas.unwrap_or(*status.ready_replicas);
        let rollout = Counts { available, ..counts }.judge(observed, false, false, None);
        (rollout.progress, rollout.healthy)
    } else if observed {
        (Progress::Complete, true)
    } else {
        (Progress::Rolling, true)
    };
    RolloutStatus { progress, healthy, replicas: *spec.replicas, ..RolloutStatus::default() }
}
