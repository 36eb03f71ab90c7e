//! Ending pauses. This comes before everything else and needs no state, so that nothing can keep a Deployment paused.

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Method, Reason};

use super::Flow;
use crate::{
    duration::after,
    index::FeedStatus,
    snapshot::Snapshot,
    step::{Action, Decision, Notice, Step},
    workload::{PauseState, Pauser},
};

/// How long another install's pause may be overdue before this one ends it, and how far clocks may differ.
const GRACE: SignedDuration = SignedDuration::from_mins(1);

/// When the workload's pause ends, if it has one that this install is to end.
pub fn deadline(snapshot: &Snapshot, now: Timestamp) -> Option<Timestamp> {
    let PauseState::Timed { paused_at, by } = &snapshot.subject.workload.as_ref()?.pause else { return None };
    let stored =
        snapshot.status().and_then(|status| status.pause.as_ref()).filter(|pause| pause.paused_at == *paused_at);
    let responsible = match by {
        _ if snapshot.operator_config.dry_run => false,
        _ if snapshot.is_foreign() && !snapshot.in_scope() => false,
        _ if stored.is_some() => true,
        // Without a state, out of scope, it may be another install's. That one would end it at the same time.
        Pauser::Us => true,
        Pauser::Predecessor => snapshot.in_scope(),
        Pauser::Unknown => false,
    };
    if !responsible {
        return None;
    }
    let period = snapshot.subject.config.as_ref().and_then(|config| config.pause_period);
    let began = paused_at.parse::<Timestamp>().ok().filter(|began| *began <= after(now, GRACE));
    let deadline = match (stored, began.zip(period), snapshot.states) {
        (Some(stored), ..) => stored.deadline,
        (_, _, FeedStatus::Loading) | (_, None, FeedStatus::Unreachable) => return None,
        (_, Some((began, period)), _) => after(began, period),
        (_, None, _) => now,
    };
    Some(if snapshot.is_foreign() && stored.is_some() { after(deadline, GRACE) } else { deadline })
}

pub(super) fn end_if_due(snapshot: &Snapshot, now: Timestamp) -> Flow {
    let (Some(workload), Some(config)) = (&snapshot.subject.workload, &snapshot.subject.config) else {
        return Flow::Continue(());
    };
    let notices = match &workload.pause {
        _ if snapshot.run.action_error.is_some() => return Flow::Continue(()),
        PauseState::Timed { paused_at, by } if deadline(snapshot, now).is_some_and(|deadline| deadline <= now) => {
            let whose = if *by == Pauser::Predecessor { " by another reloader" } else { "" };
            vec![Notice::new(
                Reason::Resumed,
                paused_at,
                format!("Resumed after the pause begun{whose} at {paused_at}"),
            )]
        }
        PauseState::Leftover if snapshot.in_scope() && !snapshot.is_foreign() && config.method == Method::Marker => {
            Vec::new()
        }
        _ => return Flow::Continue(()),
    };
    ControlFlow::Break(Decision::new(Step::Act(Action::Resume), notices))
}
