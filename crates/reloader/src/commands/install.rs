//! Finding the install that looks after a workload, and its rules.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    fmt,
    rc::Rc,
    str::FromStr,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use reloader_core::{FIELD_MANAGER, config::OperatorConfig, state::State};

use super::{
    cluster::{Cluster, Trouble, if_allowed},
    output, target,
    watching::{Answer, Finding},
};
use crate::{api::Collection, operator::lease::Record};

/// Where the installation guide puts the Lease, for a user who may read it but not look for it.
const USUAL: [&str; 2] = ["reloader/reloader-reloader", "reloader/reloader"];

/// A leader renews its Lease at least twice in this time.
const TWO_RENEWALS: Duration = Duration::from_secs(5);

/// How far the leader's clock may be from the user's.
const SKEW: SignedDuration = SignedDuration::from_mins(10);

/// Names an install by its Lease.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstallName {
    namespace: String,
    lease: String,
}

impl InstallName {
    /// The install that owns a state.
    pub fn of(state: &State) -> Option<Self> {
        state.spec.as_ref()?.install.name.parse().ok()
    }
}

impl FromStr for InstallName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (namespace, lease) = text.split_once('/').ok_or("expected NAMESPACE/LEASE, such as reloader/reloader")?;
        Ok(Self { namespace: target::name(namespace)?, lease: target::name(lease)? })
    }
}

impl fmt::Display for InstallName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.lease)
    }
}

/// The rules on a Lease, if this release can read them.
pub fn config_on(lease: &Record) -> Option<OperatorConfig> {
    serde_json::from_str(lease.operator_config.as_ref()?).ok()
}

/// What is known about one install.
#[derive(Debug)]
pub struct Install {
    pub name: Option<InstallName>,
    pub operator_config: OperatorConfig,
    /// Whether `rules` came from its Lease. If not, they are the defaults.
    pub published: bool,
    pub running: Finding,
}

impl Install {
    pub fn without_rules(name: Option<InstallName>, running: Finding) -> Self {
        Self { name, operator_config: OperatorConfig::default(), published: false, running }
    }

    /// Says that it is not running, if that is certain.
    pub fn absence(&self) -> Option<String> {
        let name = self.name.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        (self.running.answer == Answer::No).then(|| format!("the operator{name} is not running ({})", self.running.why))
    }
}

/// The installs that have been looked up.
#[derive(Default)]
pub struct Installs {
    by_name: RefCell<HashMap<InstallName, Rc<Install>>>,
    by_namespace: RefCell<HashMap<String, Rc<Install>>>,
}

fn age(lease: &Record) -> SignedDuration {
    Timestamp::now().duration_since(lease.renewed.unwrap_or_default())
}

impl Cluster {
    /// The install that `--install` names, else the state's owner, else the likeliest one for the namespace.
    pub async fn install_for(&self, namespace: &str, state: Option<&State>) -> Result<Rc<Install>, Trouble> {
        if let Some(name) = self.install.clone().or_else(|| InstallName::of(state?)) {
            return self.install_named(name).await;
        }
        if let Some(known) = self.installs.by_namespace.borrow().get(namespace) {
            return Ok(known.clone());
        }
        let install = self.search(namespace).await?;
        self.installs.by_namespace.borrow_mut().insert(namespace.to_owned(), install.clone());
        Ok(install)
    }

    async fn install_named(&self, name: InstallName) -> Result<Rc<Install>, Trouble> {
        if let Some(known) = self.installs.by_name.borrow().get(&name) {
            return Ok(known.clone());
        }
        let named = Some(name.clone());
        let install = Rc::new(match if_allowed(self.lease(&name).await)? {
            None => Install::without_rules(named, Finding::unknown("you may not get its Lease")),
            Some(None) => Install::without_rules(named, Finding::no("it has no Lease")),
            Some(Some(lease)) => {
                let (operator_config, running) = (config_on(&lease), self.pulse(&name, lease).await?);
                Install {
                    name: named,
                    published: operator_config.is_some(),
                    operator_config: operator_config.unwrap_or_default(),
                    running,
                }
            }
        });
        self.installs.by_name.borrow_mut().insert(name, install.clone());
        Ok(install)
    }

    /// A renewal that is not recent by the user's clock is waited for, since the clocks may differ.
    async fn pulse(&self, name: &InstallName, first: Record) -> Result<Finding, Trouble> {
        const LOOKS: u32 = 10;
        let mut lease = first.clone();
        for _ in 0..LOOKS {
            let Some(holder) = &lease.holder else { break };
            if lease.renewed != first.renewed || age(&lease).unsigned_abs() < TWO_RENEWALS {
                return Ok(Finding::yes(format!("{holder} leads")));
            }
            if age(&lease).abs() > SKEW {
                break;
            }
            tokio::time::sleep(TWO_RENEWALS / LOOKS).await;
            lease = self.lease(name).await?.unwrap_or(lease);
        }
        let when = lease.renewed.map_or("some time ago".to_owned(), output::relative);
        Ok(Finding::no(match lease.holder {
            Some(holder) => format!("{holder} last renewed its Lease {when}"),
            None => format!("it released its Lease {when}"),
        }))
    }

    async fn search(&self, namespace: &str) -> Result<Rc<Install>, Trouble> {
        let ours = Collection::leases().with_labels(Some(format!("app.kubernetes.io/managed-by={FIELD_MANAGER}")));
        let all = if_allowed(self.list(&ours, Record::parse).await)?;
        let (complete, mut leases, mut owners) = (all.is_some(), all.unwrap_or_default(), BTreeSet::new());
        if !complete {
            owners.extend(if_allowed(self.states(Some(namespace)).await)?.iter().flatten().filter_map(InstallName::of));
            leases = if_allowed(self.list(&ours.within(namespace), Record::parse).await)?.unwrap_or_default();
            for name in owners.iter().cloned().chain(USUAL.iter().filter_map(|name| name.parse().ok())) {
                leases.extend(if_allowed(self.lease(&name).await)?.flatten());
            }
        }
        let mut ranked = Vec::new();
        for lease in leases {
            let operator_config = config_on(&lease).unwrap_or_default();
            let covers = self.covers(&operator_config, namespace).await?.answer != Answer::No;
            let held = lease.holder.is_some() && age(&lease).unsigned_abs() < lease.duration;
            let name = InstallName { namespace: lease.meta.namespace, lease: lease.meta.name };
            // Where not every Lease can be seen, one that does not cover the namespace proves nothing.
            if covers || complete || owners.is_empty() {
                ranked.push(((covers, held, !operator_config.dry_run, lease.renewed), name));
            }
        }
        match ranked.into_iter().max().map(|(_, name)| name).or(owners.pop_first()) {
            Some(name) => self.install_named(name).await,
            None if complete => {
                Ok(Install::without_rules(None, Finding::no("no install has a Lease in this cluster")).into())
            }
            None => {
                let why = "you may not list Leases; name the operator's with --install";
                Ok(Install::without_rules(None, Finding::unknown(why)).into())
            }
        }
    }

    /// Whether an install with these rules watches the namespace.
    pub async fn covers(&self, operator_config: &OperatorConfig, namespace: &str) -> Result<Finding, Trouble> {
        let (scope, selector) = (&operator_config.scope, &operator_config.scope.namespace_selector);
        if scope.ignored_namespaces.contains(namespace) {
            return Ok(Finding::no("the operator's --namespaces-to-ignore names this namespace"));
        }
        if !scope.lists(namespace) {
            let names = scope.namespaces.iter().map(String::as_str).collect::<Vec<_>>().join(",");
            return Ok(Finding::no(format!("the operator does not watch this namespace (--namespaces={names})")));
        }
        if !selector.is_empty() {
            let Some(metadata) = self.namespace_metadata(namespace).await? else {
                let why = format!("the operator watches namespaces labelled {selector}, and you may not get this one");
                return Ok(Finding::unknown(why));
            };
            if !selector.matches(|key| metadata["labels"][key].as_str()) {
                return Ok(Finding::no(format!("the namespace's labels do not meet --namespace-selector={selector}")));
            }
        }
        Ok(Finding::yes("the operator watches this namespace"))
    }

    pub async fn lease(&self, install: &InstallName) -> Result<Option<Record>, Trouble> {
        self.get(&Collection::leases().within(&install.namespace), &install.lease, Record::parse).await
    }
}
