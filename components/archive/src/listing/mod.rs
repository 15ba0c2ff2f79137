//! Finding the objects in a time range with few requests, and giving them in partition-time order.
//!
//! Whatever a listing takes keys from, it lists to the end, because stores do not all list in the
//! order of their keys, and no answer shows whether one does.

mod any_layout;
mod dates;
mod one_layout;
mod requests;
mod sorting;
mod strays;

use std::ops::Range;

use jiff::Timestamp;

use self::any_layout::AnyLayout;
use self::one_layout::OneLayout;
pub(crate) use self::sorting::{Class, Verdicts, class_of};
pub(crate) use self::strays::Strays;
use crate::config::Selection;
use crate::location::Location;
use crate::period::Period;
use crate::record_time::unix_nanos;
use crate::store::{Object, StoreError};

/// An object that is wanted, and its partition.
#[derive(Debug, Clone)]
pub(crate) struct Listed {
    pub object: Object,
    pub period: Period,
}

impl Listed {
    /// The time for its log records that have none: its partition's start, or without partitions
    /// when it was written. That changes when a file grows or is copied, so a replay by record
    /// time, which knows a row by its time, gives them none.
    pub fn stamp(&self, selection: &Selection) -> u64 {
        if self.period == Period::ALWAYS {
            let written = self
                .object
                .modified
                .filter(|_| selection.by_record_time.is_none());
            return written.map_or(0, unix_nanos);
        }
        let range = &selection.range;
        unix_nanos(self.period.start_in(range).unwrap_or(self.period.start))
    }
}

pub(crate) struct Listing(Walk);

enum Walk {
    One(Box<OneLayout>),
    Any(Box<AnyLayout>),
}

impl Listing {
    /// Lists the objects whose records may lie in `partitions`.
    pub fn new(location: Location, partitions: Range<Timestamp>, strays: Strays) -> Self {
        Self(match location.selection.keys {
            Some(_) => Walk::Any(Box::new(AnyLayout::new(location, partitions, strays))),
            None => Walk::One(Box::new(OneLayout::new(location, partitions, strays))),
        })
    }

    pub async fn next(&mut self) -> Result<Option<Listed>, StoreError> {
        match &mut self.0 {
            Walk::One(walk) => walk.next().await,
            Walk::Any(walk) => walk.next().await,
        }
    }

    /// The keys that it has met and will not read.
    pub fn into_strays(self) -> Strays {
        match self.0 {
            Walk::One(walk) => walk.strays,
            Walk::Any(walk) => walk.strays,
        }
    }
}

#[cfg(test)]
mod tests;
