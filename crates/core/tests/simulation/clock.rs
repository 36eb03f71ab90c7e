//! The model's two clocks.

use jiff::Timestamp;

/// A resourceVersion. It also serves as a clock, since it orders what happens within one instant.
pub type Version = u64;

/// The time as the API server writes it.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap()
}
