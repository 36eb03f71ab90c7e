//! What an edit that concerns no workload costs, in a small namespace and in a large one.

use std::time::Duration;

use anyhow::Result;

use super::fleet::{Fleet, in_parallel};
use super::harness::{Subject, cluster, row};
use crate::ObjectRef;
use crate::manifest::{config_map, deployment};

/// The two namespaces take turns, so that a change in the machine's speed reaches both.
const ROUNDS: u32 = 4;
const EDITS_PER_ROUND: u32 = 750;

fn unwatched() -> ObjectRef {
    ObjectRef::config_map("unwatched")
}

async fn populate(fleet: &Fleet, workloads: usize) {
    fleet.api.create(config_map(&unwatched().name, &[])).await;
    in_parallel(workloads, async |number| {
        let own = fleet.api.create(config_map(&format!("own-{number}"), &[])).await;
        fleet.api.create(deployment(&format!("app-{number}")).auto().env_from(&own)).await;
    })
    .await;
}

pub async fn measure(subject: &Subject) -> Result<()> {
    let cluster = cluster().await?;
    let (many, few) = (subject.count(3000), subject.count(300));
    let fleets = [Fleet::new(&cluster, "large").await, Fleet::new(&cluster, "small").await];
    tokio::join!(populate(&fleets[0], many), populate(&fleets[1], few));
    let mut operator = subject.in_cluster(&cluster).direct().prepare().await;
    fleets[1].start(&mut operator).await?;

    let mut times = [Duration::ZERO; 2];
    for _ in 0..ROUNDS {
        for (fleet, time) in fleets.iter().zip(&mut times) {
            let before = operator.cpu_time();
            for _ in 0..EDITS_PER_ROUND {
                fleet.edit(&unwatched()).await;
            }
            // One watch brings all ConfigMaps, so this reload shows that the operator has seen the edits.
            fleets[1].time(1, fleets[1].edit(&ObjectRef::config_map("own-0"))).await?;
            *time += operator.cpu_time() - before;
        }
    }

    let [large, small] = times.map(|time| time / (ROUNDS * EDITS_PER_ROUND));
    let result = format!("{:.2}× ({large:.0?} against {small:.0?})", large.div_duration_f64(small));
    row(&format!("CPU for an unwatched edit in a namespace of {many} workloads, over one of {few}"), &result);
    Ok(())
}
