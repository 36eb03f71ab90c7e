//! One replica: its process, its log and its proxy.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::settings::{Settings, flag_values};
use crate::process::{Memory, Process, ScratchDir, Signal, read_log, tail};
use crate::proxy::Proxy;
use crate::wait::eventually;

/// One replica of the operator, through all its restarts. Dropping it kills the process, and in a failing test prints
/// the end of its log and its last requests.
#[must_use = "the operator is killed when this is dropped"]
pub struct Operator {
    process: Mutex<Option<Process>>,
    pub(super) address: OnceCell<SocketAddr>,
    runs: usize,
    program: PathBuf,
    proxy: Proxy,
    dir: ScratchDir,
    settings: Settings,
}

impl Operator {
    pub(super) fn new(settings: Settings, program: PathBuf) -> Result<Self> {
        let proxy = Proxy::start(&settings.cluster);
        let dir = ScratchDir::new()?;
        let proxy_url = if settings.direct { None } else { Some(proxy.url()) };
        let kubeconfig = settings.cluster.kubeconfig_text(proxy_url, &settings.token, &settings.namespace);
        std::fs::write(dir.path().join("kubeconfig"), kubeconfig)?;
        Ok(Self { process: Mutex::new(None), address: OnceCell::new(), runs: 0, program, proxy, dir, settings })
    }

    /// The proxy that its requests go through. It keeps its log and rules over restarts.
    pub fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    /// Its `POD_NAME`, which is its identity in the Lease.
    pub fn pod_name(&self) -> &str {
        &self.settings.pod_name
    }

    /// Starts the process without waiting for anything. It must not be running.
    pub fn spawn(&mut self) {
        assert!(!self.is_running(), "the operator is already running");
        self.runs += 1;
        self.address = OnceCell::new();
        let mut command = Command::new(&self.program);
        command.args(self.settings.command_line()).current_dir(self.dir.path()).env_clear();
        command.env("KUBECONFIG", self.dir.path().join("kubeconfig"));
        command.env("POD_NAMESPACE", &self.settings.namespace).env("POD_NAME", &self.settings.pod_name);
        command.envs(self.settings.env.iter().cloned());
        let process = Process::spawn(&mut command, &self.log_file(self.runs));
        *self.process.get_mut() = Some(process.unwrap_or_else(|error| panic!("{error:#}")));
    }

    /// Kills it with SIGKILL. It is dead on return.
    pub fn kill(&mut self) {
        *self.process.get_mut() = None;
    }

    /// Sends SIGTERM and waits for it to exit.
    pub async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_exit().await
    }

    /// Waits for it to exit.
    pub async fn wait_exit(&self) -> ExitStatus {
        eventually("the operator to exit", async || self.with_process(Process::exit_status)).await
    }

    /// Replaces the arguments for the next start. The default flags stay.
    pub fn set_args(&mut self, args: &[&str]) {
        self.settings.args = args.iter().map(ToString::to_string).collect();
    }

    /// Stops it with SIGSTOP.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Wakes it with SIGCONT.
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Sends a signal, without waiting for its effect.
    pub fn signal(&self, signal: Signal) {
        self.with_process(|process| process.signal(signal));
    }

    /// Whether it was started and has not ended. A frozen one counts.
    pub fn is_running(&self) -> bool {
        self.process.lock().as_mut().is_some_and(|process| process.exit_status().is_none())
    }

    /// Its pid.
    pub fn pid(&self) -> u32 {
        self.with_process(|process| process.pid())
    }

    /// Its resident and peak memory.
    pub fn memory(&self) -> Memory {
        self.with_process(|process| process.memory()).expect("the memory of a running operator")
    }

    /// The processor time that it has used, in steps of 10 ms.
    pub fn cpu_time(&self) -> Duration {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid())).expect("a running operator");
        let (_, after_name) = stat.rsplit_once(')').expect("the format of /proc");
        let user_and_system = after_name.split_whitespace().skip(11).take(2);
        let ticks: u64 = user_and_system.map(|field| field.parse::<u64>().expect("the format of /proc")).sum();
        Duration::from_millis(ticks * 10)
    }

    /// How many file descriptors it has open, sockets included.
    pub fn descriptors(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/fd", self.pid())).expect("a running operator").count()
    }

    /// The standard output and error of all its runs.
    pub fn logs(&self) -> String {
        (1..=self.runs).map(|run| read_log(&self.log_file(run))).collect()
    }

    /// The standard output and error since its last start.
    pub fn current_log(&self) -> String {
        read_log(&self.log_file(self.runs))
    }

    /// Waits for a line that contains `text` in the log since its last start, and returns the line.
    pub async fn wait_log(&self, text: &str) -> String {
        let find = async || self.current_log().lines().find(|line| line.contains(text)).map(String::from);
        eventually(&format!("the operator to log {text:?}"), find).await
    }

    pub(super) fn flag_values(&self, flag: &str) -> Vec<String> {
        flag_values(&self.settings.command_line(), flag)
    }

    /// Whether its flags tell it to ignore `configmaps` or `secrets`.
    pub(crate) fn ignores(&self, resource: &str) -> bool {
        self.flag_values("--resources-to-ignore").iter().any(|value| value.to_lowercase().contains(resource))
    }

    fn log_file(&self, run: usize) -> PathBuf {
        self.dir.path().join(format!("run-{run}.log"))
    }

    fn with_process<T>(&self, action: impl FnOnce(&mut Process) -> T) -> T {
        action(self.process.lock().as_mut().expect("the operator was not started, or was killed"))
    }

    pub(super) fn assert_running(&self) {
        if let Some(status) = self.with_process(Process::exit_status) {
            panic!("the operator has ended ({status})");
        }
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let name = self.pod_name();
            eprintln!("--- the end of the log of {name} ---\n{}", tail(&self.logs(), 60));
            let requests: Vec<_> = self.proxy.requests().iter().map(|request| format!("{request:?}")).collect();
            eprintln!("--- the last requests of {name} ---\n{}", tail(&requests.join("\n"), 25));
        }
    }
}
