//! Whether changes may go now, and if not, what they wait for.

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Change, FailedRollout};

use super::damping;
use crate::{
    duration::{self, after},
    model::{Method, Reload, Status, Wait, WaitKind},
    snapshot::{Need, SlotDecision, SlotRequest},
    step::Effects,
    view::View,
};

/// Sources that never go quiet are reloaded this many debounce times after the first change.
const MAX_DEBOUNCES: i32 = 5;

/// When a state that waits for others asks again unprompted, and so brings its message up to date.
const RECHECK: SignedDuration = SignedDuration::from_mins(5);

/// Changes that ask to go.
pub(super) struct Candidate {
    pub changes: Vec<Change>,
    /// When the first and the latest of them were seen.
    pub since: Timestamp,
    pub last_change_at: Timestamp,
    /// They go ahead of the queue.
    pub is_recovery: bool,
    /// The failures on their content that the state has recorded.
    pub failures: Vec<FailedRollout>,
}

pub(super) fn reason(
    view: &View,
    status: &Status,
    candidate: &Candidate,
    effects: &mut Effects,
) -> Result<SlotDecision, Need> {
    let mut own_wait = view.hold().or_else(|| timer_or_window(view, status, candidate)).or_else(|| canary(view));
    if own_wait.is_none()
        && let Some((wait, recheck_at)) = view.active_job(candidate.since)?
    {
        own_wait = Some(wait);
        effects.deadlines.push(recheck_at);
    }
    if view.config.method == Method::Notify {
        return Ok(SlotDecision { wait: own_wait, failures: Vec::new() });
    }
    // Changes that are not due ask too, to record the failures on their content while those workloads still exist.
    let answer = view.ask_scheduler(SlotRequest {
        since: candidate.since,
        last_change_at: candidate.last_change_at,
        changes: candidate.changes.clone(),
        known_failures: candidate.failures.clone(),
        is_due: own_wait.is_none(),
        needs_slot: view.needs_slot(),
        keeps_slot: status.reload.as_ref().is_some_and(|reload| reload.passes_slot_on(view.operator, view.now)),
        is_recovery: candidate.is_recovery,
    })?;
    if own_wait.is_none() && answer.wait.as_ref().is_some_and(|wait| wait.kind != WaitKind::Halt) {
        effects.deadlines.push(after(view.now, RECHECK));
    }
    // Whoever sees only a closed window or a hold would release the reload, and not know that its content is bad.
    let is_halted = answer.wait.as_ref().is_some_and(|wait| wait.kind == WaitKind::Halt);
    let own_wait = own_wait.filter(|wait| !is_halted || wait.kind == WaitKind::Debounce);
    Ok(SlotDecision { wait: own_wait.or(answer.wait), failures: answer.failures })
}

/// The hold or the closed window that a change made now would meet.
pub(super) fn restriction(view: &View) -> Option<WaitKind> {
    view.hold().or_else(|| view.closed_window(view.now)).map(|wait| wait.kind)
}

fn timer_or_window(view: &View, status: &Status, candidate: &Candidate) -> Option<Wait> {
    // The cooldown and the window protect a workload that serves. This one is down, and the change may be its fix.
    let is_broken = status.reload.as_ref().is_some_and(Reload::is_broken);
    let timers = [
        Some(debounce(view, status, candidate.since, candidate.last_change_at)),
        if is_broken { None } else { cooldown(view, status) },
        damping::wait(view, status, candidate.since),
    ];
    let running = timers.into_iter().flatten().filter(|timer| timer.until > Some(view.now));
    let last_timer = running.max_by_key(|timer| (timer.until, timer.kind));
    if is_broken {
        return last_timer;
    }
    let earliest = last_timer.as_ref().and_then(|timer| timer.until).unwrap_or(view.now);
    view.closed_window(earliest).or(last_timer)
}

/// A Rollout with a `workloadRef` has no template to mark. To restart it in mid-canary would give the stable pods the
/// content that was deployed for the new image, and the canary replaces them anyway.
fn canary(view: &View) -> Option<Wait> {
    let is_updating = view.workload.rollout.argo.is_updating || view.is_template_unobserved();
    let would_restart = view.workload.template_ref.is_some() && view.config.method.replaces_pods();
    let message = "waiting for the Rollout's update to end, so that its stable pods are not restarted".to_owned();
    (would_restart && is_updating).then_some(Wait { kind: WaitKind::Order, until: None, message })
}

fn debounce(view: &View, status: &Status, since: Timestamp, last_change_at: Timestamp) -> Wait {
    // During a pause nothing rolls before its end, and the marker must be there by then.
    let is_paused = status.pause.is_some() && view.config.method == Method::Marker;
    let quiet = if is_paused { SignedDuration::ZERO } else { view.config.debounce };
    let until = after(last_change_at, quiet).min(after(since, quiet.saturating_mul(MAX_DEBOUNCES)));
    Wait { kind: WaitKind::Debounce, until: Some(until), message: "waiting for the sources to be quiet".to_owned() }
}

fn cooldown(view: &View, status: &Status) -> Option<Wait> {
    let cooldown = view.config.cooldown?;
    let mut last_reload = status.last_reload_time;
    if view.config.method == Method::Notify {
        last_reload = last_reload.max(status.history.last_notified());
    }
    let message = format!("waiting out the cooldown of {}", duration::format(cooldown));
    Some(Wait { kind: WaitKind::Cooldown, until: Some(after(last_reload?, cooldown)), message })
}
