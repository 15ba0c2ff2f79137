//! A collector inside a program, with a processor of its own. Run it with
//! `cargo run --example embed`.

use freshet::component::Processor;
use freshet::otlp::{LogRecord, ResourceLogs, ScopeLogs};
use freshet::{Batch, Builder, Data, Outcome};

/// Gives a severity to the log records that have none.
struct DefaultSeverity(&'static str);

impl Processor for DefaultSeverity {
    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        if let Data::Logs(groups) = batch.data_mut() {
            let scopes = groups.iter_mut().flat_map(|group| &mut group.scope_logs);
            let records = scopes.flat_map(|scope| &mut scope.log_records);
            for record in records.filter(|record| record.severity_text.is_empty()) {
                record.severity_text = self.0.to_owned();
            }
        }
        out.push(batch);
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let collector = Builder::new()
        .input("app")
        .processor("default_severity", DefaultSeverity("INFO"))
        .set("exporters::debug::verbosity", "detailed")
        .pipeline("logs", ["app"], ["default_severity"], ["debug"])
        .start()
        .await?;

    let log_records = vec![LogRecord {
        event_name: "started".to_owned(),
        ..LogRecord::default()
    }];
    let scope_logs = vec![ScopeLogs {
        log_records,
        ..ScopeLogs::default()
    }];
    let logs = Data::Logs(vec![ResourceLogs {
        scope_logs,
        ..ResourceLogs::default()
    }]);

    let settlement = collector.push("app", logs).await?.wait().await;
    if settlement.outcome != Outcome::Delivered {
        return Err(settlement.reason.into());
    }
    for sample in collector
        .statistics()
        .iter()
        .filter(|sample| sample.name.contains("_sent_"))
    {
        println!("{} {}", sample.name, sample.value);
    }
    print!("{}", collector.shutdown().await?);
    Ok(())
}
