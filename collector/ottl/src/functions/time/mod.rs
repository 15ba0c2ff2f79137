//! Times and durations.

mod layout;
mod read;
mod write;
mod zones;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use self::layout::Part;
use super::Body::{Converter, Plain};
use super::Function;
use crate::arguments::{Args, Arguments};
use crate::error::{Compiled, Ran, RunError};
use crate::value::Value;

const MICROSECOND: i64 = 1000;
const MILLISECOND: i64 = 1000 * MICROSECOND;
const SECOND: i64 = 1000 * MILLISECOND;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// Go truncates from the start of year 1, so many nanoseconds before 1970. Its weeks thus start on
/// Monday.
const YEAR_ONE: i128 = 62_135_596_800 * SECOND as i128;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "Now()",
        "The current time, in the machine's zone.",
        Plain(|_| Ok(Value::Time(ZonedDateTime::now().into()))),
    ),
    Function::new(
        "Time(time, format, location?, locale?)",
        "Reads a time. Text with no zone is in `location`, by default the machine's. The locale \
         must be English.",
        Converter(parse_time),
    ),
    Function::new(
        "FormatTime(time, format)",
        "Writes a time, in its own zone.",
        Converter(|arguments| {
            let parts = format_of(arguments)?;
            Ok(Box::new(move |args| {
                Ok(write::time(&parts, &time(args)?).into())
            }))
        }),
    ),
    Function::new(
        "Unix(seconds, nanoseconds?)",
        "The time so long after 1970 began, in the machine's zone.",
        Converter(|_| {
            let zone = TimeZone::system();
            Ok(Box::new(move |args| {
                let seconds = args.get::<i64>(0)?;
                let nanos = args.optional::<i64>(1)?.unwrap_or(0);
                at(
                    i128::from(seconds) * i128::from(SECOND) + i128::from(nanos),
                    &zone,
                )
            }))
        }),
    ),
    Function::new(
        "UnixSeconds(time)",
        "Whole seconds since 1970.",
        Plain(since_1970::<SECOND>),
    ),
    Function::new(
        "UnixMilli(time)",
        "Whole milliseconds since 1970.",
        Plain(since_1970::<MILLISECOND>),
    ),
    Function::new(
        "UnixMicro(time)",
        "Whole microseconds since 1970.",
        Plain(since_1970::<MICROSECOND>),
    ),
    Function::new(
        "UnixNano(time)",
        "Nanoseconds since 1970.",
        Plain(since_1970::<1>),
    ),
    Function::new(
        "Duration(duration)",
        "Reads text such as `1h30m` or `-1.5s`. The units are `ns`, `us`, `ms`, `s`, `m` and `h`.",
        Plain(|args| parse_duration(&args.text(0)?).map(Value::Duration)),
    ),
    Function::new(
        "TruncateTime(time, duration)",
        "Rounds down to a multiple of the duration, counted in UTC.",
        Plain(|args| {
            let time = time(args)?;
            let step = nanos(args, 1)?.max(1);
            let instant = time.timestamp().as_nanosecond();
            at(
                instant - (instant + YEAR_ONE).rem_euclid(step.into()),
                time.time_zone(),
            )
        }),
    ),
    Function::new(
        "Hours(duration)",
        "Its hours, as a float.",
        Plain(fractional::<HOUR>),
    ),
    Function::new(
        "Minutes(duration)",
        "Its minutes, as a float.",
        Plain(fractional::<MINUTE>),
    ),
    Function::new(
        "Seconds(duration)",
        "Its seconds, as a float.",
        Plain(fractional::<SECOND>),
    ),
    Function::new(
        "Milliseconds(duration)",
        "Its whole milliseconds.",
        Plain(whole::<MILLISECOND>),
    ),
    Function::new(
        "Microseconds(duration)",
        "Its whole microseconds.",
        Plain(whole::<MICROSECOND>),
    ),
    Function::new(
        "Nanoseconds(duration)",
        "Its nanoseconds.",
        Plain(whole::<1>),
    ),
    Function::new(
        "Year(time)",
        "Its year.",
        Plain(|args| field(args, ZonedDateTime::year)),
    ),
    Function::new(
        "Month(time)",
        "Its month, from 1.",
        Plain(|args| field(args, ZonedDateTime::month)),
    ),
    Function::new(
        "Day(time)",
        "Its day of the month.",
        Plain(|args| field(args, ZonedDateTime::day)),
    ),
    Function::new(
        "Hour(time)",
        "Its hour, 0 to 23.",
        Plain(|args| field(args, ZonedDateTime::hour)),
    ),
    Function::new(
        "Minute(time)",
        "Its minute.",
        Plain(|args| field(args, ZonedDateTime::minute)),
    ),
    Function::new(
        "Second(time)",
        "Its second.",
        Plain(|args| field(args, ZonedDateTime::second)),
    ),
    Function::new(
        "Nanosecond(time)",
        "Its nanoseconds within the second.",
        Plain(|args| field(args, ZonedDateTime::subsec_nanosecond)),
    ),
    Function::new(
        "Weekday(time)",
        "Its day of the week; Sunday is 0.",
        Plain(|args| field(args, |time| time.weekday().to_sunday_zero_offset())),
    ),
];

fn time(args: Args<'_, '_>) -> Ran<ZonedDateTime> {
    args.get::<Box<ZonedDateTime>>(0).map(|time| *time)
}

fn nanos(args: Args<'_, '_>, index: usize) -> Ran<i64> {
    match args.get(index)? {
        Value::Duration(nanos) => Ok(nanos),
        other => Err(other.is_not("a duration")),
    }
}

fn at(nanos: i128, zone: &TimeZone) -> Ran<Value<'static>> {
    let instant = SignedDuration::try_from_nanos_i128(nanos)
        .and_then(|since| Timestamp::from_duration(since).ok())
        .ok_or_else(|| RunError::new("the time is outside the years -9999 to 9999"))?;
    Ok(Value::Time(instant.to_zoned_datetime(zone.clone()).into()))
}

fn since_1970<'v, const UNIT: i64>(args: Args<'v, '_>) -> Ran<Value<'v>> {
    let count = time(args)?
        .timestamp()
        .as_nanosecond()
        .div_euclid(UNIT.into());
    i64::try_from(count)
        .map(Value::Int)
        .map_err(|_| RunError::new("the time is too far from 1970 for an int"))
}

fn whole<'v, const UNIT: i64>(args: Args<'v, '_>) -> Ran<Value<'v>> {
    Ok(Value::Int(nanos(args, 0)? / UNIT))
}

/// Divided in two parts, since a float cannot hold every count of nanoseconds.
fn fractional<'v, const UNIT: i64>(args: Args<'v, '_>) -> Ran<Value<'v>> {
    let nanos = nanos(args, 0)?;
    Ok(Value::Float(
        (nanos / UNIT) as f64 + (nanos % UNIT) as f64 / UNIT as f64,
    ))
}

fn field<'v, T: Into<i64>>(args: Args<'v, '_>, read: fn(&ZonedDateTime) -> T) -> Ran<Value<'v>> {
    Ok(Value::Int(read(&time(args)?).into()))
}

fn format_of(arguments: &Arguments) -> Compiled<Vec<Part>> {
    layout::compile(&arguments.literal_text(1, "")?)
        .map_err(|problem| arguments.mistake(1, problem))
}

fn parse_time(arguments: &Arguments) -> Compiled<super::Converter> {
    let parts = format_of(arguments)?;
    let zone = match &*arguments.literal_text(2, "")? {
        "" if parts.last() == Some(&Part::Literal('Z')) => TimeZone::UTC,
        "" | "Local" => TimeZone::system(),
        name => TimeZone::get(name).map_err(|error| arguments.mistake(2, error))?,
    };
    if arguments.literal_text(3, "en")?.split('-').next() != Some("en") {
        return Err(arguments.mistake(
            3,
            "only English locales, such as en or en-US, are supported",
        ));
    }
    Ok(Box::new(move |args| {
        Ok(Value::Time(
            read::time(&parts, &args.text(0)?, &zone)?.into(),
        ))
    }))
}

fn parse_duration(text: &str) -> Ran<i64> {
    freshet_config::GoDuration::nanoseconds(text).map_err(|_| {
        RunError::new("expected a duration such as 1h30m or 250ms, of at most 292 years")
    })
}
