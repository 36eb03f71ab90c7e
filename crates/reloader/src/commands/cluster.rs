//! Reading the cluster with the user's own rights.

use std::{cell::RefCell, collections::HashMap};

use reloader_core::{
    json::Raw,
    object::DecodeError,
    state::{Key, State},
};
use serde_json::Value;

use super::install::{InstallName, Installs};
use crate::{
    api::{Api, ApiError, Collection, Failure, Verb},
    retry::Retry,
};

pub struct Cluster {
    pub api: Api,
    /// The namespace that the user means.
    pub namespace: String,
    /// The value of `--install`.
    pub install: Option<InstallName>,
    pub installs: Installs,
    namespaces: RefCell<HashMap<String, Option<Value>>>,
}

/// A failed request, in words that name the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{words}")]
pub struct Trouble {
    words: String,
    error: Box<ApiError>,
}

impl Trouble {
    pub fn code(&self) -> Option<u16> {
        self.error.code()
    }

    /// The same, with why the request was needed.
    pub fn because(self, purpose: &str) -> Self {
        Self { words: format!("{}, {purpose}", self.words), ..self }
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_transient(&self) -> bool {
        self.error.is_transient()
    }
}

/// `Ok(None)` where the user lacks the right.
pub fn if_allowed<T>(result: Result<T, Trouble>) -> Result<Option<T>, Trouble> {
    match result {
        Err(trouble) if trouble.is_forbidden() => Ok(None),
        result => result.map(Some),
    }
}

/// Keeps the whole of an object.
pub fn whole(json: &[u8]) -> Result<Value, DecodeError> {
    Ok(Raw::parse(json)?.to_value())
}

/// The collection in one namespace, or with `None` in all.
pub fn scoped(collection: Collection, namespace: Option<&str>) -> Collection {
    namespace.into_iter().fold(collection, Collection::within)
}

impl Cluster {
    pub fn new(api: Api, namespace: String, install: Option<InstallName>) -> Self {
        Self { api, namespace, install, installs: Installs::default(), namespaces: RefCell::default() }
    }

    pub fn trouble(&self, error: ApiError) -> Trouble {
        let server = self.api.server();
        let words = match &error.failure {
            failure @ (Failure::Timeout | Failure::Transport(_)) => {
                format!("cannot reach the API server at {server}: {failure}")
            }
            Failure::Status { code: 401, .. } => format!("the API server at {server} rejects your credentials"),
            // Any other 403 comes from admission, whose own words say more.
            Failure::Status { code: 403, message, .. }
                if message.contains(" cannot ") && message.contains(" resource ") || message == "403 Forbidden" =>
            {
                format!("you may not {} {}", error.verb, error.what)
            }
            _ => error.to_string(),
        };
        Trouble { words, error: Box::new(error) }
    }

    /// What `project` makes of the object of this name, if there is one.
    pub async fn get<T>(
        &self,
        collection: &Collection,
        name: &str,
        project: impl Fn(&[u8]) -> Result<T, DecodeError>,
    ) -> Result<Option<T>, Trouble> {
        let body = self.api.get(collection, name).await.map_err(|error| self.trouble(error))?;
        let projected = body.map(|body| project(&body)).transpose();
        projected.map_err(|error| self.trouble(self.api.undecodable(Verb::Get, collection, error)))
    }

    /// What `project` makes of each object. A kind that is not served has none.
    pub async fn list<T>(
        &self,
        collection: &Collection,
        project: impl Fn(&[u8]) -> Result<T, DecodeError>,
    ) -> Result<Vec<T>, Trouble> {
        match self.api.list(collection, project).await {
            Err(error) if error.code() == Some(404) => Ok(Vec::new()),
            result => result.map(|listing| listing.items).map_err(|error| self.trouble(error)),
        }
    }

    pub async fn state(&self, key: &Key) -> Result<Option<State>, Trouble> {
        self.get(&Collection::states().within(&key.namespace), &key.name, State::parse).await
    }

    /// The states in one namespace, or with `None` in all.
    pub async fn states(&self, namespace: Option<&str>) -> Result<Vec<State>, Trouble> {
        self.list(&scoped(Collection::states(), namespace), State::parse).await
    }

    /// The metadata of a Namespace, if the user may read it.
    pub async fn namespace_metadata(&self, name: &str) -> Result<Option<Value>, Trouble> {
        if let Some(known) = self.namespaces.borrow().get(name) {
            return Ok(known.clone());
        }
        let namespace = if_allowed(self.get(&Collection::namespaces(), name, whole).await)?.flatten();
        let metadata = namespace.map(|mut namespace| namespace["metadata"].take());
        self.namespaces.borrow_mut().insert(name.to_owned(), metadata.clone());
        Ok(metadata)
    }
}
