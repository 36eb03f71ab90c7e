//! Which changes a failed rollout counts against.

use reloader_api::Change;

use super::{changes::same_source, reload::Reload, rollout::FailureKind};
use crate::limits::MAX_LISTED;

/// What a halt needs to know of a reload.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blame {
    /// All the workload's pods were available before it. Only then is a failure the content's fault.
    pub was_healthy: bool,
    /// The changes of unfinished reloads that it replaced. If it fails, they may be the cause.
    pub suspects: Vec<Change>,
    /// A rollout of the suspects has failed already.
    pub follows_failure: bool,
}

impl Reload {
    /// How its rollout failed, also if that has since been rolled back.
    fn failure_kind(&self) -> Option<FailureKind> {
        let rolled_back = self.delivery.revert().and_then(|revert| revert.after_failure);
        self.delivery.failure().map(|failure| failure.kind).or(rolled_back)
    }

    /// An absorbed rollout brings a new template as well, so its failure says nothing about the content.
    fn can_be_blamed(&self) -> bool {
        let is_excused = self.failure_kind().is_some_and(|kind| !kind.blames_content());
        self.blame.was_healthy && self.delivery.method().is_some() && !is_excused
    }

    /// The changes that the workload has failed on.
    pub fn blamed_changes(&self) -> Vec<&Change> {
        if self.blame.follows_failure {
            // It was broken already, so a change of any other source is not at fault.
            self.blame.suspects.iter().collect()
        } else if self.can_be_blamed() && self.failure_kind().is_some() {
            self.changes.iter().chain(&self.blame.suspects).collect()
        } else {
            Vec::new()
        }
    }

    /// Whether it has left the workload in need of a fix.
    pub fn is_broken(&self) -> bool {
        let has_failed = self.delivery.failure().is_some_and(|failure| failure.kind != FailureKind::KeptCopy);
        has_failed || (self.blame.follows_failure && self.delivery.is_starting_pods())
    }

    /// Counts the failure that it follows against its own changes too.
    pub fn share_blame(&mut self) {
        if self.blame.follows_failure {
            self.blame.suspects.extend(self.changes.iter().cloned());
            self.blame.suspects.truncate(MAX_LISTED);
        }
    }

    /// Takes over what the unfinished reload that it replaces had not cleared. Otherwise an edit of any other source of
    /// a failed workload would lift the halt, and let the bad content through to the rest.
    pub fn inherit_blame(&mut self, old: &Self) {
        let is_edited = |change: &Change| self.changes.iter().any(|it| same_source(it, change));
        let own = if old.can_be_blamed() && !old.blame.follows_failure { old.changes.as_slice() } else { &[] };
        let suspects = own.iter().chain(&old.blame.suspects).filter(|change| !is_edited(change));
        let blamed = old.blamed_changes();
        self.blame = Blame {
            was_healthy: self.blame.was_healthy || old.can_be_blamed(),
            suspects: suspects.take(MAX_LISTED).cloned().collect(),
            // An edit of a source that failed is taken for the fix.
            follows_failure: !blamed.is_empty() && !blamed.into_iter().any(is_edited),
        };
    }
}
