//! The checks, in the order in which they run.

use reloader_e2e::prelude::*;

use crate::shop::{KEY, PATIENCE, RELEASE, Shop, application};

/// Once `wait` has returned, the old password can be revoked: no process has it, not even a terminating one.
pub async fn a_rotation_reaches_every_process(shop: &Shop) {
    shop.set(&shop.db, KEY, "second").await;

    shop.reloader(&["wait", "secret/db"]).await.success();

    assert_eq!(shop.passwords(&shop.worker).await, ["second"]);
    assert_eq!(shop.passwords(&shop.web).await, ["second"]);
    assert_eq!(shop.rollouts(&shop.web).await, 1);
    assert_eq!(shop.rollouts(&shop.worker).await, 0, "an eviction leaves the template alone");
}

pub async fn a_crash_loop_halts_the_change_until_it_is_fixed(shop: &Shop) {
    let (serving, working) = (shop.pods(&shop.web).await, shop.pods(&shop.worker).await);

    shop.set(&shop.db, KEY, "bad").await;

    let failed = shop.wait_reason(&shop.web, Reason::RolloutFailed).await;
    let crashing = shop.pods(&shop.web).await.into_iter().find(|pod| !serving.contains(pod)).expect("a new pod");
    assert!(failed.message.contains(&crashing), "{}", failed.message);
    shop.wait_reason(&shop.worker, Reason::Halted).await;
    assert!(!shop.reloader(&["wait", "secret/db"]).await.status.success());
    assert_eq!(shop.pods(&shop.worker).await, working);
    assert_eq!(shop.passwords(&shop.worker).await, ["second"]);

    shop.set(&shop.db, KEY, "third").await;

    shop.reloader(&["wait", "secret/db"]).await.success();
    assert_eq!(shop.passwords(&shop.worker).await, ["third"]);
    assert_eq!(shop.passwords(&shop.web).await, ["third"]);
    assert_eq!(shop.rollouts(&shop.web).await, 3);
}

pub async fn a_kept_copy_of_an_immutable_secret_is_no_success(shop: &Shop) {
    let immutable = |name, password| secret(name, &[(KEY, password)]).merge(json!({"immutable": true}));
    let token = shop.create(immutable("token", "old")).await;
    let vault = shop.create(application("vault", &token)).await;
    shop.wait_running(&vault, &token).await;

    shop.delete(&token).await;
    shop.create(immutable("token", "new")).await;

    let wait = shop.reloader(&["wait", "secret/token"]).await;
    assert!(!wait.status.success() && wait.stderr.contains("immutable"), "{wait:?}");
    shop.wait_reason(&vault, Reason::KeptCopy).await;
    assert!(shop.wait_event(&vault, "KeptCopy").await.warning);
    assert_eq!(shop.rollouts(&vault).await, 1);
    shop.wait_password(&vault, "old").await;

    let renamed = shop.create(immutable("token-2", "new")).await;
    shop.replace(application("vault", &renamed)).await;

    shop.wait_password(&vault, "new").await;
    shop.reloader(&["wait", "deployment/vault"]).await.success();
}

pub async fn an_uninstall_ends_the_pause_and_leaves_no_pod(shop: &Shop) {
    shop.annotate(&shop.web, "deployment.reloader.stakater.com/pause-period", "1h").await;
    shop.set(&shop.db, KEY, "fourth").await;
    shop.wait_phase(&shop.web, Phase::Paused).await;

    shop.helm.run(&["uninstall", RELEASE, "--timeout=4m"]).await.success();

    assert_ne!(shop.get(&shop.web).await["spec"]["paused"], true);
    shop.wait_password(&shop.web, "fourth").await;
    let pods = async || shop.home.list("v1", "Pod").await;
    eventually_within(PATIENCE, "the release's pods to go", async || pods().await.is_empty()).await;
}
