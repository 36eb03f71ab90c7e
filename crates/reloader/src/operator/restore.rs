//! Saying that the operator starts over. It does so when resourceVersions go backwards, as they do after etcd is restored from a snapshot.
//!
//! The index then holds objects that no longer exist in that form, and each watch waits for a version that may be days
//! away. A replica holds nothing that it cannot rebuild, so it forgets everything and lists again.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// One restore shows in every list, in the Lease and maybe in every state, all within this time.
const SAME_RESTORE: Duration = Duration::from_secs(300);

/// When the operator last said that versions went backwards.
#[derive(Default)]
pub struct Restores(Mutex<Option<Instant>>);

impl Restores {
    /// Says so, unless it has just done that.
    pub fn report(&self) {
        let mut last = self.0.lock();
        if last.is_none_or(|last| last.elapsed() > SAME_RESTORE) {
            *last = Some(Instant::now());
            tracing::warn!(
                "resourceVersions went backwards, as after a restore of etcd; going by the sources' digests, which \
                 restarts only what has changed"
            );
        }
    }
}
