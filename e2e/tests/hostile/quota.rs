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
    let mut operator = world.start_operator(&[]).await;
    eventually("a first watermark", async || !world.watermark().await.is_null()).await;
    let edited = App::create(&world, deployment("edited")).await;
    let unedited = App::create(&world, deployment("unedited")).await;
    tokio::join!(world.wait_rolled_out(&edited), world.wait_rolled_out(&unedited));
    wait_without_state(&operator, 2.0).await;
    eventually("the watermark to note the refusal", async || !world.watermark().await["refused"].is_null()).await;

    next_second().await;
    edited.change("2").await;
    operator.restart().await;
    wait_without_state(&operator, 2.0).await;
    world.delete(&quota).await;

    world.wait_reloaded(&edited, 1).await;
    unedited.wait_watched().await;
    world.settle(&operator).await;
    edited.assert_rolled(1, "2").await;
    unedited.assert_rolled(0, "1").await;
    wait_without_state(&operator, 0.0).await;
}
