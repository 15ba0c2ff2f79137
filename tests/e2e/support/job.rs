//! A configuration and a scratch directory, in which the built binary can be run any number of
//! times.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use rusqlite::Connection;
use rusqlite::types::FromSql;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::{Output, Running};
use super::proxy::listen;
use super::{ACCESS_KEY, SECRET_KEY};

/// Hangs up on everyone. AWS requests that a test did not direct elsewhere end here and not at AWS.
static DEAD_END: LazyLock<SocketAddr> = LazyLock::new(|| listen(drop));

/// Somewhere that an archive lies.
pub trait Source {
    /// The type of the receiver that reads it, and the settings that say where it is.
    fn receiver(&self) -> (&'static str, Value);
}

impl Source for Path {
    fn receiver(&self) -> (&'static str, Value) {
        ("filerehydration", json!({"directory": self}))
    }
}

#[derive(Clone)]
pub struct Job {
    directory: Arc<TempDir>,
    config: Value,
    env: Vec<(String, String)>,
}

impl Job {
    /// A job with no configuration, for tests that bring their own files and arguments.
    pub fn empty() -> Self {
        Self {
            directory: Arc::new(TempDir::new().unwrap()),
            config: json!({}),
            env: Vec::new(),
        }
    }

    /// One pass over 13:00 to 14:30 on [`super::fixtures::DAY`], with all three signals going into
    /// `freshet.db` and progress into `state/`.
    pub fn replay(source: &(impl Source + ?Sized)) -> Self {
        let (receiver, location) = source.receiver();
        let mut job = Self::empty();
        job.config(json!({
            "extensions": {"file_storage": {"directory": "state", "create_directory": true}},
            "receivers": {receiver: location},
            "service": {"extensions": ["file_storage"]},
        }));
        job.receiver(json!({"storage": "file_storage", "max_empty_polls": 0}))
            .range("13:00", "14:30");
        job.pipelines(json!({"receivers": [receiver]}))
            .exporter("sqlite", json!({"path": "freshet.db"}));
        job
    }

    /// Merges `patch` into the configuration. A null removes its key.
    pub fn config(&mut self, patch: Value) -> &mut Self {
        merge(&mut self.config, patch);
        self
    }

    /// Merges `patch` into the settings of the receiver.
    pub fn receiver(&mut self, patch: Value) -> &mut Self {
        self.merge_into_each("/receivers", &patch)
    }

    /// Sets the range to two `HH:MM` times on [`super::fixtures::DAY`].
    pub fn range(&mut self, from: &str, to: &str) -> &mut Self {
        let at = |time| format!("{}T{time}", super::fixtures::DAY);
        self.receiver(json!({"starting_time": at(from), "ending_time": at(to)}))
    }

    /// Makes this the only exporter of every pipeline.
    pub fn exporter(&mut self, id: &str, settings: Value) -> &mut Self {
        self.config["exporters"] = json!({id: settings});
        self.pipelines(json!({"exporters": [id]}))
    }

    /// Merges `patch` into the settings of the exporter.
    pub fn tune_exporter(&mut self, patch: Value) -> &mut Self {
        self.merge_into_each("/exporters", &patch)
    }

    /// Makes this the only processor of every pipeline.
    pub fn processor(&mut self, id: &str, settings: Value) -> &mut Self {
        self.config["processors"] = json!({id: settings});
        self.pipelines(json!({"processors": [id]}))
    }

    pub fn env(&mut self, name: &str, value: &str) -> &mut Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// A path below the working directory of its runs.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.directory.path().join(relative)
    }

    pub fn write(&self, relative: &str, contents: impl AsRef<[u8]>) {
        super::fixtures::write_file(&self.path(relative), contents);
    }

    /// Starts the binary with exactly these arguments. The configuration is in `config.yaml`.
    pub fn start_with(&self, args: &[&str]) -> Running {
        self.start_program(Path::new(env!("CARGO_BIN_EXE_freshet")), args)
    }

    /// The same for any collector.
    pub fn start_program(&self, program: &Path, args: &[&str]) -> Running {
        fs::write(
            self.path("config.yaml"),
            serde_yaml::to_string(&self.config).unwrap(),
        )
        .unwrap();
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.directory.path())
            // The developer's own AWS profile, proxies and log settings stay out.
            .env_clear()
            .env("HOME", self.directory.path())
            .env("AWS_ACCESS_KEY_ID", ACCESS_KEY)
            .env("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
            .env("AWS_ENDPOINT_URL", format!("http://{}", *DEAD_END))
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .envs(self.env.iter().cloned());
        Running::spawn(command, self.directory.clone())
    }

    pub fn start(&self) -> Running {
        self.start_with(&["--config", "config.yaml"])
    }

    #[track_caller]
    pub fn run_with(&self, args: &[&str]) -> Output {
        self.start_with(args).wait()
    }

    #[track_caller]
    pub fn run(&self) -> Output {
        self.start().wait()
    }

    /// The first column of a query on `freshet.db`.
    pub fn column<T: FromSql>(&self, sql: &str) -> Vec<T> {
        let connection = Connection::open(self.path("freshet.db")).unwrap();
        let mut statement = connection.prepare(sql).unwrap();
        statement
            .query_map([], |row| row.get(0))
            .unwrap()
            .collect::<Result<_, _>>()
            .unwrap()
    }

    /// The `seq` attribute of every log record in `freshet.db`, sorted, with repeats.
    pub fn seqs(&self) -> Vec<u64> {
        if self
            .column::<String>("SELECT name FROM sqlite_schema WHERE name = 'otel_logs'")
            .is_empty()
        {
            return Vec::new();
        }
        let seqs = self
            .column("SELECT CAST(LogAttributes ->> 'seq' AS INTEGER) FROM otel_logs ORDER BY 1");
        seqs.into_iter().map(i64::cast_unsigned).collect()
    }

    fn pipelines(&mut self, patch: Value) -> &mut Self {
        self.config(
            json!({"service": {"pipelines": {"logs": patch, "metrics": patch, "traces": patch}}}),
        )
    }

    fn merge_into_each(&mut self, section: &str, patch: &Value) -> &mut Self {
        for settings in self
            .config
            .pointer_mut(section)
            .unwrap()
            .as_object_mut()
            .unwrap()
            .values_mut()
        {
            merge(settings, patch.clone());
        }
        self
    }
}

/// Settings for a `transform` whose output differs between runs, so that a replay cannot compare.
pub fn reading_the_clock() -> Value {
    json!({"log_statements": [r#"set(log.attributes["at"], UnixNano(Now()))"#], "trace_statements": [r#"set(span.attributes["at"], UnixNano(Now()))"#]})
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    target.remove(&key);
                } else {
                    merge(target.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (target, patch) => *target = patch,
    }
}
