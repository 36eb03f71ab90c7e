//! Waiting on conditions.

use std::fmt::Debug;
use std::time::{Duration, Instant};

/// How long [`eventually`] waits. It is generous because it only ever runs out in a failing test.
pub const TIMEOUT: Duration = Duration::from_secs(60);

/// What a probe of [`eventually`] may return: a `bool`, an `Option`, or a `Result` whose error is the value seen.
pub trait Observation {
    /// What the wait yields.
    type Found;

    /// The value waited for, or a description of what was there instead.
    fn found(self) -> Result<Self::Found, String>;
}

impl Observation for bool {
    type Found = ();

    fn found(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Observation for Option<T> {
    type Found = T;

    fn found(self) -> Result<T, String> {
        self.ok_or_else(|| "None".into())
    }
}

impl<T, E: Debug> Observation for Result<T, E> {
    type Found = T;

    fn found(self) -> Result<T, String> {
        self.map_err(|seen| format!("{seen:?}"))
    }
}

/// Repeats `probe` until it gives `true`, `Some` or `Ok`. After [`TIMEOUT`] it panics with the last value seen.
pub async fn eventually<O: Observation>(description: &str, probe: impl AsyncFnMut() -> O) -> O::Found {
    eventually_within(TIMEOUT, description, probe).await
}

/// Repeats `probe` until it gives `expected`. After [`TIMEOUT`] it panics with the last value seen.
pub async fn eventually_eq<T: PartialEq + Debug>(description: &str, expected: T, mut probe: impl AsyncFnMut() -> T) {
    eventually(&format!("{description} to be {expected:?}"), async || {
        let seen = probe().await;
        if seen == expected { Ok(()) } else { Err(seen) }
    })
    .await;
}

/// Waits until the clock, which the API server shares, is in a later second. The times in an object are no finer.
pub async fn next_second() {
    let now = || jiff::Timestamp::now().as_second();
    let began = now();
    eventually("the next second", async || now() > began).await;
}

/// [`eventually`] with another timeout, for what takes longer by design.
pub async fn eventually_within<O: Observation>(
    timeout: Duration,
    description: &str,
    mut probe: impl AsyncFnMut() -> O,
) -> O::Found {
    let deadline = Instant::now() + timeout;
    let mut interval = Duration::from_millis(10);
    loop {
        let seen = match probe().await.found() {
            Ok(found) => return found,
            Err(seen) => seen,
        };
        assert!(Instant::now() < deadline, "waited {timeout:?} for {description}; last seen: {seen}");
        tokio::time::sleep(interval).await;
        interval = (interval * 3 / 2).min(Duration::from_millis(150));
    }
}
