//! The watermark: which workloads some leader of this install has accounted for.
//!
//! A workload without a state has either lost it, or was created while no operator ran. Only in the second case may
//! first sight be more than a baseline. The leader keeps the watermark on its Lease to tell the two apart.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Entry, FeedStatus, Index, Resource};
use crate::{
    digest::Digest,
    duration::{after, floor},
    kind::Family,
    workload::Workload,
};

/// How many workloads it lists one by one. Beyond that its time moves on, and the oldest count as accounted for.
const MAX_LISTED: usize = 500;

/// How many namespaces it lists in which a state is refused. An annotation holds 256 KiB.
const MAX_REFUSED: usize = 2000;

/// Every workload created before `time`, and those in `also`, has had a state or needed none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watermark {
    /// The fingerprint of the scope that it holds for.
    pub scope: String,
    /// A time of the API server. It never passes what the watches are known to have delivered.
    pub time: Timestamp,
    /// Short hashes of the UIDs of later workloads.
    #[serde(default)]
    pub also: BTreeSet<String>,
    /// The namespaces in which a workload still waits for a state that could not be written, and since when.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub refused: BTreeMap<String, Timestamp>,
}

fn tag(workload: &Workload) -> String {
    Digest::of([&workload.meta.uid]).short(8)
}

impl Watermark {
    /// Whether the workload has had a state or needed none.
    pub fn covers(&self, workload: &Workload) -> bool {
        workload.meta.created < self.time || self.also.contains(&tag(workload))
    }
}

impl Index {
    /// Takes over the watermark from the Lease. One of another scope says nothing.
    pub fn adopt_watermark(&mut self, stored: Option<Watermark>) {
        self.watermark = stored.filter(|stored| stored.scope == self.operator_config.scope_fingerprint());
        self.inherited.clone_from(&self.watermark);
        self.refused = self.watermark.as_ref().map(|it| it.refused.clone()).unwrap_or_default();
    }

    /// Notes that the first state of a workload in the namespace could not be written, as under a quota. Its baseline
    /// is in this replica's memory only, so the next leader must know from when on to look for edits.
    pub fn note_refused_state(&mut self, namespace: &str, now: Timestamp) {
        if self.refused.len() < MAX_REFUSED {
            self.refused.entry(namespace.to_owned()).or_insert(floor(now));
        }
    }

    /// If the workload has never had a state: the time from which on its sources may have changed unseen.
    pub(super) fn unseen_since(&self, entry: &Entry) -> Option<Timestamp> {
        if self.is_unseen(entry) {
            return Some(Timestamp::MIN);
        }
        let namespace = &entry.workload.as_ref()?.meta.namespace;
        if entry.accounted || !self.refused.contains_key(namespace) {
            return None;
        }
        self.inherited.as_ref()?.refused.get(namespace).copied()
    }

    fn is_unseen(&self, entry: &Entry) -> bool {
        let Some((mark, workload)) = self.watermark.as_ref().zip(entry.workload.as_ref()) else { return false };
        !entry.accounted && !mark.covers(workload)
    }

    /// Moves the watermark as far as it can go, and returns it.
    pub fn advance_watermark(&mut self) -> Option<&Watermark> {
        let feeds =
            || self.feeds.all().filter(|(resource, _)| matches!(resource, Resource::Workloads(_))).map(|(_, it)| it);
        let blind = feeds().any(|feed| matches!(feed.status, FeedStatus::Loading | FeedStatus::Unreachable));
        if let Some(heard) = feeds().filter_map(|feed| feed.heard).min().filter(|_| !blind && self.is_loaded()) {
            let workloads = || self.entries().filter_map(|entry| Some((entry, entry.workload.as_deref()?)));
            let unseen =
                workloads().filter(|(entry, _)| self.is_unseen(entry)).map(|(_, workload)| workload.meta.created);
            let mut time =
                unseen.fold(heard, Timestamp::min).max(self.watermark.as_ref().map_or(Timestamp::MIN, |it| it.time));

            let later = workloads().filter(|(entry, workload)| workload.meta.created >= time && !self.is_unseen(entry));
            let mut later: Vec<_> =
                later.map(|(_, it)| it).filter(|it| !(it.controlled && it.kind.family == Family::Job)).collect();
            later.sort_by_key(|workload| std::cmp::Reverse(workload.meta.created));
            if let Some(one_too_many) = later.get(MAX_LISTED) {
                time = after(one_too_many.meta.created, SignedDuration::from_secs(1));
            }
            let also = later.into_iter().filter(|workload| workload.meta.created >= time).map(tag).collect();
            if self.entries().all(|entry| entry.outdated.is_none()) {
                let waiting: BTreeSet<_> = self.without_state().map(|it| it.meta.namespace.clone()).collect();
                self.refused.retain(|namespace, _| waiting.contains(namespace));
            }
            let refused = self.refused.clone();
            self.watermark = Some(Watermark { scope: self.operator_config.scope_fingerprint(), time, also, refused });
        }
        self.watermark.as_ref()
    }
}
