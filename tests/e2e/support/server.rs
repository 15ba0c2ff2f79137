//! Server processes that all tests share and that cannot outlive the test binary.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::{eventually, project_path};

/// Statics are never dropped, and a test run may be killed. So a shell owns the server and waits on
/// a pipe from this process: however this process ends, the pipe closes and the shell cleans up.
const WATCHDOG: &str =
    r#"dir=$1; shift; "$@" & server=$!; read -r _; kill -9 $server; wait; rm -rf "$dir""#;

/// A running server, with a scratch directory as its working directory and home.
pub struct Server {
    _watchdog: Child,
    log: PathBuf,
}

impl Server {
    /// Starts `program`, a path below `.servers/`.
    pub fn start(program: &str, args: &[&str], env: &[(&str, &str)]) -> Self {
        let program = project_path(".servers").join(program);
        assert!(
            program.exists(),
            "{} is missing: run scripts/servers",
            program.display()
        );
        let directory = tempfile::Builder::new()
            .prefix("freshet-server")
            .tempdir()
            .unwrap()
            .keep();
        let log = directory.join("log");
        let output = File::create(&log).unwrap();
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "watchdog"])
            .args([&directory, &program])
            .args(args)
            .envs(env.iter().copied())
            .env("HOME", &directory)
            .current_dir(&directory)
            .stdin(Stdio::piped())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            // Ctrl-C must not reach the watchdog before it has cleaned up.
            .process_group(0)
            .spawn()
            .unwrap();
        Self {
            _watchdog: watchdog,
            log,
        }
    }

    /// Waits for the line in which the server announces its loopback port, after `lead`.
    pub fn port(&self, lead: &str) -> u16 {
        let announced = || announced_port(&self.log, lead);
        assert!(
            eventually(|| announced().is_some()),
            "the server did not start:\n{}",
            fs::read_to_string(&self.log).unwrap()
        );
        announced().unwrap()
    }
}

fn announced_port(log: &Path, lead: &str) -> Option<u16> {
    let text = fs::read_to_string(log).ok()?;
    let (port, _) = text
        .split_once(lead)?
        .1
        .split_once(|after: char| !after.is_ascii_digit())?;
    port.parse().ok()
}
