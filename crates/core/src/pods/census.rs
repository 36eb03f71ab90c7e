//! Sorting a workload's pods into those that started before a change and those that started after it.

use jiff::{SignedDuration, Timestamp};

use super::{Pod, Pods, Trouble};
use crate::{duration::after, model::Cutoff};

/// How far the operator's clock and its watches may be from the API server's clock.
const SKEW: SignedDuration = SignedDuration::from_secs(5);

/// A kubelet whose cache is slow reports a config error that it mends by itself.
const START_GRACE: SignedDuration = SignedDuration::from_secs(10);

/// How much longer than its last run a container that has crashed must stay up to count as running. Without a
/// readiness probe it is ready between one crash and the next.
const STEADY: SignedDuration = SignedDuration::from_secs(10);

/// How much of the last run counts for that.
const MAX_RUN: SignedDuration = SignedDuration::from_mins(2);

/// How many pods a message names.
const MAX_NAMED: usize = 3;

/// Whether a pod has the content of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Age {
    Stale,
    Fresh,
}

/// `None` if the pod was created in the second of the change, and no version shows which came first.
pub(crate) fn age(pod: &Pod, cutoff: Cutoff) -> Option<Age> {
    let distance = pod.meta.created.duration_since(cutoff.at);
    // Versions of different resources can be compared only if they share an etcd, so times settle what they can.
    if let Some(version) = cutoff.version
        && distance.abs() <= SKEW
    {
        if pod.meta.version <= version {
            return Some(Age::Stale);
        }
        if pod.absent_at >= Some(version) {
            return Some(Age::Fresh);
        }
    }
    match distance.signum() {
        0 => None,
        1 => Some(Age::Fresh),
        _ => Some(Age::Stale),
    }
}

pub(crate) struct Census<'a> {
    /// With those that are terminating, in order of their names.
    pub stale: Vec<&'a Pod>,
    /// Without them, in the same order.
    pub fresh: Vec<&'a Pod>,
}

impl<'a> Census<'a> {
    pub fn take(pods: &'a Pods, age: impl Fn(&Pod) -> Age) -> Self {
        let mut all: Vec<_> = pods.live.iter().collect();
        all.sort_by_key(|pod| (pod.meta.name.len(), &pod.meta.name));
        let (stale, mut fresh): (Vec<_>, Vec<_>) = all.into_iter().partition(|pod| age(pod) == Age::Stale);
        fresh.retain(|pod| !pod.terminating);
        Self { stale, fresh }
    }

    /// The stale pods that nobody has begun to remove.
    pub fn lingering(&self) -> impl Iterator<Item = &'a Pod> {
        self.stale.iter().copied().filter(|pod| !pod.terminating)
    }

    /// How many pods there are, less those that are terminating.
    pub fn count(&self) -> i64 {
        (self.fresh.len() + self.lingering().count()) as i64
    }

    /// Whether every pod is ready, and none is on its way out.
    pub fn are_all_ready(&self) -> bool {
        self.fresh.iter().chain(&self.stale).all(|pod| pod.ready_since.is_some() && !pod.terminating)
    }

    /// From when on the pods count as replaced if nothing changes: none is stale, and so many run steadily.
    pub fn replaced_at(&self, wanted: i64) -> Option<Timestamp> {
        let mut steady: Vec<_> = self.fresh.iter().filter_map(|pod| steady_at(pod)).collect();
        steady.sort();
        if !self.stale.is_empty() {
            return None;
        }
        steady.get(usize::try_from(wanted - 1).unwrap_or(0)).copied()
    }

    /// From when on all the fresh pods that are ready run steadily.
    pub fn all_steady_at(&self) -> Option<Timestamp> {
        self.fresh.iter().filter_map(|pod| steady_at(pod)).max()
    }

    /// When the last of the fresh pods became ready.
    pub fn last_ready(&self) -> Option<Timestamp> {
        self.fresh.iter().filter_map(|pod| pod.ready_since).max()
    }

    /// The first fresh pod that cannot run on its content, in words, and from when on that counts.
    pub fn failure(&self) -> Option<(Timestamp, String)> {
        let failures = self.fresh.iter().filter_map(|pod| match pod.trouble.as_ref()? {
            Trouble::Crashing(why) => Some((Timestamp::MIN, pod, why)),
            Trouble::CannotStart(why) => Some((after(pod.meta.created, START_GRACE), pod, why)),
            Trouble::Blocked(_) => None,
        });
        let (from, pod, why) = failures.min_by_key(|(from, ..)| *from)?;
        Some((from, format!("the new pod {} {why}", pod.meta.name)))
    }

    /// The first pod that cannot run whatever its content is, in words.
    pub fn blockage(&self) -> Option<String> {
        self.fresh.iter().copied().chain(self.lingering()).find_map(|pod| match &pod.trouble {
            Some(Trouble::Blocked(why)) => Some(format!("the pod {} {why}", pod.meta.name)),
            _ => None,
        })
    }

    /// The stale pods in words, if there are any.
    pub fn name_stale(&self) -> Option<String> {
        let names: Vec<_> = self.stale.iter().take(MAX_NAMED).map(|pod| pod.meta.name.as_str()).collect();
        let more = if self.stale.len() > MAX_NAMED { " and more" } else { "" };
        let verb = if names.len() == 1 { "runs" } else { "run" };
        (!names.is_empty()).then(|| format!("{}{more} started before the change and still {verb}", names.join(", ")))
    }
}

fn steady_at(pod: &Pod) -> Option<Timestamp> {
    let ready_since = pod.ready_since?;
    Some(match pod.last_crash {
        Some(crash) => after(ready_since, STEADY + crash.ran_for.clamp(SignedDuration::ZERO, MAX_RUN)),
        None => Timestamp::MIN,
    })
}
