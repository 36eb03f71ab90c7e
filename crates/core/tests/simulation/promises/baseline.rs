//! Whether the first record of a key may take its content for what the pods have.
//!
//! It may not if the key was edited after the pods began to use it, and the operator had a way to tell: its watches
//! showed both in their order, or managedFields date the edit.

use jiff::Timestamp;

use super::{
    allowances::Allowance,
    record::{Context, StatusWrite},
    tally::Check,
};
use crate::{
    clock::{Version, whole_seconds},
    history::Watch,
    objects::Edit,
};

/// Why a change of a key came to call for a reload.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Created,
    OptedIn,
    SourceAdded,
    KeyAdded,
    Unignored,
}

/// The start of the latest period in which the workload has used and watched a key.
#[derive(Clone, Copy)]
pub struct Start {
    pub version: Version,
    pub cause: Cause,
}

impl Start {
    /// `None` if the workload does not use and watch the key now.
    pub fn of(context: Context, source: usize, key: usize) -> Option<Self> {
        let versions = &context.app.versions;
        let last_without = versions.iter().rposition(|it| !it.uses().includes(source, key) || !it.watches(source, key));
        let start = match last_without {
            None => Self { version: versions.first()?.version, cause: Cause::Created },
            Some(position) => {
                let uses = versions[position].uses();
                let cause = if source >= uses.sources {
                    Cause::SourceAdded
                } else if key >= uses.keys {
                    Cause::KeyAdded
                } else {
                    Cause::OptedIn
                };
                Self { version: versions.get(position + 1)?.version, cause }
            }
        };
        // The write that removes `ignore` may itself be an edit, so the period starts just before it.
        let unignored_at = context.sources[source].unignored_at;
        if unignored_at > start.version {
            return Some(Self { version: unignored_at - 1, cause: Cause::Unignored });
        }
        Some(start)
    }
}

pub enum Expectation {
    /// The edits must lead to a reload.
    Reload(Check),
    Baseline(Allowance),
}

/// What must become of `edits`, which were made to the source between `start` and the first record of a key.
pub fn expect(context: Context, write: &StatusWrite, source: usize, start: Start, edits: &[Edit]) -> Expectation {
    let Context { cluster, app, record, .. } = context;
    let workload = app.versions.last().unwrap();
    let dated_after = |time: Timestamp, version: Version| {
        let dates = |edit: &Edit| edit.is_dated() && edit.version > version && whole_seconds(edit.at) > time;
        edits.iter().any(dates) && !edits.iter().any(Edit::creates_or_deletes)
    };
    let first_status = write.old.is_none();

    let quota_is_noted = record.refusal_noted_at > cluster.installed && start.cause == Cause::Created;
    let may_seem_recorded = record.state_lost_at > 0 && record.loss_is_unheard;
    if first_status
        && quota_is_noted
        && !may_seem_recorded
        && dated_after(workload.template_time(), record.refusal_noted_at)
    {
        return Expectation::Reload(Check::EditUnderQuota);
    }
    if first_status && record.state_lost_at > 0 {
        return Expectation::Baseline(Allowance::LostState);
    }

    let check = match start.cause {
        Cause::Created | Cause::OptedIn => Check::EditAfterCreation,
        Cause::SourceAdded => Check::EditOfAddedSource,
        Cause::KeyAdded => Check::EditOfAddedKey,
        Cause::Unignored => Check::EditOfUnignoredSource,
    };
    let listed = write.sender.listed;
    let watched = edits
        .first()
        .is_some_and(|first| listed.of_source(source) < first.version && listed[Watch::Workloads] < first.version);
    // A workload that replaces another of its name can be found by a live read, before its watch shows its creation.
    let saw_start = start.cause == Cause::Unignored || write.sender.had_seen[Watch::Workloads] >= start.version;
    // A deletion leaves nothing behind that could be put in order with the workload's events.
    if watched && saw_start && !edits.iter().any(Edit::creates_or_deletes) {
        return Expectation::Reload(check);
    }

    let never_seen = record.born_under_watermark && cluster.installed <= record.born && record.intents.is_empty();
    let dated = match start.cause {
        Cause::OptedIn => return Expectation::Baseline(Allowance::FirstSight),
        _ if first_status && !never_seen => return Expectation::Baseline(Allowance::FirstSight),
        Cause::Created => dated_after(workload.created, 0),
        Cause::SourceAdded | Cause::KeyAdded => dated_after(workload.template_time(), 0),
        // The watermark's time is what shows that the edit was not made long before, while the source was ignored.
        Cause::Unignored => dated_after(workload.template_time(), record.renewed_at) && cluster.watermark.is_some(),
    };
    if dated { Expectation::Reload(check) } else { Expectation::Baseline(Allowance::NotInManagedFields) }
}
