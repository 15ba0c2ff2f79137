//! Ints, floats and durations in `printf`.

use super::Style;
use crate::error::Ran;

fn sign(negative: bool, style: Style) -> &'static str {
    match style {
        _ if negative => "-",
        Style { plus: true, .. } => "+",
        Style { space: true, .. } => " ",
        _ => "",
    }
}

pub(super) fn int(number: i64, verb: char, style: Style, out: &mut String) -> Ran {
    let sign = sign(number < 0, style);
    let size = number.unsigned_abs();
    let least = style.precision.unwrap_or(if style.zeros {
        style.width.saturating_sub(sign.len())
    } else {
        0
    });
    let style = Style {
        zeros: false,
        ..style
    };
    if size == 0 && style.precision == Some(0) {
        return style.pad("", "", out);
    }
    let (prefix, digits) = match verb {
        'b' => ("0b", format!("{size:0least$b}")),
        'o' => ("0", format!("{size:0least$o}")),
        'O' => ("", format!("0o{size:0least$o}")),
        'x' => ("0x", format!("{size:0least$x}")),
        'X' => ("0X", format!("{size:0least$X}")),
        _ => ("", format!("{size:0least$}")),
    };
    if style.alternate && !digits.starts_with(prefix) {
        return style.pad(sign, &format!("{prefix}{digits}"), out);
    }
    style.pad(sign, &digits, out)
}

pub(super) fn float(number: f64, verb: char, style: Style, out: &mut String) -> Ran {
    let unfilled = Style {
        zeros: false,
        ..style
    };
    if number.is_nan() {
        return unfilled.pad(sign(false, style), "NaN", out);
    }
    if number.is_infinite() {
        let always_signed = Style {
            plus: style.plus || !style.space,
            ..style
        };
        return unfilled.pad(sign(number < 0.0, always_signed), "Inf", out);
    }
    let size = number.abs();
    let decimals = style.precision.unwrap_or(6);
    let mut text = match verb {
        'f' | 'F' => format!("{size:.decimals$}"),
        'e' | 'E' => {
            let (mantissa, exponent) = scientific(size, Some(decimals));
            format!("{mantissa}e{exponent:+03}")
        }
        _ => general(size, style.precision),
    };
    if verb.is_ascii_uppercase() {
        text.make_ascii_uppercase();
    }
    style.pad(sign(number.is_sign_negative(), style), &text, out)
}

/// Without a number of decimals, the mantissa has as few as read back exactly.
fn scientific(size: f64, decimals: Option<usize>) -> (String, i64) {
    let text = decimals.map_or_else(
        || format!("{size:e}"),
        |decimals| format!("{size:.decimals$e}"),
    );
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

/// `%g`: so many significant digits, and an exponent only if the number is very small or has more
/// than those.
fn general(size: f64, significant: Option<usize>) -> String {
    let significant = significant.map(|digits| digits.max(1));
    let (mantissa, exponent) = scientific(size, significant.map(|digits| digits - 1));
    let digits = significant.unwrap_or(6) as i64;
    if !(-4..digits).contains(&exponent) {
        return format!("{}e{exponent:+03}", without_spare_zeros(&mantissa));
    }
    let decimals = (digits - 1 - exponent) as usize;
    significant.map_or_else(
        || size.to_string(),
        |_| without_spare_zeros(&format!("{size:.decimals$}")).to_owned(),
    )
}

fn without_spare_zeros(number: &str) -> &str {
    if number.contains('.') {
        number.trim_end_matches('0').trim_end_matches('.')
    } else {
        number
    }
}

/// Such as `1h0m2.5s` or `15ms`.
pub(super) fn duration(nanos: i64) -> String {
    const SECOND: u64 = 1_000_000_000;
    const MINUTE: u64 = 60 * SECOND;
    const HOUR: u64 = 60 * MINUTE;
    let size = nanos.unsigned_abs();
    let (unit, name) = match size {
        1..1_000 => (1, "ns"),
        1_000..1_000_000 => (1_000, "µs"),
        1_000_000..SECOND => (1_000_000, "ms"),
        _ => (SECOND, "s"),
    };
    let larger_units = match size {
        HOUR.. => format!("{}h{}m", size / HOUR, size % HOUR / MINUTE),
        MINUTE.. => format!("{}m", size / MINUTE),
        _ => String::new(),
    };
    let rest = format!(
        "{}.{:02$}",
        size % MINUTE / unit,
        size % unit,
        unit.ilog10() as usize
    );
    format!(
        "{}{larger_units}{}{name}",
        sign(nanos < 0, Style::default()),
        without_spare_zeros(&rest)
    )
}
