//! Who made a change, and who let it go.

use reloader_e2e::Receiver;
use reloader_e2e::prelude::*;

use crate::site::{HOLD, LEAP_DAY, Site, WINDOW, operator};

/// Asserts that the history and the Event of the last reload name the bundle's writer and its time, and say `words`.
pub async fn assert_told(site: &Site, workload: &ObjectRef, words: &str) {
    let source = site.get(&site.ca).await;
    let mut writes = source["metadata"]["managedFields"].as_array().unwrap().iter();
    let time = writes.find(|write| write["manager"] == "replicator").unwrap()["time"].as_str().unwrap();
    let author = format!("by \"replicator\" at {time}");
    let history = site.status(workload).await.history.remove(0).message;
    for message in [history, site.wait_event(workload, "Reloaded").await.message] {
        assert!(message.contains(&author) && message.contains(words), "{message}");
    }
}

#[tokio::test]
async fn the_history_the_event_and_the_alert_name_the_field_manager_and_a_release_past_a_hold_or_a_window() {
    let released_past = async |setting, reason, words: &str| {
        let (site, alerts) = (Site::new(&[setting]).await, Receiver::start());
        let with_alerts = operator([&site]).env("ALERT_ON_RELOAD", "true").env("ALERT_WEBHOOK_URL", &alerts.url());
        let _operator = with_alerts.start().await;
        let web = site.add(deployment("web")).await;
        site.edit("new").await;
        site.assert_waits(&web, reason, "").await;

        site.release(&web).await;

        site.assert_reloads_once(&web, "new").await;
        assert_told(&site, &web, words).await;
        let alert = alerts.wait_accepted(1).await.remove(0).body;
        assert!(alert.contains("replicator") && alert.contains(words), "{alert}");
    };
    tokio::join!(
        released_past((HOLD, "true"), Reason::Held, "a user released it past a hold"),
        released_past((WINDOW, LEAP_DAY), Reason::OutsideWindow, "a user released it past a closed window"),
    );
}
