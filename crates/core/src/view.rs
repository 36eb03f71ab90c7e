//! The snapshot of a managed workload that has its own state, with the questions that several decisions ask of it.

use jiff::Timestamp;
use reloader_api::Handled;

use crate::{
    config::OperatorConfig,
    evidence::TemplateChange,
    model::{Method, Wait, WaitKind},
    snapshot::{Need, SlotDecision, SlotRequest, Snapshot},
    state::State,
    workload::{PauseState, Workload},
    workload_config::WorkloadConfig,
};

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
        change.filter(|change| change.after.template_digest() == self.workload.template_digest())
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

    /// The scheduler's answer for a reload whose first change was seen at `since`.
    pub fn ask_scheduler(&self, since: Timestamp, changes: &[reloader_api::Change]) -> Result<SlotDecision, Need> {
        if !self.operator.is_scheduled() {
            return Ok(SlotDecision::Go);
        }
        let waits_for_user = self.workload.rollout.manual || self.workload.pause == PauseState::ByUser;
        let needs_slot = self.config.method != Method::Marker || !waits_for_user;
        let ask = || Need::Slot(SlotRequest { since, changes: changes.to_vec(), needs_slot });
        self.snapshot.run.slot_decision.clone().ok_or_else(ask)
    }
}
