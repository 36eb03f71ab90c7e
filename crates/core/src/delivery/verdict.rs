//! What the pods and the workload's controller together say about a rollout.
//!
//! The pods are the evidence. The controller's counters stand in where they cannot be read, and say whether more pods
//! are going to be replaced.

use jiff::Timestamp;

use super::{kept_copy, transition::Context};
use crate::{
    duration::{after, floor},
    kind::{Family, progress::Progress},
    model::{Delivery, Failure, FailureKind},
    object::Meta,
    pods::{
        Pod, Pods,
        census::{self, Age, Census},
        marker_id,
    },
    snapshot::Need,
    view::PodCheck,
};

const MANUAL: &str = "the workload replaces no pod by itself; see the evict strategy";

/// No pod has run on the content, so a rollout that ends like this says nothing about it.
pub(super) const NO_NEW_POD: &str =
    "a new pod is missing; see whether the workload's Events name a quota or a policy that refuses it";

/// How a rollout stands.
#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// No stale pod is left, and the new ones are ready.
    Replaced,
    Underway,
    Failed(Failure),
    Paused,
    /// With the words for the state.
    Manual(String),
}

/// A verdict, and what it rests on.
pub(super) struct Observation<'a> {
    pub verdict: Verdict,
    /// `None` if there are no pods to go by.
    pub census: Option<Census<'a>>,
    /// A number that grows with progress.
    pub score: Option<i64>,
    /// What holds the rollout up and is not the content's fault, in words.
    pub excuse: Option<String>,
    /// What the state adds about a rollout that is under way.
    pub note: Option<String>,
    /// Why the pods were not checked.
    pub unchecked: Option<&'static str>,
    /// The list of pods has failed, and will be tried again.
    pub is_blind: bool,
    /// When the same pods will give another verdict.
    pub recheck_at: Option<Timestamp>,
}

/// What the controller says of this reload's rollout.
pub(super) struct Report {
    pub progress: Progress,
    /// It is going to replace more pods by itself.
    is_at_work: bool,
}

pub(super) fn report(context: &Context) -> Report {
    let rollout = &context.view.workload.rollout;
    let is_later = rollout.reported_at.map(|reported| reported > floor(context.reload.started_at));
    let progress = match &rollout.progress {
        _ if context.view.is_template_unobserved() => Progress::Rolling,
        // A controller can observe the fix and leave the condition of the failure before it in place.
        Progress::Failed(_) if is_later == Some(false) && !has_failed_at_once(context) => {
            return Report { progress: Progress::Rolling, is_at_work: false };
        }
        // Somebody has rolled out a DeploymentConfig that has no trigger.
        Progress::Manual if rollout.counted_complete && is_later == Some(true) => Progress::Complete,
        progress => progress.clone(),
    };
    Report { is_at_work: progress == Progress::Rolling, progress }
}

/// An Argo Rollout can be aborted within the second in which its reload began. If it was healthy until then, that
/// failure cannot be an earlier one.
fn has_failed_at_once(context: &Context) -> bool {
    let (workload, reload) = (context.view.workload, context.reload);
    let is_same_second = workload.rollout.reported_at == Some(floor(reload.started_at));
    workload.kind.family == Family::Rollout && is_same_second && reload.blame.was_healthy && !reload.is_recovery
}

impl Observation<'_> {
    pub fn of(verdict: Verdict) -> Self {
        Self {
            verdict,
            census: None,
            score: None,
            excuse: None,
            note: None,
            unchecked: None,
            is_blind: false,
            recheck_at: None,
        }
    }
}

/// Judges a rollout that the workload's own controller makes.
pub(super) fn observe<'a>(context: &Context<'a>) -> Result<Observation<'a>, Need> {
    let view = context.view;
    let report = report(context);
    let mut observation = match view.pods()? {
        PodCheck::Listed(pods) if !pods.live.is_empty() => by_pods(pods, &report, context),
        PodCheck::Listed(_) => {
            let is_odd = report.progress == Progress::Complete && view.workload.rollout.replicas != Some(0);
            if is_odd {
                // The watch may lag behind every one of them.
                view.snapshot.live_pods()?;
            }
            let unchecked = is_odd.then_some("none was found");
            let excuse = (!is_odd && controller_lacks_pods(context)).then(|| NO_NEW_POD.to_owned());
            let verdict = by_report(&report.progress, excuse.as_deref());
            Observation { unchecked, excuse, ..Observation::of(verdict) }
        }
        PodCheck::Unavailable(why) => Observation {
            unchecked: Some(why),
            note: Some(not_checked(why)),
            ..Observation::of(by_report(&report.progress, None))
        },
        PodCheck::Failed => {
            let verdict = match by_report(&report.progress, None) {
                Verdict::Replaced => Verdict::Underway,
                verdict => verdict,
            };
            let excuse = (report.progress == Progress::Complete).then(|| "the pods cannot be listed".to_owned());
            Observation { note: excuse.clone(), excuse, is_blind: true, ..Observation::of(verdict) }
        }
    };
    observation.score = score(observation.census.as_ref(), context);
    Ok(observation)
}

fn score(census: Option<&Census>, context: &Context) -> Option<i64> {
    let workload = context.view.workload;
    match (workload.kind.family, census) {
        // A Rollout's counters stand still while `restartAt` replaces its pods, and a custom kind may have none.
        (Family::Rollout | Family::Custom, Some(census)) => {
            Some(workload.rollout.score.unwrap_or(0).saturating_add(census.fresh.len() as i64))
        }
        _ => workload.rollout.score,
    }
}

/// Whether the controller, too, misses a pod. If it does not, the pods' watch may only lag behind one that crashes.
/// Controllers of other kinds may have tried the content before they make a pod, as in an analysis or a hook.
fn controller_lacks_pods(context: &Context) -> bool {
    let workload = context.view.workload;
    let makes_pods_at_once =
        matches!(workload.kind.family, Family::Deployment | Family::StatefulSet | Family::DaemonSet);
    makes_pods_at_once && workload.rollout.lacks_pods
}

/// Whether the controller has finished, and has left stale pods where there should be new ones.
pub(super) fn has_ended_short(census: &Census, context: &Context) -> Result<bool, Need> {
    // A blue-green Rollout is complete while it still keeps its old pods beside the new ones.
    let lacks_new_pods = (census.fresh.len() as i64) < context.view.workload.rollout.replicas.unwrap_or(1);
    if census.lingering().next().is_none() || !lacks_new_pods || report(context).progress != Progress::Complete {
        return Ok(false);
    }
    // The counters may be ahead of the pods' watch.
    context.view.snapshot.live_pods()?;
    Ok(true)
}

pub(super) fn not_checked(why: &str) -> String {
    format!("the pods were not checked, since {why}")
}

fn by_report(progress: &Progress, excuse: Option<&str>) -> Verdict {
    match (progress, excuse) {
        (Progress::Complete, _) => Verdict::Replaced,
        (Progress::Rolling, _) => Verdict::Underway,
        (Progress::Paused, _) => Verdict::Paused,
        (Progress::Manual, _) => Verdict::Manual(MANUAL.to_owned()),
        (Progress::Failed(why), None) => failed(FailureKind::Reported, why),
        (Progress::Failed(why), Some(excuse)) => failed(FailureKind::Blocked, &format!("{excuse} ({why})")),
    }
}

pub(super) fn failed(kind: FailureKind, why: &str) -> Verdict {
    Verdict::Failed(Failure { kind, message: format!("the rollout failed: {why}") })
}

fn by_pods<'a>(pods: &'a Pods, report: &Report, context: &Context) -> Observation<'a> {
    let now = context.view.now;
    let rollout = &context.view.workload.rollout;
    let census = take_census(pods, doubtful_age(report, context), context);
    let failure = census.failure();
    let replaced_at = census.replaced_at(rollout.replicas.unwrap_or(1));
    let is_complete = report.progress == Progress::Complete;
    let mut excuse = census.blockage();
    let mut note = excuse.clone().or_else(|| name_pod_in_the_way(&census, context));
    let awaits_new_pod = census.fresh.is_empty() || census.count() < rollout.replicas.unwrap_or(1);
    if awaits_new_pod && census.are_all_ready() && controller_lacks_pods(context) {
        excuse = Some(NO_NEW_POD.to_owned());
    }
    let is_degraded =
        context.view.workload.kind.family == Family::Rollout && matches!(report.progress, Progress::Failed(_));

    let verdict = match (&failure, census.name_stale()) {
        (Some((from, why)), _) if *from <= now => failed(FailureKind::Reported, why),
        // Argo's analysis can fail pods that are all new and ready.
        _ if is_degraded => by_report(&report.progress, excuse.as_deref()),
        _ if !report.is_at_work && replaced_at.is_some_and(|time| time <= now) => Verdict::Replaced,
        (_, Some(stale)) if is_complete && rollout.partition > 0 && census.lingering().next().is_some() => {
            let partition = rollout.partition;
            Verdict::Manual(format!("{stale}, since the partition is {partition}; lower it, or delete the stale pods"))
        }
        (_, Some(stale)) if is_complete => {
            // Every rollout ends with pods that are terminating, and to say so would cost each another write.
            if census.lingering().next().is_some() {
                note = Some(stale.clone());
            }
            excuse = Some(stale);
            Verdict::Underway
        }
        // The counters are ahead of the watch, or count a pod that is ready only between its crashes.
        (_, None) if is_complete && rollout.replicas != Some(0) => Verdict::Underway,
        (_, Some(stale)) if report.progress == Progress::Manual => Verdict::Manual(format!("{stale}, and {MANUAL}")),
        _ => by_report(&report.progress, excuse.as_deref()),
    };
    let recheck_at = failure.map(|(from, _)| from).into_iter().chain(replaced_at).filter(|time| *time > now).min();
    Observation { census: Some(census), excuse, note, recheck_at, ..Observation::of(verdict) }
}

/// A StatefulSet replaces no pod while one is unready, and only its user can tell a slow pod from a broken one.
fn name_pod_in_the_way(census: &Census, context: &Context) -> Option<String> {
    if context.view.workload.kind.family != Family::StatefulSet {
        return None;
    }
    let Meta { namespace, name, .. } = &census.lingering().find(|pod| pod.ready_since.is_none())?.meta;
    Some(format!(
        "the StatefulSet waits for the unready pod {name}; if that is not going to start, run `kubectl delete pod \
         {name} -n {namespace}`"
    ))
}

/// What a pod counts as that was created in the very second of the change. A deploy's first pods usually are.
fn doubtful_age(report: &Report, context: &Context) -> Age {
    let is_absorbed = matches!(context.reload.delivery, Delivery::Absorbed(_));
    let is_vouched_for = report.progress == Progress::Complete || (is_absorbed && report.is_at_work);
    let workload = context.view.workload;
    let replaces_all = workload.rollout.replaces_all || workload.kind.family == Family::Custom;
    if is_vouched_for && replaces_all { Age::Fresh } else { Age::Stale }
}

fn take_census<'a>(pods: &'a Pods, doubtful: Age, context: &Context) -> Census<'a> {
    let marker = marker_id(&context.reload.id);
    Census::take(pods, |pod: &Pod| match census::age(pod, context.reload.cutoff) {
        _ if marker.is_some_and(|marker| pod.markers.contains(&marker)) => Age::Fresh,
        Some(age) => age,
        None if pod.terminating => Age::Stale,
        None => doubtful,
    })
}

/// For a reload that is not rolling out: from when on others count as having replaced every stale pod.
pub(super) fn replaced_by_others_at(context: &Context) -> Result<Option<Timestamp>, Need> {
    let view = context.view;
    if kept_copy::warning(context.reload, view).is_some() {
        return Ok(None);
    }
    let PodCheck::Listed(pods) = view.pods()? else { return Ok(None) };
    let census = take_census(pods, Age::Stale, context);
    let Some(replaced_at) = census.replaced_at(view.workload.rollout.replicas.unwrap_or(1)) else { return Ok(None) };
    if view.soak().is_zero() {
        return Ok(Some(replaced_at));
    }
    Ok(census.last_ready().map(|ready| after(ready, view.soak()).max(replaced_at)))
}
