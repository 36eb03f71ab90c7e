//! The alert rules and the dashboard's queries, run through promtool.

use std::fs;
use std::process::Command;

use reloader_e2e::Tool;
use reloader_e2e::chart::{CHART, Helm, in_repository, repository_file};
use reloader_e2e::prelude::*;
use reloader_e2e::process::ScratchDir;

use crate::{run, system_tool};

#[tokio::test]
async fn the_alerts_fire_when_they_should_and_only_then() {
    let (promtool, scratch) = (system_tool("promtool", "prometheus"), ScratchDir::new().unwrap());
    for (by_namespace, tests) in [(false, "alerts.yaml"), (true, "alerts-by-namespace.yaml")] {
        let values =
            json!({"reloader": {"prometheusRule": {"enabled": true}, "enableMetricsByNamespace": by_namespace}});
        let objects = Helm::offline(Tool::HELM_4, "home").await.template("ops", CHART, &values).await;
        let rule = objects.iter().find(|object| object["kind"] == "PrometheusRule").unwrap();
        fs::write(scratch.path().join("rules.yaml"), rule["spec"].to_string()).unwrap();
        fs::copy(in_repository(&format!("charts/tests/{tests}")), scratch.path().join(tests)).unwrap();

        run(Command::new(&promtool).args(["test", "rules", tests]).current_dir(scratch.path())).await;
    }
}

#[tokio::test]
async fn every_query_of_the_dashboard_is_valid() {
    let (promtool, scratch) = (system_tool("promtool", "prometheus"), ScratchDir::new().unwrap());
    let dashboard = repository_file("charts/reloader/files/dashboard.json").replace("$__rate_interval", "5m");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let as_rule = |panel: &Value| {
        let queries = panel["targets"].as_array().unwrap().iter();
        let rules = queries.map(|query| json!({"record": format!("panel_{}", panel["id"]), "expr": query["expr"]}));
        json!({"name": panel["title"], "rules": rules.collect::<Vec<_>>()})
    };
    let rules = json!({"groups": panels.iter().map(as_rule).collect::<Vec<_>>()});
    fs::write(scratch.path().join("rules.yaml"), rules.to_string()).unwrap();

    let report = run(Command::new(promtool).args(["check", "rules", "rules.yaml"]).current_dir(scratch.path())).await;

    assert!(report.contains(&format!("{} rules found", panels.len())), "{report}");
}
