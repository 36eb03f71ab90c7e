//! Writing ConfigMaps and Secrets. A source's number counts on through the namespaces.

use std::rc::Rc;

use base64::{Engine, prelude::BASE64_STANDARD};
use reloader_api::SourceKind;
use serde_json::{Map, Value, json};

use super::Cluster;
use crate::{
    clock::whole_seconds,
    history::Watch,
    objects::{Content, Edit, KEYS, Object, SOURCES, StoredSource, Verb},
};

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
        let (kind, name) = SOURCES[number % SOURCES.len()];
        let namespace = &self.namespaces[number / SOURCES.len()][0].name;
        let source = &mut self.sources[number];
        let (verb, mut json) = match (source.stored.take(), source.content) {
            (None, None) => return,
            (Some(old), None) => (Verb::Deleted, old.json.clone()),
            (Some(old), Some(_)) => (Verb::Modified, old.json.clone()),
            (None, Some(_)) => {
                let uid = format!("source-{version}");
                let created = whole_seconds(self.now);
                let metadata =
                    json!({ "namespace": namespace, "name": name, "uid": uid, "creationTimestamp": created });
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
        self.announce(Watch::of(number % SOURCES.len()), verb, Object::Source(stored));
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
