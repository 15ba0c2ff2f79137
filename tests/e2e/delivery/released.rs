//! What release 4b6ee1c stored is taken up with nothing lost or repeated. `testdata/formats-v1`
//! holds the specimens.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use prost::Message;
use serde_json::Value;

use crate::support::fixtures::{DAY, each_once};
use crate::support::http::{self, Response};
use crate::support::job::{Job, Source};
use crate::support::kapacitor::Point;
use crate::support::minio::Bucket;
use crate::support::mysql::Database;
use crate::support::process::Output;
use crate::support::project_path;

const COLLECTOR: [&str; 2] = ["--config", "collector.yaml"];
const GAUGES: &str = "SELECT Value FROM otel_metrics_gauge ORDER BY TimeUnix, MetricName";

/// The working directory that the release left behind, and the servers that its config names.
struct Specimen {
    job: Job,
    /// The `seq` of each log record that has reached the `otlp_http` exporter's server.
    received: Arc<Mutex<Vec<u64>>>,
}

impl Specimen {
    fn unpack(name: &str) -> Self {
        let mut job = Job::empty();
        let packed = project_path(&format!("testdata/formats-v1/{name}.tar.gz"));
        let status = Command::new("tar")
            .arg("-xzf")
            .arg(packed)
            .current_dir(job.path(""))
            .status();
        assert!(status.unwrap().success());

        let received = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&received);
        let sink = http::serve(move |request| {
            shared.lock().unwrap().extend(seqs_in(&request.body));
            Some(Response::new(200, ""))
        });
        job.env("SINK", &format!("http://{sink}"))
            .env("LISTEN", "127.0.0.1:0")
            .env("TZ", "Asia/Tokyo");
        Self { job, received }
    }

    /// A replay, whose bucket has all ten objects by now.
    fn replay(name: &str) -> Self {
        let mut specimen = Self::unpack(name);
        let bucket = Bucket::named(&format!("v1-{name}"));
        bucket.upload(&specimen.job.path("archive"));
        let (_, location) = bucket.receiver();
        specimen
            .job
            .env("AWS_ENDPOINT_URL", location["endpoint"].as_str().unwrap());
        specimen
    }

    /// Points the `mysql` exporter at the server of `database`, and returns the arguments that let
    /// it log in.
    fn log_in_to(&mut self, database: &Database) -> [String; 2] {
        let exporter = database.exporter();
        self.job
            .env("MYSQL", exporter["endpoint"].as_str().unwrap());
        ["username", "password"].map(|key| format!("--set=exporters.mysql.{key}={}", exporter[key]))
    }

    /// The second run shows that the first one's progress fits with the release's.
    #[track_caller]
    fn run_twice(&self, args: &[&str]) {
        self.job.run_with(args).exits(0);
        self.job.run_with(args).exits(0);
    }

    /// The same for a replay whose pending unit was also on its way to the `otlp_http` exporter.
    #[track_caller]
    fn run_twice_after_a_kill(&self, args: &[&str]) {
        let first = self.job.run_with(args);
        first
            .exits(3)
            .prints("may be stored twice")
            .never_says("not delivered");
        self.job.run_with(args).exits(0);
    }

    /// The same for a replay whose four finished objects went to a server on a port that is not
    /// ours to have again.
    #[track_caller]
    fn run_twice_with_another_sink(&self) {
        for _ in 0..2 {
            self.job
                .run_with(&COLLECTOR)
                .exits(3)
                .prints("4 objects NOT IN THIS DESTINATION");
        }
    }

    /// Runs a live collector until `ready`.
    #[track_caller]
    fn serve_until(&self, ready: impl Fn() -> bool) -> Output {
        let mut running = self.job.start_with(&COLLECTOR);
        running.wait_until("it has caught up", |_| ready());
        running.stop()
    }

    fn received(&self) -> Vec<u64> {
        let mut seqs = self.received.lock().unwrap().clone();
        seqs.sort_unstable();
        seqs
    }
}

fn seqs_in(request: &[u8]) -> Vec<u64> {
    let items = |parent: &Value, key: &str| parent[key].as_array().cloned().unwrap_or_default();
    let request: Value = serde_json::from_slice(request).unwrap();
    items(&request, "resourceLogs")
        .iter()
        .flat_map(|resource| items(resource, "scopeLogs"))
        .flat_map(|scope| items(&scope, "logRecords"))
        .map(|record| {
            record["attributes"][0]["value"]["intValue"]
                .as_str()
                .unwrap()
                .parse()
                .unwrap()
        })
        .collect()
}

#[test]
fn a_checkpoint_resends_only_its_pending_unit_which_the_sqlite_ledger_knows() {
    let specimen = Specimen::replay("checkpoint");
    assert_eq!(specimen.job.seqs(), each_once(0..60));
    specimen.run_twice_with_another_sink();
    assert_eq!(specimen.job.seqs(), each_once(0..100));
    assert_eq!(specimen.received(), each_once(40..100));
}

#[test]
fn a_one_line_replay_finds_its_state_folder() {
    let specimen = Specimen::replay("one-line");
    assert_eq!(specimen.job.seqs(), each_once(0..40));
    // The folder's name depends on the database's path, which `--into` alone would make absolute.
    let target = [
        "--into=sqlite:freshet.db",
        "--set=exporters.sqlite.path=freshet.db",
        "--state=state",
    ];
    let source = ["rehydrate", "s3://v1-one-line", "--from", DAY, "--to", DAY];
    specimen.run_twice(&[&source[..], &target].concat());
    assert_eq!(specimen.job.seqs(), each_once(0..100));
}

#[test]
fn the_mysql_ledger_knows_a_pending_unit() {
    const NAME: &str = "freshet_formats_v1";
    let mut specimen = Specimen::replay("mysql");
    let server = Database::new();
    let dump = fs::read_to_string(specimen.job.path("dump.sql")).unwrap();
    server.query(&format!(
        "DROP DATABASE IF EXISTS {NAME}; CREATE DATABASE {NAME}; USE {NAME}; {dump}"
    ));
    // The ledger notes when its table was created, which no dump can restore.
    server.query(&format!(
        "UPDATE {NAME}.freshet_ledger SET table_created = (SELECT UNIX_TIMESTAMP(CREATE_TIME) \
         FROM information_schema.TABLES WHERE TABLE_SCHEMA = '{NAME}' AND TABLE_NAME = 'otel_logs')"
    ));

    let login = specimen.log_in_to(&server);
    let by_ledger = "--set=receivers.awss3rehydration.allow_duplicates=true";
    specimen.run_twice_after_a_kill(&["--config=collector.yaml", by_ledger, &login[0], &login[1]]);
    let mut seqs = server.numbers(&format!(
        "SELECT JSON_EXTRACT(LogAttributes, '$.seq') FROM {NAME}.otel_logs"
    ));
    seqs.sort_unstable();
    assert_eq!(seqs, each_once(0..100));
    server.query(&format!("DROP DATABASE {NAME}"));
}

#[test]
fn a_pending_unit_that_is_in_the_copy_is_not_archived_again() {
    let specimen = Specimen::replay("copy");
    let copied = Bucket::named("v1-copied");
    copied.upload(&specimen.job.path("copied"));
    specimen.run_twice_after_a_kill(&COLLECTOR);
    let mut reader = Job::replay(&copied);
    reader.range("00:00", "23:59").run().exits(0);
    assert_eq!(reader.seqs(), each_once(0..100));
}

/// The gauge is 60 times the square of the minute, so its rates are the odd numbers.
#[track_caller]
fn gives_each_rate_once(name: &str) {
    let specimen = Specimen::replay(name);
    specimen.run_twice_after_a_kill(&COLLECTOR);
    assert_eq!(
        specimen.job.column::<f64>(GAUGES),
        [1.0, 3.0, 5.0, 7.0, 9.0, 11.0, 13.0, 15.0, 17.0]
    );
}

#[test]
fn derive_goes_on_from_its_baselines() {
    gives_each_rate_once("derive");
}

#[test]
fn derive_releases_the_records_that_waited_in_its_window() {
    gives_each_rate_once("derive-window");
}

#[test]
fn aggregate_finishes_its_open_windows() {
    let specimen = Specimen::replay("aggregate");
    specimen.run_twice_with_another_sink();
    let medians_and_sums = [
        [0.0, 60.0],
        [240.0, 780.0],
        [960.0, 2460.0],
        [2160.0, 5100.0],
        [3840.0, 8700.0],
    ];
    assert_eq!(
        specimen.job.column::<f64>(GAUGES),
        medians_and_sums.concat()
    );
}

#[test]
fn threshold_goes_on_from_its_levels() {
    let specimen = Specimen::replay("threshold");
    specimen.run_twice_with_another_sink();
    let levels =
        "SELECT Value FROM otel_metrics_gauge WHERE MetricName = 'n.level' ORDER BY TimeUnix";
    assert_eq!(
        specimen.job.column::<f64>(levels),
        [1.0, 1.0, 1.0, 2.0, 2.0, 4.0, 4.0, 8.0, 8.0, 16.0]
    );
}

#[test]
fn a_persistent_queue_sends_what_was_not_delivered() {
    let specimen = Specimen::unpack("queue");
    specimen
        .serve_until(|| specimen.received().len() >= 20)
        .exits(0);
    assert_eq!(specimen.received(), each_once(10..30));
}

#[test]
fn filelog_goes_on_from_its_offset() {
    let specimen = Specimen::unpack("offsets");
    let mut file = fs::File::options()
        .append(true)
        .open(specimen.job.path("app.log"))
        .unwrap();
    file.write_all(b"line 200\nline 201\n").unwrap();
    let bodies = || {
        specimen
            .job
            .column::<String>("SELECT Body FROM otel_logs ORDER BY length(Body), Body")
    };
    specimen
        .serve_until(|| bodies().contains(&"line 201".to_owned()))
        .exits(0);
    assert_eq!(
        bodies(),
        Vec::from_iter((0..202).map(|number| format!("line {number}")))
    );
}

#[test]
fn dead_letters_are_replayed() {
    let specimen = Specimen::unpack("dead-letters");
    let job = Job::replay(specimen.job.path("dead").as_path());
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..10));
}

#[test]
fn rejected_rows_are_resent_from_dead_letters_and_from_an_error_log() {
    for (name, log) in [("dead-rows", "dead"), ("error-log", "freshet-errors.log")] {
        let mut specimen = Specimen::unpack(name);
        let database = Database::new();
        database.query("CREATE TABLE events (id BIGINT, note TEXT)");
        let login = specimen.log_in_to(&database);
        let name_of_database = format!("--set=exporters.mysql.database={}", database.name);
        let args = [
            "resend",
            "--config=collector.yaml",
            &login[0],
            &login[1],
            &name_of_database,
            log,
        ];
        specimen.job.run_with(&args).exits(0);
        let rows = database.query("SELECT id, note FROM events ORDER BY id");
        assert_eq!(rows, "200\tdéjà vu\n9007199254740993\ta \"b\"", "{name}");
    }
}

/// A UDF's response, of which only points matter here.
#[derive(Message)]
struct UdfResponse {
    #[prost(message, optional, tag = "17")]
    point: Option<Point>,
}

#[test]
fn every_udf_restores_its_snapshot() {
    let specimen = Specimen::unpack("udf");
    // Each snapshot has seen the values 1 and 2, and 3 follows it.
    for (udf, field, expected) in [
        ("streamAggregateUDF", "result", vec![6.0]),
        ("batchAggregateUDF", "result", vec![6.0]),
        ("dynamicWindowUDF", "v", vec![1.0, 2.0, 3.0]),
        ("adjustLevelUDF", "result", vec![1.0]),
        ("derivativeUDF", "result", vec![1.0, 1.0, 1.0]),
    ] {
        let requests = Stdio::from(fs::File::open(specimen.job.path(udf)).unwrap());
        let mut command = Command::new(env!("CARGO_BIN_EXE_freshet"));
        let output = command
            .args(["udf", udf])
            .env_clear()
            .stdin(requests)
            .output()
            .unwrap();
        let mut responses = output.stdout.as_slice();
        let mut values = Vec::new();
        while !responses.is_empty() {
            let response = UdfResponse::decode_length_delimited(&mut responses).unwrap();
            values.extend(response.point.map(|point| point.doubles[field]));
        }
        assert_eq!(
            values,
            expected,
            "{udf}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}
