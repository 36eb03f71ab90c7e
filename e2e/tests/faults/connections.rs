//! Watches that share HTTP/2 connections. The proxy speaks HTTP/1.1, so these operators go straight to the API server.

use reloader_e2e::App;
use reloader_e2e::prelude::*;

/// Nine watches each: more than the API server allows on two connections.
const NAMESPACES: usize = 25;

/// How many watches of single namespaces the API server is serving.
async fn open_watches(world: &World) -> usize {
    let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let metrics = world.cluster().client().request_text(request).await.unwrap();
    let series = metrics.lines().filter(|line| line.starts_with("apiserver_longrunning_requests{"));
    let watches = series.filter(|line| line.contains(r#"scope="namespace""#) && line.contains(r#"verb="WATCH""#));
    watches.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum()
}

async fn assert_shared(world: &World, operator: &Operator) {
    // The ninth watch is that of the Namespace itself.
    eventually("every watch to be open", async || open_watches(world).await >= NAMESPACES * 8).await;
    operator.wait_ready().await;
    eventually("the operator to hold few descriptors", async || match operator.descriptors() {
        ..70 => Ok(()),
        many => Err(many),
    })
    .await;
}

#[tokio::test]
async fn hundreds_of_watches_share_a_few_connections_and_do_so_again_after_the_api_server_restarts() {
    let world = World::dedicated().await;
    let mut names = vec![world.namespace().to_owned()];
    for number in 1..NAMESPACES {
        names.push(world.create(object("v1", "Namespace", &format!("team-{number}"))).await.name);
    }
    let operator = world.operator().args(&["--namespaces", &names.join(",")]).direct().start().await;
    let web = App::watched(&world, deployment("web")).await;
    assert_shared(&world, &operator).await;
    web.reload("2").await;

    world.cluster().restart_api_server().await;

    assert_shared(&world, &operator).await;
    web.reload("3").await;
    web.assert_rolled(2, "3").await;
}
