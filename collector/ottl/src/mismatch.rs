//! Comparisons that can never be true, because their sides are of different types.

use crate::error::{CompileError, Mistake};
use crate::operators::Comparison;
use crate::syntax::{Kind, Node, parse};
use crate::{Context, Value};

/// Refuses a comparison of a field with a constant that no value of the field can equal.
pub fn refuse_mismatches(text: &str) -> Result<(), CompileError> {
    let (tree, _) = parse(text).map_err(|mistake| mistake.in_text(text))?;
    let mut first = None;
    tree.visit(&mut |node| {
        let Kind::Comparison(operator, sides) = &node.kind else {
            return;
        };
        let [left, right] = &**sides;
        let advice = advice(*operator, left, right).or_else(|| advice(*operator, right, left));
        if let Some(advice) = advice {
            first.get_or_insert(Mistake::new(advice, &node.span));
        }
    });
    first.map_or(Ok(()), |mistake| Err(mistake.in_text(text)))
}

fn advice(operator: Comparison, path: &Node<'_>, constant: &Node<'_>) -> Option<String> {
    let Kind::Path { fields, keys, .. } = &path.kind else {
        return None;
    };
    let text = match &constant.kind {
        _ if !keys.is_empty() => return None,
        Kind::Literal(Value::Str(text)) => Some(&**text),
        Kind::Literal(Value::Int(_) | Value::Float(_)) | Kind::Name(_) => None,
        _ => return None,
    };
    let written = fields.join(".");
    let is_equality = matches!(operator, Comparison::Equal | Comparison::NotEqual);
    let name = &fields[usize::from(Context::prefix_of(fields).is_some())..];
    Some(match (name, text) {
        (["trace_id" | "span_id" | "parent_span_id"], Some(_)) => {
            format!("an id is no text; write {written}.string")
        }
        ([id @ ("trace_id" | "span_id" | "parent_span_id"), "string"], Some(text)) => {
            let digits = if *id == "trace_id" { 32 } else { 16 };
            let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            if !is_equality || (text.len() == digits && text.bytes().all(is_digit)) {
                return None;
            }
            format!("{written} is always {digits} hex digits in lower case, and all zeros if unset")
        }
        (["severity_number"], Some(_)) => {
            "a severity's number is no text; write SEVERITY_NUMBER_ERROR or the like".to_owned()
        }
        (["status", "code"], Some(_)) => {
            "a status code is no text; write STATUS_CODE_ERROR or the like".to_owned()
        }
        (["kind"], Some(_)) => format!("a kind is no text; write {written}.string"),
        (["time" | "start_time" | "end_time" | "observed_time"], _) => {
            r#"compare a time with another, such as Time("2024-03-01 13:00", "%Y-%m-%d %H:%M")"#
                .to_owned()
        }
        ([field], Some(_)) if field.ends_with("_unix_nano") || field.starts_with("value_") => {
            format!("{written} is a number; leave out the quotes")
        }
        (["severity_text" | "name" | "event_name"] | [_, "string"], None) => {
            format!("{written} is text; compare it with a value in quotes")
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_can_never_be_true_is_refused() {
        for (text, advice) in [
            (r#"log.trace_id == "ab""#, Some("log.trace_id.string")),
            (
                r#"true and "AB00000000000000" == span_id.string"#,
                Some("lower case"),
            ),
            (
                r#"severity_number >= "ERROR""#,
                Some("SEVERITY_NUMBER_ERROR"),
            ),
            ("severity_text == SEVERITY_NUMBER_ERROR", Some("in quotes")),
            (r#"span.start_time > "2024-03-01""#, Some("Time(")),
            (r#"span_id.string == "ab00000000000000""#, None),
            (r#"span_id.string > "8""#, None),
            (
                r#"attributes["name"] == 1 and body == 2 and kind == 2"#,
                None,
            ),
        ] {
            let refusal = refuse_mismatches(text).err().map(|error| error.to_string());
            assert_eq!(refusal.is_some(), advice.is_some(), "{text}");
            assert!(
                refusal
                    .unwrap_or_default()
                    .contains(advice.unwrap_or_default()),
                "{text}"
            );
        }
    }
}
