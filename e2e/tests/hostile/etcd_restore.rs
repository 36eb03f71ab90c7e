//! resourceVersions that go backwards, under a watch or below those that the states hold.

use futures::StreamExt;
use reloader_e2e::App;
use reloader_e2e::prelude::*;

fn assert_said_once(operator: &Operator) {
    let log = operator.current_log();
    assert_eq!(log.lines().filter(|line| line.contains("resourceVersions went backwards")).count(), 1, "{log}");
}

#[tokio::test]
async fn after_etcd_is_restored_under_a_running_operator_edits_reload_and_nothing_else_restarts() {
    let world = World::dedicated().await;
    let operator = world.start_operator(&[]).await;
    let app = async |name| App::watched(&world, deployment(name)).await;
    let (edited, rewound, untouched) = tokio::join!(app("edited"), app("rewound"), app("untouched"));
    world.settle(&operator).await;
    let snapshot = world.cluster().snapshot_etcd();
    // So many writes are lost that the restored cluster does not reach their versions again during the test.
    let busy = world.create(config_map("busy", &[])).await;
    let write = async |round: u32| drop(world.set(&busy, "round", &*round.to_string()).await);
    futures::stream::iter(0..1000).for_each(write).await;
    rewound.reload("2").await;

    world.restore_etcd(&snapshot).await;

    assert_eq!(world.find(&busy).await, None);
    edited.reload("2").await;
    world.settle(&operator).await;
    edited.assert_rolled(1, "2").await;
    untouched.assert_rolled(0, "1").await;
    assert_eq!(rewound.rollouts().await, 0);
    // The operator has seen this very content before, in the time that was lost.
    rewound.reload("2").await;
    rewound.assert_rolled(1, "2").await;
    assert_said_once(&operator);
}

#[tokio::test]
async fn states_whose_versions_lie_in_the_future_lose_no_edit_and_restart_nothing() {
    const FUTURE: &str = "4000000000";
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let app = async |name| App::watched(&world, deployment(name)).await;
    let (while_down, while_up, untouched) = tokio::join!(app("while-down"), app("while-up"), app("untouched"));
    operator.kill();
    for app in [&while_down, &while_up, &untouched] {
        let mut sources = world.status(app).await.sources;
        sources[0].resource_version = Some(FUTURE.into());
        world.patch_status(&state_ref(app), json!({"workloadVersion": FUTURE, "sources": sources})).await;
    }

    while_down.change("2").await;
    operator.start().await;
    while_up.change("2").await;

    tokio::join!(world.wait_reloaded(&while_down, 1), world.wait_reloaded(&while_up, 1));
    world.settle(&operator).await;
    while_down.assert_rolled(1, "2").await;
    while_up.assert_rolled(1, "2").await;
    untouched.assert_rolled(0, "1").await;
    assert_said_once(&operator);
}
