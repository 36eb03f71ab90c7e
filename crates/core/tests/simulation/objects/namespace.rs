//! One version of a Namespace.

use serde_json::{Map, Value, json};

use crate::{
    annotations::{Annotation, CAP_1, ENFORCE, STAGE_1},
    clock::Version,
};

#[derive(Clone)]
pub struct Namespace {
    pub name: String,
    pub version: Version,
    pub annotations: Vec<Annotation>,
}

impl Namespace {
    pub fn annotation(&self, name: &str) -> Option<&'static str> {
        self.annotations.iter().find(|annotation| annotation.name == name).map(|annotation| annotation.value)
    }

    /// Whether its workloads cannot override the setting with this annotation name.
    pub fn enforces(&self, name: &str) -> bool {
        let mut enforced = self.annotation(ENFORCE.name).into_iter().flat_map(|list| list.split(", "));
        enforced.any(|setting| name.strip_prefix("reloader.rs/") == Some(setting))
    }

    pub fn stage(&self) -> Option<i64> {
        self.annotation(STAGE_1.name).map(|stage| stage.parse().unwrap())
    }

    pub fn cap(&self) -> Option<usize> {
        self.annotation(CAP_1.name).map(|cap| cap.parse().unwrap())
    }

    pub fn json(&self) -> Value {
        let annotations: Map<_, _> = self.annotations.iter().map(|it| (it.name.to_owned(), it.value.into())).collect();
        json!({ "metadata": {
            "name": self.name,
            "uid": self.name,
            "resourceVersion": self.version.to_string(),
            "annotations": annotations,
        }})
    }
}
