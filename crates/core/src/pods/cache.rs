//! Following the pods of many workloads on few watches.
//!
//! A workload's pods are listed once, by its selector. One watch of all pods then keeps every such list up to date, or
//! one for each namespace where the install has only Roles. A watch runs for as long as it has a list to keep.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{KnownPods, ObservedPod, Pod, PodFilter, Pods};
use crate::{object::Version, state::Key, workload::Workload};

/// A watch of pods that is to run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodWatch {
    /// The one namespace that it covers, unless it covers all.
    pub namespace: Option<String>,
    /// The version to begin after.
    pub from: Version,
    /// Tells it from an earlier watch with the same beginning.
    serial: u64,
}

/// A list of one workload's pods.
#[derive(Debug)]
pub struct PodList {
    /// What picked them.
    pub filter: PodFilter,
    /// Those that have not finished.
    pub pods: Vec<Pod>,
    /// The list's version.
    pub version: Version,
    /// The API server's time, to the second.
    pub at: Timestamp,
    /// How many pods had to be listed to find them.
    pub listed: usize,
}

/// What a watch says has happened to a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodEvent {
    /// It was created.
    Added,
    /// It was changed.
    Modified,
    /// It is gone.
    Deleted,
}

#[derive(Debug)]
struct Followed {
    workload_uid: String,
    filter: PodFilter,
    pods: KnownPods,
    /// `pods` shows every change up to this version.
    version: Version,
    /// While a list is on its way, the last event of each pod. The watch may be past the list when that arrives.
    during_list: Option<BTreeMap<String, (PodEvent, ObservedPod)>>,
}

#[derive(Debug, Default)]
pub(crate) struct PodCache {
    per_namespace: bool,
    followed: BTreeMap<Key, Followed>,
    watches: BTreeMap<Option<String>, PodWatch>,
    serial: u64,
}

impl PodCache {
    pub fn new(per_namespace: bool) -> Self {
        Self { per_namespace, ..Self::default() }
    }

    pub fn get(&self, key: &Key, workload: &Workload) -> KnownPods {
        let followed = self.followed.get(key).filter(|followed| followed.workload_uid == workload.meta.uid);
        followed.map(|followed| followed.pods.clone()).unwrap_or_default()
    }

    pub fn watches(&self) -> impl Iterator<Item = &PodWatch> {
        self.watches.values()
    }

    /// Call before a list is sent.
    pub fn begin_list(&mut self, key: &Key, workload: &Workload) {
        let mut followed = match self.followed.remove(key) {
            Some(followed) if followed.workload_uid == workload.meta.uid => followed,
            _ => Followed {
                workload_uid: workload.meta.uid.clone(),
                filter: PodFilter::of(workload),
                pods: KnownPods::Unread,
                version: 0,
                during_list: None,
            },
        };
        followed.during_list = Some(BTreeMap::new());
        self.followed.insert(key.clone(), followed);
    }

    pub fn list_failed(&mut self, key: &Key, is_forbidden: bool) {
        let Some(followed) = self.followed.get_mut(key) else { return };
        followed.during_list = None;
        if is_forbidden {
            followed.pods = KnownPods::Forbidden;
        }
    }

    /// Takes in a list, and returns the pods as they are now known.
    pub fn listed(&mut self, key: &Key, list: PodList) -> KnownPods {
        let mut pods = Pods { at: list.at, live: list.pods };
        // The cache was cleared meanwhile.
        let Some(followed) = self.followed.get_mut(key) else { return KnownPods::Listed(Arc::new(pods)) };
        if let KnownPods::Listed(earlier) = &followed.pods {
            let by_uid: BTreeMap<_, _> = earlier.live.iter().map(|pod| (&pod.meta.uid, pod)).collect();
            for pod in &mut pods.live {
                match by_uid.get(&pod.meta.uid) {
                    Some(earlier) => pod.remember(earlier),
                    None => pod.absent_at = Some(followed.version),
                }
            }
        }
        followed.filter = list.filter;
        followed.pods = KnownPods::Listed(Arc::new(pods));
        followed.version = list.version;
        let mut events: Vec<_> = followed.during_list.take().unwrap_or_default().into_values().collect();
        events.sort_by_key(|(_, observed)| observed.pod.meta.version);
        for (event, observed) in events {
            followed.apply(event, &observed);
        }
        let pods = followed.pods.clone();

        let namespace = self.scope_of(key);
        if self.watches.get(&namespace).is_none_or(|watch| watch.from > list.version) {
            self.serial += 1;
            self.watches.insert(namespace.clone(), PodWatch { namespace, from: list.version, serial: self.serial });
        }
        pods
    }

    /// Takes in a watch event, and returns the keys for which it changes something.
    pub fn changed(&mut self, event: PodEvent, observed: &ObservedPod) -> Vec<Key> {
        let namespace = &observed.pod.meta.namespace;
        let first = Key { namespace: namespace.to_string(), name: String::new() };
        let mut keys = Vec::new();
        for (key, followed) in self.followed.range_mut(first..).take_while(|(key, _)| key.namespace == *namespace) {
            let is_concerned = followed.filter.matches(observed) || followed.has(&observed.pod);
            if !is_concerned {
                continue;
            }
            if let Some(events) = &mut followed.during_list {
                events.insert(observed.pod.meta.uid.clone(), (event, observed.clone()));
            }
            if followed.apply(event, observed) {
                keys.push(key.clone());
            }
        }
        keys
    }

    /// Forgets every list that a broken watch kept, and returns their keys.
    pub fn watch_failed(&mut self, watch: &PodWatch) -> Vec<Key> {
        if self.watches.get(&watch.namespace) != Some(watch) {
            return Vec::new();
        }
        self.watches.remove(&watch.namespace);
        let is_covered = |key: &Key| watch.namespace.as_ref().is_none_or(|namespace| *namespace == key.namespace);
        self.followed.extract_if(.., |key, _| is_covered(key)).map(|(key, _)| key).collect()
    }

    pub fn forget(&mut self, key: &Key) {
        if self.followed.remove(key).is_none() {
            return;
        }
        let namespace = self.scope_of(key);
        let first = Key { namespace: namespace.clone().unwrap_or_default(), name: String::new() };
        let next = self.followed.range(first..).next();
        if next.is_none_or(|(other, _)| self.scope_of(other) != namespace) {
            self.watches.remove(&namespace);
        }
    }

    pub fn clear(&mut self) {
        self.followed.clear();
        self.watches.clear();
    }

    fn scope_of(&self, key: &Key) -> Option<String> {
        self.per_namespace.then(|| key.namespace.clone())
    }
}

impl Followed {
    fn has(&self, pod: &Pod) -> bool {
        let KnownPods::Listed(pods) = &self.pods else { return false };
        pods.live.iter().any(|known| known.meta.uid == pod.meta.uid)
    }

    /// Returns whether the event changed anything.
    fn apply(&mut self, event: PodEvent, observed: &ObservedPod) -> bool {
        let KnownPods::Listed(pods) = &mut self.pods else { return false };
        let mut pod = observed.pod.clone();
        if pod.meta.version <= self.version {
            return false;
        }
        let version_before = std::mem::replace(&mut self.version, pod.meta.version);
        // A pod whose labels were changed has been taken out of its workload, as people do to debug one.
        let is_gone = event == PodEvent::Deleted || observed.finished || !self.filter.matches(observed);
        match (pods.live.iter().position(|known| known.meta.uid == pod.meta.uid), is_gone) {
            (None, true) => return false,
            (Some(position), true) => drop(Arc::make_mut(pods).live.remove(position)),
            (None, false) => {
                pod.absent_at = Some(if event == PodEvent::Added { pod.meta.version - 1 } else { version_before });
                Arc::make_mut(pods).live.push(pod);
            }
            (Some(position), false) => {
                pod.remember(&pods.live[position]);
                if pod == pods.live[position] {
                    return false;
                }
                Arc::make_mut(pods).live[position] = pod;
            }
        }
        true
    }
}

impl Pod {
    /// Takes over what only its earlier versions show.
    fn remember(&mut self, earlier: &Self) {
        self.meta.version = self.meta.version.min(earlier.meta.version);
        self.absent_at = earlier.absent_at;
        self.was_ready |= earlier.was_ready;
        if let (Some(crash), Some(earlier)) = (&mut self.last_crash, earlier.last_crash) {
            crash.ran_for = crash.ran_for.max(earlier.ran_for);
        }
    }
}
