//! The collector's time formats. They look like strftime's, but several directives mean something
//! else.

use freshet_config::InvalidValue;

#[rustfmt::skip]
pub(super) const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = [
    "Sunday",
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Part {
    Literal(char),
    /// Of one or two digits, with what is written before a single one.
    Number(Unit, &'static str),
    Year,
    ShortYear,
    /// Written with four digits, and read with four or two.
    AnyYear,
    MonthName {
        short: bool,
    },
    WeekdayName {
        short: bool,
    },
    /// The words for before and after noon.
    Meridiem([&'static str; 2]),
    /// Of a second, with the mark before it. It is left out if zero, and read with any number of
    /// digits.
    Fraction {
        mark: char,
        digits: usize,
    },
    ZoneName,
    /// Written as `Z` or `-0700`, and also read as `-07:00` or `-07`.
    AnyOffset,
    /// The first `fields` of hours, minutes and seconds.
    Offset {
        fields: usize,
        separator: &'static str,
    },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Month,
    Day,
    Hour,
    HourOfTwelve,
    Minute,
    Second,
}

pub(super) fn compile(format: &str) -> Result<Vec<Part>, InvalidValue> {
    if format.is_empty() {
        return Err("the format is empty".into());
    }
    if format.contains(|c: char| c.is_ascii_digit()) {
        return Err("a format cannot hold digits; use directives such as %Y-%m-%d".into());
    }
    let mut parts = Vec::new();
    append(format, &mut parts)?;
    Ok(parts)
}

fn append(format: &str, parts: &mut Vec<Part>) -> Result<(), InvalidValue> {
    let mut rest = format.chars();
    while let Some(next) = rest.next() {
        let directive = if next == '%' { rest.next() } else { None };
        match directive {
            None => parts.push(Part::Literal(next)),
            Some('F') => append("%Y-%m-%d", parts)?,
            Some('T' | 'X') => append("%H:%M:%S", parts)?,
            Some('R') => append("%H:%M", parts)?,
            Some('r') => append("%I:%M:%S %P", parts)?,
            Some('c') => append("%a %b %d %T %Y", parts)?,
            Some('D' | 'x') => {
                append("%m/%d/", parts)?;
                parts.push(Part::AnyYear);
            }
            Some('L') => fraction(parts, 3)?,
            Some('f') => fraction(parts, 6)?,
            Some('s') => fraction(parts, 9)?,
            Some(letter) => {
                parts.push(single(letter).ok_or_else(|| format!("unknown directive %{letter}"))?)
            }
        }
    }
    Ok(())
}

fn fraction(parts: &mut Vec<Part>, digits: usize) -> Result<(), InvalidValue> {
    let Some(Part::Literal(mark @ ('.' | ','))) = parts.pop() else {
        return Err(
            "%L, %f and %s are fractions of a second, and must follow a dot or a comma".into(),
        );
    };
    parts.push(Part::Fraction { mark, digits });
    Ok(())
}

fn single(letter: char) -> Option<Part> {
    Some(match letter {
        'Y' => Part::Year,
        'y' => Part::ShortYear,
        'm' => Part::Number(Unit::Month, "0"),
        'o' => Part::Number(Unit::Month, " "),
        'q' => Part::Number(Unit::Month, ""),
        'b' | 'h' | 'B' => Part::MonthName {
            short: letter != 'B',
        },
        'd' => Part::Number(Unit::Day, "0"),
        'e' => Part::Number(Unit::Day, " "),
        'g' => Part::Number(Unit::Day, ""),
        'a' | 'A' => Part::WeekdayName {
            short: letter == 'a',
        },
        'H' => Part::Number(Unit::Hour, "0"),
        'I' => Part::Number(Unit::HourOfTwelve, "0"),
        'l' => Part::Number(Unit::HourOfTwelve, ""),
        'p' => Part::Meridiem(["AM", "PM"]),
        'P' => Part::Meridiem(["am", "pm"]),
        'M' => Part::Number(Unit::Minute, "0"),
        'S' => Part::Number(Unit::Second, "0"),
        'Z' => Part::ZoneName,
        'z' => Part::AnyOffset,
        'i' => Part::Offset {
            fields: 1,
            separator: "",
        },
        'j' => Part::Offset {
            fields: 2,
            separator: ":",
        },
        'k' => Part::Offset {
            fields: 3,
            separator: ":",
        },
        'w' => Part::Offset {
            fields: 3,
            separator: "",
        },
        'n' => Part::Literal('\n'),
        't' => Part::Literal('\t'),
        '%' => Part::Literal('%'),
        _ => return None,
    })
}
