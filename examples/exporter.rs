//! An exporter that writes the names of log events into files. Queueing, retries and dead letters
//! come from the runtime. Run it with `cargo run --example exporter`.

use std::path::PathBuf;

use freshet::component::{Attempt, ExportError, Exporter, Pieces, Sink, Stored, Usage};
use freshet::{Builder, Data, Payload, component::async_trait, otlp::LogRecord};

const CONFIG: &str = "
exporters:
  lines:
    sending_queue: {queue_size: 100}
    retry_on_failure: {max_elapsed_time: 1m}
    dead_letter: {directory: dead}
";

struct Lines(PathBuf);

#[async_trait]
impl Exporter for Lines {
    type Sink = Self;

    async fn open(&self, _: &Usage) -> Result<Self, ExportError> {
        std::fs::create_dir_all(&self.0).map_err(ExportError::fatal)?;
        Ok(Self(self.0.clone()))
    }
}

#[async_trait]
impl Sink for Lines {
    type Body = String;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<String>) -> Result<(), ExportError> {
        let data = payload.data();
        let mut numbers = Vec::new();
        let mut lines = String::new();
        for (number, record) in data.log_records().enumerate() {
            if record.event_name.is_empty() {
                pieces.reject(number, "it has no name");
            } else {
                numbers.push(number);
                lines += &format!("{}\n", record.event_name);
            }
        }
        pieces.add(numbers, lines);
        Ok(())
    }

    async fn send(&self, lines: &mut String, attempt: &Attempt) -> Result<Stored, ExportError> {
        // A retry has the same token, so it replaces its own file and doubles nothing.
        let path = self.0.join(format!("{}.txt", attempt.origin.token()));
        let written = tokio::fs::write(path, lines).await;
        written.map_err(|error| ExportError::Unavailable(error.to_string()))?;
        Ok(Stored::default())
    }
}

#[tokio::main]
async fn main() -> Result<(), freshet::Error> {
    let builder = Builder::new().input("app").yaml(CONFIG);
    let builder = builder.exporter("lines", Lines("lines".into()));
    let builder = builder.pipeline("logs", ["app"], [], ["lines"]);
    let collector = builder.start().await?;
    let mut records = vec![LogRecord::default(); 2];
    records[0].event_name = "hello".into();
    collector.push("app", Data::logs(records)).await?;
    print!("{}", collector.finish().await?);
    Ok(())
}
