//! The built binary while it runs, and what it leaves when it ends.

use std::fmt;
use std::fs;
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

use super::eventually;

/// A running collector, killed when dropped.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    peak_mib: u64,
    /// Its job may be dropped while it runs, and must not take the directory along.
    _directory: Arc<TempDir>,
}

impl Running {
    pub(super) fn spawn(mut command: Command, directory: Arc<TempDir>) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Self {
            child: command.spawn().unwrap(),
            stdout,
            stderr,
            peak_mib: 0,
            _directory: directory,
        }
    }

    /// What it has printed so far.
    pub fn output(&mut self) -> Output {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Output {
            code: self
                .child
                .try_wait()
                .unwrap()
                .and_then(|status| status.code()),
            stdout: read(&self.stdout),
            stderr: read(&self.stderr),
            peak_mib: self.peak_mib,
        }
    }

    /// Waits for `ready`, and fails if the process ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut ready: impl FnMut(&Output) -> bool) {
        let in_time = eventually(|| self.has_ended() || ready(&self.output()));
        assert!(
            in_time && !self.has_ended(),
            "while waiting until {what}: {}",
            self.output()
        );
    }

    /// Waits for the log to give an address after `lead`.
    #[track_caller]
    pub fn announced_address(&mut self, lead: &str) -> SocketAddr {
        let find = |log: &str| {
            log.split_once(lead)?
                .1
                .split_once([' ', '\n', '"'])?
                .0
                .parse()
                .ok()
        };
        self.wait_until("it listens", |output| find(&output.stderr).is_some());
        find(&self.output().stderr).unwrap()
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    /// Sends SIGTERM, and waits for it to drain.
    #[track_caller]
    pub fn stop(self) -> Output {
        self.terminate();
        self.wait()
    }

    /// Sends SIGHUP.
    pub fn hang_up(&self) {
        kill_process(Pid::from_child(&self.child), Signal::HUP).unwrap();
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(mut self) -> Output {
        self.child.kill().unwrap();
        self.wait()
    }

    #[track_caller]
    pub fn wait(mut self) -> Output {
        assert!(
            eventually(|| self.has_ended()),
            "it never ended: {}",
            self.output()
        );
        let output = self.output();
        assert!(!output.stderr.contains("panicked at"), "{output}");
        output
    }

    pub fn has_ended(&mut self) -> bool {
        // The latest reading counts. One taken while it is still starting may be of the test's own memory.
        self.peak_mib = peak_resident_mib(self.child.id()).unwrap_or(self.peak_mib);
        self.child.try_wait().unwrap().is_some()
    }
}

impl Running {
    /// The most memory that it has had so far.
    pub fn peak_mib(&self) -> u64 {
        peak_resident_mib(self.child.id()).unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn peak_resident_mib(pid: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kib: u64 = status
        .split_once("VmHWM:")?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    Some(kib / 1024)
}

/// What a run printed. Its assertions chain, and show all of it when they fail.
pub struct Output {
    /// `None` while it runs, and after a fatal signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Peak resident memory, as last seen while it ran.
    pub peak_mib: u64,
}

impl Output {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert!(self.code == Some(code), "expected exit {code}: {self}");
        self
    }

    /// Standard output, where the summary goes, contains `text`.
    #[track_caller]
    pub fn prints(&self, text: &str) -> &Self {
        assert!(
            self.stdout.contains(text),
            "expected {text:?} on stdout: {self}"
        );
        self
    }

    /// Either stream contains `text`.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.contains(text), "expected {text:?}: {self}");
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.contains(text), "did not expect {text:?}: {self}");
        self
    }

    /// The summary's line about the undelivered object `key`.
    #[track_caller]
    pub fn undelivered(&self, key: &str) -> &str {
        let line = self
            .stdout
            .lines()
            .find(|line| line.contains("not delivered: ") && line.contains(key));
        let Some(line) = line else {
            panic!("expected {key} to be reported: {self}")
        };
        line
    }

    pub fn contains(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "exit {:?}\n--- stdout\n{}--- stderr\n{}",
            self.code, self.stdout, self.stderr
        )
    }
}
