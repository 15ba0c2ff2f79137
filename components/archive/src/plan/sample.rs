//! Estimating records and time from a few objects.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_codec::MOST_WHOLE_BYTES;
use freshet_model::{Budget, Form};
use futures::future::join_all;

use super::amount::Amount;
use super::report::ReplayPlan;
use crate::allowance::Skew;
use crate::halt::Halt;
use crate::listing::Listed;
use crate::opened::Archive;
use crate::pieces::{Capacity, Choice, Cutter};
use crate::progress::ObjectProgress;
use crate::segments::Segments;
use crate::store::{Download, StoreError};

const OBJECTS_PER_SIGNAL: usize = 32;
/// A signal's first object is read whatever its size.
const BYTES_PER_SIGNAL: u64 = 16 << 20;
/// About what a replay downloads at once with the default memory budget.
const BYTES_AT_ONCE: u64 = 16 << 20;
const MOST_FAULTS_SHOWN: usize = 3;

/// Objects drawn evenly from a listing of unknown length: those whose keys have the lowest hashes.
#[derive(Default)]
pub(super) struct Sample(BTreeMap<crate::progress::ObjectId, Listed>);

/// What a replay would make of one object.
#[derive(Default)]
struct Contents {
    /// The records to send.
    records: usize,
    leaves_some_out: bool,
    skew: Skew,
}

impl Sample {
    pub fn offer(&mut self, listed: Listed) {
        self.0
            .insert(crate::progress::object_id(&listed.object), listed);
        if self.0.len() > OBJECTS_PER_SIGNAL {
            self.0.pop_last();
        }
    }

    fn within_budget(self) -> Vec<Listed> {
        let mut bytes = 0;
        let fits = |listed: &Listed| {
            let is_first = bytes == 0;
            bytes += listed.object.size;
            is_first || bytes <= BYTES_PER_SIGNAL
        };
        self.0.into_values().take_while(fits).collect()
    }
}

/// Reads the `samples`, and fills in the estimates of `plan`.
pub(super) async fn estimate(
    archive: Arc<Archive>,
    samples: BTreeMap<&'static str, Sample>,
    plan: &mut ReplayPlan,
) {
    let selection = &archive.selection;
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get) as f64;
    let mut downloading = 0.0;
    let mut decoding = 0.0;
    let mut faults = Vec::new();
    let mut is_narrowed = selection.is_narrowed();
    let mut skew = Skew::default();
    for (name, sample) in samples {
        let Some(share) = plan.signals.get_mut(name) else {
            continue;
        };
        let mut objects = sample.within_budget();
        objects.retain(|listed| listed.object.size <= selection.limits.max_expanded_bytes as u64);
        let started = Instant::now();
        let downloads = join_all(objects.iter().map(|listed| download(&archive, listed))).await;
        let round = started.elapsed().as_secs_f64();

        let mut read = Amount::default();
        let mut records = 0;
        let mut work = Duration::ZERO;
        for (listed, bytes) in objects.iter().zip(downloads) {
            let object = &listed.object;
            let started = Instant::now();
            match async {
                examine(
                    archive.clone(),
                    listed,
                    bytes.map_err(|error| error.to_string())?,
                )
                .await
            }
            .await
            {
                Ok(contents) => {
                    records += contents.records;
                    work += started.elapsed();
                    is_narrowed |= contents.leaves_some_out;
                    skew = skew.max(contents.skew);
                    read += Amount::one(object.size);
                }
                Err(cause) => faults.push(format!(
                    "cannot read {}: {cause}",
                    object.key.escape_debug()
                )),
            }
        }
        if read.objects > 0 {
            let Amount { objects, bytes } = share.to_read;
            let scale = bytes as f64 / read.bytes.max(1) as f64;
            share.estimated_records = Some((records as f64 * scale).round() as u64);
            decoding += work.as_secs_f64() * scale / cores;
            // A replay keeps so many requests, or else so many bytes, under way, and each such
            // round takes as long as ours.
            let rounds = objects as f64 / selection.concurrency as f64;
            downloading += round * rounds.max(bytes as f64 / read.bytes.max(BYTES_AT_ONCE) as f64);
            plan.estimate.sampled += read;
        }
    }
    if !faults.is_empty() {
        plan.notes.push(format!(
            "the sample had {} that a replay would not deliver",
            crate::words::objects(faults.len() as u64)
        ));
        plan.notes
            .extend(faults.into_iter().take(MOST_FAULTS_SHOWN));
    }
    if selection.by_record_time.is_some() && !selection.allowance.first.covers(skew) {
        plan.notes.push(format!(
            "the range may have records in more objects than these: {}",
            skew.advice()
        ));
    }
    if is_narrowed && (1..plan.to_read.objects).contains(&plan.estimate.sampled.objects) {
        plan.notes.push(
            "the chosen records may lie in few objects, so the estimate can be several times off"
                .into(),
        );
    }
    if plan.estimate.sampled.objects > 0 || plan.to_read.objects == 0 {
        let all: u64 = plan
            .signals
            .values()
            .filter_map(|share| share.estimated_records)
            .sum();
        let records = selection.limit.map_or(all, |limit| all.min(limit as u64));
        let reading = downloading.max(decoding)
            * if all == 0 {
                1.0
            } else {
                records as f64 / all as f64
            };
        plan.estimate.records = Some(records);
        plan.estimate.seconds = Some(
            reading.max(
                selection
                    .rate
                    .map_or(0.0, |rate| records as f64 / rate as f64),
            ),
        );
    }
}

/// `None` for an object that is too large to be held whole.
async fn download(archive: &Archive, listed: &Listed) -> Result<Option<Vec<u8>>, StoreError> {
    if listed.object.size > MOST_WHOLE_BYTES as u64 {
        return Ok(None);
    }
    let download = Download::whole(listed.object.size);
    archive.store.get(&listed.object, &download).await?;
    Ok(Some(download.into_bytes()))
}

async fn examine(
    archive: Arc<Archive>,
    listed: &Listed,
    bytes: Option<Vec<u8>>,
) -> Result<Contents, Halt> {
    let selection = &archive.selection;
    let key = &listed.object.key;
    let forms = archive
        .signals
        .iter()
        .map(|signal| (*signal, Form::Encoded));
    let choice = Choice::Unfinished {
        capacity: Capacity::UNLIMITED,
        partition: listed.period,
        stamp: listed.stamp(selection),
    };
    let mut cutter = Cutter::new(
        selection,
        key,
        Arc::new(forms.collect()),
        choice,
        ObjectProgress::default(),
    );
    let mut contents = Contents::default();
    let mut segments = Segments::start(&archive.store, &listed.object, bytes, archive.reader(key));
    while let Some(segment) = segments.next().await {
        let cutting = tokio::task::spawn_blocking(move || {
            let mut found = segment.decode(cutter.form());
            let unreadable = found.unreadable.take();
            (
                cutter.cut(found, Budget::new(0).overdraw(0)),
                unreadable,
                cutter,
            )
        });
        let (pieces, unreadable, returned) = cutting.await.map_err(|error| error.to_string())?;
        cutter = returned;
        unreadable.map_or(Ok(()), |error| Err(error.to_string()))?;
        for piece in pieces? {
            contents.records += piece.records;
            contents.leaves_some_out |= piece.records < piece.range.len();
        }
    }
    let flaws = segments.finish().await.map_err(|error| error.to_string())?;
    flaws
        .unreadable
        .map_or(Ok(()), |error| Err(error.to_string()))?;
    contents.skew = cutter.progress.skew(&archive.signals);
    Ok(contents)
}
