//! The promises under failover, stale caches, lost state and refused requests, against a real control plane.
//!
//! Time is asserted only through order: what the Lease and the proxies' logs show to have come first.

mod access;
mod app;
mod caches;
mod canary;
mod chaos;
mod citations;
mod connections;
mod downtime;
mod healing;
mod installs;
mod leadership;
mod limits;
