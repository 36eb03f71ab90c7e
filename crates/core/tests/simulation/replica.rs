//! One replica of the operator: the real index and the real `decide`, in a run loop like the binary's.
//!
//! Sending a request and hearing back are separate moves, so anything can happen between a decision and its effect,
//! and between the effect and the reply.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Install, Obstacle, Reason};
use reloader_core::{
    decide::{decide, pause},
    index::{Index, Object},
    marker,
    snapshot::{ActionError, Snapshot},
    state::Key,
    step::{Action, SlotDecision, Step},
};

use crate::{
    cluster::{
        Cluster, Sender, Verb, Version, Watches, Write,
        requests::{Client, Reply},
        whole_seconds,
    },
    history::{Fault, WATCHES, Watch},
};

const MAX_STEPS: usize = 40;
const BACKOFF: SignedDuration = SignedDuration::from_secs(4);

pub struct Replica {
    /// Tells it from every other process.
    pub process: usize,
    pub installed: Version,
    pub leads: bool,
    pub watches: Watches,
    client: Rc<Client>,
    index: Index,
    /// When each key wants to run again.
    timers: BTreeMap<Key, Timestamp>,
    runs: VecDeque<InFlight>,
    queue: Vec<Key>,
    /// Keys that wait for their timer, whatever happens meanwhile.
    backing_off: BTreeSet<Key>,
    /// Keys whose last write of the state may or may not have happened.
    unsure: BTreeSet<Key>,
    /// The version at which each key last listed its pods.
    pod_watches: BTreeMap<Key, Version>,
}

/// The work on one key, from a snapshot to a rest.
struct Run {
    snapshot: Snapshot,
    sender: Sender,
    steps: usize,
}

/// A run that has a request to make, or waits for the reply.
struct InFlight {
    run: Run,
    step: Step,
    reply: Option<Reply>,
}

/// A request that was sent, in the model's terms.
pub struct Sent {
    pub sender: Sender,
    pub write: Option<Write>,
    /// The request and its fate in a few words, if they were asked for.
    pub description: Option<String>,
}

impl Replica {
    pub fn start(cluster: &Cluster, client: &Rc<Client>, process: usize) -> Self {
        let install = Install { name: cluster.install(), started_at: cluster.now };
        let mut replica = Self {
            process,
            installed: cluster.installed,
            leads: false,
            watches: Watches::default(),
            client: client.clone(),
            index: Index::new(client.operator_config.clone(), Arc::new(install)),
            timers: BTreeMap::new(),
            runs: VecDeque::new(),
            queue: Vec::new(),
            backing_off: BTreeSet::new(),
            unsure: BTreeSet::new(),
            pod_watches: BTreeMap::new(),
        };
        replica.index.set_digest_key(client.digest_key.clone());
        for watch in WATCHES {
            replica.relist(cluster, watch);
        }
        replica
    }

    pub fn relist(&mut self, cluster: &Cluster, watch: Watch) {
        let feed = self.client.feed(watch);
        let objects = self.watches.list(cluster, watch).iter().map(|object| self.client.project(object)).collect();
        self.index.listed(&feed, objects, cluster.version);
        self.index.read_configs();
        self.index.heard(&feed, whole_seconds(cluster.now));
    }

    /// Takes in the watch's next event. Returns whether there was one.
    pub fn receive(&mut self, cluster: &Cluster, watch: Watch) -> bool {
        let Some((verb, object)) = self.watches.next_event(cluster, watch) else { return false };
        let feed = self.client.feed(watch);
        let object = self.client.project(object);
        match verb {
            Verb::Deleted => self.index.deleted(&feed, &object),
            _ => self.index.applied(&feed, object, *verb == Verb::Added),
        }
        self.index.read_configs();
        true
    }

    pub fn catch_up(&mut self, cluster: &Cluster) {
        for watch in WATCHES {
            while !self.watches.lags(watch) && self.receive(cluster, watch) {}
        }
    }

    pub fn receive_bookmarks(&mut self, cluster: &Cluster) {
        self.catch_up(cluster);
        for watch in WATCHES {
            if !self.watches.lags(watch) {
                let feed = self.client.feed(watch);
                self.index.bookmark(&feed, cluster.version);
                self.index.heard(&feed, whole_seconds(cluster.now));
                self.watches.delivered[watch] = cluster.version;
            }
        }
    }

    pub fn elect(&mut self, cluster: &Cluster) {
        self.step_down();
        if self.client.operator_config.gated() {
            self.relist(cluster, Watch::States);
        }
        self.index.reset_gate();
        self.index.adopt_watermark(cluster.watermark.clone().map(|json| serde_json::from_value(json).unwrap()));
        self.index.touch_all();
        self.leads = true;
    }

    pub fn renew_lease(&mut self, cluster: &mut Cluster) {
        cluster.watermark = self.index.advance_watermark().map(|watermark| serde_json::to_value(watermark).unwrap());
    }

    pub fn step_down(&mut self) {
        self.leads = false;
        self.runs.clear();
        self.queue.clear();
        self.timers.clear();
        self.backing_off.clear();
        self.pod_watches.clear();
    }

    /// Whether some work has failed, and waits to be tried again.
    pub fn is_backing_off(&self) -> bool {
        !self.backing_off.is_empty()
    }

    /// Whether it has heard back from every request.
    pub fn is_idle(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.values().min().copied()
    }

    /// Takes in what the watches deliver, and decides. Returns whether there is a move to make.
    pub fn prepare(&mut self, cluster: &Cluster) -> bool {
        self.catch_up(cluster);
        self.begin_runs(cluster);
        !self.runs.is_empty() || self.index.is_dirty()
    }

    /// The workload for which the next move sends a request. `None` if that move is to hear a reply.
    pub fn next_request(&self) -> Option<usize> {
        let next = self.runs.front().filter(|next| next.reply.is_none())?;
        Some(self.client.app_of(&next.run.snapshot.key))
    }

    pub fn send(&mut self, cluster: &mut Cluster, fault: Option<Fault>, describe: bool) -> Sent {
        let InFlight { run, step, .. } = self.runs.pop_front().unwrap();
        let (mut reply, write) = match fault {
            Some(Fault::Dropped) => (Reply::TimedOut, None),
            _ => self.client.send(cluster, &run.snapshot, &step),
        };
        let description = describe.then(|| description(&step, &reply));
        if fault.is_some() {
            reply = Reply::TimedOut;
        }
        if matches!(reply, Reply::Pods(_)) {
            self.pod_watches.insert(run.snapshot.key.clone(), cluster.version);
        }
        let sent = Sent { sender: run.sender, write, description };
        self.runs.push_back(InFlight { run, step, reply: Some(reply) });
        sent
    }

    pub fn hear_reply(&mut self, cluster: &Cluster) {
        if let Some(InFlight { run, step, reply }) = self.runs.pop_front() {
            self.hear(run, step, reply.unwrap(), cluster);
        }
    }

    fn begin_runs(&mut self, cluster: &Cluster) {
        let due = self.timers.extract_if(.., |_, time| *time <= cluster.now).map(|(key, _)| key);
        let due = due.inspect(|key| _ = self.backing_off.remove(key));
        let pods_changed =
            |key: &Key, listed: &mut Version| cluster.apps[self.client.app_of(key)].pods_version > *listed;
        let woken = self.pod_watches.extract_if(.., pods_changed).map(|(key, _)| key);
        self.queue.extend(self.index.take_dirty().into_iter().chain(due).chain(woken));
        for key in std::mem::take(&mut self.queue) {
            if self.runs.iter().any(|other| other.run.snapshot.key == key) {
                if !self.queue.contains(&key) {
                    self.queue.push(key);
                }
            } else if !self.backing_off.contains(&key) {
                self.pod_watches.remove(&key);
                let sender = Sender::new(self.process, &self.watches, cluster);
                self.decide(Run { snapshot: self.index.snapshot(&key), sender, steps: 0 }, cluster);
            }
        }
    }

    fn ask(&mut self, mut run: Run, step: Step, cluster: &Cluster) {
        run.sender.note_decision(&self.watches, cluster);
        self.runs.push_back(InFlight { run, step, reply: None });
    }

    fn decide(&mut self, mut run: Run, cluster: &Cluster) {
        let snapshot = &mut run.snapshot;
        let step = decide(snapshot, cluster.now, &cluster.random_id()).step;
        run.steps += 1;
        match step {
            _ if run.steps > MAX_STEPS => self.back_off(snapshot, cluster),
            _ if self.unsure.contains(&snapshot.key) && step != Step::Act(Action::Resume) => {
                self.ask(run, Step::ReadState, cluster);
            }
            Step::Rest(_) if snapshot.run.action_error.is_some() => self.back_off(snapshot, cluster),
            Step::Rest(wake) => self.end(snapshot, wake),
            Step::Ask(slot_request) => {
                snapshot.run.slot_decision = Some(self.index.admit(&snapshot.key, &slot_request));
                self.decide(run, cluster);
            }
            _ => self.ask(run, step, cluster),
        }
    }

    fn back_off(&mut self, snapshot: &Snapshot, cluster: &Cluster) {
        let pause_ends = pause::deadline(snapshot, cluster.now).filter(|deadline| *deadline > cluster.now);
        self.backing_off.insert(snapshot.key.clone());
        self.end(snapshot, pause_ends.into_iter().chain([cluster.now + BACKOFF]).min());
    }

    fn end(&mut self, snapshot: &Snapshot, wake: Option<Timestamp>) {
        self.timers.remove(&snapshot.key);
        self.timers.extend(wake.map(|time| (snapshot.key.clone(), time)));
        // An intent that may be stored keeps its slot.
        if !self.unsure.contains(&snapshot.key) {
            self.index.leave_gate(&snapshot.key, snapshot.run.slot_decision == Some(SlotDecision::Queued));
        }
    }

    fn hear(&mut self, mut run: Run, step: Step, reply: Reply, cluster: &Cluster) {
        let snapshot = &mut run.snapshot;
        match (reply, step) {
            (Reply::State(state), _) => {
                match (&state, &snapshot.state) {
                    (Some(state), _) => self.index.offer(Object::State(state.clone())),
                    (None, Some(gone)) => self.index.retract(&Object::State(gone.clone())),
                    (None, None) => {}
                }
                self.unsure.remove(&snapshot.key);
                snapshot.learn_state(state);
            }
            (Reply::Workload(found), _) => {
                for (found, known) in found.into_iter().zip([&snapshot.subject.workload, &snapshot.subject.stand_in]) {
                    match (found, known) {
                        (Some(found), _) => self.index.offer(Object::Workload(found)),
                        (None, Some(gone)) => self.index.retract(&Object::Workload(gone.clone())),
                        (None, None) => {}
                    }
                }
                self.index.read_configs();
                snapshot.learn_workload(self.index.snapshot(&snapshot.key));
            }
            (Reply::Patched(after), Step::Act(action)) => {
                self.index.patched(snapshot.subject.workload.as_ref().unwrap(), after.clone());
                self.index.read_configs();
                if matches!(&action, Action::Mark { marker, .. } if marker::is_on(&after, marker)) {
                    return self.end(snapshot, Some(cluster.now));
                }
                snapshot.learn_workload(self.index.snapshot(&snapshot.key));
                snapshot.run.done = Some(action);
            }
            (Reply::SourcesBehind(behind), _) => snapshot.run.sources_behind = Some(behind),
            (Reply::Version(latest), Step::ReadVersion(kind)) => _ = snapshot.run.latest_versions.insert(kind, latest),
            (Reply::Created(job), Step::Act(action)) => {
                if action == Action::CreateStandIn {
                    self.index.created_stand_in(job);
                } else {
                    self.index.offer(Object::Workload(job));
                }
                self.index.read_configs();
                snapshot.run.done = Some(action);
                return self.ask(run, Step::ReadWorkload, cluster);
            }
            (Reply::Pods(pods), _) => snapshot.run.pods = Some(pods),
            (Reply::Conflict, Step::Act(_)) => return self.ask(run, Step::ReadWorkload, cluster),
            (Reply::Conflict, _) => return self.ask(run, Step::ReadState, cluster),
            (Reply::Done | Reply::Needless, Step::Act(action)) => {
                let on_job = matches!(action, Action::DeleteJob | Action::DeleteStandIn);
                snapshot.run.done = Some(action);
                if on_job {
                    return self.ask(run, Step::ReadWorkload, cluster);
                }
            }
            (failure, Step::Act(_) | Step::ReadPods) => {
                let obstacle = Obstacle { reason: Reason::ReloadFail, message: format!("{failure:?}") };
                snapshot.learn_setback(ActionError { obstacle, refused: matches!(failure, Reply::Refused) });
            }
            (_, step) => {
                if !matches!(step, Step::ReadWorkload | Step::CheckSources | Step::ReadVersion(_)) {
                    self.unsure.insert(snapshot.key.clone());
                }
                if snapshot.managed().is_some() && snapshot.status().is_none() {
                    self.index.note_refused_state(&snapshot.key.namespace, cluster.now);
                }
                return self.back_off(snapshot, cluster);
            }
        }
        self.decide(run, cluster);
    }
}

fn description(step: &Step, reply: &Reply) -> String {
    let name: String = format!("{step:?}").replace("Act(", "").chars().take_while(char::is_ascii_alphabetic).collect();
    match reply {
        Reply::Conflict | Reply::Refused | Reply::Needless => format!("{name} -> {reply:?}"),
        _ => name,
    }
}
