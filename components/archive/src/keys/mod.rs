//! Reading a key whose layout nobody has named: who wrote it, and what times its records can have.
//!
//! Each key speaks for itself, so any number of layouts can lie under one prefix. Every doubt makes
//! a period longer, because a record is selected by its own time in the end.

mod folders;
mod names;
mod writers;

use std::collections::BTreeSet;

use jiff::tz::TimeZone;

pub(crate) use self::folders::DatedFolders;
pub(crate) use self::names::{Look, family, is_hidden, is_named_as_logs, look_of, otlp_signal};
pub(crate) use self::writers::{Writer, Zone};
use crate::layout::split_key;
use crate::period::{Margin, Period};

const HOUR: u32 = 3600;
/// No zone is further from UTC.
const ANY_ZONE: Margin = Margin::both(14 * HOUR);

/// What a key says.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reading {
    pub writer: Option<&'static Writer>,
    /// The length of the folders that come before its time.
    pub root: usize,
    pub folders: Option<DatedFolders>,
    pub period: Period,
}

/// Reads the keys of one source.
#[derive(Debug, Clone)]
pub(crate) struct KeyReader {
    /// The zone that the user has named.
    zone: Option<TimeZone>,
    /// Periods are widened by how far their records can lie from them.
    has_margins: bool,
    /// Covers the zones that samples have pointed to.
    pub zone_margin: Margin,
    /// The roots whose samples have shown that their keys' dates are not their records'.
    pub misleading_roots: BTreeSet<String>,
}

impl KeyReader {
    pub fn new(zone: Option<TimeZone>, has_margins: bool) -> Self {
        Self {
            zone,
            has_margins,
            zone_margin: Margin::NONE,
            misleading_roots: BTreeSet::new(),
        }
    }

    pub fn read(&self, key: &str) -> Reading {
        let (folder, name) = split_key(key);
        let folders = DatedFolders::last_in(folder).filter(|folders| folders.digits.has_month());
        let (writer, digits) = writers::identify(key, folders.as_ref());
        let zone = self.zone_of(writer);
        let margin = self.margin_of(writer);
        let of_name = digits.and_then(|digits| digits.period(&zone));
        let of_folders = folders.and_then(|folders| {
            Some((folders.digits.period(&zone)?, self.reach(folder, &folders)?))
        });
        // A key reaches no further than its folders, so that a listing by folders misses none.
        let (folders, period) = match (of_name, of_folders) {
            (Some(period), Some((_, reach))) if reach.may_hold(&(period.start..period.end)) => {
                (folders, period.widened(margin).held_within(&reach))
            }
            (Some(period), _) => (None, period.widened(margin)),
            (None, Some((period, reach))) => (folders, period.widened(margin).held_within(&reach)),
            (None, None) => (None, Period::ALWAYS),
        };
        let root = folders.map_or(key.len() - name.len(), |folders| folders.start);
        let is_misleading = self.misleading_roots.contains(&key[..root]);
        Reading {
            writer,
            root,
            folders,
            period: if is_misleading {
                Period::ALWAYS
            } else {
                period
            },
        }
    }

    /// The date that `folder` ends in, and the times that can lie below it.
    pub fn read_folder(&self, folder: &str) -> Option<(DatedFolders, Period)> {
        let folders = DatedFolders::ending(folder)?;
        let is_trusted = !self.misleading_roots.contains(&folder[..folders.start]);
        Some((
            folders,
            self.reach(folder, &folders).filter(|_| is_trusted)?,
        ))
    }

    fn reach(&self, folder: &str, folders: &DatedFolders) -> Option<Period> {
        let dated = &folder[folders.start..];
        let (zone, margin) = if dated.starts_with("year=") {
            (
                self.zone_of(None),
                Margin::both(HOUR).plus(self.zone_margin),
            )
        } else if dated.starts_with("y=") {
            (
                TimeZone::UTC,
                writers::AZURE_MARGIN.plus(Margin::both(HOUR)),
            )
        } else {
            (self.zone_of(None), ANY_ZONE.plus(Margin::both(4 * HOUR)))
        };
        let period = folders.digits.period(&zone)?;
        Some(if self.has_margins {
            period.widened(margin)
        } else {
            period
        })
    }

    fn zone_of(&self, writer: Option<&Writer>) -> TimeZone {
        let is_fixed = writer.is_some_and(|writer| writer.zone == Zone::Utc);
        self.zone
            .clone()
            .filter(|_| !is_fixed)
            .unwrap_or(TimeZone::UTC)
    }

    fn margin_of(&self, writer: Option<&Writer>) -> Margin {
        let own = writer.map_or(writers::USUAL_MARGIN, |writer| writer.margin);
        match writer.map_or(Zone::Chosen, |writer| writer.zone) {
            _ if !self.has_margins => Margin::NONE,
            Zone::Local if self.zone.is_none() => own.plus(ANY_ZONE),
            Zone::Chosen => own.plus(self.zone_margin),
            Zone::Local | Zone::Utc => own,
        }
    }

    pub fn has_named_zone(&self) -> bool {
        self.zone.is_some()
    }
}

#[cfg(test)]
mod tests;
