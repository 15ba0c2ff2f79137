//! A time as text.

use std::fmt::{self, Write};

use jiff::ZonedDateTime;

use super::layout::{MONTHS, Part, Unit, WEEKDAYS};

pub(super) fn time(parts: &[Part], time: &ZonedDateTime) -> String {
    let mut text = String::with_capacity(3 * parts.len());
    // Writing to a string cannot fail.
    let _ = parts
        .iter()
        .try_for_each(|part| write_part(&mut text, *part, time));
    text
}

fn write_part(text: &mut String, part: Part, time: &ZonedDateTime) -> fmt::Result {
    let name = |name: &'static str, short| if short { &name[..3] } else { name };
    let east = time.offset().seconds();
    match part {
        Part::Literal(literal) => text.write_char(literal),
        Part::Number(unit, padding) => {
            let number = match unit {
                Unit::Month => time.month(),
                Unit::Day => time.day(),
                Unit::Hour => time.hour(),
                Unit::HourOfTwelve => (time.hour() + 11) % 12 + 1,
                Unit::Minute => time.minute(),
                Unit::Second => time.second(),
            };
            write!(text, "{}{number}", if number < 10 { padding } else { "" })
        }
        Part::Year | Part::AnyYear => {
            write!(
                text,
                "{}{:04}",
                if time.year() < 0 { "-" } else { "" },
                time.year().abs()
            )
        }
        Part::ShortYear => write!(text, "{:02}", time.year().max(0) % 100),
        Part::MonthName { short } => text.write_str(name(MONTHS[time.month() as usize - 1], short)),
        Part::WeekdayName { short } => text.write_str(name(
            WEEKDAYS[time.weekday().to_sunday_zero_offset() as usize],
            short,
        )),
        Part::Meridiem(words) => text.write_str(words[usize::from(time.hour() >= 12)]),
        Part::Fraction { mark, digits } => {
            let all = format!("{mark}{:09}", time.subsec_nanosecond());
            text.write_str(all[..=digits].trim_end_matches(['0', mark]))
        }
        Part::ZoneName if east != 0 && time.time_zone().to_fixed_offset().is_ok() => {
            offset(text, east, 2, "")
        }
        Part::ZoneName => text.write_str(
            time.time_zone()
                .to_offset_info(time.timestamp())
                .abbreviation(),
        ),
        Part::AnyOffset if east == 0 => text.write_char('Z'),
        Part::AnyOffset => offset(text, east, 2, ""),
        Part::Offset { fields, separator } => offset(text, east, fields, separator),
    }
}

fn offset(text: &mut String, east: i32, fields: usize, separator: &str) -> fmt::Result {
    let seconds = east.abs();
    write!(
        text,
        "{}{:02}",
        if east < 0 { '-' } else { '+' },
        seconds / 3600
    )?;
    [seconds / 60 % 60, seconds % 60][..fields - 1]
        .iter()
        .try_for_each(|field| write!(text, "{separator}{field:02}"))
}
