//! The settings of the `forward` input and the `griddb` and `derive` outputs.

use freshet_config::import::{ImportError, literal, mapping};
use serde_yaml::{Mapping, Value};

use super::BODY_KEYS;
use super::element::{Element, Parameter, Piece, Report, Text};
use super::rules::Retag;
use crate::DEFAULT_PORT;

const FLUSH_INTERVAL: &str = "60s";
const NUMBERED_KEYS: usize = 20;

#[rustfmt::skip]
const SOCKET_TUNING: &[&str] = &[
    "backlog", "blocking_timeout", "chunk_size_warn_limit", "deny_keepalive", "linger_timeout", "resolve_hostname",
    "send_keepalive_packet", "skip_invalid_event",
];
#[rustfmt::skip]
const BUFFER_TUNING: &[&str] = &[
    "chunk_full_threshold", "chunk_limit_size", "compress", "delayed_commit_timeout", "disable_chunk_backup",
    "flush_at_shutdown", "flush_mode", "flush_thread_burst_interval", "flush_thread_count", "flush_thread_interval",
    "overflow_action", "path", "queue_limit_length", "queued_chunks_limit_size", "retry_exponential_backoff_base",
    "retry_forever", "retry_max_interval", "retry_max_times", "retry_randomize", "retry_timeout", "retry_type",
    "retry_wait", "timekey", "timekey_use_utc", "timekey_wait", "timekey_zone", "total_limit_size",
];

/// A receiver that keeps the order of fields, on which the columns depend.
fn receiver(endpoint: &str) -> Mapping {
    mapping([
        ("endpoint", endpoint.into()),
        ("keep_field_order", true.into()),
    ])
}

pub(super) fn default_receiver() -> Mapping {
    receiver(&format!("localhost:{DEFAULT_PORT}"))
}

pub(super) fn forward(mut source: Element, report: &mut Report) -> Result<Mapping, ImportError> {
    let host = match source.take("bind") {
        Some(bind) => bind
            .expandable(report)
            .unwrap_or_else(|| "localhost".to_owned()),
        None => "0.0.0.0".to_owned(),
    };
    let host = if host.contains(':') && !host.contains('$') {
        format!("[{host}]")
    } else {
        host
    };
    let port = match source.integer("port", report)? {
        Some(Value::String(variable)) => variable,
        number => number
            .and_then(|number| number.as_i64())
            .unwrap_or(DEFAULT_PORT.into())
            .to_string(),
    };
    let mut settings = receiver(&format!("{host}:{port}"));
    if let Some(mut transport) = source.take_child("transport") {
        if transport.argument.plain() != Some("tcp") {
            settings.insert("tls".into(), tls(&mut transport, report)?.into());
        }
        transport.finish(SOCKET_TUNING, report);
    }
    if let Some(section) = source.take_child("security") {
        settings.insert("security".into(), security(section, report)?.into());
    }
    source.finish(SOCKET_TUNING, report);
    Ok(settings)
}

fn tls(transport: &mut Element, report: &mut Report) -> Result<Mapping, ImportError> {
    let mut tls = Mapping::new();
    transport.carry(
        &[("cert_path", "cert_file"), ("private_key_path", "key_file")],
        &mut tls,
        report,
    );
    if transport.flag("client_cert_auth", report)? == Some(true) {
        transport.require(&["ca_path"])?;
        transport.carry(&[("ca_path", "client_ca_file")], &mut tls, report);
    } else if let Some(unused) = transport.take("ca_path") {
        report.note(
            &unused.place,
            "`ca_path` is left out, as clients' certificates are not checked",
        );
    }
    Ok(tls)
}

fn security(mut section: Element, report: &mut Report) -> Result<Mapping, ImportError> {
    let mut security = Mapping::new();
    section.require(&["shared_key"])?;
    section.carry(
        &[
            ("shared_key", "shared_key"),
            ("self_hostname", "self_hostname"),
        ],
        &mut security,
        report,
    );
    if section.flag("user_auth", report)? == Some(true) {
        let mut users = Vec::new();
        for mut user in section.take_children("user") {
            let mut account = Mapping::new();
            user.carry(
                &[("username", "username"), ("password", "password")],
                &mut account,
                report,
            );
            user.finish(&[], report);
            users.push(account);
        }
        if users.is_empty() {
            return Err(section.place.error("`user_auth` needs a <user>"));
        }
        security.insert("users".into(), users.into());
    }
    section.finish(&["user"], report);
    Ok(security)
}

/// The exporter's settings, unless one that it needs has no equivalent.
pub(super) fn griddb(
    mut output: Element,
    report: &mut Report,
) -> Result<Option<Mapping>, ImportError> {
    let keys = ["host", "cluster", "database", "username", "password"];
    output.require(&keys)?;
    output.require(&["container"])?;
    let mut settings = Mapping::new();
    output.carry(&keys.map(|key| (key, key)), &mut settings, report);
    let section = output.take_child("buffer");
    let chunk_keys = section
        .as_ref()
        .and_then(|buffer| buffer.argument.plain())
        .unwrap_or_default();
    let chunk_keys = Vec::from_iter(chunk_keys.split(',').map(str::trim));
    let container = output
        .take("container")
        .and_then(|name| container(name, &chunk_keys, report));
    let is_whole = container.is_some() && settings.len() == keys.len();
    settings.extend(container.map(|name| ("container".into(), name.into())));
    settings.insert("field_order".into(), "position".into());
    let buffered = output.flag("buffered", report)? == Some(true);
    let empty = || buffered.then(|| Element::new("buffer", Text::default(), output.place.clone()));
    if let Some(section) = section.or_else(empty) {
        settings.insert("buffer".into(), buffer(section, report)?.into());
    }
    output.finish(&["format"], report);
    Ok(is_whole.then_some(settings))
}

fn container(mut name: Parameter, chunk_keys: &[&str], report: &mut Report) -> Option<String> {
    for piece in &mut name.value.0 {
        let Piece::Literal(text) = piece else {
            continue;
        };
        let is_attribute = |key: &str| {
            key == "tag"
                || (chunk_keys.contains(&key) && !key.starts_with('$') && !BODY_KEYS.contains(&key))
        };
        let mut placeholders = text.split("${").skip(1).map(|after| after.split_once('}'));
        if text.contains('%')
            || !placeholders.all(|found| found.is_some_and(|(key, _)| is_attribute(key)))
        {
            report.omit(
                &name.place,
                "`container` can hold only ${tag} and the buffer's top-level fields",
            );
            return None;
        }
        *text = text.replace("${", "%{");
    }
    name.expandable(report)
}

fn buffer(mut section: Element, report: &mut Report) -> Result<Mapping, ImportError> {
    let mut buffer = Mapping::new();
    let limit = section.integer("chunk_limit_records", report)?;
    buffer.extend(limit.map(|limit| ("chunk_limit_records".into(), limit)));
    let mut interval = FLUSH_INTERVAL.to_owned();
    if let Some(parameter) = section.take("flush_interval")
        && let Some(text) = parameter.plain(report)
    {
        interval =
            duration(text).ok_or_else(|| parameter.expected("a time, such as 10, 10s or 5m"))?;
    }
    if let Some(mode) = section.take("flush_mode") {
        match mode.plain(report) {
            Some("immediate") => interval = "1ms".to_owned(),
            Some("interval" | "default") | None => {}
            Some(_) => report.note(
                &mode.place,
                format_args!("rows are now flushed every {interval}"),
            ),
        }
    }
    if interval.trim_end_matches(char::is_alphabetic).parse() == Ok(0.0) {
        interval = "1ms".to_owned();
    }
    buffer.insert("flush_interval".into(), interval.into());
    if let Some(kind) = section
        .take("@type")
        .filter(|kind| kind.value.plain() != Some("memory"))
    {
        report.note(
            &kind.place,
            "the buffer is now in memory; have senders ask for acks, so that they resend",
        );
    }
    section.finish(BUFFER_TUNING, report);
    Ok(buffer)
}

fn duration(text: &str) -> Option<String> {
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    let number: f64 = number.parse().ok()?;
    match unit {
        "" => Some(format!("{number}s")),
        "s" | "m" | "h" => Some(format!("{number}{unit}")),
        "d" => Some(format!("{}h", number * 24.0)),
        _ => None,
    }
}

/// The processor's settings and what it does to tags, unless a part of them has no equivalent.
pub(super) fn derive(
    mut output: Element,
    report: &mut Report,
) -> Result<Option<(Mapping, Retag)>, ImportError> {
    let mut settings = Mapping::new();
    let omissions = report.omissions.len();
    for key in (1..=NUMBERED_KEYS)
        .map(|number| format!("key{number}"))
        .chain(["key_pattern".to_owned()])
    {
        settings.extend(
            output
                .take(&key)
                .and_then(|key| counter(&key, report))
                .map(|text| (key.into(), text)),
        );
    }
    let has_counters = !settings.is_empty();
    let [fixed, remove, add] = ["tag", "remove_tag_prefix", "add_tag_prefix"].map(|key| {
        let text = output.take(key)?.plain(report)?.to_owned();
        settings.insert(key.into(), literal(&text));
        Some(text)
    });
    let is_whole = report.omissions.len() == omissions;
    if is_whole && !has_counters {
        return Err(output.place.error("derive needs `key1` or `key_pattern`"));
    }
    if is_whole && fixed.is_none() && remove.is_none() && add.is_none() {
        return Err(output
            .place
            .error("derive needs `tag`, `add_tag_prefix` or `remove_tag_prefix`"));
    }
    for key in ["min", "max"] {
        settings.extend(
            output
                .integer(key, report)?
                .map(|bound| (key.into(), bound)),
        );
    }
    for key in ["time_unit_division", "counter_mode"] {
        settings.extend(
            output
                .flag(key, report)?
                .map(|flag| (key.into(), flag.into())),
        );
    }
    // The plugin never forgot a series.
    settings.extend(mapping([
        ("arithmetic", "fluentd".into()),
        ("expire_after", "0s".into()),
    ]));
    output.finish(&[], report);
    let dotted = |prefix: Option<String>| prefix.map(|prefix| prefix + ".").unwrap_or_default();
    let retag = fixed.map_or(
        Retag::Prefixes {
            remove: dotted(remove),
            add: dotted(add),
        },
        Retag::Fixed,
    );
    Ok(is_whole.then_some((settings, retag)))
}

/// A field or pattern, with its adjustment if the plugin applied it.
fn counter(parameter: &Parameter, report: &mut Report) -> Option<Value> {
    let text = parameter.plain(report)?;
    let (name, adjustment) = text
        .split_once(' ')
        .map_or((text, ""), |(name, rest)| (name, rest.trim()));
    if parameter.key == "key_pattern" && regex::Regex::new(name).is_err() {
        report.omit(
            &parameter.place,
            "`key_pattern` is not valid, or needs look-around or back-references",
        );
    }
    if BODY_KEYS.contains(&name) {
        report.omit(
            &parameter.place,
            format_args!("`{name}` is the body, which is not derived"),
        );
    }
    let digits = adjustment
        .strip_prefix(['*', '/'])
        .filter(|digits| !digits.is_empty());
    if adjustment.is_empty()
        || digits.is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))
    {
        return Some(literal(text));
    }
    report.note(
        &parameter.place,
        "the plugin ignored this adjustment, so it is left out",
    );
    Some(literal(name))
}
