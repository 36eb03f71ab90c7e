//! Many Deployments, and the moments at which they are patched.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::manifest::{config_map, deployment, object};
use crate::watch::{Change, follow};
use crate::{Api, Cluster, ObjectRef, Operator};

/// How long the slowest operator may take over anything.
pub const MAX_WAIT: Duration = Duration::from_secs(900);

/// Does the work for each number below `count`, 16 at a time.
pub async fn in_parallel<F: Future>(count: usize, work: impl Fn(usize) -> F) {
    stream::iter(0..count).map(work).buffer_unordered(16).count().await;
}

/// Creates a namespace, and returns a client for it.
pub async fn create_namespace(api: &Api, name: &str) -> Api {
    api.create(object("v1", "Namespace", name)).await;
    api.in_namespace(name)
}

/// A namespace, and how often each of its Deployments has been patched.
pub struct Fleet {
    pub api: Api,
    patches: watch::Receiver<HashMap<String, u64>>,
    _watch: AbortOnDropHandle<()>,
}

impl Fleet {
    pub async fn new(cluster: &Cluster, namespace: &str) -> Self {
        let api = create_namespace(&cluster.api(), namespace).await;
        let (sender, patches) = watch::channel(HashMap::new());
        let note = move |object: &Value| {
            let name = &object["metadata"]["name"];
            let generation = &object["metadata"]["generation"];
            let name = name.as_str().unwrap_or_default().to_owned();
            let generation = generation.as_u64().unwrap_or(1);
            sender.send_modify(|patches| _ = patches.insert(name, generation - 1));
        };
        let path = format!("/apis/apps/v1/namespaces/{namespace}/deployments");
        let watch = tokio::spawn(follow(api.clone(), path, move |change| match change {
            Change::Listed(objects) => objects.iter().for_each(&note),
            Change::Written(object) => note(&object),
            Change::Deleted(_) => {}
        }));
        Self { api, patches, _watch: AbortOnDropHandle::new(watch) }
    }

    /// Gives a source new content.
    pub async fn edit(&self, source: &ObjectRef) {
        self.api.set(source, "round", &*fastrand::u64(..).to_string()).await;
    }

    /// The time from the start of `cause` until the watch has shown `count` patches.
    pub async fn time(&self, count: usize, cause: impl Future) -> Result<Duration> {
        let total = |patches: &HashMap<String, u64>| patches.values().sum::<u64>();
        let mut patches = self.patches.clone();
        let wanted = total(&patches.borrow()) + count as u64;
        let began = Instant::now();
        let patched = async {
            let seen = tokio::time::timeout(MAX_WAIT, patches.wait_for(|patches| total(patches) >= wanted)).await;
            seen.context("the Deployments were not patched")??;
            Ok(began.elapsed())
        };
        tokio::join!(patched, cause).0
    }

    /// [`start_working`](Self::start_working), and on return the operator is idle.
    pub async fn start(&self, operator: &mut Operator) -> Result<Duration> {
        let took = self.start_working(operator).await?;
        wait_idle(operator).await?;
        Ok(took)
    }

    /// Starts the operator, and returns how long it takes until it first reloads a Deployment whose ConfigMap keeps
    /// changing.
    pub async fn start_working(&self, operator: &mut Operator) -> Result<Duration> {
        let name = format!("probe-{}", fastrand::u32(..));
        let source = self.api.create(config_map(&name, &[])).await;
        self.api.create(deployment(&name).auto().env_from(&source)).await;
        let began = Instant::now();
        operator.spawn();
        let mut patches = self.patches.clone();
        for round in 0.. {
            self.api.set(&source, "round", &*round.to_string()).await;
            let patched = patches.wait_for(|patches| patches.get(&name) > Some(&0));
            if tokio::time::timeout(Duration::from_millis(50), patched).await.is_ok() {
                break;
            }
            anyhow::ensure!(operator.is_running() && began.elapsed() < MAX_WAIT, "no reload:\n{}", operator.logs());
        }
        Ok(began.elapsed())
    }
}

/// Waits until the process uses at most 10 ms of CPU in 2 s.
pub async fn wait_idle(operator: &Operator) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < MAX_WAIT {
        let before = operator.cpu_time();
        tokio::time::sleep(Duration::from_secs(2)).await;
        if operator.cpu_time() <= before + Duration::from_millis(10) {
            return Ok(());
        }
    }
    anyhow::bail!("the operator never goes idle")
}
