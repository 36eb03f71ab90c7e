//! Keeping each workload's policy up to date.
//!
//! Reading a policy compiles what a tenant wrote, so it must not happen under the index's lock. The index hands out a
//! [`PolicyRequest`] and takes the answer back. In between, nothing is decided for that workload.

use std::sync::Arc;

use super::Index;
use crate::{
    case::Standing,
    kind::Family,
    object::Version,
    policy::Policy,
    rules::Rules,
    state::Key,
    workload::{Template, Workload},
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
pub struct PolicyRequest {
    key: Key,
    serial: u64,
    rules: Arc<Rules>,
    workload: Arc<Workload>,
    template: Option<Arc<Template>>,
    in_scope: bool,
}

/// The answer to a [`PolicyRequest`].
pub struct PolicyReply {
    key: Key,
    serial: u64,
    policy: Arc<Policy>,
    in_scope: bool,
}

impl PolicyRequest {
    /// Reads the policy.
    pub fn answer(self) -> PolicyReply {
        let read = if self.in_scope { Policy::read } else { Policy::out_of_scope };
        let policy = Arc::new(read(&self.rules, &self.workload, self.template.as_deref()));
        PolicyReply { key: self.key, serial: self.serial, policy, in_scope: self.in_scope }
    }
}

impl Index {
    /// The next policy that has to be read.
    pub fn next_policy_request(&mut self) -> Option<PolicyRequest> {
        while let Some(key) = self.outdated.pop_first() {
            let Some(entry) = self.entry(&key) else { continue };
            let (Some(workload), Some(outdated)) = (&entry.workload, entry.outdated) else { continue };
            return Some(PolicyRequest {
                serial: outdated.serial,
                rules: self.rules.clone(),
                workload: workload.clone(),
                template: self.template_source(workload).template.clone(),
                in_scope: self.may_be_in_scope(&key.namespace),
                key,
            });
        }
        None
    }

    /// Takes in a policy, unless the workload has changed again since it was asked for.
    pub fn set_policy(&mut self, PolicyReply { key, serial, policy, in_scope }: PolicyReply) {
        let Some(outdated) = self.entry(&key).and_then(|entry| entry.outdated).filter(|it| it.serial == serial) else {
            return;
        };
        let entry = self.entry_mut(&key);
        entry.outdated = None;
        entry.policy_in_scope = in_scope;
        let old = entry.policy.replace(policy.clone());
        let selection_changed = old.as_ref().is_none_or(|old| old.selection != policy.selection);
        if selection_changed {
            let (old, version) = (old.as_ref().map(|old| &old.selection), outdated.since.unwrap_or(Version::MAX));
            let priors = self.space(&key.namespace).shelf.newly_selected(old, &policy.selection, version);
            self.entry_mut(&key).priors.extend(priors);
        }
        self.account(&key);
        self.dirty.insert(key);
    }

    /// Reads every policy that is out of date, for a caller that shares the index with nobody.
    pub fn read_policies(&mut self) {
        while let Some(request) = self.next_policy_request() {
            self.set_policy(request.answer());
        }
    }

    /// `since` is the version of the change, if a watch event showed it.
    pub(super) fn outdate_policy(&mut self, key: &Key, since: Option<Version>) {
        self.policy_serial += 1;
        let serial = self.policy_serial;
        let entry = self.entry_mut(key);
        let since = entry.outdated.and_then(|earlier| earlier.since).or(since);
        entry.outdated = Some(Outdated { serial, since });
        self.outdated.insert(key.clone());
    }

    /// Under a namespace selector, only a Namespace that has been seen to match counts.
    pub(super) fn may_be_in_scope(&self, namespace: &str) -> bool {
        match self.standing(namespace) {
            Standing::Inside | Standing::Held => true,
            Standing::Outside => false,
            Standing::Unknown => self.rules.scope.namespace_selector.is_empty(),
        }
    }

    /// The Deployment that an Argo Rollout's `workloadRef` names, or else the workload itself.
    fn template_source<'a>(&'a self, workload: &'a Workload) -> &'a Workload {
        let referenced = workload.template_ref.as_ref().and_then(|name| {
            let kind = self.rules.scope.kinds.iter().find(|kind| kind.family == Family::Deployment)?;
            self.entry(&Key::of(kind, &workload.meta.namespace, name))?.workload.as_deref()
        });
        referenced.unwrap_or(workload)
    }

    /// Outdates the policies of the Argo Rollouts whose `workloadRef` names this workload.
    pub(super) fn outdate_referrers(&mut self, deployment: &Workload) {
        let rollouts = self.rules.scope.kinds.iter().find(|kind| kind.family == Family::Rollout);
        let (Some(rollouts), Family::Deployment) = (rollouts, deployment.kind.family) else { return };
        let Some(space) = self.spaces.get(&deployment.meta.namespace) else { return };
        let prefix = format!("{rollouts}-");
        let entries = space.entries.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
        let keys: Vec<_> = entries
            .filter_map(|(_, entry)| entry.workload.as_ref())
            .filter(|rollout| rollout.template_ref.as_ref() == Some(&deployment.meta.name))
            .map(|rollout| rollout.key())
            .collect();
        for key in keys {
            self.outdate_policy(&key, None);
        }
    }
}
