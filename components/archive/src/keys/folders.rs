//! Folders that spell a date, such as `2024/03/01/` or `dt=20240301/hour=13/`.

use jiff::Span;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::period::{PLAUSIBLE_YEARS, Period};

/// For the year, the month, the day, the hour and the minute, the labels that a folder may have.
const LABELS: [&[&str]; 5] = [
    &[
        "year", "y", "yyyy", "yr", "date", "dt", "ds", "day", "ymd", "datehour", "hour", "month",
        "time",
    ],
    &["month", "m", "mm", "mo"],
    &["day", "d", "dd"],
    &["hour", "h", "hh", "hr"],
    &["minute", "m", "min", "mm"],
];
const FIELD_NAMES: [&str; 5] = ["%Y", "%m", "%d", "%H", "%M"];

/// A year, and as many as are known of its month, day, hour, minute and second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Digits {
    fields: [i16; 6],
    count: usize,
}

impl Digits {
    /// These fields and then those in `text`, whose digits may have any signs between them.
    pub fn followed_by(mut self, text: &str) -> Option<Self> {
        for mut run in text.split(|letter: char| !letter.is_ascii_digit()) {
            while !run.is_empty() {
                let (field, rest) = run.split_at_checked(if self.count == 0 { 4 } else { 2 })?;
                *self.fields.get_mut(self.count)? = field.parse().ok()?;
                self.count += 1;
                run = rest;
            }
        }
        self.start().map(|_| self)
    }

    /// These fields, if they are a day's, and then a time of that day.
    pub fn with_clock(self, clock: &str) -> Option<Self> {
        (self.count == 3).then(|| self.followed_by(clock))?
    }

    pub fn has_month(&self) -> bool {
        self.count >= 2
    }

    /// No more than its first so many fields.
    fn shortened(self, count: usize) -> Self {
        Self {
            count: self.count.min(count),
            ..self
        }
    }

    fn start(&self) -> Option<DateTime> {
        let field = |place: usize, least| {
            if place < self.count {
                self.fields[place] as i8
            } else {
                least
            }
        };
        let year = Some(self.fields[0]).filter(|year| PLAUSIBLE_YEARS.contains(year))?;
        DateTime::new(
            year,
            field(1, 1),
            field(2, 1),
            field(3, 0),
            field(4, 0),
            field(5, 0),
            0,
        )
        .ok()
    }

    pub fn period(&self, zone: &TimeZone) -> Option<Period> {
        let length = match self.count {
            1 => Span::new().years(1),
            2 => Span::new().months(1),
            3 => Span::new().days(1),
            4 => Span::new().hours(1),
            5 => Span::new().minutes(1),
            _ => Span::new().seconds(1),
        };
        Period::starting_at(self.start()?, length, zone)
    }
}

/// Folders that follow each other and spell one date.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct DatedFolders {
    /// Where the first begins in their path.
    pub start: usize,
    /// Where the last ends, after its slash.
    pub end: usize,
    pub digits: Digits,
}

impl DatedFolders {
    /// The last in `path` that give a month, or else the last of any.
    pub fn last_in(path: &str) -> Option<Self> {
        Self::each_in(path).max_by_key(|folders| folders.digits.has_month())
    }

    /// Those that `path` ends in.
    pub fn ending(path: &str) -> Option<Self> {
        Self::each_in(path)
            .last()
            .filter(|folders| folders.end == path.len())
    }

    /// Each date, as it stands after each of its folders.
    fn each_in(path: &str) -> impl Iterator<Item = Self> {
        let mut end = 0;
        let mut current = None::<Self>;
        path.split_inclusive('/').filter_map(move |folder| {
            let start = end;
            end += folder.len();
            let name = folder.trim_end_matches('/');
            let longer =
                current.and_then(|before| Some((before.start, step(before.digits, name)?)));
            let found = longer.or_else(|| Some((start, step(Digits::default(), name)?)));
            current = found.map(|(start, digits)| Self { start, end, digits });
            current
        })
    }

    /// How they are written in `path`, as a strftime format.
    pub fn format(&self, path: &str) -> String {
        let mut names = FIELD_NAMES.into_iter();
        let mut format = String::new();
        let mut rest = &path[self.start..self.end - 1];
        while let Some(at) = rest.find(|letter: char| letter.is_ascii_digit()) {
            let name = names.next().unwrap_or("%S");
            let width = if name == "%Y" { 4 } else { 2 };
            let digits = rest[at..]
                .bytes()
                .take(width)
                .take_while(u8::is_ascii_digit)
                .count();
            format.extend([&rest[..at], name]);
            rest = &rest[at + digits..];
        }
        format + rest
    }
}

/// `digits` with the fields of one more folder, if that is its `name`'s whole meaning.
fn step(digits: Digits, name: &str) -> Option<Digits> {
    let labels = LABELS.get(digits.count)?;
    let value = match name.split_once('=') {
        Some((label, value)) => labels
            .iter()
            .any(|known| known.eq_ignore_ascii_case(label))
            .then_some(value)?,
        None => name,
    };
    let is_part = |byte: u8| byte.is_ascii_digit() || b"-_.:T".contains(&byte);
    if !value.starts_with(|first: char| first.is_ascii_digit()) || !value.bytes().all(is_part) {
        return None;
    }
    match value.len() {
        1 if value.len() < name.len() => digits.followed_by(&format!("0{value}")),
        // Six digits are more likely an id than a month.
        6 if digits.count == 0 => None,
        // Further on, a year begins another date.
        4.. if digits.count > 0 => None,
        _ => digits
            .followed_by(value)
            .map(|digits| digits.shortened(FIELD_NAMES.len())),
    }
}
