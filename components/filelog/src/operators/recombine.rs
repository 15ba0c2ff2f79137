//! The `recombine` operator, which joins consecutive records into one.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::otlp::AnyValue;
use freshet_ottl::Formula;
use serde::Deserialize;

use super::keys::Keys;
use super::record::{Field, Root, as_text, text};
use super::{Fault, Traced};
use crate::config::{MAX_LOG_SIZE, size};

const DEFAULT_PATIENCE: Duration = Duration::from_secs(5);

pub struct Recombine {
    boundary: Formula,
    /// A record that meets the boundary begins a group. Otherwise it ends one.
    is_first: bool,
    field: Field,
    source: Field,
    separator: String,
    keeps_newest: bool,
    max_records: usize,
    max_unmatched: usize,
    max_bytes: usize,
    max_sources: usize,
    /// How long a group may stay open.
    pub patience: Duration,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Overwrite {
    Oldest,
    Newest,
}

/// The records of one source that are being joined.
pub struct Group {
    source: Option<AnyValue>,
    pub base: Traced,
    joined: String,
    records: usize,
    has_boundary: bool,
}

impl Recombine {
    pub fn load(settings: &mut Settings) -> Result<Self, ConfigError> {
        let (boundary, is_first) = match (
            settings.condition("is_first_entry")?,
            settings.condition("is_last_entry")?,
        ) {
            (Some(first), None) => (first, true),
            (None, Some(last)) => (last, false),
            _ => {
                return Err(
                    settings.error("is_first_entry", "set this or is_last_entry, and not both")
                );
            }
        };
        let mut limit = |key, default| {
            let given: Option<usize> = settings.take(key)?;
            Ok::<_, ConfigError>(
                Some(given.unwrap_or(default))
                    .filter(|limit| *limit > 0)
                    .unwrap_or(usize::MAX),
            )
        };
        let max_records = limit("max_batch_size", 1000)?;
        let max_unmatched = limit("max_unmatched_batch_size", 100)?;
        let max_sources = limit("max_sources", 1000)?;
        let patience: Option<GoDuration> = settings.take("force_flush_period")?;
        Ok(Self {
            boundary,
            is_first,
            max_records,
            max_unmatched,
            max_sources,
            field: settings.required("combine_field")?,
            source: settings
                .take("source_identifier")?
                .unwrap_or(Field::below(Root::Attributes, "log.file.path")),
            separator: settings.take("combine_with")?.unwrap_or("\n".to_owned()),
            keeps_newest: settings.take("overwrite_with")? == Some(Overwrite::Newest),
            max_bytes: size(settings, "max_log_size", 0..=MAX_LOG_SIZE)?
                .filter(|bytes| *bytes > 0)
                .unwrap_or(MAX_LOG_SIZE),
            patience: patience.map_or(DEFAULT_PATIENCE, |period| period.0),
        })
    }

    /// Whether `next` meets the boundary, and the text that it adds.
    pub fn examine(&self, next: &mut Traced) -> Result<(bool, String), Fault> {
        let piece = self
            .field
            .read(&mut next.record, |value| as_text(value).map(str::to_owned))?;
        let piece = piece.ok_or_else(|| format!("{} is not text", self.field))?;
        Ok((next.record.meets(&self.boundary)?, piece))
    }

    /// Adds a record that has been [examined](Self::examine), and returns the groups that are then whole.
    pub fn add(
        &self,
        open: &mut Vec<Group>,
        mut next: Traced,
        (is_boundary, piece): (bool, String),
    ) -> Vec<Traced> {
        let source = self.source.get(&mut next.record).ok();
        let mut whole = Vec::new();
        let mut group = open
            .iter()
            .position(|group| group.source == source)
            .map(|index| open.remove(index));
        whole.extend(group.take_if(|_| is_boundary && self.is_first));
        let group = match group {
            None => Group {
                source,
                base: next,
                joined: piece,
                records: 1,
                has_boundary: is_boundary,
            },
            Some(mut group) => {
                // A line from Docker has its line feed already.
                if self.separator != "\n" || !group.joined.ends_with('\n') {
                    group.joined.push_str(&self.separator);
                }
                group.joined.push_str(&piece);
                group.records += 1;
                group.base.frames = group.base.frames.start.min(next.frames.start)
                    ..group.base.frames.end.max(next.frames.end);
                if self.keeps_newest {
                    group.base.record = next.record;
                }
                group
            }
        };
        let most = if group.has_boundary {
            self.max_records
        } else {
            self.max_records.min(self.max_unmatched)
        };
        if (is_boundary && !self.is_first)
            || group.records >= most
            || group.joined.len() > self.max_bytes
        {
            whole.push(group);
        } else {
            open.push(group);
        }
        if open.len() > self.max_sources {
            whole.push(open.remove(0));
        }
        whole.into_iter().map(|group| self.close(group)).collect()
    }

    pub fn close(
        &self,
        Group {
            mut base, joined, ..
        }: Group,
    ) -> Traced {
        // It has held text, so it is there.
        let _ = self
            .field
            .read(&mut base.record, |value| *value = text(joined));
        base
    }
}
