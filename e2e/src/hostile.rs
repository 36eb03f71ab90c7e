//! Objects that the API server accepts from any tenant, and that are costly or awkward to read.

use serde_json::{Map, Value, json};

use crate::manifest::{Manifest, ObjectRef, object};

/// The key that `serde_json::Value` does not take literally.
pub const RAW_VALUE_KEY: &str = "$serde_json::private::RawValue";

/// Mounts a CSI volume whose only attribute is [`RAW_VALUE_KEY`].
pub fn with_raw_value_key(workload: Manifest) -> Manifest {
    workload.mount(json!({"csi": {"driver": "example.com", "volumeAttributes": {RAW_VALUE_KEY: "x"}}}))
}

/// Adds a window whose list of minutes is empty, so that a search for its next opening finds none.
pub fn with_window_that_never_opens(workload: Manifest) -> Manifest {
    workload.annotation("reloader.rs/window", ", * * * *")
}

/// Adds a `reload` list that is within the limits on length and number, and slow to compile: each entry folds the
/// case of all of Unicode 145 times.
pub fn with_costly_patterns(workload: Manifest) -> Manifest {
    let entry = format!("(?i){}", r"\p{Any}".repeat(145));
    let entries: Vec<_> = (0..50).map(|number| format!("{entry}{number}")).collect();
    workload.annotation("configmap.reloader.stakater.com/reload", &entries.join(","))
}

/// Adds a megabyte of references to ConfigMaps that do not exist.
pub fn with_a_megabyte_of_references(workload: Manifest) -> Manifest {
    (0..5000).fold(workload, |workload, number| workload.env_from(&ObjectRef::config_map(&format!("{number:x>200}"))))
}

/// A ConfigMap with the empty keys `k0`, `k1` and so on.
pub fn config_map_of_empty_keys(name: &str, count: usize) -> Manifest {
    let data: Map<_, _> = (0..count).map(|number| (format!("k{number}"), Value::from(""))).collect();
    object("v1", "ConfigMap", name).merge(json!({"data": data}))
}
