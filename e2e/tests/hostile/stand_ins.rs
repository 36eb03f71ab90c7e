//! A stand-in brings back the Job that the operator deleted, and no other.

use std::sync::atomic::{AtomicBool, Ordering};

use reloader_e2e::prelude::*;
use reloader_e2e::{App, Request};

/// What the operator calls the stand-in for the Job `migrate`.
const STAND_IN: &str = "migrate-reload-1f2b2310";

fn is_restoring(request: &Request) -> bool {
    request.is(Verb::Create, "jobs") && request.name == "migrate" && !request.query.contains("dryRun")
}

fn restoring() -> Match {
    Match::writes().when(is_restoring)
}

fn writes_after_restoring() -> Match {
    let restored = AtomicBool::new(false);
    Match::writes().when(move |request| restored.fetch_or(is_restoring(request), Ordering::Relaxed))
}

/// A stand-in for a Job `migrate` that never existed.
fn hand_made_stand_in() -> Manifest {
    let set_aside = json!({"metadata": {}, "spec": {}, "podMetadata": {}});
    job(STAND_IN)
        .annotation("reloader.rs/stands-in-for", "migrate/00000000-0000-0000-0000-000000000000")
        .annotation("reloader.rs/set-aside", &set_aside.to_string())
        .spec(json!({"suspend": true}))
}

/// Kills the operator between its delete of the Job and its create, and returns the stand-in.
async fn interrupt_replacement(world: &World, operator: &mut Operator, migrate: &App<'_>) -> Value {
    let create = operator.proxy().inject(restoring(), Fault::HoldBefore);
    migrate.change("2").await;
    create.reached().await;
    operator.kill();
    world.get(&job(STAND_IN).reference()).await
}

/// Like `World::settle`, and for the watch on Jobs too.
async fn settle_jobs(world: &World, operator: &Operator) {
    App::watched(world, job(&format!("barrier-{}", fastrand::u32(..)))).await;
    world.settle(operator).await;
}

async fn assert_stays_deleted(world: &World, operator: &Operator, migrate: &ObjectRef) {
    eventually("the stand-in to go", async || world.find(&job(STAND_IN).reference()).await.is_none()).await;
    settle_jobs(world, operator).await;
    assert_eq!(world.incarnations(migrate).await, 2, "{:#?}", operator.proxy().writes());
    assert_eq!(world.find(migrate).await, None);
}

#[tokio::test]
async fn a_job_that_its_user_deletes_before_the_replacement_is_recorded_stays_deleted() {
    let world = World::new().await;
    let operator = world.start_operator(&[]).await;
    let migrate = App::watched(&world, job("migrate")).await;
    let next_write = operator.proxy().inject(writes_after_restoring(), Fault::HoldBefore);

    migrate.change("2").await;
    next_write.reached().await;
    world.delete(&migrate).await;
    next_write.release();

    assert_stays_deleted(&world, &operator, &migrate).await;
}

#[tokio::test]
async fn a_job_that_its_user_deletes_before_the_operator_hears_that_it_was_created_stays_deleted() {
    let world = World::new().await;
    let operator = world.start_operator(&[]).await;
    let migrate = App::watched(&world, job("migrate")).await;
    let reply = operator.proxy().inject(restoring().times(1), Fault::HoldAfter);

    migrate.change("2").await;
    reply.reached().await;
    world.delete(&migrate).await;
    reply.release();

    assert_stays_deleted(&world, &operator, &migrate).await;
}

#[tokio::test]
async fn a_job_that_its_user_deletes_while_the_stand_in_cannot_be_removed_stays_deleted() {
    let world = World::new().await;
    let operator = world.start_operator(&[]).await;
    let migrate = App::watched(&world, job("migrate")).await;
    let failing = operator.proxy().inject(Match::request(Verb::Delete, "jobs").name(STAND_IN), Fault::Status(500));

    migrate.change("2").await;
    failing.reached().await;
    world.delete(&migrate).await;
    settle_jobs(&world, &operator).await;
    drop(failing);

    assert_stays_deleted(&world, &operator, &migrate).await;
}

#[tokio::test]
async fn a_genuine_stand_in_restores_its_job_although_the_state_was_deleted_while_the_operator_was_down() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;
    let migrate = App::watched(&world, job("migrate").image("migrations:7")).await;
    interrupt_replacement(&world, &mut operator, &migrate).await;

    world.delete(&state_ref(&migrate)).await;
    operator.start().await;

    eventually_eq("the last pod", Some("migrations:7 2".to_owned()), async || migrate.started().pop()).await;
    eventually("the stand-in to go", async || world.find(&job(STAND_IN).reference()).await.is_none()).await;
    settle_jobs(&world, &operator).await;
    assert_eq!(world.incarnations(&migrate).await, 2);
}

/// Under either field manager, whether a watch or a list shows it.
async fn assert_a_hand_made_stand_in_makes_no_job(world: &World, operator: &mut Operator, tenant: &World) {
    for manager in ["kubectl", "reloader-rs"] {
        let stand_in = tenant.as_manager(manager).create(hand_made_stand_in()).await;
        settle_jobs(world, operator).await;
        operator.restart().await;
        settle_jobs(world, operator).await;

        let mut writes = operator.proxy().writes();
        writes.retain(|write| write.resource == "jobs");
        assert!(writes.is_empty(), "for a stand-in made by {manager}: {writes:?}");
        tenant.delete(&stand_in).await;
    }
}

#[tokio::test]
async fn a_hand_made_stand_in_makes_no_job() {
    let world = World::new().await;
    let mut operator = world.start_operator(&[]).await;

    assert_a_hand_made_stand_in_makes_no_job(&world, &mut operator, &world).await;
}

#[tokio::test]
async fn a_hand_made_stand_in_makes_no_job_in_a_dry_run() {
    let world = World::new().await;
    let mut operator = world.start_operator(&["--dry-run"]).await;

    assert_a_hand_made_stand_in_makes_no_job(&world, &mut operator, &world).await;
}

#[tokio::test]
async fn a_hand_made_stand_in_makes_no_job_in_an_ignored_namespace() {
    let world = World::dedicated_with(ClusterOptions { controllers: false, crd: true }).await;
    let ignored = world.sibling().await;
    let ignore = format!("--namespaces-to-ignore={}", ignored.namespace());
    let mut operator = world.operator().without("--namespaces").args(&[&ignore]).start().await;

    assert_a_hand_made_stand_in_makes_no_job(&world, &mut operator, &ignored).await;
}

#[tokio::test]
async fn a_genuine_stand_ins_annotations_make_no_job_in_another_namespace() {
    let world = World::new().await;
    let other = world.sibling().await;
    let mut operator =
        world.start_operator(&[&format!("--namespaces={},{}", world.namespace(), other.namespace())]).await;
    let migrate = App::watched(&world, job("migrate")).await;
    let genuine = interrupt_replacement(&world, &mut operator, &migrate).await;

    let copy = hand_made_stand_in().merge(json!({"metadata": {"annotations": genuine["metadata"]["annotations"]}}));
    other.as_manager("reloader-rs").create(copy).await;
    operator.start().await;

    world.wait_reloaded(&migrate, 1).await;
    settle_jobs(&other, &operator).await;
    assert_eq!(other.find(&job("migrate").reference()).await, None);
}
