//! Honest state: what the state says of its reloads is what happened.

use std::collections::BTreeSet;

use reloader_api::{Method, Outcome, PastReload, ReloadStateStatus};

use super::{
    allowances::Allowance,
    record::{Context, Record},
    tally::{Check, Verdict, broken},
};

/// Checks a reload that has just entered the history. Returns the allowance under which its old pods may stay.
pub fn check_ending(context: Context, past: &PastReload) -> Verdict<Option<Allowance>> {
    let Context { app, record, tally, .. } = context;
    if past.outcome == Outcome::Reverted {
        tally.require(Check::RevertedIsTrue, record.was_undone_after(&past.id), "nobody undid the reload")?;
    }
    if past.outcome != Outcome::Complete {
        return Ok(None);
    }
    let (Some(intent), Some(delivery)) = (record.intent(&past.id), record.delivery(&past.id)) else {
        return broken(Check::CompleteIsTrue, "a reload that never happened is called complete");
    };
    if !matches!(past.method, Method::Marker | Method::Evict) {
        return Ok(None);
    }
    let replaced = app.pods.iter().all(|pod| pod.born > delivery.version || pod.started >= intent.content_version());
    if !replaced && record.was_undone_after(&past.id) && (delivery.mutated || has_forgotten_marker(context)) {
        tally.allow(Allowance::RollbackToForgottenMarker);
        return Ok(Some(Allowance::RollbackToForgottenMarker));
    }
    tally.require(Check::CompleteIsTrue, replaced, "a rollout is called complete while old pods run")?;
    Ok(None)
}

/// Whether the template carries the marker of a reload that the state's history does not have.
fn has_forgotten_marker(context: Context) -> bool {
    let (Some(workload), Some(status)) = (&context.app.live, context.app.status()) else { return false };
    let template = workload.template().to_string();
    let is_forgotten = |id: &String| status.history.iter().all(|past| past.id != *id);
    context.record.deliveries.iter().any(|delivery| template.contains(&delivery.id) && is_forgotten(&delivery.id))
}

/// Checks the count of reloads, which starts again with each state.
pub fn check_count(context: Context, status: &ReloadStateStatus) -> Verdict {
    let Record { deliveries, first_status_at, .. } = context.record;
    let is_counted = |id: &&String| {
        let intent = context.record.intent(id).unwrap();
        intent.stored_at >= *first_status_at && intent.method != Method::Notify
    };
    let made: BTreeSet<_> = deliveries.iter().map(|delivery| &delivery.id).filter(is_counted).collect();
    let given_up = made.iter().filter(|id| context.record.given_up.contains(id)).count();
    let counted = usize::try_from(status.reloads).unwrap();
    if (made.len() - given_up..made.len()).contains(&counted) {
        context.tally.allow(Allowance::UncountedReload);
        return Ok(());
    }
    let how = format!("the state counts {counted} reloads, and there were {}", made.len());
    context.tally.require(Check::CountIsTrue, counted == made.len(), &how)
}
