//! `explain`: everything that bears on the reloads of one workload.

mod annotations;
mod report;
mod risks;

use std::collections::BTreeMap;

use reloader_core::{config::SOURCE_KINDS, source::SourceKey, state::Key, workload_config::Name};

use self::{
    annotations::Location,
    report::{Operator, Report, SourceRow},
};
use super::{
    cluster::{Cluster, full_object},
    connection::Connection,
    error::{CliError, if_allowed},
    finding::{Answer, Finding},
    impact,
    install::InstallName,
    output::{self, Format},
    subject::Subject,
    target::{self, Target},
    watching::SourceView,
};
use crate::api::Collection;

#[derive(clap::Args)]
pub struct Explain {
    /// A workload, such as deploy/web
    #[arg(required = true, value_name = "KIND/NAME")]
    workload: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Explain {
    pub async fn run(self) -> anyhow::Result<()> {
        let cluster = self.connection.open().await?;
        let format = self.connection.output;
        let mut subject = match cluster.target(&self.workload).await? {
            Target::Workload(kind, name) => cluster.find_subject(&kind, &name).await?,
            Target::Source(source) => return impact::show(&cluster, &source, Some(&cluster.namespace), format).await,
        };
        cluster.check_eviction(&mut subject).await?;
        let report = explain(&cluster, &subject).await?;
        if format == Format::Json { output::print_json(&report) } else { output::print(report) }
    }
}

async fn explain(cluster: &Cluster, subject: &Subject) -> Result<Report, CliError> {
    let install = &subject.install;
    let managed = subject.managed();
    let mut warnings = Vec::new();
    let mut views = pattern_matches(cluster, subject, &mut warnings).await?;
    for source in subject.sources() {
        if !views.contains_key(&source) {
            views.insert(source.clone(), cluster.source_view(&cluster.namespace, &source).await?);
        }
    }

    warnings.extend(state_warning(cluster, subject).await?);
    if install.published || subject.status().is_none() {
        warnings.extend(subject.config.problems.iter().chain(&subject.config.missing_template).cloned());
    } else {
        let conditions = subject.status().into_iter().flat_map(|status| &status.conditions);
        let misconfigured = conditions.filter(|condition| condition.type_ == "Misconfigured");
        warnings.extend(misconfigured.flat_map(|condition| condition.message.lines().map(str::to_owned)));
    }
    warnings.extend(annotations::of_workload(subject));
    for (source, view) in &views {
        if let SourceView::Present(metadata) = view {
            warnings.extend(annotations::check(
                subject.operator_config(),
                Location::Source,
                &target::label(source),
                metadata,
            ));
        }
    }
    let is_candidate = managed.answer != Answer::No;
    if is_candidate {
        warnings.extend(risks::of(subject));
        warnings.extend(subject.may_evict.iter().filter(|it| it.answer == Answer::No).map(|it| it.why.clone()));
    }

    Ok(Report {
        namespace: cluster.namespace.clone(),
        workload: subject.label(),
        operator: Operator {
            install: install.name.as_ref().map(InstallName::to_string),
            running: install.running.clone(),
            config_known: install.published,
        },
        managed,
        reload: if is_candidate { Some(subject.effect()) } else { None },
        sources: views.iter().map(|(source, view)| row(subject, source, view)).collect(),
        status: subject.status().cloned(),
        warnings,
    })
}

/// The sources that the workload's patterns match.
async fn pattern_matches(
    cluster: &Cluster,
    subject: &Subject,
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<SourceKey, SourceView>, CliError> {
    let mut found = BTreeMap::new();
    for kind in SOURCE_KINDS {
        let patterns: Vec<_> = subject.config.selection.patterns().filter(|it| it.0 == kind).map(|it| it.1).collect();
        if patterns.is_empty() {
            continue;
        }
        let sources = Collection::sources(kind).within(&cluster.namespace).only_metadata();
        let Some(all) = if_allowed(cluster.list(&sources, full_object).await)? else {
            let unwatched = subject.status().into_iter().flat_map(|status| &status.unwatched);
            let names = unwatched.filter_map(|entry| entry.strip_prefix(&format!("{kind}/")));
            let names = names.filter(|name| patterns.iter().any(|pattern| pattern.matches(name)));
            found.extend(names.map(|name| (SourceKey::new(kind, name), SourceView::Forbidden)));
            if subject.status().is_none() {
                warnings.push(format!("what the patterns match is unknown, since you may not list {}", sources.plural));
            }
            continue;
        };
        let named: Vec<_> =
            all.iter().filter_map(|it| Some((it["metadata"]["name"].as_str()?, &it["metadata"]))).collect();
        for pattern in patterns {
            let matching: Vec<_> = named.iter().filter(|(name, _)| pattern.matches(name)).collect();
            if matching.is_empty() && matches!(pattern, Name::Expression(_)) {
                let written = pattern.as_str().strip_prefix("^(?:").and_then(|rest| rest.strip_suffix(")$"));
                warnings.push(format!("no {kind} matches the pattern {}", written.unwrap_or(pattern.as_str())));
            }
            found.extend(
                matching.iter().map(|(name, it)| (SourceKey::new(kind, *name), SourceView::Present((*it).clone()))),
            );
        }
    }
    Ok(found)
}

/// Why the state is missing or may mislead.
async fn state_warning(cluster: &Cluster, subject: &Subject) -> Result<Option<String>, CliError> {
    let install = &subject.install;
    if let Some(owner) = subject.state.as_ref().and_then(InstallName::of) {
        let foreign = install.name.as_ref().is_some_and(|name| *name != owner);
        return Ok(if foreign { Some(format!("the ReloadState belongs to the install {owner}")) } else { None });
    }
    let key = Key::of(&subject.workload.kind, &cluster.namespace, &subject.workload.meta.name);
    Ok(match cluster.state(&key).await {
        Err(error) if error.is_forbidden() => Some(format!("what is pending is unknown, since {error}")),
        Err(error) => return Err(error),
        Ok(None) if subject.managed().answer == Answer::Yes && install.running.answer == Answer::Yes => {
            Some("there is no ReloadState yet; if none appears within seconds, the operator's log says why".to_owned())
        }
        Ok(_) => None,
    })
}

fn row(subject: &Subject, source: &SourceKey, view: &SourceView) -> SourceRow {
    let Finding { answer, why } = subject.watches(source, view);
    let recorded = || subject.record(source)?.subset.as_ref().map(|subset| subset.keys.clone());
    let keys =
        if answer == Answer::No { None } else { subject.config.subset(source).map(<[_]>::to_vec).or_else(recorded) };
    SourceRow { source: target::label(source), exists: subject.exists(source, view), watched: answer, why, keys }
}
