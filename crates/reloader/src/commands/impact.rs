//! `impact`: what would restart if a source changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    sync::Arc,
};

use anyhow::bail;
use reloader_core::{
    kind::Kind,
    source::SourceKey,
    state::{Key, State},
};
use serde::Serialize;

use super::{
    cluster::{Cluster, if_allowed, scoped, whole},
    connection::Connection,
    output::{self, Format, PLAIN, Table},
    subject::Subject,
    target::{self, Target},
    watching::{Answer, Finding, Sight},
};

#[derive(clap::Args)]
pub struct Impact {
    /// A ConfigMap, Secret or SecretProviderClass, such as secret/db
    #[arg(required = true, value_name = "KIND/NAME")]
    source: Vec<String>,
    /// Take the source of this name in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    connection: Connection,
}

/// The workloads that use or name a source, and what could not be looked at.
#[derive(Default)]
pub struct Survey {
    pub users: Vec<(Subject, Sight)>,
    /// States that record the source, and whose workloads the user may not list.
    pub hidden: Vec<State>,
    /// The kinds that the user may not list.
    unlisted: Vec<String>,
}

impl Survey {
    /// What it may have missed, in words.
    pub fn gap(&self) -> Option<String> {
        let kinds = Some(self.unlisted.join(", ")).filter(|kinds| !kinds.is_empty())?;
        Some(format!("you may not list {kinds}, so only their ReloadStates tell of them"))
    }
}

#[derive(Serialize)]
struct Row {
    namespace: String,
    workload: String,
    watched: Answer,
    why: String,
    restarts: Answer,
    #[serde(skip_serializing_if = "Option::is_none")]
    reload: Option<String>,
    /// Set if only these keys count.
    #[serde(skip_serializing_if = "Option::is_none")]
    keys: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Report {
    source: String,
    namespace: Option<String>,
    workloads: Vec<Row>,
    /// Whether the user could list every kind of workload.
    complete: bool,
    warnings: BTreeSet<String>,
}

impl Impact {
    pub async fn run(self) -> anyhow::Result<()> {
        let cluster = self.connection.open().await?;
        let Target::Source(source) = cluster.target(&self.source).await? else {
            bail!("impact takes a source, such as secret/db; `explain` is for a workload");
        };
        show(&cluster, &source, (!self.all_namespaces).then_some(&cluster.namespace), self.connection.output).await
    }
}

pub async fn show(
    cluster: &Cluster,
    source: &SourceKey,
    namespace: Option<&str>,
    format: Format,
) -> anyhow::Result<()> {
    let survey = cluster.survey(source, namespace).await?;
    let Survey { users, hidden, unlisted } = &survey;
    let (complete, mut warnings) = (unlisted.is_empty(), BTreeSet::from_iter(survey.gap()));
    for (subject, _) in users.iter().filter(|(subject, _)| !subject.install.published) {
        let why = &subject.install.running.why;
        warnings.insert(format!("the operator's rules are unknown ({why}), so the defaults are assumed"));
    }
    warnings.extend(users.iter().filter_map(|(subject, _)| subject.install.absence()));
    if let Some(namespace) = namespace
        && let Sight::Missing = cluster.sight(namespace, source).await?
    {
        warnings.insert(format!("there is no {} in namespace {namespace}", target::label(source)));
    }
    let mut workloads: Vec<_> = users.iter().map(|(subject, sight)| row(subject, source, sight)).collect();
    workloads.extend(hidden.iter().filter_map(|state| {
        let workload = &state.spec.as_ref()?.workload;
        Some(Row {
            namespace: state.meta.namespace.clone(),
            workload: format!("{}/{}", target::kind_of(workload)?, workload.name),
            watched: Answer::Yes,
            why: "the operator records it".to_owned(),
            restarts: Answer::Unknown,
            reload: Some("it watches the source, and you may not list it to see more".to_owned()),
            keys: None,
        })
    }));
    workloads.sort_by_key(|row| (row.restarts, row.namespace.clone(), row.workload.clone()));
    let report = Report {
        source: target::label(source),
        namespace: namespace.map(str::to_owned),
        workloads,
        complete,
        warnings,
    };
    if format == Format::Json {
        return output::print_json(&report);
    }
    report.warnings.iter().for_each(|warning| output::complain("warning", warning));
    output::print(report)
}

fn row(subject: &Subject, source: &SourceKey, sight: &Sight) -> Row {
    let managed = subject.managed();
    let Finding { answer, why } = if managed.answer == Answer::No { managed } else { subject.watches(source, sight) };
    let watched = answer != Answer::No;
    let keys = match subject.install.published {
        true => subject.config.subset(source).map(<[_]>::to_vec),
        false => subject.record(source).and_then(|record| Some(record.subset.clone()?.keys)),
    };
    Row {
        namespace: subject.workload.meta.namespace.clone(),
        workload: subject.label(),
        watched: answer,
        why,
        restarts: if subject.restarts() { answer } else { Answer::No },
        reload: watched.then(|| subject.effect()),
        keys: keys.filter(|_| watched),
    }
}

impl Cluster {
    /// Finds the users of a source in one namespace, or with `None` in all.
    pub async fn survey(&self, source: &SourceKey, namespace: Option<&str>) -> anyhow::Result<Survey> {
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

        let (mut survey, mut sights) = (Survey::default(), HashMap::new());
        for kind in kinds {
            let Some(workloads) = self.workloads(&kind).await? else { continue };
            let objects = match self.list(&scoped(workloads.clone(), namespace), whole).await {
                Err(trouble) if trouble.is_forbidden() => {
                    // RBAC refuses a kind before anyone looks whether it is served.
                    if !matches!(self.api.discover(&kind.api_version, &kind.name).await, Ok(None)) {
                        survey.unlisted.push(workloads.plural);
                    }
                    let of_kind = |it: &&State| it.spec.as_ref().is_some_and(|spec| kind.describes(&spec.workload));
                    survey.hidden.extend(states.values().filter(of_kind).filter(|it| records(it, source)).cloned());
                    continue;
                }
                objects => objects?,
            };
            for object in objects {
                let [namespace, name] = ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap_or(""));
                let key = Key::of(&kind, namespace, name);
                let subject = self.subject(&kind, object, states.remove(&key)).await?;
                if subject.is_left_alone() || !subject.mentions(source) {
                    continue;
                }
                if !sights.contains_key(&key.namespace) {
                    sights.insert(key.namespace.clone(), self.sight(&key.namespace, source).await?);
                }
                survey.users.push((subject, sights[&key.namespace].clone()));
            }
        }
        Ok(survey)
    }
}

fn records(state: &State, source: &SourceKey) -> bool {
    state.status.iter().flat_map(|status| &status.sources).any(|record| SourceKey::of(record) == *source)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.namespace.as_ref().map_or("any namespace".to_owned(), |name| format!("namespace {name}"));
        if self.workloads.is_empty() {
            let seen = if self.complete { "" } else { " that you can see" };
            return writeln!(f, "No workload{seen} uses or names {} in {place}.", self.source);
        }
        let count = |answer| self.workloads.iter().filter(|row| row.restarts == answer).count();
        let certain = match count(Answer::Yes) {
            0 if self.complete && count(Answer::Unknown) == 0 => "no workload".to_owned(),
            0 => "no workload that is known".to_owned(),
            1 => "1 workload".to_owned(),
            many => format!("{many} workloads"),
        };
        let doubtful = Some(count(Answer::Unknown)).filter(|count| *count > 0);
        let doubtful = doubtful.map(|count| format!(", and may restart {count} more")).unwrap_or_default();
        writeln!(f, "A change of {} in {place} would restart {certain}{doubtful}.\n", self.source)?;

        let first = usize::from(self.namespace.is_some());
        let mut table = Table::with_headings(&["NAMESPACE", "WORKLOAD", "RESTARTS", "HOW, OR WHY NOT"][first..]);
        for row in &self.workloads {
            let keys = row.keys.as_ref().map(|keys| format!(", only for a change of {}", keys.join(" or ")));
            let words = match (&row.reload, row.watched) {
                (Some(reload), Answer::Yes) => reload.clone() + &keys.unwrap_or_default(),
                _ => row.why.clone(),
            };
            let cells =
                [(PLAIN, row.namespace.clone()), (PLAIN, row.workload.clone()), row.restarts.cell(), (PLAIN, words)];
            table.row(cells.into_iter().skip(first));
        }
        table.fmt(f)
    }
}
