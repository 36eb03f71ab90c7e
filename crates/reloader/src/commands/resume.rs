//! `resume`: ending the operator's pauses without the operator.

use std::{collections::BTreeSet, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{anyhow, bail, ensure};
use jiff::Timestamp;
use reloader_core::{
    config::AnnotationNames,
    json::Raw,
    kind::{Family, Kind},
    marker,
    object::{DecodeError, Meta},
    selector::is_label_key,
    state::{Key, State},
    workload::{PauseState, Pauser, Workload},
};
use tokio::time::{Instant, sleep, timeout};

use super::{
    cluster::{Cluster, Trouble, if_allowed, scoped},
    connection::{self, Connection},
    install::{InstallName, config_on},
    ledger::{Ending, Ledger},
    output,
    target::{self, Target},
};
use crate::{
    api::{Collection, Patch, Verb},
    operator::lease::Record,
    retry::Backoff,
};

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
#[command(after_help = "With --install it first waits until nobody holds that Lease, so that nothing is paused again \
    behind it, and leaves the pauses of other installs. Without, it acts at once.")]
pub struct Resume {
    /// Only these Deployments, such as deploy/web [default: all]
    #[arg(value_name = "KIND/NAME", conflicts_with_all = ["all_namespaces", "namespaces"])]
    deployments: Vec<String>,
    /// Look in every namespace [default: the current one; with --install, those that the install watches]
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Look in these namespaces
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = target::name)]
    #[arg(conflicts_with_all = ["all_namespaces", "namespace"])]
    namespaces: Vec<String>,
    /// The annotation that says when a pause began [default: the install's]
    #[arg(long, value_name = "KEY", value_parser = annotation)]
    pause_deployment_time_annotation: Option<String>,
    /// How long to wait and to keep trying
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = connection::timeout)]
    timeout: Duration,
    #[command(flatten)]
    connection: Connection,
}

fn annotation(text: &str) -> Result<String, &'static str> {
    is_label_key(text).then(|| text.to_owned()).ok_or("expected the key of an annotation")
}

/// A Deployment that is paused, by whomever.
struct Paused {
    meta: Meta,
    json: Vec<u8>,
}

impl Paused {
    fn parse(json: &[u8]) -> Result<Option<Self>, DecodeError> {
        let paused = Raw::parse(json)?.field("spec").field("paused").or_default::<bool>();
        Ok(Some(Meta::parse(json)?).filter(|_| paused).map(|meta| Self { meta, json: json.to_vec() }))
    }
}

/// When the pause began if it is to be ended, and else why it stays.
fn judge<'a>(pause: &'a PauseState, state: Option<&State>, install: Option<&InstallName>) -> Result<&'a str, String> {
    let PauseState::Timed { paused_at, by } = pause else { return Err("its user paused it".to_owned()) };
    if let Some((owner, install)) = state.and_then(InstallName::of).zip(install)
        && owner != *install
    {
        return Err(format!("it belongs to the install {owner}"));
    }
    // The operator stores the pauses that it takes over from Stakater Reloader too.
    let stored = state.and_then(|state| state.status.as_ref()?.pause.as_ref());
    match by {
        Pauser::Us => Ok(paused_at),
        _ if stored.is_some_and(|pause| pause.paused_at == *paused_at) => Ok(paused_at),
        _ => Err("nothing shows that this operator paused it; `kubectl rollout resume` ends any pause".to_owned()),
    }
}

/// Tells by the local clock alone when a Lease has expired.
#[derive(Default)]
struct Vigil(Option<(String, Option<Timestamp>, Instant)>);

impl Vigil {
    /// Takes in a sighting, and returns who still holds the Lease.
    fn holder<'a>(&mut self, lease: Option<&'a Record>, now: Instant) -> Option<&'a str> {
        let (lease, holder) = (lease?, lease?.holder.as_ref()?);
        self.0.take_if(|(known, renewed, _)| (&*known, *renewed) != (holder, lease.renewed));
        let (.., since) = self.0.get_or_insert((holder.clone(), lease.renewed, now));
        (now.duration_since(*since) < lease.duration).then_some(holder)
    }
}

struct Sweep<'a> {
    flags: &'a Resume,
    cluster: Cluster,
    /// The names of the Deployments to resume; empty for all.
    only: Vec<String>,
    ledger: Ledger,
    vigil: Vigil,
    /// What stands in the way at the moment, and all that has been said to.
    obstacle: String,
    announced: BTreeSet<String>,
}

impl Resume {
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let cluster = self.connection.open().await?;
        let mut only = Vec::new();
        for target in cluster.targets(&self.deployments).await? {
            match target {
                Target::Workload(kind, name) if kind.family == Family::Deployment => {
                    let found = cluster.workload(&kind, &cluster.namespace, &name).await?;
                    ensure!(found.is_some(), "there is no {kind}/{name} in namespace {}", cluster.namespace);
                    only.push(name);
                }
                _ => bail!("only Deployments are ever paused"),
            }
        }
        let wide = self.all_namespaces || !self.namespaces.is_empty() || cluster.install.is_some() && only.is_empty();
        let mut sweep = Sweep {
            flags: &self,
            obstacle: format!("the API server at {} does not answer", cluster.api.server()),
            cluster,
            only,
            ledger: Ledger::new(self.connection.output, wide),
            vigil: Vigil::default(),
            announced: BTreeSet::new(),
        };
        let result = timeout(self.timeout, sweep.finish()).await;
        let result = result
            .unwrap_or_else(|_| Err(anyhow!("gave up after {}: {}", connection::spell(self.timeout), sweep.obstacle)));
        for label in sweep.only.iter().map(|name| format!("deployment/{name}")).filter(|_| result.is_ok()) {
            if !sweep.ledger.has(&sweep.cluster.namespace, &label) {
                sweep.ledger.record(&sweep.cluster.namespace, &label, Ending::Unchanged, "it is not paused".to_owned());
            }
        }
        if result.is_ok() && sweep.ledger.is_empty() {
            let place = if wide { String::new() } else { format!(" in namespace {}", sweep.cluster.namespace) };
            sweep.ledger.remark(&format!("No Deployment is paused{place}."));
        }
        let code = sweep.ledger.close()?;
        result.map(|()| code)
    }
}

impl Sweep<'_> {
    async fn finish(&mut self) -> anyhow::Result<()> {
        let mut backoff = Backoff::default();
        loop {
            let Err(troubles) = self.round().await else { return Ok(()) };
            self.obstacle = troubles.iter().map(Trouble::to_string).collect::<Vec<_>>().join("; ");
            // An uninstall hook's rights are seconds old, and may not have reached every API server.
            if self.cluster.install.is_none() && troubles.iter().all(|it| !it.is_transient() && !is_overtaken(it)) {
                bail!("{}", self.obstacle);
            }
            for trouble in troubles.iter().filter(|it| !is_overtaken(it) && self.announced.insert(it.to_string())) {
                output::complain("warning", format_args!("{trouble}; trying again"));
            }
            sleep(backoff.next(None).min(POLL * 4)).await;
        }
    }

    /// Sweeps while the Lease is free from start to end: a standby may take it just after the leader let go.
    async fn round(&mut self) -> Result<(), Vec<Trouble>> {
        let mut before = self.free_lease().await.map_err(|trouble| vec![trouble])?;
        loop {
            self.sweep(before.as_ref()).await?;
            let after = self.free_lease().await.map_err(|trouble| vec![trouble])?;
            if std::mem::replace(&mut before, after) == before {
                return Ok(());
            }
        }
    }

    /// Waits until nobody holds the Lease of `--install`.
    async fn free_lease(&mut self) -> Result<Option<Record>, Trouble> {
        let Some(install) = &self.cluster.install else { return Ok(None) };
        loop {
            let lease = self.cluster.lease(install).await?;
            let Some(holder) = self.vigil.holder(lease.as_ref(), Instant::now()) else { return Ok(lease) };
            self.obstacle = format!("{holder} still holds the Lease {install}; stop it, or leave out --install");
            if self.announced.insert(self.obstacle.clone()) {
                self.ledger.remark(&format!("Waiting until {holder} lets go of the Lease {install}."));
            }
            sleep(POLL).await;
        }
    }

    /// `None` stands for all.
    fn namespaces(&self, lease: Option<&Record>) -> Vec<Option<String>> {
        let names = match self.flags {
            Resume { all_namespaces: true, .. } => Vec::new(),
            Resume { namespaces, .. } if !namespaces.is_empty() => namespaces.clone(),
            Resume { connection: Connection { install: Some(_), namespace: None, .. }, .. } if self.only.is_empty() => {
                lease
                    .and_then(config_on)
                    .into_iter()
                    .flat_map(|operator_config| operator_config.scope.namespaces)
                    .collect()
            }
            _ => vec![self.cluster.namespace.clone()],
        };
        if names.is_empty() { vec![None] } else { names.into_iter().map(Some).collect() }
    }

    /// Tries every Deployment once, whatever becomes of the others.
    async fn sweep(&mut self, lease: Option<&Record>) -> Result<(), Vec<Trouble>> {
        let mut troubles = Vec::new();
        for namespace in self.namespaces(lease) {
            let listed = self.cluster.list(&deployments(namespace.as_deref()), Paused::parse).await;
            for paused in listed.map_err(|trouble| troubles.push(trouble)).into_iter().flatten().flatten() {
                if self.only.is_empty() || self.only.contains(&paused.meta.name) {
                    troubles.extend(self.end(&paused, lease).await.err());
                }
            }
        }
        if troubles.is_empty() { Ok(()) } else { Err(troubles) }
    }

    async fn annotation_names(
        &self,
        lease: Option<&Record>,
        state: Option<&State>,
    ) -> Result<AnnotationNames, Trouble> {
        if let Some(paused_at) = self.flags.pause_deployment_time_annotation.clone() {
            return Ok(AnnotationNames { paused_at, ..AnnotationNames::default() });
        }
        let owners = match state.and_then(InstallName::of).filter(|owner| self.cluster.install.as_ref() != Some(owner))
        {
            Some(owner) => if_allowed(self.cluster.lease(&owner).await)?.flatten(),
            None => None,
        };
        Ok(owners.as_ref().or(lease).and_then(config_on).unwrap_or_default().annotations)
    }

    async fn end(&mut self, paused: &Paused, lease: Option<&Record>) -> Result<(), Trouble> {
        let (cluster, Meta { namespace, name, .. }) = (&self.cluster, &paused.meta);
        let kind = Arc::new(Kind::known().find(|kind| kind.family == Family::Deployment).expect("it is built in"));
        let state = match cluster.state(&Key::of(&kind, namespace, name)).await {
            Err(trouble) if trouble.is_forbidden() && cluster.install.is_none() => None,
            state => state?,
        };
        let names = self.annotation_names(lease, state.as_ref()).await?;
        let collection = deployments(Some(namespace));
        let workload = Workload::parse(&kind, &paused.json, &names)
            .map_err(|error| cluster.trouble(cluster.api.undecodable(Verb::List, &collection, error)))?;
        let label = format!("{kind}/{name}");
        match judge(&workload.pause, state.as_ref(), cluster.install.as_ref()) {
            Ok(paused_at) => {
                let patch = marker::resume_patch(&workload, &names.paused_at);
                cluster.api.patch(&collection, name, Patch::Json, &patch).await.map_err(|it| cluster.trouble(it))?;
                self.ledger.record(namespace, &label, Ending::Resumed, format!("it was paused at {paused_at}"));
            }
            Err(_) if self.ledger.has(namespace, &label) => {}
            Err(why) => self.ledger.record(namespace, &label, Ending::Unchanged, why),
        }
        Ok(())
    }
}

fn deployments(namespace: Option<&str>) -> Collection {
    scoped(Collection::new("apps/v1", "deployments"), namespace)
}

/// Whether the Deployment changed between the list and the patch.
fn is_overtaken(trouble: &Trouble) -> bool {
    matches!(trouble.code(), Some(404 | 409 | 422))
}

#[cfg(test)]
mod tests;
