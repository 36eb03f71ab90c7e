//! Whether a workload watches a source, as far as the user's rights can show.

use std::collections::BTreeSet;

use clap::builder::styling::Style;
use reloader_api::{SourceKind, SourceRecord};
use reloader_core::{
    source::{Flags, SOURCE_KINDS, SourceKey},
    workload::{Template, Use},
    workload_config::{Rule, Unwatched},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    cluster::{Cluster, Trouble, if_allowed, whole},
    output::{DOUBTFUL, GOOD, PLAIN},
    subject::Subject,
    target,
};
use crate::api::Collection;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Yes,
    Unknown,
    No,
}

impl Answer {
    /// As the cell of a table.
    pub fn cell(self) -> (Style, String) {
        let style = match self {
            Self::Yes => GOOD,
            Self::Unknown => DOUBTFUL,
            Self::No => PLAIN,
        };
        (style, self.to_string())
    }
}

/// An answer with its reason.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub answer: Answer,
    pub why: String,
}

impl Finding {
    pub fn yes(why: impl Into<String>) -> Self {
        Self { answer: Answer::Yes, why: why.into() }
    }

    pub fn no(why: impl Into<String>) -> Self {
        Self { answer: Answer::No, why: why.into() }
    }

    pub fn unknown(why: impl Into<String>) -> Self {
        Self { answer: Answer::Unknown, why: why.into() }
    }
}

/// What the user can see of a source.
#[derive(Clone, Debug)]
pub enum Sight {
    /// Its metadata.
    Present(Value),
    Missing,
    Forbidden,
}

impl Cluster {
    pub async fn sight(&self, namespace: &str, source: &SourceKey) -> Result<Sight, Trouble> {
        let sources = Collection::sources(source.kind).within(namespace).only_metadata();
        Ok(match if_allowed(self.get(&sources, &source.name, whole).await)? {
            Some(Some(mut source)) => Sight::Present(source["metadata"].take()),
            Some(None) => Sight::Missing,
            None => Sight::Forbidden,
        })
    }
}

impl Subject {
    /// The sources that its containers use.
    pub fn uses(&self) -> Vec<(SourceKey, Use)> {
        self.uses_of(&self.template)
    }

    /// The sources of its volumes, whether a container mounts them or not.
    pub fn volumes(&self) -> Vec<SourceKey> {
        let volumes = &self.template["spec"]["volumes"];
        let all_mounted = json!({ "spec": { "volumes": volumes, "containers": [{ "volumeMounts": volumes }] } });
        self.uses_of(&all_mounted).into_iter().map(|(source, _)| source).collect()
    }

    fn uses_of(&self, template: &Value) -> Vec<(SourceKey, Use)> {
        Template::parse(template.to_string().as_bytes(), &self.operator_config().annotations)
            .unwrap_or_default()
            .uses
            .to_vec()
    }

    /// The sources that its `reload` annotations give by name, even those that the operator passes over.
    pub fn named(&self) -> Vec<SourceKey> {
        let of_kind = |kind| {
            let key = self.operator_config().annotations.typed(kind).named;
            let list = [&self.object, &self.template].iter().find_map(|it| it["metadata"]["annotations"][key].as_str());
            let names = list.unwrap_or_default().split(',').filter_map(|entry| target::name(entry.trim()).ok());
            names.map(move |name| SourceKey::new(kind, name))
        };
        SOURCE_KINDS.into_iter().flat_map(of_kind).collect()
    }

    /// Every source that it uses or names outright, or that the operator has recorded for it.
    pub fn sources(&self) -> BTreeSet<SourceKey> {
        let recorded = self.status().into_iter().flat_map(|status| &status.sources).map(SourceKey::of);
        let used = self.uses().into_iter().map(|(source, _)| source);
        used.chain(self.volumes()).chain(self.named()).chain(recorded).collect()
    }

    /// Whether the source is one of [`sources`](Self::sources), or fits one of its patterns.
    pub fn mentions(&self, source: &SourceKey) -> bool {
        self.config.selection.rule(source, None) != Err(Unwatched::NoRule) || self.sources().contains(source)
    }

    /// What the operator has recorded of the source. It records those that it watches.
    pub fn record(&self, source: &SourceKey) -> Option<&SourceRecord> {
        self.status()?.sources.iter().find(|record| record.kind == source.kind && record.name == source.name)
    }

    pub fn exists(&self, source: &SourceKey, sight: &Sight) -> Answer {
        match (sight, self.record(source).filter(|_| self.install.running.answer != Answer::No)) {
            (Sight::Present(_), _) => Answer::Yes,
            (Sight::Missing, _) => Answer::No,
            (_, Some(record)) if record.uid.is_some() && record.deleted_at.is_none() => Answer::Yes,
            (_, Some(_)) => Answer::No,
            (_, None) => Answer::Unknown,
        }
    }

    /// The operator's own rule, with the source's flags where they can be seen.
    pub fn rule(&self, source: &SourceKey, sight: &Sight) -> Result<Rule, Unwatched> {
        let flags = match sight {
            Sight::Present(metadata) => {
                Flags::parse(json!({ "metadata": metadata }).to_string().as_bytes(), self.operator_config()).ok()
            }
            Sight::Missing | Sight::Forbidden => None,
        };
        self.config.selection.rule(source, flags)
    }

    pub fn watches(&self, source: &SourceKey, sight: &Sight) -> Finding {
        let (managed, rule) = (self.managed(), self.rule(source, sight));
        let why = rule.map_or_else(|why| self.excuse(source, why), |rule| self.cite(source.kind, rule));
        // A stopped operator's records may be out of date.
        let recorded = self.status().filter(|_| self.install.running.answer != Answer::No);
        let recorded = recorded.map(|_| self.record(source).is_some());
        if managed.answer == Answer::No {
            return Finding::no("the workload is not managed");
        }
        if !self.install.published {
            return match (recorded, rule.is_ok()) {
                (Some(true), true) => Finding::yes(why),
                (Some(true), false) => Finding::yes("the operator records it, by a rule that is unknown"),
                (Some(false), false) => Finding::no(format!("the operator does not record it; probably {why}")),
                (Some(false), true) => Finding::no("the operator does not record it, for a reason that is unknown"),
                (None, true) => Finding::unknown("the default rules would select it"),
                (None, false) => Finding::unknown(format!("under the default rules, {why}")),
            };
        }
        let names = &self.operator_config().annotations;
        let flag = if rule == Ok(Rule::Search) { &names.search_match } else { &names.ignore };
        let unseen = format!("you may not get it to look for {flag}");
        match (rule, sight, recorded) {
            (Err(_), ..) => Finding::no(why),
            (_, Sight::Forbidden, Some(false)) => Finding::no(format!("the operator does not record it; {unseen}")),
            (_, Sight::Forbidden, None) => Finding::unknown(unseen),
            _ => Finding { answer: managed.answer, why },
        }
    }

    fn cite(&self, kind: SourceKind, rule: Rule) -> String {
        let names = &self.operator_config().annotations;
        match rule {
            Rule::Named => format!("named in {}", names.typed(kind).named),
            Rule::Auto => format!("used by the pod, with {}", names.auto),
            Rule::TypedAuto => format!("used by the pod, with {}", names.typed(kind).auto),
            Rule::AutoAll => "used by the pod, with the operator's --auto-reload-all".to_owned(),
            Rule::Search => format!("used by the pod, with {} and {}", names.search, names.search_match),
        }
    }

    fn excuse(&self, source: &SourceKey, why: Unwatched) -> String {
        let (scope, names, kind) = (&self.operator_config().scope, &self.operator_config().annotations, source.kind);
        match why {
            Unwatched::Excluded => format!("named in {}", names.typed(kind).exclude),
            Unwatched::Ignored => format!("it has {}", names.ignore),
            Unwatched::Unselected => {
                format!("its labels do not meet --resource-label-selector={}", scope.resource_selector)
            }
            Unwatched::NoMatch => format!("it lacks {}: \"true\"", names.search_match),
            Unwatched::NoRule if scope.sources.contains(&kind) => {
                let used = self.uses().iter().any(|(used, _)| used == source);
                match !used && self.volumes().contains(source) {
                    true => "no container mounts its volume".to_owned(),
                    false => "no annotation selects it".to_owned(),
                }
            }
            Unwatched::NoRule if kind == SourceKind::SecretProviderClass => {
                "the operator runs without --enable-csi-integration".to_owned()
            }
            Unwatched::NoRule => format!("the operator's --resources-to-ignore leaves out every {kind}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use reloader_api::ReloadStateStatus;
    use reloader_core::{config::OperatorConfig, state::State};

    use super::{Answer::*, *};

    fn db() -> SourceKey {
        SourceKey::new(SourceKind::Secret, "db")
    }

    /// `recorded` is `None` for no state.
    fn web(annotation: &str, recorded: Option<bool>) -> Subject {
        let pod = json!({ "containers": [{ "envFrom": [{ "secretRef": { "name": "db" } }] }] });
        let subject = Subject::sample(
            OperatorConfig::default(),
            json!({ annotation: "true" }),
            json!({ "template": { "spec": pod } }),
        );
        let record = SourceRecord { kind: SourceKind::Secret, name: "db".to_owned(), ..SourceRecord::default() };
        let status = recorded
            .map(|it| ReloadStateStatus { sources: Vec::from_iter(it.then_some(record)), ..Default::default() });
        Subject { state: Some(State { status, ..State::default() }), ..subject }
    }

    #[test]
    fn a_source_that_cannot_be_read_is_judged_by_a_running_operators_record_or_not_at_all() {
        for (recorded, expected) in [(Some(true), Yes), (Some(false), No), (None, Unknown)] {
            let mut web = web("reloader.stakater.com/search", recorded);
            assert_eq!(web.watches(&db(), &Sight::Forbidden).answer, expected);
            Rc::get_mut(&mut web.install).unwrap().running = Finding::no("");
            assert_eq!(web.watches(&db(), &Sight::Forbidden).answer, Unknown);
        }
    }

    #[test]
    fn without_the_published_rules_the_record_overrules_the_defaults() {
        let cases = [("example.com/auto", Some(true), Yes), ("reloader.stakater.com/auto", Some(false), No)];
        for (annotation, recorded, expected) in cases.into_iter().chain([("example.com/auto", None, Unknown)]) {
            let mut web = web(annotation, recorded);
            Rc::get_mut(&mut web.install).unwrap().published = false;
            assert_eq!(web.watches(&db(), &Sight::Present(json!({}))).answer, expected);
        }
    }
}
