//! What a workload's annotations ask for, under an install's rules.

mod names;
mod reader;
mod selection;
mod window;

use jiff::SignedDuration;

use self::reader::Reader;
pub use self::{
    names::Name,
    reader::boolean,
    selection::{Rule, Selection, Unwatched},
    window::Window,
};
use crate::{
    config::{Keys, OperatorConfig, Strategy, annotation},
    kind::Family,
    model::{MarkerPlace, Method},
    source::SourceKey,
    text::{MAX_NAME_BYTES, printable, truncate},
    workload::{Template, Workload},
};

/// What, how and when to reload one workload.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadConfig {
    /// The sources that it watches.
    pub selection: Selection,
    /// Which of their keys count.
    pub keys: Keys,
    /// How a reload reaches its pods.
    pub method: Method,
    /// Where a marker goes.
    pub marker_place: MarkerPlace,
    /// How long a reload pauses it.
    pub pause_period: Option<SignedDuration>,
    /// How long its sources must be quiet.
    pub debounce: SignedDuration,
    /// The least time between its reloads.
    pub cooldown: Option<SignedDuration>,
    /// When it may be reloaded.
    pub window: Option<Window>,
    /// What on the workload holds its reloads.
    pub hold: Option<Hold>,
    /// Why it cannot be reloaded at all, in words: it has no pod template.
    pub missing_template: Option<String>,
    /// What is wrong with its annotations, in words.
    pub problems: Vec<String>,
}

/// What holds a workload's reloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Hold {
    /// The install's flag.
    #[strum(to_string = "--hold")]
    Flag,
    /// The annotation on its Namespace.
    #[strum(to_string = "reloader.rs/hold on the namespace")]
    Namespace,
    /// Its own annotation.
    #[strum(to_string = "reloader.rs/hold on the workload")]
    Workload,
    /// Its user meant to restrict its reloads, and nobody knows to which times.
    #[strum(to_string = "a window that cannot be read")]
    UnreadableWindow,
}

/// Whether the value of a `hold` annotation holds. One that cannot be read does.
pub fn holds(value: &str) -> bool {
    !value.trim().is_empty() && boolean(value.trim()) != Some(false)
}

impl WorkloadConfig {
    /// Reads the config. `template` is the workload's own, or the one that its `workloadRef` leads to.
    pub fn read(operator_config: &OperatorConfig, workload: &Workload, template: Option<&Template>) -> Self {
        Self::read_within(operator_config, workload, template, true)
    }

    /// Reads what is needed to end the pause of a workload that is out of scope. It compiles nothing.
    pub fn out_of_scope(operator_config: &OperatorConfig, workload: &Workload, template: Option<&Template>) -> Self {
        Self::read_within(operator_config, workload, template, false)
    }

    fn read_within(
        operator_config: &OperatorConfig,
        workload: &Workload,
        template: Option<&Template>,
        in_scope: bool,
    ) -> Self {
        let family = workload.kind.family;
        let mut reader = Reader { own: &[], template: &[], problems: Vec::new() };
        if !workload.is_left_alone() {
            reader.own = &workload.annotations;
            reader.template = template.map_or(&[], |template| &template.annotations);
        }
        let auto_all = operator_config.auto_reload_all && !family.is_batch();
        let selection = if in_scope {
            Selection::read(&mut reader, operator_config, auto_all, template)
        } else {
            Selection::default()
        };
        let strategy = reader.choice(annotation::STRATEGY, operator_config.strategy);
        let method = match strategy {
            _ if operator_config.dry_run => Method::Notify,
            Strategy::Notify => Method::Notify,
            _ if operator_config.webhook => Method::Webhook,
            Strategy::Evict if !family.is_batch() => Method::Evict,
            _ => family.method(),
        };
        let window = if selection.is_opted_in() { Window::read(&mut reader, operator_config) } else { Ok(None) };
        let mut config = Self {
            keys: reader.choice(annotation::KEYS, operator_config.keys),
            method,
            marker_place: marker_place(&mut reader, workload, strategy),
            pause_period: pause_period(&mut reader, operator_config, family, strategy),
            debounce: reader.duration(annotation::DEBOUNCE, "the default is used").unwrap_or(operator_config.debounce),
            cooldown: cooldown(&mut reader, operator_config),
            hold: hold(&mut reader).or_else(|| window.is_err().then_some(Hold::UnreadableWindow)),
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
        if !config.selection.is_opted_in() {
            let why =
                format!("since no annotation opts the workload in; add {}: \"true\"", operator_config.annotations.auto);
            for name in [&*operator_config.annotations.pause_period].into_iter().chain(annotation::ON_WORKLOADS) {
                reader.idle(name, &why);
            }
        }
        if workload.unreadable.is_none() {
            // Otherwise the values were cut, and what is wrong with their starts says nothing.
            config.problems = reader.problems;
        }
        config
    }

    /// The keys of the source that count; `None` for all.
    pub fn subset(&self, source: &SourceKey) -> Option<&[String]> {
        match self.keys {
            Keys::Used => self.selection.used_keys(source),
            Keys::All => None,
        }
    }
}

fn marker_place(reader: &mut Reader, workload: &Workload, strategy: Strategy) -> MarkerPlace {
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

fn pause_period(
    reader: &mut Reader,
    operator_config: &OperatorConfig,
    family: Family,
    strategy: Strategy,
) -> Option<SignedDuration> {
    let name = &operator_config.annotations.pause_period;
    if family != Family::Deployment {
        reader.idle(name, &format!("except on a Deployment; see {}", annotation::COOLDOWN));
        return None;
    }
    if strategy == Strategy::Evict {
        reader.idle(name, &format!("with the evict strategy; see {}", annotation::COOLDOWN));
    }
    reader.duration(name, "reloads go without a pause").filter(|period| !period.is_zero())
}

fn cooldown(reader: &mut Reader, operator_config: &OperatorConfig) -> Option<SignedDuration> {
    let instead = if operator_config.cooldown.is_zero() { "there is no cooldown" } else { "the default is used" };
    Some(reader.duration(annotation::COOLDOWN, instead).unwrap_or(operator_config.cooldown)).filter(|it| !it.is_zero())
}

fn hold(reader: &mut Reader) -> Option<Hold> {
    reader.read(annotation::HOLD, "reloads are held", |text| boolean(text).ok_or("expected true or false"));
    reader.get(annotation::HOLD).is_some_and(holds).then_some(Hold::Workload)
}
