//! `reloader.rs/after`.

use futures::future::join_all;
use reloader_e2e::prelude::*;

use crate::site::{AFTER, CAP, HOLD, Site, operator};

#[tokio::test]
async fn a_reload_waits_for_each_of_its_list_whether_pending_or_unfinished_and_through_a_kill() {
    let site = Site::new(&[]).await;
    let mut operator = operator([&site]).start().await;
    let (postgres, cache) =
        tokio::join!(site.add(stateful_set("postgres")), site.add(deployment("cache").annotation(HOLD, "true")));
    let web = site.add(deployment("web").annotation(AFTER, "statefulset/postgres, deploy/cache")).await;
    site.kubelet().hold();

    site.edit("new").await;

    site.wait_reason(&postgres, Reason::RollingOut).await;
    operator.restart().await;
    site.assert_waits(&web, Reason::WaitingForWorkload, "statefulset/postgres").await;
    site.kubelet().release();
    site.assert_waits(&web, Reason::WaitingForWorkload, "deployment/cache").await;
    site.annotate(&cache, HOLD, None).await;
    for workload in [&postgres, &cache, &web] {
        site.assert_reloads_once(workload, "new").await;
    }
    assert!(site.finished(&cache).await < site.began(&web).await);
}

#[tokio::test]
async fn it_waits_for_a_reload_that_the_operator_has_yet_to_record() {
    let site = Site::new(&[]).await;
    let operator = operator([&site]).args(&["--debounce=0s"]).start().await;
    let postgres = site.add(stateful_set("postgres")).await;
    let web = site.add(deployment("web").annotation(AFTER, "statefulset/postgres")).await;
    let slow_write = operator.proxy().inject(Match::writes().name("statefulset-postgres"), Fault::HoldBefore);

    site.edit("new").await;

    slow_write.reached().await;
    site.assert_waits(&web, Reason::WaitingForWorkload, "statefulset/postgres").await;
    assert_eq!(site.status(&postgres).await.reason, Reason::Watching);
    slow_write.release();
    site.assert_reloads_once(&web, "new").await;
    assert!(site.finished(&postgres).await < site.began(&web).await);
}

#[tokio::test]
async fn a_failure_halts_those_that_come_after_until_the_fix_has_finished() {
    let site = Site::new(&[]).await;
    let _operator = operator([&site]).start().await;
    let api = site.add(deployment("api")).await;
    let web = site.add(deployment("web").annotation(AFTER, "deployment/api")).await;
    let edge = site.add(deployment("edge").annotation(AFTER, "deployment/web")).await;

    site.edit("bad").await;
    site.assert_waits(&web, Reason::Halted, "the rollout of deployment/api failed").await;
    site.assert_waits(&edge, Reason::WaitingForWorkload, "deployment/web").await;
    site.edit("fixed").await;

    site.assert_reloads_once(&edge, "fixed").await;
    site.assert_reloads_once(&web, "fixed").await;
    assert_eq!(site.ever_read(&api), ["old", "bad", "fixed"]);
    assert!(site.finished(&api).await < site.began(&web).await);
}

#[tokio::test]
async fn a_circle_and_a_missing_workload_give_a_warning_and_hold_nothing() {
    let site = Site::new(&[]).await;
    let _operator = operator([&site]).start().await;
    let cases = [
        ("hen", "deployment/egg", "in a circle"),
        ("egg", "deployment/hen", "in a circle"),
        ("vain", "deployment/vain", "in a circle"),
        ("orphan", "statefulset/typo", "no such workload"),
        ("vague", "postgres", "expected a watched kind and a name"),
    ];
    let workloads = join_all(cases.map(|(name, after, _)| site.add(deployment(name).annotation(AFTER, after)))).await;

    site.edit("new").await;

    for (workload, (_, entry, words)) in workloads.iter().zip(cases) {
        site.assert_reloads_once(workload, "new").await;
        eventually(&format!("a warning on {workload}"), async || {
            let events = site.events(workload, "InvalidAnnotation").await;
            events.iter().any(|it| it.warning && it.message.contains(entry) && it.message.contains(words))
        })
        .await;
    }
}

#[tokio::test]
async fn a_chain_finishes_in_order_under_a_cap_of_one_though_its_last_asked_first() {
    let under = async |flags: &[&str], annotations: &[(&str, &str)]| {
        let site = Site::new(annotations).await;
        let _operator = operator([&site]).args(flags).start().await;
        let first = site.add(deployment("z").annotation("reloader.rs/debounce", "1h")).await;
        let second = site.add(deployment("m").annotation(AFTER, "deployment/z")).await;
        let third = site.add(deployment("a").annotation(AFTER, "deployment/m")).await;

        site.edit("new").await;
        site.wait_count(Reason::WaitingForWorkload, 2).await;
        site.annotate(&first, "reloader.rs/debounce", None).await;

        for (earlier, later) in [(&first, &second), (&second, &third)] {
            site.assert_reloads_once(later, "new").await;
            assert!(site.finished(earlier).await < site.began(later).await);
        }
    };
    tokio::join!(under(&["--max-concurrent-rollouts=1"], &[]), under(&[], &[(CAP, "1")]));
}

#[tokio::test]
async fn a_namespaces_default_puts_every_other_workload_after_the_one_that_it_names() {
    let site = Site::new(&[(AFTER, "statefulset/postgres")]).await;
    let _operator = operator([&site]).start().await;
    let postgres = site.add(stateful_set("postgres").annotation(HOLD, "true")).await;
    let (web, urgent) = (site.add(deployment("web")).await, site.add(deployment("urgent")).await);
    site.edit("new").await;

    site.release(&urgent).await;

    site.assert_reloads_once(&urgent, "new").await;
    site.assert_waits(&web, Reason::WaitingForWorkload, "statefulset/postgres").await;
    assert_eq!(site.events(&postgres, "InvalidAnnotation").await, []);
}

#[tokio::test]
async fn a_namespaces_default_makes_no_circle_among_those_that_it_names_and_those_that_come_before_them() {
    let site = Site::new(&[(AFTER, "statefulset/postgres, deployment/cache")]).await;
    let _operator = operator([&site]).start().await;
    let vault = site.add(deployment("vault").annotation(HOLD, "true")).await;
    let postgres = site.add(stateful_set("postgres").annotation(AFTER, "deployment/vault")).await;
    let (cache, web) = (site.add(deployment("cache")).await, site.add(deployment("web")).await);

    site.edit("new").await;

    site.assert_reloads_once(&cache, "new").await;
    site.assert_waits(&postgres, Reason::WaitingForWorkload, "deployment/vault").await;
    site.assert_waits(&web, Reason::WaitingForWorkload, "statefulset/postgres").await;
    site.annotate(&vault, HOLD, None).await;
    for workload in [&vault, &postgres, &web] {
        site.assert_reloads_once(workload, "new").await;
    }
    let audit = site.reloader(&["audit"]).await;
    assert!(audit.status.success(), "{}", audit.stdout);
}
