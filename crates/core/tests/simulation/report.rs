//! Playing one history, and explaining its failure.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{
    history::History,
    promises::{Broken, Check, Verdict, broken},
    shrink::shrink,
    world::World,
};

const MAX_TRANSCRIPT_LINES: usize = 120;

pub struct Played {
    pub world: World,
    pub verdict: Verdict,
}

pub fn play(history: &History) -> Played {
    play_in(World::new(&history.setup), history)
}

fn play_in(mut world: World, history: &History) -> Played {
    let verdict = catch_unwind(AssertUnwindSafe(|| world.live_through(history)));
    Played { world, verdict: verdict.unwrap_or_else(|_| broken(Check::Settles, "a panic")) }
}

/// Shrinks a history that fails. Prints it as the body of a test, and then every request that was made in it.
pub fn explain(history: History, failure: &Broken) -> String {
    let history = shrink(history, |shorter| play(shorter).verdict.is_err_and(|other| other.check == failure.check));
    let mut world = World::new(&history.setup);
    world.transcript = Some(Vec::new());
    let Played { world, verdict } = play_in(world, &history);
    let mut transcript = world.transcript.unwrap_or_default();
    transcript.truncate(MAX_TRANSCRIPT_LINES);
    format!("{}\n\n{history}\n\n{}\n", verdict.unwrap_err(), transcript.join("\n"))
}
