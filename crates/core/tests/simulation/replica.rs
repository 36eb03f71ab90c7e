//! One replica of the operator: the real index and the real `decide`, in a run loop like the binary's.
//!
//! Sending a request and hearing back are separate moves, so anything can happen between a decision and its effect,
//! and between the effect and the reply.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Install, Obstacle, Reason};
use reloader_core::{
    case::{Case, Setback},
    decide::{decide, pause},
    index::{Index, Object},
    object::Version,
    state::Key,
    step::{Action, Admission, Decision, Step},
};

use crate::cluster::{Cluster, Reply, Verb, WATCHES, Watch};

const MOST_STEPS: usize = 40;
const BACKOFF: SignedDuration = SignedDuration::from_secs(4);

pub struct Replica {
    pub index: Index,
    pub installed: Version,
    pub leads: bool,
    pub lagging: [bool; 4],
    /// The version up to which each watch has delivered.
    pub positions: [Version; 4],
    /// When each key wants to run again.
    pub timers: BTreeMap<Key, Timestamp>,
    runs: VecDeque<Run>,
    queue: Vec<Key>,
    /// Keys that wait for their timer, whatever happens meanwhile.
    backing_off: BTreeSet<Key>,
    /// Keys whose last write of the state may or may not have happened.
    unsure: BTreeSet<Key>,
    /// The version at which each key last listed its pods.
    pod_watches: BTreeMap<Key, Version>,
}

/// The work on one key, from a snapshot to a rest.
pub struct Run {
    pub case: Case,
    pub decision: Decision,
    pub decided_at: Timestamp,
    reply: Option<Reply>,
    steps: usize,
}

impl Replica {
    pub fn start(cluster: &Cluster) -> Self {
        let install = Install { name: cluster.install(), started_at: cluster.now };
        let mut replica = Self {
            index: Index::new(cluster.rules.clone(), Arc::new(install)),
            installed: cluster.installed,
            leads: false,
            lagging: [false; 4],
            positions: [0; 4],
            timers: BTreeMap::new(),
            runs: VecDeque::new(),
            queue: Vec::new(),
            backing_off: BTreeSet::new(),
            unsure: BTreeSet::new(),
            pod_watches: BTreeMap::new(),
        };
        replica.index.set_digest_key(Arc::new(cluster.digest_key.clone()));
        for watch in WATCHES {
            replica.relist(cluster, watch);
        }
        replica
    }

    pub fn relist(&mut self, cluster: &Cluster, watch: Watch) {
        self.index.listed(&cluster.feed(watch), cluster.list(watch), cluster.version);
        self.index.read_policies();
        self.index.heard(&cluster.feed(watch), reloader_core::duration::floor(cluster.now));
        self.positions[watch as usize] = cluster.version;
    }

    /// Takes in the watch's next event. Returns whether there was one.
    pub fn receive(&mut self, cluster: &Cluster, watch: Watch) -> bool {
        let (log, position) = (&cluster.logs[watch as usize], &mut self.positions[watch as usize]);
        let Some((verb, object)) = log.get(log.partition_point(|(_, it)| it.meta().version <= *position)) else {
            return false;
        };
        *position = object.meta().version;
        match verb {
            Verb::Deleted => self.index.deleted(&cluster.feed(watch), object),
            _ => self.index.applied(&cluster.feed(watch), object.clone(), *verb == Verb::Added),
        }
        self.index.read_policies();
        true
    }

    pub fn catch_up(&mut self, cluster: &Cluster) {
        for watch in WATCHES {
            while !self.lagging[watch as usize] && self.receive(cluster, watch) {}
        }
    }

    pub fn receive_bookmarks(&mut self, cluster: &Cluster) {
        self.catch_up(cluster);
        for watch in WATCHES.into_iter().filter(|watch| !self.lagging[*watch as usize]) {
            self.index.bookmark(&cluster.feed(watch), cluster.version);
            self.index.heard(&cluster.feed(watch), reloader_core::duration::floor(cluster.now));
            self.positions[watch as usize] = cluster.version;
        }
    }

    pub fn elect(&mut self, cluster: &Cluster) {
        self.step_down();
        if cluster.rules.gated() {
            self.relist(cluster, Watch::States);
        }
        self.index.reset_gate();
        self.index.adopt_watermark(cluster.watermark.clone());
        self.index.touch_all();
        self.leads = true;
    }

    /// Whether no watch lags and no key waits to try again.
    pub fn is_unhindered(&self) -> bool {
        !self.lagging.contains(&true) && self.backing_off.is_empty()
    }

    pub fn step_down(&mut self) {
        self.leads = false;
        (self.runs, self.queue, self.timers, self.backing_off, self.pod_watches) = Default::default();
    }

    /// Sends one request or hears back from one. Returns whether there was anything to do.
    pub fn work(&mut self, cluster: &mut Cluster, send: impl FnOnce(&mut Cluster, &Run) -> Reply) -> bool {
        self.catch_up(cluster);
        self.begin_runs(cluster);
        let Some(mut run) = self.runs.pop_front() else { return self.index.is_dirty() };
        match run.reply.take() {
            None => {
                let reply = send(cluster, &run);
                if matches!(reply, Reply::Pods(_)) {
                    self.pod_watches.insert(run.case.key.clone(), cluster.version);
                }
                self.runs.push_back(Run { reply: Some(reply), ..run });
            }
            Some(reply) => self.hear(run, reply, cluster),
        }
        true
    }

    fn begin_runs(&mut self, cluster: &Cluster) {
        let due = self.timers.extract_if(.., |_, time| *time <= cluster.now).map(|(key, _)| key);
        let due = due.inspect(|key| _ = self.backing_off.remove(key));
        let pods_changed = |key: &Key, listed: &mut Version| cluster.apps[cluster.app_of(key)].pods_version > *listed;
        let woken = self.pod_watches.extract_if(.., pods_changed).map(|(key, _)| key);
        self.queue.extend(self.index.take_dirty().into_iter().chain(due).chain(woken));
        for key in std::mem::take(&mut self.queue) {
            if self.runs.iter().any(|run| run.case.key == key) {
                self.queue.extend((!self.queue.contains(&key)).then_some(key));
            } else if !self.backing_off.contains(&key) {
                self.pod_watches.remove(&key);
                self.decide(self.index.case(&key), 0, cluster);
            }
        }
    }

    fn ask(&mut self, case: Case, decision: Decision, steps: usize, cluster: &Cluster) {
        self.runs.push_back(Run { case, decision, decided_at: cluster.now, reply: None, steps });
    }

    fn decide(&mut self, mut case: Case, steps: usize, cluster: &Cluster) {
        let decision = decide(&case, cluster.now, &cluster.random_id());
        match &decision.step {
            _ if steps >= MOST_STEPS => self.back_off(&case, cluster),
            step if self.unsure.contains(&case.key) && *step != Step::Act(Action::Resume) => {
                self.ask(case, Step::ReadState.into(), steps + 1, cluster);
            }
            Step::Rest(_) if case.learned.setback.is_some() => self.back_off(&case, cluster),
            Step::Rest(wake) => self.end(&case, *wake),
            Step::Ask(claim) => {
                case.learned.admission = Some(self.index.admit(&case.key, claim));
                self.decide(case, steps + 1, cluster);
            }
            _ => self.ask(case, decision, steps + 1, cluster),
        }
    }

    fn back_off(&mut self, case: &Case, cluster: &Cluster) {
        let pause_ends = pause::deadline(case, cluster.now).filter(|deadline| *deadline > cluster.now);
        self.backing_off.insert(case.key.clone());
        self.end(case, pause_ends.into_iter().chain([cluster.now + BACKOFF]).min());
    }

    fn end(&mut self, case: &Case, wake: Option<Timestamp>) {
        self.timers.remove(&case.key);
        self.timers.extend(wake.map(|time| (case.key.clone(), time)));
        // An intent that may be stored keeps its place.
        if !self.unsure.contains(&case.key) {
            self.index.leave_gate(&case.key, case.learned.admission == Some(Admission::Queued));
        }
    }

    fn hear(&mut self, run: Run, reply: Reply, cluster: &Cluster) {
        let Run { mut case, decision: Decision { step, .. }, steps, .. } = run;
        match (reply, step) {
            (Reply::State(state), _) => {
                match (&state, &case.state) {
                    (Some(state), _) => self.index.offer(Object::State(state.clone())),
                    (None, Some(gone)) => self.index.retract(&Object::State(gone.clone())),
                    (None, None) => {}
                }
                self.unsure.remove(&case.key);
                case.learn_state(state);
            }
            (Reply::Workload(found), _) => {
                for (found, known) in found.into_iter().zip([&case.subject.workload, &case.subject.stand_in]) {
                    match (found, known) {
                        (Some(found), _) => self.index.offer(Object::Workload(found)),
                        (None, Some(gone)) => self.index.retract(&Object::Workload(gone.clone())),
                        (None, None) => {}
                    }
                }
                self.index.read_policies();
                case.learn_workload(self.index.case(&case.key));
            }
            (Reply::Patched(after), Step::Act(action)) => {
                self.index.patched(case.subject.workload.as_ref().unwrap(), after);
                self.index.read_policies();
                if matches!(action, Action::Mark { .. }) {
                    return self.end(&case, Some(cluster.now));
                }
                case.learn_workload(self.index.case(&case.key));
                case.learned.done = Some(action);
            }
            (Reply::SourcesBehind(behind), _) => case.learned.sources_behind = Some(behind),
            (Reply::Version(latest), Step::ReadVersion(kind)) => _ = case.learned.latest_versions.insert(kind, latest),
            (Reply::Pods(pods), _) => case.learned.pods = Some(pods),
            (Reply::Conflict, Step::Act(_)) => return self.ask(case, Step::ReadWorkload.into(), steps, cluster),
            (Reply::Conflict, _) => return self.ask(case, Step::ReadState.into(), steps, cluster),
            (Reply::Done | Reply::Needless, Step::Act(action)) => {
                use Action::{CreateStandIn, DeleteJob, DeleteStandIn, RestoreJob};
                let on_job = matches!(action, CreateStandIn | DeleteJob | RestoreJob | DeleteStandIn);
                case.learned.done = Some(action);
                if on_job {
                    return self.ask(case, Step::ReadWorkload.into(), steps, cluster);
                }
            }
            (failure, Step::Act(_) | Step::ReadPods) => {
                let obstacle = Obstacle { reason: Reason::ReloadFail, message: format!("{failure:?}") };
                case.learn_setback(Setback { obstacle, refused: matches!(failure, Reply::Refused) });
            }
            (_, step) => {
                if !matches!(step, Step::ReadWorkload | Step::CheckSources | Step::ReadVersion(_)) {
                    self.unsure.insert(case.key.clone());
                }
                return self.back_off(&case, cluster);
            }
        }
        self.decide(case, steps, cluster);
    }
}
