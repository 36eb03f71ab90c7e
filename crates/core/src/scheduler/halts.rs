//! Halting content that has made other rollouts fail.
//!
//! A failure is read from the failed workload's state. Each state that waits for the same content writes it down as
//! well, so the halt outlasts the deletion of that workload, and a fix that reaches its copy of the source first.

use std::collections::{BTreeMap, BTreeSet};

use reloader_api::{Change, FailedRollout, Outcome, ReloadStateStatus};

use super::name_some;
use crate::{
    index::Index,
    limits::MAX_LISTED,
    model::{Reload, Wait, WaitKind, changes::same_source},
    plan::record::is_current,
    snapshot::SlotRequest,
    source::{Content, SourceKey},
    state::Key,
};

#[derive(Debug, Default)]
pub(super) struct Halts {
    /// The changes that each workload has failed on.
    failed: BTreeMap<Key, Vec<Change>>,
    /// The workloads that have had no successful reload since a user skipped one.
    skipped: BTreeSet<Key>,
}

impl Halts {
    pub fn state_changed(&mut self, key: &Key, reload: Option<&Reload>, index: &mut Index) {
        let blamed: Vec<_> = reload.into_iter().flat_map(Reload::blamed_changes).cloned().collect();
        let is_skipped = index.own_status(key).is_some_and(was_skipped_last);
        let was_skipped = self.skipped.remove(key);
        if is_skipped {
            self.skipped.insert(key.clone());
        }
        if self.failed.remove(key).unwrap_or_default() != blamed || (was_skipped && !is_skipped) {
            if index.stage(&key.namespace).is_some() {
                index.touch_all_pending();
            } else {
                index.touch_pending(&key.namespace);
            }
        }
        if !blamed.is_empty() {
            self.failed.insert(key.clone(), blamed);
        }
    }

    /// The failures on the request's content, and the halt if they call for one.
    pub fn check(
        &self,
        key: &Key,
        request: &SlotRequest,
        index: &Index,
        limit: Option<usize>,
    ) -> (Vec<FailedRollout>, Option<Wait>) {
        let stage = index.stage(&key.namespace);
        let mut all = Vec::new();
        let mut halt = None;
        if (limit.is_none() && stage.is_none()) || (self.failed.is_empty() && request.known_failures.is_empty()) {
            return (all, halt);
        }
        for change in &request.changes {
            let mut failures = self.failures_on(key, change, &request.known_failures, index);
            let is_lower = |failure: &FailedRollout| {
                // A namespace that has been deleted since has no stage any more, and counts as the lowest.
                failure.namespace != key.namespace && index.stage(&failure.namespace) < stage
            };
            failures.sort_by_key(|failure| !is_lower(failure));
            let is_halted = failures.iter().any(is_lower) || limit.is_some_and(|limit| failures.len() >= limit);
            if is_halted && halt.is_none() {
                halt = Some(halted(key, &failures));
            }
            all.append(&mut failures);
        }
        all.truncate(MAX_LISTED);
        (all, halt)
    }

    fn failures_on(&self, key: &Key, change: &Change, known: &[FailedRollout], index: &Index) -> Vec<FailedRollout> {
        let source = SourceKey::new(change.kind, &change.name);
        let mut failures = BTreeSet::new();
        for other in self.failed.keys().filter(|other| *other != key) {
            if self.has_failed_on(other, key, change, index) {
                failures.insert((other.clone(), index.state_uid(other).unwrap_or_default()));
            }
        }
        for failure in known.iter().filter(|it| it.source == source.to_string() && it.digest == change.digest) {
            let other = Key { namespace: failure.namespace.clone(), name: failure.state.clone() };
            let is_same_state = index.state_uid(&other) == Some(&failure.state_uid);
            let is_gone = index.peer(&other).is_none() || !is_same_state;
            // While it is there and has this content, its own state says whether it has recovered. A skip clears the
            // failure there, and mends no pod.
            let may_have_recovered =
                !is_gone && !self.skipped.contains(&other) && has_same_content(&other, key, &source, index);
            if !may_have_recovered && is_still_linked(&other, key, index) {
                failures.insert((other, &failure.state_uid));
            }
        }
        let record = |(other, uid): (Key, &str)| FailedRollout {
            namespace: other.namespace,
            state: other.name,
            state_uid: uid.to_owned(),
            source: source.to_string(),
            digest: change.digest.clone(),
        };
        failures.into_iter().map(record).collect()
    }

    /// Whether the state of `other` shows a failure on the content that `key` waits for.
    fn has_failed_on(&self, other: &Key, key: &Key, change: &Change, index: &Index) -> bool {
        let source = SourceKey::new(change.kind, &change.name);
        let Some(theirs) = self.failed[other].iter().find(|blamed| same_source(blamed, change)) else { return false };
        if other.namespace == key.namespace && theirs.digest == change.digest {
            return true;
        }
        let (Some(current), true) =
            (index.source(&other.namespace, &source), has_same_content(other, key, &source, index))
        else {
            return false;
        };
        let Content::Data(data) = &current.content else { return false };
        // Where only some keys count, an edit of the others leaves the content that failed as it was.
        let mut records = index.own_status(other).into_iter().flat_map(|status| &status.sources);
        let subset_record = records.find(|record| record.subset.is_some() && source.is_of(record));
        theirs.digest == Some(data.digest(None).to_string()) || subset_record.is_some_and(|it| is_current(it, &current))
    }
}

fn was_skipped_last(status: &ReloadStateStatus) -> bool {
    let mut outcomes = status.history.iter().map(|past| past.outcome);
    let last = outcomes.find(|outcome| matches!(outcome, Outcome::Complete | Outcome::Absorbed | Outcome::Skipped));
    last == Some(Outcome::Skipped)
}

/// Whether the two workloads' sources of this name are one, or are copies in namespaces that have a stage.
fn has_same_content(one: &Key, other: &Key, source: &SourceKey, index: &Index) -> bool {
    if one.namespace == other.namespace {
        return true;
    }
    let copy = |key: &Key| index.stage(&key.namespace).and_then(|_| index.source(&key.namespace, source));
    copy(one).zip(copy(other)).is_some_and(|(one, other)| one.is_copy_of(&other))
}

/// A namespace that loses its stage stops halting others. One that is deleted does not.
fn is_still_linked(failed: &Key, waiting: &Key, index: &Index) -> bool {
    let is_deleted = index.namespace_settings(&failed.namespace).is_none();
    let are_staged =
        index.stage(&waiting.namespace).is_some() && (is_deleted || index.stage(&failed.namespace).is_some());
    failed.namespace == waiting.namespace || are_staged
}

fn halted(key: &Key, failures: &[FailedRollout]) -> Wait {
    let name = |failure: &FailedRollout| match &failure.namespace {
        namespace if *namespace == key.namespace => failure.state.clone(),
        namespace => format!("{namespace}/{}", failure.state),
    };
    let source = failures.first().map(|failure| failure.source.as_str()).unwrap_or_default();
    let message = format!(
        "halted, since this content of {source} made the rollout of {} fail; fix or revert it, or run `kubectl reloader \
         release`",
        name_some(failures.iter().map(name))
    );
    Wait { kind: WaitKind::Halt, until: None, message }
}
