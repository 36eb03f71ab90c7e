//! Stages: no workload is reloaded with content before the lower stages have finished with it, nor after it has
//! failed there.
//!
//! A change that joins a pause or is absorbed has no reload of its own, and is not held back.

use jiff::SignedDuration;
use reloader_api::{Method, Phase, ReloadStateStatus};

use super::{
    calm::{Peer, Progress},
    record::{Context, Intent},
    tally::{Check, Verdict, broken},
};
use crate::{
    clock::Version,
    history::Event,
    objects::{BAD, Edit, SOURCES},
    writes::Sender,
};

/// How long a lower stage's copy has to follow.
const REPLICATION: SignedDuration = SignedDuration::from_secs(30);

/// The stage, unless the sender may have gone by another.
fn stage(context: Context, sender: &Sender) -> Option<i64> {
    let stage = context.cluster.stage(context.app.shape.namespace);
    let own = context.cluster.namespace(context.app.shape.namespace).stage();
    if context.namespaces_for(sender).iter().all(|namespace| namespace.stage() == own) { stage } else { None }
}

/// Checks an intent that has just been stored, and that no user has released.
pub fn check_intent(context: Context, intent: &Intent, peers: &[Peer]) -> Verdict {
    let Some(own_stage) = stage(context, &intent.author) else { return Ok(()) };
    let is_lower = |peer: &&Peer| stage(peer.context, &intent.author).is_some_and(|stage| stage < own_stage);
    for (source, edit) in context.edits_of_reload() {
        for peer in peers.iter().filter(is_lower).filter(|peer| peer.calm.is_awaited_for(peer.context, source)) {
            let seen = intent.author.had_seen.of_source(source);
            let is_seen = |context: Context| context.sources[source].last_edit().version <= seen;
            if edit.after.is_some() && is_seen(context) && is_seen(peer.context) {
                check_lower(context, intent, source, edit, peer)?;
            }
        }
    }
    Ok(())
}

fn check_lower(context: Context, intent: &Intent, source: usize, edit: Edit, lower: &Peer) -> Verdict {
    let (tally, theirs) = (context.tally, &lower.context.sources[source]);
    let names = format!("{} went ahead of {}", context.app.name, lower.context.app.name);
    if theirs.content != edit.after {
        let edits = context.sources[source].edits_between(context.record.in_sync_at, edit.version);
        let Some(first) = edits.iter().find(|first| first.after == edit.after) else { return Ok(()) };
        let has_waited = theirs.content.is_none() || intent.author.decided_at >= first.at + REPLICATION;
        return tally.require(Check::CopyIsAwaited, has_waited, &format!("{names}, whose copy had no time to follow"));
    }
    match lower.calm.progress(lower.context, source, intent.author.began_at) {
        Progress::Finished => tally.arm(Check::LowerStageFirst),
        // It waits for a person.
        _ if lower.context.record.halted_at >= intent.author.began_at => {}
        Progress::Unfinished => return broken(Check::LowerStageFirst, format!("{names}, which has not finished")),
        Progress::Failed => return broken(Check::FailureHaltsLaterStages, format!("{names}, which has failed")),
    }
    Ok(())
}

/// A halt on content that no pod can run on. It lasts, whatever becomes of the workload that failed and of its copy.
#[derive(Default)]
pub struct Halt {
    /// The source, and the version at which the state first said that it was halted.
    on: Option<(usize, Version)>,
}

impl Halt {
    /// `event` has just happened, to whichever workload.
    pub fn on_event(&mut self, event: Event) {
        use Event::*;
        let clears_a_failure = matches!(event, Skip(_) | Release(_) | WipeStatus(_) | ToggleSource(_) | RotateKey);
        if clears_a_failure || matches!(event, AnnotateNamespace(..)) {
            self.on = None;
        }
    }

    /// Checks a status that has just been written.
    pub fn on_status(&mut self, context: Context, old: Option<&ReloadStateStatus>, new: &ReloadStateStatus) -> Verdict {
        let Context { cluster, app, sources, .. } = context;
        let is_edited = |(source, since): (usize, Version)| {
            let mut copies = cluster.sources.iter().skip(source).step_by(SOURCES.len());
            // The workload that failed gets another try if its copy comes back to this content.
            let has_returned = copies.any(|copy| copy.holds(BAD) && copy.last_edit().version > since);
            has_returned || sources[source].last_edit().version > since
        };
        if old.is_none() || self.on.is_some_and(is_edited) {
            self.on = None;
        }
        let id = |status: &ReloadStateStatus| status.reload.as_ref().map(|reload| reload.id.clone());
        if self.on.is_some() && new.pending.is_none() && id(new) != old.and_then(id) {
            self.on = None;
            if new.reload.as_ref().is_some_and(|reload| reload.method != Method::Absorb) {
                return broken(Check::FailureHaltsLaterStages, format!("the halt of {} ended with no fix", app.name));
            }
        }
        Ok(())
    }

    /// The operator has heard of everything and has nothing to do.
    pub fn on_idle(&mut self, context: Context) {
        let Context { cluster, app, sources, tally, .. } = context;
        let Some(status) = app.status().filter(|status| status.phase == Phase::Halted) else { return };
        let failures = || status.pending.iter().flat_map(|pending| &pending.failures);
        let stage = cluster.stage(app.shape.namespace);
        for (source, (_, name)) in SOURCES.iter().enumerate().filter(|(source, _)| sources[*source].holds(BAD)) {
            let mut lower = (0..cluster.namespaces.len()).filter(|other| cluster.stage(*other) < stage);
            let has_failed_in = |namespace: usize| {
                failures().any(|it| it.namespace == cluster.namespace(namespace).name && it.source.ends_with(name))
            };
            if self.on.is_none() && lower.any(has_failed_in) {
                tally.arm(Check::FailureHaltsLaterStages);
                self.on = Some((source, cluster.version));
            }
        }
    }
}
