//! Reading from the API server what the cache may be behind on.

use reloader_core::{
    index::{Object, Resource},
    job,
    kind::Family,
};

use super::Run;
use crate::api::{ApiError, Collection};

impl Run<'_> {
    /// Reads an object into the index. `known` is what the case has in its place.
    async fn refresh(
        &self,
        resource: &Resource,
        collection: &Collection,
        name: &str,
        known: Option<Object>,
    ) -> Result<Option<Object>, ApiError> {
        let body = self.operator.api.get(collection, name).await?;
        let found = body.map(|body| self.project(resource, collection, &body)).transpose()?;
        self.operator.index(|index| match (&found, known) {
            (Some(found), _) => index.offer(found.clone()),
            (None, Some(gone)) => index.retract(&gone),
            (None, None) => {}
        });
        Ok(found)
    }

    pub(super) async fn read_state(&mut self) -> Result<(), ApiError> {
        let known = self.snapshot.state.clone().map(Object::State);
        let found = self.refresh(&Resource::States, &self.states(), &self.snapshot.key.name, known).await?;
        self.snapshot.learn_state(if let Some(Object::State(state)) = found { Some(state) } else { None });
        self.memory.uncertain = false;
        Ok(())
    }

    pub(super) async fn read_workload(&mut self) -> Result<(), ApiError> {
        let (subject, namespace) = (&self.snapshot.subject, &self.snapshot.key.namespace);
        if let Some(((kind, name), workloads)) = self.snapshot.target().zip(self.workloads()) {
            let resource = Resource::Workloads(kind.clone());
            self.refresh(&resource, &workloads, name, subject.workload.clone().map(Object::Workload)).await?;
            if kind.family == Family::Job {
                let stand_in = subject.stand_in.clone().map(Object::Workload);
                self.refresh(&resource, &workloads, &job::stand_in_name(name), stand_in).await?;
            }
        }
        if !self.operator.operator_config().scope.namespace_selector.is_empty() {
            self.refresh(&Resource::Namespaces, &Collection::namespaces(), namespace, None).await?;
        }
        self.learn_workload();
        Ok(())
    }

    pub(super) fn learn_workload(&mut self) {
        let newer = self.operator.index(|index| index.snapshot(&self.snapshot.key));
        self.snapshot.learn_workload(newer);
    }

    /// The workloads of the case's kind in its namespace.
    pub(super) fn workloads(&self) -> Option<Collection> {
        Some(self.operator.workloads(self.snapshot.target()?.0)?.within(&self.snapshot.key.namespace))
    }
}
