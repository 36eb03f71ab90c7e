//! The Deployment controller, with `maxSurge: 1` and `maxUnavailable: 0`, and pods that remember what they read.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{BAD, Cluster, Content, Version, workload::Uses};
use crate::history::Kind;

#[derive(Clone, Debug)]
pub struct Pod {
    /// The version at which it was created, which also identifies it.
    pub born: Version,
    pub created: Timestamp,
    pub template: usize,
    pub uses: Uses,
    /// The version at which it last started, and what each source that it uses held then.
    pub started: Version,
    pub read: Vec<Content>,
    pub ready_since: Option<Timestamp>,
}

impl Pod {
    pub fn crashes(&self) -> bool {
        self.read.iter().flatten().any(|values| values[0] == BAD)
    }
}

impl Cluster {
    /// Takes one step. Returns whether there was one to take.
    pub fn control(&mut self, number: usize) -> bool {
        let Some(live) = &self.apps[number].live else { return false };
        if live.is_deleting() {
            self.delete(number);
            return true;
        }
        if self.kind != Kind::Deployment {
            return false;
        }
        let generation = live.generation();
        let paused = live.is_paused();
        if !paused {
            self.note_revision(number);
        }
        let moved = self.move_pods(number, paused);

        let app = &self.apps[number];
        let wanted = app.live.as_ref().unwrap().template();
        let wanted = app.templates.iter().position(|known| known == wanted);
        let updated = || app.pods.iter().filter(|pod| Some(pod.template) == wanted);
        let stuck = app.shape.gives_up && !moved && !paused && updated().any(Pod::crashes);
        let conditions = if stuck { json!([{ "type": "Progressing", "status": "False" }]) } else { Value::Null };
        let status = json!({
            "observedGeneration": generation,
            "replicas": app.pods.len(),
            "updatedReplicas": updated().count(),
            "availableReplicas": app.pods.iter().filter(|pod| pod.ready_since.is_some()).count(),
            "conditions": conditions,
        });
        self.update_status(number, status) || moved
    }

    /// Runs a Job, which is a single pod.
    pub(super) fn run_once(&mut self, number: usize) {
        self.note_revision(number);
        self.apps[number].pods.clear();
        self.add_pod(number);
    }

    pub(super) fn remove_pod(&mut self, number: usize, position: usize) {
        self.apps[number].pods.remove(position);
        self.apps[number].pods_version = self.next_version();
    }

    fn note_revision(&mut self, number: usize) {
        let app = &mut self.apps[number];
        let current = app.live.as_ref().unwrap().template();
        let position = app.templates.iter().position(|known| known == current).unwrap_or(app.templates.len());
        if position == app.templates.len() {
            app.templates.push(current.clone());
        }
        if app.revisions.last() != Some(&position) {
            app.revisions.push(position);
        }
    }

    fn move_pods(&mut self, number: usize, paused: bool) -> bool {
        let app = &self.apps[number];
        let Some(&current) = app.revisions.last() else { return false };
        let (pods, wanted) = (&app.pods, app.shape.replicas);
        let new = pods.iter().filter(|pod| pod.template == current).count();
        let ready = pods.iter().filter(|pod| pod.ready_since.is_some()).count();
        let spare = |pod: &Pod| pod.template != current && (ready > wanted || pod.ready_since.is_none());

        if let Some(starting) = pods.iter().position(|pod| pod.ready_since.is_none() && !pod.crashes()) {
            self.apps[number].pods[starting].ready_since = Some(self.now);
        } else if !paused && let Some(old) = pods.iter().position(spare) {
            self.remove_pod(number, old);
        } else if pods.len() < wanted || (!paused && new < wanted && pods.len() == wanted) {
            self.add_pod(number);
        } else if let Some(crashed) = pods.iter().position(|pod| pod.crashes() && pod.read != self.read(pod.read.len()))
        {
            let read = self.read(pods[crashed].uses.sources);
            let pod = &mut self.apps[number].pods[crashed];
            pod.started = self.version;
            pod.read = read;
        } else {
            return false;
        }
        self.apps[number].pods_version = self.next_version();
        true
    }

    fn read(&self, count: usize) -> Vec<Content> {
        self.sources[..count].iter().map(|source| source.content).collect()
    }

    fn add_pod(&mut self, number: usize) {
        let born = self.next_version();
        let app = &self.apps[number];
        let template = *app.revisions.last().unwrap();
        let uses = Uses::of(&app.templates[template]);
        let read = self.read(uses.sources);
        self.apps[number].pods.push(Pod {
            born,
            created: self.now,
            template,
            uses,
            started: born,
            read,
            ready_since: None,
        });
    }
}
