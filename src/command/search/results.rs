//! Taking a search's matches as they come: printing them in order, or gathering them.

use std::io::{self, Write, stdout};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::counts::{Counts, Histogram};
use super::hit::{Hit, Shape};
use super::paint::Paint;
use super::waterfall;
use crate::Failure;
use crate::progress::SCREEN;

/// Lines are put in order among those that are found within this time.
const WINDOW: Duration = Duration::from_secs(1);
/// Or sooner, once they take so many bytes. A waterfall that would take more is shown in parts.
const MOST_HELD_BYTES: usize = 32 << 20;

pub enum Arrival {
    Hits(Vec<Hit>),
    End,
}

pub struct Results {
    gathered: Gathered,
    matches: u64,
    is_json: bool,
    paint: Paint,
}

enum Gathered {
    Lines(Held),
    Waterfall(Held),
    Counts(Counts),
    Histogram(Histogram),
}

#[derive(Default)]
struct Held {
    hits: Vec<Hit>,
    bytes: usize,
}

/// The thread that takes the matches.
pub struct Collecting {
    sender: SyncSender<Arrival>,
    thread: JoinHandle<io::Result<Results>>,
}

impl Collecting {
    pub fn end(self) -> Result<Results, Failure> {
        // If the thread has ended already, it says why.
        let _ = self.sender.send(Arrival::End);
        let outcome = self
            .thread
            .join()
            .map_err(|_| "the results could not be shown")?;
        Ok(outcome.map_err(cannot_write)?)
    }
}

impl Results {
    pub fn new(shape: &Shape, is_json: bool, paint: Paint) -> Self {
        let gathered = match shape {
            Shape::Line | Shape::Json | Shape::Otlp => Gathered::Lines(Held::default()),
            Shape::Waterfall => Gathered::Waterfall(Held::default()),
            Shape::CountBy(_) | Shape::TraceId => Gathered::Counts(Counts::default()),
            Shape::Histogram => Gathered::Histogram(Histogram::default()),
        };
        Self {
            gathered,
            matches: 0,
            is_json,
            paint,
        }
    }

    pub fn collect(mut self) -> (SyncSender<Arrival>, Collecting) {
        let (sender, arrivals) = mpsc::sync_channel(0);
        let thread = std::thread::spawn(move || {
            let mut due = Instant::now() + WINDOW;
            loop {
                match arrivals.recv_timeout(due.saturating_duration_since(Instant::now())) {
                    Ok(Arrival::Hits(hits)) => self.add(hits)?,
                    Err(RecvTimeoutError::Timeout) => {}
                    Ok(Arrival::End) | Err(RecvTimeoutError::Disconnected) => return Ok(self),
                }
                if Instant::now() >= due {
                    if matches!(self.gathered, Gathered::Lines(_)) {
                        self.show()?;
                    }
                    due = Instant::now() + WINDOW;
                }
            }
        });
        (sender.clone(), Collecting { sender, thread })
    }

    fn add(&mut self, hits: Vec<Hit>) -> io::Result<()> {
        self.matches += hits.len() as u64;
        match &mut self.gathered {
            Gathered::Counts(counts) => hits.into_iter().for_each(|hit| counts.add(hit.text)),
            Gathered::Histogram(histogram) => hits.iter().for_each(|hit| histogram.add(hit.time)),
            Gathered::Lines(held) | Gathered::Waterfall(held) => {
                held.bytes += hits.iter().map(Hit::bytes).sum::<usize>();
                held.hits.extend(hits);
                if held.bytes > MOST_HELD_BYTES {
                    return self.show();
                }
            }
        }
        Ok(())
    }

    fn show(&mut self) -> io::Result<()> {
        let in_order = |held: &mut Held| {
            let mut hits = std::mem::take(held).hits;
            hits.sort_by_key(|hit| hit.time);
            hits
        };
        let lines = match &mut self.gathered {
            Gathered::Lines(held) => in_order(held).into_iter().map(|hit| hit.text).collect(),
            Gathered::Waterfall(held) => waterfall::lines(&in_order(held), self.paint),
            Gathered::Counts(counts) => counts.lines(self.is_json),
            Gathered::Histogram(histogram) => histogram.lines(self.is_json, self.paint),
        };
        if lines.is_empty() {
            return Ok(());
        }
        let written = SCREEN.suspend(|| {
            let mut out = io::BufWriter::new(stdout().lock());
            lines.iter().try_for_each(|line| writeln!(out, "{line}"))?;
            out.flush()
        });
        match written {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                crate::signals::exit_without_reader()
            }
            other => other,
        }
    }

    /// Shows what is left, and gives the number of all matches.
    pub fn finish(mut self) -> Result<u64, Failure> {
        self.show().map_err(cannot_write)?;
        Ok(self.matches)
    }

    /// The ids that were counted.
    pub fn into_traces(self) -> Result<Vec<String>, Failure> {
        let Gathered::Counts(counts) = self.gathered else {
            return Ok(Vec::new());
        };
        let mut ids = counts.into_values();
        ids.retain(|id| !id.is_empty());
        if ids.len() > MOST_TRACES {
            return Err(format!(
                "--whole-traces: the matches are of over {MOST_TRACES} traces; ask for fewer"
            )
            .into());
        }
        Ok(ids)
    }
}

/// Their ids become a part of a config.
const MOST_TRACES: usize = 20_000;

fn cannot_write(error: io::Error) -> String {
    format!("cannot write the results: {error}")
}
