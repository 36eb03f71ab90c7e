//! The controls on when and how fast: debounce, cooldown, window, hold, the gate and halts.

use jiff::{SignedDuration, Timestamp};
use reloader_api::{Method, Reload};
use reloader_core::{FIELD_MANAGER, duration, object::Version};

use super::{Ledger, Promises, Request, Verdict, require};
use crate::{
    annotations::{Annotation, COOLDOWN, DEBOUNCE, EVICT, HOLD, WINDOW},
    cluster::{BAD, Cluster, Edit, Pod, SOURCES},
    history::Event,
};

#[derive(Default)]
pub struct Limits {
    held_since: Option<Version>,
    /// A user has released the latest intent, so no limit applies to it.
    released: bool,
    /// When the reload began that must be holding a place at the gate.
    rolling: Option<(Version, Timestamp)>,
    /// The bad edit that the latest intent carries.
    poison: Option<Version>,
    /// The bad edits that were rolled out to it while it was healthy.
    poisoned_by: Vec<Version>,
    /// Something has happened to it that lifts or voids a halt.
    disturbed: bool,
}

impl Limits {
    pub fn note(&mut self, cluster: &Cluster, number: usize, event: Event) {
        use Event::*;
        let held = cluster.apps[number].annotation(HOLD.name).is_some();
        self.held_since = self.held_since.or(Some(cluster.version)).filter(|_| held);
        // A deploy can take an eviction over, and the rollout is then the user's.
        let evicts = cluster.apps[number].annotation(EVICT.name) == Some(EVICT.value);
        if evicts && [Deploy(number), ToggleSource(number)].contains(&event) {
            (self.rolling, self.disturbed) = (None, true);
        }
        self.released |= event == Release(number);
        if let Release(app)
        | Skip(app)
        | Annotate(app, _)
        | DeleteState(app)
        | WipeStatus(app)
        | Rollback(app)
        | Replace(app)
        | Pause(app)
        | InheritPause(app)
        | Create(app)
        | Delete(app) = event
            && app == number
        {
            (self.rolling, self.disturbed) = (None, true);
        }
    }

    pub fn observe(&mut self, cluster: &Cluster, app: usize) {
        let app = &cluster.apps[app];
        let reports_failure = app.shape.gives_up || app.annotation(EVICT.name) == Some(EVICT.value);
        self.rolling.take_if(|(version, _)| {
            let done = app.pods.iter().all(|pod| pod.born > *version && pod.ready_since.is_some());
            // A reload that is refused gives up the place that it took over from an unfinished one.
            done || app.refusing || reports_failure && app.pods.iter().any(Pod::crashes)
        });
    }
}

fn setting(cluster: &Cluster, request: &Request, Annotation { name, .. }: Annotation) -> Option<SignedDuration> {
    cluster.apps[request.app].annotation(name).map(|text| duration::parse(text).unwrap())
}

fn judge_window(cluster: &Cluster, request: &Request) -> Verdict {
    let open = request.run.decided_at.as_second() % 300 < 60;
    let windowed = cluster.apps[request.app].annotation(WINDOW.name).is_some();
    require(open || !windowed, "only inside the window", "a reload began outside it")
}

impl Ledger {
    /// Judges the moment at which a reload is decided.
    pub(super) fn judge_timing(
        &mut self,
        cluster: &Cluster,
        request: &Request,
        reload: &Reload,
        first_change: Option<Edit>,
    ) -> Verdict {
        (self.limits.released, self.limits.poison) = (request.is_released(), poison(cluster, request, reload));
        if self.limits.released || self.forgotten {
            return Ok(());
        }
        let now = request.run.decided_at;
        if let Some(first) = first_change {
            let debounce = setting(cluster, request, DEBOUNCE).unwrap_or(cluster.rules.debounce);
            let paused = request.run.case.subject.workload.as_ref().is_some_and(|it| it.pause != Default::default());
            require(paused || now >= first.at + debounce, "debounce", "a reload was decided too early")?;
        }
        if let (Some(cooldown), Some((.., last))) = (setting(cluster, request, COOLDOWN), self.reloads.last()) {
            let excused = self.limits.disturbed || reload.method == Method::Notify;
            require(excused || now >= *last + cooldown, "cooldown", "a reload was decided too early")?;
        }
        Ok(())
    }

    /// Judges the moment at which a reload reaches the workload.
    pub(super) fn judge_start(&mut self, cluster: &Cluster, request: &Request, reload: &Reload) -> Verdict {
        let limits = &mut self.limits;
        let unlimited = limits.released || request.is_released() || self.forgotten;
        // A replacement is under way once there is a stand-in.
        if reload.method != Method::ReplaceJob && !unlimited {
            // Nothing but a patch can be conditional on the workload, so for the others the hold must come first.
            let snapshot = request.run.case.sources.versions.values().copied().max().unwrap();
            let held = limits.held_since.is_some_and(|since| reload.method == Method::Marker || since < snapshot);
            require(!held, "hold", "a held workload was reloaded")?;
            judge_window(cluster, request)?;
        }
        let app = &cluster.apps[request.app];
        let rolls = matches!(reload.method, Method::Marker | Method::Evict)
            && app.pauser().is_none_or(|pauser| pauser == FIELD_MANAGER);
        // An eviction spares the pods that started since the change.
        let from = if reload.method == Method::Evict { self.account.decided(&reload.id) } else { cluster.version };
        limits.rolling = (rolls && !unlimited && !limits.disturbed).then_some((from, reload.started_at));
        limits.poisoned_by.extend(limits.poison.take());
        Ok(())
    }
}

/// The bad edit that a new intent is about to bring to a healthy workload.
fn poison(cluster: &Cluster, request: &Request, reload: &Reload) -> Option<Version> {
    let ((kind, name), edit) = (SOURCES[0], cluster.sources[0].edits.last()?);
    let carried =
        request.run.case.sources.versions[&kind] >= edit.version && reload.changes.iter().any(|it| it.name == name);
    (carried && reload.was_healthy && edit.after?[0] == BAD).then_some(edit.version)
}

impl Promises {
    pub(super) fn judge_concurrency(&self, cluster: &Cluster) -> Verdict {
        let began = self.ledgers.iter().filter_map(|ledger| ledger.limits.rolling);
        let unfinished = began.filter(|(_, at)| cluster.now < *at + cluster.rules.rollout_timeout).count();
        let limit = cluster.rules.max_concurrent_rollouts.unwrap_or(usize::MAX);
        require(unfinished <= limit, "the gate", &format!("{unfinished} rollouts are unfinished at once"))
    }

    /// A bad edit reaches those that were under way when enough had failed, and no more.
    pub(super) fn judge_halt(&self, cluster: &Cluster) -> Verdict {
        let (rules, slot) = (&cluster.rules, &cluster.sources[0]);
        let Some((places, failures)) = rules.max_concurrent_rollouts.zip(rules.halt_after_failures) else {
            return Ok(());
        };
        let edit = slot.edits.last().unwrap().version;
        let limits = || self.ledgers.iter().map(|ledger| &ledger.limits);
        let reached = limits().filter(|it| it.poisoned_by.contains(&edit)).count();
        let excused = limits().any(|it| it.disturbed);
        require(excused || reached < places + failures, "halt", &format!("a bad edit reached {reached} workloads"))
    }
}
