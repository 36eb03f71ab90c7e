//! Replacing a Job under its name.
//!
//! ```text
//! create the stand-in ─> it owns the state ─> delete the Job ─> create the Job ─> it owns the state ─> record
//!   ─> delete the stand-in
//! ```
//!
//! Each step follows from what exists, read live. Once there is a stand-in, the Job is replaced even if the state is lost.
//! Anyone can make a Job that looks like a stand-in, so nothing is done for one that this install cannot show it made.

use std::ops::ControlFlow;

use jiff::Timestamp;
use reloader_api::{Method, Obstacle, Reason, Stage};

use super::{Flow, draft::Draft, ownership, rest_with, take, with_fresh_state, with_fresh_workload};
use crate::{
    duration::floor,
    namespace::NamespaceScope,
    snapshot::Snapshot,
    step::{Action, Notice, Step},
    workload::Workload,
};

/// Whether the case has a stand-in that this install made.
pub(super) fn is_under_way(snapshot: &Snapshot) -> bool {
    let Some(stand_in) = &snapshot.subject.stand_in else { return false };
    let facts = snapshot.subject.stand_in_facts;
    let owns_state = owns_state(snapshot, stand_in);
    if !snapshot.in_scope() {
        // A copy of an old stand-in has its signature, and whoever may write states can forge the rest.
        return facts.known_as_ours || (facts.signed && owns_state);
    }
    facts.known_as_ours
        || facts.signed
        || owns_state
        || is_intended(snapshot, stand_in)
        || is_finished(snapshot, stand_in)
}

fn owns_state(snapshot: &Snapshot, job: &Workload) -> bool {
    snapshot.state.as_ref().is_some_and(|state| state.owner.as_ref() == Some(&job.meta.uid))
}

/// Whether the operator's field manager created the stand-in after the stored intent to replace its Job.
fn is_intended(snapshot: &Snapshot, stand_in: &Workload) -> bool {
    let (Some(status), Some(original)) = (snapshot.status(), &stand_in.stand_in) else { return false };
    let Some(reload) = &status.reload else { return false };
    reload.method == Method::ReplaceJob
        && status.workload_uid == original.uid
        && stand_in.marked_at.is_some()
        && stand_in.meta.created >= floor(reload.started_at)
}

/// Whether the stand-in was created during a replacement that the state records as ended.
fn is_finished(snapshot: &Snapshot, stand_in: &Workload) -> bool {
    let (Some(status), Some(original)) = (snapshot.status(), &stand_in.stand_in) else { return false };
    let mut replacements = status.history.iter().filter(|past| past.method == Method::ReplaceJob);
    status.workload_uid != original.uid
        && replacements.any(|past| (past.started_at..=past.finished_at).contains(&stand_in.meta.created))
}

pub(super) fn advance(snapshot: &Snapshot, now: Timestamp) -> Flow {
    let status = snapshot.status();
    let reload = status.and_then(|status| status.reload.as_ref());
    let intended = reload.is_some_and(|reload| reload.method == Method::ReplaceJob && reload.stage == Stage::Intended);
    let Some(stand_in) = snapshot.subject.stand_in.as_deref() else { return Flow::Continue(()) };
    if !is_under_way(snapshot) {
        return leave_alone(snapshot, stand_in);
    }
    if snapshot.operator_config.dry_run {
        // The state stays as it is, for the install that finishes the replacement.
        return take(Step::Rest(None));
    }
    with_fresh_workload(snapshot)?;
    let Some(job) = snapshot.subject.workload.as_deref() else {
        // If the new Job has been there, it is its user who has deleted it.
        let replaced = snapshot.subject.stand_in_facts.job_replaced
            || snapshot.run.done == Some(Action::RestoreJob)
            || is_finished(snapshot, stand_in);
        return match (replaced, stand_in.deleting) {
            (_, true) => Flow::Continue(()),
            (true, false) => act(snapshot, Action::DeleteStandIn, now),
            (false, false) => act(snapshot, Action::RestoreJob, now),
        };
    };
    if snapshot.subject.scope == NamespaceScope::Unknown {
        return take(Step::Rest(None));
    }
    with_fresh_state(snapshot)?;

    let recorded = status.is_some_and(|status| status.workload_uid == job.meta.uid);
    let original = stand_in.stand_in.as_ref().is_some_and(|it| it.uid == job.meta.uid);
    let wanted = match snapshot.managed() {
        Some((_, config)) => config.method == Method::ReplaceJob,
        // A namespace that leaves the scope does not change the Job's version, so a delete may still be on its way.
        None => !snapshot.in_scope() && owns_state(snapshot, stand_in),
    };
    // Once the Job is on its way out the stand-in is all that is left of it, whatever has become of the intent.
    // Without a status nothing says that a deposed leader's delete is not on its way, so the stand-in must stay. An
    // opt-out changes the Job's version, which fails that delete.
    let replacing = original && (job.deleting || wanted && (intended && recorded || status.is_none()));
    let owner = if replacing { stand_in } else { job };
    if snapshot
        .state
        .as_ref()
        .is_some_and(|state| snapshot.is_foreign() || state.owner.as_ref() != Some(&owner.meta.uid))
    {
        return take(Step::WriteSpec(ownership::wanted(snapshot, job, owner)));
    }
    if replacing {
        return if job.deleting { take(Step::Rest(None)) } else { act(snapshot, Action::DeleteJob, now) };
    }
    if let (true, Some(state), Some(config)) = (intended && !recorded, &snapshot.state, &snapshot.subject.config) {
        return ControlFlow::Break(Draft::resume(snapshot, job, config, state, now).job_replaced()?);
    }
    if stand_in.deleting { Flow::Continue(()) } else { act(snapshot, Action::DeleteStandIn, now) }
}

/// For a stand-in that nothing shows to be this install's. If its Job is gone, it may be all that is left of it.
fn leave_alone(snapshot: &Snapshot, stand_in: &Workload) -> Flow {
    if snapshot.subject.workload.is_some() || !snapshot.in_scope() {
        return Flow::Continue(());
    }
    let message = format!(
        "The Job {} says that it stands in for this one, and nothing shows that this install made it, so nothing is \
         created from it. If the Job is missing, create it again; then delete the stand-in",
        stand_in.meta.name
    );
    rest_with(vec![Notice::new(Reason::UnknownStandIn, &stand_in.meta.uid, message)])
}

/// Takes the action, or records why it failed.
fn act(snapshot: &Snapshot, action: Action, now: Timestamp) -> Flow {
    let Some(action_error) = &snapshot.run.action_error else { return take(Step::Act(action)) };
    match snapshot.status() {
        Some(status) if !snapshot.is_foreign() => {
            ControlFlow::Break(super::draft::obstructed(status, action_error, now))
        }
        _ => {
            let Obstacle { reason, message } = &action_error.obstacle;
            rest_with(vec![Notice::new(*reason, message, message)])
        }
    }
}
