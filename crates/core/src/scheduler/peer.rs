//! How far another workload is with its reloads.

use jiff::Timestamp;
use reloader_api::{ReloadStateStatus, SourceRecord};

use crate::{
    config::OperatorConfig,
    duration::after,
    index::{Index, Peer},
    kind::progress::Progress,
    model::{Intent, Pending, Reload, RolloutStage, Stall, WaitKind},
    plan::record::is_current,
    snapshot::SlotRequest,
    source::{Content, Source},
    state::Key,
};

/// How far along a chain of `after` the cause of a wait is looked for.
const MAX_CHAIN: usize = 8;

/// The times that bound a reload's waits for what the operator has yet to see or record.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pub now: Timestamp,
    pub last_change_at: Timestamp,
    /// A state that cannot be written never records the change, and must not hold others up for ever.
    pub ends_at: Timestamp,
}

impl Patience {
    pub fn new(request: &SlotRequest, due_since: Timestamp, config: &OperatorConfig, now: Timestamp) -> Self {
        let ends_at = after(request.last_change_at.max(due_since), config.rollout_timeout);
        Self { now, last_change_at: request.last_change_at, ends_at }
    }

    pub fn waits_for_unrecorded(self) -> bool {
        self.now < self.ends_at
    }
}

impl<'a> Peer<'a> {
    pub(super) fn status(&self) -> Option<&'a ReloadStateStatus> {
        self.state?.status.as_ref().filter(|status| status.workload_uid == self.workload.meta.uid)
    }

    pub(super) fn reload(&self) -> Option<Reload> {
        self.status()?.reload.as_ref().map(Reload::from_stored)
    }

    pub(super) fn pending(&self) -> Option<Pending> {
        self.status()?.pending.as_ref().map(Pending::from_stored)
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.status().and_then(Stall::from_stored).is_some()
    }

    /// Whether nothing more will happen to it until somebody acts, or until a Job ends that may never do so.
    pub(super) fn waits_for_person(&self, index: &Index) -> bool {
        let mut open = vec![self.key.clone()];
        for _ in 0..MAX_CHAIN {
            let Some(peer) = open.pop().and_then(|key| index.peer(&key)) else { return false };
            if peer.itself_waits_for_person() {
                return true;
            }
            if peer.pending().is_some_and(|pending| pending.wait.kind == WaitKind::Order) {
                let names = index.order_of(&peer.key).predecessors.into_iter();
                let keys = names.map(|name| Key { namespace: peer.key.namespace.clone(), name });
                open.extend(keys.filter(|key| index.own_status(key).is_some_and(has_work)));
            }
        }
        false
    }

    fn itself_waits_for_person(&self) -> bool {
        if let Some(pending) = self.pending() {
            let is_paused_canary =
                pending.wait.kind == WaitKind::Order && self.workload.rollout.progress == Progress::Paused;
            return is_paused_canary
                || matches!(pending.wait.kind, WaitKind::Hold | WaitKind::Halt | WaitKind::ActiveJob)
                || self.is_stalled();
        }
        let Some(Reload { delivery, .. }) = self.reload() else { return self.is_stalled() };
        let is_stopped = match (delivery.intent(), delivery.rollout()) {
            (Some(Intent::Refused), _) => true,
            (Some(Intent::Deferred(wait)), _) => {
                matches!(wait.kind, WaitKind::Hold | WaitKind::Halt | WaitKind::ActiveJob)
            }
            (_, Some(RolloutStage::PausedByUser | RolloutStage::Manual(_) | RolloutStage::Failed(_))) => true,
            _ => delivery.revert().is_some(),
        };
        is_stopped || self.is_stalled()
    }
}

pub(super) fn has_work(status: &ReloadStateStatus) -> bool {
    status.pending.is_some() || status.reload.is_some()
}

/// Whether the source has changed in a way that the record neither stands for nor waits with.
pub(super) fn is_unrecorded(record: &SourceRecord, source: &Source) -> bool {
    let recorded = record.pending_version.as_ref().or(record.resource_version.as_ref());
    let is_later = recorded.and_then(|version| version.parse().ok()) < Some(source.content_version);
    matches!(source.content, Content::Data(_)) && is_later && !is_current(record, source)
}
