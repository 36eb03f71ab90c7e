//! Today's operator under the first release's CRD, which an install with only Roles cannot replace.

use reloader_e2e::App;
use reloader_e2e::hostile::with_a_megabyte_of_references;
use reloader_e2e::prelude::*;

#[tokio::test]
async fn under_the_first_releases_crd_reloads_go_on_and_the_log_says_that_it_is_out_of_date() {
    let world = World::dedicated_with(ClusterOptions { controllers: true, crd: false }).await;
    world.install_crd(serde_saphyr::from_str(include_str!("fixtures/first-release-crd.yaml")).unwrap()).await;
    let operator = world.start_operator(&["--manage-crd=false"]).await;
    let (web, migrate) = tokio::join!(App::watched(&world, deployment("web")), App::watched(&world, job("migrate")));

    tokio::join!(web.reload("2"), migrate.reload("2"));
    // That CRD refuses the reason that this workload would otherwise get.
    let large = with_a_megabyte_of_references(deployment("large").auto()).spec(json!({"paused": true}));
    let large = world.create(large).await;

    operator.wait_log("CRD is out of date").await;
    assert_eq!(world.wait_phase(&large, Phase::Stalled).await.reason, Reason::NoPodTemplate);
    world.settle(&operator).await;
    web.assert_rolled(1, "2").await;
    assert_eq!(world.incarnations(&migrate).await, 2);
    // The API server drops the fields that it does not know. That must not start a loop of writes.
    operator.proxy().clear_log();
    world.settle(&operator).await;
    assert_eq!(operator.proxy().count(Verb::Update, "reloadstates"), 0);
}
