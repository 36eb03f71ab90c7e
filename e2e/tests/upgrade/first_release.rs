//! Taking over from the first release, which was killed with a workload at every point of a reload.

use reloader_api::{Change, Pause, Pending};
use reloader_e2e::prelude::*;

use crate::recording::{ARGS, JOB_STEPS, NAMESPACE, POD_NAME, Recording, stall_rollouts};
use crate::restore::restore;

/// The Deployments that have nothing to do until something else happens.
const AT_REST: [(&str, Phase); 11] = [
    ("current", Phase::Current),
    ("used-keys", Phase::Current),
    ("reloaded", Phase::Current),
    ("annotated", Phase::Current),
    ("pending", Phase::Pending),
    ("paused", Phase::Paused),
    ("rolling-out", Phase::RollingOut),
    ("failed", Phase::Failed),
    ("halted", Phase::Halted),
    ("reverted", Phase::Reverted),
    ("stalled", Phase::Stalled),
];

/// How each Deployment ends: its reloads, its template's changes under both releases, and the version in its pod.
const IN_THE_END: [(&str, i64, usize, &str); 15] = [
    ("current", 0, 0, "1"),
    ("used-keys", 0, 0, "1"),
    ("reloaded", 1, 1, "2"),
    ("annotated", 1, 1, "2"),
    ("pending", 1, 1, "2"),
    ("unpatched", 1, 1, "2"),
    ("patched", 1, 1, "2"),
    ("paused", 1, 1, "2"),
    ("rolling-out", 1, 1, "2"),
    ("failed", 1, 1, "2"),
    ("halted", 1, 1, "2"),
    ("stalled", 1, 1, "2"),
    ("edited-later", 1, 1, "2"),
    ("created-later", 1, 1, "2"),
    // The recording has neither the marker nor its removal, so this is the reload that the test releases.
    ("reverted", 2, 1, "2"),
];

#[tokio::test]
async fn its_states_lease_key_and_stand_ins_are_taken_over_with_nothing_lost_and_nothing_restarted() {
    let world = World::named(&Cluster::shared().await.unwrap(), NAMESPACE).await;
    stall_rollouts(&world);
    restore(&world, &Recording::read("e2e/tests/upgrade/fixtures/first-release")).await;
    let key = world.get(&ObjectRef::secret("reloader-digest-key")).await;
    let mut stored = Vec::new();
    for (name, phase) in AT_REST {
        let web = ObjectRef::deployment(name);
        let status = world.status(&web).await;
        assert_eq!(status.phase, phase, "{web} as it was recorded");
        stored.push((world.rollouts(&web).await, status, web));
    }

    // Between the two releases. Only the old key shows the first edit, and only the old watermark the second.
    world.set(&ObjectRef::secret("edited-later-config"), "version", "2").await;
    let created_later = reloader_e2e::App::create(&world, deployment("created-later")).await;
    world.wait_rolled_out(&created_later).await;
    next_second().await;
    created_later.change("2").await;
    let operator = world.operator().pod_name(POD_NAME).args(&ARGS).start().await;

    world.settle(&operator).await;
    for (rollouts, old, web) in &stored {
        let new = world.wait_phase(web, old.phase).await;
        assert_eq!(world.rollouts(web).await, *rollouts, "the rollouts of {web}");
        assert_eq!((new.reloads, &new.history), (old.reloads, &old.history), "{web}");
        let times = |pause: Pause| (pause.paused_at, pause.deadline);
        assert_eq!(new.pause.map(times), old.pause.clone().map(times), "the pause of {web}");
        assert_eq!(new.reload.map(|it| it.id), old.reload.clone().map(|it| it.id), "the reload of {web}");
        assert_eq!(pending_changes(new.pending), pending_changes(old.pending.clone()), "{web}");
    }
    assert_eq!(world.get(&ObjectRef::of(&key)).await["data"], key["data"]);
    assert_every_job_was_replaced_once(&world).await;

    end_every_wait(&world).await;
    for (name, reloads, ..) in IN_THE_END {
        world.wait_reloaded(&ObjectRef::deployment(name), reloads).await;
    }
    world.settle(&operator).await;
    for (name, reloads, rollouts, version) in IN_THE_END {
        let web = ObjectRef::deployment(name);
        assert_eq!((world.status(&web).await.reloads, world.rollouts(&web).await), (reloads, rollouts), "{web}");
        let pods = world.live_pods(&web).await;
        let read: Vec<_> = pods.iter().flat_map(|pod| pod.content.values()).map(|data| &data["version"]).collect();
        assert_eq!(read, [version], "the pods of {web}");
    }
    assert_eq!(world.jobs(&cron_job("report").reference()).await, 1);
    assert!(!operator.logs().contains("discarded"), "{}", operator.logs());
}

/// Without their authors, which the first release did not store.
fn pending_changes(pending: Option<Pending>) -> Vec<Change> {
    let changes = pending.into_iter().flat_map(|pending| pending.changes);
    changes.map(|change| Change { manager: None, at: None, ..change }).collect()
}

async fn assert_every_job_was_replaced_once(world: &World) {
    let mut names = JOB_STEPS.map(String::from).to_vec();
    names.sort();
    let jobs = async || world.list("batch/v1", "Job").await.iter().map(|job| ObjectRef::of(job).name).collect();
    eventually_eq("the Jobs, without a stand-in,", names, jobs).await;
    for name in JOB_STEPS {
        let job = job(name).reference();
        assert_eq!(world.wait_reloaded(&job, 1).await.reloads, 1, "{job}");
        assert_eq!(world.incarnations(&job).await, 2, "{job}");
        assert_eq!(world.get(&job).await["metadata"]["labels"]["team"], "payments", "{job}");
        let source = ObjectRef::secret(&format!("{name}-config"));
        let pod = eventually("a second pod", async || world.started_pods(&job).get(1).cloned()).await;
        assert_eq!(pod.value(&source, "version"), Some("2"), "{job}");
    }
}

async fn end_every_wait(world: &World) {
    let web = ObjectRef::deployment;
    world.kubelet().release();
    world.annotate(&web("pending"), "reloader.rs/hold", None).await;
    world.annotate(&cron_job("report").reference(), "reloader.rs/hold", None).await;
    world.annotate(&web("stalled"), "configmap.reloader.stakater.com/reload", None).await;
    world.patch_status(&state_ref(&web("paused")), json!({"pause": {"deadline": jiff::Timestamp::now()}})).await;
    world.reloader(&["release", "deploy/reverted"]).await.success();
}
