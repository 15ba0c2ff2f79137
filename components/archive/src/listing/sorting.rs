//! Telling telemetry from whatever else a bucket holds: by its key if possible, and else by samples.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use freshet_formats::Format;

use crate::config::Selection;
use crate::keys::{Look, Reading, family, is_hidden, look_of};
use crate::location::Location;
use crate::period::Period;
use crate::read_error::ReadError;
use crate::store::Object;

/// After so many samples that are no telemetry, the rest of a family is taken for none either.
const MOST_MISSES: usize = 3;
/// Beyond so many families, keys are told apart only by their first folder.
const MOST_FAMILIES: usize = 256;

/// What a key's object is to a replay of any layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Ignored,
    Unrelated,
    Unreadable,
    Read,
    Unsure,
}

pub(crate) fn class_of(selection: &Selection, key: &str, reading: &Reading) -> Class {
    let include = selection.include.as_deref();
    if include.is_some_and(|include| include.names(key)) {
        return Class::Read;
    }
    if include.is_some_and(|include| !include.takes(key))
        || !selection.wants_name(crate::layout::split_key(key).1)
    {
        return Class::Ignored;
    }
    let is_vouched_for = include.is_some()
        || !selection.formats.identity().is_empty()
        || selection.formats.options(key).format != Format::Auto;
    match look_of(key) {
        Look::Clutter => Class::Ignored,
        // Whatever lies in one of the Collector's own partitions is expected to be OTLP.
        _ if reading.folders.is_some() && selection.is_in_layout(key, reading.root) => Class::Read,
        _ if reading.period == Period::ALWAYS && is_hidden(key) => Class::Ignored,
        Look::Unreadable => Class::Unreadable,
        _ if reading.writer.is_some_and(|writer| writer.writes_logs) => Class::Read,
        Look::Unrelated => Class::Unrelated,
        Look::Telemetry => Class::Read,
        Look::Unknown if is_vouched_for => Class::Read,
        Look::Unknown => Class::Unsure,
    }
}

/// What samples have shown of each family of keys. All listings of a source share it.
#[derive(Clone, Default)]
pub(crate) struct Verdicts(Arc<Mutex<HashMap<String, Verdict>>>);

#[derive(Default)]
struct Verdict {
    is_telemetry: bool,
    /// The keys that were sampled, and are none.
    misses: HashSet<String>,
}

impl Verdicts {
    pub async fn is_telemetry(&self, location: &Location, object: &Object) -> bool {
        let name = self.family_of(location, &object.key);
        if let Some(verdict) = self.families().get(&name) {
            let is_miss = verdict.misses.contains(&object.key);
            if is_miss || verdict.is_telemetry || verdict.misses.len() >= MOST_MISSES {
                return verdict.is_telemetry && !is_miss;
            }
        }
        let is_telemetry = match location.sample(object).await {
            // Reading it will say what is wrong.
            Err(ReadError::Store(_)) => return true,
            Ok(found) if found.contents.is_empty() && found.unreadable.is_none() => return true,
            Ok(_) => true,
            Err(ReadError::Content(_)) => false,
        };
        let mut families = self.families();
        let verdict = families.entry(name).or_default();
        verdict.is_telemetry |= is_telemetry;
        verdict
            .misses
            .extend((!is_telemetry).then(|| object.key.clone()));
        is_telemetry
    }

    fn family_of(&self, location: &Location, key: &str) -> String {
        let narrow = family(key);
        let families = self.families();
        if families.len() < MOST_FAMILIES || families.contains_key(&narrow) {
            return narrow;
        }
        family(location.first_folder_of(key))
    }

    fn families(&self) -> MutexGuard<'_, HashMap<String, Verdict>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
