//! What users of Stakater Reloader have reported, and what happens here instead.

use futures::future::join_all;
use jiff::Timestamp;
use reloader_e2e::App;
use reloader_e2e::prelude::*;

use crate::pauses::{PERIOD, hold_resumes, pause_of, paused_app, wait_resumed};

const STRATEGIES: [&str; 2] = ["--reload-strategy=env-vars", "--reload-strategy=annotations"];

#[tokio::test]
async fn a_restart_during_a_pause_resumes_at_the_stored_deadline_with_one_rollout() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let resumes = hold_resumes(&operator);
    let (web, pause) = paused_app(&world, "web", "5s").await;

    operator.kill();
    drop(resumes);
    // Without the period, only the stored deadline keeps the pause from ending at once.
    let without_period = world.patch(&web, json!({"metadata": {"annotations": {PERIOD: null}}})).await;
    assert_eq!(pause_of(&without_period), (true, true));
    operator.start().await;

    assert!(wait_resumed(&world, &web).await >= pause.deadline);
    world.wait_reloaded(&web, 1).await;
    world.settle(&operator).await;
    assert_eq!((web.rollouts().await, world.replica_sets(&web).await), (1, 2));
    assert_eq!(web.running().await, ["2"]);
}

#[tokio::test]
async fn a_restart_with_every_sync_flag_rolls_only_the_app_whose_secret_changed_meanwhile() {
    let world = World::new().await;
    let kinds = [deployment("changed"), deployment("web"), stateful_set("store"), daemon_set("logs")];
    let apps = join_all(kinds.map(|kind| App::create(&world, kind))).await;
    let rollouts = async || join_all(apps.iter().map(App::rollouts)).await;
    let flags = ["--reload-on-create", "--reload-on-delete", "--sync-after-restart"];
    let mut operator = world.start_operator(&flags).await;
    join_all(apps.iter().map(App::wait_watched)).await;

    operator.restart().await;
    world.settle(&operator).await;
    assert_eq!(rollouts().await, [0, 0, 0, 0]);

    operator.kill();
    apps[0].change("2").await;
    operator.start().await;
    world.wait_reloaded(&apps[0], 1).await;
    operator.restart().await;
    world.settle(&operator).await;
    assert_eq!(rollouts().await, [1, 0, 0, 0]);
    assert_eq!(apps[0].running().await, ["2"]);
}

#[tokio::test]
async fn a_pause_whose_end_meets_an_api_outage_ends_once_the_api_is_back() {
    let world = World::new().await;
    let operator = world.start_operator(&[]).await;
    let resume = hold_resumes(&operator);
    let (web, pause) = paused_app(&world, "web", "3s").await;

    resume.reached().await;
    let outage = operator.proxy().outage();
    drop(resume);
    assert!(Timestamp::now() >= pause.deadline);
    let retries = || operator.proxy().log().iter().filter(|it| it.name.ends_with("web") && it.faulted).count();
    eventually("the operator to try again during the outage", async || retries() >= 3).await;
    assert_eq!(pause_of(&world.get(&web).await), (true, true));
    drop(outage);

    wait_resumed(&world, &web).await;
    world.wait_reloaded(&web, 1).await;
    assert_eq!(web.started(), ["app:1 1", "app:1 2"]);
}

#[tokio::test]
async fn applying_the_original_manifest_keeps_either_marker_and_rolls_nothing() {
    join_all(STRATEGIES.map(async |strategy| {
        let world = World::new().await;
        let operator = world.start_operator(&[strategy]).await;
        let db = world.create(secret("db", &[("password", "old")])).await;
        let deploys = [("client", "--server-side=false"), ("server", "--server-side=true")];
        let apply = async |(name, side)| {
            let manifest = deployment(name).auto().env_key(&db, "password").pod_annotation("team", "payments");
            world.kubectl_with_input(&["apply", side, "--filename=-"], &manifest).await.success();
            manifest.reference()
        };
        let workloads = join_all(deploys.map(apply)).await;
        for workload in &workloads {
            world.wait_baseline(workload, &[&db]).await;
        }
        world.set(&db, "password", "new").await;
        join_all(workloads.iter().map(|workload| world.wait_reloaded(workload, 1))).await;

        join_all(deploys.map(apply)).await;

        world.settle(&operator).await;
        for workload in &workloads {
            assert_eq!(world.rollouts(workload).await, 1, "{workload} with {strategy}");
        }
    }))
    .await;
}

#[tokio::test]
async fn a_replace_during_the_rollout_is_recorded_as_reverted_and_is_not_fought() {
    join_all(STRATEGIES.map(async |strategy| {
        let world = World::new().await;
        let mut operator = world.start_operator(&[strategy]).await;
        let web = App::watched(&world, deployment("web").rolling_update(1, 0)).await;
        world.kubelet().hold();
        web.change("2").await;
        world.wait_phase(&web, Phase::RollingOut).await;

        // managedFields name a writer only if it set some field, and not if it just removed the marker.
        let manifest = web.manifest.clone().spec(json!({"revisionHistoryLimit": 5}));
        eventually("kubectl to get in between the controller's status writes", async || {
            let output = world.kubectl_with_input(&["replace", "--filename=-"], &manifest).await;
            if output.status.success() { Ok(()) } else { Err(output.stderr) }
        })
        .await;

        let status = world.wait_phase(&web, Phase::Reverted).await;
        assert_eq!((status.history[0].outcome, &*status.conditions[0].status), (Outcome::Reverted, "False"));
        let event = world.wait_event(&web, "Reverted").await;
        assert!(event.warning && event.message.contains("kubectl-replace"), "{event:?}");
        world.kubelet().release();
        operator.restart().await;
        world.settle(&operator).await;
        assert_eq!((world.status(&web).await.phase, web.rollouts().await), (Phase::Reverted, 2));

        web.reload("3").await;
        assert_eq!(web.running().await, ["3"]);
    }))
    .await;
}

#[tokio::test]
async fn config_and_image_that_change_together_roll_once_and_no_new_pod_mixes_them() {
    let world = World::new().await;
    let _operator = world.start_operator(&["--debounce=4s"]).await;
    let app = |name| App::watched(&world, deployment(name).replicas(2).rolling_update(1, 0));
    let (config_first, image_first) = tokio::join!(app("config-first"), app("image-first"));

    config_first.change("2").await;
    world.set_image(&config_first, "app:2").await;
    world.set_image(&image_first, "app:2").await;
    image_first.change("2").await;

    // This one's debounce ends last, so the other's has passed by then.
    world.wait_reloaded(&image_first, 1).await;
    assert_eq!((image_first.running().await, image_first.rollouts().await), (vec!["2".into(); 2], 2));
    let status = world.wait_phase(&config_first, Phase::Current).await;
    assert_eq!((status.reloads, status.history[0].outcome), (0, Outcome::Absorbed));
    assert_eq!(config_first.rollouts().await, 1);
    assert_eq!(config_first.started(), ["app:1 1", "app:1 1", "app:2 2", "app:2 2"]);
    assert_eq!(world.min_available(&config_first).await, 2);
}
