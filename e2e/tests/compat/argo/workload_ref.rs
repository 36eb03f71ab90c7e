//! A Rollout that borrows the template of a Deployment.

use reloader_e2e::custom::rollout_of;
use reloader_e2e::prelude::*;

use super::{ARGO, restarts, world_with_argo};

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
