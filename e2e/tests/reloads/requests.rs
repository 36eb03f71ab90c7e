//! What the operator asks of the API server.

use reloader_e2e::prelude::*;
use reloader_e2e::{App, Request};

/// An operator that does not poll discovery during the test, and an app that it has finished with.
async fn settled(world: &World) -> (Operator, App<'_>) {
    let operator = world.start_operator(&["--discovery-interval=1h"]).await;
    let web = App::watched(world, deployment("web")).await;
    world.settle(&operator).await;
    operator.proxy().clear_log();
    (operator, web)
}

/// The requests since the log was cleared, but for the watches, which are renewed whatever happens.
fn calls(operator: &Operator) -> Vec<Request> {
    operator.proxy().requests().into_iter().filter(|request| request.verb != Verb::Watch).collect()
}

#[tokio::test]
async fn edits_that_concern_no_reload_cost_no_request() {
    let world = World::new().await;
    let settings = world.create(config_map("settings", &[("key", "old")])).await;
    world.create(deployment("api").auto().env_from(&settings)).await;
    let (operator, web) = settled(&world).await;

    let unused = world.create(config_map("unused", &[("key", "old")])).await;
    let plain = world.create(deployment("not-opted-in").env_from(&unused)).await;
    world.set(&unused, "key", "new").await;
    world.set_image(&plain, "app:2").await;
    world.delete(&unused).await;
    world.label(&settings, "team", "payments").await;
    world.patch(&web, json!({"spec": {"replicas": 2}})).await;
    world.set_image(&web, "app:2").await;
    world.wait_rolled_out(&web).await;

    world.settle(&operator).await;
    let requests = calls(&operator);
    assert!(requests.is_empty(), "{requests:#?}");
}

/// A Secret's digest is keyed, so only its version can show `wait` that the operator has seen it as it is.
#[tokio::test]
async fn an_edit_of_a_watched_secrets_metadata_costs_one_write_of_the_state() {
    let world = World::new().await;
    let (operator, web) = settled(&world).await;

    world.label(&web.source, "team", "payments").await;

    world.settle(&operator).await;
    let requests = calls(&operator);
    assert!(matches!(&requests[..], [write] if write.is(Verb::Update, "reloadstates")), "{requests:#?}");
    assert_eq!(web.rollouts().await, 0);
}

#[tokio::test]
async fn a_reload_costs_one_list_of_pods_and_one_conditional_patch_and_then_nothing_is_written() {
    let world = World::new().await;
    let (mut operator, web) = settled(&world).await;
    let before = world.get(&web).await;

    web.reload("2").await;
    world.wait_event(&web, "Reloaded").await;

    let requests = calls(&operator);
    let lists: Vec<_> = requests.iter().filter(|request| request.verb == Verb::List).collect();
    assert!(matches!(&lists[..], [list] if list.resource == "pods"), "{requests:#?}");
    assert!(requests.len() <= 10, "{requests:#?}");
    let own = |request: &Request| ["reloadstates", "events"].contains(&&*request.resource);
    let others: Vec<_> = operator.proxy().writes().into_iter().filter(|request| !own(request)).collect();
    assert!(matches!(&others[..], [patch] if patch.is(Verb::Patch, "deployments")), "{others:#?}");
    for condition in ["uid", "resourceVersion"] {
        let value = before["metadata"][condition].to_string();
        assert!(others[0].json().to_string().contains(&value), "the patch does not depend on the {condition}");
    }

    operator.proxy().clear_log();
    operator.proxy().expire_watches("secrets").await;
    operator.proxy().expire_watches("deployments").await;
    world.settle(&operator).await;
    assert!(operator.proxy().count(Verb::List, "deployments") > 0);
    operator.restart().await;
    world.settle(&operator).await;
    let writes = operator.proxy().writes();
    assert!(writes.is_empty(), "{writes:#?}");
}

#[tokio::test]
async fn a_throttled_request_is_repeated_no_sooner_than_the_server_asks() {
    let world = World::new().await;
    let (operator, web) = settled(&world).await;
    let _throttle = operator.proxy().inject(Match::request(Verb::Patch, "deployments").times(1), Fault::Throttle(2));
    let _event = operator.proxy().inject(Match::request(Verb::Create, "events").times(2), Fault::Status(503));

    web.reload("2").await;

    let patches: Vec<_> = operator.proxy().writes().into_iter().filter(|it| it.resource == "deployments").collect();
    assert_eq!(patches.len(), 2, "{patches:#?}");
    assert!(patches[1].time - patches[0].time >= Duration::from_secs(2));
    world.wait_event(&web, "Reloaded").await;
}
