//! A cluster and two replicas, and playing a history on them.

use jiff::{SignedDuration, Timestamp};
use reloader_core::step::Step;

use crate::{
    annotations::HOLD,
    cluster::{BAD, Cluster, Reply, SOURCES},
    history::{Event, Fault, History, Role, Setup},
    promises::{Promises, Request, Verdict, broken},
    replica::{Replica, Run},
};

/// More moves than any burst of work takes.
const ENDLESS: usize = 3000;

/// Longer than any wait, pause or timeout in a scenario.
const LONG: i64 = 45 * 60 * 1000;

pub struct World {
    pub cluster: Cluster,
    pub promises: Promises,
    /// Every event and request, if somebody is to read them.
    pub transcript: Option<Vec<String>>,
    /// The leader, unless it is down, and the standby.
    replicas: [Option<Replica>; 2],
    fault: Option<(Fault, usize)>,
}

impl World {
    /// The workloads run, and the operator has just been installed.
    pub fn new(setup: &Setup) -> Self {
        let cluster = Cluster::new(setup);
        let mut replicas = [(); 2].map(|()| Replica::start(&cluster));
        replicas[0].elect(&cluster);
        Self { promises: Promises::new(&cluster), cluster, transcript: None, replicas: replicas.map(Some), fault: None }
    }

    /// Plays the history to its end, lets everything settle, and judges it.
    pub fn live_through(&mut self, history: &History) -> Verdict {
        self.play(&history.events)?;
        self.settle()
    }

    pub fn play(&mut self, events: &[Event]) -> Verdict {
        events.iter().try_for_each(|event| self.happen(*event))
    }

    fn happen(&mut self, event: Event) -> Verdict {
        if let Some(transcript) = &mut self.transcript {
            transcript.push(format!("{event:?}"));
        }
        let cluster = &mut self.cluster;
        // A user who deletes a Job while it is being replaced cannot be told from the replacement.
        if matches!(event, Event::Create(app) | Event::Delete(app) if cluster.apps[app].stand_in.is_some()) {
            return Ok(());
        }
        cluster.suffer(event);
        let positions: Vec<_> = self.replicas.iter().flatten().map(|replica| replica.positions).collect();
        self.promises.note(cluster, event, &positions);

        let [leader, standby] = &mut self.replicas;
        match event {
            Event::Control(app, steps) => (0..steps).for_each(|_| _ = self.control(app)),
            Event::Collect => self.promises.collect_garbage(cluster)?,
            Event::Work(moves) => (0..moves).try_for_each(|_| self.work(Role::Leader).map(drop))?,
            Event::Usurp(moves) => (0..moves).try_for_each(|_| self.work(Role::Standby).map(drop))?,
            Event::Freeze(millis) => cluster.now += SignedDuration::from_millis(millis),
            Event::Pass(millis) => self.pass(millis, false)?,
            Event::Run(millis) => self.pass(millis, true)?,
            Event::Lag(role, watch) | Event::Trickle(role, watch) | Event::Relist(role, watch) => {
                let Some(replica) = &mut self.replicas[role as usize] else { return Ok(()) };
                match event {
                    Event::Lag(..) => replica.lagging[watch as usize] ^= true,
                    Event::Trickle(..) => _ = replica.receive(cluster, watch),
                    _ => replica.relist(cluster, watch),
                }
            }
            Event::Fail(fault, later) => self.fault = Some((fault, later)),
            Event::Kill => *leader = None,
            Event::Restart => leader.insert(Replica::start(cluster)).elect(cluster),
            Event::RotateKey => {
                cluster.rotate_key();
                *standby = None;
                leader.insert(Replica::start(cluster)).elect(cluster);
            }
            Event::Failover | Event::Split | Event::Reinstall => {
                if event == Event::Reinstall {
                    cluster.reinstall();
                }
                std::mem::swap(leader, standby);
                standby.iter_mut().filter(|_| event == Event::Failover).for_each(Replica::step_down);
                leader.take_if(|replica| replica.installed != cluster.installed);
                leader.get_or_insert_with(|| Replica::start(cluster)).elect(cluster);
            }
            Event::Renew => self.renew(),
            _ => {}
        }
        let standby = self.replicas[Role::Standby as usize].get_or_insert_with(|| Replica::start(&self.cluster));
        standby.catch_up(&self.cluster);
        Ok(())
    }

    fn renew(&mut self) {
        self.replicas.iter_mut().flatten().for_each(|replica| replica.receive_bookmarks(&self.cluster));
        if let Some(leader) = &mut self.replicas[Role::Leader as usize] {
            self.cluster.watermark = leader.index.advance_watermark().cloned();
        }
    }

    fn control(&mut self, app: usize) -> bool {
        let moved = self.cluster.control(app);
        self.promises.observe(&self.cluster, app);
        moved
    }

    fn work(&mut self, role: Role) -> Verdict<bool> {
        let Self { cluster, promises, transcript, replicas, fault } = self;
        let Some(replica) = replicas[role as usize].as_mut().filter(|replica| replica.leads) else { return Ok(false) };
        let mut verdict = Ok(());
        let worked = replica.work(cluster, |cluster, run| {
            let strikes = fault.take_if(|(_, later)| *later == 0).map(|(fault, _)| fault);
            fault.iter_mut().for_each(|(_, later)| *later -= 1);
            let request = Request::new(cluster, run);
            let reply = match strikes {
                Some(Fault::Dropped) => Reply::TimedOut,
                _ => cluster.serve(&run.case, &run.decision.step),
            };
            if let Some(transcript) = transcript {
                transcript.push(describe(cluster, role, run, &reply, strikes));
            }
            if reply.took_effect() {
                verdict = promises.judge(cluster, &request);
            }
            if strikes.is_some() { Reply::TimedOut } else { reply }
        });
        verdict.map(|()| worked)
    }

    /// Does all that can be done at this instant.
    fn drain(&mut self, controllers: bool) -> Verdict {
        for _ in 0..ENDLESS {
            if self.work(Role::Leader)? {
                continue;
            }
            let apps = 0..self.cluster.apps.len();
            if !controllers || apps.filter(|app| self.control(*app)).count() == 0 {
                self.promises.note_rest(&self.cluster);
                let informed = self.replicas[Role::Leader as usize].as_ref().is_some_and(Replica::is_unhindered);
                return if informed { self.promises.judge_a_lull(&self.cluster) } else { Ok(()) };
            }
        }
        broken("settled means no writes", "the operator never comes to rest")
    }

    fn next_timer(&self) -> Option<Timestamp> {
        self.replicas[Role::Leader as usize].as_ref()?.timers.values().min().copied()
    }

    fn pass(&mut self, millis: i64, controllers: bool) -> Verdict {
        let end = self.cluster.now + SignedDuration::from_millis(millis);
        loop {
            self.drain(controllers)?;
            let Some(next) = self.next_timer().filter(|next| *next <= end) else { break };
            self.cluster.now = self.cluster.now.max(next);
        }
        self.cluster.now = end;
        Ok(())
    }

    /// Ends every fault and every reason to wait, after which the promises must all have been kept.
    pub fn settle(&mut self) -> Verdict {
        self.happen(Event::Usurp(2))?;
        self.fault = None;
        self.replicas[Role::Standby as usize].iter_mut().for_each(Replica::step_down);
        self.replicas.iter_mut().flatten().for_each(|replica| replica.lagging = [false; 4]);
        if self.replicas[Role::Leader as usize].is_none() {
            self.happen(Event::Restart)?;
        }
        for source in 0..SOURCES.len() {
            if self.cluster.sources[source].content.is_some_and(|values| values[0] == BAD) {
                self.happen(Event::Edit { source, key: 0, value: BAD - 1 })?;
            }
        }
        for number in 0..self.cluster.apps.len() {
            let app = &self.cluster.apps[number];
            let remedies = [
                (app.refusing, Event::Refuse(number)),
                (app.annotation(HOLD.name).is_some(), Event::Annotate(number, HOLD)),
                (app.pauser() == Some("kubectl"), Event::Resume(number)),
            ];
            remedies.into_iter().filter(|(needed, _)| *needed).try_for_each(|(_, remedy)| self.happen(remedy))?;
        }
        self.play(&[Event::Run(1000), Event::Collect, Event::Renew, Event::Run(LONG)])?;
        self.promises.judge_the_end(&self.cluster)?;

        // A wake-up that was lost shows here too, as work that only a restart finds.
        let version = self.cluster.version;
        self.play(&[Event::Restart, Event::Run(LONG)])?;
        if self.cluster.version != version {
            return broken("settled means no writes", "a restart wrote to a settled cluster");
        }
        Ok(())
    }
}

fn describe(cluster: &Cluster, role: Role, run: &Run, reply: &Reply, fault: Option<Fault>) -> String {
    let step = match &run.decision.step {
        Step::WriteStatus(status) => {
            let reload = status.reload.as_ref().map(|it| (it.id.trim_start_matches('0'), it.method, it.stage));
            let records = status.sources.iter().map(|it| {
                let owed = if it.owed { " owed" } else { "" };
                format!("{}@{}{owed}", it.name, it.resource_version.as_deref().unwrap_or("-"))
            });
            format!("WriteStatus {} {} {reload:?} {:?}", status.phase, status.reason, records.collect::<Vec<_>>())
        }
        other => format!("{other:?}").replace("Act(", "").chars().take_while(char::is_ascii_alphabetic).collect(),
    };
    let outcome = match reply {
        Reply::Conflict | Reply::Refused | Reply::Needless => format!(" -> {reply:?}"),
        _ => fault.map_or(String::new(), |fault| format!(" -> {fault:?}")),
    };
    format!(
        "    {} @{} {role:?} {}: {step}{outcome}",
        cluster.now.strftime("%T%.f"),
        cluster.version,
        run.case.key.name
    )
}
