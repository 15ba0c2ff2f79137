//! Which signals are compared with their tables, and whether a row that was found can be trusted.
//!
//! Two records can be equal. If a run reads only one of them, it cannot tell whose a row is.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use freshet_model::{Credit, Signal, Token, times_of};
use freshet_runtime::{Comparers, Context};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::OnceCell;

use super::Replayer;
use super::audit::Audited;
use crate::halt::Halt;
use crate::opened::Archive;
use crate::period::Period;
use crate::progress::{Member, Unit, object_id};
use crate::shard::Shard;

/// The comparers of each signal.
#[derive(Default)]
pub(super) struct Comparing {
    signals: BTreeMap<Signal, Comparers>,
    audited: Mutex<Audited>,
    /// Whether the archive has objects just before the range, and just after it.
    neighbours: OnceCell<[bool; 2]>,
}

impl Comparing {
    /// Waits until the destinations answer.
    pub async fn begin(archive: &Archive, context: &Context) -> Result<Self, Halt> {
        let mut comparing = Self::default();
        if archive.selection.allow_duplicates {
            return Ok(comparing);
        }
        let control = context.replay_control();
        for &signal in &archive.signals {
            let beginning = control.compare(
                archive.journal.job,
                signal,
                &archive.selection.match_columns,
            );
            let comparers = beginning.await.map_err(|error| error.to_string())?;
            comparing.signals.insert(signal, comparers);
        }
        Ok(comparing)
    }

    /// Why reading an object again could store its records twice.
    pub fn obstacle(&self) -> Option<&str> {
        if self.signals.is_empty() {
            return Some("allow_duplicates is set");
        }
        self.signals
            .values()
            .find_map(|comparers| comparers.obstacle.as_deref())
    }

    /// Whether the tables alone decide what is sent of `signal`.
    pub fn is_decisive(&self, signal: Signal) -> bool {
        self.signals
            .get(&signal)
            .is_some_and(|comparers| comparers.obstacle.is_none())
    }

    /// The signals that some exporter compares.
    pub fn each(&self) -> impl Iterator<Item = (Signal, &Comparers)> {
        let compared = self
            .signals
            .iter()
            .filter(|(_, comparers)| !comparers.is_empty());
        compared.map(|(signal, comparers)| (*signal, comparers))
    }

    pub fn compares(&self, signal: Signal) -> bool {
        self.each().any(|(compared, _)| compared == signal)
    }

    /// Whether some of the unit's objects were stored before, and are read again to be compared.
    pub fn is_reread(&self, unit: &Unit) -> bool {
        let audited = self.audited();
        let mut objects = unit.members.iter().map(|member| object_id(&member.object));
        !audited.accounted_for.is_empty()
            && objects.any(|object| audited.accounted_for.contains(&object))
    }

    pub fn audited(&self) -> MutexGuard<'_, Audited> {
        self.audited.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Replayer {
    /// Stands for the tables of `signal`, and for what counts as a match.
    pub(super) async fn setup(&self, signal: Signal) -> Token {
        let control = self.context.replay_control();
        let destination = control.destination(signal).await.ok().flatten();
        let columns = self.archive.selection.match_columns.join(",");
        destination.unwrap_or_default().child(columns)
    }

    /// The seconds that the partitions of the unit's members lie in.
    pub(super) fn partitions_of(&self, unit: &Unit) -> Range<i64> {
        let mut seconds = unit.partition_second..unit.partition_second + 1;
        for member in &unit.members {
            let period = self.archive.selection.period_of(&member.object.key);
            if period != Period::ALWAYS {
                seconds.start = seconds.start.min(period.start.as_second());
                seconds.end = seconds.end.max(period.end.as_second());
            }
        }
        seconds
    }

    /// Whether a row that was found for the unit may be that of an equal record in an object which
    /// this run does not read.
    pub(super) async fn is_ambiguous(&self, unit: &Unit, credits: &[Credit]) -> bool {
        let is_deleting = self.archive.selection.delete_on_read;
        let mut suspects = Vec::new();
        {
            let audited = self.comparing.audited();
            let members = unit.members.iter();
            let known =
                members.filter(|member| audited.accounted_for.contains(&object_id(&member.object)));
            let expected: usize = known.map(Member::records).sum();
            let found: u64 = credits.iter().map(|credit| credit.found).sum();
            let is_accounted_for = found <= expected as u64;
            for credit in credits.iter().filter(|credit| credit.found > 0) {
                // If every record is found and none has an equal, the objects were stored before.
                let is_striking = credit.found < credit.count.rows || credit.has_twins;
                // Objects that an unknown run has deleted cannot be listed.
                if is_deleting && is_striking && !is_accounted_for {
                    return true;
                }
                let is_suspect = audited.short.contains(&credit.place)
                    || (!is_accounted_for && (is_striking || is_deleting));
                if is_suspect && audited.with_unread_rows.contains(&credit.place) {
                    return true;
                }
                suspects.extend(is_suspect.then_some(credit.place.minute));
            }
        }
        let selection = &self.archive.selection;
        if suspects.is_empty() || selection.shard != Shard::WHOLE {
            return !suspects.is_empty();
        }
        if selection.by_record_time.is_some() {
            return false;
        }
        let skew = self.tally().skew;
        let nanos = |time: Timestamp, seconds: i64| {
            (time + SignedDuration::from_secs(seconds)).as_nanosecond()
        };
        let own_start = nanos(selection.range.start, skew.early.into());
        let own_end = nanos(selection.range.end, -i64::from(skew.late));
        let times = || suspects.iter().map(|minute| times_of(*minute..=*minute));
        let is_early = times().any(|times| *times.start() < own_start);
        let is_late = times().any(|times| *times.end() >= own_end);
        if is_deleting || !(is_early || is_late) {
            return is_early || is_late;
        }
        let [has_earlier, has_later] = *self
            .comparing
            .neighbours
            .get_or_init(|| self.find_neighbours())
            .await;
        (is_early && has_earlier) || (is_late && has_later)
    }

    async fn find_neighbours(&self) -> [bool; 2] {
        let range = &self.archive.selection.range;
        let around = crate::allowance::USUAL.around(range);
        let mut found = [false; 2];
        for (side, partitions) in [around.start..range.start, range.end..around.end]
            .into_iter()
            .enumerate()
        {
            // If the archive cannot be listed, there may be some.
            found[side] = self
                .archive
                .has_any(partitions, range)
                .await
                .unwrap_or(true);
        }
        found
    }
}
