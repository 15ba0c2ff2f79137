//! Columns in which the server rounds or cuts a value without a word, even in strict mode.

use freshet_table::{Misfit, Typed};

/// The longest `TIME` without colons is `8385959`. The server reads more digits as a date and a
/// time.
const PACKED_TIME_DIGITS: usize = 7;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Narrowing {
    /// `FLOAT(M,D)`, with its `D`.
    Float(usize),
    /// `DOUBLE(M,D)`, likewise.
    Double(usize),
    /// `TIME`, with its digits after the second.
    Time(usize),
}

impl Narrowing {
    /// `declared` is a column's `COLUMN_TYPE`.
    pub fn of(declared: &str) -> Option<Self> {
        let mut words = declared.split(['(', ',', ')', ' ']);
        let name = words.next()?;
        let mut numbers = words.map_while(|word| word.parse().ok());
        match name {
            "float" => numbers.nth(1).map(Self::Float),
            "double" => numbers.nth(1).map(Self::Double),
            "time" => Some(Self::Time(numbers.next().unwrap_or(0))),
            _ => None,
        }
    }

    /// The error completes "the column NAME ...".
    pub fn check(self, value: &Typed<'_>) -> Result<(), Misfit> {
        match (self, value) {
            (Self::Float(places), Typed::Float(number)) => check_places(*number as f32, places),
            (Self::Double(places), Typed::Float(number)) => check_places(*number, places),
            (Self::Time(digits), Typed::Text(text)) => check_time(text, digits),
            _ => Ok(()),
        }
    }
}

fn check_places<F>(number: F, places: usize) -> Result<(), Misfit>
where
    F: std::fmt::Display + std::str::FromStr + PartialEq,
{
    match format!("{number:.places$}").parse::<F>() {
        Ok(rounded) if rounded == number => Ok(()),
        _ => Err(format!("keeps {places} digits after the point, and would round {number}").into()),
    }
}

fn check_time(text: &str, digits: usize) -> Result<(), Misfit> {
    let unsigned = text.trim().trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let has_no_date = match whole.matches(':').count() {
        0 => whole.len() <= PACKED_TIME_DIGITS,
        // Before a space may come a number of days, which is at most 34.
        1 | 2 => whole
            .split_once(' ')
            .is_none_or(|(days, _)| days.len() <= 2),
        _ => false,
    };
    let is_plain = whole
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b": ".contains(&byte))
        && fraction.bytes().all(|byte| byte.is_ascii_digit());
    if !(has_no_date && is_plain) {
        Err("takes only a time such as 13:00:05, without a date".into())
    } else if fraction.trim_end_matches('0').len() > digits {
        Err(format!("keeps {digits} digits after the second, and would cut the rest").into())
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_values_that_the_column_keeps_whole_pass() {
        let text = |text: &'static str| Typed::Text(text.into());
        for (declared, value, passes) in [
            ("float(5,1)", Typed::Float(12.3_f32.into()), true),
            ("float(5,1) unsigned", Typed::Float(0.04_f32.into()), false),
            ("double(7,2)", Typed::Float(-12.35), true),
            ("double(7,2)", Typed::Float(12.345), false),
            ("double(7,0)", Typed::Null, true),
            ("time", text("-838:59:59"), true),
            ("time", text("2 13:00:05.000"), true),
            ("time", text("130005"), true),
            ("time(1)", text("13:00:05.5"), true),
            ("time(1)", text("13:00:05.55"), false),
            ("time /* mariadb-5.3 */", text("13:00:05.5"), false),
            ("time", text("2024-03-01 13:00:05"), false),
            ("time", text("2024:03:01 13:00:05"), false),
            ("time", text("20240301130005"), false),
        ] {
            assert_eq!(
                Narrowing::of(declared).unwrap().check(&value).is_ok(),
                passes,
                "{value:?} into {declared}"
            );
        }
        assert_eq!(
            ["float", "double unsigned", "timestamp(3)"].map(Narrowing::of),
            [None; 3]
        );
    }
}
