//! Never stuck: how a workload and its state look once they have had all the time they need.

use reloader_api::{Phase, ReloadStateStatus};

use super::{
    allowances::Allowance,
    record::Context,
    tally::{Check, Verdict, broken},
};
use crate::{
    annotations::{EVICT, NOTIFY},
    objects::PAUSED_AT,
};

fn require(holds: bool, how: &str) -> Verdict {
    if holds { Ok(()) } else { broken(Check::Settles, how) }
}

/// Returns the status, if the workload is to have one.
pub fn check<'a>(context: Context<'a>) -> Verdict<Option<&'a ReloadStateStatus>> {
    let Context { app, tally, .. } = context;
    tally.arm(Check::Settles);
    require(app.pauser().is_none(), "a Deployment was left paused")?;
    let Some(workload) = app.live.as_ref().filter(|workload| workload.is_opted_in()) else {
        if context.is_left_by_other_install() {
            tally.allow(Allowance::LeftByOtherInstall);
        } else {
            require(app.state.is_none(), "a state outlived its workload or opt-in")?;
        }
        return Ok(None);
    };
    let (Some(state), Some(status)) = (&app.state, app.status()) else {
        return broken(Check::Settles, "a state is missing");
    };
    let at_rest = matches!(status.phase, Phase::Current | Phase::Reverted) && status.obstacle.is_none();
    require(at_rest, &format!("{} stays {}: {}", app.name, status.phase, status.message))?;
    // Under these strategies the operator does not write to the workload for the sake of an annotation.
    let never_patched = workload.has(EVICT) || workload.has(NOTIFY);
    require(never_patched || workload.annotation(PAUSED_AT).is_none(), "paused-at was left behind")?;

    let handled = &status.handled;
    require(state.spec.release == handled.release, "a release was never handled")?;
    require(state.spec.probe == handled.probe, "a probe was never handled")?;
    require(state.spec.skip.as_ref().map(|skip| &skip.id) == handled.skip.as_ref(), "a skip was never handled")?;

    // The model keeps statuses as they are. A real one that changed on its way would be written again and again.
    let read_back: ReloadStateStatus = serde_json::from_str(&serde_json::to_string(status).unwrap()).unwrap();
    require(read_back == *status, "a status changes on its way through JSON")?;
    Ok(Some(status))
}
