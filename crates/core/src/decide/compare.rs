//! Comparing each source with its record.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Change, ChangeType, KeySubset, Reason, SourceRecord};

use super::{Flow, draft::Draft, rotation, take};
use crate::{
    digest::Data,
    duration::{after, floor},
    limits::{MAX_LIST_ENTRIES, MAX_LISTED, MAX_SOURCES},
    object::{Version, Write},
    snapshot::PreviousContent,
    source::{Content, Source, SourceKey},
    step::Step,
    text::MAX_NAME_BYTES,
    workload::Workload,
};

/// How long a deleted source is remembered if only a pattern matched it.
const REMEMBERED: SignedDuration = SignedDuration::from_hours(24);

/// How many keys a state keeps digests of, so that it stays small; a single source may use a twentieth.
const NAMED_KEYS: usize = 2000;

/// When a decision looks again whether a watch that is behind the state has caught up.
const RECHECK_WATCH: SignedDuration = SignedDuration::from_secs(10);

/// A source that differs from its record.
pub(super) struct Difference {
    pub change: Change,
    /// The record once the change is applied.
    pub next: SourceRecord,
    /// The change was made at this version or before.
    pub version: Version,
    pub written: Option<Write>,
}

/// The outcome of comparing all sources.
#[derive(Default)]
pub(super) struct Comparison {
    /// The records, with new baselines, and still without the differences.
    pub records: BTreeMap<SourceKey, SourceRecord>,
    pub differences: Vec<Difference>,
    pub unwatched: Vec<String>,
    pub patterns_digest: Option<String>,
}

/// Whether the source's content is what the record stands for.
pub fn is_current(record: &SourceRecord, source: &Source) -> bool {
    let Content::Data(data) = &source.content else { return false };
    match &record.subset {
        Some(subset) if data.knows_keys() => data.digest(Some(&subset.keys)).to_string() == subset.digest,
        // The record's digest of the whole may be from before edits of other keys. Its version is not.
        Some(_) if version(&record.resource_version) >= Some(source.content_version) => true,
        _ => record.digest == Some(data.digest(None).to_string()),
    }
}

pub(super) fn version(text: &Option<String>) -> Option<Version> {
    text.as_ref()?.parse().ok()
}

pub(super) fn absent(key: &SourceKey) -> SourceRecord {
    SourceRecord { kind: key.kind, name: key.name.clone(), ..SourceRecord::default() }
}

fn changed_keys(old: &SourceRecord, data: &Data) -> Vec<String> {
    let (Some(before), true) = (&old.key_digests, data.knows_keys()) else { return Vec::new() };
    let now = key_digests(data, old.subset.as_ref().map(|subset| subset.keys.as_slice()));
    let keys: BTreeSet<_> = before.keys().chain(now.keys()).filter(|key| before.get(*key) != now.get(*key)).collect();
    keys.into_iter().take(MAX_LISTED).cloned().collect()
}

fn key_digests(data: &Data, subset: Option<&[String]>) -> BTreeMap<String, String> {
    data.keys(subset).map(|(key, digest)| (key.to_owned(), digest.short(12))).collect()
}

impl Draft<'_> {
    /// `None` if nothing can be said yet: the case is older than the state, or the workload is stalled.
    pub fn compare(&mut self) -> Flow<Option<Comparison>> {
        Flow::Continue(if self.is_cache_behind()? { None } else { self.compare_all() })
    }

    /// Whether a record is of a later version than the cache has reached.
    ///
    /// After a restore, a record can be of a version that the cluster itself has not reached, or that it has since
    /// given to another write. Waiting for the cache would then miss every change, so only the digests count.
    fn is_cache_behind(&mut self) -> Flow<bool> {
        let (selection, sources) = (&self.config.selection, &self.snapshot.sources);
        let mut behind = false;
        for record in &mut self.status.sources {
            let key = SourceKey::of(record);
            let (Some(&progress), true) = (sources.versions.get(&key.kind), selection.considers(&key)) else {
                continue;
            };
            let source = sources.present.get(&key);
            let known = version(&record.resource_version).max(version(&record.pending_version));
            let seen = match source {
                Some(source) if matches!(source.content, Content::Data(_)) => source.meta.version,
                _ => progress,
            };
            let settled_absence = source.is_none()
                && record.pending_version.is_none()
                && (record.digest.is_none() || record.deleted_at.is_some());
            if known <= Some(seen) || settled_absence {
                continue;
            }
            if known > Some(progress) {
                let Some(&latest) = self.snapshot.run.latest_versions.get(&key.kind) else {
                    return take(Step::ReadVersion(key.kind));
                };
                if known <= Some(latest) {
                    behind = true;
                    continue;
                }
            }
            self.versions_went_back = true;
            record.resource_version = Some("0".to_owned());
            record.pending_version = record.pending_version.as_ref().map(|_| "0".to_owned());
        }
        if behind {
            self.wake_at(after(self.now, RECHECK_WATCH));
        }
        Flow::Continue(behind)
    }

    fn compare_all(&mut self) -> Option<Comparison> {
        let (selection, sources) = (&self.config.selection, &self.snapshot.sources);
        if let Some(annotation) = selection.overlong_list() {
            let message = format!("{annotation} lists more than {MAX_LIST_ENTRIES} entries; shorten it");
            self.stalled = Some((Reason::TooManySources, message));
            return None;
        }
        let stored: BTreeMap<_, _> =
            self.status.sources.iter().map(|record| (SourceKey::of(record), record.clone())).collect();
        let mut keys = selection.exact();
        keys.extend(sources.present.keys().cloned());
        let flags = |key: &SourceKey| sources.present.get(key).map(|source| source.flags);
        let watched = keys.iter().filter(|key| selection.rule(key, flags(key)).is_ok()).count();
        if watched > MAX_SOURCES {
            let message = format!("the workload watches more than {MAX_SOURCES} sources; narrow its annotations");
            self.stalled = Some((Reason::TooManySources, message));
            return None;
        }
        keys.extend(stored.keys().chain(sources.previous_content.keys()).cloned());

        let mut result = Comparison { patterns_digest: selection.patterns_digest(), ..Comparison::default() };
        let settled_patterns = result.patterns_digest == self.status.patterns_digest;
        let was_unwatched: BTreeSet<_> = self.status.unwatched.iter().cloned().collect();
        let mut unreadable =
            selection.patterns().map(|(kind, _)| kind).find(|kind| !sources.versions.contains_key(kind));
        for key in keys.into_iter().filter(|key| selection.considers(key)) {
            let (stored, source) = (stored.get(&key), sources.present.get(&key).map(|source| &**source));
            if source.is_some_and(|source| source.content == Content::Unreadable) {
                self.stalled = Some((Reason::SourcesUnreadable, format!("{key} is set aside; see the operator's log")));
                if stored.is_some_and(|record| record.pending_version.is_some()) {
                    return None;
                }
                result.records.extend(stored.map(|record| (key, record.clone())));
                continue;
            }
            let Some(progress) = sources.versions.get(&key.kind).copied() else {
                unreadable = Some(key.kind);
                result.records.extend(stored.map(|record| (key, record.clone())));
                continue;
            };
            if selection.rule(&key, source.map(|source| source.flags)).is_err() {
                result.unwatched.push(key.to_string());
                continue;
            }
            let was_known = was_unwatched.contains(&key.to_string());
            let appeared = settled_patterns && !selection.is_exact(&key) && !was_known;
            let record = match (stored, sources.previous_content.get(&key)) {
                (Some(missing), Some(PreviousContent::Known(created)))
                    if missing.digest.is_none() && !self.snapshot.operator_config.reload_on_create =>
                {
                    self.record_of(created)
                }
                (Some(stored), _) => stored.clone(),
                (None, _) => self.baseline(&key, source, appeared, was_known),
            };
            let (record, difference) = match source {
                Some(source) => self.compare_present(record, source),
                None => self.compare_absent(record, progress),
            };
            if difference.is_some() || source.is_some() || selection.is_exact(&key) || self.remembers(&record, &result)
            {
                result.records.insert(key, record);
                result.differences.extend(difference);
            }
        }

        // Noted so that opting such a source in can later be told from a deploy that begins to use one.
        let unselected = selection.used().filter(|key| !selection.considers(key) && key.name.len() <= MAX_NAME_BYTES);
        result.unwatched.extend(unselected.map(SourceKey::to_string));
        result.unwatched.sort();

        if let Some(kind) = unreadable {
            self.stalled =
                Some((Reason::SourcesUnreadable, format!("the operator cannot read {kind} objects; see its log")));
            if result
                .records
                .values()
                .any(|it| it.pending_version.is_some() && !sources.versions.contains_key(&it.kind))
            {
                return None;
            }
            result.unwatched =
                was_unwatched.into_iter().chain(result.unwatched).collect::<BTreeSet<_>>().into_iter().collect();
        }
        // Without a full picture now, a later match cannot be taken for a new source.
        if unreadable.is_some() && !settled_patterns || result.unwatched.len() > MAX_SOURCES {
            (result.patterns_digest, result.unwatched) = (None, Vec::new());
        }
        Some(result)
    }

    /// Moves each record up to the latest version that has its content, so that a leader whose watch lags does not act
    /// on an edit that was undone since.
    pub fn advance_records(&mut self) {
        let sources = &self.snapshot.sources;
        for record in self.status.sources.iter_mut().filter(|it| it.pending_version.is_none() && !it.owed) {
            let source = sources.present.get(&SourceKey::of(record));
            let latest = source.map(|it| it.meta.version).or_else(|| sources.versions.get(&record.kind).copied());
            // Only a later version is worth a digest.
            let unchanged = || match source {
                Some(it) => {
                    record.deleted_at.is_none() && record.uid.as_ref() == Some(&it.meta.uid) && is_current(record, it)
                }
                None => record.deleted_at.is_some(),
            };
            if latest > version(&record.resource_version) && unchanged() {
                record.resource_version = latest.map(|latest| latest.to_string());
            }
        }
    }

    /// Whether to keep the record of a deleted source that only a pattern matched.
    fn remembers(&mut self, record: &SourceRecord, so_far: &Comparison) -> bool {
        let Some(forgotten) = record.deleted_at.map(|deleted| after(deleted, REMEMBERED)) else { return false };
        self.wake_at(forgotten);
        forgotten > self.now && so_far.records.len() < MAX_SOURCES
    }

    /// The first record of a source: what the pods are taken to have.
    fn baseline(&self, key: &SourceKey, source: Option<&Source>, appeared: bool, was_known: bool) -> SourceRecord {
        let source = match (self.snapshot.sources.previous_content.get(key), source) {
            (Some(PreviousContent::Known(prior)), _) => return self.record_of(prior),
            (Some(PreviousContent::Unknown), Some(source)) => {
                return SourceRecord { owed: true, ..self.record_of(source) };
            }
            (None, Some(source)) if !appeared => source,
            _ => return absent(key),
        };
        match source.written.as_ref().filter(|write| self.was_missed(key, write.at, was_known)) {
            Some(write) if write.at > source.meta.created => SourceRecord { owed: true, ..self.record_of(source) },
            Some(_) => absent(key),
            None => self.record_of(source),
        }
    }

    /// Whether a write of a source without a record came after the pods started, while no operator could see it.
    fn was_missed(&self, key: &SourceKey, written: Timestamp, was_known: bool) -> bool {
        let (workload, evidence) = (self.workload, &self.snapshot.subject.evidence);
        if self.state.status.is_none() {
            let after_start = written > workload.meta.created && Some(written) > workload.marked_at;
            return after_start && evidence.unseen_since.is_some_and(|since| written >= since);
        }
        let added_by_deploy = !was_known && self.config.selection.is_used(key);
        let watched_unseen = evidence.unwatched_since.is_some_and(|since| written >= since);
        self.is_after_last_deploy(written) && (added_by_deploy || watched_unseen)
    }

    fn is_after_last_deploy(&self, time: Timestamp) -> bool {
        self.workload.template_written.is_some_and(|deployed| time > deployed)
    }

    fn record_of(&self, source: &Source) -> SourceRecord {
        let key = source.key();
        let record = SourceRecord {
            uid: Some(source.meta.uid.clone()),
            resource_version: Some(source.meta.version.to_string()),
            ..absent(&key)
        };
        let data = match &source.content {
            Content::Data(data) => data,
            Content::Reports(reports) => return rotation::baseline(record, reports),
            Content::Unreadable => return record,
        };
        let subset = if data.knows_keys() { self.config.subset(&key) } else { None };
        let allowed = (NAMED_KEYS / self.snapshot.sources.present.len().max(20)).max(1);
        SourceRecord {
            digest: Some(data.digest(None).to_string()),
            key_id: data.key_id().map(|id| id.to_string()),
            subset: subset.map(|keys| KeySubset { keys: keys.to_vec(), digest: data.digest(Some(keys)).to_string() }),
            key_digests: (data.knows_keys() && data.keys(subset).count() <= allowed).then(|| key_digests(data, subset)),
            ..record
        }
    }

    fn compare_present(&self, record: SourceRecord, source: &Source) -> (SourceRecord, Option<Difference>) {
        let next = self.record_of(source);
        let data = match &source.content {
            Content::Data(data) => data,
            Content::Reports(reports) => return rotation::compare(record, next, reports),
            Content::Unreadable => return (record, None),
        };
        let difference = |type_, keys| {
            let change = Change { kind: next.kind, name: next.name.clone(), type_, digest: next.digest.clone(), keys };
            Some(Difference {
                change,
                next: next.clone(),
                version: source.content_version,
                written: source.written.clone(),
            })
        };
        if record.digest.is_none() || record.deletion_applied {
            let counts = self.snapshot.operator_config.reload_on_create || record.deletion_applied;
            if counts {
                return (record, difference(ChangeType::Created, Vec::new()));
            }
            // It was created and then edited, and a pod may have started in between.
            let edited = source.written.as_ref().is_some_and(|write| write.at > source.meta.created);
            let difference = if edited { difference(ChangeType::Changed, Vec::new()) } else { None };
            return (SourceRecord { owed: edited, ..next }, difference);
        }
        if record.key_id != next.key_id {
            let owed = record.owed || record.pending_version.is_some();
            let difference = difference(ChangeType::Changed, Vec::new()).filter(|_| owed);
            return (SourceRecord { owed, ..next }, difference);
        }
        let owed = record.owed || self.changed_since_widening(&record, &next, source);
        if owed || !is_current(&record, source) {
            let keys = changed_keys(&record, data);
            return (SourceRecord { owed, ..record }, difference(ChangeType::Changed, keys));
        }
        let same_keys = record.subset.as_ref().map(|it| &it.keys) == next.subset.as_ref().map(|it| &it.keys);
        let untouched =
            same_keys && record.uid == next.uid && record.pending_version.is_none() && record.deleted_at.is_none();
        (if untouched { record } else { next }, None)
    }

    /// Whether a deploy made more of the source's keys count, and the source changed after that deploy.
    fn changed_since_widening(&self, record: &SourceRecord, next: &SourceRecord, source: &Source) -> bool {
        let Some(old) = &record.subset else { return false };
        let keys = |workload: &Workload| workload.template.as_ref()?.use_of(&source.key())?.keys.clone();
        let used = self.config.selection.used_keys(&source.key());
        let widened = used.is_none_or(|new| new.iter().any(|key| old.keys.binary_search(key).is_err()));
        let by_versions = self.template_change().is_some_and(|deploy| {
            keys(&deploy.before).as_ref() == Some(&old.keys) && source.content_version > deploy.after.meta.version
        });
        let by_times = source.written.as_ref().is_some_and(|write| self.is_after_last_deploy(write.at));
        widened && record.digest != next.digest && (by_versions || by_times)
    }

    fn compare_absent(&self, record: SourceRecord, progress: Version) -> (SourceRecord, Option<Difference>) {
        let next = SourceRecord {
            resource_version: Some(progress.to_string()),
            pending_version: None,
            deleted_at: record.digest.as_ref().map(|_| record.deleted_at.unwrap_or(floor(self.now))),
            ..record.clone()
        };
        let newly_deleted = record.digest.is_some() && record.deleted_at.is_none();
        if newly_deleted && self.snapshot.operator_config.reload_on_delete || record.deletion_applied && record.owed {
            let change = Change {
                kind: record.kind,
                name: record.name.clone(),
                type_: ChangeType::Deleted,
                ..Change::default()
            };
            let next = SourceRecord { deletion_applied: true, owed: false, ..next };
            return (record, Some(Difference { change, next, version: progress, written: None }));
        }
        (if newly_deleted || record.pending_version.is_some() { next } else { record }, None)
    }
}
