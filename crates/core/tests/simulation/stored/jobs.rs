//! A Job is replaced while its state is lost or a watch lags.

use super::*;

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
