//! Spotting annotations that are misspelt, or put where the operator does not read them.

use reloader_core::{
    config::{AnnotationNames, OperatorConfig, annotation},
    kind::Family,
};
use serde_json::Value;
use strsim::damerau_levenshtein;

use crate::commands::subject::Subject;

/// A key this close to one of ours is taken for a slip, whatever its domain.
const SLIP: usize = 2;

/// A key in one of our domains is taken to mean one of ours this close to it.
const RESEMBLANCE: usize = 8;

/// Where metadata was found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The workload or its pod template.
    Workload,
    /// Between the two, as a CronJob's `jobTemplate` is.
    Between,
    Source,
    Namespace,
}

/// The annotations that users write, each with its place, in the same order for any names.
fn known(names: &AnnotationNames) -> impl Iterator<Item = (&str, Place)> {
    let on_sources = [&*names.search_match, &names.ignore].map(|name| (name, Place::Source));
    names.on_workloads().map(|name| (name, Place::Workload)).chain(on_sources)
}

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
}

/// What is wrong with one annotation's key in this place.
fn fault(names: &AnnotationNames, place: Place, key: &str) -> Option<String> {
    if let Some((_, home)) = known(names).find(|(name, _)| *name == key) {
        let fits = home == place || place == Place::Namespace && key == annotation::HOLD;
        let home = if home == Place::Source { "the ConfigMap or Secret" } else { "the workload" };
        return (!fits).then(|| format!("has no effect there; it belongs on {home}"));
    }
    let defaults = AnnotationNames::default();
    if let Some((_, (renamed, _))) = known(&defaults).zip(known(names)).find(|((default, _), _)| *default == key) {
        return Some(format!("has no effect; this install reads {renamed} in its place"));
    }
    if [&*names.paused_at, &defaults.paused_at, annotation::LAST_RELOADED_FROM].contains(&key) {
        return None;
    }
    let key = key.to_lowercase();
    let (distance, nearest) =
        known(names).map(|(name, _)| (damerau_levenshtein(&key, &name.to_lowercase()), name)).min()?;
    let domain = key.split('/').next().unwrap_or_default();
    let ours = domain.contains("reloader.stakater") || domain.ends_with("reloader.rs");
    // The right name under the wrong one of our domains is far away by letters.
    let last_part = |name: &str| name.rsplit('/').next().map(str::to_owned);
    let namesake = known(names).map(|(name, _)| name).find(|name| last_part(name) == last_part(&key));
    let meant = match distance {
        ..=SLIP => Some(nearest),
        _ if !ours => return None,
        ..=RESEMBLANCE if namesake.is_none() || last_part(nearest) == last_part(&key) => Some(nearest),
        _ => namesake,
    };
    Some(meant.map_or("is unknown to the operator".to_owned(), |it| {
        format!("is unknown to the operator; did you mean {it}?")
    }))
}

/// What is wrong with the metadata of `what`. No value is quoted: a Secret's annotations can hold its data.
pub fn check(operator_config: &OperatorConfig, place: Place, what: &str, metadata: &Value) -> Vec<String> {
    let names = &operator_config.annotations;
    let annotations = keys(&metadata["annotations"]).filter_map(|key| {
        let is_switch = place == Place::Source && [&names.search_match, &names.ignore].iter().any(|it| *it == key);
        let unread = is_switch && !matches!(metadata["annotations"][key].as_str(), Some("true" | "false"));
        let unread = unread.then(|| "counts as false; only \"true\" turns it on".to_owned());
        Some(format!("{key} on {what} {}", fault(names, place, key).or(unread)?))
    });
    let labels = keys(&metadata["labels"]).filter(|key| known(names).any(|(name, _)| name == *key));
    let labels = labels.filter(|key| metadata["annotations"][key].is_null() && place != Place::Namespace);
    annotations.chain(labels.map(|key| format!("{key} on {what} is a label, and must be an annotation"))).collect()
}

/// What is wrong with the annotations on a workload, within it and on its namespace.
pub fn of_workload(subject: &Subject) -> Vec<String> {
    let (operator_config, object) = (subject.operator_config(), &subject.object);
    let job_template =
        (subject.workload.kind.family == Family::CronJob).then(|| &object["spec"]["jobTemplate"]["metadata"]);
    let places = [
        (Place::Workload, "the workload", &object["metadata"]),
        (Place::Between, "the job template", job_template.unwrap_or(&Value::Null)),
        (Place::Workload, "the pod template", &subject.template["metadata"]),
        (Place::Namespace, "the namespace", &subject.namespace),
    ];
    let faults = places.into_iter().flat_map(|(place, what, metadata)| check(operator_config, place, what, metadata));
    faults.chain(overruled(subject)).collect()
}

/// The annotations of the pod template that those of the workload keep from being read.
fn overruled(subject: &Subject) -> impl Iterator<Item = String> {
    let (names, kinds) = (&subject.operator_config().annotations, &subject.operator_config().scope.sources);
    let [own, template] = [&subject.object, &subject.template].map(|it| &it["metadata"]["annotations"]);
    let differing = names.on_workloads().filter(move |key| !template[key].is_null() && template[key] != own[key]);
    differing.filter_map(move |key| {
        let groups =
            kinds.iter().map(|kind| names.typed(*kind)).map(|it| [it.named, &names.search, &names.auto, it.auto]);
        let rivals = groups.filter(|group| group.contains(&key)).map(|it| it.into_iter().find(|it| !own[it].is_null()));
        let rival = if own[key].is_null() { *rivals.collect::<Option<Vec<_>>>()?.first()? } else { key };
        Some(format!("{key} on the pod template is not read, since the workload has {rival}"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn on_workload(key: &str) -> Option<String> {
        fault(&AnnotationNames::default(), Place::Workload, key)
    }

    #[test]
    fn a_slip_is_traced_to_the_annotation_that_was_meant() {
        for (written, meant) in [
            ("reloader.stakater.com/atuo", "reloader.stakater.com/auto"),
            ("reloader.stakter.com/auto", "reloader.stakater.com/auto"),
            ("reloader.stakater.com/Auto", "reloader.stakater.com/auto"),
            ("reloader.rs/auto", "reloader.stakater.com/auto"),
            ("secrets.reloader.stakater.com/reload", "secret.reloader.stakater.com/reload"),
            ("reloader.stakater.com/pause-period", "deployment.reloader.stakater.com/pause-period"),
            ("reloader.stakater.com/hold", "reloader.rs/hold"),
        ] {
            assert_eq!(on_workload(written).unwrap(), format!("is unknown to the operator; did you mean {meant}?"));
        }
        assert_eq!(on_workload("reloader.rs/something-else-entirely").unwrap(), "is unknown to the operator");
    }

    #[test]
    fn right_annotations_and_other_tools_are_left_in_peace() {
        let names = AnnotationNames::default();
        let others =
            ["forecastle.stakater.com/expose", "example.com/auto", annotation::LAST_RELOADED_FROM, &names.paused_at];
        for key in names.on_workloads().chain(others) {
            assert_eq!(on_workload(key), None, "{key}");
        }
        assert_eq!(fault(&names, Place::Namespace, annotation::HOLD), None);
    }

    #[test]
    fn a_default_name_is_useless_once_the_install_has_renamed_it() {
        let names = AnnotationNames { secret: "example.com/secrets".to_owned(), ..AnnotationNames::default() };
        let fault = fault(&names, Place::Workload, "secret.reloader.stakater.com/reload");
        assert_eq!(fault.unwrap(), "has no effect; this install reads example.com/secrets in its place");
    }

    #[test]
    fn an_opt_in_on_the_pod_template_is_reported_only_if_no_kind_of_source_reads_it() {
        let count = |own: &str, in_template: &str| {
            let template = json!({ "metadata": { "annotations": { in_template: "true" } } });
            of_workload(&Subject::sample(
                OperatorConfig::default(),
                json!({ own: "false" }),
                json!({ "template": template }),
            ))
            .len()
        };
        assert_eq!(count("reloader.stakater.com/auto", "secret.reloader.stakater.com/auto"), 1);
        assert_eq!(count("reloader.rs/hold", "reloader.rs/hold"), 1);
        assert_eq!(count("secret.reloader.stakater.com/auto", "reloader.stakater.com/auto"), 0);
        assert_eq!(count("reloader.stakater.com/auto", "reloader.rs/hold"), 0);
    }
}
