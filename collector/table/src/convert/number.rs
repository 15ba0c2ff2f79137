//! Decimal numbers, digit for digit. The work depends on the length of the text, never on the size
//! of its exponent.

/// `digits` times ten to the `exponent`.
#[derive(PartialEq)]
pub(super) struct Number {
    negative: bool,
    /// Without zeros at either end, so none at all for zero.
    digits: String,
    exponent: i64,
}

/// What becomes of digits that there is no room for after the point.
#[derive(Clone, Copy)]
pub(super) enum Excess {
    Refuse,
    /// Halves go away from zero.
    Round,
    Floor,
}

#[derive(Debug, PartialEq)]
pub(super) enum Overflow {
    TooLarge,
    TooPrecise,
}

impl Number {
    /// Reads a JSON number, also with a plus, leading zeros, or no digit on one side of the point.
    pub fn parse(text: &str) -> Option<Self> {
        let (negative, text) = split_sign(text);
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (shrinks, exponent) = split_sign(exponent);
        let all = [whole, fraction].concat();
        if !is_digits(&all) || !is_digits(exponent) {
            return None;
        }
        // Any exponent past 32 bits is as far beyond every column as that one.
        let exponent =
            i64::from(exponent.parse().unwrap_or(u32::MAX)) * if shrinks { -1 } else { 1 };
        let trimmed = all.trim_end_matches('0');
        let exponent =
            exponent + i64::try_from(whole.len()).ok()? - i64::try_from(trimmed.len()).ok()?;
        Some(Self {
            negative,
            digits: trimmed.trim_start_matches('0').to_owned(),
            exponent,
        })
    }

    /// How many significant digits it has.
    pub fn digits(&self) -> usize {
        self.digits.len()
    }

    pub fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    /// The number times ten to the `scale`: an optional minus, and at most `max_digits` digits.
    pub fn scaled(&self, scale: u8, max_digits: u8, excess: Excess) -> Result<String, Overflow> {
        if self.is_zero() {
            return Ok("0".to_owned());
        }
        let length =
            (self.exponent + i64::from(scale)).saturating_add_unsigned(self.digits.len() as u64);
        if length > max_digits.into() {
            return Err(Overflow::TooLarge);
        }
        let width = usize::try_from(length).unwrap_or(0);
        let (kept, dropped) = self.digits.split_at(width.min(self.digits.len()));
        let goes_up = match excess {
            _ if dropped.is_empty() => false,
            Excess::Refuse => return Err(Overflow::TooPrecise),
            Excess::Round => length >= 0 && dropped >= "5",
            Excess::Floor => self.negative,
        };
        let digits = if goes_up {
            successor(kept)
        } else {
            format!("{kept:0<width$}")
        };
        match digits.len() {
            0 => Ok("0".to_owned()),
            length if length > max_digits.into() => Err(Overflow::TooLarge),
            _ if self.negative => Ok(format!("-{digits}")),
            _ => Ok(digits),
        }
    }

    /// The number times ten to the `scale`.
    pub fn to_integer(&self, scale: u8, excess: Excess) -> Result<i128, Overflow> {
        const I128_DIGITS: u8 = 39;
        self.scaled(scale, I128_DIGITS, excess)?
            .parse()
            .map_err(|_| Overflow::TooLarge)
    }
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether there is a minus, and what follows the sign.
fn split_sign(text: &str) -> (bool, &str) {
    (
        text.starts_with('-'),
        text.strip_prefix(['-', '+']).unwrap_or(text),
    )
}

fn successor(digits: &str) -> String {
    let mut next = digits.trim_end_matches('9').to_owned();
    let nines = digits.len() - next.len();
    let raised = next.pop().map_or('1', |digit| char::from(digit as u8 + 1));
    format!("{next}{raised}{}", "0".repeat(nines))
}
