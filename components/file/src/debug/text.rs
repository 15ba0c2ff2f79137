//! Telemetry as text for a person.

use std::fmt::{self, Display, Write};

use freshet_model::Data;
use freshet_model::escape;
use freshet_model::otlp::{
    AnyValue, KeyValue, Metric, any_value::Value, metric, number_data_point,
};

use freshet_model::text::{json_array, written};

use super::Verbosity;

pub(super) fn render(data: &Data, verbosity: Verbosity) -> Vec<u8> {
    let signal = data.signal();
    let mut out = format!("{signal}: {} {}\n", data.records(), signal.records_noun()).into_bytes();
    match verbosity {
        Verbosity::Basic => {}
        Verbosity::Normal => out.extend(
            fmt::from_fn(|f| record_lines(f, data))
                .to_string()
                .into_bytes(),
        ),
        Verbosity::Detailed => {
            let mut json = Vec::new();
            freshet_codec::encode_json(data, &mut json);
            // JSON may hold DEL and the C1 controls as they are.
            indent(
                escape::lines(String::from_utf8_lossy(&json))
                    .to_string()
                    .as_bytes(),
                &mut out,
            );
        }
    }
    out
}

fn record_lines(f: &mut fmt::Formatter<'_>, data: &Data) -> fmt::Result {
    match data {
        Data::Rows(groups) => groups.iter().try_for_each(|rows| {
            rows.iter().try_for_each(|row| {
                let cells = written(|out| json_array(row, out, freshet_codec::write_cell));
                writeln!(
                    f,
                    "{} {}",
                    escape::line(&rows.shape().table),
                    escape::line(cells)
                )
            })
        }),
        Data::Logs(groups) => {
            let mut records = groups
                .iter()
                .flat_map(|group| &group.scope_logs)
                .flat_map(|scope| &scope.log_records);
            records.try_for_each(|record| {
                writeln!(
                    f,
                    "{}{}",
                    value(record.body.as_ref()),
                    pairs(&record.attributes)
                )
            })
        }
        Data::Traces(groups) => {
            let mut spans = groups
                .iter()
                .flat_map(|group| &group.scope_spans)
                .flat_map(|scope| &scope.spans);
            spans.try_for_each(|span| {
                let trace_id = hex(&span.trace_id);
                let span_id = hex(&span.span_id);
                writeln!(
                    f,
                    "{} {trace_id} {span_id}{}",
                    escape::line(&span.name),
                    pairs(&span.attributes)
                )
            })
        }
        Data::Metrics(groups) => {
            let mut metrics = groups
                .iter()
                .flat_map(|group| &group.scope_metrics)
                .flat_map(|scope| &scope.metrics);
            metrics.try_for_each(|metric| point_lines(f, metric))
        }
        _ => Ok(()),
    }
}

fn point_lines(f: &mut fmt::Formatter<'_>, metric: &Metric) -> fmt::Result {
    macro_rules! lines {
        ($data:ident, $reading:ident($($field:ident),*)) => {
            $data.data_points.iter().try_for_each(|point| {
                writeln!(f, "{} {}{}", escape::line(&metric.name), $reading($(point.$field),*), pairs(&point.attributes))
            })
        };
    }
    match &metric.data {
        Some(metric::Data::Gauge(data)) => lines!(data, number(value)),
        Some(metric::Data::Sum(data)) => lines!(data, number(value)),
        Some(metric::Data::Histogram(data)) => lines!(data, totals(count, sum)),
        Some(metric::Data::ExponentialHistogram(data)) => lines!(data, totals(count, sum)),
        Some(metric::Data::Summary(data)) => lines!(data, totals(count, sum)),
        None => Ok(()),
    }
}

fn number(value: Option<number_data_point::Value>) -> String {
    match value {
        Some(number_data_point::Value::AsInt(value)) => value.to_string(),
        Some(number_data_point::Value::AsDouble(value)) => value.to_string(),
        None => "-".into(),
    }
}

fn totals(count: u64, sum: impl Into<Option<f64>>) -> String {
    format!(
        "count={count} sum={}",
        number(sum.into().map(number_data_point::Value::AsDouble))
    )
}

fn pairs(pairs: &[KeyValue]) -> impl Display {
    fmt::from_fn(move |f| {
        pairs.iter().try_for_each(|pair| {
            write!(
                f,
                " {}={}",
                escape::line(&pair.key),
                value(pair.value.as_ref())
            )
        })
    })
}

fn value(value: Option<&AnyValue>) -> impl Display {
    fmt::from_fn(move |f| write_value(f, value))
}

fn write_value(f: &mut fmt::Formatter<'_>, any: Option<&AnyValue>) -> fmt::Result {
    match any.and_then(|any| any.value.as_ref()) {
        Some(Value::StringValue(text)) => escape::line(text).fmt(f),
        Some(Value::BoolValue(flag)) => flag.fmt(f),
        Some(Value::IntValue(number)) => number.fmt(f),
        Some(Value::DoubleValue(number)) => number.fmt(f),
        Some(Value::BytesValue(bytes)) => hex(bytes).fmt(f),
        Some(Value::ArrayValue(array)) => {
            f.write_char('[')?;
            array
                .values
                .iter()
                .try_for_each(|item| write!(f, " {}", value(Some(item))))?;
            f.write_str(" ]")
        }
        Some(Value::KvlistValue(map)) => write!(f, "{{{} }}", pairs(&map.values)),
        Some(Value::StringValueStrindex(_)) | None => Ok(()),
    }
}

fn hex(bytes: &[u8]) -> impl Display {
    fmt::from_fn(move |f| bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}")))
}

/// Lays out compact JSON with each item of an array of objects on a line of its own.
fn indent(json: &[u8], out: &mut Vec<u8>) {
    let mut depth = 0;
    let mut in_string = false;
    let mut escaped = false;
    for &byte in json {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' => depth += 1,
            b']' => depth -= 1,
            b'{' if matches!(out.last(), Some(b'[' | b',')) => {
                out.push(b'\n');
                out.extend(std::iter::repeat_n(b' ', 2 * depth));
            }
            _ => {}
        }
        out.push(byte);
    }
    out.push(b'\n');
}

#[cfg(test)]
mod tests {
    use freshet_codec::{Limits, decode_json};

    use super::*;

    const ALL_SIGNALS: &str = r#"{
        "resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"a\n\u001b\",{["},"attributes":[
            {"key":"k","value":{"arrayValue":{"values":[{"intValue":1},{"boolValue":true}]}}}]}]}]}],
        "resourceMetrics":[{"scopeMetrics":[{"metrics":[{"name":"g","gauge":{"dataPoints":[{"asDouble":0.5}]}},
            {"name":"h","histogram":{"dataPoints":[{"count":2,"sum":3}]}}]}]}],
        "resourceSpans":[{"scopeSpans":[{"spans":[
            {"name":"GET","traceId":"5b8efff798038103d269b633813fc60c","spanId":"0ee19b7ec3c1b174"}]}]}]}"#;

    fn shown(verbosity: Verbosity) -> Vec<String> {
        let signals = decode_json(ALL_SIGNALS.as_bytes(), &Limits::default()).unwrap();
        signals
            .iter()
            .map(|data| String::from_utf8(render(data, verbosity)).unwrap())
            .collect()
    }

    #[test]
    fn basic_counts_records() {
        assert_eq!(
            shown(Verbosity::Basic),
            [
                "logs: 1 log records\n",
                "metrics: 2 metric points\n",
                "traces: 1 spans\n"
            ]
        );
    }

    #[test]
    fn normal_gives_each_record_one_line() {
        let expected = [
            "logs: 1 log records\na\\n\\u001b\",{[ k=[ 1 true ]\n",
            "metrics: 2 metric points\ng 0.5\nh count=2 sum=3\n",
            "traces: 1 spans\nGET 5b8efff798038103d269b633813fc60c 0ee19b7ec3c1b174\n",
        ];
        assert_eq!(shown(Verbosity::Normal), expected);
    }

    #[test]
    fn detailed_is_indented_otlp_that_reads_back() {
        let shown = shown(Verbosity::Detailed);
        assert!(
            shown[0].contains("\n        {\"key\":\"k\""),
            "{}",
            shown[0]
        );
        for text in shown {
            let again = decode_json(
                text.split_once('\n').unwrap().1.as_bytes(),
                &Limits::default(),
            )
            .unwrap();
            assert_eq!(render(&again[0], Verbosity::Detailed), text.as_bytes());
        }
    }
}
