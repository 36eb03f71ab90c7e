//! Child processes and scratch directories that never outlive this process.
//!
//! Destructors do not run after Ctrl-C or SIGKILL, nor for a `static`. So each child and each directory has a guardian:
//! a shell that reads from a pipe whose other end only this process holds. However this process ends, the kernel closes
//! the pipe, and the guardian cleans up.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

/// Runs `action` in a process group of its own, out of the terminal's reach, once its standard input closes.
fn guardian(action: &str, argument: &Path) -> Result<Child> {
    // The kernel sends SIGHUP to an orphaned group that has a stopped member.
    let script = format!("trap '' HUP INT TERM; read -r _; {action}");
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &script, "guardian"]).arg(argument).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().context("cannot start /bin/sh")
}

/// A child process that is killed, with its descendants, when this is dropped or the parent ends in any way.
pub struct Process {
    child: Child,
    guardian: Child,
}

impl Process {
    /// Starts `command` with its standard output and error appended to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log).context("cannot open a log file")?;
        Self::guard(command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log))
    }

    /// Starts `command` with this process's standard output and error.
    pub(crate) fn spawn_attached(command: &mut Command) -> Result<Self> {
        Self::guard(command.stdin(Stdio::null()))
    }

    fn guard(command: &mut Command) -> Result<Self> {
        // The child joins the guardian's group, so it is never unguarded, and a reused pid is never signalled.
        let program = PathBuf::from(command.get_program());
        let mut guardian = guardian("kill -s KILL 0", &program)?;
        match command.process_group(guardian.id().cast_signed()).spawn() {
            Ok(child) => Ok(Self { child, guardian }),
            Err(error) => {
                guardian.wait()?;
                Err(error).with_context(|| format!("cannot start {}", program.display()))
            }
        }
    }

    /// The pid of the program itself.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal, unless the process has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
        }
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("a child can be waited for")
    }

    /// Waits, without a deadline, for the process to end.
    pub async fn wait(&mut self) -> ExitStatus {
        loop {
            if let Some(status) = self.exit_status() {
                return status;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// The memory in use, from `/proc`.
    pub fn memory(&self) -> Result<Memory> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).context("cannot read /proc")?;
        let bytes = |field: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
            kib.map(|kib: u64| kib * 1024).with_context(|| format!("the process has no {field}"))
        };
        Ok(Memory { resident: bytes("VmRSS:")?, anonymous: bytes("RssAnon:")?, peak: bytes("VmHWM:")? })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // Waiting closes the pipe, upon which the guardian kills the rest of the group.
        let _ = self.guardian.wait();
    }
}

/// The resident memory of a process, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// Now.
    pub resident: u64,
    /// The part of that which is not mapped from a file, as the code is.
    pub anonymous: u64,
    /// The most since it started.
    pub peak: u64,
}

/// What a finished command gave.
#[derive(Clone, Debug)]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Output {
    /// The standard output. Panics with the standard error if the command failed.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.status.success(), "the command failed ({}):\n{}{}", self.status, self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs `command` to its end with `stdin` as its input. Dropping the future kills it.
pub async fn run(command: &mut Command, stdin: &str) -> Result<Output> {
    let mut input = tempfile::tempfile()?;
    let stdout = tempfile::tempfile()?;
    let stderr = tempfile::tempfile()?;
    input.write_all(stdin.as_bytes())?;
    input.rewind()?;
    command.stdin(input).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
    let status = Process::guard(command)?.wait().await;
    let text = |mut file: File| -> Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    Ok(Output { status, stdout: text(stdout)?, stderr: text(stderr)? })
}

/// A private directory that is removed when this is dropped or the process ends in any way.
pub struct ScratchDir {
    path: PathBuf,
    guardian: Child,
}

impl ScratchDir {
    /// Makes one in the system's directory for temporary files.
    pub fn new() -> Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    /// Makes one on a tmpfs if there is one with room for etcd; a container's is often only 64 MiB.
    pub(crate) fn in_memory() -> Result<Self> {
        let tmpfs = Path::new("/dev/shm");
        let roomy = rustix::fs::statvfs(tmpfs).is_ok_and(|fs| fs.f_bavail.saturating_mul(fs.f_frsize) > 2 << 30);
        if roomy { Self::new_in(tmpfs).or_else(|_| Self::new()) } else { Self::new() }
    }

    fn new_in(parent: &Path) -> Result<Self> {
        let owner_only = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let dir = tempfile::Builder::new().prefix("reloader-e2e-").permissions(owner_only).tempdir_in(parent)?;
        // The pause lets the other guardians kill whatever still writes here.
        let guardian = guardian(r#"sleep 1; rm -rf -- "$1""#, dir.path())?;
        Ok(Self { path: dir.keep(), guardian })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for ScratchDir {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
        let _ = self.guardian.kill();
        let _ = self.guardian.wait();
    }
}

/// A log file's text; empty if there is none yet.
pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// The last `count` lines of `text`.
pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}
