//! Many namespaces under one operator: their settings, their stages, and the order within one.

mod bad_bundle;
mod copies;
mod history;
mod namespaces;
mod order;
mod site;
mod slots;
mod stages;
