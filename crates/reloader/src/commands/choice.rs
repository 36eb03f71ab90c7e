//! Which workloads a request is for.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{bail, ensure};
use reloader_core::{
    kind::Kind,
    source::SourceKey,
    state::{Key, State},
};

use super::{
    cluster::Cluster,
    finding::Answer,
    install::InstallName,
    output,
    target::{self, Target},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Choice {
    /// Such as deploy/web
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["all", "all_namespaces"])]
    #[arg(conflicts_with_all = ["all", "all_namespaces"])]
    targets: Vec<String>,
    /// Take every workload that has a ReloadState in the namespace
    #[arg(long)]
    all: bool,
    /// With --all: in every namespace
    #[arg(short = 'A', long, requires = "all")]
    pub all_namespaces: bool,
}

/// A workload that was chosen.
pub struct Chosen {
    pub kind: Arc<Kind>,
    pub name: String,
    pub key: Key,
    /// Its state when it was chosen. It may be too new to have one.
    pub state: Option<State>,
    /// The sources through which it was chosen; none if it was chosen for itself.
    pub via_sources: Vec<SourceKey>,
}

impl Chosen {
    fn new(kind: &Arc<Kind>, namespace: &str, name: &str, state: Option<State>) -> Self {
        Self {
            kind: kind.clone(),
            name: name.to_owned(),
            key: Key::of(kind, namespace, name),
            state,
            via_sources: Vec::new(),
        }
    }

    fn of(state: State) -> Option<Self> {
        let workload = state.spec.as_ref()?.workload.clone();
        let namespace = state.meta.namespace.clone();
        Some(Self::new(&target::kind_of(&workload)?, &namespace, &workload.name, Some(state)))
    }

    pub fn label(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}

impl Choice {
    pub async fn resolve(&self, cluster: &Cluster) -> anyhow::Result<Vec<Chosen>> {
        if self.all {
            let namespace = if self.all_namespaces { None } else { Some(cluster.namespace.as_str()) };
            let mut states = cluster.states(namespace).await?;
            states.retain(|state| cluster.install.is_none() || cluster.install == InstallName::of(state));
            let location = if self.all_namespaces {
                "any namespace".to_owned()
            } else {
                format!("namespace {}", cluster.namespace)
            };
            let owner = cluster.install.as_ref().map(|name| format!(" of the install {name}")).unwrap_or_default();
            ensure!(!states.is_empty(), "there is no ReloadState{owner} in {location}");
            return Ok(states.into_iter().filter_map(Chosen::of).collect());
        }
        let mut all: BTreeMap<Key, Chosen> = BTreeMap::new();
        for target in cluster.targets(&self.targets).await? {
            match target {
                Target::Workload(kind, name) => {
                    let chosen = workload(cluster, &kind, &name).await?;
                    all.insert(chosen.key.clone(), chosen);
                }
                Target::Source(source) => {
                    for chosen in watchers(cluster, &source).await? {
                        let named_itself = all.get(&chosen.key).is_some_and(|known| known.via_sources.is_empty());
                        if !named_itself {
                            all.entry(chosen.key.clone()).or_insert(chosen).via_sources.push(source.clone());
                        }
                    }
                }
            }
        }
        Ok(all.into_values().collect())
    }
}

async fn workload(cluster: &Cluster, kind: &Arc<Kind>, name: &str) -> anyhow::Result<Chosen> {
    let state = cluster.state(&Key::of(kind, &cluster.namespace, name)).await?;
    if state.is_none() {
        let managed = cluster.find_subject(kind, name).await?.managed();
        ensure!(managed.answer != Answer::No, "the operator does not manage {kind}/{name}: {}", managed.why);
    }
    Ok(Chosen::new(kind, &cluster.namespace, name, state))
}

/// The workloads that watch a source. It reads the workloads as well as the states: just after a deploy that adds the
/// source, no state records it yet, and `wait` would pass over that workload.
async fn watchers(cluster: &Cluster, source: &SourceKey) -> anyhow::Result<Vec<Chosen>> {
    let consumers = cluster.find_consumers(source, Some(&cluster.namespace)).await?;
    let warning = consumers.warning();
    let watching = consumers.visible.into_iter().filter(|(subject, view)| {
        let selected = subject.managed().answer != Answer::No && subject.rule(source, view).is_ok();
        selected || subject.record(source).is_some()
    });
    let seen =
        watching.map(|(it, _)| Chosen::new(&it.workload.kind, &cluster.namespace, &it.workload.meta.name, it.state));
    let chosen: Vec<_> = seen.chain(consumers.hidden.into_iter().filter_map(Chosen::of)).collect();
    if chosen.is_empty() {
        if let Some(warning) = warning {
            output::complain("warning", warning);
        }
        bail!("no workload watches {} in namespace {}; `impact` says why", target::label(source), cluster.namespace);
    }
    Ok(chosen)
}
