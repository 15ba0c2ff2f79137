//! Live data: buffers, lanes, and what happens to the only copy.
#![cfg(test)]

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::Config;
use freshet_model::otlp::{LogRecord, ResourceLogs, ScopeLogs};
use freshet_model::{Batch, Data, Payload, Receipt, Signal};
use freshet_runtime::{
    Attempt, Buffer, Collector, Context, ExportError, Exporter, ExporterDefaults, Factory, Pieces,
    Receiver, Registry, Replay, Section, Sink, StartError, Stored, Usage,
};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// Sends a batch for each word, with a record for each letter, and reports the outcomes.
struct Words(&'static str, bool);

#[async_trait]
impl Receiver for Words {
    async fn start(&mut self, _: &Context) -> Result<Option<Replay>, StartError> {
        Ok(None)
    }

    async fn run(self: Box<Self>, context: Context) -> Section {
        let mut pending = Vec::new();
        for word in self.0.split(' ') {
            let log_records = word
                .chars()
                .map(|letter| LogRecord {
                    event_name: letter.into(),
                    ..Default::default()
                })
                .collect();
            let scope_logs = vec![ScopeLogs {
                log_records,
                ..Default::default()
            }];
            let (receipt, settlement) = Receipt::new();
            let batch = Batch::new(
                Data::Logs(vec![ResourceLogs {
                    scope_logs,
                    ..Default::default()
                }]),
                context.budget.overdraw(1),
                receipt,
            );
            context
                .outlet
                .send(if self.1 { batch.accepted() } else { batch })
                .await;
            pending.push(settlement.wait());
        }
        let outcomes = futures::future::join_all(pending)
            .await
            .into_iter()
            .map(|settlement| settlement.outcome);
        Section::new("words", format_args!("{:?}", Vec::from_iter(outcomes)))
    }
}

/// Has a lane for lower-case letters and one for capitals. `X` is refused for an hour, and until
/// something else is stored.
#[derive(Clone)]
struct Letters(Instant, Arc<Mutex<Vec<String>>>);

fn letters(data: &Data) -> String {
    let Data::Logs(groups) = data else {
        panic!("expected logs")
    };
    let records = groups
        .iter()
        .flat_map(|group| &group.scope_logs)
        .flat_map(|scope| &scope.log_records);
    records.map(|record| record.event_name.as_str()).collect()
}

#[async_trait]
impl Exporter for Letters {
    type Sink = Self;

    async fn open(&self, _: &Usage) -> Result<Self, ExportError> {
        Ok(self.clone())
    }

    fn defaults(&self) -> ExporterDefaults {
        let mut defaults = ExporterDefaults::default();
        defaults.ordered_lanes = true;
        defaults.buffer = Some(Buffer::new(3, Duration::from_secs(60)));
        defaults
    }

    fn lanes(&self, data: &Data) -> Option<Vec<Arc<str>>> {
        Some(
            letters(data)
                .chars()
                .map(|letter| letter.is_lowercase().to_string().into())
                .collect(),
        )
    }
}

#[async_trait]
impl Sink for Letters {
    type Body = String;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<String>) -> Result<(), ExportError> {
        let data = payload.data();
        pieces.add_whole(letters(data));
        Ok(())
    }

    async fn send(&self, word: &mut String, _: &Attempt) -> Result<Stored, ExportError> {
        let mut stored = self.1.lock().unwrap();
        let is_early = self.0.elapsed() < Duration::from_secs(3600) || stored.is_empty();
        if word.contains('X') && is_early {
            return Err(ExportError::Table("no such table".into()));
        }
        stored.push(word.clone());
        Ok(Stored::default())
    }

    fn summary(&self) -> Vec<String> {
        vec![self.1.lock().unwrap().join(" ")]
    }
}

/// The outcomes, and the words that were stored.
async fn run(words: Words, settings: &str) -> (String, String) {
    let mut registry = Registry::default();
    registry
        .exporters
        .push(Factory::new("letters", &[Signal::Logs], |_| {
            Ok(Box::new(Letters(Instant::now(), Arc::default())))
        }));
    let yaml = format!(
        "yaml:{{receivers: {{words: }}, exporters: {{letters: {{{settings}}}}},
        service: {{pipelines: {{logs: {{receivers: [words], exporters: [letters]}}}}}}}}"
    );
    let mut instances = freshet_runtime::Instances::default();
    instances
        .receivers
        .insert("words".parse().unwrap(), Box::new(words));
    let collector =
        Collector::with_instances(&Config::load(&[yaml], &[]).unwrap(), &registry, instances);
    let sections = collector
        .unwrap()
        .run(CancellationToken::new())
        .await
        .unwrap()
        .sections;
    (
        sections[0].headline.clone(),
        sections[1].details.last().unwrap().clone(),
    )
}

fn of_lane(stored: &str, lower: bool) -> Vec<&str> {
    stored
        .split(' ')
        .filter(|word| word.starts_with(char::is_lowercase) == lower)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn each_lane_is_cut_at_the_limit_and_sent_in_order() {
    let (outcomes, stored) = run(Words("aAbBcCdDefg", false), "").await;
    assert_eq!(outcomes, "words: [Delivered]");
    assert_eq!(
        (of_lane(&stored, true), of_lane(&stored, false)),
        (vec!["abc", "def", "g"], vec!["ABC", "D"])
    );
}

#[tokio::test(start_paused = true)]
async fn the_only_copy_waits_for_its_table_and_holds_up_no_other_lane() {
    let (outcomes, stored) = run(
        Words("XYZ ABC abc", true),
        "sending_queue: {num_consumers: 1}",
    )
    .await;
    assert_eq!(
        (&*outcomes, &*stored),
        ("words: [Delivered, Delivered, Delivered]", "abc XYZ ABC")
    );
}

#[tokio::test(start_paused = true)]
async fn data_that_its_sender_still_has_fails_and_so_does_the_only_copy_past_a_set_limit() {
    let failed = ("words: [Failed, Delivered]".to_owned(), "abc".to_owned());
    assert_eq!(run(Words("XYZ abc", false), "").await, failed);
    assert_eq!(
        run(
            Words("XYZ abc", true),
            "retry_on_failure: {max_elapsed_time: 1m}"
        )
        .await,
        failed
    );
}
