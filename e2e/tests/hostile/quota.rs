//! A ResourceQuota that leaves no room for a workload's state.

use http::Method;
use reloader_e2e::App;
use reloader_e2e::prelude::*;

/// Returns once the API server refuses new states.
async fn forbid_new_states(world: &World) -> ObjectRef {
    let none = json!({"count/reloadstates.reloader.rs": "0"});
    let quota = world.create(object("v1", "ResourceQuota", "no-states").spec(json!({"hard": none}))).await;
    // No quota controller runs, and admission goes by the status.
    world.patch_status(&quota, json!({"hard": none, "used": none})).await;
    let path = format!("/apis/reloader.rs/v1alpha1/namespaces/{}/reloadstates?dryRun=All", world.namespace());
    let probe = json!(reloader_api::ReloadState::new("probe", Default::default()));
    eventually("the quota to be in force", async || match world.send(Method::POST, &path, Some(&probe)).await {
        Err(error) if error.message.contains("exceeded quota") => Ok(()),
        other => Err(other),
    })
    .await;
    quota
}

async fn wait_without_state(operator: &Operator, workloads: f64) {
    let gauge = async || operator.metric("reloader_workloads_without_state", &[]).await;
    eventually_eq("the workloads without a state", Some(workloads), gauge).await;
}

#[tokio::test]
async fn an_edit_made_while_a_quota_refuses_the_state_outlasts_a_restart() {
    let world = World::new().await;
    let quota = forbid_new_states(&world).await;
    let edited = App::create(&world, deployment("edited")).await;
    let unedited = App::create(&world, deployment("unedited")).await;
    tokio::join!(world.wait_rolled_out(&edited), world.wait_rolled_out(&unedited));
    // An edit from before the install is part of the baseline, with or without a quota.
    next_second().await;
    world.set(&unedited.source, "earlier", "1").await;
    next_second().await;
    let mut operator = world.start_operator(&[]).await;
    wait_without_state(&operator, 2.0).await;
    eventually("the watermark to note the refusal", async || !world.watermark().await["refused"].is_null()).await;
    let created_later = App::create(&world, deployment("created-later")).await;
    world.wait_rolled_out(&created_later).await;

    next_second().await;
    tokio::join!(edited.change("2"), created_later.change("2"));
    operator.restart().await;
    wait_without_state(&operator, 3.0).await;
    world.delete(&quota).await;

    tokio::join!(edited.wait_watched(), unedited.wait_watched(), created_later.wait_watched());
    world.settle(&operator).await;
    edited.assert_rolled(1, "2").await;
    created_later.assert_rolled(1, "2").await;
    unedited.assert_rolled(0, "1").await;
    wait_without_state(&operator, 0.0).await;
}
