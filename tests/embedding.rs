//! The library, as a program uses it.
#![cfg(test)]

use std::sync::{Arc, Mutex};

use freshet::component::{
    Attempt, ExportError, Exporter, Factory, Pieces, Processor, Sink, Stored, Usage, async_trait,
};
use freshet::otlp::{LogRecord, ResourceLogs, ScopeLogs};
use freshet::{Batch, Builder, Data, Outcome, Payload, Signal};

fn logs(records: usize) -> Data {
    let scope_logs = vec![ScopeLogs {
        log_records: vec![LogRecord::default(); records],
        ..Default::default()
    }];
    Data::Logs(vec![ResourceLogs {
        scope_logs,
        ..Default::default()
    }])
}

/// Notes the size of each batch, and refuses one of 13 records.
#[derive(Clone, Default)]
struct Sizes(Arc<Mutex<Vec<usize>>>);
#[async_trait]
impl Exporter for Sizes {
    type Sink = Self;

    async fn open(&self, _: &Usage) -> Result<Self, ExportError> {
        Ok(self.clone())
    }
}

#[async_trait]
impl Sink for Sizes {
    /// A byte for each record.
    type Body = Vec<u8>;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<Vec<u8>>) -> Result<(), ExportError> {
        let data = payload.data();
        pieces.add_whole(vec![0; data.records()]);
        Ok(())
    }

    async fn send(&self, body: &mut Vec<u8>, _: &Attempt) -> Result<Stored, ExportError> {
        if body.len() == 13 {
            return Err(ExportError::Fatal("unlucky".into()));
        }
        self.0.lock().unwrap().push(body.len());
        Ok(Stored::default())
    }
}

#[derive(serde::Deserialize)]
struct Cut {
    at: usize,
}

impl Processor for Cut {
    fn process(&mut self, batch: Batch, out: &mut Vec<Batch>) {
        out.extend(batch.split(self.at));
    }
}

fn into(sizes: &Sizes) -> Builder {
    Builder::new()
        .input("app")
        .exporter("sizes", sizes.clone())
        .pipeline("logs", ["app"], [], ["sizes"])
}

#[tokio::test]
async fn two_collectors_share_a_process_and_nothing_else() {
    let sizes = [Sizes::default(), Sizes::default()];
    let cut = Factory::new("cut", &[Signal::Logs], |settings| {
        Ok(Box::new(settings.parse::<Cut>()?) as _)
    });
    let first = into(&sizes[0]).start().await.unwrap();
    let second = into(&sizes[1]).types(|types| types.processors.push(cut));
    let second = second
        .yaml("{processors: {cut: {at: 2}}, service: {pipelines: {logs: {processors: [cut]}}}}")
        .start()
        .await
        .unwrap();
    assert_eq!(
        first
            .push("app", logs(3))
            .await
            .unwrap()
            .wait()
            .await
            .outcome,
        Outcome::Delivered
    );
    let failed = first.push("app", logs(13)).await.unwrap().wait().await;
    assert_eq!(
        (failed.outcome, &*failed.reason),
        (Outcome::Failed, "sizes: unlucky")
    );
    let statistics = first.statistics();
    let value = |name: &str| {
        statistics
            .iter()
            .find(|sample| sample.name == name)
            .unwrap()
            .value
    };
    assert_eq!(
        (
            value("otelcol_receiver_accepted_log_records"),
            value("otelcol_exporter_sent_log_records")
        ),
        (16, 3)
    );
    first.shutdown().await.unwrap();

    let unawaited = second.push("app", logs(4)).await.unwrap();
    assert!(second.shutdown().await.unwrap().is_complete());
    assert_eq!(unawaited.wait().await.outcome, Outcome::Delivered);
    assert_eq!(
        sizes.map(|sizes| sizes.0.lock().unwrap().clone()),
        [vec![3], vec![2, 2]]
    );
}

#[tokio::test]
async fn text_that_is_set_in_code_is_not_expanded() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("${env:HOME} $$ \"x\"");
    let builder = Builder::new()
        .input("app")
        .set("exporters::file::path", &path);
    builder
        .pipeline("logs", ["app"], [], ["file"])
        .start()
        .await
        .unwrap()
        .finish()
        .await
        .unwrap();
    assert!(path.exists());
}

#[tokio::test]
async fn mistakes_are_errors() {
    let error = async |builder: Builder| builder.start().await.err().unwrap().to_string();
    let unwritable =
        into(&Sizes::default()).set("exporters::sizes::dead_letter::directory", "/dev/null/x");
    assert!(
        error(unwritable)
            .await
            .contains("cannot write dead letters")
    );
    assert!(
        error(into(&Sizes::default()).input("no good"))
            .await
            .contains("no good")
    );
    assert!(
        into(&Sizes::default())
            .start()
            .await
            .unwrap()
            .push("ap", logs(1))
            .await
            .is_err()
    );
}
