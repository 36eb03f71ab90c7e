//! A barrier, for asserting that nothing happened without sleeping.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::namespace::World;
use crate::manifest::{Manifest, config_map, deployment, secret};
use crate::operator::Operator;
use crate::sentinel::SENTINEL;

impl World {
    /// Returns once `leader` has dealt with every earlier change to a Deployment, ConfigMap or Secret here.
    ///
    /// It makes a ConfigMap and a Secret, each with an opted-in Deployment of no replicas, edits them, waits for the
    /// two reloads, and then for an empty queue. A watch delivers in order and the sentinels sit out the same debounce,
    /// so whatever came before has been acted on. It does not wait for rollouts, or for longer timers.
    ///
    /// The proxy's counts and rules leave sentinel traffic out. The operator's metrics and alerts cannot: each call
    /// adds two reloads, or one under `--resources-to-ignore`. It cannot pass while the operator holds all reloads, or
    /// while a watch on one of those kinds lags.
    pub async fn settle(&self, leader: &Operator) {
        self.settle_with(leader, |sentinel| sentinel).await;
    }

    /// [`settle`](Self::settle) with `adapt` applied to each sentinel object, for an operator that selects by label or
    /// has renamed annotations.
    pub async fn settle_with(&self, leader: &Operator, adapt: impl Fn(Manifest) -> Manifest) {
        self.reload_sentinels(|resource| leader.ignores(resource), adapt).await;
        leader.wait_idle().await;
    }

    /// [`settle`](Self::settle) for an operator that the chart installed, short of the wait for an empty queue.
    pub async fn settle_install(&self) {
        self.reload_sentinels(|_| false, |sentinel| sentinel).await;
    }

    async fn reload_sentinels(&self, ignores: impl Fn(&str) -> bool, adapt: impl Fn(Manifest) -> Manifest) {
        // New sentinels each time: their creation flushes the watch on Deployments, and flap damping never sets in.
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = || format!("{SENTINEL}-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let data = [("round", "1")];
        let sources = [("configmaps", config_map(&name(), &data)), ("secrets", secret(&name(), &data))];

        let adapt = &adapt;
        let watched = sources.into_iter().filter(|(resource, _)| !ignores(resource));
        futures::future::join_all(watched.map(|(_, source)| async move {
            let source = self.create(adapt(source)).await;
            let sentinel = self.create(adapt(deployment(&source.name).replicas(0).auto().env_from(&source))).await;
            self.wait_baseline(&sentinel, &[&source]).await;
            let edited = self.set(&source, "round", "2").await;
            let version = edited["metadata"]["resourceVersion"].as_str();
            // Under `--reload-on-create` the source's appearance may have been a reload too, so look at its version.
            self.wait_status(&sentinel, "the sentinel's reload", |status| {
                (status.reloads > 0 || !status.history.is_empty())
                    && status.pending.is_none()
                    && status.sources.iter().any(|record| record.resource_version.as_deref() == version)
            })
            .await;
        }))
        .await;
    }
}
