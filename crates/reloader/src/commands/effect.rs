//! What a reload does to a workload, and when, in words.

use jiff::Timestamp;
use reloader_core::{
    duration,
    model::{MarkerPlace, Method},
    workload::PauseState,
};

use super::{output, subject::Subject};

impl Subject {
    /// Whether a reload starts any pod.
    pub fn restarts(&self) -> bool {
        match self.config.method {
            Method::Marker | Method::Evict | Method::RunJob | Method::ReplaceJob => true,
            Method::Notify | Method::Webhook => false,
        }
    }

    pub fn effect(&self) -> String {
        if !self.install.published {
            return "unknown without the operator's rules".to_owned();
        }
        let how = match self.config.method {
            Method::Notify if self.operator_config().dry_run => "only reported (--dry-run)",
            Method::Notify => "only reported (notify)",
            Method::Webhook => "a call of the webhook",
            Method::Evict => "eviction, one pod at a time",
            Method::RunJob => "a new Job",
            Method::ReplaceJob => "the Job is deleted and runs again",
            Method::Marker => match self.config.marker_place {
                MarkerPlace::RestartAt => "restart (restartAt)",
                MarkerPlace::Annotation => "rollout (annotations)",
                MarkerPlace::EnvVar => "rollout (env-vars)",
            },
        };
        [how.to_owned()].into_iter().chain(self.delays()).collect::<Vec<_>>().join(", ")
    }

    fn delays(&self) -> impl Iterator<Item = String> {
        let config = &self.config;
        let now = Timestamp::now();
        let marks = config.method == Method::Marker;
        let window = config.window.as_ref().map(|window| match window.next_open(now) {
            Some(opens) if opens > now => format!("in a window that opens {}", output::relative(opens)),
            Some(_) => "in a window that is open now".to_owned(),
            None => "in a window that never opens".to_owned(),
        });
        let cooldown = config.cooldown.filter(|cooldown| !cooldown.is_zero());
        let pause_period = if marks { config.pause_period } else { None };
        [
            (!config.debounce.is_zero()).then(|| format!("after {} of quiet", duration::format(config.debounce))),
            pause_period.map(|it| format!("with a pause of {}", duration::format(it))),
            cooldown.map(|cooldown| format!("at most every {}", duration::format(cooldown))),
            window,
            self.held_by().map(|by| format!("held by {by}")),
            (marks && self.workload.pause == PauseState::ByUser).then(|| "once its user resumes it".to_owned()),
        ]
        .into_iter()
        .flatten()
    }
}
