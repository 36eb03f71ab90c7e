//! How long a standby takes to lead. It reads our metrics, so it is for reloader-rs alone.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::harness::{Subject, cluster, row};
use crate::process::Signal;

pub async fn measure(subject: &Subject) -> Result<()> {
    let cluster = cluster().await?;
    let mut leader = subject.in_cluster(&cluster).direct().start().await;
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::KILL, "SIGKILL")] {
        let standby = subject.in_cluster(&cluster).direct().start().await;
        ensure!(leader.is_leader().await && !standby.is_leader().await, "the first replica does not lead alone");
        let began = Instant::now();
        leader.signal(signal);
        while !standby.is_leader().await {
            ensure!(began.elapsed() < crate::TIMEOUT, "the standby does not take over");
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        row(&format!("From {name} of the leader until a standby leads"), &format!("{:.2?}", began.elapsed()));
        leader = standby;
    }
    Ok(())
}
