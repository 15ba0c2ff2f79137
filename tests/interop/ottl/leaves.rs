//! OTLP/JSON as a set of paths and values, free of the order of maps and of how defaults and
//! numbers are spelt.

use std::collections::BTreeSet;

use serde_json::Value;

const SHOWN: usize = 3;
const MAPS: [&str; 3] = ["attributes", "filteredAttributes", "metadata"];
/// Fields that mean something by being there, as do the kinds of a value.
const OPTIONAL: [&str; 9] = [
    "asInt",
    "asDouble",
    "min",
    "max",
    "sum",
    "gauge",
    "histogram",
    "exponentialHistogram",
    "summary",
];

pub type Leaves = BTreeSet<String>;

/// Of a file with a request on each line.
pub fn of(lines: &str) -> Leaves {
    let mut leaves = Leaves::new();
    for (number, line) in lines.lines().enumerate() {
        gather(
            &number.to_string(),
            &serde_json::from_str(line).unwrap(),
            &mut leaves,
        );
    }
    leaves
}

/// The first few leaves that only one side has.
pub fn difference(go: &Leaves, freshet: &Leaves) -> Option<String> {
    let only = |side: &str, these: &Leaves, those| {
        Vec::from_iter(
            these
                .difference(those)
                .take(SHOWN)
                .map(|leaf| format!("  only {side}: {leaf}")),
        )
    };
    (go != freshet).then(|| {
        [only("Go", go, freshet), only("Freshet", freshet, go)]
            .concat()
            .join("\n")
    })
}

fn gather(path: &str, value: &Value, leaves: &mut Leaves) {
    let shown = match value {
        Value::Object(fields) => {
            for (name, value) in fields
                .iter()
                .filter(|(name, value)| !is_default(name, value))
            {
                let path = format!("{path}.{name}");
                if MAPS.contains(&&**name) || path.ends_with("kvlistValue.values") {
                    gather_map(&path, value.as_array().unwrap(), leaves);
                } else {
                    gather(&path, value, leaves);
                }
            }
            "{}".into()
        }
        Value::Array(items) => {
            return (0..)
                .zip(items)
                .for_each(|(index, item)| gather(&format!("{path}[{index}]"), item, leaves));
        }
        Value::Number(number) => format!("{:?}", number.as_f64().unwrap()),
        other => other.to_string(),
    };
    leaves.insert(format!("{path} = {shown}"));
}

fn gather_map(path: &str, entries: &[Value], leaves: &mut Leaves) {
    let empty = Value::Object(Default::default());
    for (index, entry) in entries.iter().enumerate() {
        let repeats = entries[..index]
            .iter()
            .filter(|earlier| earlier["key"] == entry["key"])
            .count();
        let path = format!(
            "{path}[{:?}{}]",
            entry["key"].as_str().unwrap_or(""),
            "'".repeat(repeats)
        );
        gather(&path, entry.get("value").unwrap_or(&empty), leaves);
    }
}

fn is_default(name: &str, value: &Value) -> bool {
    match value {
        _ if name.ends_with("Value") || OPTIONAL.contains(&name) => false,
        Value::Object(fields) => fields.iter().all(|(name, value)| is_default(name, value)),
        Value::Array(items) => items.is_empty(),
        Value::String(text) => {
            text.is_empty() || name.ends_with("Id") && text.bytes().all(|digit| digit == b'0')
        }
        other => other.as_f64() == Some(0.0) || *other == false,
    }
}
