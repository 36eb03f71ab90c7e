//! Requests to the API server. Each has a deadline, and is sent once: the caller decides when to try again.
//!
//! kube provides the connection and the credentials. Replies stay bytes until `reloader-core` projects them, since
//! kube's own decoding logs a body that it cannot read, Secret data included.

mod budget;
mod client;
mod collection;
mod error;
mod list;
pub mod mirror;
mod pool;
mod verb;
mod watch;

pub use self::{
    client::{Api, Patch},
    collection::Collection,
    error::{ApiError, Failure},
    verb::Verb,
    watch::Event,
};
