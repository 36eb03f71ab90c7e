//! Whether a state should exist, and whose it is.

use jiff::Timestamp;
use reloader_api::{Method, Reason, ReloadStateSpec};

use super::{Flow, pause, rest_with, take, with_fresh_workload};
use crate::{
    namespace::NamespaceScope,
    snapshot::Snapshot,
    state::State,
    step::{Notice, Ownership, Step},
    workload::Workload,
    workload_config::WorkloadConfig,
};

/// The spec and owner that the state should have. Users' requests are kept.
pub(super) fn wanted(snapshot: &Snapshot, workload: &Workload, owner: &Workload) -> Ownership {
    let mut spec = snapshot.spec().cloned().unwrap_or_else(ReloadStateSpec::default);
    spec.workload = workload.kind.reference(&workload.meta.name);
    if spec.install.name != snapshot.install.name {
        spec.install = (*snapshot.install).clone();
    }
    Ownership { spec, owner: owner.kind.reference(&owner.meta.name), owner_uid: owner.meta.uid.clone() }
}

/// Rests if the state belongs to another install and stays with it.
pub(super) fn yield_to_other_install(snapshot: &Snapshot) -> Flow {
    let Some(other) = snapshot.spec().map(|spec| &spec.install).filter(|_| snapshot.is_foreign()) else {
        return Flow::Continue(());
    };
    let started_later = (snapshot.install.started_at, &snapshot.install.name) > (other.started_at, &other.name);
    // A trial must not take over: it would swallow the changes that the real install is there to roll out.
    let takes_over = started_later && !snapshot.operator_config.dry_run;
    let notices = match snapshot.managed() {
        Some(_) if takes_over => return Flow::Continue(()),
        Some(_) => {
            let message = format!(
                "The install {} manages this workload, so {} leaves it alone. If the first is gone, restart the second",
                other.name, snapshot.install.name
            );
            vec![Notice::new(Reason::OwnedByOtherInstall, &message, &message)]
        }
        None if takes_over
            && snapshot.in_scope()
            && snapshot.subject.workload.is_none()
            && snapshot.subject.stand_in.is_some() =>
        {
            return Flow::Continue(());
        }
        None => Vec::new(),
    };
    rest_with(notices)
}

/// Creates, claims or deletes the state, until a managed workload and its own state are left.
pub(super) fn settle(snapshot: &Snapshot, now: Timestamp) -> Flow<(&Workload, &WorkloadConfig, &State)> {
    let Some((workload, config)) = snapshot.managed() else { return release(snapshot, now) };
    let wanted = wanted(snapshot, workload, workload);
    let state = match &snapshot.state {
        _ if workload.deleting => return take(Step::Rest(None)),
        Some(state) if state.deleting => return take(Step::Rest(None)),
        Some(state) => state,
        None => {
            // A state can be lost in the middle of a replacement that the cache has not shown yet.
            if config.method == Method::ReplaceJob {
                with_fresh_workload(snapshot)?;
            }
            return take(Step::CreateState(wanted));
        }
    };
    let recorded = state.status.as_ref().map(|status| &status.workload_uid).or(state.owner.as_ref());
    if recorded.is_some_and(|uid| *uid != workload.meta.uid) {
        with_fresh_workload(snapshot)?;
        return take(Step::DeleteState);
    }
    // The other owner may be a Job's stand-in that the cache has not shown yet.
    let owned = state.owner.as_ref() == Some(&wanted.owner_uid);
    if !owned || state.workload_version() > Some(workload.meta.version) {
        with_fresh_workload(snapshot)?;
    }
    if !owned || state.spec.as_ref() != Some(&wanted.spec) {
        return take(Step::WriteSpec(wanted));
    }
    Flow::Continue((workload, config, state))
}

/// For a workload that is gone, out of scope or not opted in.
fn release<T>(snapshot: &Snapshot, now: Timestamp) -> Flow<T> {
    let unknown = snapshot.subject.scope == NamespaceScope::Unknown;
    // The state holds the deadline of a pause, so it stays until that has ended.
    let deletable =
        snapshot.state.as_ref().is_some_and(|state| !state.deleting) && pause::deadline(snapshot, now).is_none();
    if deletable && !unknown {
        if snapshot.target().is_some() {
            with_fresh_workload(snapshot)?;
        }
        return take(Step::DeleteState);
    }
    let problems = snapshot.subject.config.iter().filter(|_| snapshot.in_scope()).flat_map(|config| &config.problems);
    let notices = problems.map(|problem| Notice::new(Reason::InvalidAnnotation, problem, problem)).collect();
    rest_with(notices)
}
