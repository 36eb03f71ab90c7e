//! Keeping a reload unfinished for a while after its last pod is ready, since bad content can take time to show.

use super::{rollout::Step, verdict::Observation};
use crate::{
    duration::{after, floor},
    model::{Failure, FailureKind, RolloutStage, Running, Soak},
    pods::Pod,
    view::View,
};

pub(super) fn begin(seen: &Observation, view: &View) -> Step {
    if view.soak().is_zero() || view.workload.rollout.replicas == Some(0) {
        return Step::Finish;
    }
    let ready_at = seen.census.as_ref().and_then(|census| census.last_ready()).unwrap_or(floor(view.now));
    let until = after(view.now, view.soak());
    Step::To(RolloutStage::Soaking(Soak { ready_at, until, score: seen.score }), Some(until))
}

pub(super) fn go_on(soak: &Soak, seen: &Observation, view: &View) -> Step {
    let trouble = match &seen.census {
        Some(census) => census.fresh.iter().find_map(|pod| trouble_of(pod, soak)),
        None => {
            // Pods that are added are unavailable too at first, and do not lower the score.
            let has_lost_pods = !view.workload.rollout.healthy && seen.score.is_some() && seen.score < soak.score;
            has_lost_pods.then(|| "a pod became unavailable".to_owned())
        }
    };
    if let Some(trouble) = trouble {
        let message = format!("the rollout failed: {trouble} during the soak");
        return Step::To(RolloutStage::Failed(Failure { kind: FailureKind::Reported, message }), None);
    }
    // A soak that was set too long can be corrected while it runs.
    let until = soak.until.min(after(view.now, view.soak()));
    if until <= view.now && !seen.is_blind {
        // The pods that soaked have been deleted, and their successors have yet to start.
        let has_no_ready_pod = seen.census.as_ref().is_some_and(|census| census.last_ready().is_none());
        if has_no_ready_pod && view.workload.rollout.replicas != Some(0) {
            return Step::To(RolloutStage::Running(Running::default()), None);
        }
        return Step::Finish;
    }
    Step::To(RolloutStage::Soaking(Soak { until, ..soak.clone() }), Some(until))
}

/// What has happened to the pod since the soak began, also while no operator saw it.
fn trouble_of(pod: &Pod, soak: &Soak) -> Option<String> {
    let name = &pod.meta.name;
    // One that came later, as by a scale-up, may take its time to start and may crash once.
    let was_there = pod.meta.created < soak.ready_at;
    let is_down = pod.ready_since.is_none() && (was_there || pod.was_ready);
    let is_back = was_there && pod.ready_since > Some(soak.ready_at);
    // Times are whole seconds, so the last pod of a quick rollout can be as young as the soak.
    let may_have_been_there = pod.meta.created <= soak.ready_at;
    match pod.last_crash {
        Some(crash) if (is_down || may_have_been_there) && crash.at > soak.ready_at => {
            let exit_code = crash.exit_code.map(|code| format!(" (exit code {code})")).unwrap_or_default();
            Some(format!("the new pod {name} crashed{exit_code}"))
        }
        _ if is_down || is_back => Some(format!("the new pod {name} turned unready")),
        _ => None,
    }
}
