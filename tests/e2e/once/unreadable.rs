//! Targets that cannot be read back, where a replay's own progress decides.

use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use super::{hundred, newcomer};
use crate::support::fixtures::each_once;
use crate::support::http::{Response, serve};
use crate::support::job::Job;
use crate::support::one_line::OneLine;
use crate::support::process::Output;

/// An OTLP service that notes each record's `seq` in order of arrival, with its request's API key.
struct Service {
    url: String,
    records: Arc<Mutex<Vec<(String, u64)>>>,
    /// It answers 400 to a request that has one of these.
    refused: Arc<Mutex<Vec<u64>>>,
}

impl Service {
    fn new() -> Self {
        let records = Arc::<Mutex<Vec<_>>>::default();
        let refused = Arc::<Mutex<Vec<_>>>::default();
        let taken = records.clone();
        let unwanted = refused.clone();
        let address = serve(move |request| {
            let body = String::from_utf8_lossy(&request.body).into_owned();
            let numbers = body.split(r#""seq","value":{"intValue":""#).skip(1);
            let seqs: Vec<u64> = numbers
                .map(|rest| rest.split_once('"').unwrap().0.parse().unwrap())
                .collect();
            if seqs
                .iter()
                .any(|seq| unwanted.lock().unwrap().contains(seq))
            {
                return Some(Response::new(400, "too old"));
            }
            // A later request would overtake this one, if it were sent beside it.
            if seqs.contains(&0) {
                sleep(Duration::from_millis(100));
            }
            let key = request
                .head
                .split_once("x-api-key: ")
                .map_or("", |(_, rest)| &rest[..1]);
            taken
                .lock()
                .unwrap()
                .extend(seqs.into_iter().map(|seq| (key.to_owned(), seq)));
            Some(Response::new(200, "{}"))
        });
        Self {
            url: format!("http://{address}"),
            records,
            refused,
        }
    }

    fn seqs_of(&self, tenant: &str) -> Vec<u64> {
        let records = self.records.lock().unwrap();
        records
            .iter()
            .filter(|(key, _)| key == tenant)
            .map(|(_, seq)| *seq)
            .collect()
    }

    #[track_caller]
    fn replay(&self, line: &OneLine, args: &[&str]) -> Output {
        let plain = [
            "--set=exporters.otlp_http.encoding=json",
            "--set=exporters.otlp_http.compression=none",
        ];
        let into = ["--into", &self.url];
        let into = if args.contains(&"--into") {
            &[][..]
        } else {
            &into
        };
        line.rehydrate(&[&plain, into, args].concat())
    }
}

#[test]
fn partitions_arrive_in_order() {
    let archive = hundred();
    let service = Service::new();
    service
        .replay(
            &newcomer(&archive),
            &["--set=receivers.filerehydration.unit_records=10"],
        )
        .exits(0);
    assert_eq!(service.seqs_of(""), each_once(0..100));
}

#[test]
fn another_selection_of_the_same_range_is_refused_and_other_tuning_is_the_same_replay() {
    let archive = hundred();
    let service = Service::new();
    let line = newcomer(&archive);
    let few = ["--where", "log.attributes[\"seq\"] < 5"];
    service.replay(&line, &few).exits(0);
    let by_name = service.url.replace("127.0.0.1", "localhost");
    service
        .replay(&line, &[&few[..], &["--into", &by_name]].concat())
        .exits(1);
    let tuned = format!("{}?timeout=5s", service.url);
    service
        .replay(&line, &[&few[..], &["--into", &tuned]].concat())
        .exits(0);
    for _ in 0..2 {
        service
            .replay(&line, &[])
            .exits(1)
            .says("--where")
            .says("--allow-duplicates");
    }
    assert_eq!(service.seqs_of(""), each_once(0..5));
    service.replay(&line, &["--allow-duplicates"]).exits(0);
    assert_eq!(service.seqs_of("").len(), 105);

    let line = newcomer(&archive);
    service.replay(&line, &["--limit=3"]).exits(0);
    service.replay(&line, &[]).exits(1).says("--limit 3");
    service.replay(&line, &["--allow-duplicates"]).exits(0);
    service.replay(&line, &[]).exits(0).prints("read 0 objects");
}

#[test]
fn a_changed_api_key_must_be_explained() {
    let archive = hundred();
    let service = Service::new();
    let line = newcomer(&archive);
    let with = |key: &str, flags: &[&str]| {
        let header = format!("--set=exporters.otlp_http.headers.x-api-key={key}-secret");
        service.replay(&line, &[&[&*header], flags].concat())
    };
    with("a", &[]).exits(0);
    with("b", &[])
        .exits(1)
        .says("--same-tenant")
        .says("--new-tenant");
    with("b", &["--same-tenant"]).exits(0);
    with("c", &["--new-tenant"]).exits(0);
    for key in ["a", "b", "c"] {
        with(key, &[]).exits(0).prints("read 0 objects");
    }
    assert_eq!(
        ["a", "b", "c"].map(|tenant| service.seqs_of(tenant).len()),
        [100, 0, 100]
    );
    line.job
        .run_with(&["status", "--json"])
        .never_says("secret");
}

#[test]
fn the_next_run_sends_just_the_refused_records() {
    let archive = hundred();
    let service = Service::new();
    let line = newcomer(&archive);
    *service.refused.lock().unwrap() = each_once(0..100);
    service
        .replay(&line, &[])
        .exits(3)
        .prints("refuses every record")
        .says("sent in halves");
    *service.refused.lock().unwrap() = vec![13, 14, 99];
    service.replay(&line, &[]).exits(3);
    service.refused.lock().unwrap().clear();
    service.replay(&line, &[]).exits(0);
    let seqs = service.seqs_of("");
    assert_eq!((seqs.len(), &seqs[97..]), (100, &[13, 14, 99][..]));
}

#[test]
fn restart_forgets_only_its_own_range() {
    let archive = hundred();
    let service = Service::new();
    let line = newcomer(&archive);
    service.replay(&line, &["--by-upload-time"]).exits(0);
    let minute = "2024-03-01 13:02";
    service
        .replay(
            &line,
            &[
                "--by-upload-time",
                "--from",
                minute,
                "--to",
                minute,
                "--restart",
            ],
        )
        .exits(0);
    service
        .replay(&line, &["--by-upload-time"])
        .exits(0)
        .prints("read 0 objects");
    assert_eq!(
        service.seqs_of(""),
        [each_once(0..100), each_once(20..30)].concat()
    );
}

#[test]
fn an_account_that_may_only_insert_goes_by_its_progress() {
    let archive = hundred();
    let database = crate::support::mysql::Database::new();
    let mut job = Job::replay(archive.path());
    job.exporter("mysql", database.exporter())
        .range("01:00", "01:00")
        .run()
        .exits(0);
    let user = &database.name[..20];
    database.query(&format!("CREATE USER {user} IDENTIFIED BY 'secret'"));
    database.query(&format!("GRANT INSERT ON {}.* TO {user}", database.name));
    job.tune_exporter(json!({"username": user, "password": "secret"}))
        .range("13:00", "14:00");
    job.run().exits(0).says("cannot be read back");
    job.run().exits(0).prints("read 0 objects");
    assert_eq!(database.seqs(), each_once(0..100));
}
