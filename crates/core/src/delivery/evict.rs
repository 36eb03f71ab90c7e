//! Evicting a workload's stale pods, one at a time.

use jiff::{SignedDuration, Timestamp};

use super::{
    intent::{self, Check, Trace},
    rollout,
    transition::{Context, Next, Transition},
};
use crate::{
    duration::after,
    kind::progress::Progress,
    model::{Delivery, EvictStage, Eviction, Failure, FailureKind, Intent, Method, RolloutStage},
    pods::{Pod, Pods},
    snapshot::Need,
    step::Action,
    view::View,
};

/// What the pods call for.
enum Move<'a> {
    Evict(&'a Pod),
    /// A replacement is not available yet. It will be at this time of the API server, if that is known.
    Wait(Option<Timestamp>),
    Fail(String),
    Finish,
}

pub(super) fn advance(stage: &EvictStage, context: &Context) -> Result<Next, Need> {
    match stage {
        EvictStage::Intended(intent) => begin(intent, context),
        // The pods that are still stale are the new strategy's to reload.
        EvictStage::Evicting(..) if context.view.config.method != Method::Evict => Ok(Transition::Interrupted.into()),
        EvictStage::Evicting(eviction, rollout) => go_on(eviction, rollout, context),
    }
}

/// Every pod that exists now is stale, so any later one reads all the changes in the snapshot.
fn begin(intent: &Intent, context: &Context) -> Result<Next, Need> {
    // No eviction is conditional on the workload, which may have been put on hold since the cache last heard.
    context.view.snapshot.live_workload()?;
    let stage = |intent| Delivery::Evict(EvictStage::Intended(intent));
    if let Check::NotNow(next) = intent::check(intent, Trace::Visible, stage, context)? {
        return Ok(*next);
    }
    let pods = context.view.snapshot.run.pods.as_ref().ok_or(Need::Pods)?;
    let eviction = Eviction { cutoff: Some(pods.at), pods: Some(pods.live.len() as i64) };
    let evicting = Delivery::Evict(EvictStage::Evicting(eviction, RolloutStage::Running { deadline: None }));
    let how = "started to evict the pods, one at a time".to_owned();
    Ok(Next { takes_changes: true, ..Transition::Delivered(evicting, how).into() })
}

fn go_on(eviction: &Eviction, rollout: &RolloutStage, context: &Context) -> Result<Next, Need> {
    let view = context.view;
    let stage = |rollout| Delivery::Evict(EvictStage::Evicting(eviction.clone(), rollout));
    let with_progress = |rollout, progress| rollout::advance(rollout, &progress, stage, view);
    // The list of pods is from before this run's eviction, and would have a second pod evicted.
    if view.snapshot.run.action_error.is_some() || context.has_just_acted() {
        return Ok(with_progress(rollout, Progress::Rolling));
    }
    let pods = view.snapshot.run.pods.as_ref().ok_or(Need::Pods)?;
    let pod = match next_move(eviction, pods, view) {
        Move::Evict(pod) => pod,
        Move::Finish => return Ok(Transition::Complete.into()),
        Move::Fail(why) => return Ok(with_progress(rollout, Progress::Failed(why))),
        Move::Wait(until) => {
            let next = with_progress(rollout, Progress::Rolling);
            let available_at = until.map(|until| after(view.now, until.duration_since(pods.at)));
            return Ok(Next { requeue_at: next.requeue_at.into_iter().chain(available_at).min(), ..next });
        }
    };
    let action = Some(Action::Evict(pod.meta.clone()));
    if !matches!(rollout, RolloutStage::Failed(Failure { kind: FailureKind::Reported, .. })) {
        return Ok(Next { action, ..with_progress(rollout, Progress::Rolling) });
    }
    // The replacement that failed has recovered. The failure gave the slot up, so going on needs one again.
    Ok(match intent::wait_for_slot(context, &[])? {
        None => Next { action, ..with_progress(&RolloutStage::Running { deadline: None }, Progress::Rolling) },
        requeue_at => Next { requeue_at, ..Next::to(stage(rollout.clone())) },
    })
}

fn next_move<'a>(eviction: &Eviction, pods: &'a Pods, view: &View) -> Move<'a> {
    let (stale, fresh): (Vec<&Pod>, Vec<&Pod>) =
        pods.live.iter().partition(|it| Some(it.meta.created) <= eviction.cutoff);
    if let Some((pod, why)) = fresh.iter().find_map(|pod| Some((&pod.meta.name, pod.failure.as_ref()?))) {
        return Move::Fail(format!("the replacement {pod} is in {why}, so no more pods are evicted"));
    }
    let wanted = view.workload.rollout.replicas.or(eviction.pods).unwrap_or(0);
    if (pods.live.len() as i64) < wanted || fresh.iter().any(|pod| pod.ready_since.is_none()) {
        return Move::Wait(None);
    }

    let mut not_before = None;
    let min_ready = SignedDuration::from_secs(view.workload.min_ready_seconds);
    if min_ready.is_positive() {
        not_before = fresh.iter().filter_map(|pod| pod.ready_since).max().map(|since| after(since, min_ready));
    }
    if !stale.is_empty() {
        // Creation times are whole seconds, so a replacement made in the second of the cutoff would count as stale.
        not_before = not_before.max(eviction.cutoff.map(|cutoff| after(cutoff, SignedDuration::from_secs(1))));
    }
    if not_before > Some(pods.at) {
        return Move::Wait(not_before);
    }
    // Pods that serve nobody go first. A StatefulSet makes no pod while one of a lower ordinal is unready.
    let order = |pod: &&'a Pod| (pod.ready_since.is_some(), pod.meta.name.len(), &pod.meta.name);
    stale.into_iter().min_by_key(order).map_or(Move::Finish, Move::Evict)
}
