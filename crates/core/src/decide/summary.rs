//! The part of the status that only restates the rest: phase, columns and conditions.

use jiff::Timestamp;
use reloader_api::{Change, Condition, Outcome, Phase, Reason, ReloadStateStatus, Stage};

use crate::{
    digest::Digest,
    duration::{ceil, floor},
    step::Notice,
    text::printable,
};

const MISCONFIGURED: &str = "Misconfigured";

/// The first source, and how many more there are.
pub(super) fn cause(changes: &[Change]) -> String {
    match changes {
        [] => String::new(),
        [only] => format!("{}/{}", only.kind, only.name),
        [first, more @ ..] => format!("{}/{} +{}", first.kind, first.name, more.len()),
    }
}

/// The changes in words.
pub(super) fn describe(changes: &[Change]) -> String {
    let mut text = changes.iter().take(3).map(Change::to_string).collect::<Vec<_>>().join(", ");
    text = printable(&text).into_owned();
    if text.len() > 600 {
        text.truncate(text.floor_char_boundary(600));
        text += "...";
    }
    if changes.len() > 3 { format!("{text}, and more") } else { text }
}

fn headline(
    status: &ReloadStateStatus,
    stalled: Option<&(Reason, String)>,
) -> (Phase, Reason, String, Option<Timestamp>) {
    let pause = status.pause.as_ref().map(|pause| pause.deadline);
    match (stalled, &status.pending, &status.reload) {
        (Some((reason, message)), ..) => (Phase::Stalled, *reason, message.clone(), pause),
        (_, Some(pending), _) => {
            let phase = if pending.reason == Reason::Halted { Phase::Halted } else { Phase::Pending };
            (phase, pending.reason, format!("{}; {}", describe(&pending.changes), pending.message), pending.deadline)
        }
        (_, _, Some(reload))
            if pause.is_none() || reload.stage == Stage::Intended || reload.reason == Reason::Paused =>
        {
            let phase = match reload.stage {
                Stage::Intended => Phase::Reloading,
                Stage::Failed => Phase::Failed,
                Stage::Reverted => Phase::Reverted,
                _ if pause.is_some() => Phase::Paused,
                _ => Phase::RollingOut,
            };
            (
                phase,
                reload.reason,
                format!("{}; {}", describe(&reload.changes), reload.message),
                pause.or(reload.deadline),
            )
        }
        _ if pause.is_some() => {
            (Phase::Paused, Reason::Paused, "an earlier reload paused the Deployment".to_owned(), pause)
        }
        _ => {
            let (reason, last) = match status.history.first() {
                Some(last) if last.outcome == Outcome::Complete => (Reason::Reloaded, last),
                Some(last) if last.outcome == Outcome::Absorbed => (Reason::Absorbed, last),
                Some(last) if last.outcome == Outcome::Notified => (Reason::Notified, last),
                Some(last) if last.outcome == Outcome::Skipped => (Reason::Skipped, last),
                _ => return (Phase::Current, Reason::Watching, "no watched source has changed".to_owned(), None),
            };
            (Phase::Current, reason, last.message.clone(), None)
        }
    }
}

pub(super) fn summarize(
    status: &mut ReloadStateStatus,
    stalled: Option<&(Reason, String)>,
    problems: &[String],
    now: Timestamp,
) {
    let (phase, mut reason, mut message, until) = headline(status, stalled);
    if let Some(obstacle) = status.obstacle.as_ref().filter(|_| status.pending.is_none() && phase != Phase::Current) {
        message = match phase {
            Phase::Failed => format!("{message}; {}", obstacle.message),
            _ => obstacle.message.clone(),
        };
        reason = if phase == Phase::Failed { reason } else { obstacle.reason };
    }
    let changes = status.pending.as_ref().map(|it| &it.changes).or(status.reload.as_ref().map(|it| &it.changes));
    status.cause = changes.map(|changes| cause(changes)).or_else(|| Some(status.history.first()?.cause.clone()));
    let digests =
        status.sources.iter().filter_map(|it| it.subset.as_ref().map(|subset| &subset.digest).or(it.digest.as_ref()));
    status.hash = Digest::of(digests).short(8);

    let abnormal = match phase {
        Phase::Current => None,
        Phase::Halted | Phase::Failed | Phase::Reverted | Phase::Stalled => Some("Stalled"),
        _ => Some("Reconciling"),
    };
    let ready = ("Ready", abnormal.is_none(), reason, message.clone());
    let abnormal = abnormal.map(|name| (name, true, reason, message.clone()));
    let misconfigured =
        (!problems.is_empty()).then(|| (MISCONFIGURED, true, Reason::InvalidAnnotation, problems.join("\n")));
    let condition = |(name, holds, reason, message): (&str, bool, Reason, String)| {
        let value = if holds { "True" } else { "False" };
        let old = status.conditions.iter().find(|old| old.type_ == name && old.status == value);
        let last_transition_time = old.map_or(floor(now), |old| old.last_transition_time);
        Condition { type_: name.to_owned(), status: value.to_owned(), reason, message, last_transition_time }
    };
    status.conditions = [Some(ready), abnormal, misconfigured].into_iter().flatten().map(condition).collect();
    (status.phase, status.reason, status.message, status.until) = (phase, reason, message, until.map(ceil));
}

/// Puts an older reason in place of each that the CRD's first revision would refuse.
pub(super) fn for_first_revision(status: &mut ReloadStateStatus) {
    let conditions = status.conditions.iter_mut().map(|condition| &mut condition.reason);
    for reason in conditions.chain([&mut status.reason]) {
        if *reason == Reason::WorkloadUnreadable {
            *reason = Reason::NoPodTemplate;
        }
    }
}

/// A Warning for each trouble with the workload's own definition that the stored status does not show yet.
pub(super) fn new_warnings(
    stored: Option<&ReloadStateStatus>,
    status: &ReloadStateStatus,
    reason: Reason,
    problems: &[String],
) -> Vec<Notice> {
    let known = stored.and_then(|stored| stored.conditions.iter().find(|condition| condition.type_ == MISCONFIGURED));
    let new = problems.iter().filter(|problem| known.is_none_or(|known| !known.message.contains(*problem)));
    let stalled = matches!(reason, Reason::TooManySources | Reason::NoPodTemplate | Reason::WorkloadUnreadable)
        && stored.is_none_or(|stored| stored.message != status.message);
    let stalled = stalled.then(|| Notice::new(reason, &status.message, &status.message));
    new.map(|problem| Notice::new(Reason::InvalidAnnotation, problem, problem)).chain(stalled).collect()
}
