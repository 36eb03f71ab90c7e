//! The two replicas, and what is done to them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tokio::time::sleep;

use crate::operator::Operator;
use crate::proxy::{Fault, Match, Rule};
use crate::wait::eventually;
use crate::world::World;

/// What a request may meet, each with a probability of [`RATE`].
const REQUEST_FAULTS: [(&str, Fault); 4] = [
    ("429s", Fault::Throttle(1)),
    ("5xx", Fault::Status(500)),
    ("5xx", Fault::Status(503)),
    ("lost replies", Fault::LoseReply),
];

const RATE: f64 = 0.025;

#[derive(Clone, Copy)]
enum Disruption {
    /// SIGKILL, and a restart under the same name.
    Kill,
    /// SIGTERM, so that the other replica leads.
    Terminate,
    CutWatches,
}

/// Shuffled and used up before any is repeated, so that even a short run has each.
const DISRUPTIONS: [Disruption; 4] =
    [Disruption::Kill, Disruption::Kill, Disruption::Terminate, Disruption::CutWatches];

pub(super) struct FaultInjector<'a> {
    world: &'a World,
    replicas: [Operator; 2],
    random: Rng,
}

impl<'a> FaultInjector<'a> {
    pub async fn new(world: &'a World, args: &[String], random: Rng) -> Self {
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        // Damping would defer the later changes of a long run for minutes.
        let start = || world.operator().args(&["--flap-damping=false"]).args(&args).start();
        Self { world, replicas: tokio::join!(start(), start()).into(), random }
    }

    /// Injects faults for `length`, and returns how many of each. Both replicas run afterwards.
    pub async fn run(&mut self, length: Duration, api_restarts: u32) -> BTreeMap<&'static str, usize> {
        let start = Instant::now();
        let rules = self.inject_request_faults();
        let mut restarts = (1..=api_restarts).map(|nth| length * nth / (api_restarts + 1)).peekable();
        let mut remaining = Vec::new();
        let mut disruptions = 0;
        let mut counts = BTreeMap::new();
        while start.elapsed() < length || restarts.peek().is_some() || disruptions < DISRUPTIONS.len() {
            sleep(Duration::from_millis(self.random.u64(500..4000))).await;
            assert!(self.replicas.iter().all(Operator::is_running), "a replica has exited by itself");
            let fault = if restarts.next_if(|due| start.elapsed() >= *due).is_some() {
                self.world.cluster().bounce_api_server().await;
                "API server restarts"
            } else {
                if remaining.is_empty() {
                    remaining.extend(DISRUPTIONS);
                    self.random.shuffle(&mut remaining);
                }
                disruptions += 1;
                self.disrupt(remaining.remove(0)).await
            };
            *counts.entry(fault).or_default() += 1;
        }
        for (fault, rule) in rules {
            *counts.entry(fault).or_default() += rule.hits();
        }
        counts
    }

    fn inject_request_faults(&mut self) -> Vec<(&'static str, Rule)> {
        let each = self.replicas.iter().flat_map(|replica| REQUEST_FAULTS.map(|fault| (replica.proxy(), fault)));
        each.map(|(proxy, (name, fault))| (name, proxy.inject(Match::any().at_rate(RATE, self.random.u64(..)), fault)))
            .collect()
    }

    async fn disrupt(&mut self, disruption: Disruption) -> &'static str {
        // Mostly the leader, since that is where it hurts.
        let drawn = self.random.usize(..2);
        let aimed = self.random.usize(..4) > 0;
        let target = match self.leading().await {
            Some(leader) if aimed => leader,
            _ => drawn,
        };
        let replica = &mut self.replicas[target];
        let fault = match disruption {
            Disruption::CutWatches => {
                replica.proxy().cut_all_watches();
                return "cut watches";
            }
            Disruption::Kill => {
                replica.kill();
                "kills"
            }
            Disruption::Terminate => {
                replica.terminate().await;
                "terminations"
            }
        };
        sleep(Duration::from_millis(self.random.u64(..1000))).await;
        replica.spawn();
        fault
    }

    async fn leading(&self) -> Option<usize> {
        let [a, b] = &self.replicas;
        [a.is_leader().await, b.is_leader().await].iter().position(|leads| *leads)
    }

    pub async fn leader(&self) -> &Operator {
        &self.replicas[eventually("a replica to lead", async || self.leading().await).await]
    }
}
