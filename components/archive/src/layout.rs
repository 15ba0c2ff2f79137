//! Reading an archive's keys: which folders are the partition, what time it stands for, and which
//! signal a file holds.

use freshet_config::InvalidValue;
use freshet_model::Signal;
use jiff::civil::{DateTime, datetime};
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::period::Period;

/// Of the files that `freshet index` writes.
pub(crate) const INDEX_EXTENSION: &str = ".freshet-index";
pub(crate) const DEFAULT_FORMAT: &str = freshet_codec::DEFAULT_PARTITION_FORMAT;

/// Times for trying a format out. The first has fields that all have two digits and differ. The
/// others have fields of one digit or zero, and lie at the ends of weeks and years.
const SAMPLES: [DateTime; 8] = [
    datetime(2023, 11, 24, 21, 55, 45, 0),
    datetime(2000, 1, 1, 0, 0, 0, 0),
    datetime(2001, 1, 1, 1, 1, 1, 0),
    datetime(1999, 9, 9, 9, 9, 9, 0),
    datetime(2021, 1, 2, 0, 0, 0, 0),
    datetime(2024, 12, 31, 23, 59, 59, 0),
    datetime(2010, 1, 11, 12, 10, 5, 0),
    datetime(2039, 10, 9, 9, 30, 0, 0),
];

#[derive(Debug, Clone)]
pub(crate) struct Layout {
    /// The format of the first folder, of the first two, and so on. Empty when keys carry no time.
    formats: Vec<String>,
    zone: TimeZone,
    /// How many of the folders a file must lie under. Writers have used the minute layout without
    /// its minutes.
    least_depth: usize,
    /// A folder of the format, if it stands for less time than can be told from it.
    vague_folder: Option<String>,
}

/// Where a key lies in the layout.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Place {
    /// The length of what precedes the partition folders.
    pub root: usize,
    /// How many partition folders follow.
    pub depth: usize,
    pub period: Period,
}

impl Place {
    /// What follows the partition in `key`. Without partitions, that is the file name.
    pub fn name<'a>(&self, key: &'a str) -> &'a str {
        match self.depth {
            0 => split_key(key).1,
            depth => key[self.root..]
                .splitn(depth + 1, '/')
                .last()
                .unwrap_or_default(),
        }
    }
}

impl Layout {
    pub fn new(format: &str, zone: TimeZone) -> Result<Self, InvalidValue> {
        // %D stands for three folders, but %%D is text.
        let expanded: Vec<_> = format
            .split("%%")
            .map(|part| part.replace("%D", "%m/%d/%y"))
            .collect();
        let expanded = expanded.join("%%");
        let folders = folders_of(&expanded);
        let formats: Vec<_> = (1..=folders.len())
            .map(|depth| folders[..depth].join("/"))
            .collect();
        let ends_in_minutes = folders
            .last()
            .is_some_and(|last| last.contains("%M") && last.matches('%').count() == 1);
        let least_depth = folders.len() - usize::from(ends_in_minutes && folders.len() > 1);
        let mut layout = Self {
            formats,
            zone,
            least_depth,
            vague_folder: None,
        };
        let Some(whole) = layout.formats.last() else {
            return Ok(layout);
        };

        let written = folders_of(format).join("/");
        SAMPLES
            .into_iter()
            .try_for_each(|sample| layout.try_out(&written, sample))?;
        if let Some(field) = field_that_runs_on(whole) {
            return Err(format!(
                "the time cannot be told: %{field} has no fixed width, and a number follows it"
            )
            .into());
        }
        layout.vague_folder = SAMPLES
            .into_iter()
            .find_map(|sample| layout.vague_folder_at(&written, sample));
        Ok(layout)
    }

    /// Checks that a file written at `sample` would be found for that time.
    fn try_out(&self, format: &str, sample: DateTime) -> Result<(), InvalidValue> {
        let sample = self
            .zone
            .to_zoned_datetime(sample)
            .map_err(|error| error.to_string())?;
        let folders = strtime::format(format, &sample)
            .map_err(|error| format!("not a strftime format: {error}"))?;
        let second = sample.timestamp()..sample.timestamp() + SignedDuration::from_secs(1);
        // A listing passes over a folder at any depth whose period is outside the range.
        let ends = folders
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([folders.len()]);
        let periods: Option<Vec<_>> = ends
            .zip(1..)
            .map(|(end, depth)| self.period(&folders[..end], depth))
            .collect();
        if let Some(periods) = periods
            && periods.len() == self.depth()
            && periods.last() != Some(&Period::ALWAYS)
            && periods.iter().all(|period| period.overlaps(&second))
        {
            return Ok(());
        }
        Err(format!(
            "the time cannot be told from a folder such as {folders:?}; \"\" reads every key"
        )
        .into())
    }

    /// The folder that is written at `sample`, unless it is also written at both ends of the period
    /// that it is taken for.
    fn vague_folder_at(&self, format: &str, sample: DateTime) -> Option<String> {
        let folders_at = |time: Timestamp| {
            strtime::format(format, &time.to_zoned_datetime(self.zone.clone())).ok()
        };
        let folders = folders_at(self.zone.to_zoned_datetime(sample).ok()?.timestamp())?;
        let period = self.period(&folders, self.depth())?;
        let ends = [period.start, period.end - SignedDuration::from_secs(1)];
        let is_exact = ends
            .into_iter()
            .all(|end| folders_at(end).as_ref() == Some(&folders));
        (!is_exact).then_some(folders)
    }

    /// An example, if the format is only partly understood. Such folders are taken for a longer
    /// period than their own.
    pub fn vague_folder(&self) -> Option<&str> {
        self.vague_folder.as_deref()
    }

    /// About how long one partition lasts. `None` when keys carry no time.
    pub fn partition_length(&self) -> Option<std::time::Duration> {
        let sample = self.zone.to_zoned_datetime(SAMPLES[0]).ok()?;
        let folders = strtime::format(self.formats.last()?, &sample).ok()?;
        let period = self
            .period(&folders, self.depth())
            .filter(|period| *period != Period::ALWAYS)?;
        Some(period.length().unsigned_abs())
    }

    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    /// The number of folders in a whole partition.
    pub fn depth(&self) -> usize {
        self.formats.len()
    }

    pub fn least_depth(&self) -> usize {
        self.least_depth
    }

    pub fn describe(&self) -> String {
        match self.formats.last() {
            Some(format) => format!(
                "{format} in {}",
                self.zone.iana_name().unwrap_or("the local zone")
            ),
            None => "none".to_owned(),
        }
    }

    /// The period of `folders`, which must be the first `depth` folders of a partition, without a
    /// final slash.
    fn period(&self, folders: &str, depth: usize) -> Option<Period> {
        Period::of(
            BrokenDownTime::parse(self.formats.get(depth.checked_sub(1)?)?, folders).ok()?,
            &self.zone,
        )
    }

    /// How far the folders of `key` follow the format from `root` on.
    pub fn place_under(&self, key: &str, root: usize) -> Option<Place> {
        let rest = key.get(root..)?;
        let ends = rest.match_indices('/').map(|(end, _)| end).zip(1..);
        ends.map_while(|(end, depth)| {
            Some(Place {
                root,
                depth,
                period: self.period(&rest[..end], depth)?,
            })
        })
        .last()
    }

    /// The first place in `key`, at any depth, that `accept` takes.
    pub fn find(&self, key: &str, accept: impl Fn(&Place) -> bool) -> Option<Place> {
        let roots = std::iter::once(0).chain(key.match_indices('/').map(|(slash, _)| slash + 1));
        roots
            .filter_map(|root| self.place_under(key, root))
            .find(accept)
    }
}

fn folders_of(format: &str) -> Vec<&str> {
    format
        .split('/')
        .filter(|folder| !folder.is_empty())
        .collect()
}

/// The first field of varying width with nothing to mark its end, as in `%-m%-d`, where 111 is two
/// different days.
fn field_that_runs_on(mut format: &str) -> Option<&str> {
    loop {
        let (_, from_field) = format.split_once('%')?;
        let end =
            from_field.find(|letter: char| letter.is_ascii_alphabetic() || letter == '%')? + 1;
        let (field, rest) = from_field.split_at(end);
        let varies = field
            .contains(|flag| matches!(flag, '-' | '_' | '1'..='9' | 'e' | 'k' | 'l' | 'f' | 's'));
        let number_follows = match rest.strip_prefix('%') {
            Some(next) => !next.starts_with(['%', 'a', 'A', 'b', 'B', 'h', 'p', 'P']),
            None => rest.starts_with(|next: char| next.is_ascii_digit()),
        };
        if varies && number_follows {
            return Some(field);
        }
        format = rest;
    }
}

/// The folder of `key` with its final slash, and the file name.
pub(crate) fn split_key(key: &str) -> (&str, &str) {
    key.split_at(key.rfind('/').map_or(0, |slash| slash + 1))
}

/// The signal in a file name. The writer's `file_prefix` comes first and may hold any word, so the
/// last one counts.
pub(crate) fn named_signal(key: &str) -> Option<Signal> {
    let name = split_key(key).1;
    let last_mention = |signal: Signal| {
        let mentions = name.rmatch_indices(signal.name()).map(|(at, _)| at);
        let mut mentions =
            mentions.filter(|at| name[at + signal.name().len()..].starts_with(['_', '.', '-']));
        Some((mentions.next()?, signal))
    };
    Signal::OTLP
        .into_iter()
        .filter_map(last_mention)
        .max()
        .map(|(_, signal)| signal)
}

/// Folder markers, and the hidden and bookkeeping files that tools leave beside data.
pub(crate) fn is_clutter(key: &str) -> bool {
    let name = split_key(key).1;
    name.is_empty()
        || name.starts_with('.')
        || name == "_SUCCESS"
        || name.ends_with("_$folder$")
        || name.ends_with(".json.reason")
        || name.ends_with(INDEX_EXTENSION)
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use proptest::prelude::*;

    use super::*;

    fn layout(format: &str, zone: &str) -> Layout {
        Layout::new(format, TimeZone::get(zone).unwrap()).unwrap()
    }

    fn minutes(start: &str, length: i64) -> Range<Timestamp> {
        let start: Timestamp = start.parse().unwrap();
        start..start + SignedDuration::from_mins(length)
    }

    fn wanted(layout: &Layout, key: &str, range: &Range<Timestamp>) -> bool {
        layout
            .find(key, |place| place.depth >= layout.least_depth())
            .is_some_and(|place| place.period.overlaps(range))
    }

    #[test]
    fn an_hour_folder_is_read_for_any_minute_in_it() {
        let layout = layout(DEFAULT_FORMAT, "UTC");
        let range = minutes("2023-10-01T13:10Z", 40);
        assert!(wanted(
            &layout,
            "a/b//year=2023/month=10/day=01/hour=13/logs_1.json",
            &range
        ));
        assert!(wanted(
            &layout,
            "/year=2023/month=10/day=01/hour=13/minute=49/x/logs_1.json",
            &range
        ));
        assert!(!wanted(
            &layout,
            "year=2023/month=10/day=01/hour=13/minute=50/logs_1.json",
            &range
        ));
        assert!(!wanted(
            &layout,
            "year=2023/month=10/day=01/logs_1.json",
            &range
        ));
        assert!(!wanted(
            &layout,
            "year=2023/month=09/day=31/hour=13/logs_1.json",
            &range
        ));
    }

    #[test]
    fn a_repeated_minute_stands_for_both_times_and_none_between() {
        let layout = layout("%Y/%m/%d/%H/%M", "Europe/Berlin");
        let key = "2024/10/27/02/30/logs_1.json";
        let read_at = |time| wanted(&layout, key, &minutes(time, 1));
        assert_eq!(
            [
                "2024-10-27T00:30Z",
                "2024-10-27T01:00Z",
                "2024-10-27T01:30Z"
            ]
            .map(read_at),
            [true, false, true]
        );
    }

    #[test]
    fn a_format_without_a_year_is_refused() {
        assert!(
            Layout::new("%m/%d", TimeZone::UTC)
                .unwrap_err()
                .0
                .contains("\"11/24\"")
        );
        assert!(
            Layout::new("%Y/%E", TimeZone::UTC)
                .unwrap_err()
                .0
                .contains("strftime")
        );
    }

    #[test]
    fn a_format_that_is_misread_at_some_times_is_refused() {
        for format in [
            "dt=%-m%F",
            "%Y%-m%-d",
            "%-m%N/%F",
            "%G%-y%V",
            "%Y/%m/%e%k",
            "%G/%m/%d",
            "%C/%Y",
            "%Y/%0%D",
        ] {
            let error = Layout::new(format, TimeZone::UTC)
                .map(drop)
                .expect_err(format);
            assert!(
                error.0.contains("the time cannot be told"),
                "{format}: {error}"
            );
        }
    }

    #[test]
    fn a_format_that_skips_a_field_is_known_to_be_vague() {
        for format in [
            "%Y/%m/%H", "%Y/%d", "%Y/%m/%a", "%F/%M", "%F/%p", "%Y/%V/%H",
        ] {
            assert!(
                layout(format, "Europe/Berlin").vague_folder().is_some(),
                "{format}"
            );
        }
        for format in [
            DEFAULT_FORMAT,
            "%Y",
            "%F/%a",
            "%F/%I%p",
            "%s",
            "%Y/%j/%H",
            "%D",
            "",
        ] {
            assert_eq!(
                layout(format, "Europe/Berlin").vague_folder(),
                None,
                "{format}"
            );
        }
    }

    #[test]
    fn an_escaped_percent_sign_is_text() {
        let range = minutes("2024-03-01T13:00Z", 1);
        assert!(wanted(
            &layout("%%D/%D", "UTC"),
            "%D/03/01/24/logs_1.json",
            &range
        ));
    }

    #[test]
    fn the_last_signal_in_the_name_counts() {
        assert_eq!(
            named_signal("traces_/metrics_gw-logs_1.json"),
            Some(Signal::Logs)
        );
        assert_eq!(named_signal("traces.binpb"), Some(Signal::Traces));
        assert_eq!(named_signal("logs_/logstash.json"), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_a_writer_stores_in_the_range_is_wanted(
            format in prop::sample::select(vec![DEFAULT_FORMAT, "%Y/%m/%d/%H", "dt=%F", "%d-%b-%Y/%H%M", "%G/%V", "%Y/%U", "%Y/%V", "%Y/%j", "%Y/%-m/%-d/%-H", "%-d%b%Y", "%D"]),
            zone in prop::sample::select(vec!["UTC", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"]),
            change in prop::sample::select(vec!["2024-10-27T01:00Z", "2024-03-31T01:00Z", "2024-04-07T03:00Z", "2024-04-06T15:00Z", "2024-12-31T23:00Z"]),
            (at, before, after) in (-9000..9000i64, 0..9000i64, 1..9000i64),
        ) {
            let layout = layout(format, zone);
            let at = change.parse::<Timestamp>().unwrap() + SignedDuration::from_secs(at);
            let range = at - SignedDuration::from_secs(before)..at + SignedDuration::from_secs(after);
            let partition = at.in_tz(zone).unwrap().strftime(format).to_string();
            let key = format!("otel/{partition}/logs_1.json");
            prop_assert!(wanted(&layout, &key, &range));
        }

        #[test]
        fn a_folder_is_wanted_on_exactly_the_days_on_which_it_is_written(
            format in prop::sample::select(vec!["%Y/%V", "%Y/%U", "%Y/%W", "%G/%V", "%Y/%m/%V", "%Y/%V/%u", "%Y/%U/%w", "%y-w%V", "%Y/%m"]),
            year in 2019..2030i16,
            written in -10..10i64,
            asked in prop_oneof![-20..20i64, 345..385i64, -385..-345i64],
        ) {
            let layout = layout(format, "UTC");
            let day = |number: i64| minutes(&format!("{year}-01-01T12:00Z"), 1).start + SignedDuration::from_hours(24 * number);
            let folder = |number| day(number).strftime(format).to_string();
            let range = day(asked)..day(asked) + SignedDuration::from_mins(1);
            prop_assert_eq!(layout.vague_folder(), None);
            let key = format!("{}/logs_1.json", folder(written));
            let place = layout.place_under(&key, 0).unwrap();
            prop_assert_eq!(place.depth, layout.depth());
            prop_assert_eq!(place.period.overlaps(&range), folder(asked) == folder(written));
        }

        #[test]
        fn no_key_causes_a_panic(key in "(year=|month=|[0-9]{1,5}|/|é|-|logs_){0,12}") {
            let place = layout(DEFAULT_FORMAT, "Europe/Berlin").find(&key, |_| true);
            prop_assert!(place.is_none_or(|place| key[place.root..].starts_with("year=")));
            prop_assert!(named_signal(&key).is_none() || key.contains("logs_"));
        }
    }
}
