//! The settings that the receivers share: what to read, and how.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::Duration;

use freshet_codec::Limits;
use freshet_config::{ComponentId, ConfigError, GoDuration, InvalidValue, Settings};
use freshet_formats::Prefilter;
use freshet_model::Signal;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use serde::Deserialize;

use crate::allowance::{Allowance, LONGEST_ALLOWANCE};
use crate::filter::{Filter, FilterSettings};
use crate::formats::Formats;
use crate::include::Include;
use crate::keys::KeyReader;
use crate::layout::{DEFAULT_FORMAT, Layout};
use crate::moment::Moment;
use crate::period::Period;
use crate::progress::Times;
use crate::record_filter::{RecordRange, Where};
use crate::record_time::{end_nanos, unix_nanos};
use crate::shard::Shard;
use crate::store::Place;
use crate::time::{FIRST_DAY, LAST_DAY, describe_range, parse_zone};

/// Where a receiver's configuration says what to read, and what it means by that.
pub(crate) struct Dialect {
    pub start_key: &'static str,
    pub end_key: &'static str,
    pub end_included: bool,
    /// Without it, every time is read.
    pub has_range: bool,
    pub prefix_key: &'static str,
    pub layout_key: &'static str,
    pub zone_key: &'static str,
    pub default_zone: fn() -> TimeZone,
    pub default_empty_polls: u32,
}

pub(crate) const REHYDRATION: Dialect = Dialect {
    start_key: "starting_time",
    end_key: "ending_time",
    end_included: true,
    has_range: true,
    prefix_key: "s3_prefix",
    layout_key: "s3_partition_format",
    zone_key: "s3_partition_timezone",
    default_zone: || TimeZone::UTC,
    default_empty_polls: 3,
};

/// Narrows a replay to the partitions directly in the prefix, and there to names that begin in one
/// of these ways.
#[derive(Clone)]
pub(crate) struct Only(pub Vec<String>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(default)]
    delete_on_read: bool,
    #[serde(default)]
    delete_filtered: bool,
    storage: Option<String>,
    poll_interval: Option<GoDuration>,
    poll_timeout: Option<GoDuration>,
    max_empty_polls: Option<u32>,
    poll_size: Option<usize>,
    batch_size: Option<usize>,
    concurrency: Option<usize>,
    unit_records: Option<usize>,
    max_expanded_mib: Option<usize>,
    #[serde(default)]
    by_record_time: bool,
    upload_allowance: Option<GoDuration>,
    #[serde(default)]
    ignore_other_layouts: bool,
    #[serde(default)]
    allow_changed_processors: bool,
    #[serde(default)]
    allow_duplicates: bool,
    #[serde(default, rename = "match")]
    match_columns: Vec<String>,
    #[serde(rename = "where")]
    condition: Option<String>,
    #[serde(default)]
    filter: FilterSettings,
    limit: Option<usize>,
    rate: Option<usize>,
    shard: Option<String>,
    #[serde(default)]
    include: Vec<String>,
    #[serde(default)]
    skim: Option<bool>,
}

#[derive(Clone)]
pub(crate) struct Selection {
    /// As written.
    pub prefix: String,
    /// With `keys`, the default one.
    pub layout: Layout,
    /// Set if keys may have any layout.
    pub keys: Option<KeyReader>,
    pub include: Option<Arc<Include>>,
    pub formats: Formats,
    /// The offset of the host's zone, if keys are read in that zone only because none was named.
    /// Otherwise UTC.
    pub assumed_offset: Offset,
    pub only: Option<Only>,
    /// The end is excluded.
    pub range: Range<Timestamp>,
    pub by_record_time: Option<RecordRange>,
    /// How far beyond the range partitions are read. Nothing, unless by record time.
    pub allowance: Allowance,
    pub ignore_other_layouts: bool,
    pub allow_changed_processors: bool,
    pub allow_duplicates: bool,
    /// The columns that decide whether a row is a record's. Empty for all.
    pub match_columns: Vec<String>,
    pub condition: Option<Arc<Where>>,
    pub filter: Option<Arc<Filter>>,
    /// Set if text that cannot match is not parsed.
    pub prefilter: Option<Prefilter>,
    /// An index may add objects to those that are read, and takes none away.
    pub reads_all: bool,
    pub index: Option<Place>,
    /// Its share of the objects.
    pub shard: Shard,
    /// The range is one shard's span of a larger one.
    pub is_span: bool,
    /// The most records to send.
    pub limit: Option<usize>,
    /// The most records to send in a second.
    pub rate: Option<usize>,
    pub delete_on_read: bool,
    pub delete_filtered: bool,
    pub storage: Option<ComponentId>,
    pub poll_interval: Duration,
    pub poll_timeout: Duration,
    pub max_empty_polls: u32,
    pub page_size: usize,
    pub concurrency: usize,
    pub unit_records: usize,
    pub limits: Limits,
}

/// S3 lists no more keys in one answer.
const LARGEST_PAGE: usize = 1000;
const MOST_DOWNLOADS: usize = 1024;

/// Stands for the format of partitions when each key is to be read as what it is.
pub const ANY_LAYOUT: &str = "auto";

/// A receiver's range.
struct Ends {
    range: Range<Timestamp>,
    /// It was counted back from now.
    is_relative: bool,
}

impl Ends {
    fn take(settings: &mut Settings, dialect: &Dialect) -> Result<Self, ConfigError> {
        let mut text = |key, widest: &str| match dialect.has_range {
            true => settings
                .take::<String>(key)?
                .ok_or_else(|| settings.error(key, "is required")),
            false => Ok(widest.to_owned()),
        };
        let start = text(dialect.start_key, FIRST_DAY)?;
        let end = text(dialect.end_key, LAST_DAY)?;
        let now = Timestamp::now();
        let start =
            Moment::parse(&start, now).map_err(|why| settings.error(dialect.start_key, why))?;
        let end = start
            .parse_end(&end, now)
            .map_err(|why| settings.error(dialect.end_key, why))?;
        let (range, fault) = match dialect.end_included {
            true => (start.period.start..end.period.end, "is before"),
            false => (
                start.period.start..end.period.start,
                "is excluded, and must be after",
            ),
        };
        if range.is_empty() {
            return Err(settings.error(dialect.end_key, format!("{fault} {}", dialect.start_key)));
        }
        Ok(Self {
            range,
            is_relative: start.is_relative || end.is_relative,
        })
    }
}

impl Selection {
    pub fn parse(settings: Settings) -> Result<Self, ConfigError> {
        Self::parse_as(settings, &REHYDRATION)
    }

    pub fn parse_as(mut settings: Settings, dialect: &Dialect) -> Result<Self, ConfigError> {
        let format_key = dialect.layout_key;
        let range = Ends::take(&mut settings, dialect)?;
        let mut text = |key| settings.take::<String>(key);
        let prefix = text(dialect.prefix_key)?;
        let format = text(format_key)?;
        let zone = text(dialect.zone_key)?;
        let formats = Formats::take(&mut settings)?;
        let index = Place::take(&mut settings, "index")?;
        let written: Written = settings.parse()?;
        let count = |key: &str, value: Option<usize>, allowed: RangeInclusive<usize>| match value {
            Some(value) if !allowed.contains(&value) => Err(settings.error(
                key,
                format!("must be from {} to {}", allowed.start(), allowed.end()),
            )),
            _ => Ok(value),
        };
        let duration = |key: &str, value: Option<GoDuration>, default_seconds| match value {
            Some(value) if value.0 < Duration::from_secs(1) => {
                Err(settings.error(key, "must be at least 1s"))
            }
            _ => Ok(value.map_or(Duration::from_secs(default_seconds), |value| value.0)),
        };

        let Range { start, end } = range.range;
        let zone =
            parse_zone(zone.as_deref()).map_err(|cause| settings.error(dialect.zone_key, cause))?;
        let detects_layout = format.as_deref() == Some(ANY_LAYOUT);
        let keys = detects_layout.then(|| KeyReader::new(zone.clone(), written.by_record_time));
        let include = (!written.include.is_empty()).then(|| Include::new(written.include));
        let include = include
            .transpose()
            .map_err(|cause| settings.error("include", cause))?;
        let assumed_offset = if zone.is_none() && !detects_layout {
            (dialect.default_zone)().to_offset(start)
        } else {
            Offset::UTC
        };
        let layout = Layout::new(
            format
                .as_deref()
                .filter(|_| !detects_layout)
                .unwrap_or(DEFAULT_FORMAT),
            zone.unwrap_or_else(dialect.default_zone),
        );
        let storage = written
            .storage
            .filter(|id| !id.is_empty())
            .map(|id| id.parse::<ComponentId>());
        let mut limits = Limits::default();
        let mebibytes = count("max_expanded_mib", written.max_expanded_mib, 1..=1 << 20)?;
        limits.max_expanded_bytes = mebibytes.unwrap_or(64 << 10).saturating_mul(1 << 20);
        let positive = 1..=u32::MAX as usize;
        let batch_size = count("batch_size", written.batch_size, positive.clone())?
            .map(|size| size.min(MOST_DOWNLOADS));
        let shard = written
            .shard
            .map_or(Ok(Shard::WHOLE), |shard| shard.parse());
        let shard = shard.map_err(|cause| settings.error("shard", cause))?;
        if shard.count > 1 && range.is_relative {
            let why = "needs a range of dates or times, so that every shard has the same";
            return Err(settings.error("shard", why));
        }
        let allowance = match (written.by_record_time, written.upload_allowance) {
            (true, Some(allowance)) if allowance.0 > LONGEST_ALLOWANCE => {
                return Err(settings.error("upload_allowance", "must be at most 8784h, a year"));
            }
            (true, allowance) => Allowance::new(allowance.map(|allowance| allowance.0), shard),
            (false, None) => Allowance::default(),
            (false, Some(_)) => {
                return Err(settings.error("upload_allowance", "needs by_record_time"));
            }
        };
        let condition = written.condition.as_deref().map(Where::compile).transpose();
        let has_filter = written.filter != FilterSettings::default();
        let filter = has_filter.then(|| Filter::new(&written.filter)).transpose();
        let filter = filter.map_err(|cause| settings.error("filter", cause))?;
        let skimmed = filter.as_ref().filter(|_| written.skim == Some(true));
        let rate = count("rate", written.rate, positive.clone())?;
        let unit_records =
            count("unit_records", written.unit_records, 1..=65_000)?.unwrap_or(65_000);
        let selection = Self {
            prefix: prefix.unwrap_or_default(),
            layout: layout.map_err(|cause| settings.error(format_key, cause))?,
            keys,
            include: include.map(Arc::new),
            formats,
            assumed_offset,
            only: None,
            range: start..end,
            by_record_time: written
                .by_record_time
                .then(|| RecordRange::new(&(start..end))),
            allowance,
            ignore_other_layouts: written.ignore_other_layouts,
            allow_changed_processors: written.allow_changed_processors,
            allow_duplicates: written.allow_duplicates,
            match_columns: written.match_columns,
            condition: condition
                .map_err(|cause| settings.error("where", cause))?
                .map(Arc::new),
            reads_all: written.skim == Some(false),
            prefilter: skimmed.and_then(|filter| Prefilter::new(&filter.need())),
            filter: filter.map(Arc::new),
            index,
            is_span: false,
            shard,
            limit: count("limit", written.limit, positive.clone())?,
            rate,
            delete_on_read: written.delete_on_read,
            delete_filtered: written.delete_filtered,
            storage: storage
                .transpose()
                .map_err(|cause| settings.error("storage", cause.to_string()))?,
            poll_interval: duration("poll_interval", written.poll_interval, 60)?,
            poll_timeout: duration("poll_timeout", written.poll_timeout, 30)?,
            max_empty_polls: written
                .max_empty_polls
                .unwrap_or(dialect.default_empty_polls),
            page_size: count("poll_size", written.poll_size, positive)?
                .map_or(LARGEST_PAGE, |size| size.min(LARGEST_PAGE)),
            concurrency: count("concurrency", written.concurrency, 1..=MOST_DOWNLOADS)?
                .or(batch_size)
                .unwrap_or(128),
            // A unit goes out at once, so it holds no more than a second's records.
            unit_records: unit_records.min(rate.unwrap_or(usize::MAX)),
            limits,
        };
        // A folder that is taken for too long a period does no harm when each record's own time
        // decides.
        if let Some(folder) = selection
            .layout
            .vague_folder()
            .filter(|_| !written.by_record_time)
        {
            let why = format!(
                "only a part of the time can be told from a folder such as {folder:?}, so objects \
                 outside the range would be read; set by_record_time, or end the format after its \
                 last folder that narrows the time"
            );
            return Err(settings.error(format_key, why));
        }
        selection
            .conflict()
            .map_or(Ok(selection), |(key, why)| Err(settings.error(key, why)))
    }

    /// A key that cannot be used with another, and why.
    fn conflict(&self) -> Option<(&'static str, &'static str)> {
        const ONLY_COPY: &str = "cannot be used with delete_on_read: the archive holds the only \
                                 copy of the records that it leaves out";
        const WHOLE_OBJECTS: &str = "cannot be used with delete_on_read: the archive holds the \
                                     only copy of the records that it leaves out; remove it, or \
                                     give freshet rehydrate --by-upload-time";
        let matches_some =
            !matches!(&self.match_columns[..], [only] if only.eq_ignore_ascii_case("all"));
        let conflicts = [
            (
                self.delete_on_read && matches_some && !self.match_columns.is_empty(),
                "match",
                "cannot be used with delete_on_read: the archive holds the only copy of the \
                 columns that are not compared",
            ),
            (
                self.allow_duplicates && !self.match_columns.is_empty(),
                "match",
                "cannot be used with allow_duplicates, which compares nothing",
            ),
            (
                self.delete_on_read && self.by_record_time.is_some(),
                "by_record_time",
                WHOLE_OBJECTS,
            ),
            (
                self.delete_on_read && self.condition.is_some(),
                "where",
                ONLY_COPY,
            ),
            (
                self.delete_on_read && self.filter.is_some(),
                "filter",
                ONLY_COPY,
            ),
            (
                self.delete_on_read && self.limit.is_some(),
                "limit",
                ONLY_COPY,
            ),
            (
                self.prefilter.is_some() && (self.storage.is_some() || self.max_empty_polls > 0),
                "skim",
                "is for searches, which keep no progress and do not poll; remove storage, and set max_empty_polls to 0",
            ),
            (
                self.storage.is_some() && self.limit.is_some(),
                "limit",
                "is for previews, which keep no progress; remove storage",
            ),
        ];
        conflicts
            .into_iter()
            .find_map(|(applies, key, why)| applies.then_some((key, why)))
    }

    /// Makes a shard own a span of record time, in place of a share of the objects.
    ///
    /// Equal records then fall to one shard, so none takes another's row for its own. Only a replay
    /// whose tables decide may do this: its progress so far is by objects.
    pub fn divide_by_time(&mut self) {
        let Some(whole) = self
            .by_record_time
            .as_ref()
            .filter(|_| self.shard != Shard::WHOLE)
        else {
            return;
        };
        self.range = self.shard.span_of(&self.range);
        self.by_record_time = Some(whole.narrowed(&self.range));
        self.shard = Shard::WHOLE;
        self.is_span = true;
    }

    /// The whole seconds that the range lies in.
    pub fn seconds(&self) -> Range<i64> {
        let is_whole = self.range.end.subsec_nanosecond() == 0;
        self.range.start.as_second()..self.range.end.as_second() + i64::from(!is_whole)
    }

    /// The partitions to read, until records show that they are not enough.
    pub fn first_partitions(&self) -> Range<Timestamp> {
        self.allowance.first.around(&self.range)
    }

    /// The times of the records to send from every partition.
    pub fn times(&self) -> Times {
        self.by_record_time
            .as_ref()
            .map_or(Times::ALL, RecordRange::times)
    }

    /// The times of the records to send from `partition`.
    pub fn times_in(&self, partition: &Period) -> Times {
        self.by_record_time
            .as_ref()
            .map_or(Times::ALL, |range| range.times_in(partition))
    }

    /// Whether it takes records of any of these `times`, in nanoseconds since 1970.
    pub fn takes_any_of(&self, times: &RangeInclusive<u64>) -> bool {
        self.by_record_time.is_none()
            || (*times.start() < end_nanos(self.range.end)
                && unix_nanos(self.range.start) <= *times.end())
    }

    /// What progress through `source` belongs to. A condition leaves records out, and a format
    /// decides what they are, so each has progress of its own.
    pub fn scope(&self, source: &str) -> String {
        let formats = self.formats.identity();
        let filter = self.filter.as_deref().map_or("", Filter::identity);
        match &self.condition {
            Some(condition) => format!("{source}\0{}{formats}{filter}", condition.text()),
            None => format!("{source}{formats}{filter}"),
        }
    }

    /// Whether a condition or a filter chooses among the records of the range.
    pub fn is_narrowed(&self) -> bool {
        self.condition.is_some() || self.filter.is_some()
    }

    /// Fails if its condition cannot test the records of one of `signals` that it has to.
    pub fn check_condition(&self, mut signals: Vec<Signal>) -> Result<(), InvalidValue> {
        signals.retain(|signal| {
            self.filter
                .as_ref()
                .is_none_or(|filter| filter.may_match(*signal))
        });
        let checked = self
            .condition
            .as_ref()
            .map_or(Ok(()), |condition| condition.check(&signals));
        Ok(checked.map_err(|why| format!("where: {why}"))?)
    }

    /// The range with both ends included, as it is written.
    pub fn describe_range(&self) -> String {
        describe_range(&self.range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range(start: &str, end: &str) -> Result<String, String> {
        let settings =
            Settings::from_yaml("r", &format!("starting_time: {start}\nending_time: {end}"))
                .unwrap();
        Selection::parse(settings)
            .map(|selection| selection.describe_range())
            .map_err(|error| error.to_string())
    }

    #[test]
    fn the_end_includes_the_whole_minute_or_day_that_it_names() {
        assert_eq!(
            range("2024-03-01T13:00", "2024-03-01T13:00").unwrap(),
            "2024-03-01T13:00:00Z to 2024-03-01T13:00:59Z"
        );
        assert_eq!(
            range("2024-03-01", "2024-03-02").unwrap(),
            "2024-03-01T00:00:00Z to 2024-03-02T23:59:59Z"
        );
        assert_eq!(
            range("2024-03-01 13:00", "2024-03-01T16:30:10+02:00").unwrap(),
            "2024-03-01T13:00:00Z to 2024-03-01T14:30:10Z"
        );
    }

    #[test]
    fn far_ends_are_accepted() {
        assert!(
            range("0001-01-01", "9999-12-31T23:59")
                .unwrap()
                .starts_with("1970-01-01T00:00:00Z to 999")
        );
    }

    #[test]
    fn a_bad_range_names_its_key() {
        assert!(
            range("2024-03-01T13:01", "2024-03-01T13:00")
                .unwrap_err()
                .contains("ending_time: is before")
        );
        assert!(
            range("2024-02-30T13:00", "2024-03-01T13:00")
                .unwrap_err()
                .contains("starting_time: \"2024-02-30")
        );
    }
}
