//! Guessing the time of a key whose layout is not known. A guess raises doubt, and never selects an
//! object.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::layout::split_key;
use crate::period::{PLAUSIBLE_YEARS, Period};

/// Words that stand between the numbers of a date, as in `year=2024/month=03`.
const LABELS: [&str; 9] = ["month", "day", "hour", "m", "d", "h", "mm", "dd", "hh"];
/// From 2001 to 2033. Other numbers of ten digits are more likely ids.
const PLAUSIBLE_SECONDS: std::ops::Range<i64> = 1_000_000_000..2_000_000_000;

/// Every reading of the dates in `key`, to the hour at most.
pub(super) fn periods_in(key: &str, zone: &TimeZone) -> Vec<Period> {
    let words = words_of(key);
    let mut periods = Vec::new();
    for start in 0..words.len() {
        let rest = &words[start..];
        periods.extend(year_first(rest, zone));
        periods.extend(run_together(rest, zone));
        periods.extend(since_1970(rest[0], zone));
        if let [first, second, year, ..] = *rest {
            periods.extend(year_first(&[year, second, first], zone));
            periods.extend(year_first(&[year, first, second], zone));
        }
    }
    if periods.is_empty() {
        // A number that only looks like a year is common in names, so it counts only as a folder.
        let folders = split_key(key)
            .0
            .split('/')
            .map(|folder| folder.trim_start_matches("year="));
        let new_years = folders.filter_map(|folder| Date::new(year(folder)?, 1, 1).ok());
        periods.extend(new_years.filter_map(|day| from_midnight(day, Span::new().years(1), zone)));
    }
    periods
}

fn words_of(key: &str) -> Vec<&str> {
    // `T` and `Z` are a part of times such as `2024-03-01T13Z`.
    let words =
        key.split(|letter: char| !letter.is_ascii_alphanumeric() || letter == 'T' || letter == 'Z');
    words
        .filter(|word| !word.is_empty() && !LABELS.contains(word))
        .collect()
}

/// A year and a month, and as much as follows of a day and an hour.
fn year_first(words: &[&str], zone: &TimeZone) -> Option<Period> {
    let field = |index: usize| {
        words
            .get(index)
            .filter(|word| word.len() <= 2)?
            .parse::<i8>()
            .ok()
    };
    let month = Date::new(year(words.first()?)?, field(1)?, 1).ok()?;
    let Some(day) = field(2) else {
        return from_midnight(month, Span::new().months(1), zone);
    };
    let day = Date::new(month.year(), month.month(), day).ok()?;
    match field(3).and_then(|hour| Time::new(hour, 0, 0, 0).ok()) {
        Some(hour) => Period::starting_at(day.to_datetime(hour), Span::new().hours(1), zone),
        None => from_midnight(day, Span::new().days(1), zone),
    }
}

/// A date such as `20240301`, with any hour in the same word or the next.
fn run_together(words: &[&str], zone: &TimeZone) -> Option<Period> {
    let word = *words.first()?;
    if ![8, 10, 12, 14].contains(&word.len()) || !is_number(word) {
        return None;
    }
    let next = words
        .get(1)
        .filter(|next| [2, 4, 6].contains(&next.len()) && is_number(next));
    let hour = word
        .get(8..10)
        .or(next.map(|next| &next[..2]))
        .unwrap_or_default();
    year_first(&[&word[..4], &word[4..6], &word[6..8], hour], zone)
}

/// Seconds since 1970, or their thousandths, millionths or billionths.
fn since_1970(word: &str, zone: &TimeZone) -> Option<Period> {
    if ![10, 13, 16, 19].contains(&word.len()) || !is_number(word) {
        return None;
    }
    let seconds = word[..10]
        .parse()
        .ok()
        .filter(|seconds| PLAUSIBLE_SECONDS.contains(seconds))?;
    let time = zone.to_datetime(Timestamp::from_second(seconds).ok()?);
    Period::starting_at(
        time.date().at(time.hour(), 0, 0, 0),
        Span::new().hours(1),
        zone,
    )
}

fn year(word: &str) -> Option<i16> {
    word.parse()
        .ok()
        .filter(|year| word.len() == 4 && PLAUSIBLE_YEARS.contains(year))
}

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

fn from_midnight(day: Date, length: Span, zone: &TimeZone) -> Option<Period> {
    Period::starting_at(day.to_datetime(Time::MIN), length, zone)
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_key_is_dated_to_when_it_was_written_and_not_years_later(
            format in prop::sample::select(vec![
                "%Y/%m/%d/%H/%M/a", "year=%Y/month=%-m/day=%-d/a", "dt=%Y%m%d/hour=%H/a", "%Y%m%d%H%M%S", "%FT%TZ",
                "%Y%m%dT%H%MZ", "%d-%m-%Y/a", "%m/%d/%Y/a", "%Y/%j/a", "%Y/%b/%d/a", "%s", "%s123",
            ]),
            second in 1_500_000_000..1_900_000_000i64,
        ) {
            let time = Timestamp::from_second(second).unwrap();
            let periods = periods_in(&format!("otel/{}-logs_418230977.json", time.strftime(format)), &TimeZone::UTC);
            let holds = |time: Timestamp| periods.iter().any(|period| period.overlaps(&(time..time + SignedDuration::from_secs(1))));
            prop_assert!(holds(time));
            prop_assert!(!holds(time + SignedDuration::from_hours(24 * 800)));
        }

        #[test]
        fn any_key_gives_only_real_periods(key in "(year=|20[0-9]{2}|[0-9]{1,19}|/|é|-|T){0,12}") {
            prop_assert!(periods_in(&key, &TimeZone::UTC).iter().all(|period| period.start < period.end));
        }
    }
}
