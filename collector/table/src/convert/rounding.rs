//! Whether a conversion that succeeded kept every digit.

use freshet_model::Cell;

use super::number::{Excess, Number};
use super::scalar::Scalar;
use super::{ColumnType, Typed, Zones, time};

/// A double holds this many decimal digits. Any further ones are an accident of binary arithmetic.
const DOUBLE_DIGITS: usize = 15;
/// No float has more digits, however exactly it is printed.
const MOST_FLOAT_DIGITS: usize = 800;

/// What a column had no room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    /// A number's last digits.
    Digits,
    /// Digits after the second.
    Fraction,
    /// The time of day, in a column of dates.
    TimeOfDay,
}

impl Rounding {
    /// Completes "the column NAME ...".
    pub fn explain(self) -> &'static str {
        match self {
            Self::Digits => "keeps fewer digits",
            Self::Fraction => "keeps fewer digits after the second",
            Self::TimeOfDay => "keeps only the day",
        }
    }
}

/// What `value`, which is `cell` converted to `column`, lacks of it.
pub(crate) fn rounding(
    cell: &Cell,
    value: &Typed<'_>,
    column: &ColumnType,
    zones: Zones<'_>,
) -> Option<Rounding> {
    match (cell, value, column) {
        (_, _, ColumnType::Nullable(inner)) => rounding(cell, value, inner, zones),
        (Cell::List(cells), Typed::Array(values), ColumnType::Array(element)) => cells
            .iter()
            .zip(values)
            .find_map(|(cell, value)| rounding(cell, value, element, zones)),
        (Cell::Map(cells), Typed::Map(values), ColumnType::Map(_, element)) => cells
            .iter()
            .zip(values)
            .find_map(|((_, cell), (_, value))| rounding(cell, value, element, zones)),
        (_, Typed::Float(nearest), _) => {
            (!float_is_exact(cell, *nearest)).then_some(Rounding::Digits)
        }
        (Cell::Float(number), _, ColumnType::Decimal { precision, scale }) => {
            let meant = Number::parse(&format!("{number:.*e}", DOUBLE_DIGITS - 1))?;
            meant
                .scaled(*scale, *precision, Excess::Refuse)
                .is_err()
                .then_some(Rounding::Digits)
        }
        (_, _, ColumnType::Time { digits, .. } | ColumnType::WallClock { digits }) => {
            let when = time::read(Scalar::of(cell)?)?.ok()?;
            when.is_finer_than(*digits).then_some(Rounding::Fraction)
        }
        (_, _, ColumnType::Date(_)) => {
            let when = time::read(Scalar::of(cell)?)?.ok()?;
            when.has_time_of_day(zones.choose(None))
                .then_some(Rounding::TimeOfDay)
        }
        _ => None,
    }
}

/// A float stands for a number if, printed with as many digits, it is that number.
fn float_is_exact(cell: &Cell, nearest: f64) -> bool {
    match cell {
        Cell::Int(number) => nearest as i128 == i128::from(*number),
        Cell::Float(number) if number.to_bits() == nearest.to_bits() => true,
        _ => match Scalar::of(cell).and_then(Scalar::number) {
            Some(number) if !number.is_zero() => {
                let places = (number.digits() - 1).min(MOST_FLOAT_DIGITS);
                Number::parse(&format!("{nearest:.places$e}")) == Some(number)
            }
            _ => true,
        },
    }
}
