//! What it costs to judge reloads by their pods. It reads our states, so it is for reloader-rs alone.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::fleet::{Fleet, MAX_WAIT, in_parallel, wait_idle};
use super::harness::{Subject, cluster, mib, row};
use crate::manifest::{config_map, deployment, object};
use crate::{Cluster, ClusterOptions, Verb};

/// A watch that was left open is renewed within this time.
const LONGEST_WATCH: Duration = Duration::from_secs(60);

/// Waits until `count` objects of the kind are as `wanted`.
async fn wait_for(fleet: &Fleet, kind: [&str; 2], count: usize, wanted: impl Fn(&Value) -> bool) -> Result<()> {
    let began = Instant::now();
    while fleet.api.list(kind[0], kind[1]).await.iter().filter(|object| wanted(object)).count() < count {
        ensure!(began.elapsed() < MAX_WAIT, "not every {} got there", kind[1]);
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}

/// With real controllers and the stand-in kubelet. The requests go through the proxy, which counts them and speaks only
/// HTTP/1.1, so no connection is shared.
pub async fn measure_rollouts(subject: &Subject) -> Result<()> {
    const DEPLOYMENTS: [&str; 2] = ["apps/v1", "Deployment"];
    const STATES: [&str; 2] = ["reloader.rs/v1alpha1", "ReloadState"];
    let cluster = Cluster::dedicated(ClusterOptions::default()).await?;
    let count = subject.count(500);
    let fleet = Fleet::new(&cluster, "bench").await;
    fleet.api.apply(object("v1", "ServiceAccount", "default")).await;
    let shared = fleet.api.create(config_map("shared", &[])).await;
    in_parallel(count, |number| fleet.api.create(deployment(&format!("app-{number}")).auto().env_from(&shared))).await;
    wait_for(&fleet, DEPLOYMENTS, count, |deployment| deployment["status"]["availableReplicas"] == 1).await?;
    let mut operator = subject.in_cluster(&cluster).prepare().await;
    Fleet::new(&cluster, "probe").await.start(&mut operator).await?;

    // No new pod becomes ready until every rollout has begun.
    let kubelet = cluster.kubelet.control(fleet.api.namespace());
    kubelet.hold();
    operator.proxy().clear_log();
    fleet.time(count, fleet.edit(&shared)).await?;
    wait_for(&fleet, DEPLOYMENTS, count, |deployment| deployment["status"]["replicas"] == 2).await?;
    wait_for(&fleet, STATES, count, |state| state["status"]["phase"] == "RollingOut").await?;
    let descriptors = operator.descriptors();
    kubelet.release();
    wait_for(&fleet, STATES, count, |state| state["status"]["phase"] == "Current").await?;
    wait_idle(&operator).await?;

    // The other watches are renewed on a timer, whatever happens.
    let requests = operator.proxy().requests();
    let caused = requests.iter().filter(|request| request.verb != Verb::Watch || request.resource == "pods");
    let result = format!("{:.2} requests a reload, {descriptors} descriptors", caused.count() as f64 / count as f64);
    row(&format!("{count} rollouts at once, each followed to its last pod"), &result);

    operator.proxy().clear_log();
    tokio::time::sleep(LONGEST_WATCH).await;
    let for_pods = operator.proxy().requests().iter().filter(|request| request.resource == "pods").count();
    row("The same: requests for pods once they have finished", &format!("{for_pods} in {LONGEST_WATCH:?}"));
    Ok(())
}

/// Without controllers a reload never finishes, so the watch of pods stays open and brings every one of them.
pub async fn measure_bystanders(subject: &Subject) -> Result<()> {
    let cluster = cluster().await?;
    let count = subject.count(5000);
    let fleet = Fleet::new(&cluster, "bench").await;
    fleet.api.create(object("v1", "ServiceAccount", "default")).await;
    let source = fleet.api.create(config_map("config", &[])).await;
    fleet.api.create(deployment("web").auto().env_from(&source)).await;
    let mut operator = subject.in_cluster(&cluster).direct().prepare().await;
    fleet.start(&mut operator).await?;
    let before = operator.memory();

    let spec = json!({ "containers": [{ "name": "app", "image": "app:1" }] });
    in_parallel(count, |number| fleet.api.create(object("v1", "Pod", &format!("pod-{number}")).spec(spec.clone())))
        .await;
    fleet.time(1, fleet.edit(&source)).await?;
    wait_idle(&operator).await?;

    let result = format!("{} before, {} after", mib(before.resident), mib(operator.memory().resident));
    row(&format!("Memory: {count} other pods appear during a reload"), &result);
    Ok(())
}
