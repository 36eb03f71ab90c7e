//! Reading the pods of a workload that is being evicted. No other pod is ever read.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use reloader_api::Method;
use reloader_core::{
    object::Version,
    pods::{Pod, Pods, uid_if_controlled},
    state::Key,
};
use tokio_util::task::AbortOnDropHandle;

use super::Run;
use crate::{
    api::{Api, ApiError, Collection, Event},
    operator::Operator,
};

/// When the pods are listed again if they cannot be watched.
const RELIST: Duration = Duration::from_secs(2);

/// Each event of an evicted workload calls for a list of its pods, so many pods are listed at most at this rate.
const PODS_A_SECOND: usize = 200;

impl Run<'_> {
    pub(super) fn pods(&self) -> Collection {
        Collection::new("v1", "pods").within(&self.snapshot.key.namespace)
    }

    pub(super) fn is_evicting(&self) -> bool {
        self.snapshot.status().and_then(|status| status.reload.as_ref()).is_some_and(|it| it.method == Method::Evict)
    }

    pub(super) async fn read_pods(&mut self) -> Result<(), ApiError> {
        let (api, key) = (&self.operator.api, &self.snapshot.key);
        let Some(workload) = &self.snapshot.subject.workload else { return Ok(()) };
        let mut owners = BTreeSet::from([workload.meta.uid.clone()]);
        if let Some((api_version, plural)) = workload.kind.family.intermediate() {
            let sets = Collection::new(api_version, plural).within(&key.namespace);
            let sets = sets.with_labels(workload.selector.clone()).only_metadata();
            let own = api.list(&sets, |json| uid_if_controlled(json, &workload.meta.uid)).await?;
            owners.extend(own.items.into_iter().flatten());
        }
        let pods = self.pods().with_labels(workload.selector.clone());
        let listing = api.list(&pods, |json| Pod::parse(json, &owners)).await?;
        let watch = wake_on_change(self.operator.clone(), key.clone(), pods.only_metadata(), listing.version);
        self.memory.pod_watch = Some(AbortOnDropHandle::new(tokio::spawn(watch)));
        let gap = Duration::from_secs((listing.items.len() / PODS_A_SECOND) as u64);
        self.memory.next_pod_list = Some(tokio::time::Instant::now() + gap);
        self.snapshot.run.pods = Some(Pods { at: listing.at, live: listing.items.into_iter().flatten().collect() });
        Ok(())
    }
}

async fn wake_on_change(operator: Arc<Operator>, key: Key, pods: Collection, version: Version) {
    if let Err(error) = next_change(&operator.api, &pods, version).await {
        tracing::debug!(state = %key, "{error}");
        tokio::time::sleep(RELIST).await;
    }
    operator.woken.lock().push(key);
    operator.has_work.notify_one();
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
