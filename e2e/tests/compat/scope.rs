//! Which namespaces, sources and kinds an install looks at.

use reloader_e2e::App;
use reloader_e2e::custom::Extension;
use reloader_e2e::prelude::*;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn idle(name: &str) -> Manifest {
    deployment(name).replicas(0)
}

/// Gives the default service account of `home` these `(group, resources, verbs)` in the namespace of `world`.
async fn grant(world: &World, home: &World, name: &str, rules: &[(&str, &str, &str)]) {
    let words = |text: &str| json!(text.split(' ').collect::<Vec<_>>());
    let rule =
        |(group, plurals, verbs)| json!({"apiGroups": [group], "resources": words(plurals), "verbs": words(verbs)});
    world
        .create(object(RBAC, "Role", name).merge(json!({"rules": rules.iter().copied().map(rule).collect::<Vec<_>>()})))
        .await;
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": home.namespace()}],
    });
    world.create(object(RBAC, "RoleBinding", name).merge(binding)).await;
}

#[tokio::test]
async fn with_namespaces_roles_alone_are_enough_and_what_is_ignored_is_never_requested() {
    let home = World::new().await;
    // Served, and not granted: the chart leaves it out unless `isOpenshift` is set.
    home.install(Extension::DeploymentConfigs).await;
    let (first, second, outside) = tokio::join!(home.sibling(), home.sibling(), home.sibling());
    let own =
        [("coordination.k8s.io", "leases", "get list watch create patch"), ("", "secrets", "get list watch create")];
    grant(&home, &home, "own", &own).await;
    let watching = [
        ("", "secrets", "get list watch"),
        ("", "events", "create"),
        ("apps", "deployments statefulsets daemonsets", "get list watch patch"),
        ("reloader.rs", "reloadstates", "get list watch create patch delete"),
        ("reloader.rs", "reloadstates/status", "update"),
    ];
    tokio::join!(grant(&first, &home, "watching", &watching), grant(&second, &home, "watching", &watching));
    let unwatched = App::create(&outside, idle("web")).await;
    let namespaces = format!("--namespaces={},{}", first.namespace(), second.namespace());
    let flags = [&namespaces, "--resources-to-ignore=configMaps", "--ignored-workload-types=jobs,cronjobs"];
    let token = home.cluster().token(home.namespace(), "default").await;

    let operator = home.operator().args(&flags).token(&token).start().await;

    for world in [&first, &second] {
        let web = App::watched(world, deployment("web")).await;
        web.reload("2").await;
        world.wait_event(&web, "Reloaded").await;
        assert_eq!(web.started(), ["app:1 1", "app:1 2"]);
    }
    assert_eq!(outside.state(&unwatched).await, None);
    let requests = operator.proxy().log();
    let ignored = ["configmaps", "jobs", "cronjobs"];
    assert!(requests.iter().all(|request| !ignored.contains(&&*request.resource)), "{requests:#?}");
}

#[tokio::test]
async fn ignoring_secrets_needs_no_secret_at_all_and_kubernetes_namespace_sets_the_scope() {
    let home = World::new().await;
    let world = home.sibling().await;
    let operator = home.operator().without("--namespaces").env("KUBERNETES_NAMESPACE", world.namespace());
    let operator = operator.args(&["--resources-to-ignore", "Secrets", "--ignored-workload-types=jobs"]).start().await;
    let settings = world.create(config_map("settings", &[("mode", "old")])).await;
    let report = App::create(&world, cron_job("report").volume(&settings)).await;
    world.wait_baseline(&report, &[&settings]).await;

    report.change("2").await;
    world.settle(&operator).await;
    assert_eq!(world.jobs(&report).await, 0);
    world.set(&settings, "mode", "new").await;
    world.wait_reloaded(&report, 1).await;

    assert_eq!(world.jobs(&report).await, 1);
    for request in operator.proxy().requests() {
        assert!(
            request.resource != "secrets" && (request.resource != "jobs" || request.verb == Verb::Create),
            "{request:?}"
        );
        assert!(request.resource != "configmaps" || request.namespace == world.namespace(), "{request:?}");
    }
}

/// An operator for the namespaces whose label `reload` has the name of `home`, so that it sees no other test's.
async fn selecting(home: &World, args: &[&str]) -> Operator {
    home.label(&home.namespace_ref(), "reload", home.namespace()).await;
    // The chart of Stakater Reloader passes the quotes along.
    let selector = format!("--namespace-selector=\"reload in ({},other)\"", home.namespace());
    home.operator().without("--namespaces").args(&[&selector]).args(args).start().await
}

#[tokio::test]
async fn a_namespace_that_gains_or_loses_the_label_takes_effect_at_once_and_restarts_nothing() {
    let home = World::new().await;
    let (world, ignored) = tokio::join!(home.sibling(), home.sibling());
    ignored.label(&ignored.namespace_ref(), "reload", home.namespace()).await;
    let (web, never) = (App::create(&world, idle("web")).await, App::create(&ignored, idle("never")).await);
    let ignore = format!("--namespaces-to-ignore=kube-system,{}", ignored.namespace());
    let operator = selecting(&home, &[&ignore, "--reload-on-create", "--reload-on-delete"]).await;
    let change_outside = async |version| {
        web.change(version).await;
        never.change(version).await;
        home.settle(&operator).await;
    };

    change_outside("2").await;
    assert_eq!(world.state(&web).await, None);

    world.label(&world.namespace_ref(), "reload", home.namespace()).await;
    web.wait_watched().await;
    home.settle(&operator).await;
    assert_eq!(web.rollouts().await, 0);
    web.reload("3").await;

    world.label(&world.namespace_ref(), "reload", None).await;
    eventually("the state to go with the label", async || world.state(&web).await.is_none()).await;
    change_outside("4").await;
    assert_eq!((web.rollouts().await, never.rollouts().await), (1, 0));
    assert_eq!(ignored.state(&never).await, None);
}

#[tokio::test]
async fn a_pause_ends_at_its_deadline_in_a_namespace_that_has_lost_the_label() {
    let world = World::new().await;
    let operator = selecting(&world, &[]).await;
    let web = deployment("web").annotation("deployment.reloader.stakater.com/pause-period", "1h");
    let (web, witness) = tokio::join!(App::watched(&world, web), App::watched(&world, idle("witness")));
    web.change("2").await;
    world.wait_phase(&web, Phase::Paused).await;

    world.label(&world.namespace_ref(), "reload", None).await;

    eventually("the operator to let go of the namespace", async || world.state(&witness).await.is_none()).await;
    operator.wait_idle().await;
    assert_eq!(world.get(&web).await["spec"]["paused"], true);
    let deadline = web.shorten_pause().await;
    eventually("the pause to end", async || world.get(&web).await["spec"]["paused"].is_null()).await;
    assert!(jiff::Timestamp::now() >= deadline);
    world.wait_rolled_out(&web).await;
    assert_eq!(web.started(), ["app:1 1", "app:1 2"]);
}

#[tokio::test]
async fn a_source_that_enters_or_leaves_the_label_selector_is_neither_created_nor_deleted() {
    let world = World::new().await;
    let flags = ["--resource-label-selector=reload:yes,team=*", "--reload-on-create", "--reload-on-delete"];
    let operator = world.start_operator(&flags).await;
    let settle = || world.settle_with(&operator, |sentinel| sentinel.label("reload", "yes").label("team", "e2e"));
    let web = App::create(&world, idle("web")).await;
    world.label(&web.source, "reload", "yes").await;
    web.change("2").await;
    settle().await;

    world.label(&web.source, "team", "payments").await;
    web.wait_watched().await;
    settle().await;
    assert_eq!(web.rollouts().await, 0);
    web.reload("3").await;

    world.label(&web.source, "reload", "no").await;
    web.change("4").await;
    settle().await;
    assert_eq!(web.rollouts().await, 1);
}

#[tokio::test]
async fn the_flags_for_all_namespaces_only_warn_beside_a_list_of_them() {
    let world = World::new().await;
    let ignore = format!("--namespaces-to-ignore={}", world.namespace());

    let operator = world.start_operator(&["--namespace-selector=nobody:has-this", &ignore]).await;

    for flag in ["--namespace-selector", "--namespaces-to-ignore"] {
        assert!(operator.wait_log(flag).await.contains("WARN"));
    }
    App::watched(&world, idle("web")).await.reload("2").await;
}

#[tokio::test]
async fn a_namespace_selector_warns_each_time_that_it_comes_to_select_nothing() {
    let world = World::new().await;
    let selector = format!("team={}", world.namespace());
    let operator = world.operator().without("--namespaces").args(&["--namespace-selector", &selector]).start().await;
    let warnings = async || operator.logs().matches("selects no namespace").count();
    let line = operator.wait_log("selects no namespace").await;
    assert!(line.contains("WARN") && line.contains(world.namespace()), "{line}");

    world.label(&world.namespace_ref(), "other", "label").await;
    world.label(&world.namespace_ref(), "team", world.namespace()).await;
    App::watched(&world, idle("web")).await;
    assert_eq!(warnings().await, 1);

    world.label(&world.namespace_ref(), "team", None).await;
    eventually_eq("the number of warnings", 2, warnings).await;
}
