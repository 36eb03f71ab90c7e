//! The snapshot of a managed workload that has its own state, with the questions that several decisions ask of it.

use jiff::{SignedDuration, Timestamp};
use reloader_api::Handled;

use crate::{
    config::OperatorConfig,
    duration::after,
    evidence::TemplateChange,
    job::ConcurrencyPolicy,
    model::{Method, Wait, WaitKind},
    pods::{KnownPods, Pods},
    snapshot::{Need, SlotDecision, SlotRequest, Snapshot},
    state::State,
    workload::{PauseState, Workload},
    workload_config::WorkloadConfig,
};

/// The least and the most time between two looks at a CronJob's active Jobs.
const JOB_RECHECK: (SignedDuration, SignedDuration) = (SignedDuration::from_secs(1), SignedDuration::from_secs(30));

/// What `plan` and `delivery` read. They change none of it.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub operator: &'a OperatorConfig,
    pub workload: &'a Workload,
    pub config: &'a WorkloadConfig,
    pub state: &'a State,
    pub now: Timestamp,
}

/// What a decision can know of the pods.
pub(crate) enum PodCheck<'a> {
    Listed(&'a Pods),
    /// They cannot be checked, for the reason in the words, so the counters decide.
    Unavailable(&'static str),
    /// Their list has failed, and will be tried again.
    Failed,
}

impl<'a> View<'a> {
    /// Whether a user has run `release`, and the reload that it is for has yet to reach the workload.
    pub fn is_released(&self, handled: &Handled) -> bool {
        self.state.spec.as_ref().is_some_and(|spec| spec.release.is_some() && spec.release != handled.release)
    }

    /// Records that the user's release has had its effect.
    pub fn use_up_release(&self, handled: &mut Handled) {
        handled.release = self.state.spec.as_ref().and_then(|spec| spec.release.clone());
    }

    /// Whether a user has run `skip` since the last decision.
    pub fn has_new_skip(&self, handled: &Handled) -> bool {
        let skip = self.state.spec.as_ref().and_then(|spec| spec.skip.as_ref());
        skip.is_some_and(|skip| Some(&skip.id) != handled.skip.as_ref())
    }

    /// The change of the template that brought about the current one.
    pub fn template_change(&self) -> Option<&'a TemplateChange> {
        let change = self.snapshot.subject.evidence.template_change.as_ref();
        change.filter(|change| change.after.template_digest() == self.template_holder().template_digest())
    }

    /// The Deployment that an Argo Rollout's `workloadRef` names, or else the workload itself.
    pub fn template_holder(&self) -> &'a Workload {
        self.snapshot.subject.template_source.as_deref().unwrap_or(self.workload)
    }

    /// Whether that Deployment has changed since Argo last looked, so that the Rollout's status is of an older template.
    pub fn is_template_unobserved(&self) -> bool {
        let source = self.snapshot.subject.template_source.as_ref();
        source
            .zip(self.workload.rollout.argo.template_generation)
            .is_some_and(|(source, seen)| seen < source.generation)
    }

    /// Whether the CRD can store what it takes to judge by the pods.
    pub fn has_current_crd(&self) -> bool {
        self.state.schema_revision != Some(1)
    }

    /// The workload's pods as the cache has them.
    pub fn pods(&self) -> Result<PodCheck<'a>, Need> {
        Ok(match &self.snapshot.pods {
            _ if !self.has_current_crd() => PodCheck::Unavailable("the ReloadState CRD is out of date"),
            KnownPods::Forbidden => PodCheck::Unavailable("the operator may not list them"),
            _ if self.snapshot.run.pod_list_failed => PodCheck::Failed,
            KnownPods::Listed(pods) => PodCheck::Listed(pods),
            KnownPods::Unread => return Err(Need::Pods),
        })
    }

    /// For how long new pods must stay ready.
    pub fn soak(&self) -> SignedDuration {
        if self.has_current_crd() { self.config.soak } else { SignedDuration::ZERO }
    }

    /// Whether a marker written now would come with a pause.
    pub fn would_pause(&self) -> bool {
        let running = matches!(self.workload.pause, PauseState::Running | PauseState::Leftover);
        running && self.config.method == Method::Marker && self.config.pause_period.is_some()
    }

    /// The wait for a hold, if there is one.
    pub fn hold(&self) -> Option<Wait> {
        let by = self.snapshot.subject.scope.hold(self.operator.hold, self.config.hold)?;
        Some(Wait { kind: WaitKind::Hold, until: None, message: format!("held by {by}") })
    }

    /// The wait for the next window, if none is open at this time.
    pub fn closed_window(&self, time: Timestamp) -> Option<Wait> {
        let opens = self.config.window.as_ref()?.next_open(time);
        if opens == Some(time) {
            return None;
        }
        Some(Wait { kind: WaitKind::Window, until: opens, message: "waiting for the window to open".to_owned() })
    }

    /// The names of the Jobs that keep a CronJob from running.
    pub fn blocking_jobs(&self) -> Result<&'a [String], Need> {
        if self.config.method != Method::RunJob || self.workload.concurrency_policy != ConcurrencyPolicy::Forbid {
            return Ok(&[]);
        }
        self.snapshot.run.active_jobs.as_deref().ok_or(Need::ActiveJobs)
    }

    /// The wait for the first of those, and when to look again: the longer it has lasted `since`, the less often.
    pub fn active_job(&self, since: Timestamp) -> Result<Option<(Wait, Timestamp)>, Need> {
        let Some(name) = self.blocking_jobs()?.first() else { return Ok(None) };
        let message = format!("waiting for the Job {name} to finish, since the concurrencyPolicy is Forbid");
        let gap = (self.now.duration_since(since) / 4).clamp(JOB_RECHECK.0, JOB_RECHECK.1);
        Ok(Some((Wait { kind: WaitKind::ActiveJob, until: None, message }, after(self.now, gap))))
    }

    /// Whether other workloads can make this one wait.
    pub fn is_scheduled(&self) -> bool {
        self.operator.is_scheduled() || self.snapshot.subject.namespace_is_scheduled || !self.config.after.is_empty()
    }

    /// Whether a reload made now would start a rollout.
    pub fn needs_slot(&self) -> bool {
        let waits_for_user = self.workload.rollout.manual || self.workload.pause == PauseState::ByUser;
        self.config.method != Method::Marker || !waits_for_user
    }

    /// The scheduler's answer.
    pub fn ask_scheduler(&self, request: SlotRequest) -> Result<SlotDecision, Need> {
        if !self.is_scheduled() {
            return Ok(SlotDecision::default());
        }
        match self.snapshot.run.slot_decisions.iter().find(|(asked, _)| asked.is_same_as(&request)) {
            Some((_, answer)) => Ok(answer.clone()),
            None => Err(Need::Slot(request)),
        }
    }
}
