//! The operator's patches: the part of JSON Patch that it uses, and the admission webhooks that change them.

use std::rc::Rc;

use serde_json::{Value, json};

use super::Cluster;
use crate::{
    history::Mutation,
    objects::{
        OPERATOR,
        workload::{marker_names, template_mut},
    },
};

impl Cluster {
    /// `None` if the UID or the resourceVersion, which the first two operations set, is not the stored one.
    pub fn patch(&mut self, number: usize, operations: &Value) -> Option<()> {
        let old = self.apps[number].live.clone()?;
        let (conditions, changes) = operations.as_array().unwrap().split_at(2);
        let mut new = old.json.clone();
        apply(&mut new, conditions);
        if new != old.json {
            return None;
        }
        apply(&mut new, changes);
        let template = template_mut(self.kind, &mut new);
        Rc::make_mut(self.apps[number].live.as_mut()?).markers.extend(marker_names(template));
        if let Some(mutation) = self.apps[number].mutation
            && template != old.template()
        {
            mutate(template, mutation, &self.version.to_string());
        }
        self.update(number, OPERATOR, |object| *object = new);
        Some(())
    }
}

fn mutate(template: &mut Value, mutation: Mutation, stamp: &str) {
    let container = template["spec"]["containers"][0].as_object_mut().unwrap();
    match mutation {
        Mutation::RenameVariables => {
            for variable in container.get_mut("env").and_then(Value::as_array_mut).into_iter().flatten() {
                let name = variable["name"].as_str().unwrap();
                if !name.starts_with("APP_") {
                    variable["name"] = format!("APP_{name}").into();
                }
            }
        }
        Mutation::StripAndStamp => {
            container.remove("env");
            template["metadata"] = json!({ "annotations": { "example.com/admitted": stamp } });
        }
    }
}

/// Where the API server would answer 422, this panics.
fn apply(object: &mut Value, operations: &[Value]) {
    for operation in operations {
        let (op, path) = (operation["op"].as_str().unwrap(), operation["path"].as_str().unwrap());
        let (parent, last) = path.rsplit_once('/').unwrap();
        let (last, value) = (last.replace("~1", "/").replace("~0", "~"), operation["value"].clone());
        match (op, object.pointer_mut(parent)) {
            ("add", Some(Value::Object(map))) => drop(map.insert(last, value)),
            ("add", Some(Value::Array(list))) if last == "-" => list.push(value),
            ("replace", Some(Value::Array(list))) => list[last.parse::<usize>().unwrap()] = value,
            ("remove", Some(Value::Object(map))) if map.contains_key(&last) => drop(map.remove(&last)),
            ("remove", Some(Value::Array(list))) => drop(list.remove(last.parse().unwrap())),
            _ => panic!("cannot apply {operation}"),
        }
    }
}
