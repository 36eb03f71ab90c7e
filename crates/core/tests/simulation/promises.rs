//! The promises, judged by what really happened in the cluster and not by what the operator says of it.

mod extra;
mod limits;
mod missed;

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use reloader_api::{Method, Outcome, Phase, Reload, ReloadStateStatus, Stage};
use reloader_core::{
    FIELD_MANAGER,
    object::Version,
    state::State,
    step::{Action, Step},
};

use self::{extra::Account, limits::Limits, missed::Pardons};
use crate::{
    annotations::{AUTO, NAMED},
    cluster::{App, CANARY, Cluster, PAUSED_AT, Pod},
    history::Event,
    replica::Run,
};

#[derive(Debug)]
pub struct Broken {
    pub promise: &'static str,
    pub how: String,
}

pub type Verdict<T = ()> = Result<T, Broken>;

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\" is broken: {}", self.promise, self.how)
    }
}

pub fn broken<T>(promise: &'static str, how: impl Into<String>) -> Verdict<T> {
    Err(Broken { promise, how: how.into() })
}

fn require(holds: bool, promise: &'static str, how: &str) -> Verdict {
    if holds { Ok(()) } else { broken(promise, how) }
}

fn is_opted_in(app: &App) -> bool {
    app.annotation(AUTO.name).or(app.annotation(NAMED.name)).is_some()
}

/// A request, and what it found when it arrived.
pub struct Request<'a> {
    run: &'a Run,
    app: usize,
    state: Option<Arc<State>>,
    pauser: Option<&'static str>,
    pods: Vec<Pod>,
}

impl<'a> Request<'a> {
    pub fn new(cluster: &Cluster, run: &'a Run) -> Self {
        let app = cluster.app_of(&run.case.key);
        let evicts = matches!(run.decision.step, Step::Act(Action::Evict(_)));
        let pods = if evicts { cluster.apps[app].pods.clone() } else { Vec::new() };
        Self { run, app, state: cluster.state(app).cloned(), pauser: cluster.apps[app].pauser(), pods }
    }

    fn status(&self) -> Option<&ReloadStateStatus> {
        self.state.as_ref()?.status.as_ref()
    }

    /// The reload that the sender believes in.
    fn reload(&self) -> Verdict<&'a Reload> {
        let reload = self.run.case.status().and_then(|status| status.reload.as_ref());
        reload.map_or_else(|| broken("nothing missed", "an action came before its intent was stored"), Ok)
    }

    fn is_released(&self) -> bool {
        let wish = self.state.as_ref().and_then(|state| state.spec.as_ref()?.release.as_ref());
        wish != self.status().and_then(|status| status.handled.release.as_ref())
    }
}

/// What is known about one workload since a user created it.
#[derive(Default)]
pub struct Ledger {
    /// The reloads that reached it, by id, and the version and time at which each did.
    pub reloads: Vec<(String, Version, Timestamp)>,
    /// More than one for a Job that was replaced.
    uids: Vec<String>,
    /// Its state was lost, or it was opted out.
    forgotten: bool,
    account: Account,
    pardons: Pardons,
    limits: Limits,
}

pub struct Promises {
    pub ledgers: Vec<Ledger>,
    /// How often each thing happened that a scenario is there to provoke.
    pub seen: BTreeMap<&'static str, usize>,
    /// The version at which the last fault struck.
    last_fault: Option<Version>,
}

impl Promises {
    pub fn new(cluster: &Cluster) -> Self {
        let mut promises = Self { ledgers: Vec::new(), seen: BTreeMap::new(), last_fault: None };
        for app in 0..cluster.apps.len() {
            promises.ledgers.push(Ledger::new(cluster, &[]));
            promises.observe(cluster, app);
        }
        promises
    }

    /// Takes in an event that has just happened. `positions` says how far each replica's watches have got.
    pub fn note(&mut self, cluster: &Cluster, event: Event, positions: &[[Version; 4]]) {
        if event.is_fault() {
            self.last_fault = Some(cluster.version);
        }
        match event {
            Event::Create(app) | Event::Delete(app) => {
                self.ledgers[app] = Ledger::new(cluster, positions);
                self.observe(cluster, app);
            }
            Event::DeleteState(app) | Event::WipeStatus(app) | Event::Annotate(app, AUTO) => {
                self.ledgers[app].forgotten = true;
                self.ledgers[app].account.forget(cluster, app, positions);
            }
            Event::ToggleSource(app) => self.ledgers[app].account.begin_to_use_last_source(positions),
            _ => {}
        }
        for (app, ledger) in self.ledgers.iter_mut().enumerate() {
            ledger.account.note(cluster, app, event);
            ledger.limits.note(cluster, app, event);
        }
    }

    /// Takes in that the workload or its pods may have changed.
    pub fn observe(&mut self, cluster: &Cluster, app: usize) {
        let ledger = &mut self.ledgers[app];
        let uid = cluster.apps[app].live.as_ref().map(|live| &live.view.meta.uid);
        ledger.uids.extend(uid.filter(|uid| !ledger.uids.contains(uid)).cloned());
        ledger.pardon_early_readers(cluster, app);
        ledger.limits.observe(cluster, app);
    }

    /// Takes in that the leader has nothing to do.
    pub fn note_rest(&mut self, cluster: &Cluster) {
        self.ledgers.iter_mut().enumerate().for_each(|(app, ledger)| ledger.account.note_rest(cluster, app));
    }

    /// Judges a moment at which the leader has heard of everything and has nothing to do. A change that was missed
    /// would otherwise be covered up by the next reload.
    pub fn judge_a_lull(&self, cluster: &Cluster) -> Verdict {
        for (app, ledger) in self.ledgers.iter().enumerate().filter(|(app, _)| is_opted_in(&cluster.apps[*app])) {
            if cluster.status(app).is_some_and(|status| status.phase == Phase::Current) {
                ledger.judge_pods(cluster, app)?;
            }
        }
        Ok(())
    }

    pub fn collect_garbage(&mut self, cluster: &mut Cluster) -> Verdict {
        let before: Vec<_> = (0..cluster.apps.len()).map(|app| cluster.state(app).cloned()).collect();
        cluster.collect_garbage();
        let collected = before.iter().enumerate().filter(|(app, _)| cluster.state(*app).is_none());
        collected.into_iter().try_for_each(|(app, state)| self.ledgers[app].judge_loss(state.as_deref()))
    }

    /// Judges a request that took effect.
    pub fn judge(&mut self, cluster: &Cluster, request: &Request) -> Verdict {
        let (app, decision) = (request.app, &request.run.decision);
        let leaks = decision.notices.iter().any(|notice| notice.message.contains(CANARY));
        require(!leaks, "nothing leaks", "a notice holds a value")?;
        match &decision.step {
            Step::DeleteState => self.ledgers[app].judge_loss(request.state.as_deref())?,
            Step::WriteStatus(status) => {
                self.observe(cluster, app);
                if self.ledgers[app].uids.contains(&status.workload_uid) {
                    self.judge_status(cluster, request, status)?;
                }
            }
            Step::Act(Action::Resume) => {
                require(request.pauser != Some("kubectl"), "never stuck", "a user's own pause was lifted")?;
                self.ledgers[app].account.note_resume(request, self.last_fault.is_none());
            }
            Step::Act(Action::Evict(pod)) => self.ledgers[app].judge_eviction(request, pod.version)?,
            // It carries out an intent that was lost with the state.
            Step::Act(Action::DeleteJob) if request.run.case.status().is_none() => {
                require(self.ledgers[app].forgotten, "nothing missed", "a Job was deleted with no intent")?;
            }
            Step::Act(Action::Mark { .. } | Action::RunJob(_) | Action::DeleteJob | Action::Deliver { .. }) => {
                let stolen = request.pauser == Some("kubectl") && cluster.apps[app].pauser() == Some(FIELD_MANAGER);
                require(!stolen, "never stuck", "a user's own pause was taken over")?;
                self.reloaded(cluster, request, request.reload()?)?;
            }
            _ => {}
        }
        self.observe(cluster, app);
        Ok(())
    }

    fn judge_status(&mut self, cluster: &Cluster, request: &Request, status: &ReloadStateStatus) -> Verdict {
        *self.seen.entry(status.reason.into()).or_default() += 1;
        let old = request.status();
        let known = |id: &String| old.is_some_and(|old| old.reload.iter().any(|it| it.id == *id));
        let ended = status.history.iter().filter(|past| old.is_none_or(|old| !old.history.contains(past)));
        let ended: Vec<_> = ended.collect();
        let ledger = &mut self.ledgers[request.app];
        ledger.pardon(cluster, request, status, &ended, self.last_fault);
        ledger.account.note_status(request, status, self.last_fault);

        for past in ended.iter().filter(|past| past.outcome == Outcome::Complete) {
            ledger.judge_completion(cluster, request.app, past)?;
        }
        if let Some(past) = ended.iter().find(|past| past.outcome == Outcome::Notified) {
            let reload = Reload { id: past.id.clone(), method: Method::Notify, ..Reload::default() };
            self.intended(cluster, request, &reload)?;
            self.reloaded(cluster, request, &reload)?;
        }
        match &status.reload {
            Some(reload) if reload.method == Method::Absorb => Ok(()),
            Some(reload) if !known(&reload.id) => self.intended(cluster, request, reload),
            Some(reload) if reload.cutoff.is_some() && request.reload()?.stage == Stage::Intended => {
                self.reloaded(cluster, request, reload)
            }
            _ => Ok(()),
        }
    }

    fn intended(&mut self, cluster: &Cluster, request: &Request, reload: &Reload) -> Verdict {
        let ledger = &mut self.ledgers[request.app];
        let first_change = ledger.judge_intent(cluster, request, reload, self.last_fault.is_none())?;
        ledger.judge_timing(cluster, request, reload, first_change)
    }

    /// A reload has reached the workload.
    fn reloaded(&mut self, cluster: &Cluster, request: &Request, reload: &Reload) -> Verdict {
        let ledger = &mut self.ledgers[request.app];
        ledger.judge_effect(reload)?;
        ledger.judge_start(cluster, request, reload)?;
        ledger.reloads.push((reload.id.clone(), cluster.version, cluster.now));
        self.judge_halt(cluster)?;
        self.judge_concurrency(cluster)
    }

    /// Judges a cluster that has had all the time it needs.
    pub fn judge_the_end(&self, cluster: &Cluster) -> Verdict {
        for (number, (app, ledger)) in cluster.apps.iter().zip(&self.ledgers).enumerate() {
            require(app.live.is_some() || ledger.uids.is_empty(), "nothing missed", "a Job was lost")?;
            // Another install may have other rules, so its state and its stand-in are left to it.
            let foreign = cluster.state(number).is_some_and(|state| state.is_foreign(&cluster.install()));
            let left = foreign && !is_opted_in(app);
            require(app.stand_in.is_none() || left, "never stuck", "a stand-in was left behind")?;
            require(app.pauser().is_none(), "never stuck", "a Deployment was left paused")?;
            if !is_opted_in(app) {
                require(
                    cluster.state(number).is_none() || left,
                    "honest state",
                    "a state outlived its workload or opt-in",
                )?;
                continue;
            }
            let Some(status) = cluster.status(number) else { return broken("honest state", "a state is missing") };
            ledger.judge_pods(cluster, number)?;
            let at_rest = matches!(status.phase, Phase::Current | Phase::Reverted) && status.obstacle.is_none();
            require(at_rest, "never stuck", &format!("{} stays {}: {}", app.name, status.phase, status.message))?;
            let marks = app.annotation("reloader.rs/strategy").is_none_or(|strategy| strategy == "annotations");
            require(!marks || app.annotation(PAUSED_AT).is_none(), "never stuck", "paused-at was left behind")?;
            let spec = cluster.state(number).and_then(|state| state.spec.as_ref()).unwrap();
            let wishes = (&spec.release, &spec.probe, spec.skip.as_ref().map(|skip| &skip.id));
            let handled = (&status.handled.release, &status.handled.probe, status.handled.skip.as_ref());
            require(wishes == handled, "never stuck", "a user's request was never handled")?;
            ledger.judge_count(status)?;

            let json = serde_json::to_string(status).unwrap();
            require(!json.contains(CANARY), "nothing leaks", "a state holds a value")?;
            let read_back = serde_json::from_str(&json).is_ok_and(|read: ReloadStateStatus| read == *status);
            require(read_back, "settled means no writes", "a status changes on its way through JSON")?;
        }
        Ok(())
    }
}

impl Ledger {
    fn new(cluster: &Cluster, positions: &[[Version; 4]]) -> Self {
        Self { account: Account::new(cluster, positions), pardons: Pardons::new(cluster), ..Self::default() }
    }

    fn judge_loss(&self, state: Option<&State>) -> Verdict {
        let uid = state.and_then(|state| Some(&state.status.as_ref()?.workload_uid));
        let needed = !self.forgotten && uid.is_some_and(|uid| self.uids.contains(uid));
        require(!needed, "honest state", "the state of a managed workload was deleted")
    }
}
