//! The `notify` strategy, and `--dry-run`.

use reloader_e2e::prelude::*;

use crate::scene::{STRATEGY, Scene};

#[tokio::test]
async fn notify_records_and_alerts_once_and_restarts_nothing() {
    let (mut scene, alerts) = Scene::with_alerts(&[]).await;
    let web = scene.add(deployment("web").annotation(STRATEGY, "notify")).await;
    let report = scene.add(cron_job("report").annotation(STRATEGY, "notify")).await;

    scene.edit("new").await;

    for workload in [&web, &report] {
        let status = scene.wait_reason(workload, Reason::Notified).await;
        assert_eq!((status.phase, status.reloads, status.history[0].outcome), (Phase::Current, 0, Outcome::Notified));
        assert!(!scene.wait_event(workload, "Notified").await.warning);
    }
    let posted = || alerts.deliveries().into_iter().map(|alert| alert.body).collect::<Vec<_>>().join("\n");
    let mentions = || ["Deployment ", "CronJob "].map(|kind| posted().matches(kind).count());
    eventually_eq("the alerts about each workload", [1, 1], async || mentions()).await;
    scene.operator.restart().await;
    scene.settle().await;
    scene.assert_pods(&web, 0, &["old"]).await;
    assert_eq!(scene.jobs(&report).await, 0);
    assert_eq!(mentions(), [1, 1]);
    assert!(posted().contains("nothing was restarted"), "{}", posted());
}

#[tokio::test]
async fn a_dry_run_writes_to_no_workload_and_turning_it_off_restarts_nothing() {
    let mut scene = Scene::start(&["--dry-run"]).await;
    let (web, evicted, stuck, report, migrate) = tokio::join!(
        scene.add(deployment("web").annotation(STRATEGY, "env-vars")),
        scene.add(deployment("evicted").annotation(STRATEGY, "evict")),
        scene.add(deployment("stuck")),
        scene.add(cron_job("report")),
        scene.add(job("migrate")),
    );
    let overdue = json!({"annotations": {"deployment.reloader.stakater.com/paused-at": "2020-01-01T00:00:00Z"}});
    scene.as_manager("Reloader").patch(&stuck, json!({"metadata": overdue, "spec": {"paused": true}})).await;
    let assert_untouched = async |scene: &Scene| {
        scene.settle().await;
        for workload in [&web, &evicted, &stuck] {
            scene.assert_pods(workload, 0, &["old"]).await;
        }
        assert_eq!((scene.jobs(&report).await, scene.incarnations(&migrate).await), (0, 1));
    };

    scene.edit("new").await;

    for workload in [&web, &evicted, &stuck, &report, &migrate] {
        let status = scene.wait_status(workload, "a record", |status| !status.history.is_empty()).await;
        assert!(status.history[0].message.contains("--dry-run"), "{status:?}");
    }
    assert_untouched(&scene).await;
    assert_eq!(scene.get(&stuck).await["spec"]["paused"], true);
    let mut writes = scene.operator.proxy().writes();
    writes.retain(|it| !["reloadstates", "events", "secrets", "customresourcedefinitions"].contains(&&*it.resource));
    assert!(writes.is_empty(), "{writes:?}");

    scene.operator.restart_with(&[]).await;

    eventually("the overdue pause to end", async || scene.get(&stuck).await["spec"]["paused"] != true).await;
    assert_untouched(&scene).await;
    scene.edit("newer").await;
    scene.assert_reloads_once(&web, "newer").await;
}
