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
    let after = config_of(state).map_or(&[][..], |config| &config.after);
    // A Namespace puts everything after its database, and the database comes after this workload.
    let mut inherited = after.iter().filter(|predecessor| predecessor.is_inherited);
    let is_exempt = inherited.any(|predecessor| follow(&predecessor.state, state, &config_of) == Chain::LeadsBack);
    for predecessor in after {
        if is_exempt && predecessor.is_inherited {
            continue;
        }
        let problem = match config_of(&predecessor.state) {
            None => Some("there is no such workload in the namespace".to_owned()),
            Some(config) if !config.selection.is_opted_in() => Some("that workload is not opted in".to_owned()),
            Some(_) => match follow(&predecessor.state, state, &config_of) {
                Chain::Ends => None,
                Chain::LeadsBack => Some("it leads in a circle back to this workload".to_owned()),
                Chain::TooLong => Some(format!("more than {MAX_ORDERED} workloads come before it")),
            },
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

#[derive(PartialEq)]
enum Chain {
    Ends,
    LeadsBack,
    TooLong,
}

/// Follows the workloads' own entries from `first`, and looks out for `last`. Inherited entries can close no circle,
/// since whatever they lead to is exempt from them.
fn follow<'a>(first: &str, last: &str, config_of: impl Fn(&str) -> Option<&'a WorkloadConfig>) -> Chain {
    let mut seen = BTreeSet::from([first]);
    let mut open = vec![first];
    while let Some(state) = open.pop() {
        if state == last {
            return Chain::LeadsBack;
        }
        if seen.len() > MAX_ORDERED {
            return Chain::TooLong;
        }
        for predecessor in config_of(state).into_iter().flat_map(|config| &config.after) {
            if !predecessor.is_inherited && seen.insert(&predecessor.state) {
                open.push(&predecessor.state);
            }
        }
    }
    Chain::Ends
}
