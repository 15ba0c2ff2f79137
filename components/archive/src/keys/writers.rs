//! The writers that can be told from their default keys, and what the time in such a key means.

use std::sync::LazyLock;

use regex::Regex;

use super::folders::{DatedFolders, Digits};
use super::names::otlp_signal;
use crate::period::Margin;

const MINUTE: u32 = 60;
const HOUR: u32 = 60 * MINUTE;
const DAY: u32 = 24 * HOUR;

/// A key gives either the upload, which the replay's own allowance covers, or the first record.
pub(super) const USUAL_MARGIN: Margin = Margin::new(0, 15 * MINUTE);
/// The hour is that of receipt, and records can be two days older.
pub(super) const AZURE_MARGIN: Margin = Margin::new(2 * DAY, HOUR);

#[derive(Debug)]
pub(crate) struct Writer {
    pub name: &'static str,
    /// Matches the end of its keys. The group `time` is a date with as much as there is of a time,
    /// and `clock` a time of the day that the folders give.
    pattern: &'static str,
    pub margin: Margin,
    pub zone: Zone,
    /// Its objects hold logs, even if their lines have no time.
    pub writes_logs: bool,
}

/// The zone of a writer's keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Zone {
    Utc,
    /// UTC, unless it was set up otherwise.
    Chosen,
    /// Its host's, unless it was set up otherwise.
    Local,
}

const fn logs(name: &'static str, pattern: &'static str, margin: Margin, zone: Zone) -> Writer {
    Writer {
        name,
        pattern,
        margin,
        zone,
        writes_logs: true,
    }
}

const fn any(name: &'static str, pattern: &'static str, margin: Margin, zone: Zone) -> Writer {
    Writer {
        name,
        pattern,
        margin,
        zone,
        writes_logs: false,
    }
}

static COLLECTOR: Writer = any("OpenTelemetry Collector", "", Margin::NONE, Zone::Chosen);
/// A file may be named for its first day or its last, and be rotated only once a month.
static DATED_FILE: Writer = any(
    "",
    r"(?:^|[-_./])(?<time>[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{8}(?:\.|$))[^/]*$",
    Margin::both(32 * DAY),
    Zone::Utc,
);

/// The time in the name of an AWS service's file is that of its delivery.
const DELIVERED: Margin = Margin::new(HOUR, 5 * MINUTE);

static WRITERS: [Writer; 19] = [
    any(
        "Collector's azureblob exporter",
        r"(?:logs|metrics|traces)_(?<clock>[0-9]{2}_[0-9]{2}_[0-9]{2})[._][^/]*$",
        Margin::NONE,
        Zone::Local,
    ),
    any(
        "Collector's googlecloudstorage exporter",
        r"(?:logs|metrics|traces)_UUID(?:\.gz|\.zst)?$",
        Margin::NONE,
        Zone::Chosen,
    ),
    // The time is that of the rotation, and nothing says when the file was begun.
    any(
        "Collector's file exporter",
        r"-(?<time>[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}-[0-9]{2}-[0-9]{2})\.[0-9]{3}[-.][^/]*$",
        Margin::new(366 * DAY, 14 * HOUR),
        Zone::Utc,
    ),
    logs(
        "Vector",
        r"(?:^|/)(?:date=(?<time>[0-9]{4}-[0-9]{2}-[0-9]{2}))?[0-9]{10}-UUID\.[^/]*$",
        Margin::NONE,
        Zone::Chosen,
    ),
    logs(
        "Fluent Bit",
        r"(?:-object[0-9A-Za-z]{8}|fluent-bit-logs/.*/[0-9]{2})$",
        USUAL_MARGIN,
        Zone::Utc,
    ),
    // The time begins a slice whose length the key does not give.
    logs(
        "Fluentd",
        r"(?:^|[^0-9])(?<time>[0-9]{8}(?:[0-9]{2}){0,3})_[0-9]+\.(?:gz|txt|json|zst)$",
        Margin::new(0, 12 * HOUR),
        Zone::Local,
    ),
    logs(
        "Logstash",
        r"ls\.s3\.[^/]*\.(?<time>[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}\.[0-9]{2})\.[^/]*$",
        Margin::new(0, HOUR),
        Zone::Local,
    ),
    logs(
        "Datadog",
        r"hour=[0-9]{2}/(?:[^/]+/)*archive_[^/]*$",
        USUAL_MARGIN,
        Zone::Utc,
    ),
    logs("Cribl", r"CriblOut-[^/]*$", Margin::NONE, Zone::Chosen),
    logs(
        "CloudWatch Logs export",
        r"UUID/.+/[0-9]{6}\.gz$",
        Margin::NONE,
        Zone::Utc,
    ),
    any(
        "Firehose",
        r"-[0-9]+-(?<time>[0-9]{4}(?:-[0-9]{2}){5})-UUID[^/]*$",
        USUAL_MARGIN,
        Zone::Chosen,
    ),
    logs(
        "AWS load balancer",
        r"_elasticloadbalancing_[^/]*_(?<time>[0-9]{8}T[0-9]{4})Z_[^/]*$",
        DELIVERED,
        Zone::Utc,
    ),
    logs(
        "CloudTrail",
        r"_CloudTrail(?:-Insight)?_[^/]*_(?<time>[0-9]{8}T[0-9]{4})Z_[^/]*$",
        DELIVERED,
        Zone::Utc,
    ),
    logs(
        "VPC flow logs",
        r"_vpcflowlogs_[^/]*_(?<time>[0-9]{8}T[0-9]{4})Z_[^/]*$",
        DELIVERED,
        Zone::Utc,
    ),
    logs(
        "AWS WAF",
        r"_waflogs_[^/]*_(?<time>[0-9]{8}T[0-9]{4})Z_[^/]*$",
        DELIVERED,
        Zone::Utc,
    ),
    // S3 delivers these within a few hours.
    logs(
        "S3 access logs",
        r"(?<time>[0-9]{4}(?:-[0-9]{2}){2})-00-00-00-[0-9A-F]{16}$",
        Margin::new(3 * HOUR, 0),
        Zone::Utc,
    ),
    logs(
        "S3 access logs",
        r"(?<time>[0-9]{4}(?:-[0-9]{2}){5})-[0-9A-F]{16}$",
        Margin::new(3 * HOUR, 0),
        Zone::Utc,
    ),
    logs(
        "Google Cloud Logging",
        r"/(?<clock>[0-9]{2}):00:00_[0-9]{2}:59:59_[AS][0-9]+(?::[0-9]+)?\.json$",
        Margin::NONE,
        Zone::Utc,
    ),
    logs(
        "Azure diagnostics",
        r"/PT1H\.json$",
        AZURE_MARGIN,
        Zone::Utc,
    ),
];

fn compile(writer: &'static Writer) -> Option<(&'static Writer, Regex)> {
    let pattern = writer
        .pattern
        .replace("UUID", "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}");
    Some((writer, Regex::new(&pattern).ok()?))
}

static PATTERNS: LazyLock<Vec<(&Writer, Regex)>> =
    LazyLock::new(|| WRITERS.iter().filter_map(compile).collect());
static DATED_FILE_PATTERN: LazyLock<Option<(&Writer, Regex)>> =
    LazyLock::new(|| compile(&DATED_FILE));

/// The writer of `key`, and the time that its name gives. `folders` are those of its date.
pub(super) fn identify(
    key: &str,
    folders: Option<&DatedFolders>,
) -> (Option<&'static Writer>, Option<Digits>) {
    let is_otlp = otlp_signal(key).is_some();
    if is_otlp && folders.is_some_and(|folders| key[folders.start..].starts_with("year=")) {
        return (Some(&COLLECTOR), None);
    }
    let last_resort = DATED_FILE_PATTERN.iter().filter(|_| folders.is_none());
    let mut patterns = PATTERNS.iter().chain(last_resort);
    let Some((writer, found)) =
        patterns.find_map(|(writer, pattern)| Some((*writer, pattern.captures(key)?)))
    else {
        return (is_otlp.then_some(&COLLECTOR), None);
    };
    let digits = match (found.name("time"), found.name("clock"), folders) {
        (Some(time), ..) => Digits::default().followed_by(time.as_str()),
        (_, Some(clock), Some(folders)) => folders.digits.with_clock(clock.as_str()),
        _ => None,
    };
    (Some(writer), digits)
}
