//! A Namespace's cap on concurrent rollouts, and how namespaces share the install's.

use futures::future::join_all;
use reloader_e2e::prelude::*;

use crate::site::{CAP, Site, operator};

async fn add_three(site: &Site) -> Vec<ObjectRef> {
    join_all(["a", "b", "c"].map(|name| site.add(deployment(name)))).await
}

async fn rollouts(site: &Site, workloads: &[ObjectRef]) -> usize {
    join_all(workloads.iter().map(|workload| site.rollouts(workload))).await.into_iter().sum()
}

#[tokio::test]
async fn a_namespaces_cap_holds_through_a_kill_binds_no_other_and_can_be_raised() {
    let (capped, free) = (Site::new(&[(CAP, "1")]).await, Site::new(&[]).await);
    let mut operator = operator([&capped, &free]).start().await;
    let (slow, others) = tokio::join!(add_three(&capped), add_three(&free));
    for site in [&capped, &free] {
        site.kubelet().hold();
        site.edit("new").await;
    }

    free.wait_count(Reason::RollingOut, 3).await;
    capped.wait_count(Reason::Queued, 2).await;
    operator.restart().await;
    for workload in &slow {
        let status = capped.caught_up(workload).await;
        let names_the_cap = status.message.contains(&format!("{CAP} on the Namespace; held by"));
        assert!(status.reason != Reason::Queued || names_the_cap, "{}", status.message);
    }
    assert_eq!([rollouts(&capped, &slow).await, rollouts(&free, &others).await], [1, 3]);

    capped.configure(CAP, "2").await;
    capped.wait_count(Reason::RollingOut, 2).await;
    capped.wait_count(Reason::Queued, 1).await;
    capped.kubelet().release();
    join_all(slow.iter().map(|workload| capped.assert_reloads_once(workload, "new"))).await;
}

#[tokio::test]
async fn free_slots_go_round_the_namespaces_and_no_cap_of_theirs_exceeds_the_installs() {
    let (busy, quiet) = (Site::new(&[(CAP, "5")]).await, Site::new(&[]).await);
    let _operator = operator([&busy, &quiet]).args(&["--max-concurrent-rollouts=1"]).start().await;
    let (early, late) = tokio::join!(add_three(&busy), add_three(&quiet));
    busy.kubelet().hold();
    busy.edit("new").await;
    busy.wait_count(Reason::Queued, 2).await;
    quiet.edit("new").await;
    quiet.wait_count(Reason::Queued, 3).await;

    busy.kubelet().release();

    let mut turns = Vec::new();
    for (name, site, workloads) in [("busy", &busy, &early), ("quiet", &quiet, &late)] {
        for workload in workloads {
            site.assert_reloads_once(workload, "new").await;
            turns.push((site.began(workload).await, site.finished(workload).await, name));
        }
    }
    turns.sort();
    assert_eq!(Vec::from_iter(turns.iter().map(|(.., name)| *name)), ["busy", "quiet"].repeat(3));
    assert!(turns.windows(2).all(|pair| pair[0].1 < pair[1].0), "two rollouts overlap: {turns:?}");
}
