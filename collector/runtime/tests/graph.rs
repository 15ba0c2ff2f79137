//! The graph's guarantees, with components whose behaviour the config dictates.

use std::sync::Mutex;

use async_trait::async_trait;
use freshet_config::{ComponentId, Config};
use freshet_model::otlp::{LogRecord, ResourceLogs, ScopeLogs};
use freshet_model::{Batch, Data, JobId, Origin, Payload, Receipt, Signal, Token};
use freshet_runtime::{
    Attempt, Collector, Context, ExportError, Exporter, ExporterDefaults, Factory, Flush, Pieces,
    Processor, ProcessorState, Receiver, Registry, Replay, Section, Sink, Snapshot, StartError,
    StateError, Stored, Summary, Usage,
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

fn logs(records: usize) -> Data {
    let scope = ScopeLogs {
        log_records: vec![LogRecord::default(); records],
        ..Default::default()
    };
    Data::Logs(vec![ResourceLogs {
        scope_logs: vec![scope],
        ..Default::default()
    }])
}

/// Sends units of 1, 2, … records, and reports their outcomes and then the snapshots.
#[derive(Deserialize, Default)]
#[serde(default)]
struct Source {
    units: usize,
    restore: Option<u8>,
    stop: bool,
}

#[async_trait]
impl Receiver for Source {
    async fn start(&mut self, _: &Context) -> Result<Option<Replay>, StartError> {
        Ok(None)
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let outlet = &context.outlet;
        if let Some(held) = self.restore {
            context
                .replay_control()
                .restore(vec![Snapshot {
                    name: "threes in logs".into(),
                    bytes: vec![held],
                }])
                .await
                .expect("restored");
        }
        let mut pending = Vec::new();
        for unit in 1..=self.units {
            let (receipt, settlement) = Receipt::new();
            let origin = Origin::new(JobId::nil(), unit as u64, Token::default());
            outlet
                .send(
                    Batch::new(logs(unit), context.budget.overdraw(1), receipt).with_origin(origin),
                )
                .await;
            pending.push(settlement);
        }
        if self.stop {
            context.stop.cancel();
        }
        let mut section = Section::new(&context.id, "done");
        for settlement in pending {
            section
                .details
                .push(format!("{:?}", settlement.wait().await.outcome));
        }
        if self.restore.is_some() {
            let snapshots = context
                .replay_control()
                .snapshot(false)
                .await
                .map_err(|error| error.to_string());
            section.details.push(format!(
                "{:?}",
                snapshots.map(|snapshots| snapshots[0].bytes[0])
            ));
        }
        section
    }
}

/// Holds records, and emits them in threes.
struct Threes(usize);

impl Threes {
    fn emit(&mut self, records: usize, out: &mut Vec<Batch>) {
        self.0 -= records;
        out.push(Batch::emitted(logs(records)));
    }
}

impl Processor for Threes {
    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>) {
        self.0 += batch.records();
        batch.delivered();
        self.emit(self.0 / 3 * 3, out);
    }

    fn flush(&mut self, reason: Flush, out: &mut Vec<Batch>) {
        if reason == Flush::EndOfInput {
            self.emit(self.0, out);
        }
    }

    fn state(&mut self) -> Option<&mut dyn ProcessorState> {
        Some(self)
    }
}

impl ProcessorState for Threes {
    fn snapshot(&self) -> Vec<u8> {
        vec![self.0 as u8]
    }

    fn restore(&mut self, snapshot: &[u8]) -> Result<(), StateError> {
        self.0 = snapshot[0].into();
        Ok(())
    }
}

#[derive(Deserialize, Default, Clone)]
#[serde(default)]
struct Behaviour {
    outages: usize,
    hangs: usize,
    fatal: bool,
}

struct Scripted {
    behaviour: Behaviour,
    /// How often each token has been tried.
    tries: Mutex<std::collections::HashMap<Token, usize>>,
    stored: Mutex<Vec<String>>,
}

#[async_trait]
impl Exporter for Behaviour {
    type Sink = Scripted;

    async fn open(&self, _: &Usage) -> Result<Scripted, ExportError> {
        Ok(Scripted {
            behaviour: self.clone(),
            tries: Mutex::default(),
            stored: Mutex::default(),
        })
    }

    fn defaults(&self) -> ExporterDefaults {
        ExporterDefaults::default().sequential()
    }
}

#[async_trait]
impl Sink for Scripted {
    type Body = String;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<String>) -> Result<(), ExportError> {
        let data = payload.data();
        pieces.add_whole(data.records().to_string());
        Ok(())
    }

    async fn send(&self, records: &mut String, attempt: &Attempt) -> Result<Stored, ExportError> {
        let token = attempt.origin.token();
        let tries = *self
            .tries
            .lock()
            .expect("not poisoned")
            .entry(token)
            .and_modify(|tries| *tries += 1)
            .or_default();
        if tries < self.behaviour.hangs {
            std::future::pending::<()>().await;
        }
        if tries < self.behaviour.hangs + self.behaviour.outages {
            return Err(ExportError::Unavailable("down".into()));
        }
        if self.behaviour.fatal {
            return Err(ExportError::Fatal("no such table".into()));
        }
        self.stored
            .lock()
            .expect("not poisoned")
            .push(format!("{records} {token}"));
        Ok(Stored::default())
    }

    fn summary(&self) -> Vec<String> {
        self.stored.lock().expect("not poisoned").clone()
    }
}

fn collector(yaml: &str) -> Result<Collector, String> {
    let signals = &[Signal::Logs];
    let mut registry = Registry::default();
    registry
        .receivers
        .push(Factory::new("source", signals, |settings| {
            Ok(Box::new(settings.parse::<Source>()?))
        }));
    registry
        .processors
        .push(Factory::new("threes", signals, |_| Ok(Box::new(Threes(0)))));
    registry
        .exporters
        .push(Factory::new("sink", signals, |settings| {
            Ok(Box::new(settings.parse::<Behaviour>()?))
        }));
    let base = "yaml:{receivers: {source: {}}, processors: {threes: {}}, exporters: {sink: {}},
        service: {pipelines: {logs: {receivers: [source], exporters: [sink]}}}}";
    let config =
        Config::load(&[base.to_owned(), format!("yaml:{yaml}")], &[]).expect("a valid config");
    Collector::new(&config, &registry).map_err(|error| error.to_string())
}

async fn run(yaml: &str) -> Summary {
    collector(yaml)
        .expect("a valid graph")
        .run(CancellationToken::new())
        .await
        .expect("a start")
}

fn details<'a>(summary: &'a Summary, id: &str) -> &'a [String] {
    let id: ComponentId = id.parse().expect("an id");
    &summary
        .sections
        .iter()
        .find(|section| section.headline.starts_with(&format!("{id}:")))
        .expect("a section")
        .details
}

fn sizes(summary: &Summary, id: &str) -> Vec<usize> {
    details(summary, id)
        .iter()
        .filter_map(|line| line.split(' ').next()?.parse().ok())
        .collect()
}

#[tokio::test]
async fn outages_and_timeouts_are_retried_and_a_sequential_exporter_keeps_order() {
    let summary = run(
        "{receivers: {source: {units: 4}}, exporters: {sink: {outages: 2, hangs: 1, timeout: 10ms,
        retry_on_failure: {initial_interval: 1ms}, sending_queue: {queue_size: 1}}}}",
    )
    .await;
    assert_eq!(details(&summary, "source"), ["Delivered"; 4]);
    assert_eq!(sizes(&summary, "sink"), [1, 2, 3, 4]);
    assert!(summary.is_complete());
}

#[tokio::test]
async fn one_failing_exporter_fails_the_receipt_and_the_other_is_sent_the_data_once() {
    let summary = run(
        "{receivers: {source: {units: 2}}, exporters: {sink/bad: {fatal: true}},
        service: {pipelines: {logs: {exporters: [sink, sink/bad]}}}}",
    )
    .await;
    assert_eq!(details(&summary, "source"), ["Failed"; 2]);
    assert_eq!(sizes(&summary, "sink"), [1, 2]);
    assert!(!summary.is_complete());
}

#[tokio::test]
async fn a_stop_ends_endless_retries() {
    let summary = run("{receivers: {source: {units: 2, stop: true}},
        exporters: {sink: {outages: 1000, retry_on_failure: {max_elapsed_time: 0, initial_interval: 1h}}}}")
    .await;
    assert_eq!(details(&summary, "source"), ["Failed"; 2]);
}

#[tokio::test]
async fn two_paths_to_one_exporter_have_different_tokens_that_are_the_same_in_every_run() {
    let yaml = "{receivers: {source: {units: 1}}, service: {pipelines: {logs/b: {receivers: [source], exporters: [sink]}}}}";
    let tokens =
        async || std::collections::BTreeSet::from_iter(details(&run(yaml).await, "sink").to_vec());
    let first = tokens().await;
    assert_eq!(first.len(), 2);
    assert_eq!(first, tokens().await);
}

#[tokio::test]
async fn held_records_are_emitted_at_the_end_unless_a_snapshot_has_them() {
    let wiring = "service: {pipelines: {logs: {processors: [threes]}}}";
    let plain = run(&format!(
        "{{receivers: {{source: {{units: 4}}}}, {wiring}}}"
    ))
    .await;
    assert_eq!(sizes(&plain, "sink"), [3, 3, 3, 1]);

    let restored = run(&format!(
        "{{receivers: {{source: {{units: 4, restore: 1}}}}, {wiring}}}"
    ))
    .await;
    assert_eq!(sizes(&restored, "sink"), [3, 3, 3]);
    assert_eq!(details(&restored, "source")[4], "Ok(2)");
}

#[tokio::test]
async fn there_is_no_snapshot_while_what_was_emitted_is_undelivered() {
    let summary = run(
        "{receivers: {source: {units: 2, restore: 0}}, exporters: {sink: {fatal: true}},
        service: {pipelines: {logs: {processors: [threes]}}}}",
    )
    .await;
    assert_eq!(
        details(&summary, "source")[2],
        "Err(\"sink: no such table\")"
    );
}

#[test]
fn mistakes_in_the_graph_are_named() {
    let error = |yaml| collector(yaml).err().expect("an error");
    let misspelt = "{exporters: {snk: {}}, service: {pipelines: {logs: {exporters: [snk]}}}}";
    assert!(error(misspelt).contains("did you mean \"sink\"?"));
    assert!(
        error("{exporters: {sink: {sending_queue: {num_consumers: 0}}}}")
            .contains("num_consumers: must be above 0")
    );
    let traces = "{service: {pipelines: {traces: {receivers: [source], exporters: [sink]}}}}";
    assert!(error(traces).contains("source does not handle traces"));
}
