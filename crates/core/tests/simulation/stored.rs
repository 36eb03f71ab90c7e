//! Histories that once failed, and that the generator makes too seldom to be relied on.
//!
//! A failure of a random history prints the body of a test for this file. The long ones are kept whole, with events
//! that do not matter, since only a history that still fails can be shrunk.

use crate::{
    annotations::*,
    history::{
        Event::{self, *},
        Fault::*,
        Flags, History,
        Kind::*,
        Mutation::*,
        Role::*,
        Setup, Shape,
        Watch::*,
    },
    report,
};

fn check(setup: Setup, events: Vec<Event>) {
    let history = History { setup, events };
    if let Err(failure) = report::play(&history).verdict {
        panic!("{}", report::explain(history, &failure));
    }
}

/// An edit is undone, and the standby that is elected afterwards has seen only the edit.
#[test]
fn an_undone_edit_behind_a_new_leaders_watch() {
    let flags = Flags { max_concurrent_rollouts: Some(1), ..Flags::USUAL };
    let apps = vec![
        Shape { replicas: 1, gives_up: true, ..Shape::usual() },
        Shape { annotations: vec![AUTO, EVICT], replicas: 1, gives_up: true, ..Shape::usual() },
        Shape { annotations: vec![AUTO, PAUSE], ..Shape::usual() },
    ];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Create(2), Edit { source: 1, key: 0, value: 2 }, Control(0, 4), LosePod(1), Work(6),
        ToggleSource(2), Work(4), Pass(25000), Kill, Edit { source: 0, key: 0, value: 3 },
        Edit { source: 2, key: 1, value: 2 }, Work(1), Lag(Standby, ConfigMaps), Kill,
        Edit { source: 1, key: 1, value: 3 }, Pass(2000), Edit { source: 1, key: 0, value: 3 },
        Edit { source: 2, key: 1, value: 3 }, Pass(0), Work(1), Edit { source: 0, key: 0, value: 1 }, Pass(0), Work(8),
        Run(400), Work(1), Create(0), Restart, Restart, Edit { source: 1, key: 1, value: 3 }, Pass(25000), Restart,
        Failover, Pass(3000), Control(0, 4), Edit { source: 1, key: 1, value: 3 }, Delete(0), ToggleSource(0),
        LosePod(1), Edit { source: 0, key: 0, value: 3 }, Pass(0), Edit { source: 0, key: 0, value: 2 },
        Edit { source: 1, key: 0, value: 3 }, Pass(70000), Pass(400), Run(2000), Create(2), Work(9),
        Edit { source: 2, key: 0, value: 1 }, Pass(0), Work(7), Run(2000), Control(0, 1), Pass(3000), Create(0),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// An intent is past its deadline, and the reply to its patch is lost. It must keep its slot.
#[test]
fn an_overdue_intent_whose_reply_is_lost() {
    let flags = Flags {
        annotation_markers: true,
        debounce_seconds: 0,
        max_concurrent_rollouts: Some(1),
        halt_after_failures: Some(2),
        ..Flags::USUAL
    };
    let apps = vec![Shape { replicas: 1, ..Shape::usual() }, Shape::usual(), Shape::usual()];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Pass(3000), Failover, Work(4), Edit { source: 0, key: 0, value: 2 },
        Relist(Leader, Workloads), Work(3), Fail(ReplyLost, 0), Freeze(0), Freeze(70000), Pass(1000), Work(2),
        Lag(Standby, Secrets), Control(2, 1), Fail(ReplyLost, 2), Failover, Edit { source: 1, key: 1, value: 3 },
        Pass(0), Freeze(2000), Work(5), Edit { source: 0, key: 0, value: 1 }, Relist(Leader, States), Failover,
        Pass(400), Failover, Pass(3000), Failover, Fail(ReplyLost, 4), Fail(ReplyLost, 1), Control(0, 5), Work(9),
        Freeze(3000), Renew, Edit { source: 0, key: 0, value: 9 }, Edit { source: 1, key: 1, value: 1 }, Failover,
        Work(1), Renew, Failover, Pass(400), Failover, Control(1, 3),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// A user skips a reload whose source has been deleted meanwhile.
#[test]
fn a_skip_of_a_deleted_source() {
    let flags = Flags { annotation_markers: true, debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Work(4), Work(5), Edit { source: 2, key: 0, value: 0 }, Pass(0), Work(5), Work(9),
        Fail(Dropped, 4), Pause(0), Edit { source: 0, key: 0, value: 2 }, Pass(0), Work(7), Pass(2000),
        Edit { source: 1, key: 0, value: 3 }, Pass(0), Work(5), Skip(0), Skip(0), DeleteSource(1), Label(1), Run(70000),
        Resume(0), Fail(ReplyLost, 0), Probe(0), Work(2), InheritPause(0), Probe(0),
        Edit { source: 0, key: 1, value: 1 }, Pass(0), Work(7), Trickle(Standby, States), Trickle(Standby, Workloads),
        Fail(Dropped, 3), Probe(0), Fail(ReplyLost, 4), Run(3000), Run(25000), Rollback(0), Fail(ReplyLost, 4),
        Edit { source: 2, key: 0, value: 2 }, Edit { source: 1, key: 0, value: 2 }, Pass(0), Work(4),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// A Job's state is lost during its replacement, and the new leader has not seen the stand-in.
#[test]
fn a_jobs_state_lost_behind_a_new_leaders_watch_of_jobs() {
    let flags = Flags { annotation_markers: true, debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { replicas: 1, gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Usurp(1), Edit { source: 2, key: 0, value: 2 }, Pass(0), Work(5), Lag(Standby, Workloads),
        Skip(0), Edit { source: 0, key: 0, value: 2 }, Pass(0), Work(3), Undo(0), Edit { source: 1, key: 1, value: 2 },
        Pass(0), Work(2), Lag(Leader, ConfigMaps), Label(0), Release(0), Run(70000),
        Edit { source: 1, key: 1, value: 3 }, Pass(0), Work(8), DeleteState(0), Failover, Pass(3000),
        Edit { source: 1, key: 1, value: 1 }, Delete(0), Edit { source: 0, key: 0, value: 1 },
        Edit { source: 0, key: 0, value: 1 }, Create(0), Edit { source: 2, key: 1, value: 3 }, Pass(0), Work(6),
        Work(1), Lag(Standby, ConfigMaps), Control(0, 1), Work(4), Run(70000), Renew, Renew, Renew, Usurp(5), Undo(1),
        Edit { source: 0, key: 0, value: 3 },
    ];
    check(Setup::new(Job, flags, apps), events);
}

/// A new workload loses its state before the Lease says that it had one.
#[test]
fn a_state_lost_before_the_watermark_covers_its_workload() {
    let flags = Flags { annotation_markers: true, debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape::usual()];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Annotate(0, ANNOTATIONS), Release(0), Edit { source: 0, key: 0, value: 0 }, Run(2000),
        Work(3), Work(7), Edit { source: 2, key: 0, value: 1 }, RotateKey, Create(0), Skip(0), Annotate(0, NOTIFY),
        Annotate(0, AUTO), Pass(0), Edit { source: 1, key: 0, value: 2 }, Pass(0), Freeze(2000), Work(6), Pass(3000),
        Work(4), Run(0), Edit { source: 2, key: 1, value: 3 }, Pass(0), Freeze(2000), Work(5),
        Edit { source: 0, key: 0, value: 3 }, Create(0), Pass(3000), Edit { source: 1, key: 1, value: 0 }, Pass(0),
        Freeze(2000), Work(3), Delete(0), Freeze(70000), Freeze(2000), Annotate(0, ANNOTATIONS), Release(0), Create(0),
        WipeStatus(0), Refuse(0), DeleteState(0), Skip(0), Edit { source: 1, key: 0, value: 1 },
        Edit { source: 1, key: 0, value: 2 }, Create(0), Pass(400), Work(7), Probe(0), Work(9), Refuse(0), Run(1000),
        Work(1), Edit { source: 0, key: 0, value: 1 }, Pass(0), Freeze(2000), Work(6), DeleteState(0), RotateKey,
    ];
    check(Setup::new(CronJob, flags, apps), events);
}

/// A Job's state is lost while the old leader's delete of the Job is on its way.
#[test]
fn a_jobs_state_lost_while_a_deposed_leader_deletes_the_job() {
    let flags = Flags { annotation_markers: true, ..Flags::USUAL };
    let apps = vec![Shape::usual()];
    #[rustfmt::skip]
    let events = vec![
        Freeze(25000), Edit { source: 2, key: 0, value: 1 }, Pass(0), Freeze(2000), Work(6),
        Trickle(Standby, Workloads), Create(0), Edit { source: 0, key: 0, value: 0 }, Pass(70000), Work(7), Delete(0),
        Edit { source: 0, key: 0, value: 1 }, Annotate(0, AUTO), Run(400), Split, Edit { source: 0, key: 0, value: 1 },
        Trickle(Leader, ConfigMaps), Pass(70000), Pass(25000), Trickle(Leader, ConfigMaps), Work(6), WipeStatus(0),
        Renew, Edit { source: 0, key: 0, value: 3 }, Pass(0), Freeze(2000), Work(2), Renew, Renew, Work(7), Work(5),
        Edit { source: 0, key: 1, value: 0 }, DeleteState(0), Usurp(3), Delete(0), DeleteState(0), Create(0),
        WipeStatus(0), Control(0, 2), Freeze(0), DeleteState(0), Create(0), Edit { source: 0, key: 1, value: 1 },
        WipeStatus(0), Renew, Edit { source: 1, key: 0, value: 3 }, Edit { source: 1, key: 1, value: 1 }, Pass(0),
        Freeze(2000), Work(3), Work(2), Usurp(6), Usurp(5), Edit { source: 1, key: 0, value: 2 },
        Edit { source: 1, key: 0, value: 3 }, Freeze(0), Control(0, 3), Edit { source: 2, key: 1, value: 0 },
    ];
    check(Setup::new(Job, flags, apps), events);
}

/// A source that a pattern matches is deleted just after the workload is created. The standby sees the two in the other
/// order.
#[test]
fn a_matched_source_deleted_just_after_the_workloads_creation() {
    let flags = Flags { debounce_seconds: 0, reload_on_create: true, reload_on_delete: true, ..Flags::USUAL };
    let apps = vec![Shape { annotations: vec![NAMED, NAMED_SECRET], gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Replace(0), Create(0), Undo(2), Trickle(Leader, States), Skip(0), Edit { source: 0, key: 0, value: 1 },
        Lag(Standby, Workloads), Edit { source: 0, key: 1, value: 3 }, Pass(0), Freeze(2000), Work(7),
        Lag(Standby, States), Pass(25000), Edit { source: 1, key: 1, value: 2 }, Pass(0), Freeze(2000), Work(7),
        Replace(0), Label(0), Label(0), Run(0), Failover, Pass(3000),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// An intent takes the place of a rollout that is failing, and then passes its own deadline.
#[test]
fn an_overdue_intent_that_replaced_a_failing_rollout() {
    let flags = Flags {
        annotation_markers: true,
        max_concurrent_rollouts: Some(2),
        halt_after_failures: Some(1),
        ..Flags::USUAL
    };
    let apps = vec![
        Shape { replicas: 1, gives_up: true, ..Shape::usual() },
        Shape { replicas: 1, ..Shape::usual() },
        Shape::usual(),
        Shape { annotations: vec![AUTO, EVICT], gives_up: true, ..Shape::usual() },
    ];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Control(3, 2), Edit { source: 0, key: 0, value: 9 }, Fail(Dropped, 3), Control(3, 5),
        Lag(Leader, Secrets), Work(9), Fail(ReplyLost, 4), Work(8), Failover, Work(5),
        Edit { source: 0, key: 0, value: 3 }, Fail(ReplyLost, 2), Pass(2000), Fail(Dropped, 3), Kill, Pass(2000),
        Edit { source: 0, key: 1, value: 2 }, Pass(0), Freeze(2000), Work(3), Failover,
        Edit { source: 0, key: 0, value: 0 }, Pass(0), Freeze(2000), Work(7), Pass(25000),
        Edit { source: 0, key: 0, value: 9 }, Relist(Standby, Secrets), Label(2), Relist(Leader, ConfigMaps),
        Relist(Leader, Secrets), Control(2, 5), Fail(ReplyLost, 3), Failover, Pass(25000), Lag(Leader, ConfigMaps),
        Edit { source: 1, key: 0, value: 2 }, Pass(0), Freeze(2000), Work(4), Freeze(70000), Fail(Dropped, 1), Pass(0),
        Edit { source: 0, key: 0, value: 9 }, Run(2000), Pass(1000),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// An eviction takes the place of an unfinished one, and is given up before it has finished.
#[test]
fn an_eviction_that_replaced_another_and_is_cut_short() {
    let flags = Flags { debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { annotations: vec![AUTO, EVICT], ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Relist(Standby, Secrets), DeleteSource(2), Relist(Standby, ConfigMaps), Pass(2000),
        Edit { source: 1, key: 0, value: 3 }, Work(1), Edit { source: 0, key: 0, value: 3 }, Replace(0),
        Edit { source: 0, key: 0, value: 2 }, Pass(0), Freeze(2000), Work(3), Lag(Standby, States), Pass(2000),
        DeleteSource(0), Annotate(0, ANNOTATIONS), Usurp(6), Fail(ReplyLost, 2), Relist(Leader, Secrets), Freeze(3000),
        Failover, Pass(3000), Relist(Leader, Workloads), Control(0, 4), Fail(ReplyLost, 2), Replace(0),
        Fail(ReplyLost, 3), Fail(ReplyLost, 4), Annotate(0, NOTIFY), Fail(ReplyLost, 1), Control(0, 1), Replace(0),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// A lagging watch shows a deploy only while pods are being evicted for a change that came after it.
#[test]
fn a_deploy_that_shows_late_during_the_eviction_for_a_later_change() {
    let flags = Flags::USUAL;
    let apps = vec![Shape { annotations: vec![AUTO, EVICT], gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Control(0, 4), Restart, Run(0), Edit { source: 0, key: 0, value: 1 }, Pass(0), Work(1),
        Edit { source: 0, key: 0, value: 9 }, Work(9), Renew, Work(4), Lag(Standby, Secrets), Replace(0), Rollback(0),
        Restart, Rollback(0), Work(5), Work(7), Edit { source: 0, key: 0, value: 9 }, Work(1), Deploy(0), Kill, Work(6),
        Refuse(0), Edit { source: 0, key: 0, value: 2 }, Work(9), Edit { source: 1, key: 0, value: 3 }, Run(0),
        Control(0, 1), Collect, Edit { source: 2, key: 1, value: 3 }, Edit { source: 0, key: 1, value: 2 }, Pass(0),
        Work(6), Run(1000), Failover, Pass(3000), Control(0, 1), Edit { source: 1, key: 0, value: 0 }, Deploy(0),
        Work(5), Edit { source: 0, key: 1, value: 0 }, Pass(0), Work(7), Control(0, 2), Pass(1000),
        Trickle(Leader, Workloads), Fail(Dropped, 3), Edit { source: 0, key: 0, value: 1 }, Pass(70000),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// A rollback takes the marker out before the state records it, and it is written again.
#[test]
fn a_marker_that_goes_in_again_after_a_rollback() {
    let flags = Flags { annotation_markers: true, ..Flags::USUAL };
    let apps = vec![Shape { replicas: 1, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Fail(ReplyLost, 2), Edit { source: 0, key: 0, value: 3 },
        Edit { source: 1, key: 0, value: 1 }, Pass(0), Work(8), Run(0), Pass(2000),
        Edit { source: 0, key: 0, value: 0 }, Pass(2000), Work(8), Control(0, 5), Fail(ReplyLost, 1),
        Edit { source: 1, key: 0, value: 1 }, Pass(0), Work(6), Rollback(0), Usurp(5),
        Edit { source: 1, key: 0, value: 2 }, Usurp(1), Edit { source: 1, key: 0, value: 2 }, Restart, Usurp(3),
        Work(5), Pass(1000), Rollback(0), Fail(ReplyLost, 1), Edit { source: 0, key: 0, value: 3 },
        Edit { source: 2, key: 1, value: 3 }, Pass(0), Work(2), Fail(ReplyLost, 0), Reinstall, Split,
        Edit { source: 0, key: 0, value: 3 }, Pass(2000), Work(1), Restart, Split,
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// The operator hears of two edits before it hears of the workload that was created ahead of them.
#[test]
fn two_edits_that_overtake_the_creation_of_the_workload() {
    let flags = Flags { webhook: true, ..Flags::USUAL };
    let apps = vec![Shape { replicas: 1, gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Create(0), Edit { source: 0, key: 0, value: 0 }, Edit { source: 0, key: 0, value: 1 },
        Work(9), Edit { source: 0, key: 0, value: 0 }, Pass(0), Freeze(2000), Work(4),
        Edit { source: 0, key: 0, value: 0 }, Deploy(0), Edit { source: 0, key: 1, value: 2 }, DeleteState(0), Work(7),
        Edit { source: 1, key: 0, value: 0 }, Fail(ReplyLost, 3), Edit { source: 0, key: 0, value: 0 }, Pass(0),
        Freeze(2000), Work(8), Fail(ReplyLost, 2), Deploy(0), Freeze(1000), Deploy(0),
    ];
    check(Setup::new(CronJob, flags, apps), events);
}

/// A deleted source returns and is deleted again, and the new leader's watch stopped in between.
#[test]
fn a_deleted_source_that_came_and_went_behind_a_new_leaders_watch() {
    let flags = Flags {
        annotation_markers: true,
        debounce_seconds: 0,
        reload_on_create: true,
        reload_on_delete: true,
        ..Flags::USUAL
    };
    let apps = vec![Shape { gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Renew, Collect, Usurp(8), Edit { source: 0, key: 1, value: 3 }, RotateKey, Rollback(0), Work(4),
        Renew, Refuse(0), DeleteSource(0), Rollback(0), Usurp(6), Run(25000), Rollback(0), Usurp(7),
        Edit { source: 0, key: 0, value: 2 }, Pass(0), Work(2), Pass(3000), Rollback(0),
        Edit { source: 0, key: 1, value: 1 }, Work(3), Lag(Standby, ConfigMaps), Trickle(Leader, Workloads), Renew,
        Run(70000), Work(2), Refuse(0), Trickle(Leader, Workloads), Undo(0), Renew, Pass(3000),
        Edit { source: 1, key: 0, value: 3 }, Pass(0), Work(7), Work(8), Control(0, 1), Failover, Pass(3000), Work(2),
        Work(8), Run(25000), DeleteSource(1), Run(70000), Refuse(0), Run(0), DeleteSource(0), Pass(2000),
        Edit { source: 0, key: 1, value: 2 }, Pass(0), Work(4), Pass(3000), Trickle(Leader, States), Renew,
        DeleteSource(2), Renew, DeleteSource(1),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

/// An edit comes before the first status, the source is then ignored, and pods start. One write takes the edit back and
/// removes `ignore`. What the source held before the first edit no longer says what the pods have.
#[test]
fn an_edit_that_removes_ignore_and_restores_content_from_before_the_first_status() {
    let flags = Flags::USUAL;
    let apps = vec![Shape { gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 1, key: 0, value: 0 }, Deploy(0), Ignore(1), Run(1000), EditAndUnignore { source: 1, value: 1 },
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn content_that_goes_there_and_back_unseen_is_not_absorbed_by_the_reload_in_between() {
    let flags =
        Flags { annotation_markers: true, debounce_seconds: 0, max_concurrent_rollouts: Some(2), ..Flags::USUAL };
    let apps = vec![
        Shape { replicas: 1, ..Shape::usual() },
        Shape { annotations: vec![AUTO, PAUSE], ..Shape::usual() },
        Shape { annotations: vec![AUTO, EVICT], gives_up: true, ..Shape::usual() },
        Shape { annotations: vec![AUTO, LONG_PAUSE], gives_up: true, lingers: true, ..Shape::usual() },
    ];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 0, key: 0, value: 3 }, Lag(Standby, ConfigMaps), Edit { source: 0, key: 0, value: 2 }, Run(0),
        Edit { source: 0, key: 0, value: 3 }, Relist(Standby, ConfigMaps), Failover,
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_marker_that_is_removed_during_the_soak() {
    let flags = Flags { annotation_markers: true, debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { annotations: vec![AUTO, SOAK], ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 1, key: 0, value: 2 }, Run(3000), Replace(0),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_pod_as_young_as_the_soak_crashes_while_no_replica_looks() {
    let flags = Flags { halt_after_failures: Some(1), ..Flags::USUAL };
    let apps = vec![
        Shape { annotations: vec![AUTO, AFTER_1], replicas: 1, lingers: true, ..Shape::usual() },
        Shape { namespace: 1, gives_up: true, lingers: true, ..Shape::usual() },
        Shape { annotations: vec![AUTO, EVICT], namespace: 2, gives_up: true, ..Shape::usual() },
        Shape { annotations: vec![AUTO, LONG_PAUSE], replicas: 1, gives_up: true, ..Shape::usual() },
        Shape { namespace: 1, replicas: 1, ..Shape::usual() },
    ];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 0, key: 0, value: 7 }, Replicate { source: 0, to: 2 }, Run(3000), Failover, Freeze(25000),
    ];
    let namespaces = vec![vec![STAGE_3], vec![CAP_1], vec![CAP_1, SOAK]];
    check(Setup { kind: Deployment, flags, namespaces, apps }, events);
}

#[test]
fn a_lagging_watch_shows_the_job_from_before_the_last_replacement() {
    let flags = Flags { debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 0, key: 1, value: 2 }, Lag(Leader, Workloads), Run(400), Edit { source: 0, key: 1, value: 0 },
        Pass(3000), Control(0, 1), Edit { source: 1, key: 0, value: 0 }, Work(3),
    ];
    check(Setup::new(Job, flags, apps), events);
}

#[test]
fn a_rollout_that_lost_its_slot_and_makes_progress_passes_none_on() {
    let flags = Flags { debounce_seconds: 0, max_concurrent_rollouts: Some(2), ..Flags::USUAL };
    let apps = vec![
        Shape { replicas: 1, gives_up: true, ..Shape::usual() },
        Shape { annotations: vec![AUTO, LONG_TIMEOUT], gives_up: true, ..Shape::usual() },
        Shape { replicas: 1, gives_up: true, ..Shape::usual() },
    ];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 0, key: 0, value: 2 }, Pass(70000), Undo(0),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_key_that_a_list_showed_to_be_added_is_edited_in_the_same_second() {
    let flags = Flags { annotation_markers: true, debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape {
        annotations: vec![AUTO, USED_KEYS],
        replicas: 1,
        names_keys: true,
        gives_up: true,
        ..Shape::usual()
    }];
    #[rustfmt::skip]
    let events = vec![
        Work(7), ToggleKey(0), Control(0, 9), Restart, Edit { source: 0, key: 1, value: 3 },
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_source_that_loses_ignore_unwatched_and_then_goes_there_and_back() {
    let flags = Flags::USUAL;
    let apps =
        vec![Shape { annotations: vec![AUTO, EVICT], replicas: 1, gives_up: true, lingers: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Renew, Ignore(1), Pass(1000), EditAndUnignore { source: 1, value: 3 }, Restart, Undo(1),
        Edit { source: 1, key: 0, value: 3 },
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_change_joins_a_reload_whose_first_status_had_no_room_for_a_version() {
    let flags = Flags { debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { annotations: vec![AUTO, EVICT], replicas: 1, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Work(9), Edit { source: 0, key: 1, value: 0 }, Split, Usurp(7), Lag(Standby, ConfigMaps),
        Edit { source: 0, key: 1, value: 1 }, Run(2000), DeleteState(0), Edit { source: 1, key: 0, value: 2 }, Usurp(6),
        Work(6), Usurp(8),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_soak_does_not_end_on_a_lagging_watch_of_pods() {
    let flags = Flags { annotation_markers: true, debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![
        Shape { annotations: vec![AUTO, DEBOUNCE], ..Shape::usual() },
        Shape { annotations: vec![AUTO, EVICT], namespace: 1, gives_up: true, ..Shape::usual() },
        Shape { namespace: 2, ..Shape::usual() },
        Shape { replicas: 1, lingers: true, ..Shape::usual() },
    ];
    #[rustfmt::skip]
    let events = vec![
        Lag(Standby, Pods), Edit { source: 6, key: 0, value: 7 }, Replicate { source: 6, to: 0 }, Failover, Run(25000),
    ];
    let namespaces = vec![vec![STAGE_1, SOAK], vec![STAGE_2], vec![STAGE_3, SOAK]];
    check(Setup { kind: Deployment, flags, namespaces, apps }, events);
}

#[test]
fn a_broken_pod_that_is_replaced_between_the_fix_and_its_marker() {
    let flags = Flags { debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { replicas: 1, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 0, key: 0, value: 9 }, Run(0), Edit { source: 0, key: 0, value: 2 }, Work(1), Refuse(0),
        Edit { source: 1, key: 0, value: 9 }, DeleteBrokenPods(0), RotateKey, Run(3000),
    ];
    check(Setup::new(StatefulSet, flags, apps), events);
}

#[test]
fn an_unused_key_goes_there_and_back_around_the_deploy_that_adds_it() {
    let flags = Flags { debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { annotations: vec![AUTO, USED_KEYS], replicas: 1, names_keys: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 0, key: 1, value: 2 }, Work(6), Kill, ToggleKey(0), Control(0, 9), Pass(3000),
        Edit { source: 0, key: 1, value: 1 },
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn an_edit_of_an_ignored_source_that_the_watch_showed_is_a_baseline() {
    let flags = Flags::USUAL;
    let apps = vec![Shape { gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Renew, Pass(3000), Restart, Ignore(0), Edit { source: 0, key: 0, value: 2 }, Run(3000), Ignore(0),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_rollback_past_the_template_before_a_mutated_marker() {
    let flags = Flags::USUAL;
    let apps = vec![Shape { annotations: vec![AUTO, PAUSE], gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Refuse(0), Edit { source: 0, key: 0, value: 3 }, Refuse(0), Pass(25000), Release(0), Mutate(0, RenameVariables),
        Edit { source: 1, key: 0, value: 2 }, Work(8), Replace(0),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_late_change_supersedes_a_reload_for_a_later_one() {
    let flags = Flags { debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { annotations: vec![AUTO, EVICT], replicas: 1, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Work(9), Edit { source: 0, key: 1, value: 0 }, Split, Usurp(7), Lag(Standby, ConfigMaps),
        Edit { source: 0, key: 1, value: 1 }, Run(2000), DeleteState(0), Edit { source: 1, key: 0, value: 2 }, Usurp(4),
        Usurp(6), Work(6), Usurp(8),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_lagging_watch_has_shown_no_pod_at_all() {
    let flags = Flags { debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { replicas: 1, lingers: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Run(1000), Pass(70000), Run(70000), Lag(Standby, Pods), Create(0), Failover,
        Edit { source: 1, key: 0, value: 3 }, Run(15000), Edit { source: 1, key: 1, value: 0 }, Run(70000), Run(70000),
        Pass(2000), Run(2000),
    ];
    let namespaces = vec![vec![AUTO, WINDOW, WINDOW_DURATION, ENFORCE]];
    check(Setup { kind: Deployment, flags, namespaces, apps }, events);
}

#[test]
fn a_reload_fails_on_a_change_that_was_still_pending() {
    let flags = Flags {
        annotation_markers: true,
        max_concurrent_rollouts: Some(2),
        halt_after_failures: Some(1),
        ..Flags::USUAL
    };
    let apps = vec![
        Shape { replicas: 1, gives_up: true, lingers: true, ..Shape::usual() },
        Shape::usual(),
        Shape { lingers: true, ..Shape::usual() },
        Shape::usual(),
    ];
    #[rustfmt::skip]
    let events = vec![
        Edit { source: 1, key: 1, value: 3 }, Pass(0), Freeze(2000), Work(4), Work(6),
        Edit { source: 0, key: 0, value: 9 }, Run(25000), Edit { source: 1, key: 0, value: 3 }, Pass(0),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn a_long_outage_does_not_end_the_wait_for_an_unrecorded_change() {
    let flags = Flags::USUAL;
    let apps = vec![
        Shape { annotations: vec![AUTO, SOAK], ..Shape::usual() },
        Shape { gives_up: true, ..Shape::usual() },
        Shape { annotations: vec![AUTO, AFTER_2], replicas: 1, gives_up: true, ..Shape::usual() },
        Shape { annotations: vec![AUTO, AFTER_2], replicas: 1, ..Shape::usual() },
    ];
    #[rustfmt::skip]
    let events = vec![
        Pass(0), Edit { source: 0, key: 1, value: 0 }, Fail(Dropped, 2), Work(3), Freeze(70000),
    ];
    check(Setup::new(Deployment, flags, apps), events);
}

#[test]
fn an_edit_counts_after_an_opt_in_that_comes_while_the_state_is_being_deleted() {
    let flags = Flags { annotation_markers: true, debounce_seconds: 0, ..Flags::USUAL };
    #[rustfmt::skip]
    let events = vec![
        Run(2000), Annotate(0, AUTO), Work(3), Annotate(0, AUTO), Edit { source: 1, key: 1, value: 3 },
    ];
    check(Setup::new(StatefulSet, flags, vec![Shape::usual()]), events);
}

/// The fix comes with no debounce, so the evicted pod's replacement is created in the very second of the change.
#[test]
fn a_broken_pod_below_a_partition() {
    let flags = Flags { annotation_markers: true, debounce_seconds: 0, ..Flags::USUAL };
    let apps = vec![Shape { annotations: vec![AUTO, SOAK], gives_up: true, ..Shape::usual() }];
    #[rustfmt::skip]
    let events = vec![
        Create(0), Partition(0), Edit { source: 1, key: 0, value: 7 }, Run(25000), Edit { source: 1, key: 0, value: 2 },
        Run(3000),
    ];
    check(Setup::new(StatefulSet, flags, apps), events);
}
