//! Which sources a pod uses, and which of their keys.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use reloader_api::SourceKind::{self, ConfigMap, Secret, SecretProviderClass};

use super::pod_spec::{Files, RawContainer, RawPodSpec, Volume};
use crate::{limits::Budget, source::SourceKey};

/// How a pod uses a source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Use {
    /// The keys that it names, in order; `None` if it takes every key.
    pub keys: Option<Vec<String>>,
    /// The first container that uses it; `None` if only init containers do.
    pub container: Option<usize>,
}

/// Looks a source up in uses that are in order of their sources.
pub fn find<'a>(uses: &'a [(SourceKey, Use)], source: &SourceKey) -> Option<&'a Use> {
    let position = uses.binary_search_by(|(key, _)| key.cmp(source)).ok()?;
    Some(&uses[position].1)
}

/// The position of an init container, which comes after all the others.
const INIT: usize = usize::MAX;

struct Found {
    container: usize,
    keys: Option<BTreeSet<String>>,
}

struct Collector<'a> {
    found: BTreeMap<SourceKey, Found>,
    /// For each volume that is mounted, the first container that does so.
    mounts: HashMap<String, usize>,
    budget: &'a mut Budget,
}

pub(super) fn read(spec: &RawPodSpec, budget: &mut Budget) -> Arc<[(SourceKey, Use)]> {
    let mut collector = Collector { found: BTreeMap::new(), mounts: HashMap::new(), budget };
    spec.containers.each(|position, container| collector.add_container(position, &container));
    spec.init_containers.each(|_, container| collector.add_container(INIT, &container));
    spec.volumes.each(|_, volume| collector.add_volume(&volume));

    let into_use = |Found { container, keys }| Use {
        keys: keys.map(Vec::from_iter),
        container: (container != INIT).then_some(container),
    };
    collector.found.into_iter().map(|(source, found)| (source, into_use(found))).collect()
}

impl Collector<'_> {
    fn add_container(&mut self, position: usize, container: &RawContainer) {
        container.env.each(|_, variable| {
            let from = variable.value_from.0;
            for (kind, reference) in [(ConfigMap, from.config_map_key_ref.0), (Secret, from.secret_key_ref.0)] {
                self.add(kind, &reference.name, position, reference.key.0);
            }
        });
        container.env_from.each(|_, from| {
            self.add(ConfigMap, &from.config_map_ref.name, position, None);
            self.add(Secret, &from.secret_ref.name, position, None);
        });
        container.volume_mounts.each(|_, mount| {
            if !self.mounts.contains_key(&mount.name) && self.budget.spend(&mount.name) {
                self.mounts.insert(mount.name, position);
            }
        });
    }

    fn add_volume(&mut self, volume: &Volume) {
        let Some(&container) = self.mounts.get(&*volume.name) else { return };
        self.add_files(ConfigMap, &volume.config_map.name, container, &volume.config_map);
        self.add_files(Secret, &volume.secret.secret_name, container, &volume.secret);
        self.add(SecretProviderClass, &volume.csi.volume_attributes.secret_provider_class, container, None);
        volume.projected.sources.each(|_, part| {
            self.add_files(ConfigMap, &part.config_map.name, container, &part.config_map);
            self.add_files(Secret, &part.secret.name, container, &part.secret);
        });
    }

    fn add_files(&mut self, kind: SourceKind, name: &str, container: usize, files: &Files) {
        if name.is_empty() || !self.budget.spend(name) {
            return;
        }
        let mut keys = BTreeSet::new();
        files.items.each(|_, item| keys.extend(item.key.0.filter(|key| self.budget.spend(key))));
        self.merge(SourceKey::new(kind, name), container, Some(keys).filter(|keys| !keys.is_empty()));
    }

    /// Adds a use of one key, or with `None` of all.
    fn add(&mut self, kind: SourceKind, name: &str, container: usize, key: Option<String>) {
        if name.is_empty() {
            return;
        }
        let source = SourceKey::new(kind, name);
        let paid = self.found.contains_key(&source) || self.budget.spend(name);
        if paid && key.as_ref().is_none_or(|key| self.budget.spend(key)) {
            self.merge(source, container, key.map(|key| BTreeSet::from([key])));
        }
    }

    fn merge(&mut self, source: SourceKey, container: usize, keys: Option<BTreeSet<String>>) {
        let found = self.found.entry(source).or_insert(Found { container, keys: Some(BTreeSet::new()) });
        found.container = found.container.min(container);
        match (&mut found.keys, keys) {
            (Some(all), Some(keys)) => all.extend(keys),
            _ => found.keys = None,
        }
    }
}
