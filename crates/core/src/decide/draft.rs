//! The status as it should be, built up in one pass over a case.

use jiff::Timestamp;
use reloader_api::{Change, Method, Outcome, PastReload, Reason, Reload, ReloadStateStatus, Stage};

use super::{Flow, summary, take, with_fresh_state};
use crate::{
    blame,
    duration::floor,
    limits::{MAX_HISTORY, MAX_LISTED},
    snapshot::{ActionError, Snapshot},
    state::State,
    step::{Action, Decision, Notice, Step},
    workload::Workload,
    workload_config::WorkloadConfig,
};

/// The message of a reload that is about to be carried out.
pub(super) const INTENDED: &str = "the intent is stored";

pub(super) struct Draft<'a> {
    pub snapshot: &'a Snapshot,
    pub workload: &'a Workload,
    pub config: &'a WorkloadConfig,
    pub state: &'a State,
    pub now: Timestamp,
    /// The id for a reload that begins in this pass.
    pub id: &'a str,
    pub status: ReloadStateStatus,
    pub notices: Vec<Notice>,
    /// What to do once the stored status equals this one.
    pub action: Option<Action>,
    /// An action is still to come, so the obstacle of the last attempt stands.
    pub outstanding: bool,
    /// The reload's pods have not been started, so it takes in any change that the case shows.
    pub joinable: bool,
    /// Why nothing can be compared or reloaded.
    pub stalled: Option<(Reason, String)>,
    /// A user has asked to skip, or to release, since the last pass.
    pub skip: bool,
    pub release: bool,
    pub versions_went_back: bool,
    wake: Option<Timestamp>,
}

impl<'a> Draft<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        workload: &'a Workload,
        config: &'a WorkloadConfig,
        state: &'a State,
        now: Timestamp,
        id: &'a str,
    ) -> Self {
        let mut status = state.status.clone().unwrap_or_default();
        status.workload_uid.clone_from(&workload.meta.uid);
        let (spec, handled) = (state.spec.as_ref(), &status.handled);
        let skip = spec.and_then(|spec| spec.skip.as_ref()).is_some_and(|skip| Some(&skip.id) != handled.skip.as_ref());
        let release = spec.is_some_and(|spec| spec.release.is_some() && spec.release != handled.release);
        let (notices, action, stalled, wake) = (Vec::new(), None, None, None);
        let (outstanding, joinable) = (false, false);
        Self {
            snapshot,
            workload,
            config,
            state,
            now,
            id,
            status,
            notices,
            action,
            outstanding,
            joinable,
            stalled,
            skip,
            release,
            versions_went_back: false,
            wake,
        }
    }

    /// A draft that begins no reload.
    pub fn resume(
        snapshot: &'a Snapshot,
        workload: &'a Workload,
        config: &'a WorkloadConfig,
        state: &'a State,
        now: Timestamp,
    ) -> Self {
        Self::new(snapshot, workload, config, state, now, "")
    }

    /// Decides again no later than `time`.
    pub fn wake_at(&mut self, time: Timestamp) {
        if time > self.now {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
    }

    pub fn notify(&mut self, reason: Reason, id: &str, message: impl AsRef<str>) {
        self.notices.push(Notice::new(reason, id, message));
    }

    /// Asks for the action, unless one has failed in this run.
    pub fn act(&mut self, action: Action) {
        self.outstanding = true;
        self.action = self.snapshot.run.action_error.is_none().then_some(action);
    }

    /// A reload that has just been decided.
    pub fn begin(&self, method: Method, mut changes: Vec<Change>) -> Reload {
        changes.truncate(MAX_LISTED);
        Reload {
            id: self.id.to_owned(),
            changes,
            method,
            stage: Stage::Intended,
            reason: Reason::Reloading,
            message: INTENDED.to_owned(),
            started_at: self.now,
            was_healthy: self.workload.rollout.healthy,
            ..Reload::default()
        }
    }

    /// Begins a reload in place of the one under way.
    pub fn begin_instead(&mut self, method: Method, changes: Vec<Change>) -> Reload {
        let mut reload = self.begin(method, changes);
        if let Some(old) = &self.status.reload {
            blame::inherit(&mut reload, old, MAX_LISTED);
        }
        self.supersede();
        reload
    }

    /// Makes way for another reload.
    pub fn supersede(&mut self) {
        self.action = None;
        self.outstanding = false;
        if let Some(old) = self.status.reload.take().filter(|old| old.stage == Stage::Applied) {
            self.record(&old, Outcome::Superseded, "a later change followed before it finished");
        }
    }

    /// Puts how a reload ended into the history, in place of an earlier ending of the same one.
    pub fn record(&mut self, reload: &Reload, outcome: Outcome, ending: &str) {
        let history = &mut self.status.history;
        history.retain(|past| past.id != reload.id);
        history.insert(
            0,
            PastReload {
                id: reload.id.clone(),
                cause: summary::cause(&reload.changes),
                message: format!("{}; {ending}", summary::describe(&reload.changes)),
                method: reload.method,
                outcome,
                started_at: floor(reload.started_at),
                finished_at: floor(self.now),
            },
        );
        history.truncate(MAX_HISTORY);
    }

    pub fn use_up_release(&mut self) {
        self.release = false;
        self.status.handled.release = self.state.spec.as_ref().and_then(|spec| spec.release.clone());
    }

    /// Counts and announces a reload that has reached the workload.
    pub fn count(&mut self, reload: &Reload, how: &str) {
        self.use_up_release();
        self.status.reloads = self.status.reloads.saturating_add(1);
        self.status.last_reload_time = Some(self.now);
        self.notify(Reason::Reloaded, &reload.id, format!("{}; {how}", summary::describe(&reload.changes)));
    }

    /// Records that the workload is the Job that replaced the recorded one.
    pub fn job_replaced(mut self) -> Flow<Decision> {
        if let Some(reload) = self.status.reload.take() {
            self.complete_at_once(&reload, "replaced the Job");
        }
        self.conclude()
    }

    /// Ends a reload that has no rollout to follow.
    pub fn complete_at_once(&mut self, reload: &Reload, how: &str) {
        self.count(reload, how);
        self.record(reload, Outcome::Complete, how);
    }

    /// Writes the status if it differs from the stored one, else acts, else rests.
    pub fn conclude(mut self) -> Flow<Decision> {
        match &self.snapshot.run.action_error {
            Some(action_error) => self.notices.extend(obstruct(&mut self.status, action_error)),
            None if !self.outstanding => self.status.obstacle = None,
            None => {}
        }
        self.status.observed_generation = self.state.generation;
        summary::summarize(&mut self.status, self.stalled.as_ref(), &self.config.problems, self.now);
        let stored = self.state.status.as_ref();
        let reason = self.status.reason;
        if self.state.schema_revision == Some(1) {
            summary::for_first_revision(&mut self.status);
        }
        self.notices.extend(summary::new_warnings(stored, &self.status, reason, &self.config.problems));
        if stored != Some(&self.status) || self.state.repaired {
            // Set last, since they change too often to be a reason for a write.
            self.advance_records();
            self.status.workload_version = self.workload.meta.version.to_string();
            if stored.is_none() {
                // Nothing has told the CRD's revision yet. The reply to this write does.
                summary::for_first_revision(&mut self.status);
            }
            let step = Step::WriteStatus(Box::new(self.status));
            return Flow::Continue(Decision {
                step,
                notices: self.notices,
                versions_went_back: self.versions_went_back,
            });
        }
        let Some(action) = self.action else { return take(Step::Rest(self.wake)) };
        with_fresh_state(self.snapshot)?;
        take(Step::Act(action))
    }
}

/// Records a setback, and announces it unless it is recorded already.
fn obstruct(status: &mut ReloadStateStatus, action_error: &ActionError) -> Option<Notice> {
    let ActionError { obstacle, refused } = action_error;
    if let Some(reload) = status.reload.as_mut().filter(|reload| *refused && reload.stage == Stage::Intended) {
        reload.reason = Reason::ReloadFail;
    }
    let known = status.obstacle.replace(obstacle.clone()).is_some_and(|old| old.reason == obstacle.reason);
    let id = status.reload.as_ref().map_or(&obstacle.message, |reload| &reload.id);
    (!known).then(|| Notice::new(obstacle.reason, id, &obstacle.message))
}

/// Records a setback and nothing else.
pub(super) fn obstructed(stored: &ReloadStateStatus, action_error: &ActionError, now: Timestamp) -> Decision {
    let mut status = stored.clone();
    let notices = obstruct(&mut status, action_error).into_iter().collect();
    summary::summarize(&mut status, None, &[], now);
    if status == *stored {
        Step::Rest(None).into()
    } else {
        Decision::new(Step::WriteStatus(Box::new(status)), notices)
    }
}
