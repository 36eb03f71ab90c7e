//! Keeping each workload's policy up to date.
//!
//! Reading a policy compiles what a tenant wrote, so it must not happen under the index's lock. The index hands out a
//! [`ConfigRequest`] and takes the answer back. In between, nothing is decided for that workload.

use std::sync::Arc;

use super::Index;
use crate::{
    config::OperatorConfig,
    kind::Family,
    namespace::NamespaceScope,
    object::Version,
    state::Key,
    workload::{Template, Workload},
    workload_config::WorkloadConfig,
};

/// Says that a workload's policy is out of date.
#[derive(Clone, Copy, Debug)]
pub(super) struct Outdated {
    /// Tells the answer to the latest request from the answers to earlier ones.
    serial: u64,
    /// The version of the watch event that made it so; `None` if a list or a read showed it.
    since: Option<Version>,
}

/// All that it takes to read one workload's policy.
pub struct ConfigRequest {
    key: Key,
    serial: u64,
    operator_config: Arc<OperatorConfig>,
    workload: Arc<Workload>,
    template: Option<Arc<Template>>,
    in_scope: bool,
}

/// The answer to a [`ConfigRequest`].
pub struct ConfigReply {
    key: Key,
    serial: u64,
    config: Arc<WorkloadConfig>,
    in_scope: bool,
}

impl ConfigRequest {
    /// Reads the policy.
    pub fn answer(self) -> ConfigReply {
        let read = if self.in_scope { WorkloadConfig::read } else { WorkloadConfig::out_of_scope };
        let config = Arc::new(read(&self.operator_config, &self.workload, self.template.as_deref()));
        ConfigReply { key: self.key, serial: self.serial, config, in_scope: self.in_scope }
    }
}

impl Index {
    /// The next policy that has to be read.
    pub fn next_config_request(&mut self) -> Option<ConfigRequest> {
        while let Some(key) = self.outdated.pop_first() {
            let Some(entry) = self.entry(&key) else { continue };
            let (Some(workload), Some(outdated)) = (&entry.workload, entry.outdated) else { continue };
            return Some(ConfigRequest {
                serial: outdated.serial,
                operator_config: self.operator_config.clone(),
                workload: workload.clone(),
                template: self.template_source(workload).template.clone(),
                in_scope: self.may_be_in_scope(&key.namespace),
                key,
            });
        }
        None
    }

    /// Takes in a policy, unless the workload has changed again since it was asked for.
    pub fn set_config(&mut self, ConfigReply { key, serial, config, in_scope }: ConfigReply) {
        let Some(outdated) = self.entry(&key).and_then(|entry| entry.outdated).filter(|it| it.serial == serial) else {
            return;
        };
        let entry = self.entry_mut(&key);
        entry.outdated = None;
        entry.config_in_scope = in_scope;
        let old = entry.config.replace(config.clone());
        let selection_changed = old.as_ref().is_none_or(|old| old.selection != config.selection);
        if selection_changed {
            let (old, version) = (old.as_ref().map(|old| &old.selection), outdated.since.unwrap_or(Version::MAX));
            let previous_content =
                self.namespace_index(&key.namespace).sources.newly_selected(old, &config.selection, version);
            self.entry_mut(&key).previous_content.extend(previous_content);
        }
        self.account(&key);
        self.dirty.insert(key);
    }

    /// Reads every policy that is out of date, for a caller that shares the index with nobody.
    pub fn read_configs(&mut self) {
        while let Some(request) = self.next_config_request() {
            self.set_config(request.answer());
        }
    }

    /// `since` is the version of the change, if a watch event showed it.
    pub(super) fn outdate_config(&mut self, key: &Key, since: Option<Version>) {
        self.config_serial += 1;
        let serial = self.config_serial;
        let entry = self.entry_mut(key);
        let since = entry.outdated.and_then(|earlier| earlier.since).or(since);
        entry.outdated = Some(Outdated { serial, since });
        self.outdated.insert(key.clone());
    }

    /// Under a namespace selector, only a Namespace that has been seen to match counts.
    pub(super) fn may_be_in_scope(&self, namespace: &str) -> bool {
        match self.scope(namespace) {
            NamespaceScope::Inside { .. } => true,
            NamespaceScope::Outside(_) => false,
            NamespaceScope::Unknown => self.operator_config.scope.namespace_selector.is_empty(),
        }
    }

    /// The Deployment that an Argo Rollout's `workloadRef` names, or else the workload itself.
    fn template_source<'a>(&'a self, workload: &'a Workload) -> &'a Workload {
        let referenced = workload.template_ref.as_ref().and_then(|name| {
            let kind = self.operator_config.scope.kinds.iter().find(|kind| kind.family == Family::Deployment)?;
            self.entry(&Key::of(kind, &workload.meta.namespace, name))?.workload.as_deref()
        });
        referenced.unwrap_or(workload)
    }

    /// Outdates the policies of the Argo Rollouts whose `workloadRef` names this workload.
    pub(super) fn outdate_referrers(&mut self, deployment: &Workload) {
        let rollouts = self.operator_config.scope.kinds.iter().find(|kind| kind.family == Family::Rollout);
        let (Some(rollouts), Family::Deployment) = (rollouts, deployment.kind.family) else { return };
        let Some(namespace_index) = self.namespaces.get(&deployment.meta.namespace) else { return };
        let prefix = format!("{rollouts}-");
        let entries = namespace_index.entries.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
        let keys: Vec<_> = entries
            .filter_map(|(_, entry)| entry.workload.as_ref())
            .filter(|rollout| rollout.template_ref.as_ref() == Some(&deployment.meta.name))
            .map(|rollout| rollout.key())
            .collect();
        for key in keys {
            self.outdate_config(&key, None);
        }
    }
}
