//! What a workload's annotations ask for, under an install's rules.

mod names;
mod reader;
mod selection;
mod window;

use jiff::SignedDuration;
use reloader_api::{MarkerPlace, Method};

use self::reader::Reader;
pub use self::{
    names::Name,
    reader::boolean,
    selection::{Rule, Selection, Unwatched},
    window::Window,
};
use crate::{
    kind::Family,
    rules::{Keys, Rules, Strategy, annotation},
    source::SourceKey,
    text::{MAX_NAME_BYTES, printable, truncate},
    workload::{Template, Workload},
};

/// What, how and when to reload one workload.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The sources that it watches.
    pub selection: Selection,
    /// Which of their keys count.
    pub keys: Keys,
    /// How a reload reaches its pods.
    pub method: Method,
    /// Where a marker goes.
    pub place: MarkerPlace,
    /// How long a reload pauses it.
    pub pause_period: Option<SignedDuration>,
    /// How long its sources must be quiet.
    pub debounce: SignedDuration,
    /// The least time between its reloads.
    pub cooldown: Option<SignedDuration>,
    /// When it may be reloaded.
    pub window: Option<Window>,
    /// What holds its reloads, in words.
    pub hold: Option<String>,
    /// Why it cannot be reloaded at all, in words: it has no pod template.
    pub missing_template: Option<String>,
    /// What is wrong with its annotations, in words.
    pub problems: Vec<String>,
}

/// Whether the value of a `hold` annotation holds. One that cannot be read does.
pub fn holds(value: &str) -> bool {
    !value.trim().is_empty() && boolean(value.trim()) != Some(false)
}

impl Policy {
    /// Reads the policy. `template` is the workload's own, or the one that its `workloadRef` leads to.
    pub fn read(rules: &Rules, workload: &Workload, template: Option<&Template>) -> Self {
        Self::read_within(rules, workload, template, true)
    }

    /// Reads what is needed to end the pause of a workload that is out of scope. It compiles nothing.
    pub fn out_of_scope(rules: &Rules, workload: &Workload, template: Option<&Template>) -> Self {
        Self::read_within(rules, workload, template, false)
    }

    fn read_within(rules: &Rules, workload: &Workload, template: Option<&Template>, in_scope: bool) -> Self {
        let family = workload.kind.family;
        // A CronJob hands its annotations down to its Jobs, and would lose track of one that was replaced.
        let left_alone = family == Family::Job && workload.controlled || workload.stand_in.is_some();
        let mut reader = Reader {
            own: if left_alone { &[] } else { &workload.annotations },
            template: template.filter(|_| !left_alone).map_or(&[], |template| &template.annotations),
            problems: Vec::new(),
        };
        let auto_all = rules.auto_reload_all && !family.is_batch();
        let selection =
            if in_scope { Selection::read(&mut reader, rules, auto_all, template) } else { Selection::default() };
        let strategy = reader.choice(annotation::STRATEGY, rules.strategy);
        let method = match strategy {
            _ if rules.dry_run => Method::Notify,
            Strategy::Notify => Method::Notify,
            _ if rules.webhook => Method::Webhook,
            Strategy::Evict if !family.is_batch() => Method::Evict,
            _ => family.method(),
        };
        let window = if selection.is_opted_in() { Window::read(&mut reader, rules) } else { Ok(None) };
        let mut policy = Self {
            keys: reader.choice(annotation::KEYS, rules.keys),
            method,
            place: place(&mut reader, workload, strategy),
            pause_period: pause_period(&mut reader, rules, family, strategy),
            debounce: reader.duration(annotation::DEBOUNCE, "the default is used").unwrap_or(rules.debounce),
            cooldown: cooldown(&mut reader, rules),
            hold: hold(&mut reader).or_else(|| window.is_err().then(|| "a window that cannot be read".to_owned())),
            window: window.unwrap_or(None),
            missing_template: template.is_none().then(|| match &workload.template_ref {
                _ if workload.unreadable.is_some() => {
                    format!("the workload is set aside: {}", workload.unreadable.as_deref().unwrap_or_default())
                }
                Some(name) => {
                    let name = printable(truncate(name, MAX_NAME_BYTES));
                    format!("workloadRef names the Deployment {name}, which does not exist or is set aside")
                }
                None => {
                    format!("there is no pod template with containers at {}", workload.kind.template_path.join("."))
                }
            }),
            selection,
            problems: Vec::new(),
        };
        if !policy.selection.is_opted_in() {
            let why = format!("since no annotation opts the workload in; add {}: \"true\"", rules.annotations.auto);
            for name in [&*rules.annotations.pause_period].into_iter().chain(annotation::ON_WORKLOADS) {
                reader.idle(name, &why);
            }
        }
        if workload.unreadable.is_none() {
            // Otherwise the values were cut, and what is wrong with their starts says nothing.
            policy.problems = reader.problems;
        }
        policy
    }

    /// The keys of the source that count; `None` for all.
    pub fn subset(&self, source: &SourceKey) -> Option<&[String]> {
        self.selection.used_keys(source).filter(|_| self.keys == Keys::Used)
    }
}

fn place(reader: &mut Reader, workload: &Workload, strategy: Strategy) -> MarkerPlace {
    let family = workload.kind.family;
    if family == Family::Rollout {
        let restart = reader.read(annotation::ROLLOUT_STRATEGY, "rollout is used", |text| match text {
            "restart" | "rollout" => Ok(text == "restart"),
            _ => Err("expected rollout or restart"),
        });
        // With a `workloadRef` there is no template to mark, and adding one would make the Rollout invalid.
        if restart == Some(true) || workload.template_ref.is_some() {
            return MarkerPlace::RestartAt;
        }
    } else {
        reader.idle(annotation::ROLLOUT_STRATEGY, &format!("on a {}; it is for Argo Rollouts", workload.kind.name));
    }
    if strategy == Strategy::Annotations || !family.is_built_in() {
        MarkerPlace::Annotation
    } else {
        MarkerPlace::EnvVar
    }
}

fn pause_period(reader: &mut Reader, rules: &Rules, family: Family, strategy: Strategy) -> Option<SignedDuration> {
    let name = &rules.annotations.pause_period;
    if family != Family::Deployment {
        reader.idle(name, &format!("except on a Deployment; see {}", annotation::COOLDOWN));
        return None;
    }
    if strategy == Strategy::Evict {
        reader.idle(name, &format!("with the evict strategy; see {}", annotation::COOLDOWN));
    }
    reader.duration(name, "reloads go without a pause").filter(|period| !period.is_zero())
}

fn cooldown(reader: &mut Reader, rules: &Rules) -> Option<SignedDuration> {
    let instead = if rules.cooldown.is_zero() { "there is no cooldown" } else { "the default is used" };
    Some(reader.duration(annotation::COOLDOWN, instead).unwrap_or(rules.cooldown)).filter(|it| !it.is_zero())
}

fn hold(reader: &mut Reader) -> Option<String> {
    reader.read(annotation::HOLD, "reloads are held", |text| boolean(text).ok_or("expected true or false"));
    reader.get(annotation::HOLD).is_some_and(holds).then(|| format!("{} on the workload", annotation::HOLD))
}
