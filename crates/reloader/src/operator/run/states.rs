//! Writing the state. Each write is conditional on the version that the decision rested on.

use reloader_api::ReloadStateStatus;
use reloader_core::{
    index::{Object, Resource},
    marker,
    object::{DecodeError, Meta},
    step::Ownership,
};
use serde_json::{Value, json};

use super::{Effect, Run, Stop};
use crate::{
    api::{ApiError, Collection, Patch, Verb},
    retry::Retry,
};

/// The deletion of the workload does not wait for its state.
fn owner_references(Ownership { owner, owner_uid, .. }: &Ownership) -> Value {
    json!([{
        "apiVersion": owner.api_version,
        "kind": owner.kind,
        "name": owner.name,
        "uid": owner_uid,
        "controller": true,
    }])
}

impl Run<'_> {
    pub(super) fn states(&self) -> Collection {
        Collection::states().within(&self.snapshot.key.namespace)
    }

    fn manifest(&self) -> Value {
        json!({ "apiVersion": self.states().api_version, "kind": "ReloadState", "metadata": { "name": self.snapshot.key.name } })
    }

    /// The state that is about to be written.
    fn writable(&self) -> Result<&Meta, Stop> {
        self.may_write()?;
        self.snapshot.state.as_ref().map(|state| &state.meta).ok_or(Stop::Futile)
    }

    pub(super) async fn create_state(&mut self, ownership: Ownership) -> Result<Effect, Stop> {
        let mut state = self.manifest();
        state["metadata"]["ownerReferences"] = owner_references(&ownership);
        state["spec"] = json!(ownership.spec);
        self.may_write()?;
        let reply = self.operator.api.create(&self.states(), &state).await;
        if self.written(reply).await? == Effect::Undone {
            return Ok(Effect::Undone);
        }
        // Once cleared, managedFields stay off. Nobody applies a state, and keeping them slows every write of it.
        self.patch_state([("/metadata/managedFields", json!([{}]))]).await
    }

    pub(super) async fn write_spec(&mut self, ownership: Ownership) -> Result<Effect, Stop> {
        self.patch_state([
            ("/spec", json!(ownership.spec)),
            ("/metadata/ownerReferences", owner_references(&ownership)),
        ])
        .await
    }

    async fn patch_state<const N: usize>(&mut self, fields: [(&str, Value); N]) -> Result<Effect, Stop> {
        let meta = self.writable()?;
        let patch = fields.map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
        let patch = marker::conditional(meta, patch);
        let reply = self.operator.api.patch(&self.states(), &meta.name, Patch::Json, &patch).await;
        self.written(reply).await
    }

    pub(super) async fn write_status(&mut self, status: &ReloadStateStatus) -> Result<Effect, Stop> {
        let (meta, mut state) = (self.writable()?, self.manifest());
        state["metadata"]["uid"] = json!(meta.uid);
        state["metadata"]["resourceVersion"] = json!(meta.version.to_string());
        state["spec"] = json!(self.snapshot.spec());
        state["status"] = json!(status);
        let reply = self.operator.api.update_status(&self.states(), &meta.name, &state).await;
        match self.written(reply).await {
            // Only the reply was lost, and nobody else will send the notices.
            Err(Stop::Request(_)) if self.snapshot.status() == Some(status) => Ok(Effect::Done),
            // A schema that is older than the operator drops fields, and the write would be repeated at once.
            Ok(Effect::Done) if self.snapshot.status() != Some(status) => {
                let error = DecodeError::new("the status was not stored whole; apply what `reloader crd` prints");
                Err(self.operator.api.undecodable(Verb::Update, &self.states(), error).into())
            }
            result => result,
        }
    }

    pub(super) async fn delete_state(&mut self) -> Result<Effect, Stop> {
        let meta = self.writable()?;
        let preconditions = json!({ "uid": meta.uid, "resourceVersion": meta.version.to_string() });
        if let Err(error) = self.operator.api.delete(&self.states(), &meta.name, preconditions).await {
            return self.unwritten(error).await;
        }
        if let Some(gone) = self.snapshot.state.clone() {
            self.operator.index(|index| index.retract(&Object::State(gone)));
        }
        self.snapshot.learn_state(None);
        Ok(Effect::Done)
    }

    async fn written(&mut self, reply: Result<Vec<u8>, ApiError>) -> Result<Effect, Stop> {
        match reply.and_then(|body| self.project(&Resource::States, &self.states(), &body)) {
            Ok(object) => {
                if let Object::State(state) = &object {
                    state.schema_revision.into_iter().for_each(|it| self.operator.note_schema_revision(it));
                    self.snapshot.learn_state(Some(state.clone()));
                }
                self.operator.index(|index| index.offer(object));
                Ok(Effect::Done)
            }
            Err(error) => self.unwritten(error).await,
        }
    }

    async fn unwritten(&mut self, error: ApiError) -> Result<Effect, Stop> {
        if error.has_cause("NamespaceTerminating") {
            return Err(Stop::Futile);
        }
        let version = |run: &Self| run.snapshot.state.as_ref().map(|state| state.meta.version);
        if matches!(error.code(), Some(404 | 409 | 422)) {
            let before = version(self);
            self.read_state().await?;
            if version(self) != before {
                return Ok(Effect::Undone);
            }
        } else if error.is_transient() && !error.is_throttled() {
            self.memory.uncertain = true;
            self.read_state().await.ok();
        }
        Err(error.into())
    }
}
