//! The `syslog_parser` operator, for RFC 3164 and RFC 5424.

use std::sync::LazyLock;

use freshet_config::{ConfigError, Settings};
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, KeyValue, LogRecord};
use regex::{Captures, Regex};
use serde::Deserialize;

use super::time::Reader;
use super::{parser, source, text_of};
use crate::operators::keys::Keys;
use crate::operators::record::{Field, Record, Root, any, map, pair, text};
use crate::operators::{Edit, Fault};

/// By syslog's number: its name there, and OpenTelemetry's number.
const SEVERITIES: [(&str, i32); 8] = [
    ("emerg", 21),
    ("alert", 19),
    ("crit", 18),
    ("err", 17),
    ("warning", 13),
    ("notice", 10),
    ("info", 9),
    ("debug", 5),
];
const FACILITIES: [&str; 24] = [
    "kern",
    "user",
    "mail",
    "daemon",
    "auth",
    "syslog",
    "lpr",
    "news",
    "uucp",
    "cron",
    "authpriv",
    "ftp",
    "ntp",
    "security",
    "console",
    "solaris-cron",
    "local0",
    "local1",
    "local2",
    "local3",
    "local4",
    "local5",
    "local6",
    "local7",
];
const PARAMETER: &str = r#" ([^ =\]"]+)="((?:[^"\\]|\\.)*)""#;

fn pattern(parts: &[&str]) -> Regex {
    Regex::new(&parts.concat()).expect("the pattern is fixed")
}

static RFC_3164: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"(?s)^(?:<(?<priority>[0-9]{1,3})>)?",
        r"(?<time>[A-Z][a-z]{2} [ 0-9]?[0-9] [0-9:]{8}|[0-9]{4}-[^ ]+) (?<hostname>[^ ]+)",
        r"(?: (?<appname>[^ :\[]+)(?:\[(?<proc_id>[^\]]*)\])?:)?(?: (?<message>.*))?$",
    ])
});
static RFC_5424: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r"(?s)^(?:<(?<priority>[0-9]{1,3})>)?(?<version>[0-9]{1,3}) (?<time>[^ ]+) (?<hostname>[^ ]+) ",
        r"(?<appname>[^ ]+) (?<proc_id>[^ ]+) (?<msg_id>[^ ]+) ",
        r"(?<data>-|(?:\[[^ \]]+(?:",
        PARAMETER,
        r")*\])+)(?: (?<message>.*))?$",
    ])
});
static ELEMENTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(&[r"(?s)\[([^ \]]+)((?:", PARAMETER, r")*)\]"]));
static PARAMETERS: LazyLock<Regex> = LazyLock::new(|| pattern(&["(?s)", PARAMETER]));
static ESCAPES: LazyLock<Regex> = LazyLock::new(|| pattern(&[r#"\\(["\\\]])"#]));

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Protocol {
    Rfc3164,
    Rfc5424,
}

pub fn syslog(settings: &mut Settings) -> Result<Edit, ConfigError> {
    let from = source(settings)?;
    let shape = match settings.required("protocol")? {
        Protocol::Rfc3164 => &RFC_3164,
        Protocol::Rfc5424 => &RFC_5424,
    };
    let needs_priority = settings.take("allow_skip_pri_header")? != Some(true);
    let zone = settings.take("location")?.unwrap_or("UTC".to_owned());
    let clock = Reader::new(
        settings,
        "location",
        &Field::root(Root::Body),
        "%b %e %H:%M:%S",
        Some(&zone),
    )?;
    parser(settings, move |record| {
        let line = text_of(&from, record)?;
        let parts = shape
            .captures(&line)
            .ok_or("it is not syslog of that protocol")?;
        let priority: Option<usize> = parts
            .name("priority")
            .and_then(|digits| digits.as_str().parse().ok());
        if priority.map_or(needs_priority, |priority| priority >= 8 * FACILITIES.len()) {
            return Err("it has no priority from <0> to <191>; for lines without one, set allow_skip_pri_header".into());
        }
        let mut entries = entries_of(&parts);
        if &parts["time"] != "-" {
            record.log.time_unix_nano = time_of(&parts["time"], &clock)?;
        }
        if let Some(priority) = priority {
            let (name, number) = SEVERITIES[priority % 8];
            name.clone_into(&mut record.log.severity_text);
            record.log.severity_number = number;
            entries.push(pair("priority", whole(priority)));
            entries.push(pair("facility", whole(priority / 8)));
            entries.push(pair("facility_text", text(FACILITIES[priority / 8])));
        }
        Ok(map(entries))
    })
}

fn whole(number: usize) -> AnyValue {
    any(Value::IntValue(number as i64))
}

fn time_of(written: &str, clock: &Reader) -> Result<u64, Fault> {
    if let Ok(time) = written.parse::<jiff::Timestamp>() {
        return Ok(time
            .as_nanosecond()
            .try_into()
            .map_err(|_| "its time is before 1970")?);
    }
    let log = LogRecord {
        body: Some(text(written)),
        ..LogRecord::default()
    };
    clock.read(&mut Record {
        log,
        ..Record::default()
    })
}

fn entries_of(parts: &Captures<'_>) -> Vec<KeyValue> {
    let part = |name| {
        parts
            .name(name)
            .map(|found| found.as_str())
            .filter(|found| !["", "-"].contains(found))
    };
    let mut entries = Vec::new();
    for name in ["hostname", "appname", "proc_id", "msg_id", "message"] {
        entries.extend(part(name).map(|found| pair(name, text(found))));
    }
    let version = part("version").and_then(|digits| digits.parse().ok());
    entries.extend(version.map(|version| pair("version", whole(version))));
    entries.extend(part("data").map(|data| pair("structured_data", structured_data(data))));
    entries
}

fn structured_data(data: &str) -> AnyValue {
    let element = |element: Captures<'_>| {
        let parameters = PARAMETERS.captures_iter(&element[2]);
        let parameters =
            parameters.map(|found| pair(&found[1], text(ESCAPES.replace_all(&found[2], "$1"))));
        pair(&element[1], map(parameters.collect()))
    };
    map(ELEMENTS.captures_iter(data).map(element).collect())
}
