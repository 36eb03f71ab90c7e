//! A volume attribute whose key `serde_json::Value` does not take literally. Its workloads are like any other.

use reloader_e2e::App;
use reloader_e2e::hostile::{RAW_VALUE_KEY, with_raw_value_key};
use reloader_e2e::prelude::*;

use crate::tenant::assert_a_neighbour_reloads_beside;

fn assert_has_the_attribute(job: &Value) {
    let attributes = &job["spec"]["template"]["spec"]["volumes"][0]["csi"]["volumeAttributes"];
    assert_eq!(*attributes, json!({RAW_VALUE_KEY: "x"}));
}

#[tokio::test]
async fn workloads_that_have_the_key_and_no_opt_in_stop_no_neighbour() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let kinds = [deployment("a"), stateful_set("b"), daemon_set("c"), job("d"), cron_job("e")];

    assert_a_neighbour_reloads_beside(&world, &mut operator, &kinds.map(with_raw_value_key)).await;
}

#[tokio::test]
async fn a_workload_that_has_the_key_reloads_whether_it_was_watched_or_listed() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let web = App::watched(&world, with_raw_value_key(deployment("web"))).await;
    web.reload("2").await;

    assert_a_neighbour_reloads_beside(&world, &mut operator, &[]).await;

    web.reload("3").await;
    web.assert_rolled(2, "3").await;
}

#[tokio::test]
async fn a_replaced_job_and_a_cron_jobs_run_keep_the_attribute() {
    let world = World::new().await;
    let operator = world.start_operator(&[]).await;
    let migrate = App::watched(&world, with_raw_value_key(job("migrate"))).await;
    let report = App::watched(&world, with_raw_value_key(cron_job("report"))).await;

    tokio::join!(migrate.reload("2"), report.reload("2"));

    world.settle(&operator).await;
    assert_eq!((world.incarnations(&migrate).await, world.jobs(&report).await), (2, 1));
    let jobs = world.list("batch/v1", "Job").await;
    assert_eq!(jobs.len(), 2);
    jobs.iter().for_each(assert_has_the_attribute);
    eventually_eq("the last pod", Some("app:1 2".to_owned()), async || migrate.started().pop()).await;
}

#[tokio::test]
async fn pods_that_have_the_key_are_evicted() {
    let world = World::new().await;
    let _operator = world.start_operator(&["--reload-strategy=evict"]).await;
    let web = App::watched(&world, with_raw_value_key(deployment("web"))).await;

    web.reload("2").await;

    web.assert_rolled(0, "2").await;
}

#[tokio::test]
async fn explain_impact_wait_and_resume_read_a_workload_that_has_the_key() {
    let world = World::new().await;
    let _operator = world.start_operator(&[]).await;
    let pausing = deployment("web").annotation("deployment.reloader.stakater.com/pause-period", "1h");
    let web = App::watched(&world, with_raw_value_key(pausing)).await;
    web.change("2").await;
    web.wait_paused().await;

    for (command, expected) in [
        (["explain", "deploy/web"], "web-config"),
        (["impact", "secret/web-config"], "deployment/web"),
        (["resume", "deploy/web"], "resumed"),
        (["wait", "deploy/web"], "current"),
    ] {
        let text = world.reloader(&command).await.success();
        assert!(text.contains(expected), "{command:?} says: {text}");
    }

    web.assert_rolled(1, "2").await;
}
