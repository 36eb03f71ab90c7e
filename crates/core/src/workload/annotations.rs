//! Picking the annotations that the operator reads.

use crate::{json::Raw, limits::Budget, rules::AnnotationNames, text::truncate};

/// Names and values.
pub type Annotations = Vec<(String, String)>;

/// Enough of a value to tell whether it opts the workload in, or how long a pause is.
const MAX_START_BYTES: usize = 64;

fn each_relevant(annotations: Raw, names: &AnnotationNames, mut visit: impl FnMut(&str, &str)) {
    annotations.each_field(|name, value| {
        if names.on_workloads().any(|known| known == name)
            && let Some(value) = value.text()
        {
            visit(&name, &value);
        }
    });
}

pub(super) fn read(annotations: Raw, names: &AnnotationNames, budget: &mut Budget) -> Annotations {
    let mut kept = Vec::new();
    each_relevant(annotations, names, |name, value| {
        if budget.spend(value) {
            kept.push((name.to_owned(), value.to_owned()));
        }
    });
    kept
}

/// For a workload that is set aside: the start of each annotation, its own first and then its pod template's.
pub(super) fn read_starts(own: Raw, template: Raw, names: &AnnotationNames) -> Annotations {
    let mut kept = Vec::new();
    for annotations in [own, template.field("metadata").field("annotations")] {
        each_relevant(annotations, names, |name, value| {
            kept.push((name.to_owned(), truncate(value, MAX_START_BYTES).to_owned()));
        });
    }
    kept
}
