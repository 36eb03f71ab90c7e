//! `reloader.rs/soak` and `--soak`.

use reloader_e2e::kubelet::Failure;
use reloader_e2e::prelude::*;

use crate::scene::{ONE_AT_A_TIME, Scene};

const SOAK: &str = "reloader.rs/soak";

#[tokio::test]
async fn content_that_fails_late_reaches_one_of_five_workloads() {
    let scene = Scene::start(&[ONE_AT_A_TIME[0], ONE_AT_A_TIME[1], "--soak=2m"]).await;
    scene.add_fleet(5, json!({})).await;
    scene.fail_pods_on_bad_config(Failure::CrashAfter(Duration::from_secs(5)));

    scene.edit("bad").await;

    let halted = scene.wait_count(Reason::Halted, 4).await;
    let failed = scene.wait_count(Reason::RolloutFailed, 1).await.remove(0);
    let cause = format!("the new pod {} ", scene.started_pods(&failed)[1].name);
    assert!(scene.status(&failed).await.message.contains(&cause));
    for web in &halted {
        scene.assert_pods(web, 0, &["old"]).await;
    }
}

#[tokio::test]
async fn a_soak_keeps_its_slot_through_a_kill_and_can_be_shortened_while_it_runs() {
    let mut scene = Scene::start(&["--max-concurrent-rollouts=1"]).await;
    let soaking = |name| scene.add(deployment(name).annotation(SOAK, "30m"));
    tokio::join!(soaking("a"), soaking("b"));
    scene.edit("new").await;
    let first = scene.wait_count(Reason::Soaking, 1).await.remove(0);
    let second = scene.wait_count(Reason::Queued, 1).await.remove(0);

    scene.operator.restart().await;

    assert_eq!(scene.caught_up(&first).await.reason, Reason::Soaking);
    assert_eq!(scene.caught_up(&second).await.reason, Reason::Queued);
    assert!(!scene.reloader(&["wait", &first.to_string(), "--timeout=1s"]).await.status.success());

    for web in [&first, &second] {
        scene.annotate(web, SOAK, "1s").await;
    }
    for web in [&first, &second] {
        scene.assert_reloads_once(web, "new").await;
    }
}

#[tokio::test]
async fn a_pod_that_was_unready_for_a_moment_while_no_operator_ran_fails_the_soak() {
    let mut scene = Scene::start(&[]).await;
    let web = scene.add(deployment("web").annotation(SOAK, "30m")).await;
    // A pod that is ready in the second of its creation cannot be told from one that a scale-up adds in that second.
    scene.kubelet().delay_readiness(Duration::from_secs(1));
    scene.edit("bad").await;
    scene.wait_reason(&web, Reason::Soaking).await;
    scene.operator.kill();
    next_second().await;

    scene.fail_pods_on_bad_config(Failure::Unready);
    eventually("the pod to be unready", async || scene.get(&web).await["status"]["readyReplicas"].is_null()).await;
    scene.kubelet().release();
    scene.wait_rolled_out(&web).await;
    scene.operator.start().await;

    let failed = scene.wait_reason(&web, Reason::RolloutFailed).await;
    assert!(failed.message.contains("turned unready during the soak"), "{}", failed.message);
}
