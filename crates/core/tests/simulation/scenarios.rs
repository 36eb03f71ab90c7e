//! Making a history from a seed.
//!
//! A scenario says what is set up and what may happen. Each history leaves about half of that out, so that what
//! remains happens often enough to meet itself.

use fastrand::Rng;
use strum::VariantArray;

use crate::{
    annotations::*,
    cluster::{BAD, SOURCES},
    history::{Event, Fault, Flags, History, Kind, Mutation, Role, Setup, Shape, WATCHES},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Scenario {
    Markers,
    Pauses,
    Evictions,
    Keys,
    CreateAndDelete,
    CronJobs,
    Jobs,
    Webhook,
    Waits,
    Gate,
    Halts,
    Switches,
    NewSources,
    Ignores,
    Quotas,
    Mutations,
}

/// Makes an event for a workload and a source.
type Maker = fn(&mut Rng, usize, usize) -> Event;

fn pick<T: Copy>(rng: &mut Rng, from: &[T]) -> T {
    from[rng.usize(..from.len())]
}

fn role(rng: &mut Rng) -> Role {
    pick(rng, &[Role::Leader, Role::Leader, Role::Standby])
}

fn edit(rng: &mut Rng, _: usize, source: usize) -> Event {
    Event::Edit { source, key: pick(rng, &[0, 0, 1]), value: pick(rng, &[0, 1, 2, 2, 3, 3]) }
}

fn edit_and_unignore(rng: &mut Rng, source: usize) -> Event {
    Event::EditAndUnignore { source, value: rng.u8(0..=3) }
}

fn progress(rng: &mut Rng, app: usize) -> Event {
    let millis = pick(rng, &[0, 400, 1000, 2000, 2000, 3000, 25_000, 70_000]);
    match rng.u8(..8) {
        0..3 => Event::Work(rng.usize(1..10)),
        3 => Event::Control(app, rng.usize(1..6)),
        // The wait is over, and the work that follows is under way.
        4 => Event::Freeze(millis),
        5 | 6 => Event::Pass(millis),
        _ => Event::Run(millis),
    }
}

const FAULTS: &[Maker] = &[
    |rng, _, _| Event::Lag(role(rng), pick(rng, &WATCHES)),
    |rng, _, _| Event::Trickle(role(rng), pick(rng, &WATCHES)),
    |rng, _, _| Event::Relist(role(rng), pick(rng, &WATCHES)),
    |rng, _, _| Event::Fail(Fault::Dropped, rng.usize(..5)),
    |rng, _, _| Event::Fail(Fault::ReplyLost, rng.usize(..5)),
    |rng, _, _| pick(rng, &[Event::Kill, Event::Restart, Event::Restart, Event::Restart]),
    |_, _, _| Event::Failover,
];

const TWO_LEADERS: &[Maker] = &[|rng, _, _| match rng.u8(..8) {
    0 => Event::Reinstall,
    1 | 2 => Event::Split,
    _ => Event::Usurp(rng.usize(1..9)),
}];

const ROUTINE: &[Maker] = &[
    |_, _, source| Event::Undo(source),
    |_, _, source| Event::Label(source),
    |_, app, _| Event::Deploy(app),
    |_, _, _| Event::Renew,
    |_, _, _| Event::Collect,
];

const MISHAPS: &[Maker] = &[
    |_, _, source| Event::DeleteSource(source),
    |rng, app, _| pick(rng, &[Event::Create(app), Event::Create(app), Event::Delete(app)]),
    |rng, app, _| pick(rng, &[Event::DeleteState(app), Event::WipeStatus(app), Event::Annotate(app, AUTO)]),
    |rng, app, _| pick(rng, &[Event::Release(app), Event::Skip(app), Event::Probe(app)]),
    |rng, app, _| pick(rng, &[Event::Refuse(app), Event::Refuse(app), Event::RotateKey]),
];

const OTHER_WRITERS: &[Maker] = &[
    |_, app, _| Event::Rollback(app),
    |_, app, _| Event::Replace(app),
    |rng, app, _| pick(rng, &[Event::ToggleSource(app), Event::LosePod(app)]),
    |rng, app, _| pick(rng, &[Event::Pause(app), Event::Resume(app), Event::Resume(app), Event::InheritPause(app)]),
];

const BAD_EDIT: Maker = |_, _, _| Event::Edit { source: 0, key: 0, value: BAD };

impl Scenario {
    pub fn of(seed: u64) -> Self {
        Self::VARIANTS[seed as usize % Self::VARIANTS.len()]
    }

    fn setup(self, rng: &mut Rng) -> Setup {
        use Scenario::*;
        let gated = matches!(self, Gate | Halts);
        let flags = Flags {
            annotation_markers: pick(rng, &[false, true]),
            debounce_seconds: pick(rng, &[0, 2]),
            reload_on_create: self == CreateAndDelete && rng.bool(),
            reload_on_delete: self == CreateAndDelete && rng.bool(),
            webhook: self == Webhook,
            max_concurrent_rollouts: gated.then(|| rng.usize(1..=2)),
            halt_after_failures: (self == Halts).then(|| pick(rng, &[1, 1, 2])),
            ..Flags::USUAL
        };
        let kind = match self {
            Jobs => Kind::Job,
            CronJobs | Webhook => Kind::CronJob,
            Waits | Switches => pick(rng, &[Kind::Deployment, Kind::Deployment, Kind::Deployment, Kind::CronJob]),
            _ => Kind::Deployment,
        };
        let count = if gated { rng.usize(3..=4) } else { 1 };
        Setup { kind, flags, apps: (0..count).map(|_| self.shape(rng)).collect() }
    }

    fn shape(self, rng: &mut Rng) -> Shape {
        use Scenario::*;
        let by_name = self == CreateAndDelete && rng.bool();
        let opt_in: &[Annotation] = if by_name { &[NAMED, NAMED_SECRET] } else { &[AUTO] };
        let more: &[Annotation] = match self {
            Pauses => &[PAUSE],
            Evictions => &[EVICT],
            Keys => pick(rng, &[&[USED_KEYS][..], &[USED_KEYS], &[]]),
            Waits => pick(
                rng,
                &[&[DEBOUNCE][..], &[COOLDOWN], &[WINDOW, WINDOW_DURATION], &[HOLD], &[EVICT], &[PAUSE, COOLDOWN]],
            ),
            NewSources => pick(rng, &[&[USED_KEYS][..], &[USED_KEYS], &[], &[EVICT]]),
            Ignores | Quotas => pick(rng, &[&[][..], &[], &[EVICT]]),
            Mutations => pick(rng, &[&[][..], &[], &[PAUSE]]),
            Gate | Halts | Switches => pick(rng, &[&[][..], &[], &[PAUSE], &[EVICT]]),
            _ => &[],
        };
        let annotations = [opt_in, more].concat();
        let names_keys = self == Keys || more.contains(&USED_KEYS);
        Shape { annotations, replicas: rng.usize(1..=2), names_keys, gives_up: rng.bool() }
    }

    /// What may happen in it, and what does in each of its histories.
    fn makers(self, kind: Kind) -> (Vec<Maker>, Maker) {
        use Scenario::*;
        let other_writers = if kind == Kind::Deployment { OTHER_WRITERS } else { &[] };
        let optional = match self {
            // No gate can hold against a second leader.
            Gate => [ROUTINE, FAULTS, MISHAPS, other_writers, &[BAD_EDIT]].concat(),
            Halts => [ROUTINE, FAULTS].concat(),
            Markers | Evictions => [ROUTINE, FAULTS, TWO_LEADERS, MISHAPS, other_writers, &[BAD_EDIT]].concat(),
            _ => [ROUTINE, FAULTS, TWO_LEADERS, MISHAPS, other_writers].concat(),
        };
        let essential: Maker = match self {
            Keys => |rng, app, source| {
                if rng.u8(..4) == 0 { Event::Annotate(app, USED_KEYS) } else { edit(rng, app, source) }
            },
            CreateAndDelete => |_, _, source| Event::DeleteSource(source),
            Waits => |rng, app, source| if rng.bool() { Event::Annotate(app, HOLD) } else { edit(rng, app, source) },
            Halts => BAD_EDIT,
            NewSources => |rng, app, _| pick(rng, &[Event::ToggleSource(app), Event::ToggleKey(app)]),
            Ignores => |rng, _, source| if rng.bool() { Event::Ignore(source) } else { edit_and_unignore(rng, source) },
            Quotas => |rng, app, source| if rng.u8(..3) == 0 { Event::Quota } else { edit(rng, app, source) },
            Jobs => |rng, app, source| if rng.bool() { Event::DeleteReplacement(app) } else { edit(rng, app, source) },
            Switches => |rng, app, _| Event::Annotate(app, pick(rng, &[ANNOTATIONS, EVICT, NOTIFY])),
            _ => edit,
        };
        (optional, essential)
    }

    /// The events that lead to the situation which the scenario is about, where chance alone would seldom find them.
    fn episode(self, rng: &mut Rng, app: usize, source: usize) -> Vec<Event> {
        use Event::*;
        let delay = Pass(pick(rng, &[0, 1000, 3000]));
        let edit = edit(rng, app, source);
        match self {
            Self::NewSources => {
                let value = rng.u8(0..=4);
                let (deploy, edit) = match rng.u8(..5) {
                    0 => (Create(app), edit),
                    1 | 2 => (ToggleSource(app), Edit { source: SOURCES.len() - 1, key: 0, value }),
                    _ => (ToggleKey(app), Edit { source, key: 1, value }),
                };
                vec![Kill, deploy, Control(app, 9), delay, edit, Restart]
            }
            Self::Ignores => {
                let outage = if rng.bool() { [Kill, Restart] } else { [Work(1), Work(1)] };
                vec![Ignore(source), Run(1000), Renew, outage[0], delay, edit_and_unignore(rng, source), outage[1]]
            }
            Self::Quotas => {
                let need = pick(rng, &[Create(app), DeleteState(app)]);
                vec![Quota, need, Run(1000), Renew, delay, edit, Restart, Quota]
            }
            Self::Mutations => {
                vec![Mutate(app, pick(rng, &[Mutation::RenameVariables, Mutation::StripAndStamp])), edit]
            }
            Self::Jobs => vec![edit, Pass(3000), Control(app, 1), Work(rng.usize(3..12)), DeleteReplacement(app)],
            Self::Waits => vec![edit, Run(15_000), self::edit(rng, app, source), Run(70_000)],
            Self::Markers | Self::Evictions | Self::Pauses => {
                vec![Run(25_000), edit, pick(rng, &[Deploy(app), Undo(source)])]
            }
            _ => Vec::new(),
        }
    }
}

/// A standby stops hearing from a watch, and is elected later. Chance alone seldom brings that about.
fn add_stale_takeover(rng: &mut Rng, events: &mut Vec<Event>) {
    let late = rng.usize(events.len() / 2..=events.len());
    events.splice(late..late, [Event::Failover, Event::Pass(3000)]);
    let mid_reload: Vec<_> = (0..late).filter(|at| matches!(events[*at], Event::Work(_))).map(|at| at + 1).collect();
    let early = rng.choice(mid_reload).unwrap_or(0);
    events.insert(early, Event::Lag(Role::Standby, pick(rng, &WATCHES)));
}

pub fn generate(seed: u64) -> History {
    let (scenario, rng) = (Scenario::of(seed), &mut Rng::with_seed(seed));
    let setup = scenario.setup(rng);
    let (mut makers, essential) = scenario.makers(setup.kind);
    let share = pick(rng, &[0.2, 0.4, 0.6]);
    makers.retain(|_| rng.f32() < share);
    makers.extend([essential, edit]);
    // A freeze is a fault, and the strictest checks need a history without any.
    let freezes = rng.bool();

    let mut events = if rng.u8(..8) == 0 { Vec::new() } else { vec![Event::Run(1000), Event::Renew] };
    for _ in 0..rng.usize(10..50) {
        let (app, source) = (rng.usize(..setup.apps.len()), pick(rng, &[0, 0, 0, 1, 1, SOURCES.len() - 1]));
        match rng.u8(..12) {
            0..4 => events.push(progress(rng, app)),
            // Whatever comes next strikes in the middle of a reload.
            4 => events.extend([
                edit(rng, app, source),
                Event::Pass(0),
                Event::Freeze(2000),
                Event::Work(rng.usize(1..9)),
            ]),
            5 if scenario == Scenario::NewSources || rng.bool() => events.extend(scenario.episode(rng, app, source)),
            _ => events.push(pick(rng, &makers)(rng, app, source)),
        }
    }
    events.retain(|event| freezes || !matches!(event, Event::Freeze(_)));
    if rng.u8(..4) == 0 {
        add_stale_takeover(rng, &mut events);
    }
    History { setup, events }
}
