//! `derivativeUDF`.

use std::time::Duration;

use freshet_window::{Derivative, DerivativeCase, HandlerError};

use crate::{FromArgument, Options, Property, Udf, ValueType};

pub fn udf() -> Udf {
    Udf::timer("derivativeUDF", |options| {
        let unit = options.get("unit")?.unwrap_or(Duration::from_secs(1));
        let neighbourhood = options.get("neighbourhood")?.unwrap_or(unit);
        let emit_timeout = options
            .get("emitTimeout")?
            .unwrap_or(Duration::from_secs(10));
        let wait = !options.has("noWait");
        let limits = super::limits(emit_timeout);
        Ok((
            Derivative::new(cases(options)?, unit, neighbourhood, wait, limits)?,
            emit_timeout,
        ))
    })
    .option("derivative", &[ValueType::String])
    .option("as", &[ValueType::String])
    .option("order", &[ValueType::Int])
    .option("unit", &[ValueType::Duration])
    .option("neighbourhood", &[ValueType::Duration])
    .option("emitTimeout", &[ValueType::Duration])
    .option("noWait", &[])
}

/// A `.derivative()` and the properties that follow it.
struct Draft {
    field: String,
    result: Option<String>,
    order: Option<i64>,
}

fn cases(options: &Options) -> Result<Vec<DerivativeCase>, HandlerError> {
    let mut drafts = Vec::new();
    let mut is_open = false;
    for property in options.iter() {
        match (property.name(), drafts.last_mut().filter(|_| is_open)) {
            ("derivative", _) => {
                drafts.push(Draft {
                    field: property.argument(0)?,
                    result: None,
                    order: None,
                });
                is_open = true;
            }
            ("as", Some(draft)) => set_once(&mut draft.result, property)?,
            ("order", Some(draft)) => set_once(&mut draft.order, property)?,
            (name @ ("as" | "order"), None) => {
                return Err(HandlerError::new(format!(
                    ".{name}() must follow its .derivative(), before any .unit(), \
                     .neighbourhood() or .emitTimeout()"
                )));
            }
            ("noWait", _) => {}
            _ => is_open = false,
        }
    }
    if drafts.is_empty() {
        return Err(HandlerError::new(".derivative() is required"));
    }
    drafts.into_iter().map(Draft::finish).collect()
}

fn set_once<T: FromArgument>(
    setting: &mut Option<T>,
    property: &Property,
) -> Result<(), HandlerError> {
    match setting.replace(property.argument(0)?) {
        None => Ok(()),
        Some(_) => Err(HandlerError::new(format!(
            ".{}() may be given only once for each .derivative()",
            property.name()
        ))),
    }
}

impl Draft {
    fn finish(self) -> Result<DerivativeCase, HandlerError> {
        let wrong = |fault| HandlerError::new(format!(".derivative('{}') {fault}", self.field));
        let result = self.result.ok_or_else(|| wrong("needs an .as()"))?;
        let order = self
            .order
            .unwrap_or(1)
            .try_into()
            .map_err(|_| wrong("has a negative .order()"))?;
        Ok(DerivativeCase::new(self.field, order, result))
    }
}
