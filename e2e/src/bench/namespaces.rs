//! What `--namespaces` costs, with its lists and watches for each name.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::fleet::{Fleet, create_namespace, in_parallel};
use super::harness::{Subject, cluster, mib, row, settled_and_peak};
use crate::manifest::{deployment, secret};
use crate::{Cluster, Operator};

/// Long enough for the first statuses to be written.
const SETTLING: Duration = Duration::from_secs(10);

/// The mean life of one of so many watches, so that each is renewed once.
const IDLE: Duration = Duration::from_secs(100);

fn name(number: usize) -> String {
    format!("team-{number}")
}

/// An operator for the namespace `bench` and so many others.
async fn operator_for(subject: &Subject, cluster: &Arc<Cluster>, others: usize) -> Operator {
    let names: Vec<_> = (0..others).map(name).chain(["bench".to_owned()]).collect();
    subject.in_cluster(cluster).args(&["--namespaces", &names.join(",")]).direct().prepare().await
}

pub async fn measure_many(subject: &Subject) -> Result<()> {
    let cluster = cluster().await?;
    let count = subject.count(500);
    let fleet = Fleet::new(&cluster, "bench").await;
    in_parallel(count - 1, async |number| {
        let api = create_namespace(&fleet.api, &name(number)).await;
        let source = api.create(secret("db", &[("password", "old")])).await;
        api.create(deployment("web").auto().env_from(&source)).await;
    })
    .await;

    let mut operator = operator_for(subject, &cluster, count - 1).await;
    fleet.start_working(&mut operator).await?;
    tokio::time::sleep(SETTLING).await;
    let before = operator.cpu_time();
    tokio::time::sleep(IDLE).await;
    let cpu = (operator.cpu_time() - before).mul_f64(60.0 / IDLE.as_secs_f64());

    row(&format!("Memory: `--namespaces` with {count} names"), &settled_and_peak(operator.memory()));
    let result = format!("{} descriptors, {cpu:.2?} of CPU", operator.descriptors());
    row("The same: an idle minute", &result);
    Ok(())
}

pub async fn measure_large_secrets(subject: &Subject) -> Result<()> {
    const NAMESPACES: usize = 20;
    let cluster = cluster().await?;
    let fleet = Fleet::new(&cluster, "bench").await;
    let value = "x".repeat(1 << 20);
    in_parallel(NAMESPACES, async |number| {
        let api = create_namespace(&fleet.api, &name(number)).await;
        for number in 0..8 {
            api.create(secret(&format!("large-{number}"), &[("a", &value)])).await;
        }
    })
    .await;

    let mut operator = operator_for(subject, &cluster, NAMESPACES).await;
    fleet.start(&mut operator).await?;

    let result = format!("{} peak", mib(operator.memory().peak));
    row("A start with 20 named namespaces, each with eight Secrets of 1 MiB", &result);
    Ok(())
}
