//! The operator's flags and environment, and the settings that they give.

mod flags;
mod settings;
mod values;

pub use self::{
    flags::Options,
    settings::{Alerting, Settings, Sink},
};
