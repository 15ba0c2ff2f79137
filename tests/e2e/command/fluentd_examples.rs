//! The configurations of Fluentd's GridDB and derive plugins, from `examples/` and imported.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::support::fluent::{Time, address, chunk_message, read_ack, send_raw, send_with_logger};
use crate::support::griddb::{ADMIN, GridDb};
use crate::support::job::Job;
use crate::support::process::Running;
use crate::support::project_path;

const COLUMNS: &str = "col1 TIMESTAMP, col2 STRING, col3 INTEGER";
const ANY_TIME: Time = (1_537_420_099, None);

/// The seconds of `col1`, and `col3`.
type Row = (&'static str, u32);
const A: Row = ("21.112", 10);
const B: Row = ("22.234", 20);
const C: Row = ("23.098", 30);
const D: Row = ("24.001", 40);
const E: Row = ("44.001", 40);
const F: Row = ("21.112", 100);
const G: Row = ("21.120", 200);

fn put(container: &str, rows: &[Row]) -> (String, Value) {
    let row =
        |(seconds, value): &Row| json!([format!("2018-09-20T12:08:{seconds}Z"), "gs_admin", value]);
    (container.to_owned(), rows.iter().map(row).collect())
}

fn griddb_match(pattern: &str, container: &str, buffer: &str) -> String {
    format!(
        "<match {pattern}>\n @type griddb\n host http://localhost:8080/\n cluster defaultCluster\n database public\n \
         container {container}\n username admin\n password admin\n{buffer}</match>\n"
    )
}

fn buffer(keys: &str, setting: &str) -> String {
    format!("<buffer{keys}>\n {setting}\n</buffer>\n")
}

struct Rig {
    running: Running,
    address: SocketAddr,
    database: GridDb,
    _job: Job,
}

enum Origin<'a> {
    Example(&'a str),
    Import(&'a str),
}

impl Rig {
    /// `tuning` is for the GridDB exporter. The zone is that in which the plugin's manual was
    /// written.
    fn start(origin: &Origin<'_>, containers: &[(&str, &str)], tuning: &[&str]) -> Self {
        let mut job = Job::empty();
        let database = GridDb::new();
        for (name, columns) in containers {
            database.time_series(name, columns);
        }
        let yaml = match origin {
            Origin::Example(name) => {
                std::fs::read_to_string(project_path(&format!("examples/fluentd-{name}.yaml")))
                    .unwrap()
            }
            Origin::Import(conf) => {
                job.write("fluent.conf", conf);
                job.run_with(&["import", "fluentd", "fluent.conf"])
                    .exits(0)
                    .stdout
                    .clone()
            }
        };
        job.env("TZ", "Asia/Bangkok").write("freshet.yaml", &yaml);
        let config: Value = serde_yaml::from_str(&yaml).unwrap();
        let exporter = config["exporters"]
            .as_object()
            .unwrap()
            .keys()
            .find(|id| id.starts_with("griddb"))
            .unwrap();
        let host = format!("host={}", database.host());
        let sets = tuning
            .iter()
            .copied()
            .chain([&*host])
            .map(|set| format!("--set=exporters.{exporter}.{set}"));
        let sets = Vec::from_iter(sets);
        let mut args = vec![
            "--config=freshet.yaml",
            "--set=receivers.fluentforward.endpoint=127.0.0.1:0",
        ];
        args.extend(sets.iter().map(String::as_str));
        let mut running = job.start_with(&args);
        Self {
            address: address(&mut running),
            running,
            database,
            _job: job,
        }
    }

    fn send(&self, events: &[(&str, Row)]) {
        let record = |(_, row): &(_, Row)| {
            let row = &put("", &[*row]).1[0];
            json!({"col1": row[0], "col2": row[1], "col3": row[2]}).to_string()
        };
        let records = Vec::from_iter(events.iter().map(record));
        let events = events
            .iter()
            .zip(&records)
            .map(|((tag, _), record)| (*tag, ANY_TIME, record.as_str()));
        send_with_logger(self.address, &Vec::from_iter(events));
    }

    #[track_caller]
    fn puts(&mut self, count: usize) -> Vec<(String, Value)> {
        self.running
            .wait_until("the rows are put", |_| self.database.puts().len() >= count);
        self.database.puts()
    }

    /// Every put, with those of what was still buffered.
    #[track_caller]
    fn stop(self) -> Vec<(String, Value)> {
        self.running.terminate();
        self.running.wait().exits(0);
        assert!(
            self.database
                .calls()
                .iter()
                .all(|call| call.authorization == ADMIN)
        );
        self.database.puts()
    }
}

/// Runs the example, and the imported configuration, at the same time.
fn both(example: &str, conf: &str, check: impl Fn(&Origin<'_>) + Sync) {
    std::thread::scope(|scope| {
        scope.spawn(|| check(&Origin::Example(example)));
        check(&Origin::Import(conf));
    });
}

#[test]
fn without_a_buffer_each_event_is_a_request() {
    both(
        "1-unbuffered",
        &griddb_match("griddb", "container_1", ""),
        |origin| {
            let mut rig = Rig::start(origin, &[("container_1", COLUMNS)], &[]);
            for (sent, row) in [A, B, C].into_iter().enumerate() {
                rig.send(&[("other", D), ("griddb", row)]);
                rig.puts(sent + 1);
            }
            assert_eq!(rig.stop(), [A, B, C].map(|row| put("container_1", &[row])));
        },
    );
}

#[test]
fn three_records_of_any_tags_fill_a_request() {
    let conf = griddb_match(
        "griddb_**",
        "container_1",
        &buffer("", "chunk_limit_records 3"),
    );
    both("2-record-limit", &conf, |origin| {
        let mut rig = Rig::start(origin, &[("container_1", COLUMNS)], &[]);
        rig.send(&[
            ("griddb_error", A),
            ("griddb_warning", B),
            ("griddb_warning", C),
            ("griddb_warning", D),
        ]);
        assert_eq!(rig.puts(1), [put("container_1", &[A, B, C])]);
        assert_eq!(rig.stop()[1..], [put("container_1", &[D])]);
    });
}

#[test]
fn the_records_of_an_interval_share_a_request() {
    let conf = griddb_match("griddb_**", "container_1", &buffer("", "flush_interval 10"));
    both("3-flush-interval", &conf, |origin| {
        let mut rig = Rig::start(origin, &[("container_1", COLUMNS)], &[]);
        rig.send(&[
            ("griddb_error", A),
            ("griddb_warning", B),
            ("griddb_warning", C),
        ]);
        rig.puts(1);
        rig.send(&[("griddb_warning", E)]);
        assert_eq!(
            rig.puts(2),
            [put("container_1", &[A, B, C]), put("container_1", &[E])]
        );
    });
}

#[test]
fn each_tag_has_its_container() {
    let conf = griddb_match(
        "griddb_**",
        "${tag}",
        &buffer(" tag", "chunk_limit_records 2"),
    );
    both("4-container-per-tag", &conf, |origin| {
        let error = "griddb_error";
        let warning = "griddb_warning";
        let mut rig = Rig::start(origin, &[(error, COLUMNS), (warning, COLUMNS)], &[]);
        rig.send(&[
            (error, F),
            (error, G),
            (warning, B),
            (warning, C),
            (warning, D),
        ]);
        let mut puts = rig.puts(2);
        puts.sort_by(|one, other| one.0.cmp(&other.0));
        assert_eq!(puts, [put(error, &[F, G]), put(warning, &[B, C])]);
        assert_eq!(rig.stop()[2..], [put(warning, &[D])]);
    });
}

#[test]
fn a_nested_field_is_stored_with_the_time_of_its_event() {
    let filter = r#"<filter griddb_**>
  @type record_transformer
  enable_ruby
  renew_record true
    <record>
        col1 ${time.strftime('%Y-%m-%dT%H:%M:%S.%LZ')}
        col2 ${(record.has_key?("dstat") && record["dstat"].has_key?("total_cpu_usage") && record["dstat"]["total_cpu_usage"].has_key?("usr"))?record["dstat"]["total_cpu_usage"]["usr"]:nil}
    </record>
</filter>
"#;
    let conf = filter.to_owned()
        + &griddb_match(
            "griddb_**",
            "container_1",
            &buffer("", "chunk_limit_records 3"),
        );
    both("5-nested", &conf, |origin| {
        // One record does not fill the buffer, and would wait a minute.
        let containers = [("container_1", "col1 TIMESTAMP, col2 STRING")];
        let mut rig = Rig::start(origin, &containers, &["buffer.flush_interval=100ms"]);
        let dstat = r#"{"hostname":"localhost","dstat":{"total_cpu_usage":
            {"usr":"9.813","sys":"2.013","idl":"87.527","wai":"0.631","hiq":"0.0","siq":"0.016"}}}"#;
        send_with_logger(
            rig.address,
            &[(
                "griddb_pc_status",
                (1_554_474_502, Some(918_000_000)),
                dstat,
            )],
        );
        assert_eq!(
            rig.puts(1)[0].1,
            json!([["2019-04-05T14:28:22.918Z", "9.813"]])
        );
        send_with_logger(
            rig.address,
            &[("griddb_pc_status", (1_554_474_503, None), r#"{"dstat":{}}"#)],
        );
        assert_eq!(
            rig.puts(2)[1].1,
            json!([["2019-04-05T14:28:23.000Z", null]])
        );
    });
}

#[test]
fn seconds_become_true_utc_and_a_missing_field_null() {
    let filter = r#"<filter griddb>
  @type record_transformer
  renew_record true
  enable_ruby true
  <record>
   col1 ${Time.at(record["date"]).strftime('%Y-%m-%dT%H:%M:%S.%LZ')}
   col2 ${record.has_key?("author") ? record["author"]: nil}
   col3 ${record.has_key?("data") ? record["data"]: nil}
  </record>
</filter>
"#;
    both(
        "transformer",
        &(filter.to_owned() + &griddb_match("griddb", "container_1", "")),
        |origin| {
            let mut rig = Rig::start(origin, &[("container_1", COLUMNS)], &[]);
            send_with_logger(
                rig.address,
                &[(
                    "griddb",
                    ANY_TIME,
                    r#"{"author":"gs_admin","date":1537420099,"data":10}"#,
                )],
            );
            assert_eq!(
                rig.puts(1)[0].1,
                json!([["2018-09-20T05:08:19.000Z", "gs_admin", 10]])
            );
            send_with_logger(
                rig.address,
                &[(
                    "griddb",
                    ANY_TIME,
                    r#"{"author":"gs_admin","date":1537420100}"#,
                )],
            );
            assert_eq!(
                rig.puts(2)[1].1,
                json!([["2018-09-20T05:08:20.000Z", "gs_admin", null]])
            );
        },
    );
}

const COUNTERS: [(Time, &str); 4] = [
    (
        (1_387_450_860, None),
        r#"{"foo_count":100,"bar_count":200}"#,
    ),
    (
        (1_387_450_920, None),
        r#"{"foo_count":700,"bar_count":1400}"#,
    ),
    (
        (1_387_450_990, None),
        r#"{"foo_count":700,"bar_count":1470}"#,
    ),
    (
        (1_387_451_050, None),
        r#"{"foo_count":1300,"bar_count":870}"#,
    ),
];
const QUICK_RETRIES: [&str; 2] = [
    "retry_on_failure.initial_interval=20ms",
    "retry_on_failure.max_interval=50ms",
];

fn rates(factor: i64) -> Value {
    json!([
        ["2013-12-19T11:01:00.000Z", null, null],
        ["2013-12-19T11:02:00.000Z", 10 * factor, 20 * factor],
        ["2013-12-19T11:03:10.000Z", 0, factor],
        ["2013-12-19T11:04:10.000Z", 10 * factor, -10 * factor],
    ])
}

fn chain(adjustment: &str, tuning: &[&str]) -> Rig {
    let conf = format!(
        r#"<match foo.bar.**>
  type derive
  add_tag_prefix derive
  key1 foo_count{adjustment}
  key2 bar_count{adjustment}
</match>
<filter derive.**>
  @type record_transformer
  enable_ruby
  renew_record
  <record>
    at ${{time.utc.strftime('%FT%T.%LZ')}}
    foo ${{record["foo_count"]}}
    bar ${{record["bar_count"]}}
  </record>
</filter>
{}"#,
        griddb_match("derive.foo.bar", "rates", "")
    );
    Rig::start(
        &Origin::Import(&conf),
        &[("rates", "time TIMESTAMP, a LONG, b LONG")],
        tuning,
    )
}

impl Rig {
    fn send_chunk(&self, events: &[(Time, &str)], id: &str) -> std::net::TcpStream {
        send_raw(self.address, &chunk_message("foo.bar", events, id))
    }

    #[track_caller]
    fn deliver(&self, events: &[(Time, &str)], id: &str) {
        assert_eq!(
            read_ack(&mut self.send_chunk(events, id)).as_deref(),
            Some(id)
        );
    }

    fn rows_put(&self) -> Value {
        self.database
            .puts()
            .into_iter()
            .flat_map(|(_, rows)| rows.as_array().unwrap().clone())
            .collect()
    }
}

#[test]
fn counters_become_rates_in_griddb() {
    for (adjustment, factor) in [("", 1), (" *1000", 1000)] {
        let mut rig = chain(adjustment, &[]);
        send_with_logger(
            rig.address,
            &COUNTERS.map(|(time, record)| ("foo.bar", time, record)),
        );
        rig.running.wait_until("all is stored", |_| {
            rig.database.rows("rates").as_array().unwrap().len() == 4
        });
        assert_eq!(rig.database.rows("rates"), rates(factor));
    }
}

#[test]
fn an_outage_that_the_retries_cover_loses_no_rate() {
    let mut rig = chain("", &QUICK_RETRIES);
    rig.deliver(&COUNTERS[..1], "first");
    rig.database.go_down();
    send_with_logger(
        rig.address,
        &Vec::from_iter(
            COUNTERS[1..]
                .iter()
                .map(|&(time, record)| ("foo.bar", time, record)),
        ),
    );
    rig.running
        .wait_until("it has retried", |_| rig.database.failures() >= 4);
    rig.database.heal();
    rig.running.wait_until("all is stored", |_| {
        rig.database.rows("rates").as_array().unwrap().len() == 4
    });
    assert_eq!(rig.database.rows("rates"), rates(1));
}

#[test]
fn a_chunk_that_is_resent_after_a_longer_outage_gets_the_same_rates() {
    let rig = chain(
        "",
        &[
            QUICK_RETRIES[0],
            QUICK_RETRIES[1],
            "retry_on_failure.max_elapsed_time=200ms",
        ],
    );
    rig.deliver(&COUNTERS[..1], "first");
    rig.database.go_down();
    for _ in 0..2 {
        assert_eq!(
            read_ack(&mut rig.send_chunk(&COUNTERS[1..3], "second")),
            None
        );
    }
    rig.database.heal();
    rig.deliver(&COUNTERS[1..3], "second");
    rig.deliver(&COUNTERS[3..], "third");
    assert_eq!(rig.rows_put(), rates(1));
}

#[test]
fn a_chunk_that_is_resent_after_a_lost_ack_overwrites_no_rate() {
    let rig = chain("", &[]);
    for _ in 0..2 {
        rig.deliver(&COUNTERS[..3], "first");
    }
    rig.deliver(&COUNTERS[3..], "second");
    assert_eq!(rig.rows_put(), rates(1));
}

#[test]
fn rows_that_wait_out_an_outage_keep_their_order() {
    let mut rig = chain(
        "",
        &[
            QUICK_RETRIES[0],
            QUICK_RETRIES[1],
            "buffer.chunk_limit_records=1",
        ],
    );
    rig.database.go_down();
    send_with_logger(
        rig.address,
        &Vec::from_iter(
            COUNTERS
                .iter()
                .map(|&(time, record)| ("foo.bar", time, record)),
        ),
    );
    rig.running
        .wait_until("it has retried", |_| rig.database.failures() >= 12);
    rig.database.heal();
    rig.running.wait_until("all is stored", |_| {
        rig.database.rows("rates").as_array().unwrap().len() == 4
    });
    assert_eq!(rig.rows_put(), rates(1));
}
