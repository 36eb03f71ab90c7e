use clap::Parser;

use super::*;
use crate::Cli;

fn settings(args: &[&str], env: &[(&str, &str)]) -> Result<Settings, String> {
    let cli = Cli::try_parse_from(["reloader"].iter().chain(args)).map_err(|error| error.to_string())?;
    cli.options.settings(|name| env.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

fn operator_config(args: &[&str]) -> OperatorConfig {
    (*settings(args, &[]).unwrap().operator_config).clone()
}

#[test]
fn without_flags_the_config_is_the_default_that_the_subcommands_assume() {
    assert_eq!(operator_config(&[]), OperatorConfig::default());
}

#[test]
fn booleans_come_in_all_of_gos_forms_and_the_last_one_counts() {
    assert!(operator_config(&["--auto-reload-all"]).auto_reload_all);
    assert!(operator_config(&["--auto-reload-all=T"]).auto_reload_all);
    assert!(!operator_config(&["--auto-reload-all", "--auto-reload-all=false"]).auto_reload_all);
    assert!(!operator_config(&["--flap-damping=false"]).flap_damping);
    assert_eq!(operator_config(&["--is-Argo-Rollouts=true"]), operator_config(&["--is-argo-rollouts"]));
    assert_ne!(operator_config(&["--is-argo-rollouts"]), operator_config(&[]));
}

#[test]
fn lists_are_repeated_or_comma_separated_and_may_be_quoted() {
    let scope = operator_config(&[
        "--namespaces-to-ignore=\"a, b\"",
        "--namespaces-to-ignore",
        "c",
        "--namespace-selector=\"tier in (x,y),team:*\"",
        "--namespace-selector=env:prod",
        "--resources-to-ignore=configMaps",
        "--ignored-workload-types=jobs,cronjobs",
    ])
    .scope;
    assert_eq!(Vec::from_iter(scope.ignored_namespaces), ["a", "b", "c"]);
    assert_eq!(scope.namespace_selector.to_string(), "tier in (x,y),team,env=prod");
    assert_eq!(scope.sources, [SourceKind::Secret].into());
    assert!(scope.kinds.iter().all(|kind| !kind.family.is_batch()));
}

#[test]
fn the_namespace_in_the_environment_counts_only_without_the_flag() {
    let env = [("KUBERNETES_NAMESPACE", "env")];
    assert_eq!(settings(&[], &env).unwrap().operator_config.scope.namespaces, ["env".to_owned()].into());
    let narrowed = settings(&["--namespaces=flag", "--namespace-selector=a=b"], &env).unwrap();
    assert_eq!(narrowed.operator_config.scope.namespaces, ["flag".to_owned()].into());
    assert!(narrowed.operator_config.scope.namespace_selector.is_empty());
    assert!(narrowed.warnings[0].contains("--namespace-selector"));
}

#[test]
fn a_wrong_value_names_the_flag_and_what_it_takes() {
    for (flag, value, takes) in [
        ("--debounce", "-1s", "negative"),
        ("--debounce", "5", "90s"),
        ("--rollout-timeout", "0s", "above zero"),
        ("--reload-strategy", "restart", "env-vars, annotations, evict, notify"),
        ("--window", "at night", "cron"),
        ("--window-timezone", "Mars/Olympus", "IANA"),
        ("--hold", "yes", "true or false"),
        ("--namespaces", "Shop", "lower-case"),
        ("--resources-to-ignore", "secrets,configmaps", "not both"),
        ("--resource-label-selector", "a b", "key=value"),
        ("--max-concurrent-rollouts", "-1", "0 or more"),
        ("--custom-workload", "Widget", "GROUP/VERSION/Kind"),
        ("--http-addr", "9090", ":PORT"),
        ("--auto-annotation", "a b", "key of an annotation"),
    ] {
        let error = settings(&[&format!("{flag}={value}")], &[]).err().unwrap();
        assert!(error.contains(flag) && error.contains(takes), "{error}");
    }
}

#[test]
fn a_wrong_url_is_not_repeated() {
    let alerts = [("ALERT_ON_RELOAD", "true"), ("ALERT_WEBHOOK_URL", "hooks/t0ken")];
    for (result, name) in [
        (settings(&["--webhook-url=ftp://t0ken"], &[]), "--webhook-url"),
        (settings(&[], &alerts), "ALERT_WEBHOOK_URL"),
    ] {
        let error = result.err().unwrap();
        assert!(error.contains(name) && !error.contains("t0ken"), "{error}");
    }
}
