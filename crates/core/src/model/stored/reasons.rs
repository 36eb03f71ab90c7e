//! The reason that stands in a stored status for each kind of stall, wait and failure.

use reloader_api::Reason;

use crate::model::{FailureKind, StallKind, WaitKind};

const STALLS: [StallKind; 4] =
    [StallKind::TooManySources, StallKind::NoPodTemplate, StallKind::SourcesUnreadable, StallKind::WorkloadUnreadable];

const WAITS: [WaitKind; 10] = [
    WaitKind::Debounce,
    WaitKind::Cooldown,
    WaitKind::Window,
    WaitKind::Hold,
    WaitKind::Damping,
    WaitKind::Slot,
    WaitKind::Halt,
    WaitKind::Stage,
    WaitKind::Order,
    WaitKind::ActiveJob,
];

impl StallKind {
    /// The reason that users read.
    pub fn reason(self) -> Reason {
        match self {
            Self::TooManySources => Reason::TooManySources,
            Self::NoPodTemplate => Reason::NoPodTemplate,
            Self::SourcesUnreadable => Reason::SourcesUnreadable,
            Self::WorkloadUnreadable => Reason::WorkloadUnreadable,
        }
    }

    pub(super) fn of(reason: Reason) -> Option<Self> {
        STALLS.into_iter().find(|kind| kind.reason() == reason)
    }
}

impl WaitKind {
    /// The reason that users read.
    pub fn reason(self) -> Reason {
        match self {
            Self::Debounce => Reason::Debouncing,
            Self::Cooldown => Reason::Cooldown,
            Self::Window => Reason::OutsideWindow,
            Self::Hold => Reason::Held,
            Self::Damping => Reason::Flapping,
            Self::Slot => Reason::Queued,
            Self::Halt => Reason::Halted,
            Self::Stage => Reason::WaitingForStage,
            Self::Order => Reason::WaitingForWorkload,
            Self::ActiveJob => Reason::WaitingForJob,
        }
    }

    pub(super) fn of(reason: Reason) -> Option<Self> {
        WAITS.into_iter().find(|kind| kind.reason() == reason)
    }
}

impl FailureKind {
    /// The reason that users read.
    pub fn reason(self) -> Reason {
        match self {
            Self::Reported => Reason::RolloutFailed,
            Self::TimedOut => Reason::RolloutTimedOut,
            Self::Blocked => Reason::RolloutBlocked,
            Self::KeptCopy => Reason::KeptCopy,
        }
    }

    pub(super) fn of(reason: Reason) -> Option<Self> {
        [Self::Reported, Self::TimedOut, Self::Blocked, Self::KeptCopy].into_iter().find(|kind| kind.reason() == reason)
    }
}
