//! One version of a `ReloadState`.

use reloader_api::{ReloadStateSpec, ReloadStateStatus};

use crate::clock::Version;

#[derive(Clone, Default)]
pub struct State {
    pub app: usize,
    pub uid: String,
    pub version: Version,
    pub generation: i64,
    /// The UID of its owner.
    pub owner: String,
    pub spec: ReloadStateSpec,
    pub status: Option<ReloadStateStatus>,
}

impl State {
    /// Whether a user has asked for a release that the operator has not used up.
    pub fn is_released(&self) -> bool {
        self.spec.release.as_ref() != self.status.as_ref().and_then(|status| status.handled.release.as_ref())
    }
}
