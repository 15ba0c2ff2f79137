//! Setting a record's severity from a field.

use std::collections::{BTreeMap, HashMap};

use freshet_config::{ConfigError, Settings};
use freshet_model::otlp::any_value::Value;
use serde::Deserialize;
use serde_json::Value as Json;

use crate::operators::Edit;
use crate::operators::keys::Keys;
use crate::operators::record::Field;

/// Each has four severity numbers.
const LEVELS: [&str; 6] = ["trace", "debug", "info", "warn", "error", "fatal"];
const LONGEST_RANGE: i64 = 100_000;

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Preset {
    #[default]
    #[serde(alias = "")]
    Default,
    None,
    /// Only the standard names and numbers.
    #[serde(alias = "otel")]
    Aliases,
}

/// Such as `warn2` for 14.
fn name_of(number: i32) -> String {
    let index = (number - 1) as usize;
    match index % 4 {
        0 => LEVELS[index / 4].to_owned(),
        step => format!("{}{}", LEVELS[index / 4], step + 1),
    }
}

/// The severity number for each value, in lower case.
fn known_values(preset: &Preset) -> HashMap<String, i32> {
    let mut known = HashMap::new();
    for number in (1..=24).filter(|_| *preset != Preset::None) {
        let name = name_of(number);
        if *preset == Preset::Default {
            known.insert(
                name.replace("warn", "warning").replace("error", "err"),
                number,
            );
        }
        known.extend([(name, number), (number.to_string(), number)]);
    }
    known
}

/// The values that one entry of `mapping` stands for.
fn values_of(given: &Json) -> Option<Vec<String>> {
    let range = |least: i64, most: i64| {
        let is_short = most.checked_sub(least)?.abs() <= LONGEST_RANGE;
        is_short.then(|| {
            (least.min(most)..=least.max(most))
                .map(|number| number.to_string())
                .collect()
        })
    };
    match given {
        Json::Array(items) => Some(
            items
                .iter()
                .map(values_of)
                .collect::<Option<Vec<_>>>()?
                .concat(),
        ),
        Json::Object(bounds) => range(bounds.get("min")?.as_i64()?, bounds.get("max")?.as_i64()?),
        Json::String(text) => match text.as_bytes() {
            [class @ b'2'..=b'5', b'x', b'x'] => {
                let first = i64::from(class - b'0') * 100;
                range(first, first + 99)
            }
            _ => Some(vec![text.to_lowercase()]),
        },
        Json::Null => None,
        scalar => Some(vec![scalar.to_string()]),
    }
}

pub fn load(settings: &mut Settings, prefix: &str) -> Result<Edit, ConfigError> {
    let key = |name| format!("{prefix}{name}");
    let field: Field = settings.required(&key("parse_from"))?;
    let overwrites_text = settings.take(&key("overwrite_text"))?.unwrap_or(false);
    let mut known = known_values(&settings.take(&key("preset"))?.unwrap_or_default());
    let mapping: BTreeMap<String, Json> = settings.take(&key("mapping"))?.unwrap_or_default();
    let standard = known_values(&Preset::Aliases);
    for (name, given) in mapping {
        let mistake = |why| settings.error(&format!("{prefix}mapping.{name}"), why);
        let number = standard
            .get(&name.to_lowercase())
            .ok_or_else(|| mistake("expected a severity such as info or error2"))?;
        let values = values_of(&given).ok_or_else(|| {
            mistake("expected text, a number, {min, max} up to 100,000 apart, or a list of those")
        })?;
        known.extend(values.into_iter().map(|value| (value, *number)));
    }
    Ok(Box::new(move |record| {
        let written = field.read(record, |value| match &value.value {
            Some(Value::StringValue(text)) => Some(text.clone()),
            Some(Value::IntValue(number)) => Some(number.to_string()),
            Some(Value::DoubleValue(number)) if number.fract() == 0.0 => Some(number.to_string()),
            Some(Value::BoolValue(flag)) => Some(flag.to_string()),
            _ => None,
        })?;
        let written =
            written.ok_or_else(|| format!("{field} is neither text nor a whole number"))?;
        let number = known.get(&written.to_lowercase()).copied();
        record.log.severity_number = number.unwrap_or(0);
        record.log.severity_text = match number {
            Some(number) if overwrites_text => name_of(number).to_uppercase(),
            _ => written,
        };
        Ok(())
    }))
}
