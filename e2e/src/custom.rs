//! The optional kinds: small CRDs, builders, and the status that their controllers would report.
//!
//! [`Argo`](crate::argo::Argo) runs Rollouts. No controller runs for the other kinds, so a rollout of theirs lasts until
//! [`World::report_rolled_out`]. The schemas type the fields that the operator reads or writes as the real ones do, and
//! let the rest through.

pub(crate) mod openshift;

use serde_json::{Value, json};

use crate::argo;
use crate::manifest::{Manifest, ObjectRef, object, workload};
use crate::world::World;

/// The value of `--custom-workload` for a [`widget`].
pub const WIDGET_WORKLOAD: &str = "example.com/v1/Widget=spec.workers.template";

pub(crate) const ARGO: &str = "argoproj.io/v1alpha1";
const OPENSHIFT: &str = "apps.openshift.io/v1";
const SECRETS_STORE: &str = "secrets-store.csi.x-k8s.io/v1";
const EXAMPLE: &str = "example.com/v1";

/// What adds optional kinds to a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extension {
    /// Argo's Rollout and AnalysisTemplate.
    Rollouts,
    /// OpenShift's DeploymentConfig. Every operator in the cluster starts to watch it, with no flag.
    DeploymentConfigs,
    /// The Secrets Store CSI driver's SecretProviderClass and SecretProviderClassPodStatus.
    SecretsStore,
    /// A made-up kind of workload with the conditions of kstatus, whose plural is `widgets`.
    Widgets,
}

impl Extension {
    fn crds(self) -> Vec<Value> {
        let text = json!({"type": "string"});
        let number = json!({"type": "integer"});
        let time = json!({"type": "string", "format": "date-time"});
        match self {
            Self::Rollouts => {
                let spec = open(json!({"restartAt": time, "template": pod_template()}));
                let status = open(json!({"observedGeneration": text, "phase": text, "restartedAt": time}));
                vec![
                    crd(ARGO, "Rollout", "rollouts", json!({"spec": spec, "status": status})),
                    crd(ARGO, "AnalysisTemplate", "analysistemplates", json!({"spec": open(json!({}))})),
                ]
            }
            Self::DeploymentConfigs => {
                let spec = open(json!({"template": pod_template()}));
                let status = open(json!({"observedGeneration": number}));
                vec![crd(OPENSHIFT, "DeploymentConfig", "deploymentconfigs", json!({"spec": spec, "status": status}))]
            }
            Self::SecretsStore => {
                let objects = json!({"type": "array", "items": open(json!({"id": text, "version": text}))});
                let report = json!({"status": open(json!({"secretProviderClassName": text, "objects": objects}))});
                let class = json!({"spec": open(json!({"provider": text}))});
                vec![
                    crd(SECRETS_STORE, "SecretProviderClass", "secretproviderclasses", class),
                    crd(SECRETS_STORE, "SecretProviderClassPodStatus", "secretproviderclasspodstatuses", report),
                ]
            }
            Self::Widgets => {
                // Open all the way down, so that a test can put anything where the template should be.
                vec![crd(EXAMPLE, "Widget", "widgets", json!({"spec": open(json!({})), "status": open(json!({}))}))]
            }
        }
    }
}

fn open(properties: Value) -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties})
}

/// As in Argo's CRD, the containers are required and are an atomic list.
fn pod_template() -> Value {
    let mut spec = open(json!({"containers": {"type": "array", "items": open(json!({}))}}));
    spec["required"] = json!(["containers"]);
    open(json!({"spec": spec}))
}

fn crd(api_version: &str, kind: &str, plural: &str, properties: Value) -> Value {
    let (group, version) = api_version.split_once('/').expect("a group and a version");
    // The CSI driver writes its status as part of the object, so each report raises the generation.
    let subresources = if api_version == SECRETS_STORE { json!({}) } else { json!({"status": {}}) };
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    let version =
        json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": subresources});
    let names = json!({"kind": kind, "plural": plural});
    let spec = json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{group}")).spec(spec).0
}

/// An Argo Rollout with one replica and a template of its own.
pub fn rollout(name: &str) -> Manifest {
    workload(ARGO, "Rollout", name).replicas(1).spec(json!({"strategy": {"canary": {}}}))
}

/// An Argo Rollout whose `workloadRef` borrows the template of a Deployment.
pub fn rollout_of(name: &str, deployment: &ObjectRef) -> Manifest {
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": deployment.name});
    object(ARGO, "Rollout", name).replicas(1).spec(json!({"workloadRef": reference, "strategy": {"canary": {}}}))
}

/// A DeploymentConfig with one replica and a `ConfigChange` trigger.
pub fn deployment_config(name: &str) -> Manifest {
    let mut config = workload(OPENSHIFT, "DeploymentConfig", name).replicas(1);
    config.0["spec"]["selector"] = config.0["spec"]["selector"]["matchLabels"].take();
    config.spec(json!({"triggers": [{"type": "ConfigChange"}]}))
}

/// A Widget, whose replicas, selector and template lie under `spec.workers`. See [`WIDGET_WORKLOAD`].
pub fn widget(name: &str) -> Manifest {
    let workers = workload(EXAMPLE, "Widget", name).replicas(1).0["spec"].take();
    object(EXAMPLE, "Widget", name).spec(json!({"workers": workers}))
}

/// A SecretProviderClass. A workload mounts it with [`Manifest::csi`].
pub fn secret_provider_class(name: &str) -> Manifest {
    object(SECRETS_STORE, "SecretProviderClass", name).spec(json!({"provider": "vault"}))
}

/// What the CSI driver reports for one pod: the `(id, version)` of each object of the class that it has mounted.
/// `apply` it for a new pod, and again with other versions for a rotation.
pub fn pod_status(pod: &str, class: &ObjectRef, objects: &[(&str, &str)]) -> Manifest {
    let objects: Vec<_> = objects.iter().map(|(id, version)| json!({"id": id, "version": version})).collect();
    let status = json!({"podName": pod, "secretProviderClassName": class.name, "mounted": true, "objects": objects});
    let name = format!("{pod}-{}", class.name);
    object(SECRETS_STORE, "SecretProviderClassPodStatus", &name).merge(json!({"status": status}))
}

impl World {
    /// Installs an extension's CRDs unless they are there, and records its objects for [`rollouts`](Self::rollouts).
    ///
    /// It is safe in the shared cluster. The garbage collector takes up to 30 s to learn of a new kind.
    pub async fn install(&self, extension: Extension) {
        if extension == Extension::Rollouts && argo::real::binary().is_some() {
            argo::real::install_crds(self).await;
            return self.track(ARGO, "Rollout").await;
        }
        for crd in extension.crds() {
            let text = |pointer| crd.pointer(pointer).and_then(Value::as_str).expect("a complete CRD");
            let api_version = format!("{}/{}", text("/spec/group"), text("/spec/versions/0/name"));
            self.install_crd(crd.clone()).await;
            self.track(&api_version, text("/spec/names/kind")).await;
        }
    }

    /// Plays the controller of a DeploymentConfig or a Widget that rolls out its present spec. A DeploymentConfig gets
    /// new pods; a Widget has none.
    pub async fn report_rolled_out(&self, workload: &ObjectRef) {
        let live = self.get(workload).await;
        let replicas = &live["spec"]["replicas"];
        let status = match workload.kind.as_str() {
            "DeploymentConfig" => json!({
                "latestVersion": openshift::replace_pods(self, &live).await,
                "replicas": replicas,
                "availableReplicas": replicas,
                "updatedReplicas": replicas,
                "conditions": [condition("Progressing", "True", "")],
            }),
            "Widget" => json!({"conditions": [condition("Ready", "True", "")]}),
            _ => panic!("{workload} has a controller to report on it"),
        };
        self.report(workload, status).await;
    }

    /// Reports, as its controller would, that the rollout of a DeploymentConfig or a Widget has failed.
    pub async fn report_failed(&self, workload: &ObjectRef, message: &str) {
        let status = match workload.kind.as_str() {
            "DeploymentConfig" => {
                json!({"updatedReplicas": 0, "conditions": [condition("Progressing", "False", message)]})
            }
            "Widget" => {
                json!({"conditions": [condition("Ready", "False", message), condition("Stalled", "True", message)]})
            }
            _ => panic!("{workload} has a controller to report on it"),
        };
        self.report(workload, status).await;
    }

    /// Merges `status` into that of a DeploymentConfig or a Widget, and says that the present spec has been observed.
    pub async fn report(&self, workload: &ObjectRef, mut status: Value) {
        status["observedGeneration"] = self.get(workload).await["metadata"]["generation"].take();
        self.patch_status(workload, status).await;
    }
}

/// A condition that has just changed.
pub fn condition(name: &str, status: &str, message: &str) -> Value {
    let now = format!("{:.0}", jiff::Timestamp::now());
    json!({"type": name, "status": status, "message": message, "lastTransitionTime": now})
}
