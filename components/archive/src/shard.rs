//! Dividing a range among collectors that never talk to each other.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use freshet_config::InvalidValue;
use freshet_model::Token;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

const MOST_SHARDS: u32 = 10_000;

/// One of several parts of a replay, written `I/N` with `I` from 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shard {
    /// Which part.
    pub index: u32,
    /// Of how many.
    pub count: u32,
}

impl Shard {
    /// The only part of a replay that is not divided.
    pub const WHOLE: Self = Self { index: 0, count: 1 };

    /// Shards of different releases must agree, so this never changes. An overwritten object stays
    /// in its shard.
    pub(crate) fn owns(self, key: &str) -> bool {
        self.count == 1
            || u128::from_be_bytes(*Token::default().child(key).as_bytes()) % u128::from(self.count)
                == u128::from(self.index)
    }

    /// Its share of `range`, in whole minutes. Together the shards' spans make up the range.
    pub(crate) fn span_of(self, range: &Range<Timestamp>) -> Range<Timestamp> {
        let length = range.start.duration_until(range.end);
        let edge = |index: u32| {
            let exact = range.start + length * index.cast_signed() / self.count.cast_signed();
            let minute = TimestampRound::new()
                .smallest(Unit::Minute)
                .mode(RoundMode::Ceil);
            match index {
                0 => range.start,
                _ => exact.round(minute).unwrap_or(exact).min(range.end),
            }
        };
        edge(self.index)..edge(self.index + 1)
    }

    /// Why progress that was made as one of `earlier` shards is of no use to this one.
    pub fn refusal(self, earlier: u32) -> String {
        let parts = |count| {
            if count == 1 {
                "undivided".to_owned()
            } else {
                format!("in {count} shards")
            }
        };
        format!(
            "this replay was begun {} and would now run {}, so its progress does not fit. Finish \
             it as it was begun, or give --restart, which forgets the progress",
            parts(earlier),
            parts(self.count)
        )
    }
}

impl FromStr for Shard {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let number = |text: &str| text.trim().parse::<u32>().ok();
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| number(index).zip(number(count)));
        match numbers.ok_or("expected I/N, such as 0/4 for the first of four shards")? {
            (_, count) if !(1..=MOST_SHARDS).contains(&count) => {
                Err(format!("there can be 1 to {MOST_SHARDS} shards").into())
            }
            (index, count) if index >= count => Err(format!(
                "shards are numbered from 0, so those of {count} are 0/{count} to {}/{count}",
                count - 1
            )
            .into()),
            (index, count) => Ok(Self { index, count }),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owners(key: &str, count: u32) -> Vec<u32> {
        (0..count)
            .filter(|index| {
                Shard {
                    index: *index,
                    count,
                }
                .owns(key)
            })
            .collect()
    }

    #[test]
    fn every_key_has_one_owner_and_the_shares_are_even() {
        let mut shares = [0; 7];
        for number in 0..7000 {
            let [owner] = owners(&format!("minute={}/logs_{number}.json", number % 60), 7)[..]
            else {
                panic!()
            };
            shares[owner as usize] += 1;
        }
        assert!(
            shares.iter().all(|share| (900..1100).contains(share)),
            "{shares:?}"
        );
    }

    /// The first 16 bytes of the SHA-256 of 16 zero bytes and the key, modulo the count.
    #[test]
    fn the_division_is_that_of_every_release() {
        assert_eq!(owners("year=2024/logs_1.json", 1000), [973]);
    }

    #[test]
    fn numbering_from_one_is_caught_at_the_last_shard() {
        assert_eq!(" 3 / 4".parse(), Ok(Shard { index: 3, count: 4 }));
        assert!("4/4".parse::<Shard>().unwrap_err().0.contains("0/4 to 3/4"));
        assert!(
            ["4", "0/0", "-1/2", "0/10001"]
                .iter()
                .all(|text| text.parse::<Shard>().is_err())
        );
    }
}
