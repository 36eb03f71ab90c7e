//! Which entries of a workload's `after` count. The operator and the subcommands both judge that here.

use std::collections::BTreeSet;

use crate::{config::annotation::AFTER, text::printable, workload_config::WorkloadConfig};

/// How many workloads may come before one, directly or through others.
pub const MAX_ORDERED: usize = 200;

/// A workload's place in the order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Order {
    /// The names of the states that it waits for.
    pub predecessors: Vec<String>,
    /// Why each of its other entries holds nothing, in words.
    pub problems: Vec<String>,
}

/// Resolves the `after` of the workload whose state has this name. `config_of` looks a workload of the same namespace
/// up by the name of its state.
pub fn resolve<'a>(state: &str, config_of: impl Fn(&str) -> Option<&'a WorkloadConfig>) -> Order {
    let mut order = Order::default();
    for predecessor in config_of(state).into_iter().flat_map(|config| &config.after) {
        let problem = match config_of(&predecessor.state) {
            None => Some("there is no such workload in the namespace".to_owned()),
            Some(config) if !config.selection.is_opted_in() => Some("that workload is not opted in".to_owned()),
            Some(_) => check_chain(&predecessor.state, state, &config_of).err(),
        };
        match (problem, &predecessor.entry) {
            (None, _) => order.predecessors.push(predecessor.state.clone()),
            (Some(why), Some(entry)) => {
                order.problems.push(printable(&format!("{AFTER}: {entry:?} holds nothing, since {why}")).into_owned());
            }
            (Some(_), None) => {}
        }
    }
    order
}

/// Checks that no chain from `first` leads back to `last`.
fn check_chain<'a>(
    first: &str,
    last: &str,
    config_of: impl Fn(&str) -> Option<&'a WorkloadConfig>,
) -> Result<(), String> {
    let mut seen = BTreeSet::from([first]);
    let mut open = vec![first];
    while let Some(state) = open.pop() {
        if state == last {
            return Err("it leads in a circle back to this workload".to_owned());
        }
        if seen.len() > MAX_ORDERED {
            return Err(format!("more than {MAX_ORDERED} workloads come before it"));
        }
        for predecessor in config_of(state).into_iter().flat_map(|config| &config.after) {
            if seen.insert(&predecessor.state) {
                open.push(&predecessor.state);
            }
        }
    }
    Ok(())
}
