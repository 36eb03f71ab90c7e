//! ConfigMaps and Secrets, and every edit that was made to them.

use std::rc::Rc;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use reloader_api::SourceKind;
use serde_json::{Map, Value, json};

use super::{Cluster, NAMESPACE, Object, Verb, Version, whole_seconds};
use crate::history::Watch;

pub const SOURCES: [(SourceKind, &str); 3] =
    [(SourceKind::ConfigMap, "config"), (SourceKind::Secret, "secret"), (SourceKind::ConfigMap, "flags")];

pub const KEYS: [&str; 2] = ["a", "b"];

/// The value of each key, 0 for none; `None` while the source does not exist.
pub type Content = Option<[u8; KEYS.len()]>;

/// A pod that reads this value crashes.
pub const BAD: u8 = 9;

#[derive(Clone, Copy, Debug)]
pub struct Edit {
    pub version: Version,
    pub at: Timestamp,
    pub before: Content,
    pub after: Content,
}

impl Edit {
    /// Whether managedFields show when it was made. They do not for the removal of a key.
    pub fn is_dated(&self) -> bool {
        let before = self.before.unwrap_or_default();
        self.after.is_some_and(|after| (0..KEYS.len()).any(|key| after[key] != before[key] && after[key] != 0))
    }

    pub fn creates_or_deletes(&self) -> bool {
        self.before.is_none() || self.after.is_none()
    }

    pub fn changes(&self, key: usize) -> bool {
        self.before.map(|values| values[key]) != self.after.map(|values| values[key])
    }
}

/// Everything under one source's name.
#[derive(Default)]
pub struct Source {
    pub content: Content,
    pub edits: Vec<Edit>,
    /// It has the `ignore` annotation.
    pub ignored: bool,
    /// The version at which it last lost that annotation.
    pub unignored_at: Version,
    pub(super) stored: Option<Rc<StoredSource>>,
    /// The time in the managedFields entry that owns the data.
    written: Timestamp,
}

/// One version of a source.
pub struct StoredSource {
    pub kind: SourceKind,
    pub version: Version,
    pub json: Value,
}

impl Source {
    pub fn content_at(&self, version: Version) -> Content {
        self.edits.iter().rfind(|edit| edit.version <= version)?.after
    }

    /// The edits later than `after`, up to and including `until`.
    pub fn edits_between(&self, after: Version, until: Version) -> &[Edit] {
        let start = self.edits.partition_point(|edit| edit.version <= after);
        let end = self.edits.partition_point(|edit| edit.version <= until);
        &self.edits[start..end.max(start)]
    }

    pub fn last_edit(&self) -> &Edit {
        self.edits.last().unwrap()
    }
}

impl Watch {
    pub fn of(source: usize) -> Self {
        if SOURCES[source].0 == SourceKind::Secret { Self::Secrets } else { Self::ConfigMaps }
    }
}

impl Cluster {
    pub(super) fn set_content(&mut self, number: usize, content: Content) {
        let ignored = self.sources[number].ignored && content.is_some();
        self.set_source(number, content, ignored);
    }

    /// Sets the data and the `ignore` annotation in one write.
    pub(super) fn set_source(&mut self, number: usize, content: Content, ignored: bool) {
        let source = &mut self.sources[number];
        if content == source.content && ignored == source.ignored {
            return;
        }
        let edit = Edit { version: self.version + 1, at: self.now, before: source.content, after: content };
        if edit.is_dated() || edit.before.is_none() {
            source.written = whole_seconds(self.now);
        }
        if edit.before != edit.after {
            source.edits.push(edit);
        }
        if source.ignored && !ignored {
            source.unignored_at = edit.version;
        }
        source.content = content;
        source.ignored = ignored;
        self.write_source(number);
    }

    /// Gives the source a new resourceVersion.
    pub(super) fn write_source(&mut self, number: usize) {
        let version = self.next_version();
        let (kind, name) = SOURCES[number];
        let source = &mut self.sources[number];
        let (verb, mut json) = match (source.stored.take(), source.content) {
            (None, None) => return,
            (Some(old), None) => (Verb::Deleted, old.json.clone()),
            (Some(old), Some(_)) => (Verb::Modified, old.json.clone()),
            (None, Some(_)) => {
                let uid = format!("source-{version}");
                let created = whole_seconds(self.now);
                let metadata =
                    json!({ "namespace": NAMESPACE, "name": name, "uid": uid, "creationTimestamp": created });
                (Verb::Added, json!({ "metadata": metadata }))
            }
        };
        json["metadata"]["resourceVersion"] = version.to_string().into();
        if let Some(values) = source.content {
            json["data"] = data(kind, values);
            json["metadata"]["annotations"] =
                if source.ignored { json!({ "reloader.stakater.com/ignore": "true" }) } else { json!({}) };
            json["metadata"]["managedFields"] =
                json!([{ "manager": "editor", "time": source.written, "fieldsV1": { "f:data": {} } }]);
        }
        let stored = Rc::new(StoredSource { kind, version, json });
        if verb != Verb::Deleted {
            source.stored = Some(stored.clone());
        }
        self.announce(Watch::of(number), verb, Object::Source(stored));
    }
}

fn data(kind: SourceKind, values: [u8; KEYS.len()]) -> Value {
    let mut data = Map::new();
    for (key, value) in KEYS.into_iter().zip(values).filter(|(_, value)| *value != 0) {
        let text = value.to_string();
        let text = if kind == SourceKind::Secret { BASE64_STANDARD.encode(text) } else { text };
        data.insert(key.to_owned(), text.into());
    }
    data.into()
}
