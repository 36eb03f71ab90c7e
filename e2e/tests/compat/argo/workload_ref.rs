//! A Rollout that borrows the template of a Deployment.

use reloader_e2e::custom::rollout_of;
use reloader_e2e::prelude::*;

use super::{ARGO, canary, restarts, world_with_argo};

const KEY: &str = "password";

#[tokio::test]
async fn a_workload_ref_takes_its_sources_from_the_deployment_and_gets_no_template() {
    let (world, _argo, operator) = world_with_argo(&[ARGO]).await;
    let db = world.create(secret("db", &[(KEY, "old")])).await;
    let template = deployment("template").replicas(0).env_from(&db);
    let web = world.create(rollout_of("web", &template.reference()).auto()).await;
    assert_eq!(world.wait_phase(&web, Phase::Stalled).await.reason, Reason::NoPodTemplate);
    let template = world.create(template).await;
    world.wait_baseline(&web, &[&db]).await;
    eventually_eq("the first pod", vec!["old".to_owned()], async || world.live_values(&web, &db, KEY).await).await;

    world.set(&db, KEY, "new").await;

    world.wait_reloaded(&web, 1).await;
    assert_eq!(world.live_values(&web, &db, KEY).await, ["new"]);
    world.settle(&operator).await;
    assert_eq!(world.get(&web).await["spec"]["template"], Value::Null);
    assert_eq!((restarts(&world, &web).await.len(), world.rollouts(&template).await), (1, 0));
}

#[tokio::test]
async fn a_deploy_of_config_and_image_restarts_no_stable_pod_in_mid_canary_in_either_order() {
    let deploy = async |config_first: bool| {
        let (world, argo, operator) = world_with_argo(&[ARGO, "--debounce=2s"]).await;
        let db = world.create(secret("db", &[(KEY, "old")])).await;
        let template = world.create(deployment("template").replicas(0).env_from(&db)).await;
        let web = world.create(canary(rollout_of("web", &template), &[json!({"pause": {}})]).auto()).await;
        world.wait_baseline(&web, &[&db]).await;
        argo.wait_phase(&web, "Healthy").await;

        if config_first {
            world.set(&db, KEY, "new").await;
        }
        world.set_image(&template, "app:2").await;
        if !config_first {
            argo.wait_phase(&web, "Paused").await;
            world.set(&db, KEY, "new").await;
        }

        argo.wait_phase(&web, "Paused").await;
        world.wait_reason(&web, if config_first { Reason::PausedByUser } else { Reason::WaitingForWorkload }).await;
        world.settle(&operator).await;
        assert_eq!(restarts(&world, &web).await, []);
        argo.promote(&web).await;

        world.wait_phase(&web, Phase::Current).await;
        assert_eq!(world.live_values(&web, &db, KEY).await, ["new", "new"]);
        let pods = world.started_pods(&web);
        assert!(pods.iter().all(|pod| (pod.image(), pod.value(&db, KEY)) != ("app:1", Some("new"))), "{pods:?}");
        restarts(&world, &web).await.len()
    };
    // A canary pod that started before the edit needs a restart afterwards.
    assert_eq!(tokio::join!(deploy(true), deploy(false)), (0, 1));
}

#[tokio::test]
async fn a_rollout_and_its_deployment_that_are_both_opted_in_replace_the_pods_once() {
    let (world, argo, operator) = world_with_argo(&[ARGO]).await;
    let db = world.create(secret("db", &[(KEY, "old")])).await;
    let template = world.create(deployment("template").replicas(0).auto().env_from(&db)).await;
    let web = world.create(rollout_of("web", &template).auto()).await;
    world.wait_baseline(&web, &[&db]).await;
    argo.wait_phase(&web, "Healthy").await;
    world.settle(&operator).await;

    world.set(&db, KEY, "new").await;

    world.wait_status(&web, "the end", |status| status.phase == Phase::Current && !status.history.is_empty()).await;
    world.settle(&operator).await;
    assert_eq!(restarts(&world, &web).await.len() + world.rollouts(&template).await, 1);
    assert_eq!(world.started_pods(&web).len(), 2);
    assert_eq!(world.live_values(&web, &db, KEY).await, ["new"]);
}
