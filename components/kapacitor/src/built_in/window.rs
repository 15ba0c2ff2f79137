//! `dynamicWindowUDF`.

use std::time::Duration;

use freshet_window::{HandlerError, Length, Window};

use crate::{Options, Udf, ValueType};

/// The properties that set one length.
struct Names {
    field: &'static str,
    unit: &'static str,
    default: &'static str,
    fixed: &'static str,
}

const PERIOD: Names = Names {
    field: "periodField",
    unit: "periodTimeUnit",
    default: "defaultPeriod",
    fixed: "staticPeriod",
};
const EVERY: Names = Names {
    field: "everyField",
    unit: "everyTimeUnit",
    default: "defaultEvery",
    fixed: "staticEvery",
};

pub fn udf() -> Udf {
    let udf = Udf::timer("dynamicWindowUDF", |options| {
        let period = length(options, PERIOD)?;
        let every = length(options, EVERY)?;
        let emit_timeout = options.required("emitTimeout")?;
        Ok((
            Window::dynamic(
                period,
                every,
                options.has("fillPeriod"),
                super::limits(emit_timeout),
            )?,
            emit_timeout,
        ))
    });
    let udf = udf
        .provides_batches()
        .option("fillPeriod", &[])
        .option("emitTimeout", &[ValueType::Duration]);
    [PERIOD, EVERY].iter().fold(udf, |udf, names| {
        udf.option(names.field, &[ValueType::String])
            .option(names.unit, &[ValueType::String])
            .option(names.default, &[ValueType::Duration])
            .option(names.fixed, &[ValueType::Duration])
    })
}

fn length(
    options: &Options,
    Names {
        field,
        unit,
        default,
        fixed,
    }: Names,
) -> Result<Length, HandlerError> {
    let trio = format!("all of .{field}(), .{unit}() and .{default}()");
    let unit = options
        .get::<String>(unit)?
        .as_deref()
        .map(time_unit)
        .transpose()?;
    match (
        options.get::<String>(field)?,
        unit,
        options.get(default)?,
        options.get(fixed)?,
    ) {
        (Some(field), Some(unit), Some(default), None) => {
            Ok(Length::from_field(field, unit, default))
        }
        (Some(_), Some(_), Some(_), Some(_)) => Err(HandlerError::new(format!(
            ".{fixed}() cannot go with {trio}"
        ))),
        (.., Some(length)) => Ok(Length::fixed(length)),
        (.., None) => Err(HandlerError::new(format!(
            "give {trio}, or else .{fixed}()"
        ))),
    }
}

fn time_unit(name: &str) -> Result<Duration, HandlerError> {
    Ok(match name {
        "ns" => Duration::from_nanos(1),
        "u" | "us" | "mcs" => Duration::from_micros(1),
        "ms" => Duration::from_millis(1),
        "s" => Duration::from_secs(1),
        "m" => Duration::from_mins(1),
        "h" => Duration::from_hours(1),
        "d" => Duration::from_hours(24),
        "w" => Duration::from_hours(7 * 24),
        _ => {
            return Err(HandlerError::new(format!(
                "unknown time unit {name:?}; use ns, us, ms, s, m, h, d or w"
            )));
        }
    })
}
