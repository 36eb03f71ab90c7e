//! Writing Namespaces.

use std::rc::Rc;

use super::Cluster;
use crate::{
    annotations::Annotation,
    history::Watch,
    objects::{Namespace, Object, Verb, Workload},
};

impl Cluster {
    pub(super) fn add_namespace(&mut self, annotations: &[Annotation]) {
        let name = format!("space-{}", self.namespaces.len());
        let namespace = Namespace { name, version: self.next_version(), annotations: annotations.to_vec() };
        self.namespaces.push(vec![Rc::new(namespace)]);
    }

    /// Sets the annotation, or removes it if it has this value.
    pub(super) fn annotate_namespace(&mut self, number: usize, annotation: Annotation) {
        let mut namespace = Namespace::clone(self.namespace(number));
        let had_it = namespace.annotations.contains(&annotation);
        namespace.annotations.retain(|other| other.name != annotation.name);
        if !had_it {
            namespace.annotations.push(annotation);
        }
        namespace.version = self.next_version();
        let namespace = Rc::new(namespace);
        self.namespaces[number].push(namespace.clone());

        for app in self.apps.iter_mut().filter(|app| app.shape.namespace == number) {
            let Some(live) = &mut app.live else { continue };
            Rc::make_mut(live).namespace = namespace.clone();
            app.versions.push(Rc::new(Workload { version: namespace.version, ..Workload::clone(live) }));
        }
        self.announce(Watch::Namespaces, Verb::Modified, Object::Namespace(namespace));
    }
}
