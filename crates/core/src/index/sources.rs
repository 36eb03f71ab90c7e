//! Sources, and which workloads a change of one concerns.

use std::{collections::BTreeMap, sync::Arc};

use reloader_api::SourceKind;

use super::{Entry, FeedStatus, Index, Resource};
use crate::{
    limits::MAX_SOURCES,
    object::Version,
    snapshot::{PreviousContent, Sources},
    source::{Content, Report, Source, SourceKey},
    state::Key,
    workload_config::Selection,
};

/// The sources of one namespace.
#[derive(Debug, Default)]
pub(super) struct SourceStore {
    sources: BTreeMap<SourceKey, Arc<Source>>,
    /// For each source whose content was seen to change: what it was before, or that it did not exist.
    previous: BTreeMap<SourceKey, Option<Arc<Source>>>,
    /// By the names of the class and of the status.
    reports: BTreeMap<(String, String), Report>,
}

impl SourceStore {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.reports.is_empty()
    }

    pub fn of_kind<'a>(&'a self, kind: SourceKind, prefix: &'a str) -> impl Iterator<Item = &'a Arc<Source>> {
        let from = self.sources.range(SourceKey::new(kind, prefix)..);
        from.take_while(move |(key, _)| key.kind == kind && key.name.starts_with(prefix)).map(|(_, source)| source)
    }

    pub fn reports(&self) -> impl Iterator<Item = &Report> {
        self.reports.values()
    }

    /// The source, and for a SecretProviderClass what its pods report.
    pub fn get(&self, key: &SourceKey) -> Option<Arc<Source>> {
        let source = self.sources.get(key)?;
        if !matches!(source.content, Content::Reports(_)) {
            return Some(source.clone());
        }
        let from = self.reports.range((key.name.clone(), String::new())..).map(|(_, report)| report);
        let content = Content::Reports(from.take_while(|report| report.class == key.name).cloned().collect());
        Some(Arc::new(Source { content, ..(**source).clone() }))
    }

    fn considered(&self, selection: &Selection) -> BTreeMap<SourceKey, Arc<Source>> {
        let matches = selection.patterns().flat_map(|(kind, pattern)| {
            self.of_kind(kind, pattern.prefix())
                .filter(|source| pattern.matches(&source.meta.name))
                .map(|source| source.key())
        });
        let keys = selection.exact().into_iter().chain(matches.filter(|key| selection.considers(key)));
        keys.filter_map(|key| Some((key.clone(), self.get(&key)?))).collect()
    }

    /// What the source held at this version, as far as its last change shows.
    fn content_at(&self, source: &Arc<Source>, version: Version) -> PreviousContent {
        match self.previous.get(&source.key()) {
            Some(None) if source.content_version > version => PreviousContent::Missing,
            Some(Some(before)) if before.content_version > version => PreviousContent::Unknown,
            Some(Some(before)) if source.content_version > version => PreviousContent::Known(before.clone()),
            _ => PreviousContent::Known(source.clone()),
        }
    }

    /// What each source held when a write at this version changed the workload's selection from `old`.
    pub fn newly_selected(
        &self,
        old: Option<&Selection>,
        new: &Selection,
        version: Version,
    ) -> Vec<(SourceKey, PreviousContent)> {
        let mut previous_content = Vec::new();
        for (key, source) in self.considered(new) {
            if old.is_some_and(|old| old.rule(&key, Some(source.flags)).is_ok()) {
                continue;
            }
            // The sources' watch may have been the faster one, and delivered a change that came after this write.
            let overtaken = source.content_version > version && self.previous.contains_key(&key);
            // The pods already use it, so the write opts it in, and what it holds now is the baseline.
            let opted_in = old.is_some_and(|old| old.is_used(&key) || !new.is_used(&key));
            if (overtaken || opted_in)
                && new.rule(&key, Some(source.flags)).is_ok()
                && previous_content.len() < MAX_SOURCES
            {
                previous_content.push((key, self.content_at(&source, version)));
            }
        }
        previous_content
    }
}

impl Index {
    pub(super) fn sources_for(&self, namespace: &str, entry: &Entry) -> Sources {
        let (Some(namespace_index), Some(config)) = (self.namespaces.get(namespace), &entry.config) else {
            return Sources::default();
        };
        let synced =
            |resource| Some(self.feeds.position(&resource, namespace)).filter(|it| it.status == FeedStatus::Synced);
        let versions = self.operator_config.scope.sources.iter().filter_map(|kind| {
            let own = synced(Resource::Sources(*kind))?.version;
            let reports = if *kind == SourceKind::SecretProviderClass { synced(Resource::Reports)?.version } else { 0 };
            Some((*kind, own.max(reports)))
        });
        Sources {
            present: namespace_index.sources.considered(&config.selection),
            versions: versions.collect(),
            previous_content: entry.previous_content.clone(),
        }
    }

    pub(super) fn put_source(&mut self, mut source: Arc<Source>) {
        let (key, namespace) = (source.key(), source.meta.namespace.clone());
        let first_list = self.feeds.position(&Resource::Sources(key.kind), &namespace).version == 0;
        let sources = &mut self.namespace_index(&namespace).sources;
        let old = sources.sources.get(&key).cloned();
        let key_id = |source: &Source| if let Content::Data(data) = &source.content { data.key_id() } else { None };
        let same_content = old.as_ref().filter(|old| old.content == source.content);
        if let Some(old) = same_content {
            let source = Arc::make_mut(&mut source);
            (source.content_version, source.written) = (old.content_version, old.written.clone());
        }
        sources.sources.insert(key.clone(), source.clone());
        if first_list {
            return;
        }
        // A source that starts or stops being watched, or is digested under another key, takes a new baseline. One
        // write that changes the data and adds `match`, or removes `ignore`, is a change all the same.
        let flags_changed = old.as_ref().is_some_and(|old| old.flags != source.flags);
        let incomparable = old.as_ref().is_some_and(|old| {
            old.content == Content::Unreadable
                || source.content == Content::Unreadable
                || key_id(old) != key_id(&source)
        });
        let crossed_selector = old.as_ref().is_some_and(|old| old.flags.unselected != source.flags.unselected);
        if incomparable {
            sources.previous.remove(&key);
            self.source_changed(&namespace, &key, None);
        } else if crossed_selector || (flags_changed && same_content.is_some()) {
            sources.previous.remove(&key);
            let baseline = Source { flags: old.map(|old| old.flags).unwrap_or_default(), ..(*source).clone() };
            self.source_changed(&namespace, &key, Some((source.meta.version, Some(Arc::new(baseline)))));
        } else if same_content.is_none() {
            sources.previous.insert(key.clone(), old.clone());
            self.source_changed(&namespace, &key, Some((source.meta.version, old)));
        } else if old.as_ref().is_some_and(|old| old.meta.uid != source.meta.uid) {
            self.source_changed(&namespace, &key, None);
        } else if old.is_some_and(|old| old.meta.version != source.meta.version) {
            // A decision may be waiting for the cache to reach this version.
            self.touch(&namespace, |entry| entry.awaits(&key, source.meta.version));
        }
    }

    pub(super) fn remove_source(&mut self, namespace: &str, key: &SourceKey) {
        let sources = &mut self.namespace_index(namespace).sources;
        let old = sources.get(key);
        sources.sources.remove(key);
        sources.previous.remove(key);
        self.source_changed(namespace, key, old.map(|old| (Version::MAX, Some(old))));
        // It came and went unrecorded. Generated names would otherwise pile up.
        for entry in self.namespace_index(namespace).entries.values_mut() {
            if entry.previous_content.get(key).is_some_and(|prior| matches!(prior, PreviousContent::Missing)) {
                entry.previous_content.remove(key);
            }
        }
    }

    pub(super) fn put_report(&mut self, mut report: Report) {
        let (key, namespace) =
            (SourceKey::new(SourceKind::SecretProviderClass, &report.class), report.meta.namespace.clone());
        let sources = &mut self.namespace_index(&namespace).sources;
        let name = (report.class.clone(), report.meta.name.clone());
        let mut rotation = None;
        if let Some(old) =
            sources.reports.get(&name).filter(|old| old.meta.uid == report.meta.uid && old.key_id == report.key_id)
        {
            if old.digest == report.digest {
                return;
            }
            (report.updated, report.previous) = (old.digest.is_some(), old.digest);
            rotation = sources.get(&key).filter(|_| report.updated).map(|before| (report.meta.version, Some(before)));
        }
        sources.reports.insert(name, report);
        self.source_changed(&namespace, &key, rotation);
    }

    pub(super) fn remove_report(&mut self, report: &Report) {
        self.namespace_index(&report.meta.namespace)
            .sources
            .reports
            .remove(&(report.class.clone(), report.meta.name.clone()));
        self.source_changed(
            &report.meta.namespace,
            &SourceKey::new(SourceKind::SecretProviderClass, &report.class),
            None,
        );
    }

    /// Asks for a decision on the source's workloads. `change` is the version of a change of content and the source
    /// before it, which a workload that has no record of the source yet keeps, so that no baseline swallows it.
    fn source_changed(&mut self, namespace: &str, key: &SourceKey, change: Option<(Version, Option<Arc<Source>>)>) {
        let outside = self.scope(namespace).is_outside();
        let Some(namespace_index) = self.namespaces.get_mut(namespace).filter(|_| !outside) else { return };
        let now = namespace_index.sources.sources.get(key).map(|source| source.flags);
        for (name, entry) in &mut namespace_index.entries {
            let Some(config) = entry.config.as_ref().filter(|config| config.selection.considers(key)) else { continue };
            // Pods that start while a source is ignored read edits that nothing notes. If the content from before
            // were kept, a write that restores it and removes `ignore` would look like no change.
            if now.is_some() && config.selection.rule(key, now).is_err() {
                entry.previous_content.remove(key);
            }
            if let Some((version, before)) = &change
                && *version > entry.since
                && let was = before.as_ref().map(|before| before.flags)
                && config.selection.rule(key, now.or(was)).is_ok()
                // A record of a source that was not watched until now is on its way out.
                && (!entry.has_record(key, before.is_some()) || config.selection.rule(key, was).is_err())
                && entry.previous_content.len() < MAX_SOURCES
            {
                let prior = before.clone().map_or(PreviousContent::Missing, PreviousContent::Known);
                let known = entry.previous_content.entry(key.clone()).or_insert(prior.clone());
                // Its creation reloads nothing, but a pod may have started on what it was created with.
                if matches!(known, PreviousContent::Missing) && now.is_some() && !self.operator_config.reload_on_create
                {
                    *known = prior;
                }
            }
            self.dirty.insert(Key { namespace: namespace.to_owned(), name: name.clone() });
        }
    }
}

impl Entry {
    /// Whether the state's record of the source is of exactly this version.
    fn awaits(&self, source: &SourceKey, version: Version) -> bool {
        let records = self.state.iter().flat_map(|state| &state.status).flat_map(|status| &status.sources);
        let mut records = records.filter(|record| record.kind == source.kind && record.name == source.name);
        records.any(|it| it.resource_version.iter().chain(&it.pending_version).any(|it| it.parse() == Ok(version)))
    }
}
