//! An edit that comes together with what makes its source count, so that no earlier digest shows it.

use reloader_e2e::App;
use reloader_e2e::prelude::*;

const MATCH: &str = "reloader.stakater.com/match";
const IGNORE: &str = "reloader.stakater.com/ignore";

/// Deploys a new form of the workload, and waits for its pods.
async fn deploy(world: &World, workload: Manifest) {
    let reference = workload.reference();
    world.replace(workload).await;
    world.wait_rolled_out(&reference).await;
}

#[tokio::test]
async fn a_source_that_a_deploy_adds_while_the_operator_is_down_reloads_only_if_it_is_edited_afterwards() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let (stale, fresh) =
        tokio::join!(App::watched(&world, deployment("stale")), App::watched(&world, deployment("fresh")));
    let edited_after = world.create(config_map("edited-after", &[("level", "old")])).await;
    let edited_before = world.create(config_map("edited-before", &[("level", "old")])).await;
    operator.kill();

    world.set(&edited_before, "level", "new").await;
    next_second().await;
    deploy(&world, stale.manifest.clone().env_from(&edited_after)).await;
    deploy(&world, fresh.manifest.clone().env_from(&edited_before)).await;
    next_second().await;
    world.set(&edited_after, "level", "new").await;
    operator.start().await;

    world.settle(&operator).await;
    // Each deploy is one rollout.
    assert_eq!((stale.rollouts().await, fresh.rollouts().await), (2, 1));
    world.wait_reloaded(&stale, 1).await;
    assert_eq!(world.live_values(&stale, &edited_after, "level").await, ["new"]);
    assert_eq!(world.live_values(&fresh, &edited_before, "level").await, ["new"]);
}

#[tokio::test]
async fn a_key_that_a_deploy_starts_to_use_while_the_operator_is_down_reloads_only_if_it_is_edited_afterwards() {
    let world = World::new().await;
    let mut operator = world.start_operator(&["--keys=used"]).await;
    let narrow = async |name| {
        let source = world.create(config_map(name, &[("first", "old"), ("second", "old")])).await;
        let manifest = deployment(name).auto().env_key(&source, "first");
        let workload = world.create(&manifest).await;
        world.wait_baseline(&workload, &[&source]).await;
        world.wait_rolled_out(&workload).await;
        (workload, manifest.env_key(&source, "second"), source)
    };
    let (stale, stale_widened, edited_after) = narrow("stale").await;
    let (fresh, fresh_widened, edited_before) = narrow("fresh").await;
    operator.kill();

    world.set(&edited_before, "second", "new").await;
    next_second().await;
    tokio::join!(deploy(&world, stale_widened), deploy(&world, fresh_widened));
    next_second().await;
    world.set(&edited_after, "second", "new").await;
    operator.start().await;

    world.settle(&operator).await;
    // Each deploy is one rollout.
    assert_eq!((world.rollouts(&stale).await, world.rollouts(&fresh).await), (2, 1));
    world.wait_reloaded(&stale, 1).await;
    assert_eq!(world.live_values(&stale, &edited_after, "second").await, ["new"]);
    assert_eq!(world.live_values(&fresh, &edited_before, "second").await, ["new"]);
}

#[tokio::test]
async fn one_write_that_changes_the_data_and_adds_match_reloads_and_match_alone_does_not() {
    let world = World::new().await;
    let operator = world.start_operator(&[]).await;
    let searching = async |name| {
        let source = world.create(config_map(name, &[("level", "old")])).await;
        let workload = deployment(name).annotation("reloader.stakater.com/search", "true").env_from(&source);
        let workload = world.create(workload).await;
        world.wait_baseline(&workload, &[]).await;
        world.wait_rolled_out(&workload).await;
        (workload, source)
    };
    let ((web, edited), (other, unedited)) = tokio::join!(searching("web"), searching("other"));
    world.settle(&operator).await;

    world.patch(&edited, json!({"metadata": {"annotations": {MATCH: "true"}}, "data": {"level": "new"}})).await;
    world.annotate(&unedited, MATCH, "true").await;

    world.settle(&operator).await;
    assert_eq!((world.rollouts(&web).await, world.rollouts(&other).await), (1, 0));
    world.wait_reloaded(&web, 1).await;
    assert_eq!(world.live_values(&web, &edited, "level").await, ["new"]);
}

#[tokio::test]
async fn one_write_that_changes_the_data_and_removes_ignore_reloads_and_two_writes_do_not() {
    let world = World::new().await;
    let operator = world.start_operator(&[]).await;
    let (at_once, in_turn) =
        tokio::join!(App::watched(&world, deployment("at-once")), App::watched(&world, deployment("in-turn")));
    world.annotate(&at_once.source, IGNORE, "true").await;
    world.annotate(&in_turn.source, IGNORE, "true").await;
    world.settle(&operator).await;

    let both = json!({"metadata": {"annotations": {IGNORE: null}}, "stringData": {"version": "2"}});
    world.patch(&at_once.source, both).await;
    in_turn.change("2").await;
    world.annotate(&in_turn.source, IGNORE, None).await;

    world.settle(&operator).await;
    at_once.assert_rolled(1, "2").await;
    in_turn.assert_rolled(0, "1").await;
}
