//! `skip`: accepting the sources' content without a restart.

use std::{process::ExitCode, time::Duration};

use anyhow::ensure;
use reloader_api::Outcome::Skipped;
use serde_json::json;

use super::{
    choice::Choice,
    connection::{self, Connection},
    request::{Batch, Request, RequestResult, nonce},
    results::ResultKind,
};
use crate::api::Collection;

#[derive(clap::Args)]
#[command(after_help = "It covers the changes made so far, and later ones reload as usual. It also works while the \
    operator is stopped: `skip --all -A` discards what changed meanwhile.")]
pub struct Skip {
    #[command(flatten)]
    choice: Choice,
    /// How long to wait for the operator's answer
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = connection::timeout)]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

impl Skip {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let batch = Batch::open(&self.connection, &self.choice, self.timeout).await?;
        let cluster = &batch.cluster;
        let chosen = self.choice.resolve(&batch.cluster).await?;
        ensure!(
            chosen.iter().all(|chosen| chosen.via_sources.is_empty()),
            "skip takes workloads, since it accepts all their sources; `impact` lists those that watch a source"
        );
        let Some(first) = chosen.first() else { return Ok(ExitCode::SUCCESS) };
        // Any list tells the cluster's present version and time.
        let one_state = Collection::states().within(&first.key.namespace).named(&first.key.name);
        let now = cluster.api.list(&one_state, |_| Ok(())).await.map_err(|error| cluster.cli_error(error))?;
        let spec = reloader_api::Skip { id: nonce(), resource_version: now.version.to_string(), at: now.at };
        batch.run(&chosen, async |request| skip(request, &spec).await).await
    }
}

async fn skip(request: &mut Request<'_>, spec: &reloader_api::Skip) -> anyhow::Result<RequestResult> {
    if !request.ask(json!({ "skip": spec })).await? {
        return Ok((ResultKind::Unchanged, "it has no ReloadState, so no change is recorded".to_owned()));
    }
    if request.install.not_running().is_some() {
        return Ok((ResultKind::Requested, "the operator will skip the changes made so far".to_owned()));
    }
    request.on_timeout = ResultKind::Requested;
    let status = request.answer().await?;
    let earlier = request.chosen.state.iter().flat_map(|state| &state.status).flat_map(|status| &status.history);
    let earlier: Vec<_> = earlier.collect();
    Ok(match status.history.iter().find(|past| past.outcome == Skipped && !earlier.contains(past)) {
        Some(skipped) => (ResultKind::Skipped, skipped.message.clone()),
        None if status.handled.skip.as_ref() != Some(&spec.id) => (ResultKind::Requested, status.message),
        None if status.reload.is_some() => (ResultKind::Unchanged, format!("it is too late: {}", status.message)),
        None => (ResultKind::Unchanged, "no reload was pending".to_owned()),
    })
}
