//! Matches by the value of a field, and over time.

use std::collections::BTreeMap;

use freshet_model::escape;
use serde_json::json;

use super::paint::{self, Colour, Paint};

/// Once the values take so many bytes, further ones are counted together.
const MOST_VALUE_BYTES: usize = 64 << 20;
/// What a value takes beside its text.
const VALUE_OVERHEAD: usize = 64;
const MOST_BUCKETS: u64 = 30;
/// In seconds. Each is a multiple of the one before, and after the last they double.
const BUCKET_LENGTHS: [u64; 12] = [
    1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200,
];
const NANOS_PER_SECOND: u64 = 1_000_000_000;

#[derive(Default)]
pub struct Counts {
    by_value: BTreeMap<String, u64>,
    bytes: usize,
    others: u64,
}

impl Counts {
    pub fn add(&mut self, value: String) {
        match self.by_value.get_mut(&value) {
            Some(count) => *count += 1,
            None if self.bytes > MOST_VALUE_BYTES => self.others += 1,
            None => {
                self.bytes += value.len() + VALUE_OVERHEAD;
                self.by_value.insert(value, 1);
            }
        }
    }

    pub fn into_values(self) -> Vec<String> {
        self.by_value.into_keys().collect()
    }

    /// The most frequent first.
    pub fn lines(&self, is_json: bool) -> Vec<String> {
        let mut rows = Vec::from_iter(
            self.by_value
                .iter()
                .map(|(value, count)| (&**value, *count)),
        );
        rows.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        rows.extend(
            (self.others > 0).then_some(("(further values, too many to keep apart)", self.others)),
        );
        let width = digits(rows.iter().map(|(_, count)| *count));
        let line = |(value, count): (&str, u64)| match value {
            _ if is_json => {
                json!({"value": Some(value).filter(|value| !value.is_empty()), "count": count})
                    .to_string()
            }
            "" => format!("{count:>width$}  (none)"),
            _ => format!("{count:>width$}  {value}"),
        };
        rows.into_iter()
            .map(|row| escape::line(line(row)).to_string())
            .collect()
    }
}

/// Its buckets grow so that they stay few.
pub struct Histogram {
    seconds: u64,
    by_start: BTreeMap<u64, u64>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            seconds: BUCKET_LENGTHS[0],
            by_start: BTreeMap::new(),
        }
    }
}

impl Histogram {
    pub fn add(&mut self, nanos: u64) {
        self.add_at(nanos / NANOS_PER_SECOND, 1);
        while self
            .ends()
            .is_some_and(|(first, last)| last - first >= MOST_BUCKETS * self.seconds)
        {
            let longer = BUCKET_LENGTHS
                .into_iter()
                .find(|length| *length > self.seconds);
            self.seconds = longer.unwrap_or(2 * self.seconds);
            for (start, count) in std::mem::take(&mut self.by_start) {
                self.add_at(start, count);
            }
        }
    }

    fn add_at(&mut self, second: u64, count: u64) {
        *self
            .by_start
            .entry(second - second % self.seconds)
            .or_default() += count;
    }

    fn ends(&self) -> Option<(u64, u64)> {
        Some((
            *self.by_start.first_key_value()?.0,
            *self.by_start.last_key_value()?.0,
        ))
    }

    pub fn lines(&self, is_json: bool, paint: Paint) -> Vec<String> {
        let Some((first, last)) = self.ends() else {
            return Vec::new();
        };
        let most = self.by_start.values().copied().max().unwrap_or(1);
        let width = digits([most]);
        let line = |start: u64| {
            let count = self.by_start.get(&start).copied().unwrap_or_default();
            let from = paint::moment(start * NANOS_PER_SECOND, 0);
            if is_json {
                return json!({"from": from, "seconds": self.seconds, "count": count}).to_string();
            }
            let room = paint
                .columns
                .saturating_sub(from.len() + width + 4)
                .clamp(1, 80) as u64;
            let bar = "█".repeat((count * room).div_ceil(most) as usize);
            format!("{from}  {count:>width$}  {}", paint.with(Colour::Blue, bar))
                .trim_end()
                .to_owned()
        };
        (first..=last)
            .step_by(self.seconds as usize)
            .map(line)
            .collect()
    }
}

fn digits(counts: impl IntoIterator<Item = u64>) -> usize {
    counts
        .into_iter()
        .max()
        .unwrap_or_default()
        .to_string()
        .len()
}
