//! Objects that would take much CPU or memory to read in full. The benchmark measures what they do take.

use reloader_e2e::App;
use reloader_e2e::hostile::{
    config_map_of_empty_keys, with_a_megabyte_of_references, with_costly_patterns, with_raw_value_key,
    with_window_that_never_opens,
};
use reloader_e2e::prelude::*;

use crate::tenant::assert_a_neighbour_reloads_beside;

async fn wait_misconfigured(world: &World, workload: &ObjectRef, annotation: &str) {
    world
        .wait_status(workload, &format!("that {annotation} is wrong"), |status| {
            status.conditions.iter().any(|it| it.type_ == "Misconfigured" && it.message.contains(annotation))
        })
        .await;
}

#[tokio::test]
async fn a_window_that_never_opens_stops_no_neighbour_and_holds_its_own_workload() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let web = App::create(&world, with_window_that_never_opens(deployment("web"))).await;
    let not_opted_in = with_window_that_never_opens(deployment("plain"));

    assert_a_neighbour_reloads_beside(&world, &mut operator, &[not_opted_in]).await;

    wait_misconfigured(&world, &web, "reloader.rs/window").await;
    web.change("2").await;
    world.settle(&operator).await;
    assert_eq!(world.status(&web).await.phase, Phase::Pending);
    web.assert_rolled(0, "1").await;
    world.annotate(&web, "reloader.rs/window", None).await;
    world.wait_reloaded(&web, 1).await;
    web.assert_rolled(1, "2").await;
}

#[tokio::test]
async fn patterns_that_are_slow_to_compile_stop_no_neighbour() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let web = App::create(&world, with_costly_patterns(deployment("web"))).await;

    assert_a_neighbour_reloads_beside(&world, &mut operator, &[]).await;

    // What `auto` watches still counts.
    web.reload("2").await;
    web.assert_rolled(1, "2").await;
}

#[tokio::test]
async fn costly_workloads_in_an_ignored_namespace_stop_no_neighbour() {
    let world = World::dedicated().await;
    let ignored = world.sibling().await;
    let ignore = format!("--namespaces-to-ignore={}", ignored.namespace());
    let mut operator = world.operator().without("--namespaces").args(&[&ignore]).start().await;
    ignored.create(with_raw_value_key(deployment("key").replicas(0))).await;
    ignored.create(with_costly_patterns(deployment("patterns").replicas(0))).await;
    ignored.create(with_window_that_never_opens(deployment("window").replicas(0).auto())).await;

    assert_a_neighbour_reloads_beside(&world, &mut operator, &[]).await;

    assert_eq!(ignored.states().await, []);
}

#[tokio::test]
async fn unwatched_config_maps_of_very_many_keys_stop_no_neighbour() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let config_maps = ["a", "b", "c"].map(|name| config_map_of_empty_keys(name, 30_000));

    assert_a_neighbour_reloads_beside(&world, &mut operator, &config_maps).await;
}

#[tokio::test]
async fn a_source_of_very_many_keys_still_reloads_also_where_only_used_keys_count() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let large = world.create(config_map_of_empty_keys("large", 2000)).await;
    let all = world.create(deployment("all").auto().volume(&large)).await;
    let used = deployment("used").auto().annotation("reloader.rs/keys", "used").env_key(&large, "k1999");
    let used = world.create(used).await;
    let assert_both_read = async |operator: &Operator, reloads: usize, value: &str| {
        for workload in [&all, &used] {
            world.wait_reloaded(workload, reloads as i64).await;
        }
        world.settle(operator).await;
        for workload in [&all, &used] {
            assert_eq!(world.rollouts(workload).await, reloads, "{workload}");
            assert_eq!(world.live_values(workload, &large, "k1999").await, [value], "{workload}");
        }
    };
    tokio::join!(world.wait_rolled_out(&all), world.wait_rolled_out(&used));
    assert_both_read(&operator, 0, "").await;

    world.set(&large, "k1999", "watched").await;
    assert_both_read(&operator, 1, "watched").await;

    operator.kill();
    world.set(&large, "k1999", "listed").await;
    operator.start().await;
    assert_both_read(&operator, 2, "listed").await;
}

#[tokio::test]
async fn a_used_key_that_changes_as_its_source_passes_the_limit_on_keys_is_not_missed() {
    let world = World::new().await;
    let _operator = world.start_operator(&["--keys=used"]).await;
    let config = world.create(config_map("config", &[("mine", "small")])).await;
    let web = world.create(deployment("web").auto().env_key(&config, "mine")).await;
    world.wait_baseline(&web, &[&config]).await;
    world.wait_rolled_out(&web).await;

    world.replace(config_map_of_empty_keys("config", 2000).merge(json!({"data": {"mine": "large"}}))).await;
    world.wait_reloaded(&web, 1).await;
    world.replace(config_map("config", &[("mine", "small again")])).await;
    world.wait_reloaded(&web, 2).await;

    assert_eq!(world.rollouts(&web).await, 2);
    assert_eq!(world.live_values(&web, &config, "mine").await, ["small again"]);
}

#[tokio::test]
async fn a_workload_too_large_to_keep_is_set_aside_and_caught_up_once_it_is_small_again() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let web = App::watched(&world, deployment("web")).await;
    // Paused, so that the pod with the old content stays and no ReplicaSet copies the megabyte.
    world.replace(with_a_megabyte_of_references(web.manifest.clone()).spec(json!({"paused": true}))).await;

    assert_eq!(world.wait_phase(&web, Phase::Stalled).await.reason.to_string(), "WorkloadUnreadable");
    assert!(world.wait_event(&web, "WorkloadUnreadable").await.warning);
    web.change("2").await;
    let not_opted_in = with_a_megabyte_of_references(deployment("plain")).spec(json!({"paused": true}));
    assert_a_neighbour_reloads_beside(&world, &mut operator, &[not_opted_in]).await;
    assert_eq!(world.status(&web).await.phase, Phase::Stalled);
    assert_eq!(world.state(&ObjectRef::deployment("plain")).await, None);

    world.replace(&web.manifest).await;

    eventually_eq("what the pods have read", vec!["2".to_owned()], async || web.running().await).await;
    world.settle(&operator).await;
    assert_eq!(web.started(), ["app:1 1", "app:1 2"]);
}

#[tokio::test]
async fn a_list_of_over_two_thousand_names_stalls_only_its_workload_until_it_is_shorter() {
    let world = World::new().await;
    let operator = world.start_operator(&[]).await;
    let names: Vec<_> = (0..=2000).map(|number| format!("name-{number}")).collect();
    let lists = [
        ("excluding", "configmaps.exclude.reloader.stakater.com/reload"),
        ("naming", "configmap.reloader.stakater.com/reload"),
    ];
    for (name, annotation) in lists {
        let web = App::watched(&world, deployment(name)).await;

        world.annotate(&web, annotation, &*names.join(",")).await;

        assert_eq!(world.wait_phase(&web, Phase::Stalled).await.reason, Reason::TooManySources);
        web.change("2").await;
        world.settle(&operator).await;
        web.assert_rolled(0, "1").await;
        world.annotate(&web, annotation, None).await;
        world.wait_reloaded(&web, 1).await;
        web.assert_rolled(1, "2").await;
    }
}
