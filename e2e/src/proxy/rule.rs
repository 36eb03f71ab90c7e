//! Which requests go wrong, and how.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::request::{Request, Verb};
use crate::wait::eventually;

pub(super) type Rewrite = Arc<dyn Fn(&[u8]) -> Vec<u8> + Send + Sync>;

/// What happens to a request.
#[derive(Clone)]
pub enum Fault {
    /// It is answered with this status and a `Status` body, and not forwarded.
    Status(u16),
    /// It is answered with 429 and a `Retry-After` of this many seconds, and not forwarded.
    Throttle(u32),
    /// Its connection is closed, and it is not forwarded.
    Drop,
    /// It is forwarded, and its connection is closed in place of the reply.
    LoseReply,
    /// It is neither forwarded nor answered, even once the rule is gone.
    Hang,
    /// It is forwarded after this long.
    Delay(Duration),
    /// It waits, not yet forwarded, for [`Rule::release`], and is then forwarded even if its client has died.
    HoldBefore,
    /// It is forwarded, and the reply waits for [`Rule::release`].
    HoldAfter,
    /// The body of its reply, or each event of a watch, is passed through a function. See [`Fault::rewrite`].
    Rewrite(Rewrite),
}

impl Fault {
    /// Replaces or corrupts the text of the reply.
    pub fn rewrite(change: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        Self::Rewrite(on_text(change))
    }
}

pub(super) fn on_text(change: impl Fn(&str) -> String + Send + Sync + 'static) -> Rewrite {
    Arc::new(move |body| change(&String::from_utf8_lossy(body)).into_bytes())
}

type Condition = Arc<dyn Fn(&Request) -> bool + Send + Sync>;

/// Chooses requests. Sentinel traffic is never chosen, so that [`World::settle`](crate::World::settle) works while a
/// rule is in force.
#[derive(Clone)]
#[must_use]
pub struct Match {
    conditions: Vec<Condition>,
    skip: usize,
    limit: usize,
    chance: Option<(f64, fastrand::Rng)>,
    /// Under [`Match::accepted`]: when each counted request arrived, and whether it was chosen.
    counted: Option<Vec<(Instant, bool)>>,
}

impl Match {
    pub(super) fn everything() -> Self {
        Self { conditions: Vec::new(), skip: 0, limit: usize::MAX, chance: None, counted: None }
    }

    /// Every request, the Lease's included.
    pub fn any() -> Self {
        Self::everything().when(|request| !request.is_sentinel())
    }

    /// The requests that [`Proxy::writes`](super::Proxy::writes) lists: every write but the Lease's.
    pub fn writes() -> Self {
        Self::any().when(|request| request.is_write() && !request.is_lease())
    }

    /// Requests with this verb for this resource, such as `deployments`, or for a subresource of it.
    pub fn request(verb: Verb, resource: &str) -> Self {
        Self::any().resource(resource).when(move |request| request.verb == verb)
    }

    /// Only those for this resource.
    pub fn resource(self, resource: &str) -> Self {
        let resource = resource.to_owned();
        self.when(move |request| request.resource == resource)
    }

    /// Only those for an object of this name.
    pub fn name(self, name: &str) -> Self {
        let name = name.to_owned();
        self.when(move |request| request.name == name)
    }

    /// Only those for which `condition` is true. It must not call the proxy.
    pub fn when(mut self, condition: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        self.conditions.push(Arc::new(condition));
        self
    }

    /// Only the `n`th from now, counting from 1. Follow it with [`times`](Self::times) for a run that starts there.
    pub fn nth(self, n: usize) -> Self {
        Self { skip: n.checked_sub(1).expect("the first request is number 1"), limit: 1, ..self }
    }

    /// Only the first `count`.
    pub fn times(self, count: usize) -> Self {
        Self { limit: count, ..self }
    }

    /// Each with a probability of `rate`, drawn from `seed`.
    pub fn at_rate(self, rate: f64, seed: u64) -> Self {
        Self { chance: Some((rate, fastrand::Rng::with_seed(seed))), ..self }
    }

    /// A request that the API server refuses does not count for [`nth`](Self::nth) or [`times`](Self::times), and a
    /// fault that strikes the reply spares it.
    pub fn accepted(self) -> Self {
        Self { counted: Some(Vec::new()), ..self }
    }

    /// Takes back the counting of a request that was refused, and says whether it is to be spared.
    pub(super) fn uncount(&mut self, request: &Request) -> bool {
        let counted = self.counted.iter().flatten().find(|(time, _)| *time == request.time);
        let Some(&(_, chosen)) = counted else { return false };
        *(if chosen { &mut self.limit } else { &mut self.skip }) += 1;
        chosen
    }

    fn count(&mut self, request: &Request, chosen: bool) {
        *(if chosen { &mut self.limit } else { &mut self.skip }) -= 1;
        if let Some(counted) = &mut self.counted {
            counted.push((request.time, chosen));
        }
    }

    pub(super) fn chooses(&mut self, request: &Request) -> bool {
        if self.limit == 0 || !self.conditions.iter().all(|condition| condition(request)) {
            return false;
        }
        if self.skip > 0 {
            self.count(request, false);
            return false;
        }
        let chosen = self.chance.as_mut().is_none_or(|(rate, random)| random.f64() < *rate);
        if chosen {
            self.count(request, true);
        }
        chosen
    }
}

/// The proxy's side of a [`Rule`].
#[derive(Clone)]
pub(super) struct Link {
    hits: Arc<Mutex<Vec<Request>>>,
    released: watch::Receiver<bool>,
}

impl Link {
    pub fn in_force(&self) -> bool {
        self.released.has_changed().is_ok()
    }

    pub fn hit(&self, request: &Request) {
        self.hits.lock().push(request.clone());
    }

    /// Waits until the rule is gone, and says whether it was released and not just dropped.
    pub async fn released(&mut self) -> bool {
        self.released.wait_for(|released| *released).await.is_ok()
    }
}

/// Keeps a fault in force. Dropping it ends the fault and closes the connections of the requests that it holds.
#[must_use = "the fault ends when this is dropped"]
pub struct Rule {
    hits: Arc<Mutex<Vec<Request>>>,
    released: watch::Sender<bool>,
}

impl Rule {
    pub(super) fn new() -> (Self, Link) {
        let (sender, released) = watch::channel(false);
        let hits = Arc::<Mutex<Vec<Request>>>::default();
        (Self { hits: hits.clone(), released: sender }, Link { hits, released })
    }

    /// How many requests, or events of a watch, have met the fault.
    pub fn hits(&self) -> usize {
        self.hits.lock().len()
    }

    /// Waits for the first request to meet the fault. With a fault that strikes the reply, the API server has
    /// answered by then.
    pub async fn reached(&self) -> Request {
        self.reached_times(1).await.swap_remove(0)
    }

    /// Waits until at least `count` requests have met the fault, and returns them all.
    pub async fn reached_times(&self, count: usize) -> Vec<Request> {
        eventually(&format!("{count} request(s) to meet a fault"), async || {
            let hits = self.hits.lock().clone();
            if hits.len() >= count { Ok(hits) } else { Err(hits) }
        })
        .await
    }

    /// Ends the fault, and lets what it holds go on.
    pub fn release(self) {
        self.released.send_replace(true);
    }
}
