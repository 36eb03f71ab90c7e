//! What the operator knows about one workload, as the types that decisions use.
//!
//! The CRD's types are made for people and for other programs: their enums grow, and a reason says in one word what
//! takes several fields here. [`stored`] converts between the two and [`summary`] derives the phase, the messages and
//! the conditions. No other module reads those.

mod blame;
pub(crate) mod changes;
pub mod first_revision;
mod history;
mod method;
mod reload;
mod rollout;
mod slot;
mod status;
pub mod stored;
pub mod summary;

pub use self::{
    blame::Blame,
    history::History,
    method::{Marker, MarkerPlace, Method},
    reload::{
        Absorbed, Cutoff, Delivery, EvictStage, Eviction, Intent, MarkerStage, Patch, Reload, Revert, Wait, WaitKind,
    },
    rollout::{Failure, FailureKind, RolloutStage, Running, Soak},
    status::{Pending, Records, Stall, StallKind, Status},
};
