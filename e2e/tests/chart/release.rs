//! The names and values that the stories share.

use reloader_e2e::Tool;
use reloader_e2e::chart::{CHART, Helm, documents, repository_file};
use reloader_e2e::prelude::*;

/// The name of the release, and the full name that follows from it.
pub const RELEASE: &str = "ops";
pub const FULL_NAME: &str = "ops-reloader";

pub const WITHOUT_CRD: ClusterOptions = ClusterOptions { controllers: true, crd: false };
pub const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";
pub const PAUSED_AT: &str = "deployment.reloader.stakater.com/paused-at";

pub fn crd() -> ObjectRef {
    ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "reloadstates.reloader.rs")
}

/// The values of a Roles-only install that watches `apps`, with `more` merged into `reloader`.
pub fn watching(apps: &World, more: Value) -> Value {
    let scope = json!({"reloader": {"watchGlobally": false, "namespaces": [apps.namespace()], "debounce": "100ms"}});
    Manifest(scope).merge(json!({"reloader": more})).0
}

/// The values of a cluster-wide install whose selector keeps it to `apps`, merged into `values`.
pub fn selecting(apps: &World, values: Value) -> Value {
    let selector = format!("kubernetes.io/metadata.name in ({})", apps.namespace());
    Manifest(values).merge(json!({"reloader": {"namespaceSelector": selector, "debounce": "100ms"}})).0
}

/// A values file under `fixtures`.
pub fn values_file(path: &str) -> Value {
    documents(&repository_file(&format!("e2e/tests/chart/fixtures/{path}"))).remove(0)
}

/// The one object of this kind and name among those that a chart rendered.
#[track_caller]
pub fn rendered<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("the chart rendered no {kind} {name}"))
}

/// What the chart renders for the release in the namespace `home`.
pub async fn render(values: Value) -> Vec<Value> {
    Helm::offline(Tool::HELM_4, "home").await.template(RELEASE, CHART, &values).await
}

/// The operator's container.
pub fn container(objects: &[Value]) -> &Value {
    &rendered(objects, "Deployment", FULL_NAME)["spec"]["template"]["spec"]["containers"][0]
}

/// Whether the operator is started with this argument.
pub fn has_arg(objects: &[Value], arg: &str) -> bool {
    container(objects)["args"].as_array().unwrap().contains(&arg.into())
}

/// Waits until a pod leads, and names it.
pub async fn leader(home: &World) -> String {
    let lease = ObjectRef::new("coordination.k8s.io/v1", "Lease", FULL_NAME);
    eventually("a pod to hold the Lease", async || {
        let holder = home.find(&lease).await?["spec"]["holderIdentity"].as_str()?.to_owned();
        let pods = home.list("v1", "Pod").await;
        let names = pods.iter().filter_map(|pod| pod["metadata"]["name"].as_str());
        names.map(str::to_owned).find(|pod| holder.starts_with(pod))
    })
    .await
}

/// Makes a Deployment in `apps` and changes its Secret, so that the operator pauses it for `period`.
pub async fn pause(apps: &World, period: &str) -> (ObjectRef, ObjectRef) {
    let db = apps.create(secret("paused", &[("password", "old")])).await;
    let web = apps.create(deployment("paused").auto().annotation(PAUSE_PERIOD, period).env_from(&db)).await;
    apps.wait_baseline(&web, &[&db]).await;
    apps.wait_rolled_out(&web).await;
    apps.set(&db, "password", "new").await;
    apps.wait_phase(&web, Phase::Paused).await;
    (web, db)
}

/// Whether RBAC lets `user` do `request`, such as `get secrets`, in `world`'s namespace.
pub async fn may(world: &World, user: &str, request: &str) -> bool {
    let args: Vec<_> = ["auth", "can-i", "--as", user].into_iter().chain(request.split(' ')).collect();
    let answer = world.kubectl(&args).await;
    assert!(["yes", "no"].contains(&answer.stdout.trim()), "kubectl gave no answer: {}", answer.stderr);
    answer.status.success()
}

/// Gives `user` one of Kubernetes' own roles in `world`'s namespace.
pub async fn grant(world: &World, user: &str, role: &str) {
    world.kubectl(&["create", "rolebinding", user, "--user", user, "--clusterrole", role]).await.success();
}
