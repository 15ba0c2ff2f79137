//! One pass over the range: choosing the objects to read, and grouping their pieces into units.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use freshet_model::Signal;
use jiff::Timestamp;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::dispatch::{Dispatcher, UnitData};
use super::passed::Passed;
use super::reading::{self, Downloader, Read, Reads, Wanted};
use super::tally::Seen;
use super::{Poll, Replayer};
use crate::halt::Halt;
use crate::listing::Listed;
use crate::opened::Disposition;
use crate::pieces::{Capacity, Choice, Piece};
use crate::progress::ObjectProgress;
use crate::progress::{
    Destinations, KeepReasons, Member, ObjectId, Pipelines, ProgressCache, Totals, Unit, object_id,
};
use crate::read_error::ReadError;
use crate::store::Object;

/// Bounds the stored record of a unit of tiny objects.
const MOST_MEMBERS: usize = 5000;
/// Keeps data flowing from a slow archive.
const LONGEST_OPEN: Duration = Duration::from_secs(2);
/// This many objects in a row lost to an outage end the pass, instead of each waiting out its own
/// retries.
const MOST_OUTAGES: usize = 100;

/// The part of the archive that a pass reads.
pub(super) struct Scope {
    pub partitions: Range<Timestamp>,
    /// Those of them that an earlier pass of the same poll has read.
    pub covered: Option<Range<Timestamp>>,
    /// If set, no other keys are read.
    pub only: Option<HashSet<String>>,
    /// What the earlier passes of the poll did not read.
    pub passed: Passed,
}

/// Reads what is new, and also returns what it did not read. The members of the units that are
/// `held` are left alone.
pub(super) async fn pass(
    replay: &Arc<Replayer>,
    dispatcher: &mut Dispatcher,
    held: &[Unit],
    scope: Scope,
) -> Result<(Poll, Passed), Halt> {
    // Room for one open unit of each signal, and three shares for downloads, decoding and encoding.
    let weight = replay.context.budget.limit() / (3 + replay.archive.signals.len());
    let capacity = Capacity {
        records: replay.archive.selection.unit_records,
        weight,
    };
    let (downloader, reads) = reading::start(replay);
    let held = held
        .iter()
        .flat_map(|unit| &unit.members)
        .map(|member| object_id(&member.object))
        .collect();
    let choosing = AbortOnDropHandle::new(tokio::spawn(choose(
        replay.clone(),
        downloader,
        capacity,
        held,
        scope,
    )));

    let mut grouper = Grouper {
        replay,
        dispatcher,
        capacity,
        open: BTreeMap::new(),
        current: None,
    };
    let cut_short = grouper.group(reads).await?;
    for (_, unit) in std::mem::take(&mut grouper.open) {
        grouper.seal(unit).await?;
    }
    match cut_short {
        Some(poll) => Ok((poll, Passed::default())),
        None => choosing.await.map_err(|error| error.to_string())?,
    }
}

/// Where each signal is stored now. Progress that an empty destination disproves is noted as such.
pub(super) async fn destinations(replay: &Replayer) -> Result<Destinations, Halt> {
    let control = replay.context.replay_control();
    let journal = &replay.archive.journal;
    let mut destinations = Destinations::new();
    for &signal in &replay.archive.signals {
        let Ok(id) = control.destination(signal).await else {
            continue;
        };
        let is_audited = replay.comparing.is_decisive(signal);
        if !is_audited && control.was_empty(signal) && !journal.is_held_back(signal).await? {
            journal.note_emptied(signal, id).await?;
        }
        destinations.insert(signal, id);
    }
    Ok(destinations)
}

async fn choose(
    replay: Arc<Replayer>,
    downloader: Downloader,
    capacity: Capacity,
    held: HashSet<ObjectId>,
    Scope {
        partitions,
        covered,
        only,
        mut passed,
    }: Scope,
) -> Result<(Poll, Passed), Halt> {
    let archive = &replay.archive;
    let selection = &replay.archive.selection;
    archive.consult_index(&partitions).await;
    let mut listing = archive.list(partitions);
    let mut progress_cache = ProgressCache::new(destinations(&replay).await?);
    let mut poll = Poll::Empty;
    loop {
        replay.tally().meters.show(&passed);
        let listed = match listing.next().await {
            Ok(Some(listed)) => listed,
            Ok(None) => break,
            Err(error) => {
                poll = Poll::Failed(archive.cannot_list(&error));
                break;
            }
        };
        if covered
            .as_ref()
            .is_some_and(|covered| listed.period.may_hold(covered))
            || only
                .as_ref()
                .is_some_and(|keys| !keys.contains(&listed.object.key))
        {
            continue;
        }
        replay.tally().matched = true;
        let disposition = archive.passes_over(&listed.object.key);
        passed.listed += u64::from(disposition != Some(Disposition::OtherShard));
        passed.other_signals += u64::from(disposition == Some(Disposition::OtherSignal));
        if disposition.is_some() {
            continue;
        }
        if !held.is_empty() && held.contains(&object_id(&listed.object)) {
            passed.held += 1;
            continue;
        }
        let progress = progress_cache
            .take(&archive.journal, &listed)
            .await
            .map_err(|error| error.0)?;
        match progress {
            Some(_) => replay.tally().has_met_progress = true,
            None => replay.tally().add_unknown(&listed.object),
        }
        let stamp = listed.stamp(selection);
        let Listed {
            object,
            period: partition,
        } = listed;
        let verdict = archive.index.verdict(&object);
        match progress {
            Some(progress)
                if progress.is_finished_for(&archive.signals, &selection.times_in(&partition)) =>
            {
                replay.tally().add_skew(progress.skew(&archive.signals));
                passed.add_finished(&replay, &object, &progress);
                if selection.delete_on_read
                    && progress.reason_to_keep(selection.delete_filtered).is_none()
                {
                    replay.delete(object).await;
                }
            }
            _ if let Some(verdict) = verdict.filter(|verdict| verdict.is_ruled_out) => {
                replay.tally().add_skew(verdict.skew);
                passed.ruled_out += 1;
            }
            progress => {
                let seen = replay.tally().seen(&object);
                if seen == Seen::Never {
                    poll = Poll::FoundNew;
                    let is_sent_whole =
                        progress.is_none() && replay.comparing.each().next().is_none();
                    if is_sent_whole && progress_cache.knows_key(&object.key) {
                        replay.tally().add_changed(&object);
                    }
                }
                if seen != Seen::Hopeless {
                    let choice = Choice::Unfinished {
                        capacity,
                        partition,
                        stamp,
                    };
                    downloader
                        .push(Wanted::new(object, progress.unwrap_or_default(), choice))
                        .await;
                }
            }
        }
    }
    replay.tally().add_pass(passed.clone());
    replay.tally().strays = listing.into_strays();
    Ok((poll, passed))
}

struct Grouper<'a> {
    replay: &'a Replayer,
    dispatcher: &'a mut Dispatcher,
    capacity: Capacity,
    open: BTreeMap<Signal, OpenUnit>,
    /// What is finished of the object whose parts are coming.
    current: Option<Arc<Mutex<ObjectProgress>>>,
}

struct OpenUnit {
    members: Vec<Member>,
    unit_data: UnitData,
    records: usize,
    weight: usize,
    partition_second: i64,
    due: Instant,
}

impl Grouper<'_> {
    /// Takes every read, unless an outage or the limit ends the pass: then it says which.
    async fn group(&mut self, mut reads: Reads) -> Result<Option<Poll>, Halt> {
        let mut outages = 0;
        loop {
            let oldest = self
                .open
                .iter()
                .map(|(signal, unit)| (unit.due, *signal))
                .min();
            let read = match oldest {
                None => reads.next().await?,
                Some((due, signal)) => match tokio::time::timeout_at(due, reads.next()).await {
                    Ok(read) => read?,
                    Err(_) => {
                        self.seal_open(signal).await?;
                        continue;
                    }
                },
            };
            let Some(mut read) = read else {
                return Ok(None);
            };
            if read.is_ruled_out {
                self.replay
                    .tally()
                    .add_ruled_out(&read.object, read.progress.skew(&Signal::OTLP));
                continue;
            }
            let end = read.end.take();
            match &end {
                Some(Ok(())) => self.note_end(&mut read),
                Some(Err(error)) => self.replay.tally().add_unread(&read.object, error),
                None => {}
            }
            let object = read.object.clone();
            self.add_pieces(read).await?;
            self.current.take_if(|_| end.is_some());
            if self.replay.tally().allowed == Some(0) {
                if end.is_none() {
                    self.replay.tally().add_read(&object);
                }
                return Ok(Some(Poll::LimitReached));
            }
            match end {
                Some(Ok(())) => outages = 0,
                Some(Err(ReadError::Store(error))) if error.is_outage() => {
                    outages += 1;
                    if outages == MOST_OUTAGES {
                        let cause =
                            format!("{outages} objects in a row could not be downloaded: {error}");
                        return Ok(Some(Poll::Failed(cause)));
                    }
                }
                _ => {}
            }
        }
    }

    /// Counts an object that has been read to its end, and sees to it that it has a last piece.
    fn note_end(
        &self,
        Read {
            object,
            progress,
            pieces,
            ..
        }: &mut Read,
    ) {
        let signals = &self.replay.archive.signals;
        let mut tally = self.replay.tally();
        tally.add_read(object);
        tally.add_contents(progress, signals);
        tally.add_unparsed(object, progress.unparsed);
        tally.add_untimed(object, progress.untimed);
        if let Some(damage) = &progress.damage {
            tracing::warn!("{}: {damage}", object.key);
            if progress.keep_reasons_of_damage().has(KeepReasons::REJECTED) {
                tally.add_rejected(object, &damage.to_string());
            }
        }
        if progress.totals == Totals::default() && !progress.is_thinned {
            tracing::warn!("{} holds no records", object.key.escape_debug());
        }
        // Even with nothing to send it joins a unit, so that its totals are remembered.
        if let Some(signal) = signals.first().filter(|_| pieces.is_empty()) {
            pieces.push(Piece::empty(
                *signal,
                self.replay.context.budget.overdraw(0),
            ));
        }
    }

    async fn add_pieces(&mut self, mut read: Read) -> Result<(), Halt> {
        let range = &self.replay.archive.selection.range;
        let partition_second = read
            .partition
            .start
            .as_second()
            .min(range.end.as_second() - 1)
            .max(range.start.as_second());
        let progress = &read.progress;
        self.replay
            .tally()
            .add_skew(progress.skew(&self.replay.archive.signals));
        let shared_progress = self
            .current
            .get_or_insert_with(|| Arc::new(Mutex::new(progress.clone())))
            .clone();
        for piece in std::mem::take(&mut read.pieces) {
            let Some(piece) = self.replay.tally().admit(piece) else {
                break;
            };
            let signal = piece.content.signal();
            let overflows = |unit: &OpenUnit| {
                unit.records + piece.records > self.capacity.records
                    || unit.weight.saturating_add(piece.weight) > self.capacity.weight
            };
            if self.open.get(&signal).is_some_and(overflows) {
                self.seal_open(signal).await?;
            }
            let unit = self.open.entry(signal).or_insert_with(|| OpenUnit {
                members: Vec::new(),
                unit_data: UnitData::new(signal, &self.replay.context.budget),
                records: 0,
                weight: 0,
                partition_second,
                due: Instant::now() + LONGEST_OPEN,
            });
            unit.records += piece.records;
            unit.weight = unit.weight.saturating_add(piece.weight);
            unit.members.push(Member {
                object: read.object.clone(),
                range: piece.range.clone(),
                totals: progress.totals,
                times: piece.times.clone(),
                left_out: piece.range.len() - piece.records,
                stamp: piece.stamp,
                skew: progress.skew(&[signal]),
                keep_reasons: progress.keep_reasons_of_damage(),
                streamed_bytes: read.streamed_bytes.as_mut().map(std::mem::take),
            });
            unit.unit_data.progress_cache.push(shared_progress.clone());
            unit.unit_data.load(piece);
            if unit.records >= self.capacity.records || unit.members.len() >= MOST_MEMBERS {
                self.seal_open(signal).await?;
            }
        }
        Ok(())
    }

    async fn seal_open(&mut self, signal: Signal) -> Result<(), Halt> {
        match self.open.remove(&signal) {
            Some(unit) => self.seal(unit).await,
            None => Ok(()),
        }
    }

    async fn seal(
        &mut self,
        OpenUnit {
            members,
            unit_data,
            partition_second,
            ..
        }: OpenUnit,
    ) -> Result<(), Halt> {
        let journal = &self.replay.archive.journal;
        let signal = unit_data.content.signal();
        let pipelines = Pipelines::of(self.replay.context.replay_control(), signal);
        let unit = journal
            .seal(signal, pipelines, partition_second, members)
            .await
            .map_err(|error| error.0)?;
        let mut origin = journal.origin(&unit);
        origin.is_reread = self.replay.comparing.is_reread(&unit);
        self.dispatcher.send(origin, unit, unit_data).await;
        Ok(())
    }
}

impl Passed {
    pub fn add_finished(&mut self, replay: &Replayer, object: &Object, progress: &ObjectProgress) {
        if progress.last_unit >= replay.archive.journal.first_unit {
            return;
        }
        let resumed = replay
            .archive
            .journal
            .inherited
            .contains(&progress.last_unit);
        self.done += u64::from(!resumed);
        self.resumed += u64::from(resumed && !progress.keep_reasons.has(KeepReasons::REJECTED));
        // A destination may be empty because the pipelines dropped everything.
        self.done_elsewhere += u64::from(
            progress.keep_reasons.has(KeepReasons::ELSEWHERE)
                && !progress.keep_reasons.has(KeepReasons::FILTERED),
        );
        if let Some(reason) = progress
            .reason_to_keep(replay.archive.selection.delete_filtered)
            .filter(|_| replay.archive.selection.delete_on_read)
        {
            self.kept.add(reason);
        }
        if progress.keep_reasons.has(KeepReasons::REJECTED) {
            replay
                .tally()
                .add_rejected(object, "records were rejected in an earlier run");
        }
    }
}
