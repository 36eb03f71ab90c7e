//! Workloads and their states, and the evidence that their versions give.

use std::sync::Arc;

use super::{Entry, Index, objects::Via};
use crate::{
    kind::progress::Progress,
    object::Version,
    snapshot::{Evidence, StandInFacts, TemplateChange, drop_settled},
    source::SourceKey,
    state::{Key, State},
    workload::Workload,
};

impl Entry {
    fn is_empty(&self) -> bool {
        self.workload.is_none() && self.stand_in.is_none() && self.state.is_none()
    }

    /// Whether the workload's state has a record of the source, and if `with_content` one that says more than "missing".
    pub(super) fn has_record(&self, source: &SourceKey, with_content: bool) -> bool {
        let status = self.state.as_ref().and_then(|state| state.status.as_ref());
        let status =
            status.filter(|status| self.workload.as_ref().is_some_and(|it| it.meta.uid == status.workload_uid));
        let mut records = status.into_iter().flat_map(|status| &status.sources);
        records.any(|it| it.kind == source.kind && it.name == source.name && (it.digest.is_some() || !with_content))
    }

    fn set_workload(&mut self, workload: Option<Arc<Workload>>) {
        if self.workload.as_ref().map(|it| &it.meta.uid) != workload.as_ref().map(|it| &it.meta.uid) {
            let since = workload.as_ref().map_or(0, |workload| workload.meta.version);
            let (state, stand_in, stand_in_facts) = (self.state.take(), self.stand_in.take(), self.stand_in_facts);
            *self = Self { state, stand_in, stand_in_facts, since, ..Self::default() };
        }
        self.workload = workload;
    }

    fn note_template_change(&mut self, before: &Arc<Workload>, after: &Arc<Workload>) {
        let Evidence { template_change: known, .. } = &mut self.evidence;
        let readable = before.unreadable.is_none() && after.unreadable.is_none();
        let changed =
            readable && after.generation > before.generation && after.template_digest() != before.template_digest();
        if changed && known.as_ref().is_none_or(|known| known.after.meta.version < after.meta.version) {
            *known = Some(TemplateChange { before: before.clone(), after: after.clone() });
        }
    }
}

impl Index {
    pub(super) fn entry_mut(&mut self, key: &Key) -> &mut Entry {
        self.namespace_index(&key.namespace).entries.entry(key.name.clone()).or_default()
    }

    /// Takes in the answer to a patch of `before`. It shows the version of that very change, as a watch event does.
    pub fn patched(&mut self, before: &Arc<Workload>, after: Arc<Workload>) {
        let key = after.key();
        self.offer(super::Object::Workload(after.clone()));
        if self.entry(&key).and_then(|entry| entry.workload.as_ref()).is_some_and(|it| it.meta.uid == after.meta.uid) {
            self.entry_mut(&key).note_template_change(before, &after);
        }
    }

    pub(super) fn put_workload(&mut self, workload: Arc<Workload>, via: Via) {
        let key = workload.key();
        let entry = self.entry_mut(&key);
        let slot = if workload.stand_in.is_some() { &entry.stand_in } else { &entry.workload };
        // A version that was set aside because its reply was damaged may come again in one piece.
        let replaces = |old: &Arc<Workload>| {
            old.meta.version < workload.meta.version
                || (old.meta.version == workload.meta.version && old.unreadable != workload.unreadable)
        };
        let newer = slot.as_ref().is_none_or(replaces);
        if workload.stand_in.is_some() {
            if newer {
                if entry.stand_in.as_ref().is_none_or(|old| old.meta.uid != workload.meta.uid) {
                    entry.stand_in_facts = StandInFacts::default();
                }
                entry.stand_in = Some(workload);
                self.note_stand_in(&key);
                self.dirty.insert(key);
            }
            return;
        }
        let same_inputs = entry.workload.as_ref().is_some_and(|old| {
            (&old.meta.uid, &old.annotations, &old.template, &old.template_ref, old.controlled, &old.unreadable)
                == (
                    &workload.meta.uid,
                    &workload.annotations,
                    &workload.template,
                    &workload.template_ref,
                    workload.controlled,
                    &workload.unreadable,
                )
        });
        if newer {
            entry.set_workload(Some(workload.clone()));
        }
        if entry.workload.as_ref().is_none_or(|current| current.meta.uid != workload.meta.uid) {
            return;
        }
        if via != Via::Answer {
            let before = entry.watched.replace(workload.clone());
            if let (Via::Watch, Some(before)) = (via, before) {
                entry.note_template_change(&before, &workload);
            }
        }
        let last_complete = &mut entry.evidence.last_complete;
        if workload.rollout.progress == Progress::Complete
            && last_complete.as_ref().is_none_or(|it| it.meta.version < workload.meta.version)
        {
            *last_complete = Some(workload.clone());
        }
        if newer && !same_inputs {
            self.outdate_config(&key, (via == Via::Watch).then_some(workload.meta.version));
            self.outdate_referrers(&workload);
        }
        self.note_stand_in(&key);
        // Otherwise a run that reads the workload would call for itself again, for as long as the watch lags.
        if newer || via != Via::Answer {
            self.dirty.insert(key);
        }
    }

    /// Takes in the answer to the creation of a stand-in.
    pub fn created_stand_in(&mut self, stand_in: Arc<Workload>) {
        let key = stand_in.key();
        self.offer(super::Object::Workload(stand_in.clone()));
        if self.entry(&key).and_then(|it| it.stand_in.as_ref()).is_some_and(|it| it.meta.uid == stand_in.meta.uid) {
            self.entry_mut(&key).stand_in_facts.known_as_ours = true;
        }
    }

    /// Remembers what the state and the Job show of a stand-in, since either can be deleted before it is.
    fn note_stand_in(&mut self, key: &Key) {
        let in_scope = self.may_be_in_scope(&key.namespace);
        let Entry { stand_in: Some(stand_in), stand_in_facts: facts, workload, state, .. } = self.entry_mut(key) else {
            return;
        };
        let owns_state = state.as_ref().is_some_and(|state| state.owner.as_ref() == Some(&stand_in.meta.uid));
        facts.known_as_ours |= owns_state && in_scope;
        if let (Some(job), Some(original)) = (workload, &stand_in.stand_in) {
            facts.job_replaced |= job.meta.uid != original.uid && job.meta.created >= stand_in.meta.created;
        }
    }

    pub(super) fn note_birth(&mut self, workload: &Workload) {
        let key = workload.key();
        if self.entry(&key).and_then(|entry| entry.workload.as_ref()).is_some_and(|it| it.meta.uid == workload.meta.uid)
        {
            self.entry_mut(&key).evidence.born = Some(workload.meta.version);
        }
    }

    pub(super) fn remove_workload(&mut self, workload: &Workload, until: Version) {
        let key = workload.key();
        let entry = self.entry_mut(&key);
        if workload.stand_in.is_some() {
            entry.stand_in.take_if(|old| old.meta.version <= until);
        } else if entry.workload.as_ref().is_some_and(|old| old.meta.version <= until) {
            entry.set_workload(None);
            self.outdate_referrers(workload);
        }
        self.changed(key);
    }

    pub(super) fn set_state(&mut self, key: &Key, state: Option<Arc<State>>) {
        let entry = self.entry_mut(key);
        let old = std::mem::replace(&mut entry.state, state.clone());
        self.account(key);
        self.note_stand_in(key);
        self.changed(key.clone());
        self.regate(key, old.as_deref(), state.as_deref());
    }

    fn changed(&mut self, key: Key) {
        if self.entry(&key).is_some_and(Entry::is_empty) {
            self.namespace_index(&key.namespace).entries.remove(&key.name);
        }
        self.dirty.insert(key);
    }

    pub(super) fn namespace_changed(&mut self, namespace: &str) {
        let in_scope = self.may_be_in_scope(namespace);
        for name in self.namespace_index(namespace).entries.keys().cloned().collect::<Vec<_>>() {
            let key = Key { namespace: namespace.to_owned(), name };
            if self.entry(&key).is_some_and(|entry| entry.outdated.is_some() || entry.config_in_scope != in_scope) {
                self.outdate_config(&key, None);
            }
            self.account(&key);
            self.dirty.insert(key);
        }
    }

    /// Forgets what was kept for the first baseline, once the state has it or there is to be no state.
    pub(super) fn account(&mut self, key: &Key) {
        let outside = self.scope(&key.namespace).is_outside();
        let entry = self.entry_mut(key);
        let (Some(workload), Some(config)) = (entry.workload.clone(), entry.config.clone()) else { return };
        let status = entry.state.as_ref().and_then(|state| state.status.as_ref());
        let known = entry.outdated.is_none()
            && entry.config_in_scope
            && workload.unreadable.is_none()
            && (config.missing_template.is_none() || workload.template_ref.is_none());
        entry.accounted |= outside
            || known && !config.selection.is_opted_in()
            || status.is_some_and(|it| it.workload_uid == workload.meta.uid);
        let (state, mut previous_content) = (entry.state.clone(), std::mem::take(&mut entry.previous_content));
        previous_content.retain(|source, _| !outside && config.selection.considers(source));
        if let Some(state) = state {
            let sources = &self.namespace_index(&key.namespace).sources;
            drop_settled(&mut previous_content, &state, (&workload.meta.uid, &config.selection), |it| {
                sources.get(it).is_some()
            });
        }
        self.entry_mut(key).previous_content = previous_content;
    }
}
