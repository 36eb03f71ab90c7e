//! Runs the operator against a throwaway control plane, outside the tests.

mod chaos;
mod demo;

use clap::Parser;

/// Runs the operator against a throwaway Kubernetes control plane on this machine.
#[derive(Parser)]
#[command(name = "lab")]
enum Command {
    /// Measure memory, speed and requests, and print a table.
    Bench(reloader_e2e::bench::Options),
    /// Kill the operator halfway through a reload, then stop a bad edit in dev.
    Demo(demo::Options),
    /// Change many sources under random kills and API faults, and count what was missed, extra or left paused.
    Chaos(chaos::Options),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Bench(options) => reloader_e2e::bench::run(options).await,
        Command::Demo(options) => demo::run(options).await,
        Command::Chaos(options) => chaos::run(options).await,
    }
}
