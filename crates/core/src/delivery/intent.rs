//! The stage that every delivery begins with: may a stored intent be carried out now?
//!
//! A kill or a refusal can put an intent off for any length of time. Meanwhile the strategy may have changed, a hold
//! may have been set, or its slot may have gone to another workload.

use jiff::{SignedDuration, Timestamp};
use reloader_api::Change;

use super::transition::{Context, Next, Transition};
use crate::{
    duration::after,
    kind::progress::Progress,
    model::{Delivery, Intent, Wait, WaitKind},
    snapshot::{Need, SlotRequest},
    step::Action,
};

/// When a reload that has given its slot up asks the scheduler again.
const RECHECK: SignedDuration = SignedDuration::from_secs(5);

/// Whether the cluster shows if an intent has been carried out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Trace {
    /// It does, so an intent that has to wait can be withdrawn and decided anew.
    Visible,
    /// It may not: the call may have been made, or the Job may be gone. An intent that has to wait then keeps its id,
    /// by which a repeat is harmless.
    MayVanish,
}

pub(super) enum Check {
    /// Carry it out, and store it as this.
    Go(Intent),
    NotNow(Box<Next>),
}

fn not_now(next: Next) -> Check {
    Check::NotNow(Box::new(next))
}

/// `stage` makes the delivery's own stage of an intent.
pub(super) fn check(
    intent: &Intent,
    trace: Trace,
    stage: impl Fn(Intent) -> Delivery,
    context: &Context,
) -> Result<Check, Need> {
    let Context { view, reload, status, .. } = context;
    let strategy_changed = reload.delivery.method() != Some(view.config.method);
    if strategy_changed || view.config.missing_template.is_some() || view.has_new_skip(&status.handled) {
        return withdraw(context).map(not_now);
    }
    let closed_window = if reload.is_recovery { None } else { view.closed_window(view.now) };
    if !context.is_released()
        && let Some(wait) = view.hold().or(closed_window)
    {
        let next = match trace {
            Trace::Visible => withdraw(context)?,
            Trace::MayVanish => Next { requeue_at: wait.until, ..Next::to(stage(Intent::Deferred(wait))) },
        };
        return Ok(not_now(next));
    }
    if view.snapshot.run.action_error.is_some() {
        let is_overdue =
            status.obstacle.is_some() && view.now >= after(reload.started_at, view.operator.rollout_timeout);
        if !is_overdue {
            return Ok(not_now(Next::to(stage(intent.clone()))));
        }
        // The rollout that this one replaced began earlier still, so it has timed out unless it has finished.
        let follows_failure = !reload.blame.suspects.is_empty() && view.workload.rollout.progress != Progress::Complete;
        let _seen = view.snapshot.live_workload()?;
        return Ok(not_now(Transition::Overdue { delivery: stage(Intent::Refused), follows_failure, _seen }.into()));
    }
    // The operator was away until the slot ran out, so another workload may have it by now.
    let has_lost_slot = view.is_scheduled() && reload.slot_deadline(view.operator).is_some_and(|end| end <= view.now);
    if has_lost_slot {
        // The request may have landed just before, and its rollout would then run without a slot.
        view.snapshot.live_workload()?;
        let wait = Wait { kind: WaitKind::Slot, until: None, message: "waiting for a slot again".to_owned() };
        return Ok(not_now(Next::to(stage(Intent::Deferred(wait)))));
    }
    // Without a scheduler there is no slot to take back, and each retry would cost two writes of the state.
    if *intent == Intent::Ready || (*intent == Intent::Refused && !view.is_scheduled()) {
        return Ok(Check::Go(intent.clone()));
    }
    let Some((wait, recheck_at)) = wait_for_slot(context, &reload.changes)? else {
        return Ok(Check::Go(Intent::Ready));
    };
    let intent = if *intent == Intent::Refused { Intent::Refused } else { Intent::Deferred(wait) };
    Ok(not_now(Next { requeue_at: Some(recheck_at), ..Next::to(stage(intent)) }))
}

/// Checks the intent, and then asks for the one action that carries it out.
pub(super) fn carry_out(
    intent: &Intent,
    trace: Trace,
    stage: impl Fn(Intent) -> Delivery,
    action: Action,
    context: &Context,
) -> Result<Next, Need> {
    Ok(match check(intent, trace, &stage, context)? {
        Check::Go(intent) => Next { action: Some(action), ..Next::to(stage(intent)) },
        Check::NotNow(next) => *next,
    })
}

pub(super) fn withdraw(context: &Context) -> Result<Next, Need> {
    Ok(Transition::Withdrawn(context.view.snapshot.live_workload()?).into())
}

/// For a reload that has given its slot up: what it waits for and when to ask again, or `None` once it has one.
pub(super) fn wait_for_slot(context: &Context, changes: &[Change]) -> Result<Option<(Wait, Timestamp)>, Need> {
    let view = context.view;
    if context.is_released() {
        return Ok(None);
    }
    let request = SlotRequest {
        since: context.reload.started_at,
        last_change_at: context.reload.started_at,
        changes: changes.to_vec(),
        is_due: true,
        needs_slot: view.needs_slot(),
        is_recovery: context.reload.is_recovery,
        ..SlotRequest::default()
    };
    Ok(view.ask_scheduler(request)?.wait.map(|wait| (wait, after(view.now, RECHECK))))
}
