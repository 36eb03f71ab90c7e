//! A bad edit that stops at two of twenty consumers.

use anyhow::{Result, ensure};
use futures::future::join_all;
use reloader_e2e::prelude::*;

use super::transcript::{kubectl, step};

const CONSUMERS: usize = 20;
const AT_ONCE: usize = 2;
const GOOD: &str = "10";
const BAD: &str = "ten";

pub async fn stop_a_bad_edit(world: &World) -> Result<()> {
    let flags = [&format!("--max-concurrent-rollouts={AT_ONCE}"), "--halt-after-failures=1"];
    step(&format!("In another namespace: {CONSUMERS} Deployments share a ConfigMap, under {}", flags.join(" ")));
    let operator = world.start_operator(&flags).await;
    let config = world.create(config_map("settings", &[("workers", GOOD)])).await;
    let fleet = join_all((1..=CONSUMERS).map(async |number| {
        let app = deployment(&format!("app-{number:02}")).auto().env_from(&config);
        let app = world.create(app.spec(json!({"progressDeadlineSeconds": 3}))).await;
        world.wait_rolled_out(&app).await;
        world.wait_baseline(&app, &[&config]).await;
        app
    }))
    .await;
    let source = config.clone();
    world.kubelet().never_ready_if(move |pod| pod.value(&source, "workers") == Some(BAD));

    step("Making an edit with which no pod becomes ready");
    set_workers(world, BAD).await;
    wait_count(world, Phase::Halted, CONSUMERS - AT_ONCE).await;
    wait_count(world, Phase::Failed, AT_ONCE).await;
    kubectl(world, &["get", "reloadstates"]).await;
    let states = world.states().await;
    let halted = states.iter().find(|state| state.status.as_ref().is_some_and(|it| it.phase == Phase::Halted));
    let halted = halted.and_then(|state| state.metadata.name.as_deref()).expect("a halted state");
    kubectl(world, &["get", "reloadstate", halted, "-o", "jsonpath={.status.message}"]).await;

    step("Undoing the edit: the failed Deployments roll forward, and the halted ones have nothing left to do");
    set_workers(world, GOOD).await;
    wait_count(world, Phase::Current, CONSUMERS).await;
    operator.wait_idle().await;

    let restarted = fleet.iter().filter(|app| world.started_pods(app).len() > 1).count();
    ensure!(restarted == AT_ONCE, "{restarted} Deployments started a pod, not {AT_ONCE}");
    for app in &fleet {
        let values = world.live_values(app, &config, "workers").await;
        let available = world.min_available(app).await;
        ensure!(values == [GOOD] && available == 1, "{app} read {values:?} and was down to {available} pods");
    }
    let untouched = CONSUMERS - restarted;
    step(&format!("The bad edit reached {restarted} of {CONSUMERS}; {untouched} never restarted, and none went down"));
    Ok(())
}

async fn set_workers(world: &World, value: &str) {
    kubectl(world, &["patch", "configmap", "settings", "-p", &json!({"data": {"workers": value}}).to_string()]).await;
}

async fn wait_count(world: &World, phase: Phase, count: usize) {
    eventually_eq(&format!("the number of states that are {phase}"), count, async || {
        world.states().await.iter().flat_map(|state| &state.status).filter(|status| status.phase == phase).count()
    })
    .await;
}
