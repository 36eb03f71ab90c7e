//! What one test works with. [`World`] is defined in `namespace`, and the other files add its methods by topic.

mod app;
mod history;
mod lease;
mod namespace;
mod pods;
mod programs;
mod settle;
mod setup;
mod states;

pub use self::app::App;
pub use self::namespace::World;
pub use self::states::{Event, state_ref};
