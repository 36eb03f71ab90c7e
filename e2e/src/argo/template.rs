//! The form that a pod template has after a trip through Argo's Go types.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// Fields that are pointers or structs in Go, and so are written even when they hold nothing.
const KEPT: [&str; 7] = [
    "resources",
    "securityContext",
    "emptyDir",
    "automountServiceAccountToken",
    "allowPrivilegeEscalation",
    "optional",
    "runAsUser",
];

const BINARY_UNITS: [&str; 4] = ["Ki", "Mi", "Gi", "Ti"];

/// Drops zero values, gives each container `resources`, and spells its quantities canonically.
pub fn rewrite(template: &mut Value) {
    omit_zero_values(template, &KEPT);
    for list in ["/spec/containers", "/spec/initContainers"] {
        for container in template.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if container["resources"].is_null() {
                container["resources"] = json!({});
            }
            for bounds in ["/resources/limits", "/resources/requests"] {
                for (_, quantity) in container.pointer_mut(bounds).and_then(Value::as_object_mut).into_iter().flatten()
                {
                    *quantity = canonical(quantity).into();
                }
            }
        }
    }
}

/// Of a rewritten template, so that both spellings are one revision.
pub fn hash(template: &Value) -> String {
    hex::encode(&Sha256::digest(template.to_string())[..5])
}

/// Go's `omitempty`, for every field but those in `kept`.
pub fn omit_zero_values(value: &mut Value, kept: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| omit_zero_values(item, kept)),
        Value::Object(fields) => fields.retain(|name, field| {
            omit_zero_values(field, kept);
            let zero = [json!(""), json!(0), json!(false), json!([]), json!({})].contains(field);
            !field.is_null() && (!zero || kept.contains(&name.as_str()))
        }),
        _ => {}
    }
}

/// `1` becomes `"1"`, `"0.5"` becomes `"500m"`, and `"1024Mi"` becomes `"1Gi"`.
fn canonical(quantity: &Value) -> String {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    if let Ok(number) = text.parse::<f64>() {
        return if number.fract() == 0.0 { number.to_string() } else { format!("{}m", (number * 1000.0).round()) };
    }
    for units in BINARY_UNITS.windows(2) {
        if let Some(Ok(count)) = text.strip_suffix(units[0]).map(str::parse::<u64>)
            && count % 1024 == 0
        {
            return canonical(&format!("{}{}", count / 1024, units[1]).into());
        }
    }
    text
}
