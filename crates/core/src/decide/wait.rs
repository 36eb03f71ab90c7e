//! The reasons for a reload to wait.

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Change, Method, Pending, Reason, Reload};

use super::{Flow, draft::Draft, summary, take};
use crate::{
    duration::{self, after},
    step::{SlotDecision, SlotRequest, Step},
    workload::PauseState,
};

/// When a reload that has given its place up asks the gate again.
const RECHECK: SignedDuration = SignedDuration::from_secs(5);

/// When a probe looks again whether the watches have caught up.
pub(super) const RECHECK_SOURCES: SignedDuration = SignedDuration::from_millis(500);

/// Sources that never go quiet are reloaded this many debounce times after the first change.
const MAX_DEBOUNCES: i32 = 5;

type Wait = (Reason, Option<Timestamp>, String);

impl Draft<'_> {
    /// Whether the reload has to wait. If so, `pending` says why and until when.
    pub fn must_wait(&mut self, pending: &mut Pending) -> Flow<bool> {
        // During a pause nothing rolls before its end, and the marker must be there by then.
        let rolls_later = self.status.pause.is_some() && self.config.method == Method::Marker;
        let wait = match self.hold().or_else(|| self.timed_wait(pending, rolls_later)) {
            _ if self.release => None,
            None => self.gate(pending)?,
            wait => wait,
        };
        let Some((reason, deadline, message)) = wait else { return Flow::Continue(false) };
        let announced =
            self.state.status.as_ref().and_then(|it| it.pending.as_ref()).is_some_and(|it| it.reason == reason);
        if reason == Reason::Halted && !announced {
            let id = format!("{} {}", pending.since, pending.digest);
            self.notify(reason, &id, format!("{}; {message}", summary::describe(&pending.changes)));
        }
        if let Some(deadline) = deadline {
            self.wake_at(deadline);
        }
        (pending.reason, pending.deadline, pending.message) = (reason, deadline, message);
        Flow::Continue(true)
    }

    /// What forbids touching the workload now, even for a reload that is decided.
    pub fn barrier(&self) -> Option<Wait> {
        self.hold().or_else(|| self.closed_window(self.now)).filter(|_| !self.release)
    }

    fn closed_window(&self, time: Timestamp) -> Option<Wait> {
        let opens = self.config.window.as_ref()?.next_open(time);
        (opens != Some(time)).then(|| (Reason::OutsideWindow, opens, "waiting for the window to open".to_owned()))
    }

    fn hold(&self) -> Option<Wait> {
        let by = self.snapshot.subject.scope.hold(self.snapshot.operator_config.hold, self.config.hold)?;
        Some((Reason::Held, None, format!("held by {by}")))
    }

    fn timed_wait(&self, pending: &Pending, rolls_later: bool) -> Option<Wait> {
        let debounce = if rolls_later { SignedDuration::ZERO } else { self.config.debounce };
        let quiet =
            after(pending.last_change_at, debounce).min(after(pending.since, debounce.saturating_mul(MAX_DEBOUNCES)));
        let debouncing = (quiet, Reason::Debouncing, "waiting for the sources to be quiet".to_owned());
        let cooldown = self.config.cooldown.zip(self.last_reload()).map(|(cooldown, last)| {
            (
                after(last, cooldown),
                Reason::Cooldown,
                format!("waiting out the cooldown of {}", duration::format(cooldown)),
            )
        });
        let flapping = self
            .damped_until(pending)
            .map(|until| (until, Reason::Flapping, "reloads are spaced out, since the sources flap".to_owned()));
        let (until, reason, message) = [Some(debouncing), cooldown, flapping].into_iter().flatten().max()?;
        self.closed_window(until.max(self.now)).or((until > self.now).then_some((reason, Some(until), message)))
    }

    fn last_reload(&self) -> Option<Timestamp> {
        let notified =
            self.status.history.iter().find(|past| past.method == Method::Notify).map(|past| past.started_at);
        self.status.last_reload_time.max(notified.filter(|_| self.config.method == Method::Notify))
    }

    /// Whether a reload would take a place among the concurrent rollouts.
    pub fn needs_slot(&self) -> bool {
        self.config.method != Method::Marker
            || !self.workload.rollout.manual && self.workload.pause != PauseState::ByUser
    }

    /// Whether a reload that has given its place up may go on. It is halted if `changes` made others fail.
    pub fn regains_place(&mut self, reload: &Reload, changes: Vec<Change>) -> Flow<bool> {
        let go = match &self.snapshot.run.slot_decision {
            _ if !self.snapshot.operator_config.gated() || self.release => true,
            None => {
                return take(Step::Ask(SlotRequest {
                    since: reload.started_at,
                    changes,
                    needs_slot: self.needs_slot(),
                }));
            }
            Some(slot_decision) => *slot_decision == SlotDecision::Go,
        };
        if !go {
            self.wake_at(after(self.now, RECHECK));
        }
        Flow::Continue(go)
    }

    fn gate(&self, pending: &Pending) -> Flow<Option<Wait>> {
        if !self.snapshot.operator_config.gated() || self.config.method == Method::Notify {
            return Flow::Continue(None);
        }
        Flow::Continue(match &self.snapshot.run.slot_decision {
            None => {
                return take(Step::Ask(SlotRequest {
                    since: pending.since,
                    changes: pending.changes.clone(),
                    needs_slot: self.needs_slot(),
                }));
            }
            Some(SlotDecision::Go) => None,
            Some(SlotDecision::Queued) => {
                Some((Reason::Queued, None, "waiting for a place under --max-concurrent-rollouts".to_owned()))
            }
            Some(SlotDecision::Halted { source, failed }) => {
                let message = format!(
                    "halted, since this content of {source} made the rollout of {} fail; fix or revert it, or run `kubectl reloader release`",
                    failed.join(", ")
                );
                Some((Reason::Halted, None, message))
            }
        })
    }
}
