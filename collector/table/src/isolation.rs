//! Finding the rows that a database refuses, when it only ever refuses a whole insert.

use std::ops::Range;

/// With nothing stored in this many attempts, the rows around here are taken to be all bad.
const MAX_REFUSALS_IN_A_ROW: usize = 128;
/// Each stored piece costs the database a part and a place in its deduplication window.
const MAX_REFUSALS: usize = 4096;

/// The pieces in which some rows are sent: first all at once, then in halves for as long as a piece is refused.
///
/// The pieces depend only on the database's answers, so a resend cuts at the same places and can use the same tokens.
#[derive(Debug)]
pub struct Isolation {
    /// The next piece is last.
    pieces: Vec<Range<usize>>,
    refusals: usize,
    refusals_in_a_row: usize,
}

impl Isolation {
    /// For `rows` rows, numbered from 0.
    pub fn new(rows: usize) -> Self {
        Self { pieces: std::iter::once(0..rows).collect(), refusals: 0, refusals_in_a_row: 0 }
    }

    /// The rows to send next, until all are stored or given up.
    pub fn current(&self) -> Option<Range<usize>> {
        self.pieces.last().cloned()
    }

    /// The current piece was stored.
    pub fn stored(&mut self) {
        self.pieces.pop();
        self.refusals_in_a_row = 0;
    }

    /// The current piece was refused for its content, and none of it was stored. Returns the rows to give up, if any:
    /// a single row, or the whole piece once the search has cost too much.
    pub fn refused(&mut self) -> Option<Range<usize>> {
        let piece = self.pieces.pop()?;
        self.refusals += 1;
        self.refusals_in_a_row += 1;
        if piece.len() <= 1 || self.refusals > MAX_REFUSALS || self.refusals_in_a_row > MAX_REFUSALS_IN_A_ROW
        {
            return Some(piece);
        }
        let middle = piece.start.midpoint(piece.end);
        self.pieces.extend([middle..piece.end, piece.start..middle]);
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The rows stored, the rows given up, and the number of inserts.
    fn search(rows: usize, is_bad: impl Fn(usize) -> bool) -> (Vec<usize>, Vec<usize>, usize) {
        let (mut stored, mut given_up, mut inserts) = (Vec::new(), Vec::new(), 0);
        let mut isolation = Isolation::new(rows);
        while let Some(piece) = isolation.current() {
            inserts += 1;
            if piece.clone().any(&is_bad) {
                given_up.extend(isolation.refused().into_iter().flatten());
            } else {
                stored.extend(piece);
                isolation.stored();
            }
        }
        (stored, given_up, inserts)
    }

    #[test]
    fn the_effort_is_bounded_when_every_row_is_bad() {
        let (stored, given_up, inserts) = search(65_000, |_| true);
        assert_eq!((stored.len(), given_up.len()), (0, 65_000));
        assert!(inserts < 150, "{inserts}");
    }

    #[test]
    fn the_effort_is_bounded_when_every_other_row_is_bad() {
        let (stored, given_up, inserts) = search(65_000, |row| row % 2 == 0);
        assert_eq!(stored.len() + given_up.len(), 65_000);
        assert!(inserts < 8_300, "{inserts}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn exactly_the_bad_rows_are_given_up(bad in prop::collection::btree_set(0..500_usize, 0..40)) {
            let (stored, given_up, _) = search(500, |row| bad.contains(&row));
            prop_assert_eq!(stored, Vec::from_iter((0..500).filter(|row| !bad.contains(row))));
            prop_assert_eq!(given_up, Vec::from_iter(bad));
        }
    }
}
