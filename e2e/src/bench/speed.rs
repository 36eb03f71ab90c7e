//! How fast changes reach 500 Deployments, against a client that sends the same patches and does nothing else.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::fleet::{Fleet, in_parallel, wait_idle};
use super::harness::{Subject, cluster, row};
use crate::manifest::{config_map, deployment};
use crate::{ObjectRef, Operator, Verb};

const WORKLOADS: usize = 500;
const BURSTS: usize = 3;
const EDITS: usize = 100;

fn app(number: usize) -> ObjectRef {
    ObjectRef::deployment(&format!("app-{number}"))
}

fn own(number: usize) -> ObjectRef {
    ObjectRef::config_map(&format!("own-{number}"))
}

fn shared() -> ObjectRef {
    ObjectRef::config_map("shared")
}

/// Each Deployment uses the shared ConfigMap and one of its own.
async fn populate(fleet: &Fleet) {
    fleet.api.create(config_map(&shared().name, &[("round", "none")])).await;
    in_parallel(WORKLOADS, async |number| {
        fleet.api.create(config_map(&own(number).name, &[("round", "none")])).await;
        fleet.api.create(deployment(&app(number).name).auto().env_from(&shared()).env_from(&own(number))).await;
    })
    .await;
}

async fn bare_patch(fleet: &Fleet, number: usize) {
    let marker = json!({ "name": "STAKATER_SHARED_CONFIGMAP", "value": format!("{:040x}", fastrand::u128(..)) });
    let containers = json!([{ "name": "app", "env": [marker] }]);
    fleet
        .api
        .strategic_patch(&app(number), json!({ "spec": { "template": { "spec": { "containers": containers } } } }))
        .await;
}

/// The ratio of the medians of pairs of (the operator's time, the bare time).
fn compare(pairs: Vec<(Duration, Duration)>) -> String {
    let (ours, bare): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
    let [ours, bare] = [ours, bare].map(|mut times| {
        times.sort();
        times[times.len() / 2]
    });
    format!("{:.2}× ({ours:.2?} against {bare:.2?})", ours.div_duration_f64(bare))
}

/// Watches are renewed on a timer, whatever happens.
fn requests(operator: &Operator) -> usize {
    operator.proxy().requests().iter().filter(|request| request.verb != Verb::Watch).count()
}

pub async fn measure(subject: &Subject) -> Result<()> {
    let cluster = cluster().await?;
    let watched = Fleet::new(&cluster, "watched").await;
    let bare = Fleet::new(&cluster, "bare").await;
    tokio::join!(populate(&watched), populate(&bare));
    let builder = || subject.in_cluster(&cluster).env("KUBERNETES_NAMESPACE", "watched");

    let mut operator = builder().direct().prepare().await;
    watched.start(&mut operator).await?;
    let mut pairs = Vec::new();
    for _ in 0..BURSTS {
        let ours = watched.time(WORKLOADS, watched.edit(&shared())).await?;
        wait_idle(&operator).await?;
        pairs.push((ours, bare.time(WORKLOADS, in_parallel(WORKLOADS, |number| bare_patch(&bare, number))).await?));
    }
    row("One ConfigMap, 500 Deployments: time until all are patched, over 500 bare patches", &compare(pairs));

    let mut pairs = Vec::new();
    // Each measurement starts on an API server that has finished with the last.
    let pause = || tokio::time::sleep(Duration::from_millis(50));
    for number in 0..EDITS {
        let ours = watched.time(1, watched.edit(&own(number))).await?;
        pause().await;
        let by_hand = async {
            bare.edit(&own(number)).await;
            bare_patch(&bare, number).await;
        };
        pairs.push((ours, bare.time(1, by_hand).await?));
        pause().await;
    }
    row("One edit among 500 workloads: median time to the patch, over a bare edit and patch", &compare(pairs));
    operator.terminate().await;

    count_requests(&watched, builder().prepare().await).await
}

/// Through the proxy, which would distort the times above.
async fn count_requests(fleet: &Fleet, mut operator: Operator) -> Result<()> {
    let unwatched = fleet.api.create(config_map("unwatched", &[])).await;
    fleet.start(&mut operator).await?;
    operator.proxy().clear_log();
    for _ in 0..500 {
        fleet.edit(&unwatched).await;
    }
    let needless = requests(&operator);
    let wait = fleet.time(1, fleet.edit(&own(WORKLOADS - 1))).await?;
    let result = format!("{needless} requests during the 500; the real one waits {wait:.2?}");
    row("500 edits of a ConfigMap that nobody watches, then a real one", &result);
    Ok(())
}
