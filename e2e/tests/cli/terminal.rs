//! Running a subcommand from a line of text, with the rights of some user.

use std::path::PathBuf;
use std::process::Command;

use reloader_e2e::prelude::*;
use reloader_e2e::process::{Output, Process, ScratchDir};
use reloader_e2e::{Profile, Proxy, binary, run_reloader};

pub struct Terminal {
    kubeconfig: PathBuf,
    dir: ScratchDir,
}

/// A subcommand that is still running.
pub struct Running {
    process: Process,
    log: PathBuf,
}

impl Terminal {
    pub fn admin(world: &World) -> Self {
        Self::with(world, None, world.cluster().admin_token())
    }

    /// An administrator whose requests pass through `proxy`.
    pub fn behind(world: &World, proxy: &Proxy) -> Self {
        Self::with(world, Some(proxy.url()), world.cluster().admin_token())
    }

    /// A user who may use `verbs` on `resources` in the namespace, for each pair, and nothing else.
    pub async fn user(world: &World, name: &str, rights: &[(&str, &str)]) -> Self {
        const RBAC: &str = "rbac.authorization.k8s.io/v1";
        let list = |text: &str| json!(text.split(',').collect::<Vec<_>>());
        let rule = |(verbs, resources): &(&str, &str)| json!({"apiGroups": ["*"], "resources": list(resources), "verbs": list(verbs)});
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name}],
        });
        world.create(object("v1", "ServiceAccount", name)).await;
        world.create(object(RBAC, "Role", name).merge(json!({"rules": Vec::from_iter(rights.iter().map(rule))}))).await;
        world.create(object(RBAC, "RoleBinding", name).merge(binding)).await;
        let identity = format!("--as=system:serviceaccount:{}:{name}", world.namespace());
        let [verb, resource] = [rights[0].0, rights[0].1].map(|list| list.split(',').next().unwrap());
        let allowed = async || world.kubectl(&["auth", "can-i", verb, resource, &identity]).await.status.success();
        eventually("the rights to take effect", allowed).await;
        Self::with(world, None, &world.cluster().token(world.namespace(), name).await)
    }

    fn with(world: &World, proxy_url: Option<&str>, token: &str) -> Self {
        let dir = ScratchDir::new().unwrap();
        let kubeconfig = dir.path().join("kubeconfig");
        std::fs::write(&kubeconfig, world.cluster().kubeconfig_text(proxy_url, token, world.namespace())).unwrap();
        Self { kubeconfig, dir }
    }

    pub async fn run(&self, line: &str) -> Output {
        let output = run_reloader(&self.kubeconfig, &line.split(' ').collect::<Vec<_>>()).await;
        println!("$ reloader {line}\n{}{}", output.stderr, output.stdout);
        output
    }

    /// The output of a command that succeeds.
    pub async fn text(&self, line: &str) -> String {
        self.run(line).await.success()
    }

    pub async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} -o json")).await).unwrap()
    }

    /// The errors of a command that ends with status 1.
    pub async fn failure(&self, line: &str) -> String {
        let output = self.run(line).await;
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        output.stderr
    }

    pub async fn start(&self, line: &str) -> Running {
        let mut command = Command::new(binary(Profile::Debug).await.unwrap());
        command.args(line.split(' ')).env_clear().env("KUBECONFIG", &self.kubeconfig);
        let log = self.dir.path().join(format!("{}.log", fastrand::u64(..)));
        Running { process: Process::spawn(&mut command, &log).unwrap(), log }
    }
}

impl Running {
    pub fn said(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub async fn wait_for(&self, text: &str) {
        let said = async || Some(self.said()).filter(|said| said.contains(text)).ok_or_else(|| self.said());
        eventually(&format!("the command to say {text:?}"), said).await;
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        assert_eq!(self.process.exit_status(), None, "{}", self.said());
    }

    /// All that it said, once it has ended with this status.
    pub async fn ends_with(mut self, code: i32) -> String {
        let status = eventually("the command to end", async || self.process.exit_status()).await;
        println!("{}", self.said());
        assert_eq!(status.code(), Some(code));
        self.said()
    }
}

/// Asserts that some line has all the parts, however its columns are spaced.
#[track_caller]
pub fn assert_line(text: &str, parts: &[&str]) {
    let mut lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    assert!(lines.any(|line| parts.iter().all(|part| line.contains(part))), "no line has {parts:?} in:\n{text}");
}
