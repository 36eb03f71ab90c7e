//! What one tenant's objects cost the process, and a neighbour.

use anyhow::Result;

use super::fleet::{Fleet, wait_idle};
use super::harness::{Subject, cluster, mib, row};
use crate::Manifest;
use crate::hostile::{
    config_map_of_empty_keys, with_a_megabyte_of_references, with_costly_patterns, with_raw_value_key,
    with_window_that_never_opens,
};
use crate::manifest::{config_map, deployment};

pub async fn measure(subject: &Subject) -> Result<()> {
    let tenant = || deployment("tenant").auto();
    let many_keys = (0..30).map(|number| config_map_of_empty_keys(&format!("keys-{number}"), 30_000));
    let inputs = [
        ("a volume attribute that `serde_json` reserves", vec![with_raw_value_key(tenant())]),
        ("a window that never opens", vec![with_window_that_never_opens(tenant())]),
        ("50 patterns that are slow to compile", vec![with_costly_patterns(tenant())]),
        ("a workload with a megabyte of references", vec![with_a_megabyte_of_references(tenant())]),
        ("30 ConfigMaps of 30,000 keys", many_keys.collect()),
    ];
    for (description, objects) in inputs {
        row(&format!("A neighbour of {description}"), &beside(subject, objects).await?);
    }
    Ok(())
}

/// The objects reach the operator twice: by a watch, just before the neighbour's edit, and by a list after a restart.
async fn beside(subject: &Subject, objects: Vec<Manifest>) -> Result<String> {
    let cluster = cluster().await?;
    let neighbour = Fleet::new(&cluster, "neighbour").await;
    let tenant = Fleet::new(&cluster, "tenant").await;
    let source = neighbour.api.create(config_map("config", &[])).await;
    neighbour.api.create(deployment("web").auto().env_from(&source)).await;
    let mut operator = subject.in_cluster(&cluster).direct().prepare().await;
    neighbour.start(&mut operator).await?;

    for object in objects {
        tenant.api.create(object).await;
    }
    let latency = neighbour.time(1, neighbour.api.set(&source, "round", "1")).await?;
    wait_idle(&operator).await?;
    let watched = operator.memory().peak;
    operator.terminate().await;
    let start_up = neighbour.start(&mut operator).await?;

    let peak = mib(watched.max(operator.memory().peak));
    Ok(format!("patched {latency:.2?} after its edit and {start_up:.2?} after a restart; {peak} peak"))
}
