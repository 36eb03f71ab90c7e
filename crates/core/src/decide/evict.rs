//! Evicting a workload's stale pods, one at a time.

use jiff::SignedDuration;
use reloader_api::{Method, Reason, Reload, Stage};

use super::{Flow, draft::Draft, take};
use crate::{
    duration::after,
    kind::progress::Progress,
    pods::{Pod, Pods},
    step::{Action, Step},
};

const SECOND: SignedDuration = SignedDuration::from_secs(1);

impl Draft<'_> {
    /// Works on an eviction at any stage. `None` once it is complete.
    pub fn evict(&mut self, mut reload: Reload) -> Flow<Option<Reload>> {
        let run = &self.snapshot.run;
        if self.config.method != Method::Evict {
            // The strategy changed midway. The pods that are still stale are the new one's to reload.
            self.owe(&reload);
            self.status.reload = Some(reload);
            self.supersede();
            return Flow::Continue(None);
        }
        let pods = match &run.pods {
            _ if run.action_error.is_some() || matches!(run.done, Some(Action::Evict(_))) => {
                return Flow::Continue(if reload.stage == Stage::Intended {
                    Some(reload)
                } else {
                    self.judge(reload, &Progress::Rolling)
                });
            }
            Some(pods) => pods,
            None => return take(Step::ReadPods),
        };
        if reload.stage == Stage::Intended {
            (reload.cutoff, reload.pods) = (Some(pods.at), Some(pods.live.len() as i64));
            self.applied(&mut reload, "started to evict the pods, one at a time");
            self.outstanding = false;
            self.joinable = true;
        }
        let progress = self.next_eviction(&reload, pods);
        if self.action.is_some() && reload.reason == Reason::RolloutFailed {
            // The replacement has recovered. The failure gave the place up, so going on needs one again.
            if self.regains_place(&reload, Vec::new())? {
                reload.stage = Stage::Applied;
            } else {
                (self.action, self.outstanding) = (None, false);
            }
        }
        Flow::Continue(self.judge(reload, &progress))
    }

    fn next_eviction(&mut self, reload: &Reload, pods: &Pods) -> Progress {
        let (stale, fresh): (Vec<&Pod>, Vec<&Pod>) =
            pods.live.iter().partition(|pod| Some(pod.meta.created) <= reload.cutoff);
        if let Some((pod, why)) = fresh.iter().find_map(|pod| Some((&pod.meta.name, pod.failure.as_ref()?))) {
            return Progress::Failed(format!("the replacement {pod} is in {why}, so no more pods are evicted"));
        }
        let wanted = self.workload.rollout.replicas.or(reload.pods).unwrap_or(0);
        let min_ready = SignedDuration::from_secs(self.workload.min_ready_seconds);
        let available_at = fresh.iter().map(|pod| pod.ready_since.map(|since| after(since, min_ready)));
        let Some(available_at) = available_at.collect::<Option<Vec<_>>>().filter(|_| pods.live.len() as i64 >= wanted)
        else {
            return Progress::Rolling;
        };
        // Pods that serve nobody go first. A StatefulSet makes no pod while one of a lower ordinal is unready.
        let next = stale.into_iter().min_by_key(|pod| (pod.ready_since.is_some(), pod.meta.name.len(), &pod.meta.name));
        // Creation times are whole seconds, so a replacement made in the second of the cutoff would count as stale.
        let past_cutoff = reload.cutoff.filter(|_| next.is_some()).map(|cutoff| after(cutoff, SECOND));
        let available_at = available_at.into_iter().filter(|_| min_ready.is_positive());
        if let Some(due) = available_at.chain(past_cutoff).max().filter(|due| *due > pods.at) {
            self.wake_at(after(self.now, due.duration_since(pods.at)));
            return Progress::Rolling;
        }
        let Some(pod) = next else { return Progress::Complete };
        self.act(Action::Evict(pod.meta.clone()));
        Progress::Rolling
    }
}
