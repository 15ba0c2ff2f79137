//! Checking the progress of earlier runs against the tables, and forgetting what they do not bear
//! out.
//!
//! A minute is sound if it holds exactly the rows that finished units are credited with. The units
//! that touch any other are read again. Their rows then stand uncredited in further minutes, so the
//! doubt spreads until it meets a gap.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use freshet_model::{RowCount, Signal, TableMinute, minute_of};
use freshet_runtime::Comparers;
use jiff::Timestamp;

use super::Replayer;
use crate::halt::Halt;
use crate::opened::Archive;
use crate::progress::{Credited, ObjectId, long_key_hash, object_id};

/// Partitions that are closer than this are listed in one go.
const LISTED_TOGETHER_SECONDS: i64 = 86_400;

const OUTGROWN: &str = "an earlier run stored some records only in part, and the table has changed \
    since, so their rows may no longer be recognised. Delete those rows, and give --restart";

type Counts = HashMap<TableMinute, RowCount>;

/// What an audit leaves for judging the rows that are found later.
#[derive(Default)]
pub(super) struct Audited {
    /// These hold rows of records that this run does not read again.
    pub with_unread_rows: HashSet<TableMinute>,
    /// These hold fewer rows than they were credited with.
    pub short: HashSet<TableMinute>,
    /// Objects that are read again, although each of their records had a row of its own.
    pub accounted_for: HashSet<ObjectId>,
}

/// Lets the comparers go by all credits, unchecked. That serves for sending pending units again.
pub(super) async fn assume(replay: &Replayer) -> Result<(), Halt> {
    for (signal, comparers) in replay.comparing.each() {
        let mut units = replay.archive.journal.credits(signal).await?;
        units.retain(|unit| !unit.is_forgotten);
        comparers.reset(&total(units.iter()));
    }
    Ok(())
}

/// No unit may be under way.
pub(super) async fn audit(replay: &Replayer) -> Result<(), Halt> {
    let journal = &replay.archive.journal;
    let mut credits = Vec::new();
    for (signal, comparers) in replay.comparing.each() {
        credits.push((signal, comparers, journal.credits(signal).await?));
    }
    let all = credits.iter().flat_map(|(.., units)| units);
    let listed = Listed::around(&replay.archive, all).await?;
    let mut audited = Audited::default();
    for (signal, comparers, units) in credits {
        let audit = Audit {
            replay,
            signal,
            comparers,
            listed: &listed,
        };
        audit.run(units, &mut audited).await?;
    }
    *replay.comparing.audited() = audited;
    Ok(())
}

fn total<'a>(units: impl Iterator<Item = &'a Credited>) -> Counts {
    let mut counts = Counts::new();
    for (place, count) in units.flat_map(|unit| &unit.credit.rows) {
        *counts.entry(place.clone()).or_default() += *count;
    }
    counts
}

fn places(unit: &Credited) -> impl Iterator<Item = &TableMinute> {
    unit.credit.rows.iter().map(|(place, _)| place)
}

/// Whether this run may meet the unit's objects, or its rows.
fn is_near(archive: &Archive, unit: &Credited) -> bool {
    let window = archive.selection.first_partitions();
    let range = &archive.selection.range;
    let minutes = minute_of(range.start.as_nanosecond())..=minute_of(range.end.as_nanosecond() - 1);
    let partitions = &unit.credit.partitions;
    let meets_objects =
        partitions.start <= window.end.as_second() && window.start.as_second() < partitions.end;
    !unit.is_forgotten
        && (meets_objects || places(unit).any(|place| minutes.contains(&place.minute)))
}

/// The objects that the archive now has where the nearby units came from.
#[derive(Default)]
struct Listed {
    objects: HashSet<ObjectId>,
    keys: HashSet<u64>,
}

impl Listed {
    async fn around(
        archive: &Archive,
        units: impl Iterator<Item = &Credited>,
    ) -> Result<Self, Halt> {
        let near = units.filter(|unit| is_near(archive, unit));
        let mut spans = Vec::from_iter(near.map(|unit| unit.credit.partitions.clone()));
        spans.sort_by_key(|span| span.start);
        let mut merged = Vec::<Range<i64>>::new();
        for span in spans {
            match merged.last_mut() {
                Some(last) if span.start - last.end < LISTED_TOGETHER_SECONDS => {
                    last.end = last.end.max(span.end)
                }
                _ => merged.push(span),
            }
        }
        let mut listed = Self::default();
        for span in merged {
            let instant =
                |second| Timestamp::from_second(second).map_err(|error| error.to_string());
            let mut listing = archive.list(instant(span.start)?..instant(span.end)?);
            while let Some(found) = listing
                .next()
                .await
                .map_err(|error| archive.cannot_list(&error))?
            {
                listed.objects.insert(object_id(&found.object));
                listed.keys.insert(long_key_hash(&found.object.key));
            }
        }
        Ok(listed)
    }

    fn lacks_any(&self, unit: &Credited) -> bool {
        let mut objects = unit.members.iter().map(|(object, _)| object);
        objects.any(|object| !self.objects.contains(object))
    }

    /// Whether a member has been overwritten or moved. Its records may then come again as new ones.
    fn has_lost(&self, unit: &Credited) -> bool {
        let mut absent = unit
            .members
            .iter()
            .filter(|(object, _)| !self.objects.contains(object));
        absent.any(|(_, key)| !unit.credit.was_deleting || self.keys.contains(key))
    }
}

struct Audit<'a> {
    replay: &'a Replayer,
    signal: Signal,
    comparers: &'a Comparers,
    listed: &'a Listed,
}

impl Audit<'_> {
    async fn run(&self, units: Vec<Credited>, audited: &mut Audited) -> Result<(), Halt> {
        let archive = &self.replay.archive;
        let setup = self.replay.setup(self.signal).await;
        let (mut forgotten, units): (Vec<_>, Vec<_>) =
            units.into_iter().partition(|unit| unit.is_forgotten);
        let (mut sound, mut suspect): (Vec<_>, Vec<_>) = units.into_iter().partition(|unit| {
            unit.credit.setup == setup && !(is_near(archive, unit) && self.listed.has_lost(unit))
        });
        let stale = self.stale_places(&sound, audited).await?;
        if self.comparers.obstacle.is_some() {
            // Reading objects again would send them again to the exporters that cannot compare.
            let places = sound.iter().chain(&forgotten).flat_map(places);
            audited.with_unread_rows.extend(places.cloned());
            self.comparers.reset(&total(sound.iter()));
            let is_short = stale.iter().any(|place| audited.short.contains(place));
            self.replay.tally().has_lost_rows |= is_short;
            return Ok(());
        }
        let is_outgrown = |unit: &Credited| {
            unit.credit.has_partial_rows && unit.credit.setup != setup && is_near(archive, unit)
        };
        if suspect.iter().any(is_outgrown) {
            return Err(OUTGROWN.into());
        }
        let is_deleting = archive.selection.delete_on_read;
        // An object is deleted only on the word of a run that was to delete it.
        let needs_look =
            |unit: &Credited| unit.credit.is_in_doubt || (is_deleting && !unit.credit.was_deleting);
        let doubted = spread(&sound, stale, |unit| is_near(archive, unit), needs_look);
        let mut reread = Vec::from_iter(sound.extract_if(.., |unit| doubted.contains(&unit.unit)));
        let certain = reread
            .iter()
            .chain(&forgotten)
            .filter(|unit| !unit.credit.is_in_doubt);
        audited.accounted_for.extend(
            certain
                .flat_map(|unit| &unit.members)
                .map(|(object, _)| *object),
        );
        reread.append(&mut suspect);
        if !reread.is_empty() {
            tracing::info!(
                receiver = %self.replay.context.id,
                "the {} that were stored earlier are compared with their tables again",
                self.signal
            );
        }
        for unit in &mut reread {
            let may_have_lost = unit.credit.is_ambiguous || self.listed.lacks_any(unit);
            unit.is_forgotten = unit.credit.was_deleting && may_have_lost;
        }
        archive
            .journal
            .forget_units(self.signal, &mut reread)
            .await?;
        forgotten.append(&mut reread);
        let deleted = forgotten.iter().filter(|unit| unit.is_forgotten);
        audited
            .with_unread_rows
            .extend(deleted.chain(&sound).flat_map(places).cloned());
        archive
            .journal
            .trust_only(self.signal, sound.iter().map(|unit| unit.unit).collect());
        // With no earlier unit, what the comparers have learnt at the start still holds.
        if archive.journal.has_sealed() {
            self.comparers.reset(&total(sound.iter()));
        }
        Ok(())
    }

    /// The places of nearby `units` that do not hold exactly what all are credited with.
    async fn stale_places(
        &self,
        units: &[Credited],
        audited: &mut Audited,
    ) -> Result<Vec<TableMinute>, Halt> {
        let near = units
            .iter()
            .filter(|unit| is_near(&self.replay.archive, unit));
        let mut places = Vec::from_iter(BTreeSet::from_iter(near.flat_map(places).cloned()));
        let counting = self.comparers.count(&places);
        let counted = counting.await.map_err(|error| error.to_string())?;
        let credited = total(units.iter());
        places.retain(|place| counted.get(place) != credited.get(place));
        let rows = |counts: &Counts, place| counts.get(place).map_or(0, |count| count.rows);
        let short = places
            .iter()
            .filter(|place| rows(&counted, *place) < rows(&credited, *place));
        audited.short.extend(short.cloned());
        Ok(places)
    }
}

/// The nearby units that need a look or touch a `stale` place, and all that share a place with
/// those.
fn spread(
    units: &[Credited],
    mut stale: Vec<TableMinute>,
    is_near: impl Fn(&Credited) -> bool,
    needs_look: impl Fn(&Credited) -> bool,
) -> HashSet<u64> {
    let mut units_by_place = HashMap::<_, Vec<_>>::new();
    let mut doubted = HashSet::new();
    for unit in units.iter().filter(|unit| is_near(unit)) {
        for place in places(unit) {
            units_by_place.entry(place).or_default().push(unit);
        }
        if needs_look(unit) {
            doubted.insert(unit.unit);
            stale.extend(places(unit).cloned());
        }
    }
    while let Some(place) = stale.pop() {
        for unit in units_by_place.remove(&place).unwrap_or_default() {
            if doubted.insert(unit.unit) {
                stale.extend(places(unit).cloned());
            }
        }
    }
    doubted
}
