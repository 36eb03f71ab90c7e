//! What an operator is started with.

use std::sync::Arc;

use crate::cluster::Cluster;

pub(super) struct Settings {
    pub cluster: Arc<Cluster>,
    pub namespace: String,
    pub pod_name: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub token: String,
    pub direct: bool,
    pub defaults: Vec<(&'static str, String)>,
}

impl Settings {
    /// The arguments, then the default flags that they do not override.
    pub fn command_line(&self) -> Vec<String> {
        let defaults = self.defaults.iter().filter(|(flag, _)| flag_values(&self.args, flag).is_empty());
        self.args.iter().cloned().chain(defaults.map(|(flag, value)| format!("{flag}={value}"))).collect()
    }
}

/// The values that `args` give a flag, in either spelling.
pub(super) fn flag_values(args: &[String], flag: &str) -> Vec<String> {
    let values = args.iter().enumerate().filter_map(|(at, arg)| match arg.strip_prefix(flag)? {
        "" => Some(args.get(at + 1).cloned().unwrap_or_default()),
        rest => rest.strip_prefix('=').map(Into::into),
    });
    values.collect()
}
