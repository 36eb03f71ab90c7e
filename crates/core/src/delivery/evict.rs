//! Evicting a workload's stale pods, one at a time.

use jiff::{SignedDuration, Timestamp};

use super::{
    intent::{self, Check, Trace},
    rollout,
    transition::{Context, Next, Transition},
    verdict::{self, Observation, Verdict},
};
use crate::{
    duration::after,
    model::{Delivery, EvictStage, Eviction, Failure, FailureKind, Intent, Method, RolloutStage, Running},
    pods::{
        Pod,
        census::{self, Age, Census},
    },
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
    let pods = context.view.snapshot.live_pods()?;
    let running = pods.live.iter().filter(|pod| !pod.terminating).count();
    let eviction = Eviction { cutoff: Some(pods.at), pods: Some(running as i64) };
    let census = Census::take(pods, |pod| age(pod, &eviction, context));
    let is_unproven = !context.view.soak().is_zero() || context.reload.changes.iter().any(|change| change.kept_copy);
    let is_replaced = matches!(next_move(&eviction, &census, pods.at, context.view), Move::Finish);
    if is_replaced && running > 0 && !is_unproven {
        return Ok(Transition::ReplacedByOthers.into());
    }
    let evicting = Delivery::Evict(EvictStage::Evicting(eviction, RolloutStage::Running(Running::default())));
    let how = "started to evict the pods, one at a time".to_owned();
    Ok(Next { takes_changes: true, ..Transition::Delivered(evicting, how).into() })
}

fn go_on(eviction: &Eviction, rollout: &RolloutStage, context: &Context) -> Result<Next, Need> {
    let view = context.view;
    let stage = |rollout| Delivery::Evict(EvictStage::Evicting(eviction.clone(), rollout));
    // The list of pods is from before this run's eviction, and would have a second pod evicted.
    if view.snapshot.run.action_error.is_some() || context.has_just_acted() {
        let note = if let RolloutStage::Running(running) = rollout { running.note.clone() } else { None };
        let seen = Observation { is_blind: true, note, ..Observation::of(Verdict::Underway) };
        return Ok(rollout::advance(rollout, &seen, stage, context));
    }
    let pods = view.snapshot.live_pods()?;
    let census = Census::take(pods, |pod| age(pod, eviction, context));
    let next_move = next_move(eviction, &census, pods.at, view);
    let seen = observe(&next_move, census, pods.at, view);
    let Move::Evict(pod) = next_move else { return Ok(rollout::advance(rollout, &seen, stage, context)) };

    let action = Some(Action::Evict(pod.meta.clone()));
    if !matches!(rollout, RolloutStage::Failed(Failure { kind: FailureKind::Reported, .. })) {
        return Ok(Next { action, ..rollout::advance(rollout, &seen, stage, context) });
    }
    // The replacement that failed has recovered. The failure gave the slot up, so going on needs one again.
    Ok(match intent::wait_for_slot(context, &[])? {
        None => Next { action, ..rollout::advance(&RolloutStage::Running(Running::default()), &seen, stage, context) },
        Some((_, recheck_at)) => Next { requeue_at: Some(recheck_at), ..Next::to(stage(rollout.clone())) },
    })
}

/// Every pod that was there when the eviction began is stale, unless it is known to have come after the changes.
fn age(pod: &Pod, eviction: &Eviction, context: &Context) -> Age {
    let is_later = Some(pod.meta.created) > eviction.cutoff;
    // The reload's own cutoff is by the operator's clock, so it counts only where versions bear it out.
    let cutoff = context.reload.cutoff;
    let is_proven = cutoff.version.is_some() && pod.absent_at >= cutoff.version;
    if is_later || (is_proven && census::age(pod, cutoff) == Some(Age::Fresh)) { Age::Fresh } else { Age::Stale }
}

fn observe<'a>(next_move: &Move, census: Census<'a>, listed_at: Timestamp, view: &View) -> Observation<'a> {
    let verdict = match next_move {
        Move::Evict(_) | Move::Wait(_) => Verdict::Underway,
        Move::Fail(why) => verdict::failed(FailureKind::Reported, &format!("{why}, so no more pods are evicted")),
        Move::Finish => Verdict::Replaced,
    };
    let ready = census.fresh.iter().filter(|pod| pod.ready_since.is_some()).count();
    let note = census.blockage();
    let only_terminating = if census.lingering().next().is_none() { census.name_stale() } else { None };
    let awaits_new_pod = matches!(next_move, Move::Wait(None)) && census.are_all_ready();
    // A pod is evicted and none takes its place. That is excused, as for a quota, only if the workload's controller
    // counts the pod as missing. While the controller is down the content is untried, and the timeout must halt others.
    let missing = (awaits_new_pod && view.workload.rollout.lacks_pods).then(|| verdict::NO_NEW_POD.to_owned());
    let available_at = if let Move::Wait(Some(time)) = next_move { Some(*time) } else { None };
    Observation {
        score: Some(ready as i64 - census.stale.len() as i64),
        excuse: note.clone().or(only_terminating).or(missing),
        note,
        recheck_at: available_at.map(|time| after(view.now, time.duration_since(listed_at))),
        census: if census.fresh.is_empty() && census.stale.is_empty() { None } else { Some(census) },
        ..Observation::of(verdict)
    }
}

/// `listed_at` and the times in the answer are the API server's.
fn next_move<'a>(eviction: &Eviction, census: &Census<'a>, listed_at: Timestamp, view: &View) -> Move<'a> {
    match census.failure() {
        Some((from, why)) if from <= listed_at => return Move::Fail(why),
        Some((from, _)) => return Move::Wait(Some(from)),
        None => {}
    }
    let wanted = view.workload.rollout.replicas.or(eviction.pods).unwrap_or(0);
    if census.count() < wanted || census.fresh.iter().any(|pod| pod.ready_since.is_none()) {
        return Move::Wait(None);
    }

    let mut not_before = census.all_steady_at();
    let min_ready = SignedDuration::from_secs(view.workload.min_ready_seconds);
    if min_ready.is_positive() {
        not_before = not_before.max(census.last_ready().map(|since| after(since, min_ready)));
    }
    if census.lingering().next().is_some() {
        // Creation times are whole seconds, so a replacement made in the second of the cutoff would count as stale.
        not_before = not_before.max(eviction.cutoff.map(|cutoff| after(cutoff, SignedDuration::from_secs(1))));
    }
    if not_before > Some(listed_at) {
        return Move::Wait(not_before);
    }
    // Pods that serve nobody go first. A StatefulSet makes no pod while one of a lower ordinal is unready.
    match census.lingering().min_by_key(|pod| pod.ready_since.is_some()) {
        Some(pod) => Move::Evict(pod),
        None if census.stale.is_empty() => Move::Finish,
        None => Move::Wait(None),
    }
}
