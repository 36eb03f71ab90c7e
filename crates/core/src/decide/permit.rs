//! The one check of scope and `--dry-run`, which every step passes on its way out of `decide`.

use super::replace_job;
use crate::{
    case::Case,
    step::{Action, Step},
};

/// Whether the install may take this step.
pub(super) fn permits(case: &Case, step: &Step) -> bool {
    match step {
        Step::Rest(_) | Step::ReadState | Step::ReadWorkload | Step::Ask(_) => true,
        Step::CheckSources | Step::ReadVersion(_) | Step::ReadPods => true,
        // A namespace that leaves the scope loses its states.
        Step::DeleteState => true,
        Step::CreateState(_) => case.in_scope(),
        Step::WriteSpec(_) | Step::WriteStatus(_) => case.in_scope() || replace_job::is_under_way(case),
        Step::Act(_) if case.rules.dry_run => false,
        // Leaving the scope must not leave a Deployment paused, or a Job deleted.
        Step::Act(Action::Resume) => true,
        Step::Act(Action::DeleteJob | Action::RestoreJob | Action::DeleteStandIn) => replace_job::is_under_way(case),
        Step::Act(
            Action::Mark { .. } | Action::Evict(_) | Action::RunJob(_) | Action::CreateStandIn | Action::Deliver { .. },
        ) => case.in_scope(),
    }
}
