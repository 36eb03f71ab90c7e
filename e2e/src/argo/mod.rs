//! A controller for the Argo Rollouts in one namespace: an imitation, or the real one if `ARGO_ROLLOUTS_BIN` names it.
//!
//! A test steers either through the cluster alone, as a user would, so it runs unchanged against both.

mod imitation;
pub(crate) mod real;
mod replica_sets;
mod restart;
mod status;
mod strategy;
mod template;

use serde_json::{Value, json};

use crate::api::Api;
use crate::background::{self, Task};
use crate::custom::{ARGO, Extension};
use crate::kubelet::{self, PodStatus};
use crate::manifest::{Manifest, ObjectRef, job, object};
use crate::process::Process;
use crate::wait::eventually;
use crate::world::World;

/// The label that ties a pod to a revision of its Rollout.
pub(crate) const POD_HASH: &str = "rollouts-pod-template-hash";

/// The controller of a namespace's Rollouts.
#[must_use = "the controller stops when this is dropped"]
pub struct Argo {
    api: Api,
    _controller: Controller,
}

#[expect(dead_code, reason = "each is held only to be dropped")]
enum Controller {
    Imitation(Task),
    Real(Process),
}

/// An AnalysisTemplate that runs a Job, which lasts until [`Argo::end_analysis`].
pub fn analysis_template(name: &str) -> Manifest {
    let job = job("analysis").keep_running().spec(json!({"backoffLimit": 0}));
    let metric = json!({"name": "check", "provider": {"job": {"spec": job.0["spec"]}}});
    object(ARGO, "AnalysisTemplate", name).spec(json!({"metrics": [metric]}))
}

impl Argo {
    /// Installs the CRDs and starts the controller.
    pub async fn start(world: &World) -> Self {
        world.install(Extension::Rollouts).await;
        let controller = match real::binary() {
            Some(binary) => Controller::Real(real::spawn(&binary, world)),
            None => {
                let endpoint = world.cluster().endpoint().expect("a running cluster");
                let (token, namespace) = (world.cluster().admin_token().to_owned(), world.namespace().to_owned());
                let run = async move { imitation::run(Api::new(endpoint.client(Some(&token)), &namespace)).await };
                Controller::Imitation(background::spawn(run))
            }
        };
        Self { api: Api::clone(world), _controller: controller }
    }

    /// Waits until Argo has observed the Rollout's present spec and gives it this phase. Returns the status.
    pub async fn wait_phase(&self, rollout: &ObjectRef, phase: &str) -> Value {
        eventually(&format!("Argo to call {rollout} {phase}"), async || {
            let mut live = self.api.get(rollout).await;
            let status = live["status"].take();
            let observed = status["observedGeneration"] == live["metadata"]["generation"].to_string().as_str();
            if observed && status["phase"] == phase { Ok(status) } else { Err(status.to_string()) }
        })
        .await
    }

    /// Ends the pause that the Rollout is in, as `kubectl argo rollouts promote` does.
    pub async fn promote(&self, rollout: &ObjectRef) {
        self.api.patch_status(rollout, json!({"pauseConditions": null})).await;
    }

    /// Gives up the canary, as `kubectl argo rollouts abort` does.
    pub async fn abort(&self, rollout: &ObjectRef) {
        self.api.patch_status(rollout, json!({"abort": true})).await;
    }

    /// Waits until the namespace's one [analysis](analysis_template) runs, and returns its pod.
    pub async fn wait_analysis(&self) -> Value {
        eventually("an analysis to run", async || {
            let mut pods = self.api.list("v1", "Pod").await.into_iter();
            pods.find(|pod| pod["metadata"]["labels"]["app"] == "analysis" && pod["status"]["phase"] == "Running")
        })
        .await
    }

    /// Ends that analysis, as [`PodStatus::Succeeded`] or [`PodStatus::Failed`].
    pub async fn end_analysis(&self, result: PodStatus) {
        let pod = self.wait_analysis().await;
        kubelet::report(&self.api, &pod, result).await.expect("the pod's status can be written");
    }
}
