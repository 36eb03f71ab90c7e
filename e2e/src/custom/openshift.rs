//! What OpenShift's controller leaves behind when it has rolled a DeploymentConfig out.

use serde_json::{Value, json};

use crate::kubelet;
use crate::manifest::{ObjectRef, object};
use crate::wait::eventually;
use crate::world::World;

/// The annotation that ties a pod to its DeploymentConfig.
pub(crate) const CONFIG_NAME: &str = "openshift.io/deployment-config.name";

/// Starts the pods of a new version, removes all others, and returns the version. The ReplicationController is only
/// their owner: nothing runs that would act on it.
pub(super) async fn replace_pods(world: &World, config: &Value) -> u64 {
    let reference = ObjectRef::of(config);
    let version = config["status"]["latestVersion"].as_u64().unwrap_or_default() + 1;
    let name = format!("{}-{version}", reference.name);
    let mut template = config["spec"]["template"].clone();
    template["metadata"]["labels"]["deploymentconfig"] = json!(reference.name);
    template["metadata"]["labels"]["deployment"] = json!(name);
    template["metadata"]["annotations"][CONFIG_NAME] = json!(reference.name);
    let spec = json!({"replicas": config["spec"]["replicas"], "template": template});
    let controller = world.create(object("v1", "ReplicationController", &name).spec(spec)).await;
    let uid = world.get(&controller).await["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": controller.kind, "name": name, "uid": uid, "controller": true});
    template["metadata"]["ownerReferences"] = json!([owner]);

    let old = world.live_pods(&reference).await;
    let replicas = config["spec"]["replicas"].as_u64().unwrap_or(1);
    for number in 0..replicas {
        world.create(object("v1", "Pod", &format!("{name}-{number}")).merge(template.clone())).await;
    }
    for pod in old {
        world.delete(&pod.reference()).await;
    }
    eventually(&format!("only the pods of {name} to run"), async || {
        let mut pods = world.list("v1", "Pod").await;
        pods.retain(|pod| kubelet::owner(pod) == Some(reference.to_string()));
        pods.len() as u64 == replicas && pods.iter().all(|pod| pod["status"]["phase"] == "Running")
    })
    .await;
    version
}
