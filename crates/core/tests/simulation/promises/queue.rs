//! Whatever waits for others gets its turn: every slot ends, none lies idle, and no waits go in a circle.
//!
//! These are judged whenever the operator has nothing to do. By the end of a history, timeouts would have hidden them.

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Method, Phase, Reason, ReloadStateStatus, Stage};

use super::tally::{Check, Tally, Verdict, broken};
use crate::{
    clock::Version,
    cluster::{App, Cluster},
};

/// The operator writes progress down only this often in one timeout, and counts from that write.
const WRITES_PER_TIMEOUT: i32 = 10;

/// The last sign of life of each workload's reload.
pub struct Queue(Vec<Option<Sign>>);

struct Sign {
    of: Activity,
    /// When the operator had first heard of it, at the latest.
    at: Timestamp,
}

/// What changes when a reload gets on.
#[derive(PartialEq)]
struct Activity {
    id: String,
    stage: Stage,
    reason: Reason,
    slot_since: Option<Timestamp>,
    workload: Version,
    pods: Vec<(Version, bool)>,
}

impl Activity {
    /// `None` unless the state shows a reload at a stage that takes a slot.
    fn of(app: &App) -> Option<Self> {
        let reload = app.status()?.reload.as_ref()?;
        let is_at_rest = matches!(reload.reason, Reason::PausedByUser | Reason::ManualRollout | Reason::ReloadFail);
        if is_at_rest || reload.method == Method::Absorb || matches!(reload.stage, Stage::Failed | Stage::Reverted) {
            return None;
        }
        Some(Self {
            id: reload.id.clone(),
            stage: reload.stage,
            reason: reload.reason,
            slot_since: reload.slot_since,
            workload: app.live.as_ref()?.version,
            pods: app.pods.iter().map(|pod| (pod.born, pod.is_ready())).collect(),
        })
    }
}

impl Queue {
    pub fn new(cluster: &Cluster) -> Self {
        Self(cluster.apps.iter().map(|_| None).collect())
    }

    pub fn check_idle(&mut self, cluster: &Cluster, tally: &Tally) -> Verdict {
        if cluster.apps.len() == 1 {
            return Ok(());
        }
        for (sign, app) in self.0.iter_mut().zip(&cluster.apps) {
            let activity = Activity::of(app);
            if sign.as_ref().map(|sign| &sign.of) != activity.as_ref() {
                *sign = activity.map(|of| Sign { of, at: cluster.now });
            }
        }
        self.check_slots(cluster, tally)?;
        check_for_deadlock(cluster, tally)
    }

    fn check_slots(&self, cluster: &Cluster, tally: &Tally) -> Verdict {
        let timeout = SignedDuration::from_secs(cluster.flags.rollout_timeout_seconds);
        let is_overdue = |sign: &Sign| cluster.now > sign.at + timeout + timeout / WRITES_PER_TIMEOUT;
        let is_full = |namespace: usize, counts: &dyn Fn(&Sign) -> bool| {
            let holders = || self.0.iter().zip(&cluster.apps).filter(|(sign, _)| sign.as_ref().is_some_and(counts));
            let neighbours = holders().filter(|(_, app)| app.shape.namespace == namespace).count();
            cluster.flags.max_concurrent_rollouts.is_some_and(|cap| holders().count() >= cap)
                || cluster.namespace(namespace).cap().is_some_and(|cap| neighbours >= cap)
        };
        for app in &cluster.apps {
            let namespace = app.shape.namespace;
            let is_queued = app.is_opted_in() && app.status().is_some_and(|status| status.reason == Reason::Queued);
            if is_queued {
                let how = format!("{} is queued, and a slot is free", app.name);
                tally.require(Check::FreeSlotIsUsed, is_full(namespace, &|_| true), &how)?;
            }
            if is_full(namespace, &|_| true) && !is_full(namespace, &|sign| !is_overdue(sign)) {
                let how = format!("{} is queued for a slot whose holder makes no progress", app.name);
                tally.require(Check::SlotEnds, !is_queued, &how)?;
            }
        }
        Ok(())
    }
}

/// If one workload waits for others with no end in sight, then one of those must be waiting for something else.
fn check_for_deadlock(cluster: &Cluster, tally: &Tally) -> Verdict {
    let statuses = || cluster.apps.iter().filter_map(App::status);
    let waits_for_others = |status: &&ReloadStateStatus| {
        let reasons = [Reason::Queued, Reason::WaitingForStage, Reason::WaitingForWorkload];
        reasons.contains(&status.reason) && status.until.is_none()
    };
    let Some(waiting) = statuses().find(waits_for_others) else { return Ok(()) };
    let is_at_work = |status: &&ReloadStateStatus| {
        status.reload.is_some() || (status.phase != Phase::Current && !waits_for_others(status))
    };
    tally.arm(Check::NoDeadlock);
    if statuses().any(|status| is_at_work(&status)) {
        return Ok(());
    }
    broken(Check::NoDeadlock, format!("nothing is under way, and yet: {}", waiting.message))
}
