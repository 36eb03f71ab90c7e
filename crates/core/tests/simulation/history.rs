//! A history: how the cluster is set up, and what then happens to it.
//!
//! Every event is allowed in every situation, if only as nothing, so any part of a history is a history too.

use std::fmt;

use crate::annotations::Annotation;

#[derive(Clone, Debug)]
pub struct History {
    pub setup: Setup,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug)]
pub struct Setup {
    pub kind: Kind,
    pub flags: Flags,
    pub apps: Vec<Shape>,
}

/// The kind of all the workloads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Deployment,
    CronJob,
    Job,
}

/// The operator's flags.
#[derive(Clone, Copy, Debug)]
pub struct Flags {
    /// The default marker is an annotation, not an environment variable.
    pub annotation_markers: bool,
    pub debounce_seconds: i64,
    pub rollout_timeout_seconds: i64,
    pub reload_on_create: bool,
    pub reload_on_delete: bool,
    pub webhook: bool,
    pub max_concurrent_rollouts: Option<usize>,
    pub halt_after_failures: Option<usize>,
}

impl Flags {
    pub const USUAL: Self = Self {
        annotation_markers: false,
        debounce_seconds: 2,
        rollout_timeout_seconds: 60,
        reload_on_create: false,
        reload_on_delete: false,
        webhook: false,
        max_concurrent_rollouts: None,
        halt_after_failures: None,
    };

    /// The fields, each as `name: value`.
    fn fields(self) -> Vec<String> {
        let text = format!("{self:?}");
        text.trim_start_matches("Flags { ").trim_end_matches(" }").split(", ").map(str::to_owned).collect()
    }
}

/// Prints the body of a test for `stored.rs`.
impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_WIDTH: usize = 120;
        let usual = Flags::USUAL.fields();
        let mut flags = self.setup.flags.fields();
        flags.retain(|field| !usual.contains(field));
        if flags.is_empty() {
            writeln!(f, "    let flags = Flags::USUAL;")?;
        } else {
            writeln!(f, "    let flags = Flags {{ {}, ..Flags::USUAL }};", flags.join(", "))?;
        }
        writeln!(f, "    let apps = vec![")?;
        for Shape { annotations, replicas, names_keys, gives_up } in &self.setup.apps {
            let annotations = format!("annotations: vec!{annotations:?}");
            writeln!(
                f,
                "        Shape {{ {annotations}, replicas: {replicas}, names_keys: {names_keys}, gives_up: {gives_up} }},"
            )?;
        }
        writeln!(f, "    ];\n    #[rustfmt::skip]\n    let events = vec![")?;
        let mut line = String::new();
        for event in &self.events {
            let event = format!(" {event:?},");
            if "       ".len() + line.len() + event.len() > MAX_WIDTH {
                writeln!(f, "       {line}")?;
                line.clear();
            }
            line += &event;
        }
        writeln!(f, "       {line}\n    ];")?;
        write!(f, "    check(Setup {{ kind: {:?}, flags, apps }}, events);", self.setup.kind)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Watch {
    ConfigMaps,
    Secrets,
    Workloads,
    States,
}

pub const WATCHES: [Watch; 4] = [Watch::ConfigMaps, Watch::Secrets, Watch::Workloads, Watch::States];

/// A workload as its user writes it.
#[derive(Clone, Debug)]
pub struct Shape {
    pub annotations: Vec<Annotation>,
    pub replicas: usize,
    /// Its pods name the keys that they use, at first only one of each source.
    pub names_keys: bool,
    /// Its controller reports a rollout that is stuck as failed.
    pub gives_up: bool,
}

/// The numbers are those of a source or a workload, unless they say otherwise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// Sets a key, or removes it if the value is 0. Creates the source if need be.
    Edit {
        source: usize,
        key: usize,
        value: u8,
    },
    /// The source goes back to what it was before its last edit.
    Undo(usize),
    /// Only the source's metadata changes.
    Label(usize),
    DeleteSource(usize),
    /// The source gets or loses the `ignore` annotation.
    Ignore(usize),
    /// One write sets the first key and removes the `ignore` annotation.
    EditAndUnignore {
        source: usize,
        value: u8,
    },

    /// A new image.
    Deploy(usize),
    /// `kubectl rollout undo`.
    Rollback(usize),
    /// `kubectl replace`, which takes the markers out.
    Replace(usize),
    /// A deploy that starts or stops using the last source.
    ToggleSource(usize),
    /// A deploy that starts or stops naming the last key of each source, if the pods name their keys.
    ToggleKey(usize),
    /// Sets the annotation, or removes it if it has this value.
    Annotate(usize, Annotation),
    Pause(usize),
    Resume(usize),
    /// Stakater Reloader pauses the Deployment, and never comes back.
    InheritPause(usize),
    /// Creates the workload, in place of one that exists.
    Create(usize),
    Delete(usize),
    /// A user deletes the Job, if it has just been replaced and its stand-in is still there.
    DeleteReplacement(usize),
    LosePod(usize),
    /// An admission webhook starts or stops refusing the operator's actions on the workload.
    Refuse(usize),
    /// An admission webhook starts or stops changing the operator's patches of the template.
    Mutate(usize, Mutation),
    /// A quota starts or stops refusing new states.
    Quota,

    DeleteState(usize),
    /// The state is restored from a backup, without its status.
    WipeStatus(usize),
    Release(usize),
    Skip(usize),
    Probe(usize),

    /// The workload's controller takes this many steps.
    Control(usize, usize),
    /// The garbage collector runs.
    Collect,
    /// The leader sends or hears back from this many requests.
    Work(usize),
    /// This many milliseconds pass, and nothing runs.
    Freeze(i64),
    /// This many milliseconds pass, in which the leader does all that it can.
    Pass(i64),
    /// The same, and the controllers keep up too.
    Run(i64),

    /// The watch stops or resumes delivering.
    Lag(Role, Watch),
    /// The watch delivers one event, even if it lags.
    Trickle(Role, Watch),
    /// The watch expires, and the replica lists again.
    Relist(Role, Watch),
    /// This happens to the request after so many others.
    Fail(Fault, usize),
    /// The leader is killed, and nobody takes over.
    Kill,
    /// The leader is killed, and starts and leads again.
    Restart,
    /// The standby is elected, and the leader knows it.
    Failover,
    /// The standby is elected, and the leader does not notice.
    Split,
    /// Another install starts and leads. The old leader becomes a standby that believes it leads.
    Reinstall,
    /// A standby that believes it leads sends or hears back from this many requests.
    Usurp(usize),
    /// The leader stores its watermark, and the watches deliver bookmarks.
    Renew,
    /// The replicas restart with another digest key.
    RotateKey,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Leader,
    Standby,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// It never arrives.
    Dropped,
    /// It takes effect, and the sender sees a timeout.
    ReplyLost,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mutation {
    /// Every environment variable gets a prefix, the marker included.
    RenameVariables,
    /// The marker is dropped, and the template gets an annotation that differs each time.
    StripAndStamp,
}

impl Event {
    /// Whether it is done to this workload or its state, or to a source.
    pub fn concerns(&self, workload: usize) -> bool {
        use Event::*;
        match *self {
            Edit { .. } | Undo(_) | Label(_) | DeleteSource(_) | Ignore(_) | EditAndUnignore { .. } => true,
            Deploy(app) | Rollback(app) | Replace(app) | ToggleSource(app) | ToggleKey(app) => app == workload,
            Annotate(app, _) | Pause(app) | Resume(app) | InheritPause(app) => app == workload,
            Create(app) | Delete(app) | DeleteReplacement(app) | LosePod(app) | Refuse(app) => app == workload,
            DeleteState(app) | WipeStatus(app) | Release(app) | Skip(app) | Probe(app) => app == workload,
            _ => false,
        }
    }

    /// Whether the operator may know less, or act later, for it.
    pub fn is_fault(&self) -> bool {
        use Event::*;
        let hits_a_replica = matches!(self, Kill | Restart | Failover | Split | Reinstall | RotateKey | Freeze(_));
        hits_a_replica || matches!(self, Lag(..) | Relist(..) | Refuse(_) | Quota)
    }
}
