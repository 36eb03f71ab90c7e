//! What an uninstall leaves behind.

use reloader_e2e::Tool;
use reloader_e2e::chart::{CHART, Helm, Pods};
use reloader_e2e::prelude::*;

use crate::release::{FULL_NAME, PAUSED_AT, RELEASE, crd, pause, selecting, watching};

with_each_helm!(
    an_uninstall_ends_our_pause_and_keeps_a_users_pause_and_the_crd,
    an_image_that_cannot_start_does_not_hang_the_uninstall,
);

async fn an_uninstall_ends_our_pause_and_keeps_a_users_pause_and_the_crd(version: Tool) {
    let home = World::new().await;
    let (apps, _pods) = (home.sibling().await, Pods::run(&home).await);
    let helm = Helm::new(version, &home).await;
    // Cluster-wide releases in one cluster need different names.
    let release = home.namespace();
    helm.install(release, CHART, &selecting(&apps, json!({"reloader": {"netpol": {"enabled": true}}}))).await;
    let by_hand = apps.create(deployment("by-hand").auto().spec(json!({"paused": true}))).await;
    let (web, db) = pause(&apps, "1h").await;

    helm.run(&["uninstall", release]).await.success();

    let resumed = apps.get(&web).await;
    assert_ne!(resumed["spec"]["paused"], true);
    assert_eq!(resumed["metadata"]["annotations"][PAUSED_AT], Value::Null);
    apps.wait_rolled_out(&web).await;
    assert_eq!(apps.live_values(&web, &db, "password").await, ["new"]);
    assert_eq!(apps.replica_sets(&web).await, 2);
    assert_eq!(apps.get(&by_hand).await["spec"]["paused"], true);
    assert!(home.find(&crd()).await.is_some());
    let leases = home.list("coordination.k8s.io/v1", "Lease").await;
    assert_eq!(leases[0]["spec"]["holderIdentity"], Value::Null, "the next install would wait for the Lease");
    assert_eq!(leftovers(&home, release, "clusterroles,clusterrolebindings,jobs,networkpolicies").await, "");
    assert_eq!(leftovers(&home, release, "roles,rolebindings,serviceaccounts").await, "");
}

async fn an_image_that_cannot_start_does_not_hang_the_uninstall(version: Tool) {
    let home = World::new().await;
    let _pods = Pods::run(&home).await;
    let helm = Helm::new(version, &home).await;
    let mut values = watching(&home, json!({"resumeOnUninstall": {"activeDeadlineSeconds": 2}}));
    values["image"] = json!({"tag": "missing"});
    helm.run_with(&["install", RELEASE, CHART], &values).await.success();

    let uninstall = helm.run(&["uninstall", RELEASE, "--timeout=60s"]).await;

    assert!(!uninstall.status.success(), "a hook that never ran must be reported");
    let job = home.get(&ObjectRef::new("batch/v1", "Job", &format!("{FULL_NAME}-resume"))).await;
    let conditions = job["status"]["conditions"].as_array().expect("the Job has ended");
    assert!(conditions.iter().any(|end| end["type"] == "Failed" && end["reason"] == "DeadlineExceeded"), "{job}");
    assert!(!uninstall.stderr.contains("timed out") && !uninstall.stderr.contains("context deadline"), "{uninstall:?}");
    assert!(!helm.run(&["status", RELEASE]).await.status.success(), "the release is gone");
    assert_eq!(leftovers(&home, RELEASE, "deployments,roles,rolebindings,serviceaccounts").await, "");
}

async fn leftovers(home: &World, release: &str, kinds: &str) -> String {
    home.kubectl(&["get", kinds, "--output=name", &format!("--selector=release={release}")]).await.success()
}
