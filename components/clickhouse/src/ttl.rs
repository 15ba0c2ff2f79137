//! When a table deletes its rows. ClickHouse accepts a row that is already past its TTL, and never
//! shows it.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::sql::{identifier, split_outside_brackets};

/// The rules by which a table deletes rows.
#[derive(Debug, Default)]
pub(crate) struct Ttl {
    lifetimes: Vec<Lifetime>,
    /// How many there are, understood or not.
    pub rules: usize,
    /// The rules as the server prints them. Empty if there are none.
    pub text: String,
}

#[derive(Debug)]
struct Lifetime {
    span: Span,
    /// It counts from the start of the row's day.
    from_midnight: bool,
}

impl Ttl {
    /// Reads `system.tables.engine_full` of a standard table, which may have columns derived from
    /// its time.
    pub fn parse(engine_full: &str, time_column: &str) -> Self {
        Self::counting_from(
            engine_full,
            &[time_column, "TimestampTime", "TimestampDate"],
        )
    }

    /// The same for any table. The row's time is in each of `time_columns`.
    pub fn counting_from(engine_full: &str, time_columns: &[&str]) -> Self {
        let clauses = split_outside_brackets(engine_full, " SETTINGS ")[0];
        let Some(rules) = split_outside_brackets(clauses, " TTL ").get(1).copied() else {
            return Self::default();
        };
        let keeps_rows = |rule: &&str| {
            let actions = [" TO DISK ", " TO VOLUME ", " RECOMPRESS "];
            actions
                .iter()
                .any(|action| split_outside_brackets(rule, action).len() > 1)
        };
        let mut rules = split_outside_brackets(rules, ", ");
        rules.retain(|rule| !keeps_rows(rule));
        let lifetimes: Vec<_> = rules
            .iter()
            .filter_map(|rule| Lifetime::parse(rule, time_columns))
            .collect();
        Self {
            rules: rules.len(),
            lifetimes,
            text: rules.join(", "),
        }
    }

    /// How many rules are a fixed time after the row's own.
    pub fn understood_rules(&self) -> usize {
        self.lifetimes.len()
    }

    pub fn has_opaque_rule(&self) -> bool {
        self.understood_rules() < self.rules
    }

    /// Rows from before the returned instant have expired by `now`.
    pub fn cutoff(&self, now: Timestamp) -> Option<Timestamp> {
        let cutoff = |lifetime: &Lifetime| {
            let last_expired = now
                .to_zoned_datetime(TimeZone::UTC)
                .checked_sub(lifetime.span)
                .ok()?;
            Some(if lifetime.from_midnight {
                last_expired
                    .tomorrow()
                    .ok()?
                    .start_of_day()
                    .ok()?
                    .timestamp()
            } else {
                // The server compares whole seconds.
                Timestamp::from_second(last_expired.timestamp().as_second() + 1).ok()?
            })
        };
        self.lifetimes.iter().filter_map(cutoff).max()
    }

    /// When a row from `time` expires.
    pub fn expiry(&self, time: Timestamp) -> Option<Timestamp> {
        let expiry = |lifetime: &Lifetime| {
            let time = time.to_zoned_datetime(TimeZone::UTC);
            let start = if lifetime.from_midnight {
                time.start_of_day().ok()?
            } else {
                time
            };
            Some(start.checked_add(lifetime.span).ok()?.timestamp())
        };
        self.lifetimes.iter().filter_map(expiry).min()
    }

    /// Rows from after the returned instant would expire later than `DateTime` can count, which
    /// wraps to the past.
    pub fn horizon(&self) -> Option<Timestamp> {
        let end_of_time = Timestamp::from_second(u32::MAX.into())
            .ok()?
            .to_zoned_datetime(TimeZone::UTC);
        self.lifetimes
            .iter()
            .filter_map(|lifetime| Some(end_of_time.checked_sub(lifetime.span).ok()?.timestamp()))
            .min()
    }
}

impl Lifetime {
    /// Reads `TIME + toIntervalUNIT(COUNT)`, the form in which the server prints an `INTERVAL`.
    fn parse(rule: &str, time_columns: &[&str]) -> Option<Self> {
        let (base, interval) = rule
            .trim_end_matches(" DELETE")
            .split_once(" + toInterval")?;
        let (function, column) = base
            .strip_suffix(')')
            .and_then(|call| call.split_once('('))
            .unwrap_or(("", base));
        let is_row_time = time_columns
            .iter()
            .any(|name| *name == column || identifier(name) == column);
        if !is_row_time || !["", "toDateTime", "toDate", "toStartOfDay"].contains(&function) {
            return None;
        }
        let (unit, count) = interval.strip_suffix(')')?.split_once('(')?;
        let count: i64 = count.parse().ok()?;
        let span = match unit {
            "Second" => Span::new().try_seconds(count),
            "Minute" => Span::new().try_minutes(count),
            "Hour" => Span::new().try_hours(count),
            "Day" => Span::new().try_days(count),
            "Week" => Span::new().try_weeks(count),
            "Month" => Span::new().try_months(count),
            "Quarter" => Span::new().try_months(count.checked_mul(3)?),
            "Year" => Span::new().try_years(count),
            _ => return None,
        };
        let from_midnight =
            column == "TimestampDate" || ["toDate", "toStartOfDay"].contains(&function);
        Some(Self {
            span: span.ok()?,
            from_midnight,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_deleting_rule_sets_the_cutoff() {
        let now = "2025-03-10T12:00:00Z".parse().unwrap();
        for (clause, cutoff, opaque) in [
            ("", None, false),
            (
                " TTL toDateTime(Timestamp) + toIntervalDay(3)",
                Some("2025-03-07T12:00:01Z"),
                false,
            ),
            (
                " TTL TimestampTime + toIntervalMonth(1)",
                Some("2025-02-10T12:00:01Z"),
                false,
            ),
            (
                " TTL TimestampDate + toIntervalDay(3)",
                Some("2025-03-08T00:00:00Z"),
                false,
            ),
            (
                " TTL Timestamp + toIntervalDay(1) TO VOLUME 'a, b'",
                None,
                false,
            ),
            (
                " TTL Timestamp + toIntervalHour(1) RECOMPRESS CODEC(ZSTD(9)), Timestamp + \
                 toIntervalYear(1)",
                Some("2024-03-10T12:00:01Z"),
                false,
            ),
            (
                " TTL Timestamp + toIntervalDay(1) WHERE SeverityText IN ('a', 'b')",
                None,
                true,
            ),
            (" TTL InsertedAt + toIntervalDay(1)", None, true),
        ] {
            let engine = format!(
                "ReplicatedMergeTree('/a TTL b', 'r') ORDER BY (a, b){clause} SETTINGS a = 1, b = \
                 2"
            );
            let ttl = Ttl::parse(&engine, "Timestamp");
            assert_eq!(
                ttl.cutoff(now).map(|time| time.to_string()).as_deref(),
                cutoff,
                "{clause}"
            );
            assert_eq!(ttl.has_opaque_rule(), opaque, "{clause}");
        }
    }
}
