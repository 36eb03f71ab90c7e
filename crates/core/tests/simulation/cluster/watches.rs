//! Watches: the events that they carry, and how far those of one replica have got.

use std::{
    ops::{Index, IndexMut},
    rc::Rc,
};

use super::{Cluster, State, Version, Workload, sources::StoredSource};
use crate::history::Watch;

/// One version of an object.
#[derive(Clone)]
pub enum Object {
    Source(Rc<StoredSource>),
    Workload(Rc<Workload>),
    State(Rc<State>),
}

impl Object {
    pub fn version(&self) -> Version {
        match self {
            Self::Source(source) => source.version,
            Self::Workload(workload) => workload.version,
            Self::State(state) => state.version,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Added,
    Modified,
    Deleted,
}

/// A version for each watch.
#[derive(Clone, Copy, Default)]
pub struct Positions([Version; 4]);

impl Positions {
    /// That of the watch which carries the source.
    pub fn of_source(&self, source: usize) -> Version {
        self[Watch::of(source)]
    }
}

impl Index<Watch> for Positions {
    type Output = Version;

    fn index(&self, watch: Watch) -> &Version {
        &self.0[watch as usize]
    }
}

impl IndexMut<Watch> for Positions {
    fn index_mut(&mut self, watch: Watch) -> &mut Version {
        &mut self.0[watch as usize]
    }
}

/// What the API server has sent to one replica.
#[derive(Clone, Copy, Default)]
pub struct Watches {
    /// Each watch has delivered everything up to this version.
    pub delivered: Positions,
    /// The version of each watch's latest list. What happened before that did not arrive as events.
    pub listed: Positions,
    pub lagging: [bool; 4],
}

impl Watches {
    pub fn list(&mut self, cluster: &Cluster, watch: Watch) -> Vec<Object> {
        self.delivered[watch] = cluster.version;
        self.listed[watch] = cluster.version;
        cluster.list(watch)
    }

    pub fn next_event<'a>(&mut self, cluster: &'a Cluster, watch: Watch) -> Option<&'a (Verb, Object)> {
        let log = &cluster.logs[watch as usize];
        let event = log.get(log.partition_point(|(_, object)| object.version() <= self.delivered[watch]))?;
        self.delivered[watch] = event.1.version();
        Some(event)
    }

    pub fn lags(&self, watch: Watch) -> bool {
        self.lagging[watch as usize]
    }

    pub fn any_lags(&self) -> bool {
        self.lagging.contains(&true)
    }
}

impl Cluster {
    pub(super) fn announce(&mut self, watch: Watch, verb: Verb, object: Object) {
        self.logs[watch as usize].push((verb, object));
    }
}
