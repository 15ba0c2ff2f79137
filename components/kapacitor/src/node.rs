//! A started UDF: its handler, and the points that wait for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use arrow_array::RecordBatch;
use freshet_runtime::{Counters, Section, Status};
use freshet_window::{Flush, HandlerError, RecordBatchHandler};
use prost::Message;

use crate::Udf;
use crate::frame::MAX_FRAME;
use crate::held::Held;
use crate::held::PASSED_OVER;
use crate::messages::{Begin, End, Init};
use crate::output::Output;
use crate::udf::Base;

/// A stream's points are handed over without waiting for the timer once they take so much.
const EARLY_FLUSH: u64 = 1 << 20;
/// A larger batch is passed over whole, because a result from a part of it would be wrong.
const MAX_BATCH: u64 = 256 << 20;
const SNAPSHOT_VERSION: &[u8] = b"freshet udf 1\n";
/// Leaves room for the `RestoreRequest` around it.
const MAX_SNAPSHOT: usize = MAX_FRAME - 16;

const UNFINISHED_BATCH: &str = "points of a batch that never ended";
const OVERSIZED_BATCH: &str = "points of a batch over 256 MiB";

pub struct Node {
    base: Base,
    provides_batches: bool,
    /// The UDF's name and the properties. State is only good for the settings that made it.
    identity: Vec<u8>,
    handler: Box<dyn RecordBatchHandler>,
    held: Held,
    /// The open batch has outgrown its limit.
    oversized: bool,
    interval: Duration,
    pub next_tick: Option<Instant>,
    /// The UDF, its task and its node, for the log.
    place: String,
    counters: Counters,
}

#[derive(Message)]
struct Saved {
    #[prost(bytes = "vec", tag = "1")]
    identity: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    handler: Vec<u8>,
    #[prost(message, required, tag = "3")]
    held: Held,
}

/// Runs a UDF's own code, whose panic must not end the task.
fn guarded<T>(work: impl FnOnce() -> Result<T, HandlerError>) -> Result<T, HandlerError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(HandlerError::new(format!(
            "the UDF panicked: {}",
            text.unwrap_or("no message")
        )))
    })
}

impl Node {
    pub fn start(
        udf: &Udf,
        Init {
            options,
            task,
            node,
        }: Init,
    ) -> Result<Self, HandlerError> {
        let identity = Init {
            options: options.clone(),
            task: String::new(),
            node: udf.name().into(),
        };
        let (handler, interval) = guarded(|| udf.start(options))?;
        let place = format!("{} (task {task:?}, node {node:?})", udf.name());
        Ok(Self {
            base: udf.base,
            provides_batches: udf.provides_batches,
            identity: identity.encode_to_vec(),
            handler,
            held: Held::default(),
            oversized: false,
            interval,
            next_tick: Instant::now().checked_add(interval),
            counters: Counters::new(&Status::default(), "udf", &place),
            place,
        })
    }

    pub fn point(&mut self, request: &[u8], output: &mut Output) {
        if self.oversized {
            return self.counters.add(&PASSED_OVER.because(OVERSIZED_BATCH), 1);
        }
        if self.base == Base::Batch && self.held.begin.is_none() {
            return self
                .counters
                .add(&PASSED_OVER.because("points outside a batch"), 1);
        }
        self.held.push(request);
        match self.base {
            Base::Batch if self.held.size > MAX_BATCH => {
                self.discard(OVERSIZED_BATCH);
                self.oversized = true;
            }
            Base::Stream | Base::Timer if self.held.size >= EARLY_FLUSH => self.hand_over(output),
            _ => {}
        }
    }

    pub fn begin(&mut self, begin: Begin) {
        if self.base != Base::Batch {
            return self.pass_over("`begin` messages in a stream");
        }
        self.discard(UNFINISHED_BATCH);
        self.oversized = false;
        self.held.begin = Some(begin);
    }

    pub fn end(&mut self, end: End, output: &mut Output) {
        match &mut self.held.begin {
            Some(begin) => {
                if begin.name.is_empty() {
                    begin.name = end.name;
                }
                self.hand_over(output);
            }
            None if self.oversized => self.oversized = false,
            None => self.pass_over("`end` messages outside a batch"),
        }
    }

    pub fn pass_over(&mut self, reason: &'static str) {
        self.counters.add(&PASSED_OVER.because(reason), 1);
    }

    /// All that one read brought has been taken in.
    pub fn caught_up(&mut self, output: &mut Output) {
        if self.base == Base::Stream {
            self.hand_over(output);
        }
    }

    /// The handler hears of one interval however long it took: time spent on a backlog must not
    /// make groups idle.
    pub fn tick(&mut self, output: &mut Output) {
        self.flush(Flush::Tick(self.interval), output);
        self.next_tick = Instant::now().checked_add(self.interval);
    }

    pub fn close(mut self, output: &mut Output) {
        self.flush(Flush::EndOfInput, output);
        self.discard(UNFINISHED_BATCH);
        let mut totals = Section::new(&self.place, "in all");
        self.counters.add_to(&mut totals);
        if !totals.details.is_empty() {
            tracing::warn!("{}, {}", totals.headline, totals.details.join(", "));
        }
    }

    fn flush(&mut self, reason: Flush, output: &mut Output) {
        if self.base != Base::Batch {
            self.hand_over(output);
        }
        match guarded(|| self.handler.flush(reason)) {
            Ok(batches) => self.emit(&batches, output),
            Err(cause) => {
                self.counters
                    .add_with(&PASSED_OVER.because("flushes that failed"), 1, cause)
            }
        }
        for (reason, total) in guarded(|| Ok(self.handler.passed_over())).unwrap_or_default() {
            self.counters.raise_to(&PASSED_OVER.because(reason), total);
        }
    }

    fn discard(&mut self, reason: &'static str) {
        self.counters.add(
            &PASSED_OVER.because(reason),
            std::mem::take(&mut self.held).count(),
        );
    }

    fn hand_over(&mut self, output: &mut Output) {
        let held = std::mem::take(&mut self.held);
        if held.size == 0 {
            return;
        }
        let handled = guarded(|| match held.to_batches(&self.counters)? {
            none if none.is_empty() => Ok(none),
            batches => self.handler.handle(batches),
        });
        match handled {
            Ok(batches) => self.emit(&batches, output),
            Err(cause) => self.counters.add_with(
                &PASSED_OVER.because("points that the handler failed on"),
                held.count(),
                cause,
            ),
        }
    }

    fn emit(&mut self, batches: &[RecordBatch], output: &mut Output) {
        let write = if self.provides_batches {
            Output::batches
        } else {
            Output::stream
        };
        for batch in batches {
            if let Err(cause) = write(output, batch) {
                self.counters.add_with(
                    &PASSED_OVER.because("results that are not points"),
                    batch.num_rows(),
                    cause,
                );
            }
        }
    }

    /// Empty if none can be had, which a restore takes as a clean start.
    pub fn snapshot(&self) -> Vec<u8> {
        let saved = guarded(|| {
            let handler = self.handler.snapshot()?;
            let saved = Saved {
                identity: self.identity.clone(),
                handler,
                held: self.held.clone(),
            };
            let bytes = [SNAPSHOT_VERSION, &saved.encode_to_vec()].concat();
            if bytes.len() > MAX_SNAPSHOT {
                return Err(HandlerError::new(format!(
                    "its {} bytes are over the limit of 64 MiB",
                    bytes.len()
                )));
            }
            Ok(bytes)
        });
        saved.unwrap_or_else(|cause| {
            tracing::warn!("{}: no snapshot was taken: {cause}", self.place);
            Vec::new()
        })
    }

    pub fn restore(&mut self, snapshot: &[u8]) {
        if let Err(cause) = guarded(|| self.load(snapshot)) {
            tracing::warn!(
                "{}: starting clean, without the snapshot: {cause}",
                self.place
            );
        }
    }

    fn load(&mut self, snapshot: &[u8]) -> Result<(), HandlerError> {
        let unknown = if snapshot.is_empty() {
            "it is empty"
        } else {
            "another program or version wrote it"
        };
        let bytes = snapshot
            .strip_prefix(SNAPSHOT_VERSION)
            .ok_or_else(|| HandlerError::new(unknown))?;
        let saved = Saved::decode(bytes).map_err(|_| HandlerError::new("it is damaged"))?;
        if saved.identity != self.identity {
            return Err(HandlerError::new(
                "it is from another UDF, or the node's properties have changed",
            ));
        }
        self.handler.restore(&saved.handler)?;
        self.held = saved.held;
        self.oversized = false;
        Ok(())
    }
}
