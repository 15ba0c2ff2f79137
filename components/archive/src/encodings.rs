//! The Collector's encoding extensions. Each only names a format for the `awss3` receiver.

use async_trait::async_trait;
use freshet_config::{ComponentId, ConfigError, InvalidValue, Settings};
use freshet_formats::Format;
use freshet_runtime::{Extension, ExtensionFactory, StartError};
use serde::Deserialize;

/// The `aws_logs_encoding` extension.
pub const AWS_LOGS_ENCODING: ExtensionFactory =
    ExtensionFactory::new("aws_logs_encoding", &[], |settings| {
        checked(aws_logs(settings))
    })
    .aliases(&["awslogs_encoding"])
    .example("format: elbaccess");

/// The `awscloudwatchmetricstreams_encoding` extension.
pub const METRIC_STREAMS_ENCODING: ExtensionFactory =
    ExtensionFactory::new("awscloudwatchmetricstreams_encoding", &[], |settings| {
        checked(metric_streams(settings))
    })
    .aliases(&["aws_cloudwatch_metric_streams_encoding"])
    .example("format: json");

/// The `google_cloud_logentry_encoding` extension.
pub const GOOGLE_CLOUD_ENCODING: ExtensionFactory =
    ExtensionFactory::new("google_cloud_logentry_encoding", &[], |settings| {
        checked(google_cloud(settings))
    })
    .aliases(&["googlecloudlogentry_encoding"])
    .example("{}");

/// The `azure_encoding` extension.
pub const AZURE_ENCODING: ExtensionFactory =
    ExtensionFactory::new("azure_encoding", &[], |settings| checked(azure(settings))).example("{}");

type FormatReader = fn(Settings) -> Result<Format, ConfigError>;

pub(crate) fn format_of(id: &ComponentId, settings: &Settings) -> Result<Format, InvalidValue> {
    let readers: [(ExtensionFactory, FormatReader); 4] = [
        (AWS_LOGS_ENCODING, aws_logs),
        (METRIC_STREAMS_ENCODING, metric_streams),
        (GOOGLE_CLOUD_ENCODING, google_cloud),
        (AZURE_ENCODING, azure),
    ];
    let found = readers
        .into_iter()
        .find(|(factory, _)| factory.names().any(|name| name == id.kind()));
    let (_, read) = found.ok_or_else(|| format!("{id} is no encoding extension"))?;
    Ok(read(settings.clone()).map_err(|error| error.to_string())?)
}

struct Encoding;

#[async_trait]
impl Extension for Encoding {
    async fn start(&self) -> Result<(), StartError> {
        Ok(())
    }
}

fn checked(format: Result<Format, ConfigError>) -> Result<Box<dyn Extension>, ConfigError> {
    format.map(|_| Box::new(Encoding) as _)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoMore {}

/// Takes `key`, which may only have the `supported` value.
fn take_only(settings: &mut Settings, key: &str, supported: &str) -> Result<(), ConfigError> {
    match settings.take::<String>(key)? {
        Some(value) if value != supported => {
            Err(settings.error(key, format!("only {supported} is supported")))
        }
        _ => Ok(()),
    }
}

fn aws_logs(mut settings: Settings) -> Result<Format, ConfigError> {
    take_only(&mut settings, "vpcflow.file_format", "plain-text")?;
    take_only(&mut settings, "vpc_flow_log.file_format", "plain-text")?;
    settings.refuse(
        "cloudwatch.streams",
        "each message of a subscription becomes a record's body",
    )?;
    let name: String = settings.take("format")?.unwrap_or_default();
    settings.parse::<NoMore>()?;
    match name.as_str() {
        "cloudtrail" | "cloudtrail_log" => Ok(Format::CloudTrail),
        "cloudwatch" | "cloudwatch_logs_subscription_filter" => Ok(Format::CloudWatch),
        "elbaccess" | "elb_access_log" => Ok(Format::Elb),
        "s3access" | "s3_access_log" => Ok(Format::S3Access),
        "vpcflow" | "vpc_flow_log" => Ok(Format::VpcFlow),
        "waf" | "waf_log" => Ok(Format::Waf),
        _ => Err(settings.error(
            "format",
            "must be cloudtrail, cloudwatch, elbaccess, s3access, vpcflow or waf",
        )),
    }
}

fn metric_streams(mut settings: Settings) -> Result<Format, ConfigError> {
    let name: String = settings.take("format")?.unwrap_or_default();
    settings.parse::<NoMore>()?;
    match name.as_str() {
        "json" => Ok(Format::MetricStream),
        "opentelemetry1.0" => Ok(Format::OtlpDelimited),
        _ => Err(settings.error("format", "must be json or opentelemetry1.0")),
    }
}

fn google_cloud(mut settings: Settings) -> Result<Format, ConfigError> {
    take_only(&mut settings, "handle_json_payload_as", "json")?;
    take_only(&mut settings, "handle_proto_payload_as", "json")?;
    settings.parse::<NoMore>().map(|_| Format::GoogleCloud)
}

fn azure(settings: Settings) -> Result<Format, ConfigError> {
    settings.parse::<NoMore>().map(|_| Format::Azure)
}
