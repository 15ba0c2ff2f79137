//! From two readings to a rate, exactly or as the Fluentd plugin rounds.

use serde::Deserialize;

pub(super) const SECOND: u64 = 1_000_000_000;

/// A reading is finite, and if whole then within the range of `i64` or of `u64`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    pub fn whole(value: i128) -> Option<Self> {
        (i128::from(i64::MIN)..=i128::from(u64::MAX))
            .contains(&value)
            .then_some(Self::Whole(value))
    }

    pub fn real(value: f64) -> Option<Self> {
        value.is_finite().then_some(Self::Real(value))
    }

    pub fn as_f64(self) -> f64 {
        match self {
            Self::Whole(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        text.parse()
            .ok()
            .and_then(Self::whole)
            .or_else(|| text.parse().ok().and_then(Self::real))
    }

    /// Whole numbers are subtracted as such, because a double cannot tell large counters apart.
    fn minus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Whole(ours), Self::Whole(theirs)) => Self::Whole(ours - theirs),
            _ => Self::Real(self.as_f64() - other.as_f64()),
        }
    }

    fn plus(self, amount: i128) -> Self {
        self.minus(Self::Whole(-amount))
    }

    fn is_negative(self) -> bool {
        self.as_f64() < 0.0
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Adjustment {
    Times(Number),
    Over(Number),
}

impl Adjustment {
    const NONE: Self = Self::Times(Number::Whole(1));

    pub fn parse(text: &str, arithmetic: Arithmetic) -> Result<Self, &'static str> {
        const SYNTAX: &str =
            "expected a name, then perhaps a space and an adjustment such as *8 or /1000";
        if text.is_empty() {
            return Ok(Self::NONE);
        }
        let (operator, operand) = text.split_at_checked(1).ok_or(SYNTAX)?;
        let number = Number::parse(operand).ok_or(SYNTAX)?;
        if arithmetic == Arithmetic::Fluentd && !matches!(number, Number::Whole(0..)) {
            return Err("with arithmetic: fluentd, an adjustment is * or / and then only digits");
        }
        match operator {
            "*" => Ok(Self::Times(number)),
            "/" if number.as_f64() == 0.0 => Err("an adjustment cannot divide by zero"),
            "/" => Ok(Self::Over(number)),
            _ => Err(SYNTAX),
        }
    }

    pub fn changes_scale(self) -> bool {
        let (Self::Times(number) | Self::Over(number)) = self;
        number.as_f64() != 1.0
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Arithmetic {
    #[default]
    Exact,
    Fluentd,
}

/// What it means when a counter goes down.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Decrease {
    Negative,
    Wrap,
    Reset,
    Skip,
}

impl Arithmetic {
    pub fn read_text(self, text: &str) -> Option<Number> {
        let text = text.trim();
        if self == Self::Exact {
            return Number::parse(text);
        }
        // The plugin takes the leading integer, and 0 if there is none.
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
        if rest.len() == unsigned.len() {
            return Some(Number::Whole(0));
        }
        text[..text.len() - rest.len()]
            .parse()
            .ok()
            .and_then(Number::whole)
    }

    /// `number` as precisely as this arithmetic sees it.
    pub fn round(self, number: Number) -> Option<Number> {
        match (self, number) {
            (Self::Fluentd, Number::Real(value)) => Number::whole(value as i128),
            _ => Some(number),
        }
    }

    /// `time` as precisely as this arithmetic sees it.
    pub fn round_time(self, time: u64) -> u64 {
        if self == Self::Fluentd {
            time - time % SECOND
        } else {
            time
        }
    }

    pub fn change(self, from: Number, to: Number, decrease: Decrease) -> Option<Number> {
        let change = to.minus(self.round(from)?);
        if !change.is_negative() {
            return Some(change);
        }
        match decrease {
            Decrease::Negative => Some(change),
            Decrease::Skip => None,
            Decrease::Reset => Some(to),
            Decrease::Wrap if self == Self::Fluentd => {
                // Like RRDtool, the plugin comes out one short.
                let narrow = change.plus(u32::MAX.into());
                Some(if narrow.is_negative() {
                    change.plus(u64::MAX.into())
                } else {
                    narrow
                })
            }
            Decrease::Wrap => {
                let bits = if from.as_f64() <= f64::from(u32::MAX) {
                    32
                } else {
                    64
                };
                Some(change.plus(1 << bits)).filter(|change| !change.is_negative())
            }
        }
    }
}

/// The settings that turn a change into a result.
pub(super) struct Formula {
    pub arithmetic: Arithmetic,
    pub per_second: bool,
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Formula {
    /// `nanos` lies between two rounded times, and is not 0. `None` if the result overflows.
    pub fn rate(&self, change: Number, nanos: u64, adjustment: Adjustment) -> Option<Number> {
        use Adjustment::{Over, Times};
        use Number::{Real, Whole};

        let fluentd = self.arithmetic == Arithmetic::Fluentd;
        let seconds = if self.per_second {
            i128::from(nanos / SECOND)
        } else {
            1
        };
        let rate = match (change, adjustment) {
            (Whole(change), Times(Whole(factor))) if fluentd || !self.per_second => {
                Whole(change.checked_div_euclid(seconds)?.checked_mul(factor)?)
            }
            (Whole(change), Over(Whole(divisor))) if fluentd => Whole(
                change
                    .checked_div_euclid(seconds)?
                    .checked_div_euclid(divisor)?,
            ),
            _ => {
                let seconds = if self.per_second {
                    nanos as f64 / SECOND as f64
                } else {
                    1.0
                };
                Number::real(match adjustment {
                    Times(factor) => change.as_f64() * factor.as_f64() / seconds,
                    Over(divisor) => change.as_f64() / (seconds * divisor.as_f64()),
                })?
            }
        };
        let passed = self
            .min
            .filter(|min| rate.as_f64() < *min)
            .or(self.max.filter(|max| rate.as_f64() > *max));
        Some(match (passed, rate) {
            (None, _) => rate,
            (Some(bound), Whole(_)) if bound.fract() == 0.0 => Whole(bound as i128),
            (Some(bound), _) => Real(bound),
        })
    }
}
