//! `record_transformer` as OTTL statements.
//!
//! The new record is built in the cache, so that expressions see the original. A record's fields
//! are its attributes but for one, `message` or `log`, which is in the body; `fluent.body` has that
//! one's position and name.

use std::collections::BTreeSet;

use freshet_config::import::ImportError;
use serde_yaml::Value;

use super::element::{Element, Parameter, Piece, Place, Report, Text};
use super::expressions::{
    TAG, claims_utc, in_utc, local_time, piece_of_tag, quote, strftime, subscripts,
};
use super::ruby::{Placeholder, recognise};
use super::syntax::closing_brace;
use super::{BODY_KEYS, host_name};

const NEW: &str = r#"log.cache["record"]"#;
const OLD_BODY_MARK: &str = r#"log.attributes["fluent.body"]"#;
const NEW_BODY_MARK: &str = r#"log.cache["fluent.body"]"#;
const LOCAL_EVENT_TIME: &str = "Unix(0, log.time_unix_nano)";

pub(super) fn statements(
    mut filter: Element,
    report: &mut Report,
) -> Result<Vec<String>, ImportError> {
    let renew = filter.flag("renew_record", report)?.unwrap_or(false);
    let kept = filter.list("keep_keys", report)?;
    let removed = filter.list("remove_keys", report)?;
    if let Some((_, place)) = kept.first().filter(|_| !renew) {
        return Err(place.error("`keep_keys` needs `renew_record true`"));
    }
    let mut writer = Writer {
        enable_ruby: filter.flag("enable_ruby", report)?.unwrap_or(false),
        typecast: filter.flag("auto_typecast", report)?.unwrap_or(true),
        renew,
        report,
        statements: Vec::new(),
        written_body_keys: BTreeSet::new(),
    };
    writer.begin();
    for (key, _) in &kept {
        writer.keep(key);
    }
    for mut record in filter.take_children("record") {
        for parameter in std::mem::take(&mut record.parameters) {
            writer.set(&parameter);
        }
        record.finish(&[], writer.report);
    }
    if let Some(key) = filter
        .take("renew_time_key")
        .as_ref()
        .and_then(|key| key.plain(writer.report))
    {
        let field = format!("{NEW}[{}]", quote(key));
        writer.add(format!(
            "set(log.time, {}) where {field} != nil",
            local_time(&format!("Double({field})"))
        ));
    }
    for (key, place) in &removed {
        writer.remove(key, place);
    }
    let statements = writer.end();
    filter.finish(&[], report);
    Ok(statements)
}

struct Writer<'r> {
    enable_ruby: bool,
    typecast: bool,
    renew: bool,
    report: &'r mut Report,
    statements: Vec<String>,
    written_body_keys: BTreeSet<&'static str>,
}

impl Writer<'_> {
    fn add(&mut self, statement: String) {
        self.statements.push(statement);
    }

    fn begin(&mut self) {
        if self.renew {
            return self.add(format!("set({NEW}, {{}})"));
        }
        self.add(format!("set({NEW}, log.attributes)"));
        self.add(format!(
            "delete_matching_keys({NEW}, {})",
            quote(r"^fluent\.(tag|body)$")
        ));
        self.add(format!("set({NEW_BODY_MARK}, {OLD_BODY_MARK})"));
    }

    fn keep(&mut self, key: &str) {
        let name = quote(key);
        self.add(format!(
            "set({NEW}[{name}], log.attributes[{name}]) where {}",
            has("log.attributes", key)
        ));
        if let Some(key) = body_key(key) {
            self.add(format!(
                "set({NEW}[{name}], log.body) where {}",
                names(OLD_BODY_MARK, key)
            ));
            self.written_body_keys.insert(key);
        }
    }

    fn set(&mut self, parameter: &Parameter) {
        let Parameter { key, value, place } = parameter;
        let name = self.template(&key.as_str().into(), false, place);
        let json = value.plain().filter(|text| text.starts_with(['[', '{']));
        let expression = match json.and_then(|json| serde_json::from_str(json).ok()) {
            Some(json) => self.json(&json, place),
            None => self.template(value, self.typecast, place),
        };
        if name.is_none() || expression.is_none() {
            let hint = if self.enable_ruby {
                ""
            } else {
                " without `enable_ruby`"
            };
            self.report.omit(
                place,
                format_args!("the expression for `{key}` has no equivalent{hint}"),
            );
        }
        let Some(name) = name else { return };
        self.written_body_keys.extend(body_key(key));
        // An expression that fails or is missing must not shift the columns after it.
        if expression.is_none() || value.plain().is_none_or(|text| text.contains("${")) {
            self.add(format!("set({NEW}[{name}], nil)"));
        }
        self.statements
            .extend(expression.map(|expression| format!("set({NEW}[{name}], {expression})")));
    }

    fn remove(&mut self, path: &str, place: &Place) {
        let keys = accessor(path).filter(|keys| keys.len() == 1 || body_key(&keys[0]).is_none());
        let Some((key, parents)) = keys.as_ref().and_then(|keys| keys.split_last()) else {
            return self
                .report
                .omit(place, format_args!("removing `{path}` has no equivalent"));
        };
        if !parents.is_empty() {
            let parent = format!("{NEW}{}", subscripts(parents));
            return self.add(format!("{} where IsMap({parent})", delete(&parent, key)));
        }
        if !self.renew {
            if let Some(key) = body_key(key) {
                self.add(format!(
                    "set({NEW_BODY_MARK}, nil) where {}",
                    names(NEW_BODY_MARK, key)
                ));
            }
            let mark = format!(r#"Split({NEW_BODY_MARK}, ":")"#);
            self.add(format!(
                "set({NEW_BODY_MARK}, Format(\"%d:%s\", [Int({mark}[0]) - 1, {mark}[1]])) where \
                 {NEW_BODY_MARK} != nil and {} and {} < Int({mark}[0])",
                has(NEW, key),
                position(key),
            ));
        }
        self.add(delete(NEW, key));
    }

    fn end(mut self) -> Vec<String> {
        for key in std::mem::take(&mut self.written_body_keys) {
            let is_set = has(NEW, key);
            let is_body = names(NEW_BODY_MARK, key);
            let mark = format!(r#"Format("%d:{key}", [{}])"#, position(key));
            self.add(format!(
                "set({NEW_BODY_MARK}, {mark}) where {NEW_BODY_MARK} == nil and {is_set}"
            ));
            self.add(format!(
                r#"set(log.body, {NEW}["{key}"]) where {is_body} and {is_set}"#
            ));
            self.add(format!("{} where {is_body}", delete(NEW, key)));
        }
        // A body without a mark is a record that was not a map, and stays.
        self.add(format!(
            "set(log.body, nil) where {OLD_BODY_MARK} != nil and {NEW_BODY_MARK} == nil"
        ));
        self.add(format!(r#"set({NEW}["fluent.tag"], {TAG})"#));
        self.add(format!("set(log.attributes, {NEW})"));
        self.add(format!(
            "set({OLD_BODY_MARK}, {NEW_BODY_MARK}) where {NEW_BODY_MARK} != nil"
        ));
        self.statements
    }

    fn json(&mut self, value: &Value, place: &Place) -> Option<String> {
        Some(match value {
            Value::Null | Value::Tagged(_) => "nil".to_owned(),
            Value::Bool(flag) => flag.to_string(),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => whole.to_string(),
                None => format!("Double({})", quote(&number.to_string())),
            },
            Value::String(text) => self.template(&text.as_str().into(), self.typecast, place)?,
            Value::Sequence(items) => {
                let items: Option<Vec<_>> =
                    items.iter().map(|item| self.json(item, place)).collect();
                format!("[{}]", items?.join(", "))
            }
            Value::Mapping(entries) => {
                let entry = |(key, value): (&Value, _)| {
                    let key = key.as_str().filter(|key| !key.contains("${"))?;
                    Some(format!("{}: {}", quote(key), self.json(value, place)?))
                };
                format!(
                    "{{{}}}",
                    entries
                        .iter()
                        .map(entry)
                        .collect::<Option<Vec<_>>>()?
                        .join(", ")
                )
            }
        })
    }

    /// Text with placeholders. With `typecast`, one that stands alone keeps its type.
    fn template(&mut self, text: &Text, typecast: bool, place: &Place) -> Option<String> {
        // Each part, and whether it is a placeholder.
        let mut parts = Vec::new();
        for piece in &text.0 {
            let mut rest = match piece {
                Piece::Literal(text) => text.as_str(),
                Piece::Variable(reference) => {
                    self.report.note(
                        place,
                        "the variable is put into OTTL, so write any \" or \\ in it as \\\" or \
                         \\\\",
                    );
                    parts.push((format!("\"{reference}\""), false));
                    continue;
                }
                Piece::Ruby => return None,
            };
            while let Some((before, after)) = rest.split_once("${") {
                let end = closing_brace(after)?;
                parts.extend((!before.is_empty()).then(|| (quote(before), false)));
                parts.push((
                    self.placeholder(recognise(&after[..end], self.enable_ruby)?, place)?,
                    true,
                ));
                rest = &after[end + 1..];
            }
            parts.extend((!rest.is_empty()).then(|| (quote(rest), false)));
        }
        let as_text = |(part, may_be_nil): &(String, bool)| match may_be_nil {
            true => format!(r#"Coalesce([{part}, ""])"#),
            false => part.clone(),
        };
        Some(match parts.as_slice() {
            [] => quote(""),
            [(only, is_placeholder)] if typecast || !is_placeholder => only.clone(),
            parts => format!(
                r#"Concat([{}], "")"#,
                Vec::from_iter(parts.iter().map(as_text)).join(", ")
            ),
        })
    }

    fn placeholder(&mut self, placeholder: Placeholder, place: &Place) -> Option<String> {
        match placeholder {
            Placeholder::Nil => Some("nil".to_owned()),
            Placeholder::Tag => Some(TAG.to_owned()),
            Placeholder::OfTag(piece, index) => {
                Some(self.store(&piece_of_tag(piece, index)) + r#"["it"]"#)
            }
            Placeholder::HostName => Some(quote(&host_name(place, self.report))),
            Placeholder::Field(keys) => Some(self.field(&keys)),
            Placeholder::EventTime => strftime(LOCAL_EVENT_TIME, "%Y-%m-%d %H:%M:%S %z"),
            Placeholder::Strftime {
                seconds,
                utc,
                format,
            } => {
                if !utc && claims_utc(&format) {
                    self.report.note(
                        place,
                        "Fluentd wrote local time here and marked it Z; it is now true UTC",
                    );
                }
                let time = match (seconds, utc || claims_utc(&format)) {
                    (None, true) => "log.time".to_owned(),
                    (None, false) => LOCAL_EVENT_TIME.to_owned(),
                    (Some(keys), true) => in_utc(&local_time(&self.field(&keys))),
                    (Some(keys), false) => local_time(&self.field(&keys)),
                };
                strftime(&time, &format)
            }
        }
    }

    fn field(&mut self, keys: &[String]) -> String {
        let Some(key) = body_key(&keys[0]) else {
            return format!("log.attributes{}", subscripts(keys));
        };
        let slot = self.store(&format!(r#"log.attributes["{key}"]"#));
        self.add(format!(
            "set({slot}, log.body) where {}",
            names(OLD_BODY_MARK, key)
        ));
        slot + &subscripts(&keys[1..])
    }

    /// Puts a value in the cache, and gives its path.
    fn store(&mut self, expression: &str) -> String {
        let slot = format!(r#"log.cache["{}"]"#, self.statements.len());
        self.add(format!("set({slot}, {expression})"));
        slot
    }
}

fn body_key(key: &str) -> Option<&'static str> {
    BODY_KEYS.into_iter().find(|known| *known == key)
}

/// Whether the body's `mark` says that it is the field `key`.
fn names(mark: &str, key: &str) -> String {
    format!("IsMatch({mark}, {})", quote(&format!(":{key}$")))
}

/// True also of a key whose value is nil.
fn has(map: &str, key: &str) -> String {
    format!("ContainsValue(Keys({map}), {})", quote(key))
}

fn position(key: &str) -> String {
    format!("Index(Keys({NEW}), {})", quote(key))
}

/// `delete_key` would move the last entry into the gap.
fn delete(map: &str, key: &str) -> String {
    format!(
        "delete_matching_keys({map}, {})",
        quote(&format!("^{}$", regex::escape(key)))
    )
}

/// The keys of `name`, `$.a.b` or `$['a']['b']`. An index into a list has none.
fn accessor(path: &str) -> Option<Vec<String>> {
    let keys: Vec<_> = if let Some(dotted) = path.strip_prefix("$.") {
        dotted.split('.').collect()
    } else if let Some(bracketed) = path.strip_prefix("$[") {
        bracketed
            .strip_prefix('\'')?
            .strip_suffix("']")?
            .split("']['")
            .collect()
    } else {
        return Some(vec![path.to_owned()]);
    };
    keys.iter()
        .map(|key| (!key.contains('[')).then(|| (*key).to_owned()))
        .collect()
}
