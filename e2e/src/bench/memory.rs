//! Memory and start-up time, with ten Secrets for each Deployment.

use anyhow::Result;

use super::fleet::{Fleet, in_parallel};
use super::harness::{Subject, cluster, row};
use crate::ObjectRef;
use crate::manifest::{deployment, secret};

pub async fn measure(subject: &Subject, deployments: usize) -> Result<()> {
    let cluster = cluster().await?;
    let secrets = deployments * 10;
    let fleet = Fleet::new(&cluster, "bench").await;
    let name = |number: usize| format!("secret-{number}");
    in_parallel(secrets, async |number| {
        let values: [String; 4] = std::array::from_fn(|_| (0..2048).map(|_| fastrand::alphanumeric()).collect());
        let data: Vec<_> = ["a", "b", "c", "d"].into_iter().zip(values.iter().map(String::as_str)).collect();
        fleet.api.create(secret(&name(number), &data)).await;
    })
    .await;
    in_parallel(deployments, async |number| {
        fleet.api.create(deployment(&format!("app-{number}")).auto().env_from(&ObjectRef::secret(&name(number)))).await;
    })
    .await;

    // The first start records every baseline, and the second finds them. The larger figures count.
    let mut operator = subject.in_cluster(&cluster).direct().prepare().await;
    fleet.start(&mut operator).await?;
    let first = operator.memory();
    operator.terminate().await;
    let start_up = fleet.start(&mut operator).await?;
    let second = operator.memory();

    let mib = |first: u64, second: u64| first.max(second) as f64 / f64::from(1 << 20);
    let settled = mib(first.resident, second.resident);
    let peak = mib(first.peak, second.peak);
    let size = format!("{secrets} Secrets of 8 KiB, {deployments} Deployments");
    row(&format!("Resident memory: {size}"), &format!("{settled:.1} MiB settled, {peak:.1} MiB peak"));
    row(&format!("From a restart to the first reload: {size}"), &format!("{start_up:.2?}"));
    Ok(())
}
