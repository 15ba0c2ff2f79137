//! Sets of record times.

/// Times in nanoseconds since 1970, as the rising edges at which the set ends and begins by turns.
///
/// No edges is every time, so that is also what a checkpoint means when it gives none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Times(pub(super) Vec<u64>);

impl Times {
    pub const ALL: Self = Self(Vec::new());

    /// From `start` up to any `end`, and also 0, which stands for the records that have no time.
    pub fn between(start: u64, end: Option<u64>) -> Self {
        let before = if start > 1 {
            vec![1, start]
        } else {
            Vec::new()
        };
        Self(before).without(&Self(end.map_or(vec![0], |end| vec![0, end.max(1)])))
    }

    /// The same without 0.
    pub fn without_untimed(&self) -> Self {
        self.without(&Self(vec![1]))
    }

    pub fn is_empty(&self) -> bool {
        self.0 == [0]
    }

    pub fn contains(&self, time: u64) -> bool {
        self.0.partition_point(|edge| *edge <= time) % 2 == 0
    }

    pub fn without(&self, other: &Self) -> Self {
        let mut candidates = [&[0], &self.0[..], &other.0[..]].concat();
        candidates.sort_unstable();
        let mut inside = true;
        candidates.retain(|time| {
            let now = self.contains(*time) && !other.contains(*time);
            std::mem::replace(&mut inside, now) != now
        });
        Self(candidates)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_difference_holds_exactly_the_times_in_no_other_range(
            ranges in prop::collection::vec((0..12u64, prop::option::of(0..12u64)), 1..5),
        ) {
            let holds = |(start, end): &(u64, Option<u64>), time| time == 0 || (*start <= time && end.is_none_or(|end| time < end));
            let sets = ranges.iter().map(|(start, end)| Times::between(*start, *end));
            let left = sets.reduce(|left, other| left.without(&other)).unwrap();
            let expected: Vec<_> = (0..14).filter(|time| holds(&ranges[0], *time) && !ranges[1..].iter().any(|range| holds(range, *time))).collect();
            prop_assert_eq!(left.is_empty(), expected.is_empty());
            prop_assert_eq!((0..14).filter(|time| left.contains(*time)).collect::<Vec<_>>(), expected);
        }
    }
}
