//! The border between the model and the operator's types: how objects are projected, and how requests are answered.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc};

use jiff::SignedDuration;
use reloader_api::SourceKind;
use reloader_core::{
    config::{OperatorConfig, Strategy},
    digest::DigestKey,
    index::{self, Feed, Resource},
    job,
    kind::{Family, Kind},
    marker,
    object::{DecodeError, Meta},
    pods::{self, Pods},
    snapshot::Snapshot,
    source::{Source, SourceKey},
    state::{Key, State},
    step::{Action, Step},
    workload::Workload,
};
use serde_json::{Value, json};

use super::{self as model, Cluster, NAMESPACE, OPERATOR, Object, PAUSED_AT, SOURCES, Version, Write, whole_seconds};
use crate::history::{self, Watch};

#[derive(Debug)]
pub enum Reply {
    State(Option<Arc<State>>),
    /// The workload and its stand-in.
    Workload([Option<Arc<Workload>>; 2]),
    Patched(Arc<Workload>),
    SourcesBehind(bool),
    Version(Version),
    /// A Job or a stand-in was created.
    Created(Arc<Workload>),
    Pods(Pods),
    Done,
    /// It succeeded and changed nothing.
    Needless,
    Conflict,
    Refused,
    TimedOut,
}

/// The operator's API client. The replicas share one for as long as they have the same digest key, so that each
/// version of an object is projected only once.
pub struct Client {
    pub operator_config: Arc<OperatorConfig>,
    kind: Arc<Kind>,
    keys: Vec<Key>,
    pub digest_key: Arc<DigestKey>,
    projected: RefCell<BTreeMap<Version, index::Object>>,
}

impl Client {
    pub fn new(cluster: &Cluster) -> Rc<Self> {
        let family = match cluster.kind {
            history::Kind::Deployment => Family::Deployment,
            history::Kind::CronJob => Family::CronJob,
            history::Kind::Job => Family::Job,
        };
        let kind = Arc::new(Kind::known().find(|kind| kind.family == family).unwrap());
        let flags = cluster.flags;
        let mut operator_config = OperatorConfig {
            strategy: if flags.annotation_markers { Strategy::Annotations } else { Strategy::EnvVars },
            debounce: SignedDuration::from_secs(flags.debounce_seconds),
            rollout_timeout: SignedDuration::from_secs(flags.rollout_timeout_seconds),
            reload_on_create: flags.reload_on_create,
            reload_on_delete: flags.reload_on_delete,
            webhook: flags.webhook,
            max_concurrent_rollouts: flags.max_concurrent_rollouts,
            halt_after_failures: flags.halt_after_failures,
            ..OperatorConfig::default()
        };
        operator_config.scope.kinds = vec![kind.clone()];
        Rc::new(Self {
            operator_config: Arc::new(operator_config),
            keys: cluster.apps.iter().map(|app| Key::of(&kind, NAMESPACE, &app.name)).collect(),
            kind,
            digest_key: Arc::new(DigestKey::new(&cluster.key_version.to_be_bytes().repeat(4)).unwrap()),
            projected: RefCell::default(),
        })
    }

    pub fn app_of(&self, key: &Key) -> usize {
        self.keys.iter().position(|known| known == key).unwrap()
    }

    pub fn feed(&self, watch: Watch) -> Feed {
        let resource = match watch {
            Watch::ConfigMaps => Resource::Sources(SourceKind::ConfigMap),
            Watch::Secrets => Resource::Sources(SourceKind::Secret),
            Watch::Workloads => Resource::Workloads(self.kind.clone()),
            Watch::States => Resource::States,
        };
        Feed { resource, namespace: None }
    }

    pub fn project(&self, object: &Object) -> index::Object {
        self.projected.borrow_mut().entry(object.version()).or_insert_with(|| self.parse(object)).clone()
    }

    fn parse(&self, object: &Object) -> index::Object {
        match object {
            Object::Source(source) => {
                let source =
                    Source::parse(source.kind, &bytes(&source.json), &self.operator_config, Some(&self.digest_key));
                index::Object::Source(Arc::new(source.unwrap()))
            }
            Object::Workload(workload) => {
                let workload = Workload::parse(&self.kind, &bytes(&workload.json), &self.operator_config.annotations);
                index::Object::Workload(Arc::new(workload.unwrap()))
            }
            // States are written so often that taking them through JSON would double the time of a run.
            Object::State(state) => {
                let Key { namespace, name } = self.keys[state.app].clone();
                index::Object::State(Arc::new(State {
                    meta: Meta { namespace, name, uid: state.uid.clone(), version: state.version, ..Meta::default() },
                    generation: state.generation,
                    owner: Some(state.owner.clone()),
                    spec: Some(state.spec.clone()),
                    status: state.status.clone(),
                    ..State::default()
                }))
            }
        }
    }

    fn workload(&self, stored: &Option<Rc<model::Workload>>) -> Option<Arc<Workload>> {
        let index::Object::Workload(workload) = self.project(&Object::Workload(stored.clone()?)) else {
            unreachable!()
        };
        Some(workload)
    }

    fn state(&self, stored: &Option<Rc<model::State>>) -> Option<Arc<State>> {
        let index::Object::State(state) = self.project(&Object::State(stored.clone()?)) else { unreachable!() };
        Some(state)
    }

    /// Makes the request. Returns the reply, and the write if one took effect.
    pub fn send(&self, cluster: &mut Cluster, snapshot: &Snapshot, step: &Step) -> (Reply, Option<Write>) {
        let number = self.app_of(&snapshot.key);
        let app = &cluster.apps[number];
        let reply = match step {
            Step::ReadState => Reply::State(self.state(&app.state)),
            Step::ReadWorkload => Reply::Workload([self.workload(&app.live), self.workload(&app.stand_in)]),
            Step::CheckSources => Reply::SourcesBehind(self.is_behind(cluster, snapshot)),
            Step::ReadVersion(_) => Reply::Version(cluster.version),
            Step::ReadPods => {
                Reply::Pods(Pods { at: whole_seconds(cluster.now), live: app.pods.iter().map(project_pod).collect() })
            }
            Step::Act(_) if app.refusing => Reply::Refused,
            Step::Act(action) => return self.act(cluster, snapshot, action).unwrap_or((Reply::Conflict, None)),
            _ => return self.write_state(cluster, snapshot, step),
        };
        (reply, None)
    }

    fn write_state(&self, cluster: &mut Cluster, snapshot: &Snapshot, step: &Step) -> (Reply, Option<Write>) {
        let number = self.app_of(&snapshot.key);
        let stored_version = cluster.apps[number].state.as_ref().map(|state| state.version);
        if stored_version != snapshot.state.as_ref().map(|state| state.meta.version) {
            return (Reply::Conflict, None);
        }
        let write = match step {
            Step::CreateState(_) if cluster.quota_is_full => return (Reply::Refused, Some(Write::RefusedState)),
            Step::CreateState(wanted) | Step::WriteSpec(wanted) => {
                cluster.write_state(number, |state| {
                    state.spec = wanted.spec.clone();
                    state.owner = wanted.owner_uid.clone();
                });
                Write::Spec
            }
            Step::WriteStatus(status) => {
                cluster.write_state(number, |state| state.status = Some((**status).clone()));
                Write::Status
            }
            _ => {
                cluster.delete_state(number);
                Write::DeleteState
            }
        };
        (Reply::State(self.state(&cluster.apps[number].state)), Some(write))
    }

    fn is_behind(&self, cluster: &Cluster, snapshot: &Snapshot) -> bool {
        SOURCES.iter().zip(&cluster.sources).any(|((kind, name), source)| {
            let key = SourceKey::new(*kind, *name);
            let live = match source.stored.clone().map(|stored| self.project(&Object::Source(stored))) {
                Some(index::Object::Source(live)) => Some(live),
                _ => None,
            };
            let known = snapshot.sources.present.get(&key);
            snapshot.subject.config.as_ref().unwrap().selection.considers(&key)
                && known.map(|it| &it.content) != live.as_ref().map(|it| &it.content)
        })
    }

    /// `None` if a precondition fails.
    fn act(&self, cluster: &mut Cluster, snapshot: &Snapshot, action: &Action) -> Option<(Reply, Option<Write>)> {
        let number = self.app_of(&snapshot.key);
        let app = &cluster.apps[number];
        let known = &snapshot.subject;
        let id = snapshot.status().and_then(|status| Some(status.reload.as_ref()?.id.clone()));
        let reload = |action| Write::Reload { action, id };
        let write = match action {
            Action::Mark { marker, paused_at } => {
                let pause = paused_at.as_deref().map(|time| (PAUSED_AT, time));
                cluster.patch(number, &marker::patch(known.workload.as_ref()?, marker, pause))?;
                let patched = self.workload(&cluster.apps[number].live)?;
                return Some((Reply::Patched(patched), Some(reload(model::Action::Patch))));
            }
            Action::Resume => {
                cluster.patch(number, &marker::resume_patch(known.workload.as_ref()?, PAUSED_AT))?;
                return Some((Reply::Patched(self.workload(&cluster.apps[number].live)?), Some(Write::Resume)));
            }
            Action::Evict(pod) => {
                let Some(position) = app.pods.iter().position(|it| it.born == pod.version) else {
                    return Some((Reply::Needless, None));
                };
                cluster.remove_pod(number, position);
                reload(model::Action::Evict(pod.version))
            }
            Action::RunJob(name) if app.runs.contains(name) => return Some((Reply::Needless, None)),
            Action::RunJob(name) => {
                same(&app.live, &known.workload)?;
                cluster.apps[number].runs.push(name.clone());
                cluster.run_once(number);
                reload(model::Action::RunJob)
            }
            Action::CreateStandIn if app.stand_in.is_some() => return None,
            Action::CreateStandIn => {
                let stand_in = job::stand_in(&bytes(&same(&app.live, &known.workload)?.json), Some(&self.digest_key));
                cluster.add_stand_in(number, OPERATOR, to_json(stand_in));
                let created = self.workload(&cluster.apps[number].stand_in)?;
                return Some((Reply::Created(created), Some(Write::CreateStandIn)));
            }
            Action::DeleteJob => {
                if app.live.as_ref()?.version != known.workload.as_ref()?.meta.version {
                    return None;
                }
                let now = json!(whole_seconds(cluster.now));
                cluster.update(number, OPERATOR, |job| job["metadata"]["deletionTimestamp"] = now);
                reload(model::Action::DeleteJob)
            }
            Action::RestoreJob if app.live.is_some() => return None,
            Action::RestoreJob => {
                let job = job::restored(&bytes(&same(&app.stand_in, &known.stand_in)?.json));
                cluster.add_workload(number, OPERATOR, to_json(job));
                let created = self.workload(&cluster.apps[number].live)?;
                return Some((Reply::Created(created), Some(Write::RestoreJob)));
            }
            Action::DeleteStandIn => {
                same(&app.stand_in, &known.stand_in)?;
                cluster.delete_stand_in(number);
                Write::DeleteStandIn
            }
            Action::Deliver { .. } if same(&app.live, &known.workload).is_none() => {
                return Some((Reply::Needless, None));
            }
            Action::Deliver { .. } => {
                cluster.run_once(number);
                reload(model::Action::CallWebhook)
            }
        };
        Some((Reply::Done, Some(write)))
    }
}

/// The stored object, if it is the one that `known` is a version of.
fn same<'a>(stored: &'a Option<Rc<model::Workload>>, known: &Option<Arc<Workload>>) -> Option<&'a model::Workload> {
    stored.as_deref().filter(|stored| stored.uid == known.as_ref().unwrap().meta.uid)
}

fn bytes(json: &Value) -> Vec<u8> {
    serde_json::to_vec(json).unwrap()
}

fn to_json(job: Result<job::Manifest, DecodeError>) -> Value {
    serde_json::from_slice(&job.unwrap()).unwrap()
}

fn project_pod(pod: &model::Pod) -> pods::Pod {
    let name = format!("pod-{}", pod.born);
    let created = whole_seconds(pod.created);
    pods::Pod {
        meta: Meta { uid: name.clone(), name, version: pod.born, created, ..Meta::default() },
        ready_since: pod.ready_since.map(whole_seconds),
        failure: pod.crashes().then(|| "CrashLoopBackOff".to_owned()),
    }
}
