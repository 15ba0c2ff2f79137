//! ClickHouse as it is deployed: sharded, replicated and managed. The engine of the tests is one
//! node, so a tap in front of it behaves as ClickHouse's source says that the others do.

use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use super::hundred;
use crate::support::clickhouse::Database;
use crate::support::fixtures::each_once;
use crate::support::job::Job;
use crate::support::tap::{Mishap, Request, Tap};
use crate::support::tls;

struct Deployment {
    database: Arc<Database>,
    tap: Tap,
    archive: TempDir,
    exporter: serde_json::Value,
}

impl Deployment {
    /// With an empty table for logs.
    fn new() -> Self {
        let database = Database::new();
        let (tap, exporter) = database.behind_tap();
        let deployment = Self {
            database: Arc::new(database),
            tap,
            archive: hundred(),
            exporter,
        };
        deployment.job().range("01:00", "01:00").run().exits(0);
        deployment
    }

    /// A replay of the logs that has no progress.
    fn job(&self) -> Job {
        let mut job = Job::replay(self.archive.path());
        job.exporter("clickhouse", self.exporter.clone())
            .tune_exporter(json!({"retry_on_failure": {"initial_interval": "5ms"}}))
            .config(json!({"service": {"pipelines": {"metrics": null, "traces": null}}}));
        job
    }
}

/// Edits the text of a query, and says whether it had `from`.
fn replace(request: &mut Request, from: &str, to: &str) -> bool {
    let text = String::from_utf8_lossy(&request.body).into_owned();
    let has_it = !request.is_insert() && text.contains(from);
    if has_it {
        request.body = text.replacen(from, to, 1).into();
    }
    has_it
}

fn has(request: &Request, text: &str) -> bool {
    !request.is_insert() && String::from_utf8_lossy(&request.body).contains(text)
}

fn pretend_engine(request: &mut Request, name: &str, arguments: &str) {
    let columns = format!("'{name}' AS engine, $${name}({arguments})$$ AS engine_full");
    replace(request, "engine, engine_full", &columns);
}

/// Loses the answer to the first insert that it is shown.
fn first_answer_lost() -> impl FnMut(&Request) -> Option<Mishap> {
    let mut mishap = Some(Mishap::LoseAnswer);
    move |request| mishap.take_if(|_| request.is_insert())
}

/// One shard commits its share and the token, and the other fails. It would drop any other share
/// that came under that token.
#[test]
fn a_retry_into_a_randomly_sharded_table_neither_loses_nor_doubles() {
    let deployment = Deployment::new();
    let database = deployment.database.clone();
    let mut lose = first_answer_lost();
    let mut has_failed = false;
    deployment.tap.set(move |request| {
        pretend_engine(
            request,
            "Distributed",
            "'cluster', 'shards', 'logs', rand()",
        );
        if has_failed {
            database.query("DELETE FROM otel_logs WHERE toUInt64(LogAttributes['seq']) % 2 = 0");
        }
        let mishap = lose(request);
        has_failed = mishap.is_some();
        mishap
    });
    deployment.job().run().exits(0).says("looking for the rows");
    assert_eq!(deployment.database.seqs(), each_once(0..100));
}

#[test]
fn a_replica_that_lags_is_made_to_catch_up_before_rows_count_as_missing() {
    let deployment = Deployment::new();
    let mut lose = first_answer_lost();
    let mut lags = false;
    deployment.tap.set(move |request| {
        pretend_engine(request, "ReplicatedMergeTree", "'/logs', 'second'");
        lags |= request.is_insert();
        if has(request, "SYSTEM SYNC REPLICA") {
            request.body = b"SELECT 1".into();
            lags = false;
        } else if lags {
            replace(request, "`otel_logs` WHERE", "`otel_logs` WHERE 0 AND");
        }
        lags |= has(request, "system.columns");
        lose(request)
    });
    for _ in 0..2 {
        deployment
            .job()
            .run()
            .exits(0)
            .never_says("cannot be found");
        assert_eq!(deployment.database.seqs(), each_once(0..100));
    }
}

#[test]
fn an_insert_that_a_killed_run_left_running_is_waited_for() {
    let deployment = Deployment::new();
    deployment.job().run().exits(0);
    let database = deployment.database.clone();
    database.query("CREATE TABLE coming ENGINE = Memory AS SELECT * FROM otel_logs");
    database.query("TRUNCATE TABLE otel_logs");
    let mut looks = 0;
    deployment.tap.set(move |request| {
        if has(request, "system.processes") {
            looks += 1;
            match looks {
                ..3 => request.body = b"SELECT count() FROM system.one".into(),
                3 => drop(database.query("INSERT INTO otel_logs SELECT * FROM coming")),
                _ => {}
            }
        }
        None
    });
    deployment.job().run().exits(0).prints("wrote nothing");
    assert_eq!(deployment.database.seqs(), each_once(0..100));
}

#[test]
fn a_table_without_a_window_is_read_before_an_unanswered_insert_is_repeated() {
    let deployment = Deployment::new();
    deployment
        .database
        .query("ALTER TABLE otel_logs RESET SETTING non_replicated_deduplication_window");
    let mut lose = first_answer_lost();
    deployment.tap.set(move |request| lose(request));
    deployment
        .job()
        .receiver(json!({"storage": null}))
        .run()
        .exits(0);
    assert_eq!(deployment.database.seqs(), each_once(0..100));
}

/// ClickHouse Cloud makes a `SharedMergeTree` of a `MergeTree`.
#[test]
fn new_tables_keep_their_window_if_the_server_replicates_them() {
    let definition = Deployment::new()
        .database
        .query("SHOW CREATE TABLE otel_logs");
    for setting in [
        " replicated_deduplication_window = 100000",
        "replicated_deduplication_window_seconds = 2592000",
    ] {
        assert!(definition.contains(setting), "{definition}");
    }
}

#[test]
fn a_profile_that_turns_tokens_off_is_overridden() {
    let deployment = Deployment::new();
    let mut lose = first_answer_lost();
    deployment.tap.set(move |request| {
        if !request.query.contains_key("deduplicate_insert") {
            request.head = request
                .head
                .replacen('?', "?deduplicate_insert=disable&", 1);
        }
        lose(request)
    });
    deployment.job().run().exits(0);
    assert_eq!(deployment.database.seqs(), each_once(0..100));
}

#[test]
fn a_host_of_the_cluster_that_is_down_does_not_hold_up_a_replay() {
    const TIMEOUT: &str =
        "Code: 159. DB::Exception: Distributed DDL task is not finished on 1 of 2 hosts";
    let deployment = Deployment::new();
    deployment.tap.set(|request| {
        let waits = request
            .query
            .get("distributed_ddl_task_timeout")
            .is_none_or(|seconds| seconds != "0");
        (replace(request, " ON CLUSTER `all`", "") && waits).then_some(Mishap::Refuse(500, TIMEOUT))
    });
    let settings = json!({"cluster_name": "all", "retry_on_failure": {"enabled": false}});
    deployment.job().tune_exporter(settings).run().exits(0);
    assert_eq!(deployment.database.seqs(), each_once(0..100));
}

#[test]
fn tables_are_created_without_on_cluster_in_a_database_that_is_found_to_be_replicated() {
    const REFUSAL: &str =
        "Code: 80. DB::Exception: ON CLUSTER is not allowed for Replicated database";
    let deployment = Deployment::new();
    deployment.database.query("DROP TABLE otel_logs");
    deployment.tap.set(|request| {
        replace(
            request,
            "SELECT engine FROM system.databases",
            "SELECT 'Replicated' FROM system.databases",
        );
        let is_table = has(request, "CREATE TABLE");
        (replace(request, " ON CLUSTER `all`", "") && is_table)
            .then_some(Mishap::Refuse(500, REFUSAL))
    });
    deployment
        .job()
        .tune_exporter(json!({"cluster_name": "all"}))
        .run()
        .exits(0);
    assert_eq!(deployment.database.seqs(), each_once(0..100));
}

/// The server reads a client's certificate only if a header tells it to, and then takes no password.
#[test]
fn a_user_who_is_identified_by_a_certificate_says_so() {
    const REFUSAL: &str = "Code: 516. DB::Exception: Authentication failed";
    let deployment = Deployment::new();
    let login = format!(
        "x-clickhouse-key: {}",
        deployment.exporter["password"].as_str().unwrap()
    );
    deployment.tap.set(move |request| {
        let by_certificate = "x-clickhouse-ssl-certificate-auth: on";
        let is_proper =
            request.head.contains(by_certificate) && !request.head.contains("authorization:");
        request.head = request.head.replace(by_certificate, &login);
        (!is_proper).then_some(Mishap::Refuse(403, REFUSAL))
    });
    let (address, authority) =
        tls::before(deployment.tap.url()["http://".len()..].parse().unwrap());
    let client = rcgen::generate_simple_self_signed(["replay".to_owned()]).unwrap();
    let tls = json!({"ca_pem": authority, "cert_pem": client.cert.pem(), "key_pem": client.signing_key.serialize_pem()});
    let settings = json!({"endpoint": format!("https://{address}"), "password": null, "tls": tls});
    deployment.job().tune_exporter(settings).run().exits(0);
    assert_eq!(deployment.database.seqs(), each_once(0..100));
}
