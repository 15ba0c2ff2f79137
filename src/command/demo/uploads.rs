//! Records gathered into objects, as a collector with the `awss3` exporter would upload them: one
//! for each signal and minute.

use std::collections::BTreeMap;

use freshet_model::otlp::{
    AnyValue, KeyValue, LogRecord, Metric, Resource, ResourceLogs, ResourceMetrics, ResourceSpans,
    ScopeLogs, ScopeMetrics, ScopeSpans, Span, any_value,
};
use freshet_model::{Data, point_count};
use jiff::Timestamp;

use crate::Failure;

/// Times are Unix nanoseconds, as in OTLP.
pub const MINUTE: u64 = 60_000_000_000;
const PARTITION: &str = freshet_codec::DEFAULT_PARTITION_FORMAT;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Service {
    pub name: &'static str,
    pub version: &'static str,
}

/// What one service hands over within one minute.
#[derive(Default)]
pub struct Upload {
    pub logs: Vec<LogRecord>,
    pub metrics: Vec<Metric>,
    pub spans: Vec<Span>,
}

#[derive(Default)]
pub struct Uploads(BTreeMap<u64, BTreeMap<Service, Upload>>);

impl Uploads {
    pub fn at(&mut self, time: u64, service: Service) -> &mut Upload {
        self.0
            .entry(time - time % MINUTE)
            .or_default()
            .entry(service)
            .or_default()
    }

    pub fn records(&self) -> usize {
        let points = |upload: &Upload| upload.metrics.iter().map(point_count).sum::<usize>();
        let uploads = self.0.values().flat_map(BTreeMap::values);
        uploads
            .map(|upload| upload.logs.len() + points(upload) + upload.spans.len())
            .sum()
    }

    /// The key and the contents of each object.
    pub fn into_objects(self) -> Result<Vec<(String, Vec<u8>)>, Failure> {
        let mut ids = fastrand::Rng::with_seed(0);
        let mut objects = Vec::new();
        for (minute, uploads) in self.0 {
            let partition = Timestamp::from_nanosecond(minute.into())?.strftime(PARTITION);
            for data in by_signal(uploads) {
                let id = ids.u32(100_000_000..1_000_000_000);
                objects.push((
                    format!("{partition}/{}_{id}.json.gz", data.signal()),
                    encode(&data)?,
                ));
            }
        }
        Ok(objects)
    }
}

fn by_signal(uploads: BTreeMap<Service, Upload>) -> [Data; 3] {
    let mut all_logs = Vec::new();
    let mut all_metrics = Vec::new();
    let mut all_spans = Vec::new();
    for (
        service,
        Upload {
            logs,
            metrics,
            spans,
        },
    ) in uploads
    {
        let attributes = vec![
            text("service.name", service.name),
            text("service.version", service.version),
            text("deployment.environment.name", "production"),
        ];
        let resource = || {
            Some(Resource {
                attributes: attributes.clone(),
                ..Default::default()
            })
        };
        if !logs.is_empty() {
            let scope_logs = vec![ScopeLogs {
                log_records: logs,
                ..Default::default()
            }];
            all_logs.push(ResourceLogs {
                resource: resource(),
                scope_logs,
                ..Default::default()
            });
        }
        if !metrics.is_empty() {
            let scope_metrics = vec![ScopeMetrics {
                metrics,
                ..Default::default()
            }];
            all_metrics.push(ResourceMetrics {
                resource: resource(),
                scope_metrics,
                ..Default::default()
            });
        }
        if !spans.is_empty() {
            let scope_spans = vec![ScopeSpans {
                spans,
                ..Default::default()
            }];
            all_spans.push(ResourceSpans {
                resource: resource(),
                scope_spans,
                ..Default::default()
            });
        }
    }
    [
        Data::Logs(all_logs),
        Data::Metrics(all_metrics),
        Data::Traces(all_spans),
    ]
}

fn encode(data: &Data) -> std::io::Result<Vec<u8>> {
    let mut json = Vec::new();
    freshet_codec::encode_json(data, &mut json);
    freshet_codec::Compression::Gzip.compress(&json, 1)
}

pub fn string(text: &str) -> Option<AnyValue> {
    Some(AnyValue {
        value: Some(any_value::Value::StringValue(text.to_owned())),
    })
}

pub fn text(key: &str, value: &str) -> KeyValue {
    KeyValue {
        key: key.to_owned(),
        value: string(value),
        ..Default::default()
    }
}

pub fn integer(key: &str, value: i64) -> KeyValue {
    let value = Some(AnyValue {
        value: Some(any_value::Value::IntValue(value)),
    });
    KeyValue {
        key: key.to_owned(),
        value,
        ..Default::default()
    }
}
