//! The rules and decisions of reloader-rs. Nothing here has a client, a clock or a runtime.
//!
//! ```text
//! JSON ──> Source, Workload, State ──> Index ──> Case ──> decide ──> Step
//!            (slim projections)          ^        ^                   │
//!                                        └────────┴── what it taught ─┘
//! ```
//!
//! The [`index::Index`] holds projections of everything that is watched. For one workload it gives a [`case::Snapshot`],
//! and [`decide::decide`] turns that into one [`step::Step`]. Whoever performs the step tells the case what came of
//! it and decides again, until the step is to rest.

mod blame;
pub mod config;
pub mod decide;
pub mod digest;
pub mod duration;
pub mod index;
pub mod job;
pub mod json;
pub mod kind;
pub mod limits;
pub mod marker;
pub mod namespace;
pub mod object;
pub mod pods;
pub mod selector;
pub mod snapshot;
pub mod source;
pub mod state;
pub mod step;
pub mod text;
pub mod workload;
pub mod workload_config;

/// The field manager of every write.
pub const FIELD_MANAGER: &str = "reloader-rs";
