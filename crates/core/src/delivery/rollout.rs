//! The stage in which pods are being replaced, whoever replaces them.

use super::transition::{Next, Transition};
use crate::{
    duration::{self, after},
    kind::progress::Progress,
    model::{Delivery, Failure, FailureKind, RolloutStage},
    view::View,
};

/// Moves a rollout on by its progress. `stage` makes the delivery's own stage of it.
pub(super) fn advance(
    rollout: &RolloutStage,
    progress: &Progress,
    stage: impl FnOnce(RolloutStage) -> Delivery,
    view: &View,
) -> Next {
    let failed = |kind, message| RolloutStage::Failed(Failure { kind, message });
    let timeout = view.operator.rollout_timeout;
    let next = match (progress, rollout) {
        (Progress::Complete, _) => return Transition::Complete.into(),
        (_, RolloutStage::Failed(_)) => rollout.clone(),
        (Progress::Failed(why), _) => failed(FailureKind::Reported, format!("the rollout failed: {why}")),
        (Progress::Paused, _) => RolloutStage::PausedByUser,
        (Progress::Manual, _) => RolloutStage::Manual,
        (Progress::Rolling, RolloutStage::Running { deadline: Some(deadline) }) if *deadline <= view.now => {
            failed(FailureKind::TimedOut, format!("the rollout did not finish within {}", duration::format(timeout)))
        }
        (Progress::Rolling, RolloutStage::Running { deadline: Some(_) }) => rollout.clone(),
        (Progress::Rolling, _) => RolloutStage::Running { deadline: Some(after(view.now, timeout)) },
    };
    let requeue_at = if let RolloutStage::Running { deadline } = next { deadline } else { None };
    Next { requeue_at, ..Next::to(stage(next)) }
}
