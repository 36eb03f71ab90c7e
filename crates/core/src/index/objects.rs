//! Taking objects in and out, in whatever order lists, watches and direct answers bring them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{Feed, FeedStatus, Index, Resource};
use crate::{
    config::OperatorConfig,
    digest::DigestKey,
    namespace::{NamespaceInfo, NamespaceScope},
    object::{DecodeError, Meta, Version},
    source::{Report, Source, SourceKey},
    state::{Key, State},
    workload::Workload,
};

/// The projection of any watched object.
#[derive(Clone, Debug)]
pub enum Object {
    /// A source.
    Source(Arc<Source>),
    /// A SecretProviderClassPodStatus.
    Report(Box<Report>),
    /// A workload.
    Workload(Arc<Workload>),
    /// A `ReloadState`.
    State(Arc<State>),
    /// A Namespace.
    Namespace(Box<NamespaceInfo>),
}

/// How a version of an object came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Via {
    List,
    /// As a watch event, so the version is that of the change that it shows.
    Watch,
    /// As the answer to a read or a write.
    Answer,
}

impl Object {
    /// Projects an object of `resource`. Only a damaged reply causes an error, and nothing that a user can write.
    pub fn parse(
        resource: &Resource,
        json: &[u8],
        operator_config: &OperatorConfig,
        key: Option<&DigestKey>,
    ) -> Result<Self, DecodeError> {
        Ok(match resource {
            Resource::Sources(kind) => Self::Source(Arc::new(Source::parse(*kind, json, operator_config, key)?)),
            Resource::Reports => {
                Self::Report(Box::new(Report::parse(json, key.ok_or_else(|| DecodeError::new("no digest key"))?)?))
            }
            Resource::Workloads(kind) => {
                Self::Workload(Arc::new(Workload::parse(kind, json, &operator_config.annotations)?))
            }
            Resource::States => Self::State(Arc::new(State::parse(json)?)),
            Resource::Namespaces => Self::Namespace(Box::new(NamespaceInfo::parse(json, &operator_config.scope)?)),
        })
    }

    /// What takes the place of an object that [`parse`](Self::parse) failed on, where its absence would mislead.
    pub fn set_aside(
        resource: &Resource,
        meta: Meta,
        json: &[u8],
        operator_config: &OperatorConfig,
        why: &DecodeError,
    ) -> Option<Self> {
        match resource {
            Resource::Sources(kind) => Some(Self::Source(Arc::new(Source::unreadable(*kind, meta)))),
            Resource::Workloads(kind) => Some(Self::Workload(Arc::new(Workload::undecodable(
                kind,
                meta,
                json,
                &operator_config.annotations,
                why,
            )))),
            Resource::Namespaces => {
                Some(Self::Namespace(Box::new(NamespaceInfo { meta, scope: NamespaceScope::Unknown })))
            }
            // Every write of a state is conditional, and a pod's report that goes missing is no change.
            Resource::States | Resource::Reports => None,
        }
    }

    /// Its identity.
    pub fn meta(&self) -> &Meta {
        match self {
            Self::Source(source) => &source.meta,
            Self::Report(report) => &report.meta,
            Self::Workload(workload) => &workload.meta,
            Self::State(state) => &state.meta,
            Self::Namespace(info) => &info.meta,
        }
    }

    fn resource(&self) -> Resource {
        match self {
            Self::Source(source) => Resource::Sources(source.kind),
            Self::Report(_) => Resource::Reports,
            Self::Workload(workload) => Resource::Workloads(workload.kind.clone()),
            Self::State(_) => Resource::States,
            Self::Namespace(_) => Resource::Namespaces,
        }
    }

    /// The namespace that it is in, or that it is.
    fn namespace(&self) -> &str {
        if let Self::Namespace(info) = self { &info.meta.name } else { &self.meta().namespace }
    }
}

impl Index {
    /// Whether a list goes back on what the index has been told, as after etcd was restored from a snapshot. The
    /// cluster may have passed its old version again since, so the version of each object counts too.
    pub fn is_contradicted_by(&self, feed: &Feed, objects: &[Object], version: Version) -> bool {
        let delivered = self.feeds.position(&feed.resource, feed.namespace.as_deref().unwrap_or_default()).version;
        let went_back = |object: &Object| {
            self.version_of(object).is_some_and(|known| known <= version && object.meta().version < known)
        };
        version < delivered || objects.iter().any(went_back)
    }

    fn version_of(&self, object: &Object) -> Option<Version> {
        let namespace_index = self.namespaces.get(object.namespace())?;
        let meta = match object {
            Object::Source(source) => return Some(namespace_index.sources.get(&source.key())?.meta.version),
            Object::Workload(workload) if workload.stand_in.is_none() => {
                &self.entry(&workload.key())?.workload.as_ref()?.meta
            }
            Object::State(state) => &self.entry(&state.key())?.state.as_ref()?.meta,
            Object::Namespace(_) => &namespace_index.info.as_ref()?.meta,
            Object::Workload(_) | Object::Report(_) => return None,
        };
        Some(meta.version)
    }

    /// Takes in a complete list. What it lacks has been deleted.
    pub fn listed(&mut self, feed: &Feed, objects: Vec<Object>, version: Version) {
        let mut names: HashMap<&str, HashSet<&str>> = HashMap::new();
        for object in &objects {
            names.entry(object.namespace()).or_default().insert(&object.meta().name);
        }
        let known = self.namespaces_of(feed).into_iter().flat_map(|namespace| self.known(&feed.resource, &namespace));
        let listed = |it: &Object| names.get(it.namespace()).is_some_and(|names| names.contains(&*it.meta().name));
        for gone in known.filter(|known| !listed(known)).collect::<Vec<_>>() {
            self.remove(&gone, version);
        }
        for object in objects {
            self.put(object, Via::List);
        }
        let position = self.feeds.get_mut(feed);
        (position.status, position.version) = (FeedStatus::Synced, version);
        self.touch_feed(feed);
    }

    /// Takes in a watch event that added or modified an object.
    pub fn applied(&mut self, feed: &Feed, object: Object, added: bool) {
        self.feeds.get_mut(feed).version = object.meta().version;
        self.put(object.clone(), Via::Watch);
        if let (true, Object::Workload(workload)) = (added, object) {
            self.note_birth(&workload);
        }
    }

    /// Takes in a watch event that deleted an object.
    pub fn deleted(&mut self, feed: &Feed, object: &Object) {
        self.feeds.get_mut(feed).version = object.meta().version;
        self.remove(object, object.meta().version);
    }

    /// Takes in the answer to a read or a write, unless the watch is past it already.
    pub fn offer(&mut self, object: Object) {
        if object.meta().version > self.feeds.position(&object.resource(), object.namespace()).version {
            self.put(object, Via::Answer);
        }
    }

    /// Takes in the answer that this object no longer exists. A later version than the one given stays.
    pub fn retract(&mut self, object: &Object) {
        self.remove(object, object.meta().version);
    }

    fn known(&self, resource: &Resource, namespace: &str) -> Vec<Object> {
        let Some(namespace_index) = self.namespaces.get(namespace) else { return Vec::new() };
        let entries = namespace_index.entries.values();
        match resource {
            Resource::Sources(kind) => {
                namespace_index.sources.of_kind(*kind, "").cloned().map(Object::Source).collect()
            }
            Resource::Reports => {
                namespace_index.sources.reports().map(|report| Object::Report(Box::new(report.clone()))).collect()
            }
            Resource::Workloads(kind) => {
                let workloads = entries.flat_map(|entry| entry.workload.iter().chain(&entry.stand_in));
                workloads.filter(|workload| workload.kind == *kind).cloned().map(Object::Workload).collect()
            }
            Resource::States => entries.filter_map(|entry| entry.state.clone()).map(Object::State).collect(),
            Resource::Namespaces => {
                namespace_index.info.iter().map(|info| Object::Namespace(Box::new(info.clone()))).collect()
            }
        }
    }

    fn put(&mut self, object: Object, via: Via) {
        match object {
            Object::Source(source) => self.put_source(source),
            Object::Report(report) => self.put_report(*report),
            Object::Workload(workload) => self.put_workload(workload, via),
            Object::State(state) => {
                let key = state.key();
                if self
                    .entry(&key)
                    .and_then(|entry| entry.state.as_ref())
                    .is_none_or(|old| old.meta.version < state.meta.version)
                {
                    self.set_state(&key, Some(state));
                }
            }
            Object::Namespace(info) => {
                let name = info.meta.name.clone();
                let slot = &mut self.namespace_index(&name).info;
                let old = slot.as_ref().map(|old| (old.meta.version, old.scope));
                if old.is_none_or(|(version, scope)| version < info.meta.version || scope == NamespaceScope::Unknown) {
                    let changed = old.is_none_or(|(_, scope)| scope != info.scope);
                    *slot = Some(*info);
                    if changed {
                        self.namespace_changed(&name);
                    }
                }
            }
        }
    }

    /// Removes the object of this name, unless the index has a version later than `until`.
    fn remove(&mut self, object: &Object, until: Version) {
        let (namespace, meta) = (object.namespace(), object.meta());
        match object {
            Object::Source(source) => self.remove_source(namespace, &SourceKey::new(source.kind, &meta.name)),
            Object::Report(report) => self.remove_report(report),
            Object::Workload(workload) => self.remove_workload(workload, until),
            Object::State(state) => {
                let key: Key = state.key();
                if self.entry(&key).and_then(|entry| entry.state.as_ref()).is_some_and(|old| old.meta.version <= until)
                {
                    self.set_state(&key, None);
                }
            }
            Object::Namespace(_) => {
                self.namespace_index(namespace).info.take_if(|old| old.meta.version <= until);
            }
        }
        if self.namespaces.get(namespace).is_some_and(super::NamespaceIndex::is_empty) {
            self.namespaces.remove(namespace);
        }
    }
}
