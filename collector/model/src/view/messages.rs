//! The OTLP messages, with the fields that are read through views.

use super::{Any, Attributes};
use crate::wire::{Message, Repeated};

/// What a field can be read as. One that is absent has its type's empty value.
trait FromField<'a> {
    fn read(message: &Message<'a>, number: usize) -> Self;
}

/// A `sint32`.
#[derive(Debug, Clone, Copy)]
pub struct ZigZag(pub i32);

macro_rules! readers {
    ($($value:ty: |$message:ident, $number:ident| $read:expr;)*) => {$(
        impl<'a> FromField<'a> for $value {
            #[inline(always)]
            fn read($message: &Message<'a>, $number: usize) -> Self {
                $read
            }
        }
    )*};
}

readers! {
    u64: |message, number| message.bits(number);
    i64: |message, number| message.bits(number).cast_signed();
    u32: |message, number| message.bits(number) as u32;
    i32: |message, number| message.bits(number) as i32;
    f64: |message, number| f64::from_bits(message.bits(number));
    bool: |message, number| message.bits(number) != 0;
    ZigZag: |message, number| {
        let bits = message.bits(number) as u32;
        ZigZag((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed())
    };
    &'a [u8]: |message, number| message.repeated(number).next().unwrap_or_default();
    Repeated<'a>: |message, number| message.repeated(number);
    Attributes<'a>: |message, number| Attributes::Encoded(message.repeated(number));
    Any<'a>: |message, number| Any::new(FromField::read(message, number));
}

macro_rules! views {
    ($($(#[$doc:meta])* $view:ident { $($number:literal $field:ident: $value:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy)]
        pub struct $view<'a>(Message<'a>);

        impl<'a> $view<'a> {
            /// The message in these bytes.
            #[inline]
            pub fn new(bytes: &'a [u8]) -> Self {
                Self(Message::new(bytes))
            }

            $(
                #[doc = concat!("OTLP's field `", stringify!($field), "`.")]
                #[inline]
                pub fn $field(&self) -> $value {
                    FromField::read(&self.0, $number)
                }
            )*
        }

        impl<'a> FromField<'a> for $view<'a> {
            #[inline]
            fn read(message: &Message<'a>, number: usize) -> Self {
                Self::new(FromField::read(message, number))
            }
        }
    )*};
}

views! {
    /// A `ResourceLogs`, `ResourceSpans` or `ResourceMetrics`.
    ResourceGroup {
        1 resource: Resource<'a>,
        1 encoded_resource: &'a [u8],
        2 scopes: Repeated<'a>,
        3 schema_url: &'a [u8],
    }
    /// A `Resource`.
    Resource {
        1 attributes: Attributes<'a>,
    }
    /// A `ScopeLogs`, `ScopeSpans` or `ScopeMetrics`.
    ScopeGroup {
        1 scope: Scope<'a>,
        1 encoded_scope: &'a [u8],
        2 members: Repeated<'a>,
        3 schema_url: &'a [u8],
    }
    /// An `InstrumentationScope`.
    Scope {
        1 name: &'a [u8],
        2 version: &'a [u8],
        3 attributes: Attributes<'a>,
        4 dropped_attributes_count: u32,
    }
    /// A `LogRecord`.
    Log {
        1 time_unix_nano: u64,
        2 severity_number: i32,
        3 severity_text: &'a [u8],
        5 body: Any<'a>,
        6 attributes: Attributes<'a>,
        8 flags: u32,
        9 trace_id: &'a [u8],
        10 span_id: &'a [u8],
        12 event_name: &'a [u8],
    }
    /// A `Span`.
    Span {
        1 trace_id: &'a [u8],
        2 span_id: &'a [u8],
        3 trace_state: &'a [u8],
        4 parent_span_id: &'a [u8],
        5 name: &'a [u8],
        6 kind: i32,
        7 start_time_unix_nano: u64,
        8 end_time_unix_nano: u64,
        9 attributes: Attributes<'a>,
        11 events: Repeated<'a>,
        13 links: Repeated<'a>,
        15 status: Status<'a>,
    }
    /// A span's `Event`.
    Event {
        1 time_unix_nano: u64,
        2 name: &'a [u8],
        3 attributes: Attributes<'a>,
    }
    /// A span's `Link`.
    Link {
        1 trace_id: &'a [u8],
        2 span_id: &'a [u8],
        3 trace_state: &'a [u8],
        4 attributes: Attributes<'a>,
    }
    /// A span's `Status`.
    Status {
        2 message: &'a [u8],
        3 code: i32,
    }
    /// A `Metric`. At most one of its types occurs.
    MetricMessage {
        1 name: &'a [u8],
        2 description: &'a [u8],
        3 unit: &'a [u8],
        5 gauge: Repeated<'a>,
        7 sum: Repeated<'a>,
        9 histogram: Repeated<'a>,
        10 exponential_histogram: Repeated<'a>,
        11 summary: Repeated<'a>,
        12 metadata: Repeated<'a>,
    }
    /// A `Gauge`, a `Sum`, or the data of any other type of metric.
    MetricData {
        1 data_points: Repeated<'a>,
        2 aggregation_temporality: i32,
        3 is_monotonic: bool,
    }
    /// A `NumberDataPoint`.
    NumberPoint {
        2 start_time_unix_nano: u64,
        4 as_double: f64,
        5 exemplars: Repeated<'a>,
        6 as_int: i64,
        7 attributes: Attributes<'a>,
        8 flags: u32,
    }
    /// A `HistogramDataPoint`. Its lists are packed, with eight bytes to a number.
    HistogramPoint {
        2 start_time_unix_nano: u64,
        4 count: u64,
        5 sum: f64,
        6 bucket_counts: &'a [u8],
        7 explicit_bounds: &'a [u8],
        8 exemplars: Repeated<'a>,
        9 attributes: Attributes<'a>,
        10 flags: u32,
        11 min: f64,
        12 max: f64,
    }
    /// An `ExponentialHistogramDataPoint`. Its two ranges are [`Buckets`].
    ExponentialPoint {
        1 attributes: Attributes<'a>,
        2 start_time_unix_nano: u64,
        4 count: u64,
        5 sum: f64,
        6 scale: ZigZag,
        7 zero_count: u64,
        8 positive: &'a [u8],
        9 negative: &'a [u8],
        10 flags: u32,
        11 exemplars: Repeated<'a>,
        12 min: f64,
        13 max: f64,
    }
    /// The `Buckets` of an exponential histogram. Its counts are packed varints.
    Buckets {
        1 offset: ZigZag,
        2 bucket_counts: &'a [u8],
    }
    /// A `SummaryDataPoint`.
    SummaryPoint {
        2 start_time_unix_nano: u64,
        4 count: u64,
        5 sum: f64,
        6 quantile_values: Repeated<'a>,
        7 attributes: Attributes<'a>,
        8 flags: u32,
    }
    /// A `ValueAtQuantile`.
    Quantile {
        1 quantile: f64,
        2 value: f64,
    }
    /// An `Exemplar`.
    Exemplar {
        2 time_unix_nano: u64,
        3 as_double: f64,
        4 span_id: &'a [u8],
        5 trace_id: &'a [u8],
        6 as_int: i64,
        7 filtered_attributes: Attributes<'a>,
    }
}
