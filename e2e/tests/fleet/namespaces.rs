//! Settings on a Namespace.

use futures::future::join_all;
use reloader_e2e::prelude::*;

use crate::site::{AFTER, CAP, HOLD, LEAP_DAY, STAGE, Site, WINDOW, operator};

const AUTO: &str = "reloader.stakater.com/auto";
const COOLDOWN: &str = "reloader.rs/cooldown";
const ENFORCE: &str = "reloader.rs/enforce";
const STRATEGY: &str = "reloader.rs/strategy";

#[tokio::test]
async fn a_setting_comes_from_the_workload_then_the_namespace_then_the_flag() {
    let (site, plain) = (Site::new(&[(WINDOW, LEAP_DAY)]).await, Site::new(&[]).await);
    let _operator = operator([&site, &plain]).args(&["--reload-strategy=notify"]).start().await;
    site.configure(STRATEGY, "annotations").await;
    let (inherits, overrides, by_flag) = tokio::join!(
        site.add(deployment("inherits")),
        site.add(deployment("overrides").annotation(WINDOW, "always")),
        plain.add(deployment("by-flag")),
    );

    site.edit("new").await;
    plain.edit("new").await;

    site.assert_reloads_once(&overrides, "new").await;
    site.assert_waits(&inherits, Reason::OutsideWindow, "").await;
    plain.assert_waits(&by_flag, Reason::Notified, "").await;
}

#[tokio::test]
async fn auto_covers_workloads_that_have_no_annotation_but_no_job_or_cron_job() {
    let site = Site::new(&[]).await;
    let operator = operator([&site]).start().await;
    let third_party = site.create(deployment("third-party").env_from(&site.ca)).await;
    let opted_out = site.create(deployment("opted-out").annotation(AUTO, "false").env_from(&site.ca)).await;
    let migrate = site.create(job("migrate").env_from(&site.ca)).await;
    let report = site.create(cron_job("report").env_from(&site.ca)).await;
    let opted_in = site.add(cron_job("opted-in")).await;

    site.configure(AUTO, "true").await;
    site.wait_watched(&third_party).await;
    site.edit("new").await;

    site.assert_reloads_once(&third_party, "new").await;
    site.settle(&operator).await;
    assert_eq!([site.rollouts(&opted_out).await, site.jobs(&report).await], [0, 0]);
    assert_eq!([site.incarnations(&migrate).await, site.jobs(&opted_in).await], [1, 1]);

    site.configure(AUTO, None).await;
    eventually("its state to go", async || site.state(&third_party).await.is_none()).await;
    site.edit("newer").await;
    site.settle(&operator).await;
    assert_eq!(site.rollouts(&third_party).await, 1);
}

#[tokio::test]
async fn no_workload_escapes_what_its_namespace_enforces() {
    let site = Site::new(&[(WINDOW, LEAP_DAY), (COOLDOWN, "1h"), (ENFORCE, "window, cooldown")]).await;
    let _operator = operator([&site]).start().await;
    let web = site.add(deployment("web").annotation(WINDOW, "always").pod_annotation(COOLDOWN, "0s")).await;

    site.edit("new").await;
    site.assert_waits(&web, Reason::OutsideWindow, "").await;
    assert!(site.wait_event(&web, "InvalidAnnotation").await.message.contains("reloader.rs/enforce on the Namespace"));

    site.configure(ENFORCE, "cooldown").await;
    site.assert_reloads_once(&web, "new").await;
    site.edit("newer").await;
    site.wait_reason(&web, Reason::Cooldown).await;
    assert_eq!(site.rollouts(&web).await, 1);
}

#[tokio::test]
async fn adding_and_removing_settings_restarts_nothing_and_drops_no_pending_reload() {
    let site = Site::new(&[]).await;
    let operator = operator([&site]).start().await;
    let other = site.create(secret("other", &[("used", "1"), ("unused", "1")])).await;
    let idle = site.create(deployment("idle").auto().env_key(&other, "used")).await;
    site.wait_baseline(&idle, &[&other]).await;
    let waiting = site.add(deployment("waiting").annotation(HOLD, "true")).await;
    site.edit("new").await;
    let since = site.assert_waits(&waiting, Reason::Held, "").await.pending.unwrap().since;
    let settings = [
        (AUTO, "true"),
        (STRATEGY, "annotations"),
        ("reloader.rs/keys", "used"),
        ("reloader.rs/debounce", "1h"),
        (COOLDOWN, "1h"),
        (WINDOW, LEAP_DAY),
        ("reloader.rs/rollout-timeout", "1h"),
        ("reloader.rs/soak", "1h"),
        (AFTER, "deployment/idle"),
        (ENFORCE, "window, keys"),
        (CAP, "1"),
        (STAGE, "1"),
        (HOLD, "true"),
    ];

    for (name, value) in settings {
        site.configure(name, value).await;
    }
    site.assert_waits(&waiting, Reason::Held, "on the namespace").await;
    assert_eq!(site.caught_up(&idle).await.reason, Reason::Watching);
    for (name, _) in settings {
        site.configure(name, None).await;
    }

    let status = site.assert_waits(&waiting, Reason::Held, "on the workload").await;
    assert_eq!(status.pending.unwrap().since, since);
    site.annotate(&waiting, HOLD, None).await;
    site.assert_reloads_once(&waiting, "new").await;
    site.settle(&operator).await;
    assert_eq!(site.rollouts(&idle).await, 0);
}

#[tokio::test]
async fn a_new_leader_decides_nothing_until_it_has_read_the_namespace() {
    let site = Site::new(&[(AUTO, "true"), (WINDOW, LEAP_DAY)]).await;
    let mut operator = operator([&site]).args(&["--debounce=0s"]).start().await;
    let by_namespace = site.create(deployment("by-namespace").env_from(&site.ca)).await;
    site.wait_watched(&by_namespace).await;
    let by_itself = site.add(deployment("by-itself")).await;
    operator.terminate().await;
    site.edit("new").await;

    let failing_list = operator.proxy().inject(Match::request(Verb::List, "namespaces"), Fault::Status(500));
    operator.spawn();
    operator.wait_leading().await;
    operator.wait_idle().await;
    drop(failing_list);

    for workload in [&by_namespace, &by_itself] {
        site.assert_waits(workload, Reason::OutsideWindow, "").await;
        assert_eq!(site.incarnations(&state_ref(workload)).await, 1);
    }
}

#[tokio::test]
async fn nothing_is_decided_in_a_new_namespace_that_a_lagging_watch_has_not_shown() {
    let home = Site::around(World::dedicated().await, &[], config_map).await;
    let operator = home.operator().without("--namespaces").start().await;
    let lag = operator.proxy().lag_watches("namespaces");
    let site = Site::around(home.sibling().await, &[(WINDOW, LEAP_DAY)], config_map).await;
    let web = site.create(deployment("web").auto().env_from(&site.ca)).await;
    site.wait_rolled_out(&web).await;
    home.settle(&operator).await;

    site.edit("new").await;
    home.settle(&operator).await;
    lag.release();

    site.assert_waits(&web, Reason::OutsideWindow, "").await;
}

#[tokio::test]
async fn a_mistake_on_a_namespace_gets_a_warning_and_a_condition_until_it_is_mended() {
    let (unreadable, labelled) = (Site::new(&[(HOLD, "maybe")]).await, Site::new(&[]).await);
    let _operator = operator([&unreadable, &labelled]).start().await;
    let sites = [(&unreadable, "cannot be read"), (&labelled, "is a label")];
    join_all(sites.map(|(site, _)| site.add(deployment("web")))).await;
    let web = ObjectRef::deployment("web");
    let is_misconfigured = async |site: &Site| {
        site.status(&web).await.conditions.iter().any(|condition| condition.type_ == "Misconfigured")
    };

    labelled.label(&labelled.namespace_ref(), HOLD, "true").await;

    for (site, words) in sites {
        let event = site.wait_event(&web, "InvalidAnnotation").await;
        let is_named = [HOLD, "on the Namespace", words].iter().all(|part| event.message.contains(part));
        assert!(event.warning && is_named && is_misconfigured(site).await, "{event:?}");
        site.edit("new").await;
    }
    labelled.assert_reloads_once(&web, "new").await;
    unreadable.assert_waits(&web, Reason::Held, "on the namespace").await;
    unreadable.configure(HOLD, "no").await;
    unreadable.assert_reloads_once(&web, "new").await;
    assert!(!is_misconfigured(&unreadable).await);
}
