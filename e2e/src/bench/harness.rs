//! What every part of the benchmark needs: the operator, a cluster, and the table of results.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::{Cluster, ClusterOptions, OperatorBuilder};

/// The operator under measurement.
pub(super) struct Subject {
    pub program: PathBuf,
    pub args: Vec<String>,
}

impl Subject {
    pub fn in_cluster(&self, cluster: &Arc<Cluster>) -> OperatorBuilder {
        let builder = OperatorBuilder::new(cluster, "default").binary(&self.program);
        let builder = builder.without("--http-addr").without("--namespaces").without("--debounce");
        builder.args(&self.args.iter().map(String::as_str).collect::<Vec<_>>())
    }
}

/// Without controllers, so that the two cores of a small machine go to the API server and the operator.
pub(super) async fn cluster() -> Result<Arc<Cluster>> {
    Cluster::dedicated(ClusterOptions { controllers: false, crd: true }).await
}

pub(super) fn row(work: &str, result: &str) {
    println!("| {work} | {result} |");
}
