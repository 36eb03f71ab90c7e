//! Creating one Job from a CronJob. Its name follows from the reload's id, so a repeat cannot make a second one.

use super::{
    intent::{self, Trace},
    transition::{Context, Next, Transition},
};
use crate::{
    job,
    model::{Delivery, Intent},
    snapshot::Need,
    step::Action,
};

pub(super) fn advance(intent: &Intent, context: &Context) -> Result<Next, Need> {
    let name = job::run_name(&context.view.workload.meta.name, &context.reload.id);
    if context.has_just_acted() {
        return Ok(Transition::CompleteAtOnce(format!("created the Job {name}")).into());
    }
    let view = context.view;
    let live = view.snapshot.live_workload()?;
    // The schedule may have started a Job since the intent was stored, as while the operator was down.
    let may_be_blocked = !context.is_released() && !view.has_new_skip(&context.status.handled);
    if may_be_blocked
        && !view.blocking_jobs()?.contains(&name)
        && let Some((wait, recheck_at)) = view.active_job(context.reload.started_at)?
    {
        return Ok(Next { requeue_at: Some(recheck_at), ..Next::to(Delivery::RunJob(Intent::Deferred(wait))) });
    }
    let action = Action::RunJob(name, live);
    intent::carry_out(intent, Trace::MayVanish, Delivery::RunJob, action, context)
}
