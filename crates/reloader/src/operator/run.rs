//! One run over one workload: decide, perform the step, learn from it, and decide again.

mod actions;
mod jobs;
mod pods;
mod probe;
mod reads;
mod states;

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use reloader_api::{Obstacle, Reason};
use reloader_core::{
    decide::{decide, pause},
    index::{Object, Resource},
    marker,
    snapshot::{ActionError, Snapshot},
    state::Key,
    step::{Action, Decision, Notice, SlotDecision, Step},
};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Operator,
    lease::Term,
    notify::About,
    queue::{Ending, Retry},
    random_id,
};
use crate::{
    api::{ApiError, Collection, Verb},
    retry::Retry as _,
};

/// A run that needs more steps keeps losing to another writer, and backs off.
const MAX_STEPS: usize = 40;

/// Deadlines are times of the wall clock, which can jump. Looking again costs no request.
const MAX_REQUEUE: Duration = Duration::from_secs(300);

/// What one run leaves for the next. Losing it costs a request at most.
#[derive(Default)]
pub struct Memory {
    /// A write of the state may have succeeded unseen.
    uncertain: bool,
    /// The notices that no state records, and that have been sent.
    announced: Vec<Notice>,
    /// Asks for a run when one of the workload's pods changes.
    pod_watch: Option<AbortOnDropHandle<()>>,
    /// When its pods may be listed again.
    next_pod_list: Option<Instant>,
}

impl Memory {
    pub fn is_empty(&self) -> bool {
        !self.uncertain && self.announced.is_empty() && self.pod_watch.is_none() && self.next_pod_list.is_none()
    }
}

/// What came of a step that did not fail.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    /// It happened, so its notices hold.
    Done,
    /// It did not, and the case says why.
    Undone,
}

/// Why a run ends before a step says to rest.
enum Stop {
    Request(ApiError),
    /// This replica must not write any more.
    Deposed,
    /// Nothing can be done until an event says otherwise.
    Futile,
}

impl From<ApiError> for Stop {
    fn from(error: ApiError) -> Self {
        Self::Request(error)
    }
}

pub struct Run<'a> {
    operator: &'a Arc<Operator>,
    term: Term,
    snapshot: Snapshot,
    memory: Memory,
    /// Set once an action has failed. The run goes on to record that.
    retry: Option<Retry>,
}

impl<'a> Run<'a> {
    pub(super) fn new(operator: &'a Arc<Operator>, key: &Key, term: Term, memory: Memory) -> Self {
        let snapshot = operator.index(|index| index.snapshot(key));
        Self { operator, term, snapshot, memory: Memory { pod_watch: None, ..memory }, retry: None }
    }

    pub async fn finish(mut self) -> (Ending, Memory) {
        let began = Instant::now();
        let ending = match self.steps().await {
            Ok(ending) => self.retry.map_or(ending, Ending::Failed),
            Err(Stop::Request(error)) => Ending::Failed(self.failed(&error)),
            Err(Stop::Deposed | Stop::Futile) => Ending::Rest(None),
        };
        let ending =
            if let Ending::Failed(retry) = ending { Ending::Failed(self.before_pause_ends(retry)) } else { ending };
        // An intent that may have been stored keeps its place.
        if !self.memory.uncertain {
            let queued = self.snapshot.run.slot_decision == Some(SlotDecision::Queued);
            self.operator.index(|index| index.leave_gate(&self.snapshot.key, queued));
        }
        if !self.is_evicting() {
            (self.memory.pod_watch, self.memory.next_pod_list) = (None, None);
        }
        self.operator.metrics.ran(matches!(ending, Ending::Failed(_)), began.elapsed());
        (ending, self.memory)
    }

    async fn steps(&mut self) -> Result<Ending, Stop> {
        for _ in 0..MAX_STEPS {
            let now = Timestamp::now();
            let Decision { step, notices, versions_went_back } = decide(&self.snapshot, now, &random_id());
            // Nothing comes before the end of a pause.
            if self.memory.uncertain && step != Step::Act(Action::Resume) {
                self.read_state().await?;
                continue;
            }
            // A webhook that was called and not recorded would be called again.
            let recording = self.snapshot.run.done.is_some() && matches!(step, Step::WriteStatus(_));
            if self.operator.stopping.is_cancelled() && !recording {
                return Err(Stop::Deposed);
            }
            let sent_marker =
                if let Step::Act(Action::Mark { marker, .. }) = &step { Some(marker.clone()) } else { None };
            let effect = match step {
                Step::Rest(wake) => {
                    self.announce_once(notices);
                    return Ok(Ending::Rest(wake.map(|wake| until(wake).min(MAX_REQUEUE))));
                }
                Step::ReadPods if self.memory.next_pod_list > Some(Instant::now()) => {
                    let wait = self.memory.next_pod_list.map(|next| next.saturating_duration_since(Instant::now()));
                    return Ok(Ending::Rest(self.until_pause_ends().into_iter().chain(wait).min()));
                }
                step => self.perform(step).await?,
            };
            if effect == Effect::Done {
                if versions_went_back {
                    self.operator.report_restore();
                }
                notices.iter().for_each(|notice| self.announce(notice));
                // In a burst, every workload gets its patch before any gets its status. If admission changed the marker,
                // though, only this run is sure that the patch was made.
                if sent_marker
                    .zip(self.snapshot.subject.workload.as_ref())
                    .is_some_and(|(it, on)| marker::is_on(on, &it))
                {
                    return Ok(Ending::Yield);
                }
            }
        }
        tracing::warn!(state = %self.snapshot.key, "another writer keeps getting in first; backing off");
        Ok(Ending::Failed(Retry::default()))
    }

    async fn perform(&mut self, step: Step) -> Result<Effect, Stop> {
        match step {
            Step::Rest(_) => {}
            Step::ReadState => self.read_state().await?,
            Step::ReadWorkload => self.read_workload().await?,
            Step::CheckSources => self.check_sources().await?,
            Step::ReadVersion(kind) => {
                let sources = Collection::sources(kind).within(&self.snapshot.key.namespace);
                self.snapshot.run.latest_versions.insert(kind, self.operator.api.latest_version(&sources).await?);
            }
            Step::ReadPods => {
                if let Err(error) = self.read_pods().await {
                    self.set_back_by(error)?;
                }
            }
            Step::Ask(slot_request) => {
                self.snapshot.run.slot_decision =
                    Some(self.operator.index(|index| index.admit(&self.snapshot.key, &slot_request)));
            }
            Step::CreateState(ownership) => return self.create_state(ownership).await,
            Step::WriteSpec(ownership) => return self.write_spec(ownership).await,
            Step::WriteStatus(status) => return self.write_status(&status).await,
            Step::DeleteState => return self.delete_state().await,
            Step::Act(action) => return self.act(action).await,
        }
        Ok(Effect::Done)
    }

    /// Call straight before each write.
    fn may_write(&self) -> Result<(), Stop> {
        if self.operator.leadership.term() == Some(self.term) { Ok(()) } else { Err(Stop::Deposed) }
    }

    fn project(&self, resource: &Resource, collection: &Collection, json: &[u8]) -> Result<Object, ApiError> {
        let object = Object::parse(resource, json, self.operator.operator_config(), None);
        object.map_err(|error| self.operator.api.undecodable(Verb::Get, collection, error))
    }

    /// Has the state say what is in the way, and the key back off.
    fn set_back(&mut self, reason: Reason, message: String, refused: bool, retry: Retry) {
        tracing::debug!(state = %self.snapshot.key, "{message}");
        self.snapshot.learn_setback(ActionError { obstacle: Obstacle { reason, message }, refused });
        self.retry = Some(retry);
    }

    fn set_back_by(&mut self, error: ApiError) -> Result<(), Stop> {
        if error.has_cause("NamespaceTerminating") {
            return Err(Stop::Futile);
        }
        // To record it would be one more request.
        if error.is_throttled() {
            return Err(error.into());
        }
        let advice = match error.code() {
            Some(403) if self.is_evicting() => {
                "; the evict strategy needs its RBAC rules (reloader.rbac.evict in the chart)"
            }
            _ => "",
        };
        let retry = Retry { after: error.retry_after(), ..Retry::default() };
        self.set_back(Reason::ReloadFail, format!("{error}{advice}"), !error.is_transient(), retry);
        Ok(())
    }

    fn failed(&mut self, error: &ApiError) -> Retry {
        if self.snapshot.managed().is_some() && self.snapshot.status().is_none() {
            self.operator.index(|index| index.note_refused_state(&self.snapshot.key.namespace, Timestamp::now()));
            self.operator.watermark_changed.notify_one();
        }
        if error.is_transient() || error.code() == Some(404) {
            tracing::info!(state = %self.snapshot.key, "{error}; trying again");
        } else {
            // The state cannot say so itself.
            let message = format!("{error}; trying again");
            self.announce_once(vec![Notice::new(Reason::ReloadFail, error.to_string(), message)]);
        }
        Retry { after: error.retry_after(), latest: None, throttled: error.is_throttled() }
    }

    fn before_pause_ends(&self, retry: Retry) -> Retry {
        Retry { latest: retry.latest.into_iter().chain(self.until_pause_ends()).min(), ..retry }
    }

    fn until_pause_ends(&self) -> Option<Duration> {
        let now = Timestamp::now();
        pause::deadline(&self.snapshot, now).filter(|deadline| *deadline > now).map(until)
    }

    fn about(&self) -> Option<About> {
        let (kind, name) = self.snapshot.target()?;
        let uid = self.snapshot.subject.workload.as_ref().map(|workload| workload.meta.uid.clone());
        Some(About { workload: kind.reference(name), namespace: self.snapshot.key.namespace.clone(), uid })
    }

    fn announce(&self, notice: &Notice) {
        if let Some(about) = self.about() {
            self.operator.notifier.send(&about, notice);
        }
    }

    fn announce_once(&mut self, notices: Vec<Notice>) {
        let known = |notice: &&Notice| self.memory.announced.iter().any(|old| old.id == notice.id);
        notices.iter().filter(|notice| !known(notice)).for_each(|notice| self.announce(notice));
        self.memory.announced = notices;
    }
}

fn until(time: Timestamp) -> Duration {
    time.duration_since(Timestamp::now()).try_into().unwrap_or_default()
}
