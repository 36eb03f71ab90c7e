//! How the API server answers the operator's steps.

use std::sync::Arc;

use reloader_core::{
    FIELD_MANAGER,
    case::Case,
    duration::floor,
    job, marker,
    object::{DecodeError, Meta},
    pods::{self, Pods},
    source::SourceKey,
    state::State,
    step::{Action, Step},
    workload::Workload,
};
use serde_json::{Value, json};

use super::{
    Cluster, Pod, SOURCES,
    app::{PAUSED_AT, Stored},
    patch,
};

#[derive(Debug)]
pub enum Reply {
    State(Option<Arc<State>>),
    /// The workload and its stand-in.
    Workload([Option<Arc<Workload>>; 2]),
    Patched(Arc<Workload>),
    SourcesBehind(bool),
    Version(u64),
    Pods(Pods),
    Done,
    /// It succeeded and changed nothing.
    Needless,
    Conflict,
    Refused,
    TimedOut,
}

impl Reply {
    pub fn took_effect(&self) -> bool {
        matches!(self, Self::State(_) | Self::Patched(_) | Self::Done)
    }
}

/// The stored object, if it is the one that `known` is a version of.
fn same<'a>(stored: &'a Option<Stored>, known: &Option<Arc<Workload>>) -> Option<&'a Stored> {
    stored.as_ref().filter(|stored| stored.view.meta.uid == known.as_ref().unwrap().meta.uid)
}

impl Cluster {
    pub fn serve(&mut self, case: &Case, step: &Step) -> Reply {
        let number = self.app_of(&case.key);
        let (app, stored) = (&self.apps[number], self.state(number).cloned());
        match step {
            Step::ReadState => return Reply::State(stored),
            Step::ReadWorkload => {
                return Reply::Workload([&app.live, &app.stand_in].map(|it| it.as_ref().map(|it| it.view.clone())));
            }
            Step::CheckSources => return Reply::SourcesBehind(self.is_ahead_of(case)),
            Step::ReadVersion(_) => return Reply::Version(self.version),
            Step::ReadPods => {
                return Reply::Pods(Pods { at: floor(self.now), live: app.pods.iter().map(project).collect() });
            }
            Step::Act(_) if app.refusing => return Reply::Refused,
            Step::Act(action) => return self.act(number, case, action).unwrap_or(Reply::Conflict),
            _ if stored.as_ref().map(|it| &it.meta) != case.state.as_ref().map(|it| &it.meta) => {
                return Reply::Conflict;
            }
            _ => {}
        }
        let (namespace, name) = (case.key.namespace.clone(), case.key.name.clone());
        let meta = Meta { namespace, name, uid: format!("state-{}", self.version), ..Meta::default() };
        let mut state = stored.map_or(State { meta, ..State::default() }, Arc::unwrap_or_clone);
        match step {
            Step::CreateState(wanted) | Step::WriteSpec(wanted) => {
                state.generation += i64::from(state.spec.as_ref() != Some(&wanted.spec));
                (state.spec, state.owner) = (Some(wanted.spec.clone()), Some(wanted.owner_uid.clone()));
            }
            Step::WriteStatus(status) => state.status = Some((**status).clone()),
            _ => {
                self.delete_state(number);
                return Reply::State(None);
            }
        }
        Reply::State(Some(self.put_state(state)))
    }

    fn is_ahead_of(&self, case: &Case) -> bool {
        SOURCES.iter().zip(&self.sources).any(|((kind, name), slot)| {
            let key = SourceKey::new(*kind, *name);
            let known = case.sources.present.get(&key).map(|it| &it.content);
            case.subject.policy.as_ref().unwrap().selection.considers(&key)
                && known != slot.view.as_ref().map(|it| &it.content)
        })
    }

    /// `None` if a precondition fails.
    fn act(&mut self, number: usize, case: &Case, action: &Action) -> Option<Reply> {
        let (app, known) = (&self.apps[number], &case.subject);
        match action {
            Action::Mark { marker, paused_at } => {
                let pause = paused_at.as_deref().map(|time| (PAUSED_AT, time));
                return self.patch(number, &marker::patch(known.workload.as_ref()?, marker, pause));
            }
            Action::Resume => return self.patch(number, &marker::resume_patch(known.workload.as_ref()?, PAUSED_AT)),
            Action::Evict(pod) => match app.pods.iter().position(|it| it.born == pod.version) {
                Some(position) => self.remove_pod(number, position),
                None => return Some(Reply::Needless),
            },
            Action::RunJob(name) if app.runs.contains(name) => return Some(Reply::Needless),
            Action::RunJob(name) => {
                same(&app.live, &known.workload)?;
                self.apps[number].runs.push(name.clone());
                self.run_once(number);
            }
            Action::CreateStandIn => {
                let original = same(&app.live, &known.workload).filter(|_| app.stand_in.is_none())?;
                self.add_workload(
                    number,
                    FIELD_MANAGER,
                    as_json(job::stand_in(original.json.to_string().as_bytes(), Some(&self.digest_key))),
                );
            }
            Action::DeleteJob => {
                let version = known.workload.as_ref()?.meta.version;
                app.live.as_ref().filter(|live| live.view.meta.version == version)?;
                let now = json!(floor(self.now));
                self.update(number, FIELD_MANAGER, |job| job["metadata"]["deletionTimestamp"] = now);
            }
            Action::RestoreJob => {
                let stand_in = same(&app.stand_in, &known.stand_in).filter(|_| app.live.is_none())?;
                self.add_workload(number, FIELD_MANAGER, as_json(job::restored(stand_in.json.to_string().as_bytes())));
            }
            Action::DeleteStandIn => {
                same(&app.stand_in, &known.stand_in)?;
                let gone = self.apps[number].stand_in.take();
                self.publish_deletion(gone);
            }
            Action::Deliver { .. } if same(&app.live, &known.workload).is_none() => return Some(Reply::Needless),
            Action::Deliver { .. } => self.run_once(number),
        }
        Some(Reply::Done)
    }

    fn patch(&mut self, number: usize, operations: &Value) -> Option<Reply> {
        let old = &self.apps[number].live.as_ref()?.json;
        let mut new = old.clone();
        let (conditions, changes) = operations.as_array().unwrap().split_at(2);
        patch::apply(&mut new, &conditions.into());
        if new != *old {
            return None;
        }
        self.update(number, FIELD_MANAGER, |object| patch::apply(object, &changes.into()));
        Some(Reply::Patched(self.apps[number].live.as_ref()?.view.clone()))
    }
}

fn as_json(job: Result<job::Manifest, DecodeError>) -> Value {
    serde_json::from_slice(&job.unwrap().to_json()).unwrap()
}

fn project(pod: &Pod) -> pods::Pod {
    let name = format!("pod-{}", pod.born);
    pods::Pod {
        meta: Meta { uid: name.clone(), name, version: pod.born, created: floor(pod.created), ..Meta::default() },
        ready_since: pod.ready_since.map(floor),
        failure: pod.crashes().then(|| "CrashLoopBackOff".to_owned()),
    }
}
