//! What people and their tools do to the cluster.

use reloader_api::{ReloadStateSpec, Skip};
use reloader_core::{duration::floor, kind::Family};
use serde_json::{Value, json};

use super::{
    Cluster,
    app::{DEPLOYER, PAUSED_AT, USED, template_mut},
};
use crate::{annotations::Annotation, history::Event};

fn remove(from: &mut Value, field: &str) {
    from.as_object_mut().unwrap().remove(field);
}

impl Cluster {
    /// Carries out the event, if it is a user's.
    pub fn suffer(&mut self, event: Event) {
        let (now, unique) = (floor(self.now), self.version.to_string());
        match event {
            Event::Edit { source, key, value } => {
                let mut values = self.sources[source].content.unwrap_or([1, 1]);
                values[key] = value;
                self.set_content(source, Some(values));
            }
            Event::Undo(source) => self.set_content(source, self.sources[source].edits.last().unwrap().before),
            Event::Label(source) => self.write_source(source),
            Event::DeleteSource(source) => self.set_content(source, None),

            Event::Deploy(app) => self.deploy(app, |it| it["spec"]["containers"][0]["image"] = unique.into()),
            Event::Rollback(app) => {
                let running = self.apps[app].pauser().is_none();
                if let (true, [.., earlier, _]) = (running, &self.apps[app].revisions[..]) {
                    let earlier = self.apps[app].templates[*earlier].clone();
                    self.deploy(app, |template| *template = earlier);
                }
            }
            Event::Replace(app) => self.deploy(app, |template| {
                remove(template, "metadata");
                remove(&mut template["spec"]["containers"][0], "env");
            }),
            Event::ToggleSource(app) => {
                let [two, three] = [2, 3].map(|count| Value::from(self.apps[app].references(count)));
                self.deploy(app, |template| {
                    let used = template.pointer_mut(USED).unwrap();
                    *used = if *used == two { three } else { two };
                });
            }
            Event::Annotate(app, Annotation { name, value, .. }) => self.update(app, DEPLOYER, |object| {
                let annotations = &mut object["metadata"]["annotations"];
                if annotations[name].take() == value {
                    remove(annotations, name)
                } else {
                    annotations[name] = value.into()
                }
            }),
            Event::Pause(app) if self.apps[app].pauser().is_none() => {
                self.update(app, "kubectl", |object| object["spec"]["paused"] = true.into());
            }
            Event::Resume(app) => self.update(app, "kubectl", |object| remove(&mut object["spec"], "paused")),
            Event::InheritPause(app) if self.apps[app].annotation(PAUSED_AT).is_none() => {
                let running = self.apps[app].pauser().is_none();
                self.update(app, "Reloader", |object| {
                    if running {
                        object["spec"]["paused"] = true.into();
                        object["metadata"]["annotations"][PAUSED_AT] = json!(now);
                    }
                });
            }
            Event::Create(app) => self.create(app),
            Event::Delete(app) => self.delete(app),
            Event::LosePod(app) if !self.apps[app].pods.is_empty() => self.remove_pod(app, 0),
            Event::Refuse(app) => self.apps[app].refusing ^= true,

            Event::DeleteState(app) => self.delete_state(app),
            Event::WipeStatus(app) => {
                if let Some(mut state) = self.state(app).map(|state| (**state).clone()) {
                    state.status = None;
                    self.put_state(state);
                }
            }
            Event::Release(app) => self.request(app, |spec| spec.release = Some(unique)),
            Event::Probe(app) => self.request(app, |spec| spec.probe = Some(unique)),
            Event::Skip(app) => {
                self.request(app, |spec| {
                    spec.skip = Some(Skip { id: unique.clone(), resource_version: unique, at: now })
                });
            }
            _ => {}
        }
    }

    fn deploy(&mut self, app: usize, change: impl FnOnce(&mut Value)) {
        let kind = self.kind.clone();
        if kind.family != Family::Job {
            self.update(app, DEPLOYER, |object| change(template_mut(&kind, object)));
        }
    }

    fn request(&mut self, app: usize, change: impl FnOnce(&mut ReloadStateSpec)) {
        let Some(mut state) = self.state(app).map(|state| (**state).clone()) else { return };
        change(state.spec.as_mut().unwrap());
        state.generation += 1;
        self.put_state(state);
    }
}
