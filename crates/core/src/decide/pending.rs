//! What becomes of the changes: they are skipped, join a reload, are absorbed, wait, or become an intent.

use reloader_api::{Change, ChangeType, MarkerPlace, Method, Outcome, Pause, Pending, Reason, Stage};

use super::{
    Flow,
    compare::{Comparison, Difference, version},
    draft::Draft,
    summary, take,
    wait::RECHECK_SOURCES,
    with_fresh_workload,
};
use crate::{
    digest::Digest,
    duration::{after, floor},
    limits::MAX_LISTED,
    marker,
    snapshot::TemplateChange,
    source::SourceKey,
    step::Step,
};

impl Comparison {
    /// Records the differences that `chosen` picks as applied, and returns their changes.
    fn accept(&mut self, chosen: impl Fn(&Difference) -> bool) -> Vec<Change> {
        let accepted = self.differences.extract_if(.., |difference| chosen(difference));
        let apply = |Difference { change, next, .. }| {
            self.records.insert(SourceKey::of(&next), next);
            change
        };
        accepted.map(apply).collect()
    }

    fn digest(&self) -> String {
        let parts = self.differences.iter().flat_map(|Difference { next, change, .. }| {
            let digest = next.subset.as_ref().map(|subset| &subset.digest).or(change.digest.as_ref());
            [
                SourceKey::of(next).to_string(),
                digest.filter(|_| change.type_ != ChangeType::Deleted).cloned().unwrap_or_default(),
            ]
        });
        Digest::of(parts).short(16)
    }
}

impl TemplateChange {
    /// Whether it came after the difference. resourceVersions must say so, and managedFields must not disagree.
    fn follows(&self, difference: &Difference) -> bool {
        let times = difference.written.as_ref().zip(self.after.template_written);
        self.after.meta.version > difference.version && times.is_none_or(|(source, template)| source.at <= template)
    }
}

impl Draft<'_> {
    pub fn take_changes(&mut self) -> Flow {
        // Until the intent is settled, nobody knows which content the pods will get.
        if self.has_intent() {
            return Flow::Continue(());
        }
        if let Some(why) = &self.config.missing_template {
            self.stalled = Some((Reason::NoPodTemplate, why.clone()));
            return Flow::Continue(());
        }
        let Some(mut comparison) = self.compare()? else { return Flow::Continue(()) };
        self.answer_probe()?;
        self.apply_skip(&mut comparison);
        if let Some(born) = self.snapshot.subject.evidence.born {
            // Only a lagging watch shows a change that is older than the workload.
            comparison.accept(|it| {
                it.version < born && it.written.as_ref().is_none_or(|it| it.at <= self.workload.meta.created)
            });
        }
        self.join(&mut comparison)?;
        self.absorb(&mut comparison);
        self.defer_or_commit(&mut comparison)?;
        self.expire_damping();

        // A release stays in force until the reload that it let go has reached the workload.
        if !self.has_intent() {
            self.use_up_release();
        }
        self.status.sources = comparison.records.into_values().collect();
        self.status.unwatched = comparison.unwatched;
        self.status.patterns_digest = comparison.patterns_digest;
        Flow::Continue(())
    }

    fn has_intent(&self) -> bool {
        self.status.reload.as_ref().is_some_and(|reload| reload.stage == Stage::Intended)
    }

    fn answer_probe(&mut self) -> Flow {
        let probe = self.state.spec.as_ref().and_then(|spec| spec.probe.as_ref());
        if probe.is_none() || probe == self.status.handled.probe.as_ref() {
            return Flow::Continue(());
        }
        with_fresh_workload(self.snapshot)?;
        match self.snapshot.run.sources_behind {
            None => return take(Step::CheckSources),
            Some(true) => self.wake_at(after(self.now, RECHECK_SOURCES)),
            Some(false) => self.status.handled.probe = probe.cloned(),
        }
        Flow::Continue(())
    }

    /// A skip stays in force for the changes made before it, since a lagging watch may show them only later.
    fn apply_skip(&mut self, comparison: &mut Comparison) {
        let Some(skip) = self.state.spec.as_ref().and_then(|spec| spec.skip.as_ref()) else { return };
        let until = skip.resource_version.parse().unwrap_or(0);
        let owed: Vec<_> =
            comparison.records.iter().filter(|(_, record)| record.owed).map(|(key, _)| key.clone()).collect();
        let mut skipped = comparison.accept(|it| {
            let before = it.version <= until && it.written.as_ref().is_none_or(|write| write.at <= skip.at);
            // A deletion has no version of its own, and what is owed may have become so after the skip.
            if self.skip {
                before || it.change.type_ == ChangeType::Deleted
            } else {
                before && !owed.contains(&SourceKey::of(&it.next))
            }
        });
        // A source that is gone shows no difference, whatever is owed for it.
        let gone = comparison.records.values_mut().filter(|it| self.skip && it.owed && it.deleted_at.is_some());
        for record in gone.filter(|it| !self.snapshot.sources.present.contains_key(&SourceKey::of(it))) {
            record.owed = false;
            skipped.push(Change { kind: record.kind, name: record.name.clone(), ..Change::default() });
        }
        self.status.handled.skip = Some(skip.id.clone());
        let given_up = |stage, method| self.skip && (stage != Stage::Applied || method == Method::Evict);
        if let Some(reload) = self.status.reload.take_if(|reload| given_up(reload.stage, reload.method)) {
            (self.action, self.outstanding) = (None, false);
            self.record(&reload, Outcome::Skipped, "a user accepted the pods as they are");
        }
        if !skipped.is_empty() {
            let mut reload = self.begin(Method::Skip, skipped);
            reload.id = Digest::of([self.id, "skip"]).short(40);
            self.record(&reload, Outcome::Skipped, "a user accepted it without a restart");
            self.notify(
                Reason::Skipped,
                &reload.id,
                format!("{}; skipped at a user's request", summary::describe(&reload.changes)),
            );
        }
    }

    /// The change of the template that brought about the current one.
    pub fn template_change(&self) -> Option<&TemplateChange> {
        let change = self.snapshot.subject.evidence.template_change.as_ref();
        change.filter(|change| change.after.template_digest() == self.workload.template_digest())
    }

    /// The same, if its rollout replaces every pod. After an unfinished rollout the template may be an earlier one, a
    /// repeated marker included, whose old pods are still there.
    fn clean_template_change(&self) -> Option<&TemplateChange> {
        self.template_change().filter(|change| change.before.rollout.uniform)
    }

    /// Adds to the reload under way the changes that all its pods are sure to read.
    fn join(&mut self, comparison: &mut Comparison) -> Flow {
        let Some(reload) = self.status.reload.as_ref().filter(|reload| reload.stage == Stage::Applied) else {
            return Flow::Continue(());
        };
        if self.joinable && self.status.pause.is_some() && !comparison.differences.is_empty() {
            // Somebody may have resumed it since the cache last heard.
            with_fresh_workload(self.snapshot)?;
        }
        let marker = reload.marker.as_ref().filter(|marker| marker.place != MarkerPlace::RestartAt);
        let patch = self.clean_template_change().filter(|change| {
            marker.is_some_and(|marker| marker::is_on(&change.after, marker) && !marker::is_on(&change.before, marker))
        });
        let joined = comparison.accept(|it| self.joinable || patch.is_some_and(|patch| patch.follows(it)));
        self.add_changes(joined);
        Flow::Continue(())
    }

    fn add_changes(&mut self, changes: Vec<Change>) {
        let Some(reload) = &mut self.status.reload else { return };
        for mut change in changes {
            match reload.changes.iter_mut().find(|old| old.kind == change.kind && old.name == change.name) {
                Some(old) => {
                    change.keys.append(&mut old.keys);
                    change.keys.sort();
                    change.keys.dedup();
                    change.keys.truncate(MAX_LISTED);
                    *old = change;
                }
                None => reload.changes.push(change),
            }
        }
        reload.changes.truncate(MAX_LISTED);
    }

    /// Leaves the changes to somebody else's rollout that began after all of them.
    fn absorb(&mut self, comparison: &mut Comparison) {
        let rolls = matches!(self.config.method, Method::Marker | Method::Evict) && self.workload.rollout.replaces_all;
        let Some(change) = self.clean_template_change().filter(|_| rolls) else {
            return;
        };
        if comparison.differences.is_empty() || !comparison.differences.iter().all(|it| change.follows(it)) {
            return;
        }
        // It would take the place of an eviction, which may be for a change that came after it.
        let evicting = self.status.reload.as_ref().is_some_and(|reload| reload.method == Method::Evict);
        if evicting
            && comparison.records.values().any(|it| version(&it.resource_version) > Some(change.after.meta.version))
        {
            return;
        }
        let (generation, template_digest) = (Some(change.after.generation), change.after.template_digest());
        let changes = comparison.accept(|_| true);
        if self.status.reload.as_ref().is_some_and(|it| it.method == Method::Absorb && it.generation == generation) {
            return self.add_changes(changes);
        }
        let mut reload = self.begin_instead(Method::Absorb, changes);
        (reload.stage, reload.generation, reload.template_digest) = (Stage::Applied, generation, template_digest);
        let message = format!(
            "{}; a rollout that followed carries it, so there is no reload",
            summary::describe(&reload.changes)
        );
        self.notify(Reason::Absorbed, &reload.id, message);
        self.status.reload = self.judge(reload, &self.workload.rollout.progress);
    }

    fn defer_or_commit(&mut self, comparison: &mut Comparison) -> Flow {
        let earlier = self.status.pending.take();
        if self.release
            && let Some(pause) = &mut self.status.pause
        {
            pause.deadline = self.now;
        }
        if comparison.differences.is_empty() {
            if let Some(reverted) = self.status.reload.take_if(|reload| self.release && reload.stage == Stage::Reverted)
            {
                self.commit(reverted.changes);
            }
            return Flow::Continue(());
        }
        let digest = comparison.digest();
        let unchanged_since = earlier.as_ref().filter(|earlier| earlier.digest == digest).map(|it| it.last_change_at);
        if unchanged_since.is_none() {
            self.note_change(&comparison.differences);
        }
        let changes: Vec<_> = comparison.differences.iter().map(|it| it.change.clone()).collect();
        let mut pending = Pending {
            changes,
            digest,
            since: earlier.map_or(self.now, |earlier| earlier.since),
            last_change_at: unchanged_since.unwrap_or(self.now),
            ..Pending::default()
        };
        if !self.must_wait(&mut pending)? {
            if self.config.method == Method::Notify {
                // The strategy may have changed since the cache last heard, and nothing follows that would show it.
                with_fresh_workload(self.snapshot)?;
            }
            let changes = comparison.accept(|_| true);
            self.commit(changes);
            return Flow::Continue(());
        }
        // Pods that start now read the new content, so it is no longer enough for the old content to come back.
        let starting_pods =
            self.status.reload.as_ref().is_some_and(|it| matches!(it.reason, Reason::RollingOut | Reason::Absorbed));
        for difference in &comparison.differences {
            if let Some(record) = comparison.records.get_mut(&SourceKey::of(&difference.next)) {
                let known = version(&record.pending_version).filter(|_| unchanged_since.is_some());
                record.pending_version = Some(known.unwrap_or(difference.version).to_string());
                record.owed |= starting_pods;
            }
        }
        pending.changes.truncate(MAX_LISTED);
        self.status.pending = Some(pending);
        Flow::Continue(())
    }

    /// Writes down the intent to reload.
    fn commit(&mut self, changes: Vec<Change>) {
        self.lengthen_damping();
        let mut reload = self.begin_instead(self.config.method, changes);
        if reload.method == Method::Notify {
            let why = if self.snapshot.operator_config.dry_run { "--dry-run is set" } else { "the strategy is notify" };
            let ending = format!("nothing was restarted, since {why}");
            self.record(&reload, Outcome::Notified, &ending);
            return self.notify(
                Reason::Notified,
                &reload.id,
                format!("{}; {ending}", summary::describe(&reload.changes)),
            );
        }
        let cause = reload.changes.first().filter(|_| reload.method == Method::Marker);
        reload.marker = cause.map(|cause| marker::make(self.config.place, self.workload, cause, &reload.id, self.now));
        reload.template_digest = reload.marker.as_ref().and(self.workload.template_digest());
        if let Some(period) = self.config.pause_period.filter(|_| self.would_pause()) {
            self.status.pause =
                Some(Pause { paused_at: floor(self.now).to_string(), deadline: after(self.now, period) });
        }
        self.status.reload = Some(reload);
    }
}
