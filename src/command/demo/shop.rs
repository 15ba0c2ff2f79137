//! Two hours in a made-up shop. A release of `payment` leaks connections to its card gateway until
//! it is rolled back, the collector is later down for some minutes, and phones report long after
//! the fact.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use freshet_model::otlp::{
    AggregationTemporality, Gauge, Histogram, HistogramDataPoint, KeyValue, LogRecord, Metric,
    NumberDataPoint, SeverityNumber, Span, Status, Sum, metric, number_data_point, span, status,
};

use super::uploads::{MINUTE, Service, Uploads, integer, string, text};

pub const DAY: &str = "2024-03-01";
pub const STORY: &str = "the logs, traces and metrics of a made-up shop from 13:00 to 15:00 UTC, \
                         with an incident at 13:40.";

const MILLISECOND: u64 = 1_000_000;
/// 13:00 UTC on [`DAY`].
const START: u64 = 1_709_298_000_000 * MILLISECOND;
const END: u64 = START + 120 * MINUTE;
const BAD_RELEASE: Range<u64> = START + 40 * MINUTE..START + 58 * MINUTE;
const COLLECTOR_DOWN: Range<u64> = START + 70 * MINUTE..START + 77 * MINUTE;

const GATEWAY_TIMEOUT: u64 = 5_000 * MILLISECOND;
const LONGEST_REQUEST: u64 = GATEWAY_TIMEOUT + 100 * MILLISECOND;
const GATEWAY_POOL: i64 = 20;
const DURATION_BOUNDS: [f64; 7] = [0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0];
const PRODUCTS: [&str; 6] = [
    "umbrella", "raincoat", "boots", "sandbag", "bucket", "canoe",
];

const FRONTEND: Service = Service {
    name: "frontend",
    version: "5.12.0",
};
const CATALOG: Service = Service {
    name: "catalog",
    version: "1.8.3",
};
const CHECKOUT: Service = Service {
    name: "checkout",
    version: "3.1.4",
};
const MOBILE_APP: Service = Service {
    name: "mobile-app",
    version: "7.0.2",
};

fn payment(time: u64) -> Service {
    Service {
        name: "payment",
        version: if BAD_RELEASE.contains(&time) {
            "2.4.0"
        } else {
            "2.3.9"
        },
    }
}

fn is_archived(time: u64) -> bool {
    time < END && !COLLECTOR_DOWN.contains(&time)
}

/// The same records every time.
pub fn simulate() -> Uploads {
    let mut shop = Shop {
        random: Rng::with_seed(1),
        uploads: Uploads::default(),
        last_order: 41_000,
    };
    for minute in (START..END)
        .step_by(MINUTE as usize)
        .filter(|&minute| is_archived(minute))
    {
        shop.live_through(minute);
    }
    for time in [BAD_RELEASE.start, BAD_RELEASE.end] {
        let body = format!("payment {} started", payment(time).version);
        shop.uploads
            .at(time, payment(time))
            .logs
            .push(log(time, SeverityNumber::Info, &body));
    }
    shop.uploads
}

struct Shop {
    random: Rng,
    uploads: Uploads,
    last_order: i64,
}

/// One service's part in a request. Each calls the next.
struct Call {
    service: Service,
    method: &'static str,
    route: &'static str,
    /// The time that it takes itself.
    work: u64,
    /// What it logs when it answers.
    message: String,
}

/// The seconds that each request took, by service and HTTP status.
type Durations = BTreeMap<(Service, i64), Vec<f64>>;

impl Shop {
    fn live_through(&mut self, minute: u64) {
        let mut starts: Vec<_> = (0..self.random.u32(40..60))
            .map(|_| minute + self.random.u64(..MINUTE))
            .collect();
        starts.sort_unstable();
        let mut durations = Durations::new();
        // Leaving out the last moments before a silence keeps every trace whole.
        for start in starts
            .into_iter()
            .filter(|start| is_archived(start + LONGEST_REQUEST))
        {
            if self.random.u32(..100) < 35 {
                self.buy(start, &mut durations);
            } else {
                self.browse(start, &mut durations);
            }
        }
        self.measure(minute, &durations);
    }

    fn browse(&mut self, start: u64, durations: &mut Durations) {
        let product = PRODUCTS[usize::from(self.random.u8(..PRODUCTS.len() as u8))];
        let calls = [
            self.call(
                FRONTEND,
                ("GET", "/products/{id}"),
                2..9,
                format!("GET /products/{product} 200"),
            ),
            self.call(
                CATALOG,
                ("GET", "/items/{id}"),
                3..40,
                format!("found {product} in stock"),
            ),
        ];
        self.serve(start, &calls, 200, &text("product.id", product), durations);
    }

    fn buy(&mut self, start: u64, durations: &mut Durations) {
        self.last_order += 1;
        let order = self.last_order;
        let is_leaking = BAD_RELEASE.contains(&start);
        let (status, outcome, charge) = match self.random.u32(..100) {
            ..70 if is_leaking => (
                504,
                "failed",
                "timed out waiting for a card gateway connection",
            ),
            96.. => (402, "not paid", "card declined"),
            _ => (200, "placed", "card charged"),
        };
        let mut calls = [
            self.call(
                FRONTEND,
                ("POST", "/checkout"),
                2..9,
                format!("POST /checkout {status}"),
            ),
            self.call(
                CHECKOUT,
                ("POST", "/orders"),
                8..30,
                format!("order {order} {outcome}"),
            ),
            self.call(
                payment(start),
                ("POST", "/charges"),
                60..240,
                charge.to_owned(),
            ),
        ];
        if status == 504 {
            calls[2].work = GATEWAY_TIMEOUT;
        }
        let subject = integer("order.id", order);
        self.serve(start, &calls, status, &subject, durations);
        if self.random.u32(..100) < 10 {
            self.report_from_phone(start + LONGEST_REQUEST, status, subject);
        }
    }

    fn call(
        &mut self,
        service: Service,
        (method, route): (&'static str, &'static str),
        milliseconds: Range<u64>,
        message: String,
    ) -> Call {
        let work = self
            .random
            .u64(milliseconds.start * MILLISECOND..milliseconds.end * MILLISECOND);
        Call {
            service,
            method,
            route,
            work,
            message,
        }
    }

    /// Records one trace, with a span and a log record for each call.
    fn serve(
        &mut self,
        start: u64,
        calls: &[Call],
        code: i64,
        subject: &KeyValue,
        durations: &mut Durations,
    ) {
        let trace_id = self.random.u128(1..).to_be_bytes().to_vec();
        let severity = match code {
            500.. => SeverityNumber::Error,
            400.. => SeverityNumber::Warn,
            _ => SeverityNumber::Info,
        };
        let mut open = start..start + calls.iter().map(|call| call.work).sum::<u64>();
        let mut parent_span_id = Vec::new();
        for call in calls {
            let span_id = self.random.u64(1..).to_be_bytes().to_vec();
            let upload = self.uploads.at(open.end, call.service);
            upload.logs.push(LogRecord {
                trace_id: trace_id.clone(),
                span_id: span_id.clone(),
                attributes: vec![subject.clone()],
                ..log(open.end, severity, &call.message)
            });
            upload.spans.push(Span {
                trace_id: trace_id.clone(),
                parent_span_id: std::mem::replace(&mut parent_span_id, span_id.clone()),
                span_id,
                name: format!("{} {}", call.method, call.route),
                kind: span::SpanKind::Server.into(),
                start_time_unix_nano: open.start,
                end_time_unix_nano: open.end,
                attributes: vec![
                    text("http.request.method", call.method),
                    text("http.route", call.route),
                    integer("http.response.status_code", code),
                    subject.clone(),
                ],
                status: (severity == SeverityNumber::Error).then(|| Status {
                    code: status::StatusCode::Error.into(),
                    message: call.message.clone(),
                }),
                ..Default::default()
            });
            durations
                .entry((call.service, code))
                .or_default()
                .push((open.end - open.start) as f64 / 1e9);
            open = open.start + call.work / 2..open.end - call.work / 2;
        }
    }

    /// These are the records that lie in a later partition than their own time says.
    fn report_from_phone(&mut self, time: u64, status: i64, subject: KeyValue) {
        let uploaded = time + self.random.u64(3 * MINUTE..9 * MINUTE);
        let record = match status {
            200 => log(time, SeverityNumber::Info, "showed the order confirmation"),
            _ => log(
                time,
                SeverityNumber::Warn,
                "showed the payment error screen",
            ),
        };
        if is_archived(uploaded) {
            let record = LogRecord {
                observed_time_unix_nano: uploaded,
                attributes: vec![subject],
                ..record
            };
            self.uploads.at(uploaded, MOBILE_APP).logs.push(record);
        }
    }

    fn measure(&mut self, minute: u64, durations: &Durations) {
        let time = minute + MINUTE - MILLISECOND;
        let aggregation_temporality = AggregationTemporality::Delta.into();
        let mut report = |service, name: &str, unit: &str, data| {
            let name = name.to_owned();
            let unit = unit.to_owned();
            let metric = Metric {
                name,
                unit,
                data: Some(data),
                ..Default::default()
            };
            self.uploads.at(time, service).metrics.push(metric);
        };
        let point = |value| NumberDataPoint {
            start_time_unix_nano: minute,
            time_unix_nano: time,
            value: Some(number_data_point::Value::AsInt(value)),
            ..Default::default()
        };

        for (&(service, code), seconds) in durations {
            let data_points = vec![HistogramDataPoint {
                attributes: vec![integer("http.response.status_code", code)],
                start_time_unix_nano: minute,
                time_unix_nano: time,
                ..histogram(seconds)
            }];
            let data = metric::Data::Histogram(Histogram {
                data_points,
                aggregation_temporality,
            });
            report(service, "http.server.request.duration", "s", data);
        }

        let data_points = vec![point(
            durations.get(&(CHECKOUT, 200)).map_or(0, Vec::len) as i64
        )];
        let orders = Sum {
            data_points,
            aggregation_temporality,
            is_monotonic: true,
        };
        report(
            CHECKOUT,
            "shop.orders.placed",
            "{order}",
            metric::Data::Sum(orders),
        );

        let in_use = if BAD_RELEASE.contains(&time) {
            GATEWAY_POOL
        } else {
            self.random.i64(2..7)
        };
        let connections = metric::Data::Gauge(Gauge {
            data_points: vec![point(in_use)],
        });
        report(
            payment(time),
            "payment.gateway.connections",
            "{connection}",
            connections,
        );
    }
}

fn histogram(seconds: &[f64]) -> HistogramDataPoint {
    let mut bucket_counts = vec![0; DURATION_BOUNDS.len() + 1];
    for duration in seconds {
        bucket_counts[DURATION_BOUNDS.partition_point(|bound| bound < duration)] += 1;
    }
    HistogramDataPoint {
        count: seconds.len() as u64,
        sum: Some(seconds.iter().sum()),
        bucket_counts,
        explicit_bounds: DURATION_BOUNDS.to_vec(),
        ..Default::default()
    }
}

fn log(time: u64, severity: SeverityNumber, body: &str) -> LogRecord {
    LogRecord {
        time_unix_nano: time,
        observed_time_unix_nano: time,
        severity_number: severity.into(),
        severity_text: severity
            .as_str_name()
            .trim_start_matches("SEVERITY_NUMBER_")
            .to_owned(),
        body: string(body),
        ..Default::default()
    }
}
