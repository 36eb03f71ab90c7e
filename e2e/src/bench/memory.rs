//! Memory and start-up time, with ten Secrets for each Deployment.

use anyhow::Result;

use super::fleet::{Fleet, in_parallel, wait_idle};
use super::harness::{Subject, cluster, mib, row, settled_and_peak};
use crate::ObjectRef;
use crate::manifest::{deployment, secret};
use crate::process::Memory;

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

pub async fn measure_empty(subject: &Subject) -> Result<()> {
    let cluster = cluster().await?;
    let mut operator = subject.in_cluster(&cluster).direct().prepare().await;
    Fleet::new(&cluster, "bench").await.start(&mut operator).await?;
    row("Memory: one ConfigMap, one Deployment", &settled_and_peak(operator.memory()));
    Ok(())
}

pub async fn measure(subject: &Subject, deployments: usize, secret_bytes: usize) -> Result<()> {
    let cluster = cluster().await?;
    let deployments = subject.count(deployments);
    let secrets = deployments * 10;
    let fleet = Fleet::new(&cluster, "bench").await;
    let source = |number: usize| ObjectRef::secret(&format!("secret-{number}"));
    in_parallel(secrets, async |number| {
        let value = format!("{:016x}", fastrand::u64(..)).repeat(secret_bytes / KEYS.len() / 16);
        fleet.api.create(secret(&source(number).name, &KEYS.map(|key| (key, value.as_str())))).await;
    })
    .await;
    in_parallel(deployments, async |number| {
        fleet.api.create(deployment(&format!("app-{number}")).auto().env_from(&source(number))).await;
    })
    .await;

    // The first start records every baseline, and the second finds them. The larger figures count.
    let mut operator = subject.in_cluster(&cluster).direct().prepare().await;
    fleet.start(&mut operator).await?;
    let first = operator.memory();
    operator.terminate().await;
    let start_up = fleet.start(&mut operator).await?;
    let second = operator.memory();
    let larger = Memory {
        resident: first.resident.max(second.resident),
        anonymous: first.anonymous.max(second.anonymous),
        peak: first.peak.max(second.peak),
    };
    let size = format!("{secrets} Secrets of {secret_bytes} bytes, {deployments} Deployments");
    row(&format!("Memory: {size}"), &settled_and_peak(larger));
    row("The same: from a restart to the first reload", &format!("{start_up:.2?}"));

    // Everything is listed again while the first copy is still there.
    cluster.restart_api_server().await;
    let api = cluster.api().in_namespace(fleet.api.namespace());
    fleet.time(1, api.set(&source(0), "round", "1")).await?;
    wait_idle(&operator).await?;
    row("The same: peak through a restart of the API server", &mib(operator.memory().peak));
    Ok(())
}
