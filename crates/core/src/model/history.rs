//! The reloads that have ended.

use jiff::Timestamp;
use reloader_api::{Method, Outcome, PastReload};

use crate::limits::MAX_HISTORY;

/// The last reloads that ended, newest first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History(pub(super) Vec<PastReload>);

impl History {
    /// Adds an ending, in place of an earlier ending of the same reload: one that failed may still complete.
    pub(super) fn add(&mut self, past: PastReload) {
        self.0.retain(|earlier| earlier.id != past.id);
        self.0.insert(0, past);
        self.0.truncate(MAX_HISTORY);
    }

    /// The ids of the reloads.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|past| past.id.as_str())
    }

    /// The ids of those that ended in this way.
    pub fn ids_that_ended(&self, outcome: Outcome) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |past| past.outcome == outcome).map(|past| past.id.as_str())
    }

    /// The id and start of each reload that the operator itself made or reported.
    pub fn own_reloads(&self) -> impl Iterator<Item = (&str, Timestamp)> {
        let own = self.0.iter().filter(|past| ![Method::Absorb, Method::Skip].contains(&past.method));
        own.map(|past| (past.id.as_str(), past.started_at))
    }

    /// When a change was last reported and nothing restarted.
    pub fn last_notified(&self) -> Option<Timestamp> {
        self.0.iter().find(|past| past.outcome == Outcome::Notified).map(|past| past.started_at)
    }

    /// Whether the replacement of a Job was under way at this time.
    pub fn was_replacing_job_at(&self, time: Timestamp) -> bool {
        self.0
            .iter()
            .any(|past| past.method == Method::ReplaceJob && (past.started_at..=past.finished_at).contains(&time))
    }
}
