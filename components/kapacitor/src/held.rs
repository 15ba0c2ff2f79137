//! Points that have come and are not yet handed to the handler. They stay as they came, which is
//! also how a snapshot stores them.

use arrow_array::RecordBatch;
use freshet_runtime::{Counters, Event};
use freshet_window::points::{BatchBuilder, PackedPoint};
use freshet_window::{Group, HandlerError};
use prost::Message;

use crate::frame::{self, payloads};
use crate::messages::Begin;
use crate::point::Point;

pub const PASSED_OVER: Event = Event::warning("udf_points_passed_over", "passed over");
/// What a row costs in memory beyond its own bytes.
const ROW_COST: usize = 64;
const UNREADABLE: &str = "points that cannot be read";

#[derive(Clone, PartialEq, Message)]
pub struct Held {
    #[prost(bytes = "vec", tag = "1")]
    frames: Vec<u8>,
    /// The batch that is open.
    #[prost(message, optional, tag = "2")]
    pub begin: Option<Begin>,
    /// About what the points will take as rows.
    #[prost(uint64, tag = "3")]
    pub size: u64,
}

impl Held {
    pub fn push(&mut self, request: &[u8]) {
        frame::put(&mut self.frames, request);
        let repeated = self.begin.as_ref().map_or(0, Message::encoded_len);
        self.size = self
            .size
            .saturating_add((request.len() + repeated + ROW_COST) as u64);
    }

    pub fn count(&self) -> usize {
        payloads(&self.frames).count()
    }

    pub fn to_batches(&self, counters: &Counters) -> Result<Vec<RecordBatch>, HandlerError> {
        let Some(begin) = &self.begin else {
            let mut builder = BatchBuilder::new();
            let mut group = Vec::new();
            self.each(counters, |point| {
                let head = point.stream_head(&mut group);
                builder.push(
                    head,
                    point.tags.iter().copied(),
                    point.fields.iter().copied(),
                );
            });
            return builder.finish();
        };
        let mut rows = Vec::new();
        let mut group = Vec::new();
        let tags = begin
            .tags
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        Group::encode_parts(
            &mut group,
            begin.by_name.then_some(&begin.name),
            tags.clone(),
        );
        self.each(counters, |point| {
            // Of a key that comes twice the first counts, so the batch's tags only fill in.
            let tags = point
                .tags
                .iter()
                .copied()
                .chain(tags.clone().filter(|tag| !tag.1.is_empty()));
            rows.push(PackedPoint::new(
                point.batch_head(&begin.name, &group),
                tags,
                point.fields.iter().copied(),
            ));
        });
        if rows.is_empty() {
            Ok(Vec::new())
        } else {
            Ok(vec![BatchBuilder::whole(&rows)?])
        }
    }

    fn each<'a>(&'a self, counters: &Counters, mut visit: impl FnMut(&mut Point<'a>)) {
        let mut point = Point::default();
        for request in payloads(&self.frames) {
            match point.read(request) {
                Some(()) => visit(&mut point),
                None => counters.add(&PASSED_OVER.because(UNREADABLE), 1),
            }
        }
    }
}
