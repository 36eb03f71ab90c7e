//! The promises, judged by the model's own record and by the writes that the operator made.
//!
//! No check sees the operator's memory. `tally` lists the checks, and `allowances` what they let pass.

mod allowances;
mod baseline;
mod calm;
mod extra;
mod failures;
mod fresh;
mod gate;
mod honest;
mod jobs;
mod missed;
mod needless;
mod order;
mod queue;
mod record;
mod settled;
mod situations;
mod stages;
mod tally;
mod waits;
mod workload;

use reloader_api::Method;
use strum::VariantArray;

use self::{queue::Queue, workload::WorkloadChecks};
pub use self::{
    record::{Before, Delivery, Request},
    situations::Situation,
    tally::{Broken, Check, Tally, Verdict, broken},
};
use crate::{cluster::Cluster, history::Event, watches::Watches, writes::Write};

pub struct Promises {
    pub tally: Tally,
    workloads: Vec<WorkloadChecks>,
    queue: Queue,
}

impl Promises {
    pub fn new(cluster: &Cluster) -> Self {
        let workloads = (0..cluster.apps.len()).map(|app| WorkloadChecks::new(cluster, app)).collect();
        Self { tally: Tally::default(), workloads, queue: Queue::new(cluster) }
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
            checks.halt.on_event(event);
            if event.concerns(app, cluster.apps[app].shape.namespace) {
                checks.on_event(cluster, &self.tally, event, &before[app], replicas);
                checks.on_pods(cluster, &self.tally);
            } else if event == Event::Collect && cluster.apps[app].state.is_none() {
                checks.check_state_deletion(cluster, &self.tally, &before[app], None, replicas)?;
            }
        }
        Ok(())
    }

    pub fn on_fault(&mut self, cluster: &Cluster) {
        // Progress counts from when the operator writes it down, which a fault delays.
        self.queue = Queue::new(cluster);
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
        let intents = self.workloads[app].record.intents.len();
        self.workloads[app].on_write(cluster, &self.tally, request, replicas)?;
        if self.workloads[app].record.intents.len() > intents {
            self.check_turn(cluster, app)?;
        }
        if self.deliveries(app).len() > deliveries {
            let gates: Vec<_> = self.workloads.iter().map(|checks| &checks.gate).collect();
            gate::check(cluster, app, &gates, &self.tally)?;
        }
        Ok(())
    }

    /// Checks that the intent which has just been stored had no other workload to wait for.
    fn check_turn(&self, cluster: &Cluster, app: usize) -> Verdict {
        let peers: Vec<_> = self.workloads.iter().map(|checks| checks.as_peer(cluster, &self.tally)).collect();
        let context = peers[app].context;
        let intent = context.record.intents.last().unwrap();
        if intent.method == Method::Notify || context.record.released.contains(&intent.id) {
            return Ok(());
        }
        stages::check_intent(context, intent, &peers)?;
        order::check_intent(context, app, intent, &peers)
    }

    /// The leader has heard of everything and has nothing to do.
    pub fn on_idle(&mut self, cluster: &Cluster, standby_is_current: bool) -> Verdict {
        for situation in Situation::VARIANTS {
            if (0..cluster.apps.len()).any(|app| situation.applies_to(cluster, app)) {
                self.tally.situations.insert(*situation, 1);
            }
        }
        self.queue.check_idle(cluster, &self.tally)?;
        self.workloads.iter_mut().try_for_each(|checks| checks.on_idle(cluster, &self.tally, standby_is_current))
    }

    /// The content has been fixed, and users have yet to delete any pod.
    pub fn check_recovery(&self, cluster: &Cluster) -> Verdict {
        self.workloads.iter().try_for_each(|checks| checks.check_recovery(cluster, &self.tally))
    }

    /// Judges a cluster that has had all the time it needs.
    pub fn at_the_end(&self, cluster: &Cluster) -> Verdict {
        self.workloads.iter().try_for_each(|checks| checks.at_the_end(cluster, &self.tally))
    }
}
