//! Listing and evicting the pods of a workload under the evict strategy. No other pod is ever read.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use reloader_core::{
    host::{ErrorKind, Reply, RequestError},
    object::{Meta, Version},
    pods::{Pod, Pods, uid_if_controlled},
    state::Key,
};
use tokio_util::task::AbortOnDropHandle;

use super::sender::Sender;
use crate::{
    api::{Api, ApiError, Collection, Event},
    operator::shared::Operator,
};

/// When the pods are listed again if they cannot be watched.
const RELIST: Duration = Duration::from_secs(2);

/// Asks for a run when one of a workload's pods changes, for as long as it is kept.
pub type PodWatch = AbortOnDropHandle<()>;

/// The default RBAC has no rule for pods.
fn with_advice(error: ApiError) -> RequestError {
    let forbidden = error.code() == Some(403);
    let mut error = RequestError::from(error);
    if forbidden {
        error.message += "; the evict strategy needs its RBAC rules (reloader.rbac.evict in the chart)";
    }
    error
}

impl Sender<'_> {
    pub async fn list_pods(&self) -> Result<(Reply, PodWatch), RequestError> {
        let api = &self.operator.api;
        let workload = self.workload()?;
        let mut owners = BTreeSet::from([workload.meta.uid.clone()]);
        if let Some((api_version, plural)) = workload.kind.family.intermediate() {
            let sets = Collection::new(api_version, plural).within(self.namespace());
            let sets = sets.with_labels(workload.selector.clone()).only_metadata();
            let own = api.list(&sets, |json| uid_if_controlled(json, &workload.meta.uid)).await.map_err(with_advice)?;
            owners.extend(own.items.into_iter().flatten());
        }
        let pods = self.pods().with_labels(workload.selector.clone());
        let listing = api.list(&pods, |json| Pod::parse(json, &owners)).await.map_err(with_advice)?;

        let watch =
            wake_on_change(self.operator.clone(), self.snapshot.key.clone(), pods.only_metadata(), listing.version);
        let listed = listing.items.len();
        let pods = Pods { at: listing.at, live: listing.items.into_iter().flatten().collect() };
        Ok((Reply::Pods(pods, listed), AbortOnDropHandle::new(tokio::spawn(watch))))
    }

    pub async fn evict(&self, pod: &Meta) -> Result<Reply, RequestError> {
        self.may_write()?;
        match self.operator.api.evict(&self.pods(), &pod.name, &pod.uid).await {
            Ok(()) => tracing::info!(state = %self.snapshot.key, "evicted the pod {}", pod.name),
            // It has gone by itself.
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) if error.has_cause("DisruptionBudget") => {
                let message = format!("a PodDisruptionBudget blocks the eviction of {}: {}", pod.name, error.failure);
                return Err(RequestError::new(ErrorKind::DisruptionBudget, message));
            }
            Err(error) => return Err(with_advice(error)),
        }
        Ok(Reply::Done)
    }

    fn pods(&self) -> Collection {
        Collection::new("v1", "pods").within(self.namespace())
    }
}

async fn wake_on_change(operator: Arc<Operator>, key: Key, pods: Collection, version: Version) {
    if let Err(error) = next_change(&operator.api, &pods, version).await {
        tracing::debug!(state = %key, "{error}");
        tokio::time::sleep(RELIST).await;
    }
    operator.with_index(|index| index.touch_key(key));
}

async fn next_change(api: &Api, pods: &Collection, mut version: Version) -> Result<(), ApiError> {
    loop {
        let mut watch = api.watch(pods, version).await?;
        while let Some(event) = watch.next(|_| Ok(())).await? {
            if !matches!(event, Event::Bookmark) {
                return Ok(());
            }
        }
        version = watch.version;
        tokio::time::sleep(RELIST).await;
    }
}
