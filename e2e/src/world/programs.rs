//! Running the operator, its subcommands and kubectl in a test's namespace.

use super::namespace::World;
use crate::cluster::run_kubectl;
use crate::operator::{Operator, OperatorBuilder, run_reloader};
use crate::process::Output;

impl World {
    /// Configures an operator that lives in this namespace and watches it.
    pub fn operator(&self) -> OperatorBuilder {
        OperatorBuilder::new(&self.cluster, self.namespace())
    }

    /// Starts an operator with these arguments beside the defaults, and waits until it is ready.
    pub async fn start_operator(&self, args: &[&str]) -> Operator {
        self.operator().args(args).start().await
    }

    /// Runs the operator's binary to its end, as an administrator in this namespace: for subcommands and bad flags.
    pub async fn reloader(&self, args: &[&str]) -> Output {
        run_reloader(&self.kubeconfig(), args).await
    }

    /// Runs kubectl in this namespace.
    pub async fn kubectl(&self, args: &[&str]) -> Output {
        self.kubectl_with_input(args, "").await
    }

    /// Runs kubectl in this namespace, with a manifest for `-f -`.
    pub async fn kubectl_with_input(&self, args: &[&str], stdin: impl ToString) -> Output {
        let mut command = self.cluster.command(self.cluster.kubectl_path());
        command.env("KUBECONFIG", self.kubeconfig()).args(args);
        run_kubectl(&mut command, &stdin.to_string()).await
    }
}
