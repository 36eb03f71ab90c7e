//! Deleting the chart as an Argo CD Application. What Argo CD does is from its `controller/hook.go`; it does not run here.

use reloader_e2e::Tool;
use reloader_e2e::chart::{CHART, Helm, Pods};
use reloader_e2e::prelude::*;

use crate::release::{FULL_NAME, RELEASE, leader, pause, render, watching};

/// The objects that Argo CD creates when the Application is deleted.
fn post_delete_hooks(objects: &[Value]) -> Vec<&Value> {
    let is_hook = |object: &&Value| {
        let types = object["metadata"]["annotations"]["helm.sh/hook"].as_str().unwrap_or_default();
        types.split(',').any(|name| name.trim() == "post-delete")
    };
    objects.iter().filter(is_hook).collect()
}

#[tokio::test]
async fn it_is_shown_a_hook_with_a_cluster_role_only_on_request() {
    let cases = [
        (json!({}), vec![]),
        (json!({"rbac": {"enabled": false}}), vec!["Job", "ServiceAccount"]),
        (json!({"watchGlobally": false}), vec!["Job", "Role", "RoleBinding", "ServiceAccount"]),
        (
            json!({"resumeOnUninstall": {"argoCD": true}}),
            vec!["ClusterRole", "ClusterRoleBinding", "Job", "Role", "RoleBinding", "ServiceAccount"],
        ),
    ];
    for (values, expected) in cases {
        let objects = render(json!({"reloader": values})).await;

        let mut kinds: Vec<_> = post_delete_hooks(&objects).iter().filter_map(|hook| hook["kind"].as_str()).collect();
        kinds.sort_unstable();
        kinds.dedup();
        assert_eq!(kinds, expected, "for {values}");
    }
}

#[tokio::test]
async fn without_cascade_the_hook_succeeds_and_leaves_the_operator_its_lease_and_its_pause() {
    let home = World::new().await;
    let (apps, _pods) = (home.sibling().await, Pods::run(&home).await);
    let (helm, values) = (Helm::new(Tool::HELM_4, &home).await, watching(&apps, json!({})));
    helm.install(RELEASE, CHART, &values).await;
    let (web, _) = pause(&apps, "1h").await;
    let pod = leader(&home).await;

    let objects = helm.template(RELEASE, CHART, &values).await;
    for hook in post_delete_hooks(&objects) {
        let world = if hook["metadata"]["namespace"] == apps.namespace() { &apps } else { &home };
        world.create(Manifest(hook.clone())).await;
    }

    let job = ObjectRef::new("batch/v1", "Job", &format!("{FULL_NAME}-resume"));
    eventually("the hook to succeed", async || home.get(&job).await["status"]["succeeded"] == 1).await;
    assert_eq!(apps.get(&web).await["spec"]["paused"], true);
    let lease = home.get(&ObjectRef::new("coordination.k8s.io/v1", "Lease", FULL_NAME)).await;
    assert_eq!([&lease["spec"]["holderIdentity"], &lease["spec"]["leaseTransitions"]], [&json!(pod), &json!(0)]);
}
