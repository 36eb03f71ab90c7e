//! What the operator knows about one workload, as the types that decisions use.
//!
//! The CRD's types are made for people and for other programs: their enums grow, and a reason says in one word what
//! takes several fields here. [`stored`] converts between the two and [`summary`] derives the phase, the messages and
//! the conditions. No other module reads those.

pub(crate) mod changes;
mod history;
mod method;
mod reload;
mod status;
pub mod stored;
pub mod summary;

pub use self::{
    history::History,
    method::{Marker, MarkerPlace, Method},
    reload::{
        Absorbed, Blame, Delivery, EvictStage, Eviction, Failure, FailureKind, Intent, MarkerStage, Patch, Reload,
        Revert, RolloutStage, Wait, WaitKind,
    },
    status::{Pending, Records, Stall, StallKind, Status},
};
