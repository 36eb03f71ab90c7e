//! The `process_*` metrics that Prometheus's client libraries export.

use prometheus_client::{
    metrics::{counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};

/// Their values at this moment. What the system does not tell is left out.
pub fn registry() -> Registry {
    let process = metrics_process::collector::collect();
    let mut registry = Registry::with_prefix("process");
    if let Some(seconds) = process.cpu_seconds_total {
        registry.register("cpu_seconds", "User and system CPU time", ConstCounter::new(seconds));
    }
    for (name, help, value) in [
        ("resident_memory_bytes", "Resident memory", process.resident_memory_bytes),
        ("virtual_memory_bytes", "Virtual memory", process.virtual_memory_bytes),
        ("virtual_memory_max_bytes", "The limit on virtual memory, or 0 for none", process.virtual_memory_max_bytes),
        ("open_fds", "Open file descriptors", process.open_fds),
        ("max_fds", "The limit on file descriptors, or 0 for none", process.max_fds),
        ("threads", "Threads", process.threads),
        ("start_time_seconds", "When the process started, in Unix time", process.start_time_seconds),
    ] {
        if let Some(value) = value {
            registry.register(name, help, ConstGauge::new(value as f64));
        }
    }
    registry
}
