//! How long `kubectl reloader audit -A` takes. It is for reloader-rs alone.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::fleet::{Fleet, create_namespace, in_parallel};
use super::harness::{Subject, cluster, row};
use crate::manifest::{deployment, secret};
use crate::process;

const NAMESPACES: usize = 20;

pub async fn measure(subject: &Subject) -> Result<()> {
    let cluster = cluster().await?;
    let count = subject.count(2000);
    let fleet = Fleet::new(&cluster, "bench").await;
    let mut namespaces = Vec::new();
    for number in 0..NAMESPACES {
        namespaces.push(create_namespace(&fleet.api, &format!("team-{number}")).await);
    }
    in_parallel(count, async |number| {
        let api = &namespaces[number % NAMESPACES];
        let source = api.create(secret(&format!("secret-{number}"), &[("password", "old")])).await;
        api.create(deployment(&format!("app-{number}")).auto().env_from(&source)).await;
    })
    .await;
    let mut operator = subject.in_cluster(&cluster).direct().prepare().await;
    fleet.start(&mut operator).await?;

    let began = Instant::now();
    let output = process::run(cluster.command(&subject.program).args(["audit", "-A", "-o", "json"]), "").await?;
    let took = began.elapsed();

    let report: Value = serde_json::from_str(&output.success())?;
    ensure!(report["covered"].as_u64() >= Some(count as u64), "the audit missed workloads: {report}");
    row(&format!("`kubectl reloader audit -A` over {count} workloads"), &format!("{took:.2?}"));
    Ok(())
}
