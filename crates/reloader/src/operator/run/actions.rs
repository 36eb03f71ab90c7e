//! The steps that have an effect beyond the state.

use std::{sync::Arc, time::Duration};

use reloader_api::Reason;
use reloader_core::{
    index::{Object, Resource},
    marker,
    object::Meta,
    step::Action,
    workload::Workload,
};
use serde_json::Value;
use tokio::time::Instant;

use super::{Effect, Retry, Run, Stop};
use crate::{
    api::{ApiError, Patch},
    retry::Retry as _,
};

/// How often an eviction that a budget blocks is tried. No watched object shows when the budget allows it.
const BUDGET_RETRY: Duration = Duration::from_secs(5);

impl Run<'_> {
    pub(super) async fn act(&mut self, action: Action) -> Result<Effect, Stop> {
        let began = Instant::now();
        let result = self.attempt(&action).await;
        if let Some((kind, _)) = self.snapshot.target() {
            self.operator.metrics.acted(&kind.name, began.elapsed());
        }
        match result {
            Ok(Effect::Done) => {
                self.snapshot.run.done = Some(action);
                Ok(Effect::Done)
            }
            Err(Stop::Request(error)) => self.not_done(error).await.map(|()| Effect::Undone),
            result => result,
        }
    }

    async fn attempt(&mut self, action: &Action) -> Result<Effect, Stop> {
        let paused_at_name = &self.operator.operator_config().annotations.paused_at;
        let subject = &self.snapshot.subject;
        // `decide` asks for no action without the object that it needs.
        let workload = subject.workload.clone().ok_or(Stop::Futile);
        let stand_in = subject.stand_in.clone().ok_or(Stop::Futile);
        match action {
            Action::Mark { marker, paused_at } => {
                let (workload, pause) = (workload?, paused_at.as_deref().map(|time| (&**paused_at_name, time)));
                let patch = marker::patch(&workload, marker, pause);
                // Admission may have put something else in the marker's place, which starts a rollout as well.
                let took = |after: &Workload| {
                    marker::is_on(after, marker)
                        || after.template_digest() != workload.template_digest()
                        || after.restart_at != workload.restart_at
                };
                return self.patch(&workload, &patch, took).await;
            }
            Action::Resume => {
                let workload = workload?;
                let patch = marker::resume_patch(&workload, paused_at_name);
                return self.patch(&workload, &patch, |after| after.pause != workload.pause).await;
            }
            Action::Evict(pod) => return self.evict(pod).await,
            Action::RunJob(name) => self.run_job(&*workload?, name).await?,
            Action::CreateStandIn => self.create_stand_in(&*workload?).await?,
            Action::RestoreJob => self.restore_job(&*stand_in?).await?,
            Action::DeleteJob => self.delete_job(&workload?.meta).await?,
            Action::DeleteStandIn => self.delete_stand_in(&stand_in?.meta).await?,
            Action::Deliver { id, changes } => {
                let about = self.about().ok_or(Stop::Futile)?;
                self.may_write()?;
                if let Err(error) = self.operator.notifier.deliver(&about, id, changes).await {
                    let retry = Retry { after: error.retry_after(), ..Retry::default() };
                    self.set_back(Reason::ReloadFail, format!("the webhook failed: {error}"), false, retry);
                    return Ok(Effect::Undone);
                }
            }
        }
        if matches!(action, Action::CreateStandIn | Action::RestoreJob | Action::DeleteJob | Action::DeleteStandIn) {
            (self.snapshot.run.fresh_workload, self.snapshot.run.fresh_state) = (false, false);
            self.read_workload().await?;
        }
        Ok(Effect::Done)
    }

    /// A request that lost to another writer means deciding again. Any other failure is a setback.
    async fn not_done(&mut self, error: ApiError) -> Result<(), Stop> {
        if matches!(error.code(), Some(404 | 409 | 422)) {
            let versions = |run: &Self| {
                [&run.snapshot.subject.workload, &run.snapshot.subject.stand_in]
                    .map(|it| it.as_ref().map(|it| it.meta.version))
            };
            let before = versions(self);
            self.read_workload().await?;
            if versions(self) != before {
                return Ok(());
            }
        }
        self.set_back_by(error)
    }

    /// Patches the workload. Success is not enough, since a webhook or a schema can drop what `took` looks for.
    async fn patch(
        &mut self,
        before: &Arc<Workload>,
        patch: &Value,
        took: impl Fn(&Workload) -> bool,
    ) -> Result<Effect, Stop> {
        let workloads = self.workloads().ok_or(Stop::Futile)?;
        self.may_write()?;
        let body = self.operator.api.patch(&workloads, &before.meta.name, Patch::Json, patch).await?;
        let Object::Workload(after) = self.project(&Resource::Workloads(before.kind.clone()), &workloads, &body)?
        else {
            return Err(Stop::Futile);
        };
        self.operator.index(|index| index.patched(before, after.clone()));
        self.learn_workload();
        if took(&after) {
            return Ok(Effect::Done);
        }
        let message = "the API server accepted the patch and did not store it: a mutating admission policy or the \
            kind's schema drops it; see the evict strategy";
        self.set_back(Reason::ReloadFail, message.to_owned(), true, Retry::default());
        Ok(Effect::Undone)
    }

    async fn evict(&mut self, pod: &Meta) -> Result<Effect, Stop> {
        self.may_write()?;
        match self.operator.api.evict(&self.pods(), &pod.name, &pod.uid).await {
            Ok(()) => tracing::info!(state = %self.snapshot.key, "evicted the pod {}", pod.name),
            // It has gone by itself.
            Err(error) if matches!(error.code(), Some(404 | 409)) => {}
            Err(error) if error.has_cause("DisruptionBudget") => {
                let message = format!("a PodDisruptionBudget blocks the eviction of {}: {}", pod.name, error.failure);
                let retry = Retry { latest: Some(BUDGET_RETRY), ..Retry::default() };
                self.set_back(Reason::DisruptionBudget, message, false, retry);
                return Ok(Effect::Undone);
            }
            Err(error) => return Err(error.into()),
        }
        Ok(Effect::Done)
    }
}
