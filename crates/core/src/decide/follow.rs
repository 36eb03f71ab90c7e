//! Settling the stored intent against the workload, and following its rollout to the end.

use jiff::Timestamp;
use reloader_api::{Marker, Method, Outcome, Pause, Reason, Reload, Stage};

use super::{
    Flow,
    draft::{Draft, INTENDED},
    pause, summary, with_fresh_workload,
};
use crate::{
    duration::{self, after, ceil},
    job,
    kind::progress::Progress,
    marker,
    source::SourceKey,
    step::Action,
    workload::{PauseState, Workload},
};

impl Draft<'_> {
    pub fn follow(&mut self) -> Flow {
        let planned_pause = self.status.pause.take();
        self.status.pause = self.current_pause();
        let Some(mut reload) = self.status.reload.take() else { return Flow::Continue(()) };

        let has_marker = reload.marker.as_ref().is_some_and(|marker| marker::is_on(self.workload, marker));
        let glimpse = self.last_carrier(&reload).filter(|_| !has_marker);
        let altered = !has_marker && glimpse.is_none() && self.was_patched(&reload);
        if altered {
            reload.marker = None;
            let message = "admission changed or removed the marker. The pod template changed all the same, so the \
                rollout counts. Exempt the marker from that policy, or set reloader.rs/strategy";
            self.notify(Reason::MarkerChanged, &reload.id, message);
        }
        let altered_earlier = reload.method == Method::Marker && reload.marker.is_none();
        let marked = has_marker || altered || (altered_earlier && reload.stage != Stage::Intended);
        let run = &self.snapshot.run;
        let ended = run.ended_pause.as_ref().filter(|_| run.done == Some(Action::Resume));
        let paused_at = self.status.pause.as_ref().map(|pause| &pause.paused_at).or(ended);
        // If somebody else ended the recorded pause, pods may have started at any time since.
        let paused_throughout = planned_pause.as_ref().is_some_and(|pause| Some(&pause.paused_at) == paused_at);
        let unrolled = reload.stage == Stage::Intended || reload.reason == Reason::Paused;
        self.joinable = marked && unrolled && paused_throughout;

        if reload.stage == Stage::Intended && !marked && glimpse.is_none() {
            self.status.reload = self.carry_out(reload, planned_pause)?;
            return Flow::Continue(());
        }
        if reload.stage == Stage::Intended {
            let how = match &self.status.pause {
                Some(pause) => format!("wrote the marker and paused the Deployment until {}", ceil(pause.deadline)),
                None => "started a rollout".to_owned(),
            };
            self.applied(&mut reload, &how);
            reload.generation = glimpse.or(reload.generation);
        }
        self.status.reload = match reload.method {
            _ if reload.stage == Stage::Reverted => Some(reload),
            Method::Evict => self.evict(reload)?,
            Method::Absorb => self.follow_absorbed(reload),
            _ => self.follow_marker(reload),
        };
        Flow::Continue(())
    }

    /// The generation of a version that was seen with the reload's marker. Another writer can take the marker out
    /// before the state says that it went in, and writing it again would start a fight.
    fn last_carrier(&self, reload: &Reload) -> Option<i64> {
        let (marker, change) = reload.marker.as_ref().zip(self.snapshot.subject.evidence.template_change.as_ref())?;
        [&change.before, &change.after].into_iter().find(|it| marker::is_on(it, marker)).map(|it| it.generation)
    }

    /// Whether the intent's patch was made and changed the template, although the workload lacks the marker. To patch
    /// again would start one rollout after another.
    fn was_patched(&self, reload: &Reload) -> bool {
        let (Stage::Intended, Some(marker)) = (reload.stage, &reload.marker) else { return false };
        if matches!(&self.snapshot.run.done, Some(Action::Mark { marker: sent, .. }) if sent == marker) {
            return true;
        }
        // The reply was lost. managedFields keep whole seconds, so a write in the second of the last reload may be that
        // reload's.
        let last_write = self.status.last_reload_time.map(duration::floor);
        let written =
            self.workload.marked_at >= Some(duration::floor(reload.started_at)) && self.workload.marked_at > last_write;
        let changed = reload.template_digest.is_some() && reload.template_digest != self.workload.template_digest();
        self.workload.marker_stripped && written && changed
    }

    fn current_pause(&self) -> Option<Pause> {
        let PauseState::Timed { paused_at, .. } = &self.workload.pause else { return None };
        Some(Pause { paused_at: paused_at.clone(), deadline: pause::deadline(self.snapshot, self.now)? })
    }

    pub fn applied(&mut self, reload: &mut Reload, how: &str) {
        reload.stage = Stage::Applied;
        reload.generation = Some(self.workload.generation);
        self.count(reload, how);
    }

    /// Works on an intent that the workload shows no sign of.
    fn carry_out(&mut self, mut reload: Reload, planned_pause: Option<Pause>) -> Flow<Option<Reload>> {
        match &self.snapshot.run.done {
            Some(Action::RunJob(name)) if *name == self.run_name(&reload) => {
                self.complete_at_once(&reload, &format!("created the Job {name}"));
                return Flow::Continue(None);
            }
            Some(Action::Deliver { id, .. }) if *id == reload.id => {
                self.complete_at_once(&reload, "called the webhook");
                return Flow::Continue(None);
            }
            _ => {}
        }
        let watches = |source: &SourceKey| self.config.selection.considers(source);
        let usable =
            |marker: &Marker| marker.place == self.config.place && marker::is_genuine(marker, self.workload, watches);
        let fits = reload.method == self.config.method
            && reload.method != Method::Notify
            && self.config.missing_template.is_none()
            && (reload.method != Method::Marker || reload.marker.as_ref().is_some_and(usable));
        // A kill or a refusal may have put the intent off until after a hold was set or the window closed.
        let barrier = self.barrier();
        let traceless = matches!(reload.method, Method::RunJob | Method::Webhook);
        let withdrawn = !fits || self.skip || barrier.is_some() && !traceless;
        // Only a marker's patch is conditional on the workload. And before an intent is given up, the live workload
        // must show that it has not been carried out.
        if withdrawn || reload.method != Method::Marker {
            with_fresh_workload(self.snapshot)?;
        }
        if withdrawn {
            self.owe(&reload);
            return Flow::Continue(None);
        }
        // It may have been carried out already, so it keeps its id, by which a repeat is harmless.
        if let Some((reason, deadline, message)) = barrier {
            deadline.into_iter().for_each(|deadline| self.wake_at(deadline));
            return Flow::Continue(Some(Reload { reason, deadline, message, ..reload }));
        }

        if planned_pause.as_ref().is_some_and(|pause| pause.deadline > self.now && marker::is_time(&pause.paused_at))
            && self.would_pause()
        {
            self.status.pause = planned_pause;
        }
        self.outstanding = true;
        if self.snapshot.run.action_error.is_some() {
            if self.status.obstacle.is_some()
                && self.now >= after(reload.started_at, self.snapshot.operator_config.rollout_timeout)
            {
                // It gives its place up, so it must not be rolling out unseen.
                with_fresh_workload(self.snapshot)?;
                reload.reason = Reason::ReloadFail;
                // The rollout that it replaced began earlier still, so that has timed out unless it has finished.
                reload.follows_failure =
                    !reload.suspects.is_empty() && self.workload.rollout.progress != Progress::Complete;
            }
            return Flow::Continue(Some(reload));
        }
        // It has given its place up, so each attempt needs one again, and the state must show that it has one.
        if reload.reason != Reason::Reloading
            && (self.snapshot.operator_config.gated() || reload.reason != Reason::ReloadFail)
        {
            if !self.regains_place(&reload, reload.changes.clone())? {
                return Flow::Continue(Some(reload));
            }
            (reload.reason, reload.deadline, reload.message) = (Reason::Reloading, None, INTENDED.to_owned());
        }
        match (reload.method, &reload.marker) {
            (Method::Evict, _) => return self.evict(reload),
            (Method::Marker, Some(marker)) => {
                let paused_at =
                    self.status.pause.as_ref().filter(|_| self.would_pause()).map(|pause| pause.paused_at.clone());
                self.act(Action::Mark { marker: marker.clone(), paused_at });
            }
            (Method::RunJob, _) => self.act(Action::RunJob(self.run_name(&reload))),
            (Method::ReplaceJob, _) => self.act(Action::CreateStandIn),
            _ => self.act(Action::Deliver { id: reload.id.clone(), changes: reload.changes.clone() }),
        }
        Flow::Continue(Some(reload))
    }

    fn run_name(&self, reload: &Reload) -> String {
        job::run_name(&self.workload.meta.name, &reload.id)
    }

    /// Whether a marker written now would come with a pause.
    pub fn would_pause(&self) -> bool {
        let running = matches!(self.workload.pause, PauseState::Running | PauseState::Leftover);
        running && self.config.method == Method::Marker && self.config.pause_period.is_some()
    }

    /// Turns a reload that will not reach the pods back into changes that wait, with those that it replaced.
    pub fn owe(&mut self, reload: &Reload) {
        let changes = || reload.changes.iter().chain(&reload.suspects);
        for record in &mut self.status.sources {
            record.owed |= changes().any(|change| change.kind == record.kind && change.name == record.name);
        }
    }

    /// Whether the watch showed a version that `carried` the reload and had finished rolling out.
    fn completed_earlier(&self, reload: &Reload, carried: impl Fn(&Workload) -> bool) -> bool {
        let last = self.snapshot.subject.evidence.last_complete.as_deref();
        last.is_some_and(|last| Some(last.generation) >= reload.generation && carried(last))
    }

    fn follow_absorbed(&mut self, reload: Reload) -> Option<Reload> {
        let carries = |workload: &Workload| workload.template_digest() == reload.template_digest;
        if self.completed_earlier(&reload, carries) {
            return self.complete(&reload);
        }
        if !carries(self.workload) || !self.workload.rollout.replaces_all {
            self.owe(&reload);
            return None;
        }
        self.judge(reload, &self.workload.rollout.progress)
    }

    fn follow_marker(&mut self, mut reload: Reload) -> Option<Reload> {
        let carries = |workload: &Workload| match &reload.marker {
            Some(marker) => marker::is_on(workload, marker),
            None => workload.template_digest() != reload.template_digest,
        };
        if self.status.pause.is_none() && self.completed_earlier(&reload, carries) {
            return self.complete(&reload);
        }
        // Any other value is a later marker of some other reloader, whose rollout does as well as ours.
        let has_later_marker = reload.marker.as_ref().is_some_and(|marker| {
            let is_earlier = |value: &&str| {
                marker.previous.as_deref() == Some(value)
                    || self.status.history.iter().any(|past| value.contains(&past.id))
            };
            !marker::values(self.workload, marker).iter().all(is_earlier)
        });
        if !carries(self.workload) && !has_later_marker {
            self.revert(&mut reload);
            return Some(reload);
        }
        if self.status.pause.is_some() && self.joinable {
            (reload.reason, reload.deadline) = (Reason::Paused, None);
            reload.message = "the rollout follows when the pause ends".to_owned();
            return Some(reload);
        }
        self.judge(reload, &self.workload.rollout.progress)
    }

    fn revert(&mut self, reload: &mut Reload) {
        let writer = self.workload.last_writer.as_ref().filter(|write| write.at >= duration::floor(reload.started_at));
        let who = writer.map_or("another writer".to_owned(), |write| format!("the field manager {:?}", write.manager));
        let what = format!("{who} undid the marker before the rollout finished, so pods may run on old content");
        // A rollback of a failed rollout keeps its reason, and so goes on counting towards a halt.
        if reload.stage != Stage::Failed {
            reload.reason = Reason::Reverted;
        }
        (reload.stage, reload.deadline) = (Stage::Reverted, None);
        self.record(reload, Outcome::Reverted, &what);
        let advice = "It is not tried again until the content changes or `kubectl reloader release` is run. \
            Where another tool owns the workload, set reloader.rs/strategy: evict";
        self.notify(
            Reason::Reverted,
            &reload.id,
            format!("{}, but {what}. {advice}", summary::describe(&reload.changes)),
        );
        reload.message = what;
    }

    fn complete(&mut self, reload: &Reload) -> Option<Reload> {
        match reload.method {
            Method::Absorb => {
                self.record(reload, Outcome::Absorbed, "a rollout that followed it carried it, and finished")
            }
            _ => self.record(reload, Outcome::Complete, "the rollout finished"),
        }
        None
    }

    /// Moves the reload on by the rollout's progress. `None` once it is complete.
    pub fn judge(&mut self, mut reload: Reload, progress: &Progress) -> Option<Reload> {
        let (reason, message) = match progress {
            Progress::Complete => return self.complete(&reload),
            _ if reload.stage == Stage::Failed => return Some(reload),
            Progress::Failed(why) => (Reason::RolloutFailed, format!("the rollout failed: {why}")),
            Progress::Paused => (Reason::PausedByUser, "the rollout waits until the workload is resumed".to_owned()),
            Progress::Manual => {
                (Reason::ManualRollout, "the workload replaces no pod by itself; see the evict strategy".to_owned())
            }
            Progress::Rolling if reload.deadline.is_some_and(|deadline| deadline <= self.now) => {
                let timeout = duration::format(self.snapshot.operator_config.rollout_timeout);
                (Reason::RolloutTimedOut, format!("the rollout did not finish within {timeout}"))
            }
            Progress::Rolling if reload.method == Method::Absorb => {
                (Reason::Absorbed, "a rollout that followed it carries it".to_owned())
            }
            Progress::Rolling => (Reason::RollingOut, "the pods are being replaced".to_owned()),
        };
        reload.deadline =
            matches!(reason, Reason::RollingOut | Reason::Absorbed).then(|| self.rollout_deadline(&reload));
        if matches!(reason, Reason::RolloutFailed | Reason::RolloutTimedOut) {
            reload.stage = Stage::Failed;
            self.record(&reload, Outcome::Failed, &message);
            self.notify(reason, &reload.id, format!("{}; {message}", summary::describe(&reload.changes)));
        }
        (reload.reason, reload.message) = (reason, message);
        Some(reload)
    }

    fn rollout_deadline(&mut self, reload: &Reload) -> Timestamp {
        let deadline =
            reload.deadline.unwrap_or_else(|| after(self.now, self.snapshot.operator_config.rollout_timeout));
        self.wake_at(deadline);
        deadline
    }
}
