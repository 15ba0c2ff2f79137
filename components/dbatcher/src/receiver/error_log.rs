//! Where rows go that a client has let go of and an exporter did not store.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use freshet_codec::error_log::Entry;
use freshet_model::{Data, Payload, Signal};
use freshet_runtime::{Context, Counters, Event, StartError};
use jiff::Timestamp;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::config::ErrorLogConfig;
use crate::log_file;

/// A row counts once for each exporter that it failed in.
const LOGGED: Event = Event::routine(
    "dbatcher_logged_rows",
    "not stored, and kept in the error log for `freshet resend`",
);
const PRINTED: Event = Event::loss(
    "dbatcher_printed_rows",
    "not stored, and printed on standard error because the error log could not be written",
);
const LOST: Event = Event::loss(
    "dbatcher_lost_rows",
    "not stored, and lost because error_log is off",
);

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The rows of a batch that one exporter lacks.
pub(super) struct Unstored {
    /// `None` if it may be any of them.
    pub exporter: Option<String>,
    /// The number of each row, in order, with the reason.
    pub records: Vec<(usize, Arc<str>)>,
    /// They are in the exporter's dead letters.
    pub kept: bool,
}

pub(super) struct ErrorLog {
    config: ErrorLogConfig,
    counters: Counters,
    stop: CancellationToken,
    /// Batches write one at a time, so that an outage does not take a thread and a copy of the rows
    /// for each.
    turn: Mutex<()>,
}

impl ErrorLog {
    pub fn new(config: ErrorLogConfig, context: &Context) -> Self {
        Self {
            config,
            counters: context.counters.clone(),
            stop: context.stop.clone(),
            turn: Mutex::default(),
        }
    }

    pub fn check(config: &ErrorLogConfig) -> Result<(), StartError> {
        let Some(path) = config.path() else {
            return Ok(());
        };
        Ok(log_file::check(path).map_err(|error| {
            format!(
                "cannot write the error log {}: {error}; set error_log.path to another place",
                path.display()
            )
        })?)
    }

    /// Returns when the rows are synced to the log or, if the collector stops first, printed. Until
    /// then their memory stays reserved, so a log that cannot be written ends in refused requests
    /// and not in lost rows.
    pub async fn keep(&self, payload: Payload, unstored: Vec<Unstored>) {
        let rows = unstored.iter().map(|unstored| unstored.records.len()).sum();
        let Some(path) = self.config.path() else {
            return self.counters.add_of(&LOST, Signal::Rows, rows);
        };
        let failed = Arc::new(FailedRows {
            payload,
            unstored,
            pretty: self.config.pretty_print,
        });
        let _turn = self.turn.lock().await;
        let mut reported = false;
        loop {
            let last_try = self.stop.is_cancelled();
            let failed = failed.clone();
            let owned_path = path.to_owned();
            let appending =
                spawn_blocking(move || log_file::append(&owned_path, |out| failed.write(out)));
            let Err(error) = appending.await.unwrap_or_else(|panic| Err(panic.into())) else {
                self.counters.name(&LOGGED, &path.display().to_string());
                return self.counters.add_of(&LOGGED, Signal::Rows, rows);
            };
            if !std::mem::replace(&mut reported, true) {
                let next = if last_try {
                    "its entries follow"
                } else {
                    "holding the rows and trying again"
                };
                tracing::error!(
                    "cannot write the error log {}: {error}; {next}",
                    path.display()
                );
            }
            if last_try {
                break;
            }
            self.stop
                .run_until_cancelled(tokio::time::sleep(RETRY_INTERVAL))
                .await;
        }
        // There is no place left to try, and the summary reports these rows either way.
        let _ = failed.write(&mut io::stderr().lock());
        self.counters.add_of(&PRINTED, Signal::Rows, rows);
    }
}

struct FailedRows {
    payload: Payload,
    unstored: Vec<Unstored>,
    pretty: bool,
}

impl FailedRows {
    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Data::Rows(rows) = self.payload.data() else {
            return Err(io::Error::other("these are not rows"));
        };
        let now = Timestamp::now();
        let mut text = Vec::new();
        for Unstored {
            exporter, records, ..
        } in &self.unstored
        {
            for entry in Entry::of(exporter.as_deref(), rows, records) {
                text.clear();
                entry.write(now, self.pretty, &mut text);
                out.write_all(&text)?;
            }
        }
        Ok(())
    }
}
