//! Starting over when resourceVersions go backwards, as they do after etcd is restored from a snapshot.
//!
//! The index then holds objects that no longer exist in that form, and each watch waits for a version that may be days
//! away. A replica holds nothing that it cannot rebuild, so it forgets everything and lists again.

use std::time::Duration;

use parking_lot::Mutex;
use reloader_core::index::Index;
use tokio::time::Instant;

use super::Operator;

/// One restore shows in every list, in the Lease and maybe in every state, all within this time.
const SAME_RESTORE: Duration = Duration::from_secs(300);

/// When the operator last said that versions went backwards.
#[derive(Default)]
pub struct LastReport(Mutex<Option<Instant>>);

impl Operator {
    /// Says so, unless it has just done that.
    pub(super) fn report_restore(&self) {
        let mut last = self.last_restore_report.0.lock();
        if last.is_none_or(|last| last.elapsed() > SAME_RESTORE) {
            *last = Some(Instant::now());
            tracing::warn!(
                "resourceVersions went backwards, as after a restore of etcd; going by the sources' digests, which \
                 restarts only what has changed"
            );
        }
    }

    /// Empties the index, and has every feed list again.
    pub(super) fn start_over(&self, index: &mut Index) {
        self.report_restore();
        index.clear();
        self.relist_all.send_replace(());
    }
}
