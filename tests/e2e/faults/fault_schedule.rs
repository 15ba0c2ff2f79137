//! Which mishaps befall which requests, and how often.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;

use crate::support::mysql_tap::Break;
use crate::support::tap::{Mishap, Request};

const S3_REFUSALS: [Mishap; 3] = [
    Mishap::Refuse(503, "<Error><Code>SlowDown</Code></Error>"),
    Mishap::Refuse(500, "<Error><Code>InternalError</Code></Error>"),
    Mishap::Refuse(502, ""),
];
const CLICKHOUSE_REFUSALS: [Mishap; 3] = [
    Mishap::Refuse(
        500,
        "Code: 252. DB::Exception: Too many parts. (TOO_MANY_PARTS)",
    ),
    Mishap::Refuse(429, ""),
    Mishap::Refuse(503, ""),
];
const BREAKS: [Mishap; 5] = [
    Mishap::Reset,
    Mishap::CutRequest,
    Mishap::LoseAnswer,
    Mishap::LoseAnswer,
    Mishap::EndEarly,
];
/// A stall costs a whole timeout, so only one mishap in this many is one.
const STALL_ODDS: u8 = 25;

/// A count that a tap's threads add to.
#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicU64>);

impl Counter {
    pub fn add(&self, happened: bool) {
        self.0.fetch_add(happened.into(), Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Seeded bad luck on one side of the collector.
pub struct FaultSchedule {
    rng: Rng,
    mishaps: Counter,
}

impl FaultSchedule {
    pub fn new(rng: Rng, mishaps: Counter) -> Self {
        Self { rng, mishaps }
    }

    pub fn at_s3(&mut self) -> Option<Mishap> {
        self.draw(0.12, &S3_REFUSALS)
    }

    pub fn at_clickhouse(&mut self, request: &Request) -> Option<Mishap> {
        let reads_back = [request.head.as_bytes(), &request.body]
            .iter()
            .any(|text| String::from_utf8_lossy(text).contains("formatRow"));
        // The thirty queries of a start must all pass in one go.
        self.draw(
            if request.is_insert() || reads_back {
                0.25
            } else {
                0.003
            },
            &CLICKHOUSE_REFUSALS,
        )
    }

    pub fn at_mysql(&mut self, is_write: bool) -> Option<Break> {
        // A transaction has three writes, and a start has some sixty other statements.
        Some(match self.draw(if is_write { 0.1 } else { 0.003 }, &[])? {
            Mishap::Refuse(..) | Mishap::Reset => Break::HangUp,
            Mishap::CutRequest => Break::CutRequest,
            Mishap::LoseAnswer | Mishap::EndEarly => Break::LoseAnswer,
            Mishap::Stall => Break::Stall,
        })
    }

    fn draw(&mut self, chance: f64, refusals: &[Mishap]) -> Option<Mishap> {
        if self.rng.f64() >= chance {
            return None;
        }
        self.mishaps.add(true);
        match self.rng.u8(..STALL_ODDS) {
            0 => Some(Mishap::Stall),
            _ => self.rng.choice([refusals, &BREAKS].concat()),
        }
    }
}
