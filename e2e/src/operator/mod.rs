//! The operator under test: the real binary, behind a fault proxy of its own.

mod binary;
mod builder;
mod endpoints;
mod replica;
mod settings;

pub use self::binary::{Profile, binary, run_reloader};
pub use self::builder::OperatorBuilder;
pub(crate) use self::endpoints::get;
pub use self::replica::Operator;
