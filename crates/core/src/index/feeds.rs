//! How far each watch has got.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use reloader_api::SourceKind;

use super::Index;
use crate::{kind::Kind, object::Version};

/// What a feed carries.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    /// Sources of one kind.
    Sources(SourceKind),
    /// SecretProviderClassPodStatuses.
    Reports,
    /// Workloads of one kind.
    Workloads(Arc<Kind>),
    /// `ReloadState`s.
    States,
    /// Namespaces.
    Namespaces,
}

/// One list and the watch that continues it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Feed {
    /// What it carries.
    pub resource: Resource,
    /// The one namespace that it covers, unless it covers all.
    pub namespace: Option<String>,
}

/// Whether a feed has delivered a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FeedStatus {
    /// Not yet.
    Loading,
    /// It has. A feed stays so through later failures: its objects are then merely old.
    Synced,
    /// Lists keep failing.
    Unreachable,
    /// The list is forbidden, or the resource is missing though it should be there.
    Refused,
    /// The cluster does not serve the resource, or nobody asked for the feed.
    #[default]
    NotServed,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub status: FeedStatus,
    /// Every event up to this version has been delivered.
    pub version: Version,
    /// Every event before this time, by the API server's clock, has been delivered.
    pub heard: Option<Timestamp>,
}

/// By resource and namespace, where the empty namespace stands for all.
#[derive(Debug, Default)]
pub(super) struct Feeds(HashMap<Resource, BTreeMap<String, Position>>);

impl Feeds {
    pub fn position(&self, resource: &Resource, namespace: &str) -> Position {
        self.0.get(resource).and_then(|feeds| feeds.get(namespace).or(feeds.get(""))).copied().unwrap_or_default()
    }

    pub fn status(&self, resource: &Resource, namespace: &str) -> FeedStatus {
        self.position(resource, namespace).status
    }

    pub fn get_mut(&mut self, feed: &Feed) -> &mut Position {
        self.0.entry(feed.resource.clone()).or_default().entry(feed.namespace.clone().unwrap_or_default()).or_default()
    }

    /// Puts back to the start every feed that has had a list.
    pub fn restart(&mut self) {
        for position in self.0.values_mut().flat_map(BTreeMap::values_mut) {
            if position.status == FeedStatus::Synced {
                position.status = FeedStatus::Loading;
            }
            position.version = 0;
        }
    }

    pub fn all(&self) -> impl Iterator<Item = (&Resource, &Position)> {
        self.0.iter().flat_map(|(resource, feeds)| feeds.values().map(move |position| (resource, position)))
    }
}

impl Index {
    /// Announces a feed, or that it lists again and nothing may be decided until it has.
    pub fn expect(&mut self, feed: &Feed) {
        self.feeds.get_mut(feed).status = FeedStatus::Loading;
    }

    /// Notes why a feed has no list. One that has had one keeps it.
    pub fn unavailable(&mut self, feed: &Feed, status: FeedStatus) {
        let position = self.feeds.get_mut(feed);
        if position.status != FeedStatus::Synced && std::mem::replace(&mut position.status, status) != status {
            self.touch_feed(feed);
        }
    }

    /// Notes that the feed has delivered every event up to this version.
    pub fn bookmark(&mut self, feed: &Feed, version: Version) {
        let position = self.feeds.get_mut(feed);
        position.version = position.version.max(version);
        if matches!(feed.resource, Resource::Sources(_) | Resource::Reports) {
            // A pending deletion is dated by a feed's progress, so a decision may have waited for no event but this.
            for namespace in self.namespaces_of(feed) {
                self.touch(&namespace, |entry| {
                    entry.state.iter().flat_map(|it| &it.status).any(|it| it.pending.is_some())
                });
            }
        }
    }

    /// Notes that the feed has delivered every event before this time of the API server.
    pub fn heard(&mut self, feed: &Feed, time: Timestamp) {
        self.feeds.get_mut(feed).heard = Some(time);
    }

    /// Whether every feed has a list or a reason to have none. Before that, changes made together would be seen apart.
    pub fn is_loaded(&self) -> bool {
        self.feeds.all().all(|(_, position)| position.status != FeedStatus::Loading)
    }

    pub(super) fn namespaces_of(&self, feed: &Feed) -> Vec<String> {
        feed.namespace.clone().map_or_else(|| self.namespaces.keys().cloned().collect(), |namespace| vec![namespace])
    }

    pub(super) fn touch_feed(&mut self, feed: &Feed) {
        for namespace in self.namespaces_of(feed) {
            self.touch(&namespace, |_| true);
        }
    }
}
