//! Whether others must wait for a workload, and whether it has finished with some content.
//!
//! Nobody waits for one that was already unhealthy or that waits for a person. So the checks of stages and order
//! apply only to a workload that was well, and to which nothing but edits has happened since.

use reloader_api::{Outcome, Reason, Stage};

use super::record::{Context, StatusWrite};
use crate::{
    annotations::{HOLD, NOTIFY},
    clock::Version,
    history::Event,
    objects::{BAD, Content, LATE, Pod, SOURCES},
};

#[derive(Default)]
pub struct Calm {
    /// The last moment at which it was in sync and well, if only edits have followed.
    since: Option<Version>,
    /// For each source, whether a reload that did not change it has failed since.
    failed_without: [bool; SOURCES.len()],
}

/// How far a workload is with some content.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Finished,
    Unfinished,
    Failed,
}

impl Calm {
    /// `event` has just changed the workload, its state, its Namespace or a source.
    pub fn on_event(&mut self, event: Event) {
        if !event.is_edit() && !matches!(event, Event::Probe(_) | Event::Apply(_)) {
            self.since = None;
        }
    }

    pub fn on_in_sync(&mut self, context: Context) {
        let Context { cluster, app, sources, .. } = context;
        let is_well = |pod: &Pod| {
            let is_current = pod.read.iter().zip(sources).all(|(read, source)| *read == source.content);
            pod.is_ready() && is_current && !pod.has_read(LATE) && !pod.is_terminating()
        };
        let is_reloaded = app.is_opted_in() && !app.has(HOLD) && !app.has(NOTIFY) && !app.refusing;
        let is_rolled_out = app.live.as_ref().is_some_and(|live| live.is_rolled_out() && live.is_available());
        let is_free = app.pauser().is_none() && app.partition() == 0;
        let has_all_pods = app.pods.len() == app.shape.replicas && app.pods.iter().all(|pod| is_well(pod));
        *self = Self::default();
        if is_reloaded && is_rolled_out && is_free && has_all_pods {
            self.since = Some(cluster.version);
        }
    }

    pub fn on_status(&mut self, write: &StatusWrite) {
        let Some(reload) = &write.new.reload else { return };
        // That is not the content's fault, and takes a person to mend.
        if reload.reason == Reason::RolloutBlocked {
            self.since = None;
        }
        if write.ended.iter().any(|past| past.outcome == Outcome::Failed) {
            let failed = write.dropped_reload().unwrap_or(reload);
            for (source, (_, name)) in SOURCES.iter().enumerate() {
                self.failed_without[source] |= failed.changes.iter().all(|change| change.name != *name);
            }
        }
    }

    /// Whether it has been well, apart from what this source has done to it.
    pub fn is_awaited_for(&self, context: Context, source: usize) -> bool {
        let Some(since) = self.since else { return false };
        let was_broken_by = |other: usize| {
            let edits = context.sources[other].edits_between(since, Version::MAX);
            let is_bad = |content: Content| content.is_none_or(|values| values[0] == BAD || values[0] == LATE);
            let is_late = |content: Content| content.is_some_and(|values| values[0] == LATE);
            // Without a soak, content that fails late leaves it unhealthy with no reload to blame.
            edits.iter().any(|edit| if other == source { is_late(edit.before) } else { is_bad(edit.after) })
        };
        let watches = context.app.live.as_ref().is_some_and(|live| live.watches(source, 0));
        watches && !self.failed_without[source] && !(0..SOURCES.len()).any(was_broken_by)
    }

    /// How far it is with what the source holds now, judging only by reloads that were stored before `version`.
    pub fn progress(&self, context: Context, source: usize, version: Version) -> Progress {
        let content = context.sources[source].content;
        let edits = context.sources[source].edits_between(self.since.unwrap_or_default(), Version::MAX);
        let Some(first) = edits.iter().find(|edit| edit.after == content) else { return Progress::Finished };

        let reload = context.app.status().and_then(|status| status.reload.as_ref());
        let is_older = |id: &str| context.record.intent(id).is_some_and(|intent| intent.stored_at <= version);
        let carries_it =
            context.edits_of_reload().iter().any(|(other, edit)| *other == source && edit.after == content);
        let is_stale = |pod: &Pod| pod.started < first.version && pod.read[source] != content;
        match reload.filter(|reload| carries_it && is_older(&reload.id)) {
            Some(reload) if reload.stage == Stage::Failed => Progress::Failed,
            Some(_) => Progress::Unfinished,
            None if context.app.active_pods().any(|pod| is_stale(pod)) => Progress::Unfinished,
            None => Progress::Finished,
        }
    }
}

/// A workload as the checks of the others see it.
#[derive(Clone, Copy)]
pub struct Peer<'a> {
    pub context: Context<'a>,
    pub calm: &'a Calm,
}
