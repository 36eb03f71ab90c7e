//! Workloads that no operator has seen: when first sight is a baseline, and when it is not.

use reloader_e2e::prelude::*;

use crate::app::App;

/// Edits the source in a later second than the one in which the workload was created, since the API server's times
/// are no finer.
async fn edit_later(app: &App<'_>) {
    next_second().await;
    app.edit("new").await;
}

/// An operator that has accounted for one workload and is now dead.
async fn crashed_operator(world: &World) -> (Operator, App<'_>) {
    let mut operator = world.start_operator(&[]).await;
    let known = App::on_config_map(world, "known").await.watched().await;
    world.wait_watermark(&known.workload).await;
    operator.kill();
    (operator, known)
}

#[tokio::test]
async fn a_workload_created_and_then_outdated_while_the_operator_was_down_reloads_once() {
    let world = World::new().await;
    let (mut operator, known) = crashed_operator(&world).await;
    let (on_config_map, on_secret, fresh, relabelled) = tokio::join!(
        App::on_config_map(&world, "on-config-map"),
        App::on_secret(&world, "on-secret"),
        App::on_config_map(&world, "fresh"),
        App::on_config_map(&world, "relabelled"),
    );
    tokio::join!(edit_later(&known), edit_later(&on_config_map), edit_later(&on_secret));
    world.as_manager("labeller").label(&relabelled.source, "team", "a").await;

    operator.start().await;
    for app in [&known, &on_config_map, &on_secret] {
        world.wait_reloaded(&app.workload, 1).await;
    }
    operator.restart().await;
    world.settle(&operator).await;

    for app in [known, on_config_map, on_secret] {
        app.assert_rolled(1, "new").await;
    }
    fresh.assert_rolled(0, "old").await;
    relabelled.assert_rolled(0, "old").await;
}

#[tokio::test]
async fn a_first_install_restarts_nothing_although_the_source_is_newer_than_the_workload() {
    let world = World::new().await;
    let web = App::on_config_map(&world, "web").await;
    edit_later(&web).await;

    let operator = world.start_operator(&[]).await;
    web.wait_baseline().await;
    world.settle(&operator).await;
    web.assert_rolled(0, "old").await;
}

#[tokio::test]
async fn a_wider_scope_restarts_nothing_although_the_workload_is_newer_than_the_watermark() {
    let world = World::new().await;
    let (mut operator, _known) = crashed_operator(&world).await;
    let elsewhere = world.sibling().await;
    let web = App::on_config_map(&elsewhere, "web").await;
    edit_later(&web).await;

    operator.restart_with(&[&format!("--namespaces={},{}", world.namespace(), elsewhere.namespace())]).await;
    web.wait_baseline().await;
    elsewhere.settle(&operator).await;
    web.assert_rolled(0, "old").await;
}

#[tokio::test]
async fn a_lost_state_is_not_taken_for_a_workload_that_was_never_seen() {
    let world = World::new().await;
    let (mut operator, known) = crashed_operator(&world).await;
    edit_later(&known).await;
    world.delete(&state_ref(&known.workload)).await;

    operator.start().await;
    known.wait_baseline().await;
    world.settle(&operator).await;
    known.assert_rolled(0, "old").await;
}
