//! Following a rollout that the workload's own controller makes, and helping a StatefulSet past a broken pod.

use super::{
    rollout,
    transition::{Context, Next},
    verdict::Observation,
};
use crate::{
    kind::Family,
    model::{Delivery, RolloutStage},
    pods::{Pod, marker_id},
    snapshot::Need,
    step::Action,
};

pub(super) fn follow(
    rollout: &RolloutStage,
    seen: &Observation,
    stage: impl FnOnce(RolloutStage) -> Delivery,
    context: &Context,
) -> Result<Next, Need> {
    let next = rollout::advance(rollout, seen, stage, context);
    let Some(pod) = stuck_pod(seen, context) else { return Ok(next) };
    if context.view.snapshot.run.action_error.is_none() {
        // The pod may have restarted on the fixed content since the cache last heard, and be serving.
        context.view.snapshot.live_pods()?;
    }
    Ok(Next { action: Some(Action::Evict(pod.meta.clone())), ..next })
}

/// A StatefulSet replaces no pod while one is unready, not even that one. So the pod that an earlier reload of ours
/// broke would keep the fix out for ever.
fn stuck_pod<'a>(seen: &Observation<'a>, context: &Context) -> Option<&'a Pod> {
    let workload = context.view.workload;
    // Until the controller has seen the fix, it would make the replacement from the broken template.
    let is_rolling = workload.rollout.score.is_some() && !workload.rollout.manual;
    if workload.kind.family != Family::StatefulSet || !is_rolling || context.view.hold().is_some() {
        return None;
    }
    let census = seen.census.as_ref()?;
    if context.has_just_acted() || census.stale.iter().any(|pod| pod.terminating) {
        return None;
    }
    let earlier = context.status.history.unsuccessful_ids().filter(|id| *id != context.reload.id);
    let earlier: Vec<_> = earlier.filter_map(marker_id).collect();
    census.lingering().find(|pod| pod.ready_since.is_none() && pod.markers.iter().any(|id| earlier.contains(id)))
}
