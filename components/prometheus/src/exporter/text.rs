//! Writing series in Prometheus's text format, or in OpenMetrics.

use freshet_model::otlp::Exemplar;
use freshet_model::text::{float, integer};

use super::store::{Family, Series, Store, Value, exemplar_within};
use crate::NANOS_PER_MILLI;
use crate::labels::pairs;
use crate::names::{Type, escaped, is_classic};
use crate::translation::{cumulative_buckets, exemplar_labels, exemplar_value};

#[derive(Clone, Copy)]
pub(super) struct Style {
    pub is_open_metrics: bool,
    /// The scraper takes any name, in quotes.
    pub allows_any_name: bool,
    /// Some names may need those quotes, or escaping.
    pub has_any_name: bool,
    pub has_timestamps: bool,
}

struct Writer<'a> {
    style: Style,
    out: &'a mut Vec<u8>,
    /// The present series' labels, each followed by a comma.
    labels: Vec<u8>,
    time: Option<u64>,
}

pub(super) fn write(store: &Store, style: Style, out: &mut Vec<u8>) {
    let mut writer = Writer {
        style,
        out,
        labels: Vec::new(),
        time: None,
    };
    for (name, family) in &store.families {
        let name = if style.allows_any_name {
            name.clone()
        } else {
            escaped(name)
        };
        writer.header(&name, family);
        let names =
            ["", "_bucket", "_sum", "_count"].map(|suffix| opening(&format!("{name}{suffix}")));
        for (labels, series) in &family.series {
            writer.series(&names, labels, series);
        }
    }
    if style.is_open_metrics {
        out.extend_from_slice(b"# EOF\n");
    }
}

/// How a line begins. A name that needs quotes goes inside the braces.
fn opening(name: &str) -> Vec<u8> {
    let mut out = Vec::new();
    if is_classic(name.as_bytes()) {
        out.extend_from_slice(name.as_bytes());
        out.push(b'{');
    } else {
        out.push(b'{');
        put_quoted(name.as_bytes(), &mut out);
        out.push(b',');
    }
    out
}

#[inline]
fn put_escaped(mut text: &[u8], escapes_quotes: bool, out: &mut Vec<u8>) {
    let quote = if escapes_quotes { b'"' } else { b'\\' };
    while let Some(at) = memchr::memchr3(b'\\', b'\n', quote, text) {
        out.extend_from_slice(&text[..at]);
        out.extend_from_slice(&[b'\\', if text[at] == b'\n' { b'n' } else { text[at] }]);
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

#[inline]
fn put_quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    put_escaped(text, true, out);
    out.push(b'"');
}

fn put_name(name: &[u8], style: Style, out: &mut Vec<u8>) {
    if !style.has_any_name || is_classic(name) {
        out.extend_from_slice(name);
    } else if style.allows_any_name {
        put_quoted(name, out);
    } else {
        out.extend_from_slice(escaped(&String::from_utf8_lossy(name)).as_bytes());
    }
}

fn put_labels(labels: &[u8], style: Style, out: &mut Vec<u8>) {
    for (name, value) in pairs(labels) {
        put_name(name, style, out);
        out.push(b'=');
        put_quoted(value, out);
        out.push(b',');
    }
}

fn put_number(value: f64, out: &mut Vec<u8>) {
    match value {
        f64::INFINITY => out.extend_from_slice(b"+Inf"),
        f64::NEG_INFINITY => out.extend_from_slice(b"-Inf"),
        _ => float(value, out),
    }
}

/// A bound or a quantile. It is a label's value, and so must be spelled as Go's clients spell it.
fn bound_text(value: f64, is_open_metrics: bool) -> String {
    let is_plain = value == 0.0 || (1e-4..1e6).contains(&value.abs());
    if value.is_infinite() {
        (if value > 0.0 { "+Inf" } else { "-Inf" }).to_owned()
    } else if is_plain && is_open_metrics {
        format!("{value:?}")
    } else if is_plain || value.is_nan() {
        value.to_string()
    } else {
        let scientific = format!("{value:e}");
        let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
        format!(
            "{digits}e{:+03}",
            exponent.parse::<i32>().unwrap_or_default()
        )
    }
}

impl Writer<'_> {
    fn header(&mut self, mut name: &str, family: &Family) {
        let mut kind = family.kind.name();
        match (family.kind, self.style.is_open_metrics) {
            (Type::Counter, true) => match name.strip_suffix("_total") {
                Some(bare) => name = bare,
                None => kind = "unknown",
            },
            (Type::Unknown, false) => kind = "untyped",
            _ => {}
        }
        for (keyword, text) in [("# HELP ", &family.help[..]), ("# TYPE ", kind.as_bytes())] {
            self.out.extend_from_slice(keyword.as_bytes());
            put_name(name.as_bytes(), self.style, self.out);
            self.out.push(b' ');
            put_escaped(text, self.style.is_open_metrics, self.out);
            self.out.push(b'\n');
        }
    }

    fn series(
        &mut self,
        [bare, bucket, sum, count]: &[Vec<u8>; 4],
        labels: &[u8],
        series: &Series,
    ) {
        self.labels.clear();
        put_labels(labels, self.style, &mut self.labels);
        self.time = self.style.has_timestamps.then_some(series.time);
        let (total, values) = match &series.value {
            Value::Number(value, exemplar) => {
                // Only a counter may have an exemplar.
                let exemplar = exemplar
                    .as_deref()
                    .filter(|_| bare.ends_with(b"_total{") || bare.ends_with(b"_total\","));
                return self.line(bare, None, *value, exemplar);
            }
            Value::Histogram(point) => {
                let mut lower = f64::NEG_INFINITY;
                for (bound, count) in
                    cumulative_buckets(point).chain([(f64::INFINITY, point.count)])
                {
                    let exemplar = exemplar_within(
                        &point.exemplars,
                        std::mem::replace(&mut lower, bound),
                        bound,
                    );
                    self.line(bucket, Some(("le", bound)), count as f64, exemplar);
                }
                (point.sum.unwrap_or(0.0), point.count)
            }
            // Its buckets change with its scale, and so only the protobuf format can carry them.
            Value::Exponential(point) => {
                self.line(
                    bucket,
                    Some(("le", f64::INFINITY)),
                    point.count as f64,
                    point.exemplars.last(),
                );
                (point.sum.unwrap_or(0.0), point.count)
            }
            Value::Summary(point) => {
                for at in &point.quantile_values {
                    self.line(bare, Some(("quantile", at.quantile)), at.value, None);
                }
                (point.sum, point.count)
            }
        };
        self.line(sum, None, total, None);
        self.line(count, None, values as f64, None);
    }

    #[inline]
    fn line(
        &mut self,
        opening: &[u8],
        bound: Option<(&str, f64)>,
        value: f64,
        exemplar: Option<&Exemplar>,
    ) {
        let out = &mut *self.out;
        out.extend_from_slice(opening);
        out.extend_from_slice(&self.labels);
        if let Some((name, bound)) = bound {
            for part in [
                name,
                "=\"",
                &bound_text(bound, self.style.is_open_metrics),
                "\",",
            ] {
                out.extend_from_slice(part.as_bytes());
            }
        }
        if out.pop() == Some(b',') {
            out.push(b'}');
        }
        out.push(b' ');
        put_number(value, out);
        if let Some(time) = self.time {
            put_time(time, self.style, out);
        }
        if let Some(exemplar) = exemplar.filter(|_| self.style.is_open_metrics) {
            out.extend_from_slice(b" # {");
            put_labels(&exemplar_labels(exemplar, false), self.style, out);
            freshet_model::text::close(b'}', out);
            out.push(b' ');
            put_number(exemplar_value(exemplar), out);
            put_time(exemplar.time_unix_nano, self.style, out);
        }
        out.push(b'\n');
    }
}

fn put_time(nanos: u64, style: Style, out: &mut Vec<u8>) {
    let millis = nanos / NANOS_PER_MILLI;
    if millis > 0 {
        out.push(b' ');
        match style.is_open_metrics {
            true => float(millis as f64 / 1e3, out),
            false => integer(millis, out),
        }
    }
}
