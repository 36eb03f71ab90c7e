//! Everything that one decision rests on.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use reloader_api::{Install, Obstacle, ReloadStateSpec, ReloadStateStatus, SourceKind, WorkloadRef};

use crate::{
    config::OperatorConfig,
    index::FeedStatus,
    kind::Kind,
    namespace::NamespaceScope,
    object::Version,
    pods::Pods,
    source::{Source, SourceKey},
    state::{Key, State},
    step::{Action, SlotDecision},
    workload::{PauseState, Workload},
    workload_config::{Selection, WorkloadConfig},
};

/// A snapshot of one workload and its surroundings, and what the steps taken since have taught.
///
/// The sources stay as they were when the snapshot was taken. So any later read or write proves something about a
/// moment after their changes.
#[derive(Clone, Debug)]
pub struct Snapshot {
    /// Whose case it is.
    pub key: Key,
    /// The install's rules.
    pub operator_config: Arc<OperatorConfig>,
    /// The install.
    pub install: Arc<Install>,
    /// The workload and what is known about it.
    pub subject: Subject,
    /// The state.
    pub state: Option<Arc<State>>,
    /// Whether states can be read. Unless they are synced, a missing `state` says nothing.
    pub states: FeedStatus,
    /// The sources.
    pub sources: Sources,
    /// What the steps have taught.
    pub run: RunState,
}

/// The workload's side of a case.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// The workload.
    pub workload: Option<Arc<Workload>>,
    /// Its policy.
    pub config: Option<Arc<WorkloadConfig>>,
    /// A Job's stand-in.
    pub stand_in: Option<Arc<Workload>>,
    /// What is known about it.
    pub stand_in_facts: StandInFacts,
    /// Where its namespace stands.
    pub scope: NamespaceScope,
    /// What its watch has shown.
    pub evidence: Evidence,
}

impl Subject {
    /// Whether the state's author may have seen a later workload, such as one that was recreated since.
    fn may_be_behind(&self, state: &State) -> bool {
        let Some(workload) = &self.workload else { return true };
        let owns = self.stand_in.iter().chain([workload]).any(|it| state.owner.as_ref() == Some(&it.meta.uid));
        !owns || state.workload_version() > Some(workload.meta.version)
    }

    /// What the sources of a case were chosen for: the workload's UID and its selection.
    fn watcher(&self) -> Option<(&str, &Selection)> {
        Some((&self.workload.as_ref()?.meta.uid, &self.config.as_ref()?.selection))
    }
}

/// What is known about a Job that looks like a stand-in.
#[derive(Clone, Copy, Debug, Default)]
pub struct StandInFacts {
    /// It bears this install's signature.
    pub signed: bool,
    /// This replica created it, or saw it own the state.
    pub known_as_ours: bool,
    /// This replica has seen the Job that took the original's place.
    pub job_replaced: bool,
}

/// What only the sequence of a workload's versions can show. Losing it can cost a rollout, but never a change.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// The version at which it was created.
    pub born: Option<Version>,
    /// The last change of its template.
    pub template_change: Option<TemplateChange>,
    /// Its last version whose rollout was complete.
    pub last_complete: Option<Arc<Workload>>,
    /// It has never had a state, and from this time on no operator may have seen its sources change.
    pub unseen_since: Option<Timestamp>,
    /// From this time on, a source may have become watched while no operator ran.
    pub unwatched_since: Option<Timestamp>,
}

/// Two consecutive versions of a workload with different templates.
#[derive(Clone, Debug)]
pub struct TemplateChange {
    /// The version before.
    pub before: Arc<Workload>,
    /// The version that changed the template.
    pub after: Arc<Workload>,
}

/// The sources' side of a case.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// The existing sources that the workload's policy considers.
    pub present: BTreeMap<SourceKey, Arc<Source>>,
    /// How far the watch of each readable kind has got.
    pub versions: BTreeMap<SourceKind, Version>,
    /// For a source that changed before the state had a record of it: what it was before, or that it did not exist.
    pub previous_content: BTreeMap<SourceKey, PreviousContent>,
}

/// What a source held when the workload began to watch it.
#[derive(Clone, Debug)]
pub enum PreviousContent {
    /// It did not exist.
    Missing,
    /// It was this.
    Known(Arc<Source>),
    /// It has changed at least twice since, so the pods may have anything.
    Unknown,
}

/// Forgets the priors that the state of the workload with this UID has dealt with. They must not come back as the
/// baseline of a state that is lost later.
pub(crate) fn drop_settled(
    previous_content: &mut BTreeMap<SourceKey, PreviousContent>,
    state: &State,
    (uid, selection): (&str, &Selection),
    exists: impl Fn(&SourceKey) -> bool,
) {
    let Some(status) =
        state.status.as_ref().filter(|status| !previous_content.is_empty() && status.workload_uid == uid)
    else {
        return;
    };
    for record in &status.sources {
        // A record that says the source is missing has yet to take in what it was created with.
        let key = SourceKey::of(record);
        if record.digest.is_some()
            || !exists(&key)
            || matches!(previous_content.get(&key), Some(PreviousContent::Missing))
        {
            previous_content.remove(&key);
        }
    }
    // A match that was gone before the baseline never gets a record.
    if status.patterns_digest == selection.patterns_digest() {
        previous_content.retain(|source, _| selection.is_exact(source) || exists(source));
    }
}

/// What the steps of one run have taught.
#[derive(Clone, Debug, Default)]
pub struct RunState {
    /// The workload came from the API server after the snapshot.
    pub fresh_workload: bool,
    /// The state came from the API server after the workload was last read. Only then may an intent be acted on: a
    /// stale one, applied to a newer workload, would repeat a reload that is long done.
    pub fresh_state: bool,
    /// Whether the API server had newer sources than the case.
    pub sources_behind: Option<bool>,
    /// The API server's latest resourceVersion for a kind of source, read after the state.
    pub latest_versions: BTreeMap<SourceKind, Version>,
    /// The workload's pods.
    pub pods: Option<Pods>,
    /// The gate's answer.
    pub slot_decision: Option<SlotDecision>,
    /// The last action that succeeded.
    pub done: Option<Action>,
    /// The `paused-at` of the pause that a resume ended. There is none if it only tidied up after somebody else's.
    pub ended_pause: Option<String>,
    /// An action or a read of pods that failed. None is tried again in this run.
    pub action_error: Option<ActionError>,
}

/// A request that failed for another reason than a conflict.
#[derive(Clone, Debug, PartialEq)]
pub struct ActionError {
    /// What the state will say about it.
    pub obstacle: Obstacle,
    /// It was refused, so it certainly had no effect.
    pub refused: bool,
}

impl Snapshot {
    /// The state's spec.
    pub fn spec(&self) -> Option<&ReloadStateSpec> {
        self.state.as_ref()?.spec.as_ref()
    }

    /// The state's status.
    pub fn status(&self) -> Option<&ReloadStateStatus> {
        self.state.as_ref()?.status.as_ref()
    }

    /// Whether another install owns the state.
    pub fn is_foreign(&self) -> bool {
        self.state.as_ref().is_some_and(|state| state.is_foreign(&self.install.name))
    }

    /// Whether the namespace is in scope.
    pub fn in_scope(&self) -> bool {
        self.subject.scope.is_inside()
    }

    /// The workload and its policy, if it is in scope and opted in.
    pub fn managed(&self) -> Option<(&Workload, &WorkloadConfig)> {
        let (workload, config) = (self.subject.workload.as_deref()?, self.subject.config.as_deref()?);
        // The opt-in of a workload that is set aside may be in the part that could not be read.
        let opted_in = config.selection.is_opted_in() || (workload.unreadable.is_some() && self.state.is_some());
        (self.in_scope() && opted_in).then_some((workload, config))
    }

    /// The kind and name of the workload that the key stands for, even if it does not exist.
    pub fn target(&self) -> Option<(&Arc<Kind>, &str)> {
        if let Some(known) = self.subject.workload.as_ref().or(self.subject.stand_in.as_ref()) {
            return Some((&known.kind, known.stand_in.as_ref().map_or(&known.meta.name, |stand_in| &stand_in.name)));
        }
        let named: &WorkloadRef = &self.spec()?.workload;
        let kind = self.operator_config.scope.kinds.iter().find(|kind| kind.describes(named))?;
        (Key::of(kind, &self.key.namespace, &named.name) == self.key).then_some((kind, &named.name))
    }

    /// Takes in the state as the API server just gave it.
    pub fn learn_state(&mut self, state: Option<Arc<State>>) {
        if let Some((state, watcher)) = state.as_ref().zip(self.subject.watcher()) {
            let Sources { previous_content, present, .. } = &mut self.sources;
            drop_settled(previous_content, state, watcher, |source| present.contains_key(source));
        }
        if state.as_ref().is_some_and(|state| Some(state) != self.state.as_ref() && self.subject.may_be_behind(state)) {
            self.run.fresh_workload = false;
        }
        let probe = self.spec().and_then(|spec| spec.probe.clone());
        if self.status().map(|it| &it.sources) != state.as_ref().and_then(|it| Some(&it.status.as_ref()?.sources)) {
            self.run.latest_versions.clear();
        }
        self.state = state;
        if self.spec().and_then(|spec| spec.probe.as_ref()) != probe.as_ref() {
            // What was read before a probe was set does not answer it.
            (self.run.sources_behind, self.run.fresh_workload) = (None, false);
        }
        self.run.fresh_state = true;
    }

    /// Takes in that an action or a read of pods has failed.
    pub fn learn_setback(&mut self, action_error: ActionError) {
        // Unless it was refused, the workload may have changed.
        self.run.fresh_workload &= action_error.refused;
        self.run.action_error = Some(action_error);
    }

    /// Takes in `newer`, a snapshot taken after the API server's answer about the workload went into the index.
    pub fn learn_workload(&mut self, newer: Snapshot) {
        let same_sources = self.subject.watcher() == newer.subject.watcher();
        if self.run.done != Some(Action::Resume) {
            // The answer may be that to a resume, which is noted as done only afterwards.
            self.run.ended_pause = match self.subject.workload.as_ref().map(|workload| &workload.pause) {
                Some(PauseState::Timed { paused_at, .. }) => Some(paused_at.clone()),
                _ => None,
            };
        }
        self.subject = newer.subject;
        self.run.fresh_state = false;
        self.run.fresh_workload = same_sources;
        if !same_sources {
            // These are later than the answer, so it proves nothing about them.
            self.sources = newer.sources;
            self.run = RunState { action_error: self.run.action_error.take(), ..RunState::default() };
        }
    }
}
