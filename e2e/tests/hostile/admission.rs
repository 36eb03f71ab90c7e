//! A mutating webhook that changes the marker on its way in. The patch has still started a rollout.

use reloader_e2e::prelude::*;
use reloader_e2e::{App, MutatingWebhook};

fn variables(template: &mut Value) -> impl Iterator<Item = &mut Value> {
    template.pointer_mut("/spec/containers/0/env").and_then(Value::as_array_mut).into_iter().flatten()
}

fn is_marker(variable: &Value) -> bool {
    variable["name"].as_str().is_some_and(|name| name.starts_with("STAKATER_"))
}

fn rename_the_marker(template: &mut Value) {
    for marker in variables(template).filter(|variable| is_marker(variable)) {
        marker["name"] = format!("CORP_{}", marker["name"].as_str().unwrap()).into();
    }
}

fn strip_the_marker_and_stamp(template: &mut Value) {
    if variables(template).any(|variable| is_marker(variable)) {
        template["spec"]["containers"][0]["env"] = json!([]);
        template["metadata"]["annotations"]["example.com/cleaned-at"] = json!(jiff::Timestamp::now());
    }
}

/// What becomes of the reply to the operator's patch.
enum Reply {
    Arrives,
    IsLost,
    FindsTheOperatorDead,
}

async fn assert_one_edit_gives_one_rollout_and_a_warning(mutation: fn(&mut Value), reply: Reply) {
    let world = World::new().await;
    let _webhook = MutatingWebhook::start(&world, mutation).await;
    let mut operator = world.start_operator(&[]).await;
    let web = App::watched(&world, deployment("web")).await;
    let patch = Match::request(Verb::Patch, "deployments").accepted().times(1);

    match reply {
        Reply::Arrives => web.change("2").await,
        Reply::IsLost => {
            let lost = operator.proxy().inject(patch, Fault::LoseReply);
            web.change("2").await;
            lost.reached().await;
        }
        Reply::FindsTheOperatorDead => {
            let held = operator.proxy().inject(patch, Fault::HoldAfter);
            web.change("2").await;
            held.reached().await;
            operator.restart().await;
        }
    }

    let counted_or_repeated = async || world.status(&web).await.reloads > 0 || web.rollouts().await > 1;
    eventually("the reload to be counted", counted_or_repeated).await;
    world.settle(&operator).await;
    web.assert_rolled(1, "2").await;
    assert_eq!(world.wait_reloaded(&web, 1).await.reloads, 1);
    assert!(world.wait_event(&web, "MarkerChanged").await.warning);

    web.reload("3").await;
    web.assert_rolled(2, "3").await;
}

#[tokio::test]
async fn a_renamed_marker_gives_one_rollout_and_a_warning() {
    assert_one_edit_gives_one_rollout_and_a_warning(rename_the_marker, Reply::Arrives).await;
}

#[tokio::test]
async fn a_renamed_marker_is_not_written_again_after_a_lost_reply() {
    assert_one_edit_gives_one_rollout_and_a_warning(rename_the_marker, Reply::IsLost).await;
}

#[tokio::test]
async fn a_renamed_marker_is_not_written_again_after_a_kill() {
    assert_one_edit_gives_one_rollout_and_a_warning(rename_the_marker, Reply::FindsTheOperatorDead).await;
}

#[tokio::test]
async fn a_stripped_marker_in_a_stamped_template_gives_one_rollout_and_a_warning() {
    assert_one_edit_gives_one_rollout_and_a_warning(strip_the_marker_and_stamp, Reply::Arrives).await;
}

#[tokio::test]
async fn a_stripped_marker_is_not_written_again_after_a_lost_reply() {
    assert_one_edit_gives_one_rollout_and_a_warning(strip_the_marker_and_stamp, Reply::IsLost).await;
}

#[tokio::test]
async fn a_stripped_marker_is_not_written_again_after_a_kill() {
    assert_one_edit_gives_one_rollout_and_a_warning(strip_the_marker_and_stamp, Reply::FindsTheOperatorDead).await;
}
