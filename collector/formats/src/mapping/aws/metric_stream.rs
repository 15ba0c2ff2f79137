//! CloudWatch Metric Streams in JSON. Each record becomes one point of a summary.

use freshet_model::otlp::summary_data_point::ValueAtQuantile;
use freshet_model::otlp::{
    AnyValue, Gauge, KeyValue, Metric, NumberDataPoint, Resource, ResourceMetrics, ScopeMetrics,
    Summary, SummaryDataPoint, any_value, metric, number_data_point,
};

use crate::json::Value;
use crate::times::Clock;

/// A stream can be asked for 20 beside the usual four. Each repeats the dimensions.
const MOST_STATISTICS: usize = 32;

pub(crate) fn read(record: Value<'_>, out: &mut Vec<ResourceMetrics>) -> Option<()> {
    let text = |path| record.get(path).and_then(Value::text).unwrap_or_default();
    let (point, others) = point(record)?;
    let metric = |name: String, data| Metric {
        name,
        unit: text("unit").into(),
        data: Some(data),
        ..Metric::default()
    };
    let name = text("metric_name");
    let gauges = Vec::from_iter(others.into_iter().map(|(statistic, value)| {
        let data_points = vec![NumberDataPoint {
            attributes: point.attributes.clone(),
            time_unix_nano: point.time_unix_nano,
            value: Some(number_data_point::Value::AsDouble(value)),
            ..NumberDataPoint::default()
        }];
        metric(
            format!("{name}.{statistic}"),
            metric::Data::Gauge(Gauge { data_points }),
        )
    }));
    let data_points = vec![point];
    let summary = metric(name.into(), metric::Data::Summary(Summary { data_points }));
    let mut attributes = vec![
        pair("cloud.provider", "aws"),
        pair("cloud.account.id", &text("account_id")),
        pair("cloud.region", &text("region")),
        pair(
            "aws.cloudwatch.metric_stream_name",
            &text("metric_stream_name"),
        ),
    ];
    let namespace = text("namespace");
    match namespace.strip_prefix("AWS/") {
        Some(service) => attributes.extend([
            pair("service.namespace", "AWS"),
            pair("service.name", service),
        ]),
        None => attributes.push(pair("service.name", &namespace)),
    }
    let resource = Some(Resource {
        attributes,
        ..Resource::default()
    });
    if out.last().is_none_or(|last| last.resource != resource) {
        out.push(ResourceMetrics {
            resource,
            scope_metrics: vec![ScopeMetrics::default()],
            ..ResourceMetrics::default()
        });
    }
    let metrics = &mut out.last_mut()?.scope_metrics[0].metrics;
    metrics.push(summary);
    metrics.extend(gauges);
    Some(())
}

/// Also gives the statistics that a summary has no place for, such as a trimmed mean.
fn point(record: Value<'_>) -> Option<(SummaryDataPoint, Vec<(String, f64)>)> {
    let mut others = Vec::new();
    let mut point = SummaryDataPoint {
        time_unix_nano: Clock::MILLISECONDS.read(record.get("timestamp")?.as_written())?,
        ..SummaryDataPoint::default()
    };
    for (name, value) in record
        .get("dimensions")
        .into_iter()
        .flat_map(Value::members)
    {
        let name = if name == "InstanceId" {
            "service.instance.id"
        } else {
            &name
        };
        point.attributes.push(pair(name, &value.text_or_digits()?));
    }
    for (statistic, written) in record.get("value")?.members() {
        if others.len() == MOST_STATISTICS {
            return None;
        }
        let value: f64 = written.as_written().parse().ok()?;
        match (&*statistic, quantile_of(&statistic)) {
            ("sum", _) => point.sum = value,
            ("count", _) => point.count = value as u64,
            (_, Some(quantile)) => point
                .quantile_values
                .push(ValueAtQuantile { quantile, value }),
            _ => others.push((statistic.into_owned(), value)),
        }
    }
    point
        .quantile_values
        .sort_by(|left, right| left.quantile.total_cmp(&right.quantile));
    Some((point, others))
}

fn quantile_of(statistic: &str) -> Option<f64> {
    match statistic {
        "min" => Some(0.0),
        "max" => Some(1.0),
        // Read as hundredths, so that p99.9 is the double nearest to 0.999.
        _ => format!("{}e-2", statistic.strip_prefix('p')?).parse().ok(),
    }
}

fn pair(key: &str, value: &str) -> KeyValue {
    KeyValue {
        key: key.to_owned(),
        value: Some(AnyValue {
            value: Some(any_value::Value::StringValue(value.to_owned())),
        }),
        ..KeyValue::default()
    }
}
