//! What a reload does to a workload, and when, in words.

use jiff::Timestamp;
use reloader_api::{MarkerPlace, Method};
use reloader_core::{duration, workload::PauseState};

use super::{output, subject::Subject};

impl Subject {
    /// Whether a reload starts any pod.
    pub fn restarts(&self) -> bool {
        !matches!(self.config.method, Method::Notify | Method::Webhook)
    }

    pub fn effect(&self) -> String {
        if !self.install.published {
            return "unknown without the operator's rules".to_owned();
        }
        let how = match (self.config.method, self.config.place) {
            (Method::Notify, _) if self.operator_config().dry_run => "only reported (--dry-run)",
            (Method::Notify, _) => "only reported (notify)",
            (Method::Webhook, _) => "a call of the webhook",
            (Method::Evict, _) => "eviction, one pod at a time",
            (Method::RunJob, _) => "a new Job",
            (Method::ReplaceJob, _) => "the Job is deleted and runs again",
            (_, MarkerPlace::RestartAt) => "restart (restartAt)",
            (_, MarkerPlace::Annotation) => "rollout (annotations)",
            _ => "rollout (env-vars)",
        };
        [how.to_owned()].into_iter().chain(self.delays()).collect::<Vec<_>>().join(", ")
    }

    fn delays(&self) -> impl Iterator<Item = String> {
        let (config, now, marks) = (&self.config, Timestamp::now(), self.config.method == Method::Marker);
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
