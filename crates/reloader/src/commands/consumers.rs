//! Finding the workloads that use or name a source.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use reloader_core::{
    kind::Kind,
    source::SourceKey,
    state::{Key, State},
};

use super::{
    cluster::{Cluster, full_object, scoped},
    error::if_allowed,
    subject::Subject,
    target,
    watching::SourceView,
};

/// The workloads that use or name a source, and what could not be looked at.
#[derive(Default)]
pub struct Consumers {
    pub visible: Vec<(Subject, SourceView)>,
    /// States that record the source, and whose workloads the user may not list.
    pub hidden: Vec<State>,
    /// The kinds that the user may not list.
    pub unlisted: Vec<String>,
}

impl Consumers {
    /// What it may have missed, in words.
    pub fn warning(&self) -> Option<String> {
        if self.unlisted.is_empty() {
            return None;
        }
        let kinds = self.unlisted.join(", ");
        Some(format!("you may not list {kinds}, so only their ReloadStates tell of them"))
    }
}

impl Cluster {
    /// Finds the consumers of a source in one namespace, or with `None` in all.
    pub async fn find_consumers(&self, source: &SourceKey, namespace: Option<&str>) -> anyhow::Result<Consumers> {
        let states = if_allowed(self.states(namespace).await)?.unwrap_or_default();
        let mut states: BTreeMap<Key, State> = states.into_iter().map(|state| (state.key(), state)).collect();
        let install = self.install_for(namespace.unwrap_or(&self.namespace), None).await?;
        let mut kinds: Vec<Arc<Kind>> = Vec::new();
        let of_states = states.values().filter_map(|state| target::kind_of(&state.spec.as_ref()?.workload));
        for kind in install.operator_config.scope.kinds.iter().cloned().chain(of_states) {
            if !kinds.iter().any(|known| known.describes(&kind.reference(""))) {
                kinds.push(kind);
            }
        }

        let mut consumers = Consumers::default();
        let mut views = HashMap::new();
        for kind in kinds {
            let Some(workloads) = self.workloads(&kind).await? else { continue };
            let objects = match self.list(&scoped(workloads.clone(), namespace), full_object).await {
                Err(error) if error.is_forbidden() => {
                    // RBAC refuses a list before the API server looks whether it serves the kind. Without discovery, a
                    // cluster that has no DeploymentConfigs would be reported as hiding some.
                    if !matches!(self.api.discover(&kind.api_version, &kind.name).await, Ok(None)) {
                        consumers.unlisted.push(workloads.plural);
                    }
                    let of_kind = |it: &&State| it.spec.as_ref().is_some_and(|spec| kind.describes(&spec.workload));
                    consumers.hidden.extend(states.values().filter(of_kind).filter(|it| records(it, source)).cloned());
                    continue;
                }
                objects => objects?,
            };
            for object in objects {
                let [namespace, name] = ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap_or(""));
                let key = Key::of(&kind, namespace, name);
                let subject = self.subject(&kind, object, states.remove(&key)).await?;
                if subject.workload.is_left_alone() || !subject.mentions(source) {
                    continue;
                }
                if !views.contains_key(&key.namespace) {
                    views.insert(key.namespace.clone(), self.source_view(&key.namespace, source).await?);
                }
                consumers.visible.push((subject, views[&key.namespace].clone()));
            }
        }
        Ok(consumers)
    }
}

fn records(state: &State, source: &SourceKey) -> bool {
    state.status.iter().flat_map(|status| &status.sources).any(|record| SourceKey::of(record) == *source)
}
