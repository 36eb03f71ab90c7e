//! A stand-in for the scheduler and the kubelet. It runs nothing: it binds pods to two nodes that exist only as
//! objects, notes what they would have read, reports them ready, and finishes their deletion.

mod record;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

pub use self::record::StartedPod;
pub(crate) use self::record::owner;
use crate::api::{Api, ApiError};
use crate::background::{self, Task};
use crate::endpoint::Endpoint;
use crate::manifest::{KEEP_RUNNING, ObjectRef, object};
use crate::watch::{Change, follow};

const NODES: [&str; 2] = ["node-a", "node-b"];

type Predicate<T> = Option<Box<dyn Fn(&T) -> bool + Send + Sync>>;

#[derive(Default)]
struct Policy {
    hold: bool,
    delay: Duration,
    never_ready: Predicate<StartedPod>,
    leave_alone: Predicate<Value>,
}

/// Steers the stand-in within one namespace, and holds its record.
#[derive(Clone, Default)]
pub struct PodControl {
    policy: watch::Sender<Policy>,
    started: Arc<Mutex<Vec<StartedPod>>>,
}

impl PodControl {
    /// Keeps pods that start from now on running but not ready, which freezes a rollout midway.
    pub fn hold(&self) {
        self.policy.send_modify(|policy| policy.hold = true);
    }

    /// Keeps pods unready for which `bad` is true, as an application does that cannot read its config.
    pub fn never_ready_if(&self, bad: impl Fn(&StartedPod) -> bool + Send + Sync + 'static) {
        self.policy.send_modify(|policy| policy.never_ready = Some(Box::new(bad)));
    }

    /// Undoes [`hold`](Self::hold) and [`never_ready_if`](Self::never_ready_if); the waiting pods become ready.
    pub fn release(&self) {
        self.policy.send_modify(|policy| {
            policy.hold = false;
            policy.never_ready = None;
        });
    }

    /// Makes pods that start from now on take this long to become ready.
    pub fn delay_readiness(&self, delay: Duration) {
        self.policy.send_modify(|policy| policy.delay = delay);
    }

    /// Neither starts nor removes the pods whose JSON `chosen` is true for. Whoever runs them instead can use
    /// [`bind`], [`report`] and [`finish_deletion`].
    pub fn leave_alone(&self, chosen: impl Fn(&Value) -> bool + Send + Sync + 'static) {
        self.policy.send_modify(|policy| policy.leave_alone = Some(Box::new(chosen)));
    }

    /// Every pod started in the namespace, gone or not, in order.
    pub fn started(&self) -> Vec<StartedPod> {
        self.started.lock().clone()
    }
}

type Namespaces = Arc<Mutex<HashMap<String, PodControl>>>;

#[derive(Default)]
pub(crate) struct Kubelet {
    namespaces: Namespaces,
    task: Mutex<Option<Task>>,
}

impl Kubelet {
    pub async fn register_nodes(api: &Api) {
        for name in NODES {
            let status = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
            api.create(object("v1", "Node", name).label("kubernetes.io/hostname", name).merge(status)).await;
        }
    }

    /// Starts it, or starts it again from a fresh list of pods.
    pub fn start(&self, endpoint: Endpoint, token: String) {
        let namespaces = self.namespaces.clone();
        *self.task.lock() = Some(background::spawn(async move {
            let api = Api::new(endpoint.client(Some(&token)), "default").as_manager("kubelet");
            let mut pods = Pods { api: api.clone(), namespaces, tasks: HashMap::new() };
            follow(api, "/api/v1/pods".into(), |change| pods.handle(change)).await;
        }));
    }

    pub fn control(&self, namespace: &str) -> PodControl {
        self.namespaces.lock().entry(namespace.into()).or_default().clone()
    }
}

/// One task a pod, by UID, and whether that task is the pod's deletion.
struct Pods {
    api: Api,
    namespaces: Namespaces,
    tasks: HashMap<String, (bool, Task)>,
}

impl Pods {
    fn handle(&mut self, change: Change) {
        match change {
            Change::Listed(pods) => pods.into_iter().for_each(|pod| self.sync_pod(pod)),
            Change::Written(pod) => self.sync_pod(pod),
            Change::Deleted(pod) => drop(self.tasks.remove(&pod["metadata"]["uid"].to_string())),
        }
    }

    fn sync_pod(&mut self, pod: Value) {
        let uid = pod["metadata"]["uid"].to_string();
        let deleting = pod["metadata"]["deletionTimestamp"].is_string();
        if self.tasks.get(&uid).is_some_and(|(was_deleting, _)| *was_deleting == deleting) {
            return;
        }
        let namespace = pod["metadata"]["namespace"].as_str().unwrap_or_default();
        let control = self.namespaces.lock().entry(namespace.into()).or_default().clone();
        if control.policy.borrow().leave_alone.as_ref().is_some_and(|chosen| chosen(&pod)) {
            return;
        }
        let api = self.api.in_namespace(namespace);
        let task = background::spawn(async move {
            if deleting {
                persist(|| finish_deletion(&api, &pod)).await;
            } else {
                run(&api, &pod, &control).await;
            }
        });
        self.tasks.insert(uid, (deleting, task));
    }
}

/// Takes a pod from pending to ready. `None` means that it went away first.
async fn run(api: &Api, pod: &Value, control: &PodControl) -> Option<()> {
    persist(|| bind(api, pod)).await?;
    let mut started = persist(|| StartedPod::read(api, pod)).await?;
    {
        let mut record = control.started.lock();
        started.order = record.len();
        // After a restart of the stand-in, a running pod keeps what it read.
        match record.iter().find(|earlier| earlier.uid == started.uid) {
            Some(earlier) => started = earlier.clone(),
            None => record.push(started.clone()),
        }
    }

    let may_be_ready = |policy: &Policy| !policy.hold && !policy.never_ready.as_ref().is_some_and(|bad| bad(&started));
    let (at_once, delay) = {
        let policy = control.policy.borrow();
        (may_be_ready(&policy) && policy.delay.is_zero(), policy.delay)
    };
    if !at_once {
        persist(|| report(api, pod, PodStatus::Unready)).await?;
        tokio::time::sleep(delay).await;
        control.policy.subscribe().wait_for(may_be_ready).await.ok()?;
    }
    let ends = pod["spec"]["restartPolicy"] != "Always" && pod["metadata"]["annotations"][KEEP_RUNNING].is_null();
    persist(|| report(api, pod, if ends { PodStatus::Succeeded } else { PodStatus::Ready })).await
}

/// Repeats a request through an outage of the API server. `None` means that the pod is gone or was replaced.
async fn persist<T, F: Future<Output = Result<T, ApiError>>>(request: impl Fn() -> F) -> Option<T> {
    loop {
        match request().await {
            Ok(value) => return Some(value),
            Err(error) if matches!(error.code, 404 | 409 | 422) => return None,
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn reference(pod: &Value) -> ObjectRef {
    ObjectRef { api_version: "v1".into(), kind: "Pod".into(), ..ObjectRef::of(pod) }
}

/// Puts a pod on a node, if it is on none. Only such a pod is deleted gracefully.
pub async fn bind(api: &Api, pod: &Value) -> Result<(), ApiError> {
    // This is how a DaemonSet says which node a pod is for.
    let wanted = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
        /nodeSelectorTerms/0/matchFields/0/values/0";
    let node = pod.pointer(wanted).and_then(Value::as_str).unwrap_or(NODES[0]);
    let metadata = json!({"name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"name": node}});
    match api.send(Method::POST, &format!("{}/binding", api.path(&reference(pod)).await?), Some(&binding)).await {
        Err(error) if !error.message.contains("already assigned") => Err(error),
        _ => Ok(()),
    }
}

/// What a kubelet says of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodStatus {
    /// Running, and failing its readiness probe.
    Unready,
    /// Running and ready.
    Ready,
    /// Ended with status 0.
    Succeeded,
    /// Ended with another status.
    Failed,
}

/// Writes a pod's status, unless another pod has taken its name.
pub async fn report(api: &Api, pod: &Value, status: PodStatus) -> Result<(), ApiError> {
    let phase = match status {
        PodStatus::Unready | PodStatus::Ready => "Running",
        PodStatus::Succeeded => "Succeeded",
        PodStatus::Failed => "Failed",
    };
    let now = format!("{:.0}", jiff::Timestamp::now());
    let ready = if status == PodStatus::Ready { "True" } else { "False" };
    let conditions =
        ["Ready", "ContainersReady"].map(|kind| json!({"type": kind, "status": ready, "lastTransitionTime": now}));
    let patch =
        json!({"metadata": {"uid": pod["metadata"]["uid"]}, "status": {"phase": phase, "conditions": conditions}});
    api.try_patch(&reference(pod), "/status", "application/strategic-merge-patch+json", &patch).await.map(drop)
}

/// Removes a terminating pod, as a kubelet does once its containers have stopped.
pub async fn finish_deletion(api: &Api, pod: &Value) -> Result<(), ApiError> {
    // The Job controller keeps its finalizer on a pod until the pod has ended.
    if pod["metadata"]["finalizers"].is_array() && pod["status"]["phase"] != "Succeeded" {
        report(api, pod, PodStatus::Failed).await?;
    }
    let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}});
    api.send(Method::DELETE, &api.path(&reference(pod)).await?, Some(&options)).await.map(drop)
}
