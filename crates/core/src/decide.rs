//! The one function that says what to do next.
//!
//! ```text
//! end a pause that is due ─> whose state is it? ─> finish replacing a Job ─> should the state exist?
//!   ─> settle the stored intent ─> compare digests ─> absorb, wait or commit ─> write the status if it differs
//! ```

mod compare;
mod damping;
mod draft;
mod evict;
mod follow;
mod ownership;
pub mod pause;
mod pending;
mod permit;
mod replace_job;
mod rotation;
mod summary;
mod wait;

use std::ops::ControlFlow;

use jiff::Timestamp;
use reloader_api::Reason;

pub use self::compare::is_current;
use self::draft::Draft;
use crate::{
    index::FeedStatus,
    snapshot::Snapshot,
    step::{Decision, Notice, Step},
};

/// `Break` carries the decision; `Continue` means that this part has nothing to ask for.
type Flow<T = ()> = ControlFlow<Decision, T>;

fn take<T>(step: Step) -> Flow<T> {
    ControlFlow::Break(step.into())
}

/// Rests with notices that no state records.
fn rest_with<T>(notices: Vec<Notice>) -> Flow<T> {
    ControlFlow::Break(Decision::new(Step::Rest(None), notices))
}

fn with_fresh_workload(snapshot: &Snapshot) -> Flow {
    if snapshot.run.fresh_workload { Flow::Continue(()) } else { take(Step::ReadWorkload) }
}

fn with_fresh_state(snapshot: &Snapshot) -> Flow {
    if snapshot.run.fresh_state { Flow::Continue(()) } else { take(Step::ReadState) }
}

/// The next step for a case. `id` is 40 random hex digits, for a reload that this decision may begin.
pub fn decide(snapshot: &Snapshot, now: Timestamp, id: &str) -> Decision {
    let (ControlFlow::Break(mut decision) | ControlFlow::Continue(mut decision)) = flow(snapshot, now, id);
    if !permit::permits(snapshot, &decision.step) {
        decision = Step::Rest(None).into();
    }
    if let Step::Rest(wake) = &mut decision.step {
        *wake = wake.iter().copied().chain(pause::deadline(snapshot, now)).filter(|time| *time > now).min();
    }
    decision
}

fn flow(snapshot: &Snapshot, now: Timestamp, id: &str) -> Flow<Decision> {
    pause::end_if_due(snapshot, now)?;
    if snapshot.states != FeedStatus::Synced {
        return take(Step::Rest(None));
    }
    ownership::yield_to_other_install(snapshot)?;
    replace_job::advance(snapshot, now)?;
    let (workload, config, state) = ownership::settle(snapshot, now)?;

    let mut draft = Draft::new(snapshot, workload, config, state, now, id);
    if workload.unreadable.is_some() {
        // Without its template, a marker would seem to be gone and every source to be dropped.
        draft.stalled = config.missing_template.clone().map(|why| (Reason::WorkloadUnreadable, why));
    } else {
        draft.follow()?;
        draft.take_changes()?;
    }
    draft.conclude()
}
