//! The tests against a real control plane. They are one binary so that they share one cluster; each topic is a module.

mod harness;
mod kubelet;
