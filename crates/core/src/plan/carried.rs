//! Changes that need no reload of their own, because every pod is sure to start after them anyway.

use reloader_api::Reason;

use super::{
    diff::Diff,
    intent,
    record::{Difference, version},
};
use crate::{
    duration::floor,
    evidence::TemplateChange,
    marker,
    model::{Absorbed, Cutoff, Delivery, MarkerPlace, MarkerStage, Method, RolloutStage, Running, Status, summary},
    pods::census::{self, Age, Census},
    snapshot::Need,
    step::Effects,
    view::{PodCheck, View},
};

/// A source is edited and then its workload is created. If the sources' watch lags, the edit looks new.
pub(super) fn drop_older_than_workload(view: &View, diff: &mut Diff) {
    if let Some(created_at) = view.snapshot.subject.evidence.created_at {
        let created = view.workload.meta.created;
        diff.accept(|it| it.version < created_at && it.written.as_ref().is_none_or(|write| write.at <= created));
    }
}

/// Adds to the reload under way the changes that all its pods will read: every one if it `takes_changes`, and otherwise
/// those that were made before its patch.
pub(super) fn join_reload(view: &View, status: &mut Status, diff: &mut Diff, takes_changes: bool) -> Result<(), Need> {
    let Some(reload) = status.reload.as_mut().filter(|reload| reload.delivery.is_in_progress()) else { return Ok(()) };
    if takes_changes && status.pause.is_some() && !diff.differences.is_empty() {
        // Somebody may have resumed the Deployment since the cache last heard, and its pods would miss the changes.
        view.snapshot.live_workload()?;
    }
    let patch = own_patch(&reload.delivery, view);
    let cutoff = diff.cutoff(view.now, view.now);
    let joining = diff.accept(|it| takes_changes || patch.is_some_and(|patch| came_after(patch, it)));
    if !joining.is_empty() {
        reload.cutoff = reload.cutoff.max(cutoff);
        reload.add_changes(joining);
    }
    Ok(())
}

/// Leaves the changes to somebody else's rollout that began after all of them.
pub(super) fn absorb(view: &View, status: &mut Status, diff: &mut Diff, id: &str, effects: &mut Effects) {
    if !view.config.method.replaces_pods() || !view.workload.rollout.replaces_all {
        return;
    }
    let Some(deploy) = change_that_replaces_every_pod(view) else { return };
    if diff.differences.is_empty() || !diff.differences.iter().all(|it| came_after(deploy, it)) {
        return;
    }
    // An eviction may be under way for a change that came after the deploy. Taking its place would drop that change.
    let is_evicting = status.reload.as_ref().is_some_and(|reload| reload.delivery.method() == Some(Method::Evict));
    if is_evicting && diff.records.values().any(|it| version(&it.resource_version) > Some(deploy.after.meta.version)) {
        return;
    }

    let changes = diff.accept(|_| true);
    let generation = Some(deploy.after.generation);
    if let Some(reload) = &mut status.reload
        && matches!(&reload.delivery, Delivery::Absorbed(absorbed) if absorbed.generation == generation)
    {
        return reload.add_changes(changes);
    }
    let message = summary::describe(&changes, "a rollout that followed carries it, so there is no reload");
    effects.notify(Reason::Absorbed, id, &message, &changes);
    let rollout = RolloutStage::Running(Running::default());
    let absorbed = Absorbed { generation, template_digest: deploy.after.template_digest(), rollout };
    // The deploy is to replace every pod from before it, and its time is the API server's own.
    let at = deploy.after.template_written.unwrap_or(floor(view.now));
    let cutoff = Cutoff { at, version: Some(deploy.after.meta.version) };
    intent::begin_reload(view, status, Delivery::Absorbed(absorbed), changes, cutoff, id);
}

/// Ends the wait of changes whose stale pods have all been replaced meanwhile, as by a drain or a user's restart.
/// Returns whether it did.
pub(super) fn absorb_if_replaced(
    view: &View,
    status: &mut Status,
    diff: &mut Diff,
    cutoff: Cutoff,
    id: &str,
    effects: &mut Effects,
) -> Result<bool, Need> {
    let is_rolling = status.reload.as_ref().is_some_and(|reload| reload.delivery.is_starting_pods());
    if !view.config.method.replaces_pods() || is_rolling {
        return Ok(false);
    }
    let PodCheck::Listed(pods) = view.pods()? else { return Ok(false) };
    let census = Census::take(pods, |pod| census::age(pod, cutoff).unwrap_or(Age::Stale));
    let replaced_at = census.replaced_at(view.workload.rollout.replicas.unwrap_or(1));
    if replaced_at.is_none_or(|time| time > view.now) {
        effects.deadlines.extend(replaced_at);
        return Ok(false);
    }
    let changes = diff.accept(|_| true);
    let message = summary::describe(&changes, "every pod has been replaced since, so there is no reload");
    effects.notify(Reason::Absorbed, id, &message, &changes);
    let rollout = RolloutStage::Running(Running::default());
    let absorbed = Absorbed { generation: None, template_digest: view.template_holder().template_digest(), rollout };
    intent::begin_reload(view, status, Delivery::Absorbed(absorbed), changes, cutoff, id);
    Ok(true)
}

/// The change that brought the current template about, unless an earlier rollout was unfinished then. The template may
/// otherwise be an earlier one again, whose pods from before the changes are still there.
fn change_that_replaces_every_pod<'a>(view: &View<'a>) -> Option<&'a TemplateChange> {
    view.template_change().filter(|change| change.before.rollout.uniform)
}

/// That change, if it is the one that wrote this reload's marker.
fn own_patch<'a>(delivery: &Delivery, view: &View<'a>) -> Option<&'a TemplateChange> {
    let Delivery::Marker(MarkerStage::Paused(patch) | MarkerStage::RollingOut(patch, _)) = delivery else {
        return None;
    };
    let marker = patch.marker.as_ref().filter(|marker| marker.place != MarkerPlace::RestartAt)?;
    let change = change_that_replaces_every_pod(view)?;
    (marker::is_on(&change.after, marker) && !marker::is_on(&change.before, marker)).then_some(change)
}

/// Whether the template changed after the source. The order in which two watches deliver proves nothing:
/// resourceVersions must say so, and managedFields must not disagree.
fn came_after(change: &TemplateChange, difference: &Difference) -> bool {
    let times = difference.written.as_ref().zip(change.after.template_written);
    change.after.meta.version > difference.version && times.is_none_or(|(source, template)| source.at <= template)
}
