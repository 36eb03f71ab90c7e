//! Many workloads and two replicas under random faults, with an exact count of rollouts.
//!
//! ```text
//! faults  kills, failovers, cut watches and API server restarts, and a share of all requests going wrong
//! fleet   each workload: edit its source, wait for the rollout to begin, edit again
//! ```
//!
//! A source is not edited again before its workload has begun to roll out, so no two changes can share a rollout, and
//! the two counts must be equal. The seed fixes what is drawn, but not how it interleaves with the cluster.

mod faults;
mod fleet;
mod report;

use std::time::{Duration, Instant};

use self::faults::FaultInjector;
use self::fleet::Fleet;
pub use self::report::Report;
use crate::world::World;

/// The size of a run.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// How many workloads there are, each with a source of its own.
    #[arg(long, default_value_t = 200)]
    pub workloads: usize,
    /// How long the faults and the changes go on.
    #[arg(long, default_value_t = 180)]
    pub seconds: u64,
    /// How often the API server is killed and started again.
    #[arg(long, default_value_t = 3)]
    pub api_restarts: u32,
    /// What the faults and the changes are drawn from. Random by default.
    #[arg(long)]
    pub seed: Option<u64>,
    /// Further flags for the operator.
    #[arg(last = true)]
    pub operator_args: Vec<String>,
}

/// Makes one run in a cluster of its own. It panics if a replica exits by itself.
pub async fn run(options: &Options) -> Report {
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..));
    let mut random = fastrand::Rng::with_seed(seed);
    let world = World::dedicated().await;
    let mut injector = FaultInjector::new(&world, &options.operator_args, random.fork()).await;
    let fleet = Fleet::create(&world, options.workloads).await;

    let length = Duration::from_secs(options.seconds);
    let end = Instant::now() + length;
    let (faults, ()) = tokio::join!(injector.run(length, options.api_restarts), fleet.change_until(end, random));

    fleet.wait_caught_up().await;
    // Whatever would still roll out once too often has done so after this.
    world.settle(injector.leader().await).await;
    let mut report = Report { seed, faults, ..Report::default() };
    fleet.count(&mut report).await;
    report
}
