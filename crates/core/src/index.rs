//! The projections of everything that is watched, and which workloads each event concerns.
//!
//! It is plain synchronous data. Watches feed it with [`Index::listed`], [`Index::applied`] and [`Index::deleted`],
//! direct reads and writes with [`Index::offer`], and the queue drains [`Index::take_dirty`].

mod configs;
mod feeds;
mod gate;
mod objects;
mod sources;
mod watermark;
mod workloads;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use reloader_api::{Install, SourceKind};

use self::{configs::Outdated, feeds::Feeds, gate::Gate, sources::SourceStore};
pub use self::{
    configs::{ConfigReply, ConfigRequest},
    feeds::{Feed, FeedStatus, Resource},
    objects::Object,
    watermark::Watermark,
};
use crate::{
    config::OperatorConfig,
    digest::DigestKey,
    kind::Family,
    namespace::NamespaceInfo,
    namespace::NamespaceScope,
    object::Version,
    snapshot::{Evidence, PreviousContent, RunState, Snapshot, Sources, StandInFacts, Subject},
    source::SourceKey,
    state::{Key, State},
    workload::Workload,
    workload_config::WorkloadConfig,
};

/// The index of one replica.
#[derive(Debug)]
pub struct Index {
    operator_config: Arc<OperatorConfig>,
    install: Arc<Install>,
    feeds: Feeds,
    namespaces: HashMap<String, NamespaceIndex>,
    gate: Gate,
    watermark: Option<Watermark>,
    /// The watermark as the last leader left it.
    inherited: Option<Watermark>,
    /// The namespaces in which a state could not be written, and since when.
    refused: BTreeMap<String, Timestamp>,
    digest_key: Option<Arc<DigestKey>>,
    dirty: BTreeSet<Key>,
    /// The keys whose policy nobody has begun to read.
    outdated: BTreeSet<Key>,
    config_serial: u64,
}

/// What is known of one namespace.
#[derive(Debug, Default)]
struct NamespaceIndex {
    info: Option<NamespaceInfo>,
    /// By the name of the state.
    entries: BTreeMap<String, Entry>,
    sources: SourceStore,
}

/// What is known under one key.
#[derive(Debug, Default)]
struct Entry {
    /// The newest version known, from the watch or from a direct answer.
    workload: Option<Arc<Workload>>,
    /// The newest version from the watch. Only its consecutive versions show when the template changed.
    watched: Option<Arc<Workload>>,
    config: Option<Arc<WorkloadConfig>>,
    /// The policy was read for a namespace in scope.
    config_in_scope: bool,
    outdated: Option<Outdated>,
    stand_in: Option<Arc<Workload>>,
    stand_in_facts: StandInFacts,
    state: Option<Arc<State>>,
    evidence: Evidence,
    previous_content: BTreeMap<SourceKey, PreviousContent>,
    /// The version at which the workload was first seen. A change before that is not its business.
    since: Version,
    /// The workload has had a state, or has been seen not to need one.
    accounted: bool,
}

impl NamespaceIndex {
    fn is_empty(&self) -> bool {
        self.info.is_none() && self.entries.is_empty() && self.sources.is_empty()
    }
}

impl Index {
    /// An empty index.
    pub fn new(operator_config: Arc<OperatorConfig>, install: Arc<Install>) -> Self {
        Self {
            operator_config,
            install,
            feeds: Feeds::default(),
            namespaces: HashMap::new(),
            gate: Gate::default(),
            watermark: None,
            inherited: None,
            refused: BTreeMap::new(),
            digest_key: None,
            dirty: BTreeSet::new(),
            outdated: BTreeSet::new(),
            config_serial: 0,
        }
    }

    /// Forgets every object, and waits for each feed to list again.
    pub fn clear(&mut self) {
        self.namespaces.clear();
        self.gate = Gate::default();
        self.feeds.restart();
    }

    /// Takes in the key that stand-ins are signed with.
    pub fn set_digest_key(&mut self, key: Arc<DigestKey>) {
        self.digest_key = Some(key);
    }

    /// That key.
    pub fn digest_key(&self) -> Option<Arc<DigestKey>> {
        self.digest_key.clone()
    }

    /// The snapshot to decide on for one key.
    pub fn snapshot(&self, key: &Key) -> Snapshot {
        let entry = self.entry(key);
        let scope = self.scope(&key.namespace);
        let subject = entry.map_or(Subject { scope, ..Subject::default() }, |entry| Subject {
            workload: entry.workload.clone(),
            config: entry.config.clone(),
            stand_in: entry.stand_in.clone(),
            stand_in_facts: StandInFacts { signed: self.is_signed(entry), ..entry.stand_in_facts },
            scope,
            evidence: Evidence {
                unseen_since: self.unseen_since(entry),
                unwatched_since: self.inherited.as_ref().map(|watermark| watermark.time),
                ..entry.evidence.clone()
            },
        });
        let mut snapshot = Snapshot {
            key: key.clone(),
            operator_config: self.operator_config.clone(),
            install: self.install.clone(),
            subject,
            state: entry.and_then(|entry| entry.state.clone()),
            states: self.feeds.status(&Resource::States, &key.namespace),
            sources: entry.map_or_else(Sources::default, |entry| self.sources_for(&key.namespace, entry)),
            run: RunState::default(),
        };
        // While a kind cannot be listed, the absence of a workload of that kind says nothing.
        let readable = |kind: &Arc<crate::kind::Kind>| {
            matches!(
                self.feeds.status(&Resource::Workloads(kind.clone()), &key.namespace),
                FeedStatus::Synced | FeedStatus::NotServed
            )
        };
        let unreadable = snapshot.target().is_some_and(|(kind, _)| !readable(kind));
        if unreadable || entry.is_some_and(|entry| entry.outdated.is_some() || self.lacks_input(&key.namespace, entry))
        {
            snapshot.subject.scope = NamespaceScope::Unknown;
        }
        snapshot
    }

    fn is_signed(&self, entry: &Entry) -> bool {
        let stand_in = entry.stand_in.as_ref().and_then(|job| job.stand_in.as_ref());
        stand_in.zip(self.digest_key.as_ref()).is_some_and(|(stand_in, key)| stand_in.is_signed_by(key))
    }

    /// The managed workloads whose state is missing or has no status.
    pub fn without_state(&self) -> impl Iterator<Item = &Workload> {
        let managed = self.entries().filter(|entry| entry.config.as_ref().is_some_and(|it| it.selection.is_opted_in()));
        let stateless = managed.filter(|entry| entry.state.as_ref().is_none_or(|state| state.status.is_none()));
        stateless.filter_map(|entry| entry.workload.as_deref()).filter(|workload| !workload.deleting)
    }

    /// The keys that need a decision, the one with the oldest pending change first.
    pub fn take_dirty(&mut self) -> Vec<Key> {
        let mut keys: Vec<_> = std::mem::take(&mut self.dirty).into_iter().collect();
        keys.sort_by_cached_key(|key| {
            let status = self.entry(key).and_then(|entry| entry.state.as_ref()?.status.as_ref());
            let since = status.and_then(|status| Some(status.pending.as_ref()?.since));
            (since.is_none(), since)
        });
        keys
    }

    /// Whether any key needs a decision.
    pub fn is_dirty(&self) -> bool {
        !self.dirty.is_empty()
    }

    /// Asks for a decision on every key.
    pub fn touch_all(&mut self) {
        for namespace in self.namespaces.keys().cloned().collect::<Vec<_>>() {
            self.touch(&namespace, |_| true);
        }
    }

    /// The states that this install owns.
    pub fn states(&self) -> impl Iterator<Item = &State> {
        self.entries().filter_map(|entry| entry.state.as_deref()).filter(|state| !state.is_foreign(&self.install.name))
    }

    /// The keys of the workloads that have a timed pause.
    pub fn paused(&self) -> impl Iterator<Item = Key> {
        let workloads = self.entries().filter_map(|entry| entry.workload.as_ref());
        workloads
            .filter(|workload| matches!(workload.pause, crate::workload::PauseState::Timed { .. }))
            .map(|it| it.key())
    }

    /// Whether something that the workload depends on has yet to be listed. After an outage the lists come in one by
    /// one, and deciding in between would part changes that were made together, or take one for a baseline.
    fn lacks_input(&self, namespace: &str, entry: &Entry) -> bool {
        let status = |resource| self.feeds.status(&resource, namespace);
        let lenders = self.operator_config.scope.kinds.iter().filter(|kind| kind.family == Family::Deployment);
        let mut lenders = lenders.filter(|_| entry.workload.as_ref().is_some_and(|it| it.template_ref.is_some()));
        let unreachable = |kind: &&SourceKind| {
            status(Resource::Sources(**kind)) == FeedStatus::Unreachable
                || **kind == SourceKind::SecretProviderClass && status(Resource::Reports) == FeedStatus::Unreachable
        };
        let watches = |kind: &SourceKind| {
            entry.config.iter().map(|config| &config.selection).any(|selection| {
                selection.exact().iter().any(|key| key.kind == *kind) || selection.patterns().any(|it| it.0 == *kind)
            })
        };
        lenders.any(|kind| status(Resource::Workloads(kind.clone())) != FeedStatus::Synced)
            || self.operator_config.scope.sources.iter().filter(unreachable).any(watches)
    }

    fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.namespaces.values().flat_map(|namespace_index| namespace_index.entries.values())
    }

    fn entry(&self, key: &Key) -> Option<&Entry> {
        self.namespaces.get(&key.namespace)?.entries.get(&key.name)
    }

    fn namespace_index(&mut self, namespace: &str) -> &mut NamespaceIndex {
        self.namespaces.entry(namespace.to_owned()).or_default()
    }

    fn touch(&mut self, namespace: &str, concerned: impl Fn(&Entry) -> bool) {
        let entries = self.namespaces.get(namespace).into_iter().flat_map(|namespace_index| &namespace_index.entries);
        let names = entries.filter(|(_, entry)| concerned(entry)).map(|(name, _)| name.clone());
        self.dirty.extend(names.map(|name| Key { namespace: namespace.to_owned(), name }));
    }

    fn scope(&self, namespace: &str) -> NamespaceScope {
        let object = self.namespaces.get(namespace).and_then(|index| index.info.as_ref());
        let scope = NamespaceScope::of(&self.operator_config.scope, namespace, object);
        // A Namespace that has yet to be listed may carry a hold. Where Namespaces may not be read, none counts.
        let feed = self.feeds.status(&Resource::Namespaces, namespace);
        let awaited = object.is_none() && matches!(feed, FeedStatus::Loading | FeedStatus::Unreachable);
        if scope.is_inside() && awaited { NamespaceScope::Unknown } else { scope }
    }
}
