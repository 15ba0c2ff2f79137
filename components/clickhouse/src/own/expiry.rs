//! Which rows a user's table would delete at once.

use freshet_table::Typed;
use jiff::Timestamp;

use crate::ttl::Ttl;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

/// A table's deleting rules, by the written column that each counts from.
pub(super) struct Expiry {
    by_column: Vec<(usize, Ttl)>,
    /// Some rule is not a fixed time after a date or time that is written.
    pub has_opaque_rule: bool,
    /// The rules as the server prints them. Empty if there are none.
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Fate {
    Expired,
    /// Its expiry is later than `DateTime` can count, which wraps to the past.
    BeyondHorizon,
}

impl Expiry {
    /// `time_columns` are the written dates and times, with their places in a row.
    pub fn new<'a>(
        engine_full: &str,
        time_columns: impl Iterator<Item = (usize, &'a str)>,
    ) -> Self {
        let mut by_column = Vec::from_iter(
            time_columns.map(|(index, name)| (index, Ttl::counting_from(engine_full, &[name]))),
        );
        by_column.retain(|(_, ttl)| ttl.understood_rules() > 0);
        let understood: usize = by_column
            .iter()
            .map(|(_, ttl)| ttl.understood_rules())
            .sum();
        let all = Ttl::counting_from(engine_full, &[]);
        Self {
            by_column,
            has_opaque_rule: understood < all.rules,
            text: all.text,
        }
    }

    /// Says what the rules do to a row that is inserted `now`, if they do not let it live.
    pub fn judge(&self, now: Timestamp) -> impl Fn(&[Typed<'_>]) -> Option<Fate> + use<> {
        let bounds = Vec::from_iter(self.by_column.iter().map(|(index, ttl)| {
            let nanos = |time: Timestamp| time.as_nanosecond();
            (
                *index,
                ttl.cutoff(now).map_or(i128::MIN, nanos),
                ttl.horizon().map_or(i128::MAX, nanos),
            )
        }));
        move |row| {
            bounds.iter().find_map(|&(index, cutoff, horizon)| {
                let time = match row[index] {
                    Typed::Time(nanos) => nanos,
                    Typed::Date(days) => i128::from(days) * NANOS_PER_DAY,
                    _ => return None,
                };
                (time < cutoff)
                    .then_some(Fate::Expired)
                    .or((time > horizon).then_some(Fate::BeyondHorizon))
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_counts_from_its_own_column() {
        let engine = "MergeTree ORDER BY a TTL day + toIntervalDay(2), toDateTime(`a t`) + \
                      toIntervalHour(1)";
        let expiry = Expiry::new(engine, [(0, "day"), (1, "a t")].into_iter());
        assert!(!expiry.has_opaque_rule);
        let now = 10 * NANOS_PER_DAY;
        let judge = expiry.judge(Timestamp::from_nanosecond(now).unwrap());
        let fates = [(9, now), (8, now), (9, now - NANOS_PER_DAY), (60_000, now)]
            .map(|(day, time)| judge(&[Typed::Date(day), Typed::Time(time)]));
        assert_eq!(
            fates,
            [
                None,
                Some(Fate::Expired),
                Some(Fate::Expired),
                Some(Fate::BeyondHorizon)
            ]
        );

        assert!(Expiry::new(engine, [(0, "day")].into_iter()).has_opaque_rule);
        let unwritten = "MergeTree TTL TimestampTime + toIntervalDay(1)";
        assert!(Expiry::new(unwritten, [(0, "day")].into_iter()).has_opaque_rule);
    }
}
