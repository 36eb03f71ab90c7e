//! The usual subject of a test: one opted-in workload with a Secret of its own.

use std::ops::Deref;

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Pause, ReloadStateStatus};
use serde_json::json;

use super::namespace::World;
use super::states::state_ref;
use crate::manifest::{Manifest, ObjectRef, secret};
use crate::wait::eventually;

const KEY: &str = "version";

/// A workload with the `auto` annotation that uses the Secret `<name>-config`, whose key `version` starts as `1`.
///
/// It dereferences to the workload, so it goes wherever an [`ObjectRef`] does.
pub struct App<'w> {
    /// The Secret.
    pub source: ObjectRef,
    /// The workload as it was created, to deploy it again.
    pub manifest: Manifest,
    workload: ObjectRef,
    world: &'w World,
}

impl<'w> App<'w> {
    /// Creates the Secret, then the workload, and waits for nothing.
    pub async fn create(world: &'w World, workload: Manifest) -> Self {
        let source = world.create(secret(&format!("{}-config", workload.reference().name), &[(KEY, "1")])).await;
        let manifest = workload.auto().env_from(&source);
        Self { workload: world.create(&manifest).await, source, manifest, world }
    }

    /// [`create`](Self::create), then [`wait_watched`](Self::wait_watched). An operator must be running.
    pub async fn watched(world: &'w World, workload: Manifest) -> Self {
        let app = Self::create(world, workload).await;
        app.wait_watched().await;
        app
    }

    /// Waits for the baseline, and for the first rollout of a Deployment, StatefulSet or DaemonSet.
    pub async fn wait_watched(&self) {
        self.world.wait_baseline(self, &[&self.source]).await;
        if self.api_version == "apps/v1" {
            self.world.wait_rolled_out(self).await;
        }
    }

    /// Sets the version in the Secret.
    pub async fn change(&self, version: &str) {
        self.world.set(&self.source, KEY, version).await;
    }

    /// Sets the version, and waits until the reload that follows has finished.
    pub async fn reload(&self, version: &str) -> ReloadStateStatus {
        let before = self.world.status(self).await.reloads;
        self.change(version).await;
        self.world.wait_reloaded(self, before + 1).await
    }

    /// Waits until a reload has paused the Deployment, however briefly, and returns the pause as it was stored.
    pub async fn wait_paused(&self) -> Pause {
        let was_paused = async || self.world.versions(self).await.iter().any(|seen| seen["spec"]["paused"] == true);
        eventually(&format!("{} to be paused", self.workload), was_paused).await;
        let mut states = self.world.versions(&state_ref(self)).await.into_iter();
        let pause = states.find_map(|mut state| serde_json::from_value(state["status"]["pause"].take()).ok());
        pause.expect("a pause is stored before it is made")
    }

    /// Moves the stored deadline of a long pause to a second from now, and returns it. Unlike a short pause, a long one
    /// cannot run out while a slow test is still showing that it lasts.
    pub async fn shorten_pause(&self) -> Timestamp {
        let deadline = Timestamp::now() + SignedDuration::from_secs(1);
        self.world.patch_status(&state_ref(self), json!({"pause": {"deadline": deadline}})).await;
        deadline
    }

    /// The version that each live pod has read.
    pub async fn running(&self) -> Vec<String> {
        self.world.live_values(self, &self.source, KEY).await
    }

    /// The image and version of every pod that was ever started, in order, as `app:1 2`.
    pub fn started(&self) -> Vec<String> {
        let pods = self.world.started_pods(self);
        pods.iter().map(|pod| format!("{} {}", pod.image(), pod.value(&self.source, KEY).unwrap_or_default())).collect()
    }

    /// Asserts how often the template has changed, and that the workload's one pod has read `version`.
    pub async fn assert_rolled(&self, rollouts: usize, version: &str) {
        assert_eq!(self.rollouts().await, rollouts, "the rollouts of {}", self.workload);
        self.world.wait_rolled_out(self).await;
        assert_eq!(self.running().await, [version], "the pods of {}", self.workload);
    }

    /// See [`World::rollouts`].
    pub async fn rollouts(&self) -> usize {
        self.world.rollouts(self).await
    }
}

impl Deref for App<'_> {
    type Target = ObjectRef;

    fn deref(&self) -> &ObjectRef {
        &self.workload
    }
}
