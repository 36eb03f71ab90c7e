//! How a workload is to be reloaded.

/// What a reload does to a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// A marker is written into it.
    Marker,
    /// Its stale pods are evicted one at a time.
    Evict,
    /// A Job is created from the CronJob.
    RunJob,
    /// The Job is deleted and created again.
    ReplaceJob,
    /// A webhook is called.
    Webhook,
    /// Nothing: the change is only reported.
    Notify,
}

impl Method {
    /// Whether it replaces running pods, so that somebody else's rollout can do the same.
    pub fn replaces_pods(self) -> bool {
        match self {
            Self::Marker | Self::Evict => true,
            Self::RunJob | Self::ReplaceJob | Self::Webhook | Self::Notify => false,
        }
    }
}

/// Where a marker goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkerPlace {
    /// An environment variable of a container.
    EnvVar,
    /// An annotation of the pod template.
    Annotation,
    /// `spec.restartAt` of an Argo Rollout.
    RestartAt,
}

/// What a reload writes into a workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    /// Where it goes.
    pub place: MarkerPlace,
    /// The name of the variable, annotation or field.
    pub name: String,
    /// Its value.
    pub value: String,
    /// The container that gets the variable.
    pub container: Option<String>,
    /// The value that it replaces.
    pub previous: Option<String>,
}
