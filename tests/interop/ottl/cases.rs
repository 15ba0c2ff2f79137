//! The files of cases beside this one. Each line is a case, apart from blank ones and those that
//! begin with `#`.
//!
//! In `strings.txt` and `parsing.txt` a line is an expression, whose value goes into a log
//! attribute. Elsewhere:
//!
//! | Line | Is |
//! |---|---|
//! | `STATEMENT ;; STATEMENT` | One or more statements of a `transform` |
//! | `drop CONDITION ;; CONDITION` | One or more conditions of a `filter` |
//! | `transform: {...}`, `filter: {...}` | All the settings of one, in YAML |
//! | `refused LINE` | A case that must fail at load |

use std::fs;

use serde_json::{Value, json};

use crate::support::project_path;

#[derive(Clone, Copy, PartialEq)]
pub enum Loading {
    Succeeds,
    Fails,
    Either,
}

pub struct Case {
    /// The file and line.
    pub place: String,
    pub text: String,
    pub loading: Loading,
    pub processor: &'static str,
    pub settings: Value,
}

impl Case {
    pub fn without_effect(signal: &str) -> Self {
        Self::parse("untouched".into(), r#"set(resource.cache["a"], 1)"#, signal)
    }

    fn parse(place: String, text: &str, file: &str) -> Self {
        // The collectors would take a single one for the start of a variable.
        let line = text.replace('$', "$$");
        let (mut loading, mut line) = match line.strip_prefix("refused ") {
            Some(rest) => (Loading::Fails, rest.to_owned()),
            None => (Loading::Succeeds, line),
        };
        if matches!(file, "strings" | "parsing") {
            loading = Loading::Either;
            line = format!(r#"set(log.attributes["out"], {line})"#);
        }
        let signal = match file {
            "traces" => "trace",
            "metrics" => "metric",
            _ => "log",
        };
        let list = |kind: &str, items: &str| json!({format!("{signal}_{kind}"): Value::from_iter(items.split(" ;; "))});
        let yaml =
            |text| serde_yaml::from_str(text).unwrap_or_else(|error| panic!("{place}: {error}"));
        let (processor, settings) = match line.split_once(' ') {
            Some(("transform:", settings)) => ("transform", yaml(settings)),
            Some(("filter:", settings)) => ("filter", yaml(settings)),
            Some(("drop", conditions)) => ("filter", list("conditions", conditions)),
            _ => {
                // Without a mode, Freshet sets aside the records that a statement fails to redact.
                let mut settings = list("statements", &line);
                settings["error_mode"] = "ignore".into();
                ("transform", settings)
            }
        };
        Self {
            place,
            text: text.into(),
            loading,
            processor,
            settings,
        }
    }
}

pub fn read(file: &str) -> Vec<Case> {
    let text = fs::read_to_string(project_path(&format!("tests/interop/ottl/{file}.txt"))).unwrap();
    let lines = (1..)
        .zip(text.lines())
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    lines
        .map(|(number, line)| Case::parse(format!("{file}.txt:{number}"), line, file))
        .collect()
}
