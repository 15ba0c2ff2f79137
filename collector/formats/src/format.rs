//! The formats, and their names.

use std::fmt;
use std::str::FromStr;

/// How an object's bytes stand for records.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Format {
    /// Whichever each object turns out to be.
    Auto,
    /// OTLP, as JSON or protobuf.
    #[default]
    Otlp,
    /// OTLP protobuf requests that each follow their length as a varint.
    OtlpDelimited,
    /// OTLP/JSON traces in the wrapping of Tempo's or Jaeger's API.
    TraceDownload,
    /// JSON objects with the usual names for their fields.
    Json,
    /// Lines of text.
    Text,
    /// Fluentd's time, tag and record, with tabs between them.
    Fluentd,
    /// Logstash's time, host and message.
    Logstash,
    /// The time and message of a CloudWatch Logs export task.
    CloudWatchExport,
    /// CloudWatch Logs subscriptions, as Firehose delivers them.
    CloudWatch,
    /// CloudWatch Metric Streams in JSON.
    MetricStream,
    /// The access logs of AWS's three load balancers.
    Elb,
    /// CloudTrail events.
    CloudTrail,
    /// VPC flow logs.
    VpcFlow,
    /// AWS WAF logs.
    Waf,
    /// S3 server access logs.
    S3Access,
    /// The entries of Google Cloud Logging.
    GoogleCloud,
    /// Azure's resource logs.
    Azure,
    /// Flat tables of logs, spans or points.
    Parquet,
}

/// Each format, with its name in settings and its description. A replay's progress is stored under
/// the name.
const NAMES: [(Format, &str, &str); 19] = [
    (Format::Auto, "auto", "any format"),
    (Format::Otlp, "otlp", "OTLP"),
    (
        Format::OtlpDelimited,
        "otlp-delimited",
        "varint-framed OTLP",
    ),
    (
        Format::TraceDownload,
        "trace-download",
        "traces from Tempo or Jaeger",
    ),
    (Format::Json, "json", "JSON records"),
    (Format::Text, "text", "text lines"),
    (Format::Fluentd, "fluentd", "Fluentd's lines"),
    (Format::Logstash, "logstash", "Logstash's lines"),
    (
        Format::CloudWatchExport,
        "cloudwatch-export",
        "exported CloudWatch logs",
    ),
    (
        Format::CloudWatch,
        "cloudwatch",
        "CloudWatch Logs subscriptions",
    ),
    (
        Format::MetricStream,
        "metricstream",
        "CloudWatch Metric Streams",
    ),
    (Format::Elb, "elbaccess", "load balancer access logs"),
    (Format::CloudTrail, "cloudtrail", "CloudTrail events"),
    (Format::VpcFlow, "vpcflow", "VPC flow logs"),
    (Format::Waf, "waf", "WAF logs"),
    (Format::S3Access, "s3access", "S3 access logs"),
    (Format::GoogleCloud, "googlecloud", "Cloud Logging entries"),
    (Format::Azure, "azure", "Azure resource logs"),
    (Format::Parquet, "parquet", "Parquet tables"),
];

impl Format {
    /// Every format.
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.into_iter().map(|(format, ..)| format)
    }

    /// Its name in settings.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// What it is, in a few words.
    pub fn description(self) -> &'static str {
        NAMES[self as usize].2
    }

    /// Whether its records are JSON values.
    pub(crate) fn is_json(self) -> bool {
        matches!(
            self,
            Self::TraceDownload
                | Self::Json
                | Self::CloudWatch
                | Self::MetricStream
                | Self::CloudTrail
                | Self::Waf
                | Self::GoogleCloud
                | Self::Azure
        )
    }

    /// Whether a line without a time belongs to the record before it.
    pub(crate) fn joins_lines(self) -> bool {
        matches!(self, Self::Text | Self::Logstash | Self::CloudWatchExport)
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A name that no format has.
#[derive(Debug, thiserror::Error)]
#[error("the formats are {}", Vec::from_iter(Format::all().map(Format::name)).join(", "))]
pub struct UnknownFormat;

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(text: &str) -> Result<Self, UnknownFormat> {
        let name = text.trim().to_lowercase();
        match name.as_str() {
            "jsonl" | "ndjson" | "vector" | "fluentbit" | "fluent-bit" | "datadog" | "cribl" => {
                Ok(Self::Json)
            }
            "alb" | "elb" | "nlb" => Ok(Self::Elb),
            _ => Self::all()
                .find(|format| format.name() == name)
                .ok_or(UnknownFormat),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_is_read_back_from_its_name() {
        for format in Format::all() {
            assert_eq!(format.name().parse::<Format>().unwrap(), format);
        }
    }
}
