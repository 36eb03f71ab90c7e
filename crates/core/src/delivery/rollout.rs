//! The stages in which pods are being replaced, whoever replaces them.
//!
//! ```text
//! Running ──> Soaking ──> complete
//!   ^  │         │           ^
//!   │  ├─────────┴─> Failed ─┤
//!   └──┴─> PausedByUser, Manual
//! ```

use jiff::Timestamp;

use super::{
    kept_copy, soak,
    transition::{Context, Next, Transition},
    verdict::{self, Observation, Verdict},
};
use crate::{
    duration::{self, after},
    model::{Delivery, Failure, FailureKind, RolloutStage, Running},
    view::View,
};

/// Progress is written down at most this often in one timeout, so a quick rollout costs no write for it.
const WRITES_PER_TIMEOUT: i32 = 10;

/// What becomes of a rollout.
pub(super) enum Step {
    /// It goes to this stage, and is looked at again at this time.
    To(RolloutStage, Option<Timestamp>),
    Finish,
}

/// Moves a rollout on by what is observed of it. `stage` makes the delivery's own stage of it.
pub(super) fn advance(
    rollout: &RolloutStage,
    seen: &Observation,
    stage: impl FnOnce(RolloutStage) -> Delivery,
    context: &Context,
) -> Next {
    let (next, requeue_at) = match (step(rollout, seen, context), kept_copy::failure(seen, context)) {
        (Step::To(next, requeue_at), _) => (next, requeue_at),
        (Step::Finish, Some(failure)) => (RolloutStage::Failed(failure), None),
        (Step::Finish, None) => return Transition::Complete(seen.unchecked.map(verdict::not_checked)).into(),
    };
    Next { requeue_at: requeue_at.into_iter().chain(seen.recheck_at).min(), ..Next::to(stage(next)) }
}

fn step(rollout: &RolloutStage, seen: &Observation, context: &Context) -> Step {
    let view = context.view;
    match (rollout, &seen.verdict) {
        (RolloutStage::Failed(Failure { kind: FailureKind::KeptCopy, .. }), Verdict::Replaced) => Step::Finish,
        // A deploy has given the source a new name, and pods with the kept copy run until that deploy has finished.
        (RolloutStage::Failed(Failure { kind: FailureKind::KeptCopy, .. }), _) => Step::To(rollout.clone(), None),
        (RolloutStage::Failed(failure), _) => after_failure(failure, seen, view),
        (_, Verdict::Failed(failure)) => Step::To(RolloutStage::Failed(failure.clone()), None),
        // The failed workload is scaled to zero, and another of its sources changes. That must not end the halt.
        (_, Verdict::Replaced) if context.reload.blame.follows_failure && view.workload.rollout.replicas == Some(0) => {
            let message = "the rollout before it failed, and there is no pod to show that this is mended".to_owned();
            Step::To(RolloutStage::Failed(Failure { kind: FailureKind::Reported, message }), None)
        }
        (RolloutStage::Soaking(soak), _) => soak::go_on(soak, seen, view),
        (_, Verdict::Replaced) => soak::begin(seen, view),
        (_, Verdict::Paused) => Step::To(RolloutStage::PausedByUser, None),
        (_, Verdict::Manual(why)) => Step::To(RolloutStage::Manual(why.clone()), None),
        (RolloutStage::Running(running), Verdict::Underway) => run_on(running, seen, view),
        (RolloutStage::PausedByUser | RolloutStage::Manual(_), Verdict::Underway) => {
            run_on(&Running::default(), seen, view)
        }
    }
}

/// A failed rollout completes if its pods recover. To have none is no recovery, and must not end a halt.
fn after_failure(failure: &Failure, seen: &Observation, view: &View) -> Step {
    let stay = |requeue_at| Step::To(RolloutStage::Failed(failure.clone()), requeue_at);
    match &seen.verdict {
        Verdict::Replaced if view.workload.rollout.replicas != Some(0) => match &seen.census {
            Some(census) => match census.last_ready().map(|ready| after(ready, view.soak())) {
                Some(proven_at) if !view.soak().is_zero() && proven_at > view.now => stay(Some(proven_at)),
                _ => Step::Finish,
            },
            None => Step::Finish,
        },
        // The pod that could not be scheduled has been, and now crashes.
        Verdict::Failed(worse) if !failure.kind.blames_content() && seen.has_failing_pod(view.now) => {
            Step::To(RolloutStage::Failed(worse.clone()), None)
        }
        _ => stay(None),
    }
}

fn run_on(running: &Running, seen: &Observation, view: &View) -> Step {
    let timeout = view.config.rollout_timeout;
    let argo = view.workload.rollout.argo;
    let stored_progress = running.progress_at.or(running.deadline.map(|deadline| after(deadline, -timeout)));
    let mut progress_at = stored_progress.unwrap_or(view.now).min(view.now);
    let mut score = if stored_progress.is_some() { running.score } else { seen.score };

    // Only the highest score counts, so a pod that keeps turning ready and unready makes no progress.
    let has_progressed = (seen.score > score && view.has_current_crd()) || argo.is_waiting_as_planned;
    let interval = timeout.min(view.operator.rollout_timeout) / WRITES_PER_TIMEOUT;
    if has_progressed && view.now >= after(progress_at, interval) {
        progress_at = view.now;
        score = score.max(seen.score);
    }

    let deadline = if argo.is_updating { None } else { Some(after(progress_at, timeout)) };
    if deadline.is_some_and(|deadline| deadline <= view.now) {
        let overdue = format!("the rollout did not finish within {} of its last progress", duration::format(timeout));
        let failure = match &seen.excuse {
            Some(excuse) => Failure { kind: FailureKind::Blocked, message: format!("{overdue}: {excuse}") },
            None => Failure { kind: FailureKind::TimedOut, message: overdue + &seen.name_unready() },
        };
        return Step::To(RolloutStage::Failed(failure), None);
    }
    let has_unwritten_progress = (seen.score > score && view.has_current_crd()) || argo.is_waiting_as_planned;
    let requeue_at = if has_unwritten_progress { Some(after(progress_at, interval)) } else { deadline };
    let running = Running { deadline, progress_at: Some(progress_at), score, note: seen.note.clone() };
    Step::To(RolloutStage::Running(running), requeue_at)
}

impl Observation<'_> {
    fn has_failing_pod(&self, now: Timestamp) -> bool {
        self.census.as_ref().and_then(|census| census.failure()).is_some_and(|(from, _)| from <= now)
    }

    fn name_unready(&self) -> String {
        let unready = self.census.iter().flat_map(|census| &census.fresh).find(|pod| pod.ready_since.is_none());
        unready.map(|pod| format!(": the new pod {} is not ready", pod.meta.name)).unwrap_or_default()
    }
}
