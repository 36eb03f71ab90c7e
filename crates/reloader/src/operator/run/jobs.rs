//! Creating and deleting Jobs.

use reloader_core::{
    index::{Object, Resource},
    job::{self, Manifest},
    json::Raw,
    object::{DecodeError, Meta},
    workload::Workload,
};
use serde_json::{Value, json};

use super::{Run, Stop};
use crate::api::{ApiError, Collection, Failure, Verb};

fn unless_it_exists(result: Result<Vec<u8>, ApiError>) -> Result<(), Stop> {
    match result {
        Err(error) if !error.has_cause("AlreadyExists") => Err(error.into()),
        _ => Ok(()),
    }
}

impl Run<'_> {
    pub(super) async fn run_job(&self, cron_job: &Workload, name: &str) -> Result<(), Stop> {
        let job = self.decoded(job::run(&self.whole(cron_job).await?, name))?;
        self.may_write()?;
        unless_it_exists(self.operator.api.create(&self.jobs(), &self.body(&job)?).await)
    }

    pub(super) async fn create_stand_in(&self, job: &Workload) -> Result<(), Stop> {
        let key = self.operator.index(|index| index.digest_key());
        let stand_in = self.decoded(job::stand_in(&self.whole(job).await?, key.as_deref()))?;
        // A Job that admission would not let back in must not be deleted. The name is checked last.
        let restored = self.decoded(job::restored(&stand_in))?;
        unless_it_exists(self.operator.api.create_dry(&self.jobs(), &self.body(&restored)?).await)?;
        if let Object::Workload(created) = self.create_job(job, &stand_in).await? {
            self.operator.index(|index| index.created_stand_in(created));
        }
        Ok(())
    }

    pub(super) async fn restore_job(&self, stand_in: &Workload) -> Result<(), Stop> {
        let job = self.decoded(job::restored(&self.whole(stand_in).await?))?;
        let created = self.create_job(stand_in, &job).await?;
        self.operator.index(|index| index.offer(created));
        Ok(())
    }

    /// Conditional on the version too: an opt-out ends the replacement, and the stand-in may have gone with it.
    pub(super) async fn delete_job(&self, job: &Meta) -> Result<(), Stop> {
        self.delete(job, json!({ "uid": job.uid, "resourceVersion": job.version.to_string() })).await
    }

    pub(super) async fn delete_stand_in(&self, stand_in: &Meta) -> Result<(), Stop> {
        self.delete(stand_in, json!({ "uid": stand_in.uid })).await
    }

    async fn delete(&self, job: &Meta, preconditions: Value) -> Result<(), Stop> {
        self.may_write()?;
        Ok(self.operator.api.delete(&self.jobs(), &job.name, preconditions).await?)
    }

    fn jobs(&self) -> Collection {
        Collection::new("batch/v1", "jobs").within(&self.snapshot.key.namespace)
    }

    /// `like` is any Job, and gives the kind.
    async fn create_job(&self, like: &Workload, job: &Manifest) -> Result<Object, Stop> {
        self.may_write()?;
        let body = self.operator.api.create(&self.jobs(), &self.body(job)?).await?;
        Ok(self.project(&Resource::Workloads(like.kind.clone()), &self.jobs(), &body)?)
    }

    fn body<'a>(&self, job: &'a Manifest) -> Result<Raw<'a>, ApiError> {
        self.decoded(Raw::parse(job).map_err(DecodeError::from))
    }

    fn decoded<T>(&self, result: Result<T, DecodeError>) -> Result<T, ApiError> {
        result.map_err(|error| self.operator.api.undecodable(Verb::Get, &self.jobs(), error))
    }

    /// The whole of a workload, which the index does not hold.
    async fn whole(&self, workload: &Workload) -> Result<Vec<u8>, Stop> {
        let workloads = self.workloads().ok_or(Stop::Futile)?;
        if let Some(body) = self.operator.api.get(&workloads, &workload.meta.name).await?
            && self.decoded(Meta::parse(&body))?.uid == workload.meta.uid
        {
            return Ok(body);
        }
        Err(ApiError::new(Verb::Get, &workloads, Failure::status(404, &[], None)).into())
    }
}
