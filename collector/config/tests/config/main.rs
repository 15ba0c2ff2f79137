//! Configuration as people write it, through the crate's public interface.
#![cfg(test)]

mod expansion;
mod redaction;
mod settings;
mod sources;
mod wiring;

use std::fmt::Debug;
use std::fs;
use std::process::Command;

use freshet_config::{Config, ConfigError, Settings};
use tempfile::NamedTempFile;

const MINIMAL: &str = "
receivers:
  archive:
exporters:
  debug:
service:
  pipelines:
    logs:
      receivers: [archive]
      exporters: [debug]
";

fn settings(yaml: &str) -> Settings {
    Settings::from_yaml("c", yaml).unwrap()
}

/// Loads `yaml` laid over a minimal configuration.
fn load(yaml: &str) -> Result<Config, ConfigError> {
    Config::load(&[format!("yaml:{MINIMAL}"), format!("yaml:{yaml}")], &[])
}

fn receiver(config: &Config) -> Settings {
    config.receivers[&"archive".parse().unwrap()].clone()
}

fn file_of(bytes: impl AsRef<[u8]>) -> (NamedTempFile, String) {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let path = file.path().to_str().unwrap().to_owned();
    (file, path)
}

#[track_caller]
fn assert_fails<T: Debug>(result: Result<T, ConfigError>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(
        message.contains(expected),
        "expected {expected:?} in {message:?}"
    );
}

fn warnings_of(work: impl FnOnce()) -> Vec<String> {
    let log = NamedTempFile::new().unwrap();
    tracing::subscriber::with_default(
        tracing_subscriber::fmt()
            .with_writer(log.reopen().unwrap())
            .finish(),
        work,
    );
    fs::read_to_string(&log)
        .unwrap()
        .lines()
        .map(str::to_owned)
        .collect()
}

/// Runs `test` in a process of its own, because a threaded process cannot safely change its
/// environment.
fn with_environment(variables: &[(&str, &str)], test: impl FnOnce()) {
    const INSIDE: &str = "FRESHET_TEST_HAS_ENVIRONMENT";
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env_clear()
        .env(INSIDE, "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("1 passed"),
        "{report}"
    );
}
