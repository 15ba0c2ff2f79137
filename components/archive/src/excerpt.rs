//! Decoding only what a condition reads, so that the records can stay in protobuf.

use freshet_model::view::Kind;
use freshet_model::wire::{Field, Fields};
use freshet_model::{Data, Encoded};
use freshet_ottl::RecordReads;

const ATTRIBUTES: &str = "attributes";

/// The fields of a record that take memory of their own, by number and by OTTL's name.
fn costly_fields(kind: Kind) -> &'static [(u64, &'static str)] {
    match kind {
        Kind::Log => &[
            (3, "severity_text"),
            (5, "body"),
            (6, ATTRIBUTES),
            (9, "trace_id"),
            (10, "span_id"),
            (12, "event_name"),
        ],
        Kind::Span => &[
            (1, "trace_id"),
            (2, "span_id"),
            (4, "parent_span_id"),
            (5, "name"),
            (9, ATTRIBUTES),
            (11, "events"),
            (13, "links"),
        ],
        Kind::Gauge | Kind::Sum | Kind::Summary => &[(7, ATTRIBUTES)],
        Kind::Histogram => &[(9, ATTRIBUTES)],
        Kind::ExponentialHistogram => &[(1, ATTRIBUTES)],
    }
}

/// The same records, for which a text with these `reads` gives the same results.
pub(crate) fn excerpt(records: &Encoded, reads: &RecordReads) -> Data {
    records.decode_partly(|kind, field| {
        let mut costly = costly_fields(kind).iter();
        match costly.find(|(number, _)| *number == field.number) {
            None => true,
            Some((_, name)) if reads.fields.contains(*name) => true,
            Some((_, name)) => *name == ATTRIBUTES && is_named(field, &reads.attribute_keys),
        }
    })
}

fn is_named(attribute: &Field<'_>, keys: &[String]) -> bool {
    let mut fields = Fields(attribute.bytes.unwrap_or_default());
    let key = fields.find(|field| field.number == 1);
    let key = key.and_then(|key| key.bytes).unwrap_or_default();
    keys.iter().any(|wanted| wanted.as_bytes() == key)
}

#[cfg(test)]
mod tests {
    use freshet_codec::{Limits, decode_json, encoded};
    use freshet_model::Content;

    use crate::record_filter::{LeftOut, Where};

    /// Of two records, only the first has any field.
    const REQUESTS: &str = r#"
        {"resourceLogs": [{"resource": {@}, "scopeLogs": [{"logRecords": [{@, $, "severityNumber": 17,
            "severityText": "x", "body": {"stringValue": "x"}, "eventName": "x"}, {}]}]}]}
        {"resourceSpans": [{"resource": {@}, "scopeSpans": [{"spans": [{@, $, "name": "x",
            "parentSpanId": "0101010101010101", "events": [{}], "links": [{}], "status": {"code": 2}}, {}]}]}]}
        {"resourceMetrics": [{"resource": {@}, "scopeMetrics": [{"metrics": [
            {"name": "x", "gauge": #}, {"sum": #}, {"histogram": #}, {"exponentialHistogram": #}, {"summary": #}]}]}]}"#;

    #[test]
    fn a_condition_says_the_same_of_bytes_and_of_structs() {
        let json = REQUESTS
            .replace('#', r#"{"dataPoints": [{@}, {}]}"#)
            .replace(
                '$',
                r#""traceId": "01010101010101010101010101010101", "spanId": "0101010101010101""#,
            )
            .replace(
                '@',
                r#""attributes": [{"key": "k", "value": {"stringValue": "other"}},
                {"key": "other", "value": {"intValue": 1}}]"#,
            );
        let all = decode_json(json.as_bytes(), &Limits::default()).unwrap();
        for text in [
            r#"attributes["k"] == "other""#,
            r#"attributes[attributes["k"]] == 1"#,
            r#"attributes[resource.attributes["k"]] == 1"#,
            r#"datapoint.attributes["other"] == 1 and metric.name == "x""#,
            "Len(attributes) == 2",
            r#"IsMatch(log.body.string, "x")"#,
            r#"severity_text == "x" and event_name == "x" and severity_number == 17"#,
            r#"IsMatch(trace_id.string, "^01") and IsMatch(span_id.string, "^01")"#,
            r#"span.name == "x" and IsMatch(parent_span_id.string, "^01") and status.code == 2"#,
            "Len(span.events) == 1 and Len(span.links) == 1",
            "not IsRootSpan()",
        ] {
            let condition = Where::compile(text).unwrap();
            let tested = condition.signals();
            for data in all.iter().filter(|data| tested.contains(&data.signal())) {
                let structs = Content::from(data.clone());
                let bytes = encoded(&structs).into();
                let [of_structs, of_bytes] = [structs, bytes].map(|mut content| {
                    let mut kept = vec![true; content.records()];
                    condition.apply(&mut content, &mut kept, &mut LeftOut::default());
                    kept
                });
                assert_eq!(of_structs[..2], [true, false], "{text}");
                assert_eq!(of_structs, of_bytes, "{text}");
            }
        }
    }
}
