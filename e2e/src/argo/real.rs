//! Running Argo's own controller.

use std::env;
use std::path::{Path, PathBuf};

use http::Method;

use crate::custom::ARGO;
use crate::process::Process;
use crate::wait::eventually;
use crate::world::World;

/// The controller does not start without any of these: the plural of each, and its file.
const CRDS: [(&str, &str); 5] = [
    ("rollouts", "rollout-crd.yaml"),
    ("experiments", "experiment-crd.yaml"),
    ("analysisruns", "analysis-run-crd.yaml"),
    ("analysistemplates", "analysis-template-crd.yaml"),
    ("clusteranalysistemplates", "cluster-analysis-template-crd.yaml"),
];

/// The controller that `ARGO_ROLLOUTS_BIN` names.
pub fn binary() -> Option<PathBuf> {
    env::var_os("ARGO_ROLLOUTS_BIN").filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Installs Argo's own CRDs from `ARGO_ROLLOUTS_CRDS`, unless they are there.
pub async fn install_crds(world: &World) {
    let directory = env::var("ARGO_ROLLOUTS_CRDS")
        .expect("ARGO_ROLLOUTS_BIN needs ARGO_ROLLOUTS_CRDS: the directory manifests/crds of Argo Rollouts");
    for (plural, file) in CRDS {
        let served = async || world.send(Method::GET, &format!("/apis/{ARGO}/{plural}?limit=1"), None).await;
        if served().await.is_err() {
            let path = format!("{directory}/{file}");
            world.kubectl(&["apply", "--server-side", "--validate=false", "-f", &path]).await.success();
            eventually(&format!("{plural} to be served"), served).await;
        }
    }
}

/// Starts the controller for the world's namespace alone. Its log lies beside the kubeconfig.
pub(super) fn spawn(binary: &Path, world: &World) -> Process {
    let mut command = world.cluster().command(binary);
    command.env("KUBECONFIG", world.kubeconfig()).env("POD_NAMESPACE", world.namespace());
    // Port 0 lets several run at once. No flag turns the two servers off or keeps them to loopback.
    command.args(["--namespaced", "--leader-elect=false", "--metricsPort=0", "--healthzPort=0"]);
    let log = world.kubeconfig().with_file_name(format!("argo-{}.log", world.namespace()));
    Process::spawn(&mut command, &log)
        .unwrap_or_else(|error| panic!("cannot start ARGO_ROLLOUTS_BIN, {}: {error:#}", binary.display()))
}
