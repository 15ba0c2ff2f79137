//! Sorting a block by its table's key, as far as that is understood here.
//!
//! The server checks the order, and sorts what is not. So a mistake costs only its time.

use crate::sql::split_outside_brackets;
use crate::statement::Described;

/// Functions that cut a time to so many seconds.
const ROUNDINGS: [(&str, u64); 10] = [
    ("toDateTime", 1),
    ("toUnixTimestamp", 1),
    ("toStartOfSecond", 1),
    ("toStartOfMinute", 60),
    ("toStartOfFiveMinutes", 300),
    ("toStartOfTenMinutes", 600),
    ("toStartOfFifteenMinutes", 900),
    ("toStartOfHour", 3600),
    ("toStartOfDay", 86_400),
    ("toDate", 86_400),
];

/// One expression of a sorting key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct KeyPart {
    pub column: usize,
    /// Values are cut to a multiple of this.
    pub ticks: u64,
}

/// The parts of the key in `engine`, up to the first that is more than one of `columns`, rounded.
pub(crate) fn sorting_key(engine: &str, columns: &[Described]) -> Vec<KeyPart> {
    let Some(mut key) = split_outside_brackets(engine, " ORDER BY ").get(1).copied() else {
        return Vec::new();
    };
    for next_clause in [" SAMPLE BY ", " TTL ", " SETTINGS "] {
        key = split_outside_brackets(key, next_clause)[0];
    }
    let list = key
        .strip_prefix('(')
        .and_then(|list| list.strip_suffix(')'));
    let expressions = split_outside_brackets(list.unwrap_or(key), ", ").into_iter();
    expressions
        .map_while(|expression| key_part(expression, columns))
        .collect()
}

fn key_part(expression: &str, columns: &[Described]) -> Option<KeyPart> {
    let find = |name: &str| {
        columns
            .iter()
            .position(|column| column.name == name.trim_matches('`'))
    };
    if let Some(column) = find(expression) {
        return Some(KeyPart { column, ticks: 1 });
    }
    let (function, argument) = match expression {
        // The server fills this column of the standard table in.
        "TimestampTime" => ("toDateTime", "Timestamp"),
        _ => expression.strip_suffix(')')?.split_once('(')?,
    };
    let column = find(argument)?;
    let per_second = columns[column].ticks_per_second?;
    let ticks = match ROUNDINGS.iter().find(|(name, _)| *name == function) {
        Some((_, seconds)) => seconds * per_second,
        None => (function == "toUnixTimestamp64Nano").then_some(1)?,
    };
    Some(KeyPart { column, ticks })
}

/// The numbers of `rows`, in the order of their `keys`. Equal rows keep their order.
pub(super) fn sorted(rows: usize, keys: impl Iterator<Item = Option<Vec<u64>>>) -> Vec<usize> {
    // Each key is cut to the bits in which rows differ, and all are packed into one number.
    let row_bits = usize::BITS - rows.leading_zeros();
    let mut used_bits = row_bits;
    let mut packed = vec![0_u128; rows];
    for keys in keys.map_while(|keys| keys) {
        let least = keys.iter().copied().min().unwrap_or_default();
        let greatest = keys.iter().copied().max().unwrap_or_default();
        let bits = u64::BITS - (greatest - least).leading_zeros();
        if used_bits + bits > u128::BITS {
            break;
        }
        used_bits += bits;
        for (number, key) in packed.iter_mut().zip(keys) {
            *number = *number << bits | u128::from(key - least);
        }
    }
    let numbered = packed
        .into_iter()
        .enumerate()
        .map(|(row, key)| key << row_bits | row as u128);
    let row_mask = (1 << row_bits) - 1;
    if used_bits <= u64::BITS {
        let mut narrow = Vec::from_iter(numbered.map(|number| number as u64));
        narrow.sort_unstable();
        return narrow
            .into_iter()
            .map(|number| number as usize & row_mask)
            .collect();
    }
    let mut wide = Vec::from_iter(numbered);
    wide.sort_unstable();
    wide.into_iter()
        .map(|number| number as usize & row_mask)
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_key_is_read_up_to_the_first_expression_that_is_not_known() {
        let columns = [("Timestamp", "DateTime64(3)"), ("my name", "String")];
        let columns = columns.map(|(name, data_type)| Described::new(name, data_type).unwrap());
        let key = |engine| {
            Vec::from_iter(
                sorting_key(engine, &columns)
                    .iter()
                    .map(|part| (part.column, part.ticks)),
            )
        };
        assert_eq!(
            key(
                "MergeTree PARTITION BY toDate(Timestamp) ORDER BY (toStartOfHour(Timestamp), `my name`, \
                 TimestampTime, cityHash64(x), Timestamp) TTL x SETTINGS a = 1"
            ),
            [(0, 3_600_000), (1, 1), (0, 1000)]
        );
        assert_eq!(key("MergeTree ORDER BY Timestamp SETTINGS a = 1"), [(0, 1)]);
        assert_eq!(key("MergeTree ORDER BY tuple()"), []);
        assert_eq!(key("Memory"), []);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn packed_keys_sort_as_tuples_do(rows in prop::collection::vec((0..3_u64, any::<u64>()), 1..50), shift in 0..64) {
            let rows = Vec::from_iter(rows.iter().map(|row| (row.0, row.1 >> shift)));
            let keys: (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
            let mut expected = Vec::from_iter(0..rows.len());
            expected.sort_by_key(|row| rows[*row]);
            prop_assert_eq!(sorted(rows.len(), [Some(keys.0), Some(keys.1)].into_iter()), expected);
        }
    }
}
