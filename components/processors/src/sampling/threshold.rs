//! OpenTelemetry's consistent sampling: a record is kept if its 56 bits of randomness reach a
//! threshold.

const DIGITS: u32 = 14;
/// One more than the greatest randomness.
const SPAN: u64 = 1 << (4 * DIGITS);
/// The older hashing mode has only this many bits.
const HASH_BITS: u32 = 14;
const HASH_BUCKETS: u64 = 1 << HASH_BITS;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Randomness(u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Threshold(u64);

/// Up to 14 hex digits, as the leading ones of 56 bits.
fn leading_digits(text: &str) -> Option<u64> {
    let missing = DIGITS.checked_sub(text.len().try_into().ok()?)?;
    let is_hex = text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let value = u64::from_str_radix(text, 16).ok().filter(|_| is_hex)?;
    Some(value << (4 * missing))
}

impl Randomness {
    /// It reaches every threshold but [`Threshold::NEVER`].
    pub const GREATEST: Self = Self(SPAN - 1);

    pub fn parse(text: &str) -> Option<Self> {
        leading_digits(text)
            .filter(|_| text.len() == DIGITS as usize)
            .map(Self)
    }

    pub fn of_trace_id(id: &[u8]) -> Option<Self> {
        Some(Self(u64::from_be_bytes(*id.last_chunk()?) % SPAN))
    }

    /// Spreads an FNV-1a hash over 56 bits. The layout is the Go collector's, which writes it into
    /// records, so collectors of both kinds agree.
    pub fn of_hash(seed: u32, bytes: &[u8]) -> Self {
        let mut hash: u32 = 0x811c_9dc5;
        for byte in seed.to_le_bytes().iter().chain(bytes) {
            hash = (hash ^ u32::from(*byte)).wrapping_mul(0x0100_0193);
        }
        let bucket = u64::from(hash) % HASH_BUCKETS;
        let rank = HASH_BUCKETS - 1 - bucket;
        let spare = u64::from(hash >> (32 - HASH_BITS));
        let filling = spare ^ (spare << 10);
        Self(rank << 42 | filling << HASH_BITS | bucket)
    }

    pub fn text(self) -> String {
        format!("{:014x}", self.0)
    }
}

impl Threshold {
    pub const ALWAYS: Self = Self(0);
    pub const NEVER: Self = Self(SPAN);

    pub fn parse(text: &str) -> Option<Self> {
        leading_digits(text).map(Self)
    }

    /// For [`Randomness::of_hash`]. Go computes it in 32 bits, and rounds down.
    pub fn of_hashed_percentage(percent: f32) -> Self {
        let kept = (percent.min(100.0) * (HASH_BUCKETS as f32 / 100.0)) as u64;
        Self(HASH_BUCKETS.saturating_sub(kept) << 42)
    }

    /// Rounded to `precision` hex digits, not counting those that only lead up to 0 or 1.
    pub fn of_probability(probability: f64, precision: u32) -> Self {
        if probability >= 1.0 {
            return Self::ALWAYS;
        } else if probability.is_nan() || probability * (SPAN as f64) < 1.0 {
            return Self::NEVER;
        }
        let leading = |fraction: f64| (-fraction.log2().floor() - 1.0) as u32 / 4;
        let leading = leading(probability).max(leading(1.0 - probability));
        let step = 1 << (4 * DIGITS.saturating_sub(precision + leading));
        let exact = SPAN - (probability * SPAN as f64).round() as u64;
        Self((exact + step / 2) / step * step)
    }

    pub fn probability(self) -> f64 {
        (SPAN - self.0) as f64 / SPAN as f64
    }

    pub fn admits(self, randomness: Randomness) -> bool {
        self.0 <= randomness.0
    }

    pub fn text(self) -> String {
        match format!("{:014x}", self.0).trim_end_matches('0') {
            "" => "0".to_owned(),
            digits => digits.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_threshold_is_near_its_probability_and_reads_back(probability in 1e-9..1.0) {
            let threshold = Threshold::of_probability(probability, 4);
            prop_assert!((threshold.probability() / probability - 1.0).abs() < 1e-3);
            prop_assert_eq!(Threshold::parse(&threshold.text()), Some(threshold));
        }
    }
}
