//! Nothing extra: every reload is paid for by an edit that no earlier reload covered.

use std::collections::BTreeMap;

use reloader_api::{Method, Phase, Reason, Reload, ReloadStateStatus, Stage};
use reloader_core::{FIELD_MANAGER, kind::Family, object::Version, rules::Keys};

use super::{Ledger, Request, Verdict, broken, require};
use crate::{
    annotations::{NAMED, NOTIFY, USED_KEYS},
    cluster::{Cluster, Content, Edit, SOURCES, Slot, Watch},
    history::Event,
};

const PROMISE: &str = "nothing extra";

/// A version for each source.
type Versions = [Version; 3];

#[derive(Default)]
pub struct Account {
    /// Edits up to these versions are older than the workload, or have had their reload.
    covered: Versions,
    born: Version,
    /// How far behind a replica was when the workload was created.
    behind_at_birth: Versions,
    /// For each intent, the edits that its author had seen.
    intents: BTreeMap<String, Versions>,
    /// Reloads that a change of strategy cut short, and that the new one has to make again.
    cut_short: usize,
    /// Another writer took the marker out before the operator had recorded that it was in.
    may_repeat: bool,
    /// Something has happened after which the state's count of reloads may be short.
    miscounts: bool,
    every_key_counts: bool,
    uses_last_source: bool,
    pub may_notify: bool,
    pub was_undone: bool,
    rest: Option<Rest>,
    /// For each pod that was evicted, its reload and the version of the eviction.
    evictions: Vec<(String, Version)>,
}

/// The last moment at which nothing was under way, if only edits and deploys have happened since.
struct Rest {
    contents: [Content; 3],
    deploys: Vec<Version>,
}

fn lowest(positions: &[[Version; 4]], start: Versions) -> Versions {
    std::array::from_fn(|source| {
        positions.iter().map(|at| at[Watch::of(source) as usize]).fold(start[source], u64::min)
    })
}

fn seen_by(request: &Request) -> Versions {
    SOURCES.map(|(kind, _)| request.run.case.sources.versions[&kind])
}

impl Account {
    pub fn new(cluster: &Cluster, positions: &[[Version; 4]]) -> Self {
        let covered = [cluster.version; 3];
        Self { covered, born: cluster.version, behind_at_birth: lowest(positions, covered), ..Self::default() }
    }

    /// Without a state, a replica that lags cannot tell that the edits it has yet to see were dealt with. Nor can a
    /// new one, or one that has yet to see the state, tell that there ever was one, until the Lease says so.
    pub fn forget(&mut self, cluster: &Cluster, app: usize, positions: &[[Version; 4]]) {
        let known = cluster.watermark.as_ref().zip(cluster.apps[app].live.as_ref());
        let states = &cluster.logs[Watch::States as usize];
        let lags = |at: &[Version; 4]| {
            states.iter().rev().nth(1).is_some_and(|(_, it)| it.meta().version > at[Watch::States as usize])
        };
        if known.is_some_and(|(watermark, live)| !watermark.covers(&live.view)) || positions.iter().any(lags) {
            self.covered = self.covered.map(|covered| covered.min(self.born));
        }
        self.covered = lowest(positions, self.covered);
        self.behind_at_birth = self.covered;
    }

    /// A replica that lags takes an old baseline for a source that the workload begins to use.
    pub fn begin_to_use_last_source(&mut self, positions: &[[Version; 4]]) {
        self.covered[2] = lowest(positions, self.covered)[2];
    }

    /// The version from which on a pod that starts reads all that the intent carries.
    pub fn decided(&self, id: &str) -> Version {
        self.intents[id].into_iter().max().unwrap()
    }

    pub fn note(&mut self, cluster: &Cluster, number: usize, event: Event) {
        let app = &cluster.apps[number];
        self.every_key_counts |=
            !app.shape.names_keys || cluster.rules.keys == Keys::All && app.annotation(USED_KEYS.name).is_none();
        self.uses_last_source |= event == Event::ToggleSource(number) || app.annotation(NAMED.name).is_some();
        self.may_notify |= app.annotation(NOTIFY.name) == Some(NOTIFY.value);
        match event {
            Event::Deploy(app) if app == number => self.rest.iter_mut().for_each(|it| it.deploys.push(cluster.version)),
            Event::Rollback(app) | Event::Replace(app) if app == number => {
                (self.was_undone, self.rest) = (true, None);
                self.may_repeat |= cluster.status(app).is_some_and(|it| it.phase == Phase::Reloading);
            }
            Event::Annotate(app, _) | Event::Skip(app) if app == number => (self.miscounts, self.rest) = (true, None),
            Event::ToggleSource(_) | Event::Pause(_) | Event::InheritPause(_) | Event::LosePod(_) => self.rest = None,
            _ => {}
        }
    }

    pub fn note_rest(&mut self, cluster: &Cluster, app: usize) {
        let rolled_out = cluster.apps[app].live.as_ref().is_some_and(|live| live.view.rollout.uniform);
        if rolled_out && cluster.status(app).is_some_and(|status| status.phase == Phase::Current) {
            self.rest = Some(Rest { contents: cluster.sources.each_ref().map(|it| it.content), deploys: Vec::new() });
        }
    }

    pub fn note_status(&mut self, request: &Request, status: &ReloadStateStatus, last_fault: Option<Version>) {
        let Some(old) = request.status() else {
            // Where two edits overtake the workload's creation, the content before them is not known.
            let (case, born) = (&request.run.case, self.born);
            self.every_key_counts |= case.sources.priors.values().flatten().any(|prior| prior.content_version > born);
            // A list does not show when a workload was created.
            if last_fault.is_some() {
                self.covered = std::array::from_fn(|source| self.covered[source].min(self.behind_at_birth[source]));
                // Nor do managedFields show which key was written.
                self.every_key_counts |= request.run.case.subject.evidence.unseen;
            }
            return;
        };
        let Some(policy) = &request.run.case.subject.policy else { return };
        let switched =
            |old: &Reload| old.method != policy.method || old.marker.iter().any(|it| it.place != policy.place);
        let dropped = old.reload.as_ref().filter(|old| status.reload.as_ref().is_none_or(|new| new.id != old.id));
        let unfinished = |old: &Reload| old.method == Method::Evict || old.stage == Stage::Intended;
        let cut_short = |old: &Reload| unfinished(old) && (switched(old) || self.may_repeat);
        self.cut_short += usize::from(dropped.is_some_and(cut_short));
    }

    /// Changes seen before the resume join the paused reload.
    pub fn note_resume(&mut self, request: &Request, calm: bool) {
        let reload = request.status().and_then(|status| status.reload.as_ref());
        if calm && request.pauser == Some(FIELD_MANAGER) && reload.is_some_and(|it| it.reason == Reason::Paused) {
            self.covered = seen_by(request);
        }
    }

    fn differ(&self, before: Content, after: Content) -> bool {
        let keys = if self.every_key_counts { 2 } else { 1 };
        before.as_ref().map(|it| &it[..keys]) != after.as_ref().map(|it| &it[..keys])
    }

    fn first_unpaid(&self, cluster: &Cluster, seen: Versions) -> Option<Edit> {
        let watched = SOURCES.len() - usize::from(!self.uses_last_source);
        let edits = cluster.sources[..watched].iter().enumerate().flat_map(|(source, slot)| {
            slot.edits.iter().filter(move |edit| edit.version > self.covered[source] && edit.version <= seen[source])
        });
        let counts = |edit: &&Edit| {
            self.differ(edit.before, edit.after) && (edit.after.is_some() || cluster.rules.reload_on_delete)
        };
        edits.filter(counts).min_by_key(|edit| edit.version).copied()
    }

    /// Why a reload would be needless although there were edits, if the sender has seen all that happened.
    fn needless(&self, cluster: &Cluster, request: &Request) -> Option<&'static str> {
        let (rest, seen) = (self.rest.as_ref()?, seen_by(request));
        let last_edits = cluster.sources.each_ref().map(|slot| slot.edits.last().unwrap().version);
        let workload = request.run.case.subject.workload.as_ref()?;
        if last_edits.iter().zip(seen).any(|(edit, seen)| *edit > seen) {
            return None;
        }
        let undone = rest.contents.iter().zip(&cluster.sources).all(|(then, now)| !self.differ(*then, now.content));
        let absorbs = cluster.kind.family == Family::Deployment && !self.may_notify && !cluster.rules.webhook;
        // A deletion has no version of its own to prove the order by.
        let absorbs = absorbs && cluster.sources.iter().all(|slot| slot.content.is_some());
        match rest.deploys[..] {
            [] if undone => Some("the content is back to what the pods have"),
            [deploy] if absorbs && deploy <= workload.meta.version && last_edits.iter().all(|edit| *edit < deploy) => {
                Some("a deploy carries the change")
            }
            _ => None,
        }
    }
}

impl Ledger {
    /// Returns the first edit that the reload is for.
    pub(super) fn judge_intent(
        &mut self,
        cluster: &Cluster,
        request: &Request,
        reload: &Reload,
        calm: bool,
    ) -> Verdict<Option<Edit>> {
        let (account, seen) = (&mut self.account, seen_by(request));
        if let Some(why) = account.needless(cluster, request).filter(|_| calm && !self.forgotten) {
            return broken(PROMISE, format!("a reload was decided although {why}"));
        }
        account.rest = None;
        account.intents.insert(reload.id.clone(), seen);
        if account.cut_short > 0 {
            account.cut_short -= 1;
            return Ok(None);
        }
        let unpaid = account.first_unpaid(cluster, seen);
        let asked_for = account.was_undone && request.is_released();
        // A deletion that came before the new baseline left no version in the state to tell a stale view by.
        let deleted = |(source, slot): (usize, &Slot)| {
            slot.edits.iter().any(|it| it.after.is_none() && it.version > seen[source])
        };
        let misled =
            self.forgotten && cluster.rules.reload_on_create && cluster.sources.iter().enumerate().any(deleted);
        require(unpaid.is_some() || asked_for || misled, PROMISE, "a reload was decided with no edit to call for it")?;
        Ok(unpaid)
    }

    pub(super) fn judge_effect(&mut self, reload: &Reload) -> Verdict {
        let account = &mut self.account;
        // A webhook is delivered at least once, with the id to tell a repeat by.
        if self.reloads.iter().any(|(id, ..)| *id == reload.id) && reload.method != Method::Webhook {
            require(std::mem::take(&mut account.may_repeat), PROMISE, "one intent was carried out twice")?;
        }
        let Some(seen) = account.intents.get(&reload.id) else {
            return broken(PROMISE, "the intent of a deleted workload was carried out on its successor");
        };
        if !self.forgotten {
            account.covered = std::array::from_fn(|source| account.covered[source].max(seen[source]));
        }
        Ok(())
    }

    pub(super) fn judge_eviction(&mut self, request: &Request, pod: Version) -> Verdict {
        let (id, evictions) = (&request.reload()?.id, &mut self.account.evictions);
        let first = evictions.iter().find(|(reload, _)| reload == id).map(|(_, version)| *version);
        require(first.is_none_or(|first| pod < first), PROMISE, "a replacement was evicted in its turn")?;
        evictions.push((id.clone(), request.pods.iter().map(|pod| pod.born + 1).max().unwrap()));
        Ok(())
    }

    pub(super) fn judge_count(&self, status: &ReloadStateStatus) -> Verdict {
        let mut ids: Vec<_> = self.reloads.iter().map(|(id, ..)| id).collect();
        ids.sort();
        ids.dedup();
        let exact = !(self.forgotten || self.account.miscounts || self.account.may_notify || self.account.was_undone);
        let how = format!("the state counts {} reloads, and there were {}", status.reloads, ids.len());
        require(!exact || status.reloads == ids.len() as i64, "honest state", &how)
    }
}
