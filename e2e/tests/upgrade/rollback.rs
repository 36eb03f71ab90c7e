//! States that a later release wrote, as after a rollback. What is unknown in them costs only itself.

use reloader_api::SCHEMA_REVISION_ANNOTATION;
use reloader_e2e::App;
use reloader_e2e::prelude::*;

const HOLD: &str = "reloader.rs/hold";

/// Today's CRD, with room for any value of an enum and any further field.
fn later_crd() -> Value {
    fn open_up(schema: &mut Value) {
        let Some(fields) = schema.as_object_mut() else { return };
        fields.remove("enum");
        if fields.contains_key("properties") {
            fields.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
        }
        fields.get_mut("items").into_iter().for_each(open_up);
        let properties = fields.get_mut("properties").and_then(Value::as_object_mut);
        properties.into_iter().flat_map(|it| it.values_mut()).for_each(open_up);
    }
    let mut crd = json!(reloader_api::crd());
    crd["metadata"]["annotations"][SCHEMA_REVISION_ANNOTATION] = "1000".into();
    open_up(&mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    crd
}

#[tokio::test]
async fn values_and_fields_of_a_later_release_lose_no_change_and_discarding_them_is_logged() {
    let world = World::dedicated_with(ClusterOptions { controllers: true, crd: false }).await;
    world.install_crd(later_crd()).await;
    let mut operator = world.start_operator(&[]).await;
    let app = async |name| App::watched(&world, deployment(name)).await;
    let (held, intended, current) = tokio::join!(app("held"), app("intended"), app("current"));
    tokio::join!(held.reload("2"), current.reload("2"));
    world.annotate(&held, HOLD, "true").await;
    world.settle(&operator).await;
    held.change("3").await;
    world.wait_status(&held, "the hold", |status| status.reason == Reason::Held).await;
    let patch = operator.proxy().inject(Match::request(Verb::Patch, "deployments"), Fault::HoldBefore);
    intended.change("2").await;
    patch.reached().await;
    operator.kill();
    drop(patch);

    let waiting =
        json!({"reason": "AwaitingApproval", "pending": {"reason": "AwaitingApproval", "approvers": ["ops"]}});
    world.patch_status(&state_ref(&held), waiting).await;
    world.patch(&state_ref(&held), json!({"spec": {"approve": "1"}})).await;
    world.patch_status(&state_ref(&intended), json!({"phase": "Signalling", "reload": {"method": "Signal"}})).await;
    let mut history = json!(world.status(&current).await.history);
    history[0]["method"] = "Signal".into();
    world.patch_status(&state_ref(&current), json!({"history": history, "canary": {"weight": 5}})).await;
    operator.start().await;

    world.settle(&operator).await;
    let status = world.wait_baseline(&held, &[&held.source]).await;
    assert_eq!(
        (status.phase, status.reason, status.reloads, status.history.len()),
        (Phase::Pending, Reason::Held, 1, 1)
    );
    world.annotate(&held, HOLD, None).await;
    tokio::join!(world.wait_reloaded(&held, 2), world.wait_reloaded(&intended, 1));
    held.assert_rolled(2, "3").await;
    intended.assert_rolled(1, "2").await;
    current.assert_rolled(1, "2").await;
    current.change("3").await;
    world.wait_reloaded(&current, 2).await;
    operator.wait_log("discarded").await;
}
