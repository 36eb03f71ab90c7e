//! The name that marks the harness's own objects.

/// Part of the name of every object that [`World::settle`](crate::World::settle) makes, to tell their alerts and log
/// lines from the test's.
pub const SENTINEL: &str = "e2e-sentinel";
