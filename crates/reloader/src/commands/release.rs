//! `release`: letting a reload go that would otherwise wait.

use std::{process::ExitCode, time::Duration};

use anyhow::ensure;
use reloader_api::{Change, ReloadStateStatus, Stage};
use reloader_core::source::SourceKey;
use serde_json::json;

use super::{
    choice::Choice,
    connection::{self, Connection},
    request::{Batch, Request, RequestResult, nonce},
    results::ResultKind,
};

#[derive(clap::Args)]
#[command(
    after_help = "It overrides a hold, a window, a cooldown, the queue and a halt for this one reload, and ends a \
    pause. A source, such as secret/db, stands for every workload whose waiting reload it caused."
)]
pub struct Release {
    #[command(flatten)]
    choice: Choice,
    /// How long to wait for the operator's answer
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = connection::timeout)]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

impl Release {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let batch = Batch::open(&self.connection, &self.choice, self.timeout).await?;
        let chosen = self.choice.resolve(&batch.cluster).await?;
        batch.run(&chosen, release).await
    }
}

async fn release(request: &mut Request<'_>) -> anyhow::Result<RequestResult> {
    // A release that is stored while the operator is down waits for it, and would then let through every change made
    // meanwhile as well.
    ensure!(request.install.not_running().is_none(), "nothing was released, since the operator is not running");
    // The operator uses a release up at once. If the release arrived before a lagging watch delivered the change, it
    // would be spent on nothing and the change would stay held. So wait for the answer to a probe first.
    request.ask(json!({})).await?;
    let before = request.answer().await?;
    let Some(changes) = waiting(&before) else {
        return Ok((
            ResultKind::Unchanged,
            format!("no reload waits; the state is {} ({})", before.phase, before.reason),
        ));
    };
    let sources = &request.chosen.via_sources;
    if !sources.is_empty() && !changes.iter().any(|it| sources.contains(&SourceKey::new(it.kind, &it.name))) {
        return Ok((ResultKind::Unchanged, "its reload waits for a change of another source".to_owned()));
    }
    request.ask(json!({ "release": nonce() })).await?;
    request.on_timeout = ResultKind::Requested;
    let after = request.answer().await?;
    if after.obstacle.is_some() || after.pending.is_some() {
        return Ok((ResultKind::Requested, after.message));
    }
    let changes: Vec<_> = changes.iter().map(Change::to_string).collect();
    Ok((ResultKind::Released, if changes.is_empty() { "its pause ends".to_owned() } else { changes.join(", ") }))
}

/// The changes that a release would let go; `None` if it would do nothing.
fn waiting(status: &ReloadStateStatus) -> Option<&[Change]> {
    if let Some(pending) = &status.pending {
        return Some(&pending.changes);
    }
    let paused = status.pause.is_some();
    match &status.reload {
        Some(reload) if paused || matches!(reload.stage, Stage::Intended | Stage::Reverted) => Some(&reload.changes),
        None if paused => Some(&[]),
        _ => None,
    }
}
