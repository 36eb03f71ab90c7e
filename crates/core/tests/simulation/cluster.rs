//! A model of the API server: one sequence of resourceVersions, and a log of events for each watch.
//!
//! Only `requests` knows the operator's own types. The rest keeps JSON and the types of the CRD.

mod app;
mod controller;
mod patch;
pub mod requests;
mod sources;
mod states;
mod users;
mod watches;
mod workload;
mod writes;

use std::rc::Rc;

use jiff::Timestamp;
use serde_json::Value;

pub use self::{
    app::App,
    controller::Pod,
    sources::{BAD, Content, Edit, KEYS, SOURCES, Source},
    states::State,
    watches::{Object, Positions, Verb, Watches},
    workload::{KUBECTL, OPERATOR, PAUSED_AT, Workload},
    writes::{Action, Sender, Write},
};
use crate::history::{Flags, Kind, Setup, Watch};

pub const NAMESPACE: &str = "shop";

/// A resourceVersion. It also serves as the model's clock, since it orders what happens within one instant.
pub type Version = u64;

pub struct Cluster {
    pub now: Timestamp,
    pub version: Version,
    pub kind: Kind,
    pub flags: Flags,
    pub sources: [Source; SOURCES.len()],
    pub apps: Vec<App>,
    /// The version at which the latest install was made, which also names it.
    pub installed: Version,
    /// The annotation on that install's Lease. Only the operator reads it.
    pub watermark: Option<Value>,
    /// The version at which the digest key was made.
    pub key_version: Version,
    /// A quota refuses new states.
    pub quota_is_full: bool,
    logs: [Vec<(Verb, Object)>; 4],
}

/// The time as the API server writes it.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap()
}

impl Cluster {
    pub fn new(setup: &Setup) -> Self {
        let mut cluster = Self {
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            version: 1,
            kind: setup.kind,
            flags: setup.flags,
            sources: Default::default(),
            apps: setup.apps.iter().enumerate().map(|(number, shape)| App::new(number, shape)).collect(),
            installed: 0,
            watermark: None,
            key_version: 0,
            quota_is_full: false,
            logs: Default::default(),
        };
        for source in 0..SOURCES.len() {
            cluster.set_content(source, Some([1, 1]));
        }
        for app in 0..setup.apps.len() {
            cluster.create(app);
            while cluster.control(app) {}
        }
        cluster
    }

    pub fn list(&self, watch: Watch) -> Vec<Object> {
        match watch {
            Watch::ConfigMaps | Watch::Secrets => {
                let sources = (0..SOURCES.len()).filter(|source| Watch::of(*source) == watch);
                sources.filter_map(|source| self.sources[source].stored.clone()).map(Object::Source).collect()
            }
            Watch::Workloads => {
                let workloads = self.apps.iter().flat_map(|app| app.live.iter().chain(&app.stand_in));
                workloads.map(Rc::clone).map(Object::Workload).collect()
            }
            Watch::States => self.apps.iter().filter_map(|app| app.state.clone()).map(Object::State).collect(),
        }
    }

    /// The name of the latest install.
    pub fn install(&self) -> String {
        format!("reloader/{:08}", self.installed)
    }

    pub fn reinstall(&mut self) {
        self.installed = self.next_version();
        self.watermark = None;
    }

    pub fn rotate_key(&mut self) {
        self.key_version = self.next_version();
    }

    fn next_version(&mut self) -> Version {
        self.version += 1;
        self.version
    }
}
