//! Whether changes may go now, and if not, what they wait for.

use jiff::{SignedDuration, Timestamp};
use reloader_api::Change;

use super::damping;
use crate::{
    duration::{self, after},
    model::{Method, Status, Wait, WaitKind},
    snapshot::{Need, SlotDecision},
    view::View,
};

/// Sources that never go quiet are reloaded this many debounce times after the first change.
const MAX_DEBOUNCES: i32 = 5;

/// `since` and `last_change_at` say when the first and the latest of the changes were seen.
pub(super) fn reason(
    view: &View,
    status: &Status,
    changes: &[Change],
    since: Timestamp,
    last_change_at: Timestamp,
) -> Result<Option<Wait>, Need> {
    if let Some(hold) = view.hold() {
        return Ok(Some(hold));
    }
    let timers = [
        Some(debounce(view, status, since, last_change_at)),
        cooldown(view, status),
        damping::wait(view, status, since),
    ];
    let running = timers.into_iter().flatten().filter(|timer| timer.until > Some(view.now));
    let last_timer = running.max_by_key(|timer| (timer.until, timer.kind));
    let earliest = last_timer.as_ref().and_then(|timer| timer.until).unwrap_or(view.now);
    if let Some(wait) = view.closed_window(earliest).or(last_timer) {
        return Ok(Some(wait));
    }
    if view.config.method == Method::Notify {
        return Ok(None);
    }
    let (kind, message) = match view.ask_scheduler(since, changes)? {
        SlotDecision::Go => return Ok(None),
        SlotDecision::Queued => (WaitKind::Slot, "waiting for a slot under --max-concurrent-rollouts".to_owned()),
        SlotDecision::Halted { source, failed } => {
            let failed = failed.join(", ");
            let remedy = "fix or revert it, or run `kubectl reloader release`";
            (
                WaitKind::Halt,
                format!("halted, since this content of {source} made the rollout of {failed} fail; {remedy}"),
            )
        }
    };
    Ok(Some(Wait { kind, until: None, message }))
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
