//! Honest state: what the state says of its reloads is what happened.

use std::collections::BTreeSet;

use reloader_api::{Method, Outcome, PastReload, ReloadStateStatus};

use super::{
    allowances::Allowance,
    record::{Context, Record},
    tally::{Check, Verdict},
};

/// Checks a reload that has just entered the history.
pub fn check_ending(context: Context, past: &PastReload) -> Verdict {
    let Context { record, tally, .. } = context;
    match past.outcome {
        Outcome::Reverted => {
            tally.require(Check::RevertedIsTrue, record.was_undone_after(&past.id), "nobody undid the reload")
        }
        Outcome::Complete => {
            let was_made = record.delivery(&past.id).is_some();
            tally.require(Check::CompleteIsTrue, was_made, "a reload that never happened is called complete")
        }
        _ => Ok(()),
    }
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
