//! Changes that need no reload of their own, because every pod is sure to start after them anyway.

use reloader_api::Reason;

use super::{
    commit,
    diff::Diff,
    record::{Difference, version},
};
use crate::{
    evidence::TemplateChange,
    marker,
    model::{Absorbed, Delivery, MarkerPlace, MarkerStage, Method, RolloutStage, Status, summary},
    snapshot::Need,
    step::Effects,
    view::View,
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
    reload.add_changes(diff.accept(|it| takes_changes || patch.is_some_and(|patch| came_after(patch, it))));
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
    effects.notify(Reason::Absorbed, id, &message);
    let rollout = RolloutStage::Running { deadline: None };
    let absorbed = Absorbed { generation, template_digest: deploy.after.template_digest(), rollout };
    commit::begin_reload(view, status, Delivery::Absorbed(absorbed), changes, id);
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
