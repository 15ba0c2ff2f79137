//! The runs of four letters and digits in a text, by which a part of any word can be looked for.

use super::bloom::{self, Bloom};

const LENGTH: usize = 4;
const SIGNS: usize = 36;
const RUNS: usize = SIGNS.pow(LENGTH as u32);

/// Which runs have been met, with a bit for each.
pub(super) struct Words(Vec<u64>);

impl Words {
    pub fn new() -> Self {
        Self(vec![0; RUNS.div_ceil(64)])
    }

    pub fn add(&mut self, text: &[u8]) {
        for_each_run(text, |run| self.0[run / 64] |= 1 << (run % 64));
    }

    pub fn finish(&self) -> Bloom {
        let words = self.0.iter().enumerate().filter(|(_, word)| **word != 0);
        let runs = words.flat_map(|(at, word)| {
            (0..64)
                .filter(move |bit| word & 1 << bit != 0)
                .map(move |bit| 64 * at + bit)
        });
        Bloom::of(&Vec::from_iter(runs.map(|run| bloom::hash(&member(run)))))
    }
}

/// Whether the texts of `words` may have `text` in them.
pub(super) fn may_have(words: &Bloom, text: &str) -> bool {
    let mut has_all = true;
    for_each_run(text.as_bytes(), |run| {
        has_all &= words.may_have(&member(run))
    });
    has_all
}

fn member(run: usize) -> [u8; 4] {
    (run as u32).to_le_bytes()
}

fn for_each_run(mut text: &[u8], mut visit: impl FnMut(usize)) {
    let mut run = 0;
    let mut length = 0;
    while let Some(first) = text.first() {
        // When case is ignored, the long s and the sign for kelvin are letters too.
        let (letter, size) = match text {
            [0xC5, 0xBF, ..] => (b's', 2),
            [0xE2, 0x84, 0xAA, ..] => (b'k', 3),
            _ => (*first, 1),
        };
        text = &text[size..];
        let Some(sign) = char::from(letter).to_digit(SIGNS as u32) else {
            length = 0;
            continue;
        };
        run = (run * SIGNS + sign as usize) % RUNS;
        length += 1;
        if length >= LENGTH {
            visit(run);
        }
    }
}
