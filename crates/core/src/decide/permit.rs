//! The one check of scope and `--dry-run`, which every step passes on its way out of `decide`.

use super::replace_job;
use crate::{
    snapshot::Snapshot,
    step::{Action, Step},
};

/// Whether the install may take this step.
pub(super) fn permits(snapshot: &Snapshot, step: &Step) -> bool {
    match step {
        Step::Rest(_) | Step::ReadState | Step::ReadWorkload | Step::Ask(_) => true,
        Step::CheckSources | Step::ReadVersion(_) | Step::ReadPods => true,
        // A namespace that leaves the scope loses its states.
        Step::DeleteState => true,
        Step::CreateState(_) => snapshot.in_scope(),
        Step::WriteSpec(_) | Step::WriteStatus(_) => snapshot.in_scope() || replace_job::is_under_way(snapshot),
        Step::Act(_) if snapshot.operator_config.dry_run => false,
        // Leaving the scope must not leave a Deployment paused, or a Job deleted.
        Step::Act(Action::Resume) => true,
        Step::Act(Action::DeleteJob | Action::RestoreJob | Action::DeleteStandIn) => {
            replace_job::is_under_way(snapshot)
        }
        Step::Act(
            Action::Mark { .. } | Action::Evict(_) | Action::RunJob(_) | Action::CreateStandIn | Action::Deliver { .. },
        ) => snapshot.in_scope(),
    }
}
