//! The life of a pod: it reads its sources, gets ready or crashes, is restarted, and ends.

use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::Cluster;
use crate::{
    clock::Version,
    history::{Kind, Watch},
    objects::{BAD, Container, Content, LATE, Object, Pod, Verb, workload::Uses},
};

/// How long a container runs on `LATE`.
const LATE_CRASH: SignedDuration = SignedDuration::from_secs(5);

/// How long a container stays down after its second crash.
const BACKOFF: SignedDuration = SignedDuration::from_secs(20);

/// How long a pod that `lingers` runs after it is deleted.
const GRACE: SignedDuration = SignedDuration::from_secs(3);

fn crashes_at(pod: &Pod) -> Option<Timestamp> {
    (pod.has_read(LATE) && !pod.is_down()).then(|| pod.running_since + LATE_CRASH)
}

/// A container that would only crash again at once is left down, which looks the same.
fn restarts_at(pod: &Pod) -> Option<Timestamp> {
    let (_, crashed_at) = pod.last_crash?;
    (pod.is_down() && !pod.is_broken()).then(|| crashed_at + BACKOFF)
}

impl Cluster {
    pub(super) fn add_pod(&mut self, number: usize, template: Rc<Value>, ordinal: Option<usize>) {
        let born = self.next_version();
        let uses = Uses::of(&template);
        let pod = Rc::new(Pod {
            born,
            version: born,
            created: self.now,
            owner: self.apps[number].live.clone().unwrap(),
            ordinal,
            template,
            uses,
            started: born,
            read: self.read(number, uses),
            container: Container::Starting,
            running_since: self.now,
            restarts: 0,
            last_crash: None,
            terminates_at: None,
        });
        self.apps[number].pods.push(pod.clone());
        self.announce(Watch::Pods, Verb::Added, Object::Pod(pod));
    }

    /// Deletes the pod that was created at this version. It may run on for a while.
    pub fn delete_pod(&mut self, number: usize, born: Version) {
        if self.apps[number].shape.lingers {
            let end = self.now + GRACE;
            self.update_pod(number, born, |pod| _ = pod.terminates_at.get_or_insert(end));
        } else {
            self.remove_pod(number, born);
        }
    }

    pub(super) fn remove_all_pods(&mut self, number: usize) {
        while let Some(pod) = self.apps[number].pods.first() {
            self.remove_pod(number, pod.born);
        }
    }

    /// One pod that is starting gets ready or crashes. Returns whether there was one, as do the two below.
    pub(super) fn start_pod(&mut self, number: usize) -> bool {
        let now = self.now;
        let Some(pod) = self.find_pod(number, |pod| pod.container == Container::Starting) else { return false };
        if pod.has_read(BAD) {
            self.crash_pod(number, pod.born, now);
        } else {
            self.update_pod(number, pod.born, |pod| pod.container = Container::Ready(now));
        }
        true
    }

    pub(super) fn restart_pod(&mut self, number: usize) -> bool {
        // A StatefulSet's pods take their content from an init container, which a restart does not run again.
        let reads_again = self.kind != Kind::StatefulSet;
        let is_due = |pod: &Pod| {
            let has_new_content = reads_again && pod.read != self.read(number, pod.uses);
            pod.restarts == 0 || has_new_content || restarts_at(pod).is_some_and(|time| time <= self.now)
        };
        let Some(pod) = self.find_pod(number, |pod| pod.is_down() && is_due(pod)) else { return false };
        let (now, read) = (self.now, self.read(number, pod.uses));
        self.update_pod(number, pod.born, |pod| {
            pod.container = Container::Starting;
            pod.running_since = now;
            pod.restarts += 1;
            if reads_again {
                pod.started = pod.version;
                pod.read = read;
            }
        });
        true
    }

    pub(super) fn end_terminating_pod(&mut self, number: usize) -> bool {
        let is_over = |pod: &&Rc<Pod>| pod.terminates_at.is_some_and(|time| time <= self.now);
        let Some(born) = self.apps[number].pods.iter().find(is_over).map(|pod| pod.born) else { return false };
        self.remove_pod(number, born);
        true
    }

    pub(super) fn crash_pod(&mut self, number: usize, born: Version, at: Timestamp) {
        self.update_pod(number, born, |pod| {
            pod.container = Container::Down;
            pod.last_crash = Some((pod.running_since, at));
        });
    }

    /// Crashes the pods whose time has come, which takes no controller. Returns whether there were any.
    pub fn crash_late(&mut self, number: usize) -> bool {
        let mut crashed = false;
        while let Some(pod) = self.find_pod(number, |pod| crashes_at(pod).is_some_and(|time| time <= self.now)) {
            self.crash_pod(number, pod.born, crashes_at(&pod).unwrap());
            crashed = true;
        }
        crashed
    }

    /// The next time at which a pod crashes, or may be restarted or removed.
    pub fn next_pod_timer(&self) -> Option<Timestamp> {
        let pods = self.apps.iter().flat_map(|app| &app.pods);
        let timers = pods.flat_map(|pod| [crashes_at(pod), restarts_at(pod), pod.terminates_at]).flatten();
        timers.filter(|time| *time > self.now).min()
    }

    fn find_pod(&self, number: usize, description: impl Fn(&Pod) -> bool) -> Option<Rc<Pod>> {
        self.apps[number].active_pods().find(|pod| description(pod)).cloned()
    }

    fn read(&self, number: usize, uses: Uses) -> Vec<Content> {
        let sources = self.sources_in(self.apps[number].shape.namespace);
        sources[..uses.sources].iter().map(|source| source.content).collect()
    }

    fn update_pod(&mut self, number: usize, born: Version, change: impl FnOnce(&mut Pod)) {
        let version = self.next_version();
        let pod = self.apps[number].pods.iter_mut().find(|pod| pod.born == born).unwrap();
        Rc::make_mut(pod).version = version;
        change(Rc::make_mut(pod));
        let object = Object::Pod(pod.clone());
        self.announce(Watch::Pods, Verb::Modified, object);
    }

    fn remove_pod(&mut self, number: usize, born: Version) {
        let pods = &mut self.apps[number].pods;
        let mut gone = pods.remove(pods.iter().position(|pod| pod.born == born).unwrap());
        Rc::make_mut(&mut gone).version = self.next_version();
        self.announce(Watch::Pods, Verb::Deleted, Object::Pod(gone));
    }
}
