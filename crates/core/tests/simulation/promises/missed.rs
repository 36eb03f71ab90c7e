//! Nothing missed: in the end every pod has the content of its sources, or one of the documented excuses.

use jiff::Timestamp;
use reloader_api::{Method, Outcome, PastReload, ReloadStateStatus, SourceRecord};
use reloader_core::{duration::floor, object::Version};

use super::{Ledger, Request, Verdict, broken, require};
use crate::{
    annotations::NAMED,
    cluster::{Cluster, Content, Edit, Pod, SOURCES},
};

#[derive(Default)]
pub struct Pardons {
    /// A pod, a source, and a content that the pod need not be restarted for.
    granted: Vec<(Version, usize, Content)>,
    /// When the workload was created, and whether there was a watermark.
    birth: (Version, Timestamp, bool),
}

impl Pardons {
    pub fn new(cluster: &Cluster) -> Self {
        Self { granted: Vec::new(), birth: (cluster.version, floor(cluster.now), cluster.watermark.is_some()) }
    }

    fn grant<'a>(&mut self, pods: impl IntoIterator<Item = &'a Pod>, source: usize, content: Content) {
        for pardon in pods.into_iter().map(|pod| (pod.born, source, content)) {
            if !self.granted.contains(&pardon) {
                self.granted.push(pardon);
            }
        }
    }
}

fn record(status: Option<&ReloadStateStatus>, source: usize) -> Option<&SourceRecord> {
    status?.sources.iter().find(|record| record.name == SOURCES[source].1)
}

fn version(record: Option<&SourceRecord>) -> Version {
    record.and_then(|record| record.resource_version.as_ref()?.parse().ok()).unwrap_or(0)
}

/// The content that a record stands for.
fn content(cluster: &Cluster, source: usize, record: Option<&SourceRecord>) -> Content {
    cluster.sources[source].digests[record.filter(|record| !record.deletion_applied)?.digest.as_ref()?]
}

impl Ledger {
    /// A pod that starts while a change has not been dealt with reads it. If the change is undone, nothing follows.
    pub(super) fn pardon_early_readers(&mut self, cluster: &Cluster, app: usize) {
        let Some(status) = cluster.status(app).filter(|status| self.uids.contains(&status.workload_uid)) else {
            return;
        };
        for (source, slot) in cluster.sources.iter().enumerate() {
            let record = record(Some(status), source);
            let next = slot.edits.iter().find(|edit| edit.version > version(record));
            let early = cluster.apps[app].pods.iter().filter(|pod| {
                // A source that is deleted and comes back as it was has not changed.
                let missing = pod.read.get(source) == Some(&None) && record.is_some_and(|it| it.deleted_at.is_some());
                missing || next.is_some_and(|next| pod.started >= next.version)
            });
            self.pardons.grant(early, source, content(cluster, source, record));
        }
    }

    /// Grants what a new status may accept without a restart.
    pub(super) fn pardon(
        &mut self,
        cluster: &Cluster,
        request: &Request,
        status: &ReloadStateStatus,
        ended: &[&PastReload],
        last_fault: Option<Version>,
    ) {
        let (app, old) = (&cluster.apps[request.app], request.status());
        let skip = request.state.as_ref().and_then(|state| state.spec.as_ref()?.skip.as_ref());
        for source in 0..SOURCES.len() {
            let (before, after) = (record(old, source), record(Some(status), source));
            let excused = ended.iter().any(|past| match past.outcome {
                Outcome::Notified => self.account.may_notify,
                Outcome::Reverted => self.account.was_undone,
                Outcome::Skipped => skip.is_some_and(|skip| {
                    let mut recorded = cluster.sources[source].edits.iter().filter(|it| it.version <= version(after));
                    let unread =
                        |edit: &Edit| app.shape.names_keys && edit.before.map(|it| it[0]) == edit.after.map(|it| it[0]);
                    recorded.all(|edit| edit.version <= skip.resource_version.parse().unwrap() || unread(edit))
                        || [None, content(cluster, source, before)].contains(&content(cluster, source, after))
                }),
                _ => false,
            });
            let baseline = match before {
                _ if old.is_none() => self.forgotten || !self.must_notice(cluster, source, last_fault),
                None if app.annotation(NAMED.name).is_none() => source == SOURCES.len() - 1,
                Some(SourceRecord { digest: Some(_), key_id, pending_version, .. }) => {
                    pending_version.is_none() && after.is_some_and(|after| after.key_id != *key_id)
                }
                _ => !cluster.rules.reload_on_create,
            };
            if excused || baseline {
                self.pardons.grant(&app.pods, source, content(cluster, source, after));
            }
        }
    }

    /// Whether the operator can tell that the source changed after the workload was created.
    fn must_notice(&self, cluster: &Cluster, source: usize, last_fault: Option<Version>) -> bool {
        let (born, created, watermarked) = self.pardons.birth;
        let mut edits = cluster.sources[source].edits.iter().filter(|edit| edit.version > born);
        let watched_throughout = last_fault.is_none();
        source < SOURCES.len() - 1
            && edits.all(|edit| {
                let dated = edit.is_dated() && floor(edit.at) > created;
                edit.before.and(edit.after).is_some()
                    && (watched_throughout || watermarked && cluster.installed <= born && dated)
            })
    }

    pub(super) fn judge_pods(&self, cluster: &Cluster, app: usize) -> Verdict {
        let app = &cluster.apps[app];
        let keys = if app.shape.names_keys { 1 } else { 2 };
        // Old pods may still use a source that the workload has dropped.
        let used = app.live.as_ref().and_then(|live| live.view.template.as_ref()).map_or(0, |it| it.uses.len());
        for (pod, (source, read)) in
            app.pods.iter().flat_map(|pod| pod.read.iter().take(used).enumerate().map(move |it| (pod, it)))
        {
            let now = cluster.sources[source].content;
            let is_now =
                |content: &Content| content.as_ref().map(|it| &it[..keys]) == now.as_ref().map(|it| &it[..keys]);
            let pardoned = self.pardons.granted.iter().any(|it| (it.0, it.1) == (pod.born, source) && is_now(&it.2));
            if !is_now(read) && !pardoned && (now.is_some() || cluster.rules.reload_on_delete) {
                let name = SOURCES[source].1;
                return broken("nothing missed", format!("a pod of {} has {read:?} of {name}, not {now:?}", app.name));
            }
        }
        Ok(())
    }

    pub(super) fn judge_completion(&self, cluster: &Cluster, app: usize, past: &PastReload) -> Verdict {
        let Some((_, reached, _)) = self.reloads.iter().find(|(id, ..)| *id == past.id) else {
            return broken("honest state", "a reload that never happened is called complete");
        };
        let rolls = matches!(past.method, Method::Marker | Method::Evict);
        let replaced = cluster.apps[app]
            .pods
            .iter()
            .all(|pod| pod.born > *reached || pod.started >= self.account.decided(&past.id));
        // A marker from before the state was lost cannot be told from another reloader's.
        let misled = self.forgotten && self.account.was_undone;
        require(!rolls || replaced || misled, "honest state", "a rollout is called complete while old pods run")
    }
}
