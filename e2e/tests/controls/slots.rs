//! No workload keeps a slot for ever.

use reloader_e2e::prelude::*;

use crate::scene::{KEY, Scene};

const PAUSE: &str = "deployment.reloader.stakater.com/pause-period";

/// A workload on a source of its own, whose reload has taken the only slot, and one that is queued behind it.
async fn holder_and_queued(scene: &Scene, holder: Manifest) -> (ObjectRef, ObjectRef, ObjectRef) {
    let own = scene.create(config_map("own", &[(KEY, "old")])).await;
    let (holder, web) = tokio::join!(scene.add_reading(&own, holder.env_from(&own)), scene.add(deployment("web")));
    let owner = Some(holder.to_string());
    scene.kubelet().never_ready_if(move |pod| pod.owner == owner);
    scene.set(&own, KEY, "new").await;
    scene.wait_status(&holder, "the reload", |status| status.reloads == 1).await;
    scene.edit("new").await;
    (holder, own, web)
}

#[tokio::test]
async fn a_pause_of_a_year_keeps_its_slot_for_the_rollout_timeout_and_its_period_can_be_corrected() {
    let scene = Scene::start(&["--max-concurrent-rollouts=1", "--rollout-timeout=5s"]).await;
    let (holder, _, web) = holder_and_queued(&scene, deployment("holder").annotation(PAUSE, "8760h")).await;

    scene.assert_reloads_once(&web, "new").await;

    let states = scene.versions(&state_ref(&web)).await;
    let holder_named = format!("held by {}/deployment-holder", scene.namespace());
    assert!(states.iter().any(|state| state["status"]["message"].to_string().contains(&holder_named)), "{states:?}");
    assert_eq!(scene.status(&holder).await.phase, Phase::Paused);

    scene.kubelet().release();
    scene.annotate(&holder, PAUSE, "1s").await;
    scene.wait_reloaded(&holder, 1).await;
    assert_eq!(scene.rollouts(&holder).await, 1);
}

#[tokio::test]
async fn a_workloads_own_timeout_does_not_lengthen_its_slot() {
    let scene = Scene::start(&["--max-concurrent-rollouts=1", "--rollout-timeout=5s"]).await;
    let patient = deployment("holder").annotation("reloader.rs/rollout-timeout", "365d");
    let (holder, _, web) = holder_and_queued(&scene, patient).await;

    scene.assert_reloads_once(&web, "new").await;

    assert_eq!(scene.status(&holder).await.phase, Phase::RollingOut);
}

#[tokio::test]
async fn a_source_that_changes_faster_than_its_rollout_fails_gives_the_slot_up() {
    let scene = Scene::start(&["--max-concurrent-rollouts=1", "--rollout-timeout=5s", "--flap-damping=false"]).await;
    let (holder, own, web) = holder_and_queued(&scene, deployment("holder")).await;

    let keep_changing = async {
        for edit in 2.. {
            scene.set(&own, KEY, &*edit.to_string()).await;
            scene.wait_status(&holder, "the next reload", |status| status.reloads >= edit).await;
        }
    };

    tokio::select! {
        () = keep_changing => unreachable!(),
        () = scene.assert_reloads_once(&web, "new") => {}
    }
}
