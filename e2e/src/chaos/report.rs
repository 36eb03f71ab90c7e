//! The result of a run.

use std::collections::BTreeMap;
use std::fmt;

/// What a run did and found.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The seed that was used.
    pub seed: u64,
    /// How often each kind of fault struck.
    pub faults: BTreeMap<&'static str, usize>,
    /// How many changes were made.
    pub changes: usize,
    /// Changes that got no rollout, or that a pod has not read.
    pub missed: usize,
    /// Rollouts beyond one for each change.
    pub extra: usize,
    /// Deployments that are still paused.
    pub left_paused: usize,
    /// A line for each workload behind the last three numbers.
    pub findings: Vec<String>,
}

impl Report {
    /// Whether nothing was missed, extra or left paused.
    pub fn passed(&self) -> bool {
        (self.missed, self.extra, self.left_paused) == (0, 0, 0)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for finding in &self.findings {
            writeln!(f, "{finding}")?;
        }
        let faults: Vec<_> = self.faults.iter().map(|(fault, count)| format!("{count} {fault}")).collect();
        writeln!(f, "seed          {}", self.seed)?;
        writeln!(f, "faults        {}", faults.join(", "))?;
        writeln!(f, "changes made  {}", self.changes)?;
        writeln!(f, "missed        {}", self.missed)?;
        writeln!(f, "extra         {}", self.extra)?;
        write!(f, "left paused   {}", self.left_paused)
    }
}
