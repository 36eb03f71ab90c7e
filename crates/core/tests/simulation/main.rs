//! A seeded simulation of the operator against a model of the API server.
//!
//! ```text
//! seed ─> scenarios ─> history ─> world ─┬─ cluster: API server, controllers, pods, users
//!                                        ├─ replicas: the real Index and decide
//!                                        └─ promises: judge every write, and the end
//! ```
//!
//! `SIMULATION_RUNS=N` plays the first N seeds. `SIMULATION_SEED=S` plays that one, and with `SIMULATION_RUNS` the
//! ones after it. A failure is shrunk, and printed with every request that was made.

mod annotations;
mod cluster;
mod history;
mod promises;
mod replica;
mod report;
mod scenarios;
mod shrink;
mod stored;
mod stories;
mod world;

use std::{collections::BTreeMap, env, ops::Range, thread};

use self::{
    promises::Broken,
    report::Played,
    scenarios::{Scenario, generate},
};

const RUNS: u64 = 2400;

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {text:?}")))
}

#[derive(Default)]
struct Findings {
    failures: Vec<(u64, Broken)>,
    /// How many statuses were written with each reason.
    reasons: BTreeMap<&'static str, usize>,
}

impl Findings {
    fn add(mut self, other: Self) -> Self {
        self.failures.extend(other.failures);
        other.reasons.into_iter().for_each(|(reason, count)| *self.reasons.entry(reason).or_default() += count);
        self
    }
}

fn play(seed: u64) -> Findings {
    let Played { world, verdict } = report::play(&generate(seed));
    let failure = verdict.err();
    Findings { failures: failure.map(|failure| (seed, failure)).into_iter().collect(), reasons: world.promises.seen }
}

fn play_all(seeds: Range<u64>) -> Findings {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let share = |first| seeds.clone().skip(first).step_by(threads);
        let shares =
            (0..threads).map(share).map(|it| scope.spawn(|| it.map(play).fold(Findings::default(), Findings::add)));
        shares.collect::<Vec<_>>().into_iter().map(|it| it.join().unwrap()).fold(Findings::default(), Findings::add)
    })
}

#[test]
fn the_promises_hold_in_random_histories() {
    let first = variable("SIMULATION_SEED");
    let runs = variable("SIMULATION_RUNS").unwrap_or(if first.is_some() { 1 } else { RUNS });
    let first = first.unwrap_or(0);
    let Findings { mut failures, reasons } = play_all(first..first.saturating_add(runs));
    println!("{runs} histories, {} failed; statuses written: {reasons:?}", failures.len());

    failures.sort_by_key(|(seed, failure)| (failure.promise, *seed));
    for alike in failures.chunk_by(|(_, one), (_, other)| one.promise == other.promise) {
        let seeds: Vec<_> = alike.iter().take(20).map(|(seed, _)| seed).collect();
        let (seed, failure) = &alike[0];
        println!("\n{} like this, among them {seeds:?}", alike.len());
        println!("SIMULATION_SEED={seed} ({:?}): {}", Scenario::of(*seed), report::explain(generate(*seed), failure));
    }
    assert!(failures.is_empty(), "{} of {runs} histories broke a promise", failures.len());

    // Histories that never get far would keep every promise too.
    let expected = "Reloaded Absorbed Notified Skipped Debouncing Cooldown OutsideWindow Held Flapping Queued Halted \
        Paused PausedByUser ReloadFail RolloutFailed RolloutTimedOut Reverted";
    let unseen: Vec<_> = expected.split(' ').filter(|reason| !reasons.contains_key(reason)).collect();
    assert!(runs < RUNS || unseen.is_empty(), "no history led to {unseen:?}");
}
