//! The promises, judged by the model's own record and by the writes that the operator made.
//!
//! No check sees the operator's memory. `tally` lists the checks, and `allowances` what they let pass.

mod allowances;
mod baseline;
mod extra;
mod gate;
mod honest;
mod jobs;
mod missed;
mod needless;
mod record;
mod settled;
mod tally;
mod waits;
mod workload;

use self::workload::WorkloadChecks;
pub use self::{
    record::{Before, Delivery, Request},
    tally::{Broken, Check, Tally, Verdict, broken},
};
use crate::{
    cluster::{Cluster, Watches, Write},
    history::Event,
};

pub struct Promises {
    pub tally: Tally,
    workloads: Vec<WorkloadChecks>,
}

impl Promises {
    pub fn new(cluster: &Cluster) -> Self {
        let workloads = (0..cluster.apps.len()).map(|app| WorkloadChecks::new(cluster, app)).collect();
        Self { tally: Tally::default(), workloads }
    }

    /// The reloads that have reached the workload since a user created it.
    pub fn deliveries(&self, app: usize) -> &[Delivery] {
        &self.workloads[app].record.deliveries
    }

    /// An event has just happened. `before` has each workload as it was.
    pub fn on_event(&mut self, cluster: &Cluster, event: Event, before: &[Before], replicas: &[Watches]) -> Verdict {
        if event.is_fault() {
            self.on_fault(cluster);
        }
        if let Event::Create(app) | Event::Delete(app) = event {
            self.workloads[app] = WorkloadChecks::new(cluster, app);
        }
        for (app, checks) in self.workloads.iter_mut().enumerate() {
            if event.concerns(app) {
                checks.on_event(cluster, &self.tally, event, &before[app], replicas);
                checks.on_pods(cluster, &self.tally);
            } else if event == Event::Collect && cluster.apps[app].state.is_none() {
                checks.check_state_deletion(cluster, &self.tally, &before[app], cluster.version, replicas)?;
            }
        }
        Ok(())
    }

    pub fn on_fault(&mut self, cluster: &Cluster) {
        for checks in &mut self.workloads {
            checks.on_fault(cluster);
        }
    }

    /// The leader is about to store its watermark.
    pub fn before_renewal(&mut self, cluster: &Cluster, process: usize, watches: &Watches, heard_all_replies: bool) {
        for checks in &mut self.workloads {
            checks.before_renewal(cluster, process, watches, heard_all_replies);
        }
    }

    /// The workload's controller has taken a step.
    pub fn on_pods(&mut self, cluster: &Cluster, app: usize) {
        self.workloads[app].on_pods(cluster, &self.tally);
    }

    pub fn on_write(&mut self, cluster: &Cluster, app: usize, request: &Request, replicas: &[Watches]) -> Verdict {
        if let (Write::Status, Some(status)) = (&request.write, cluster.apps[app].status()) {
            *self.tally.reasons.entry(status.reason.into()).or_default() += 1;
        }
        let deliveries = self.deliveries(app).len();
        self.workloads[app].on_write(cluster, &self.tally, request, replicas)?;
        if self.deliveries(app).len() > deliveries {
            let gates: Vec<_> = self.workloads.iter().map(|checks| &checks.gate).collect();
            gate::check(cluster, &gates, &self.tally)?;
        }
        Ok(())
    }

    /// The leader has heard of everything and has nothing to do.
    pub fn on_idle(&mut self, cluster: &Cluster, standby_is_current: bool) -> Verdict {
        self.workloads.iter_mut().try_for_each(|checks| checks.on_idle(cluster, &self.tally, standby_is_current))
    }

    /// Judges a cluster that has had all the time it needs.
    pub fn at_the_end(&self, cluster: &Cluster) -> Verdict {
        self.workloads.iter().try_for_each(|checks| checks.at_the_end(cluster, &self.tally))
    }
}
