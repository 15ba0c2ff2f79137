//! The Go collector's `awss3` receiver: its configuration, on the rehydration engine.

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;
use freshet_runtime::Receiver;
use jiff::tz::TimeZone;

use crate::config::{Dialect, Only, Selection};
use crate::events::{EventReceiver, QueueSettings};
use crate::receiver::ArchiveReceiver;
use crate::store::s3::Bucket;
use crate::store::s3::DEFAULT_REGION;

const CONTRIB: Dialect = Dialect {
    start_key: "starttime",
    end_key: "endtime",
    end_included: false,
    has_range: true,
    prefix_key: "s3downloader.s3_prefix",
    layout_key: "s3downloader.s3_partition_format",
    zone_key: "s3downloader.s3_partition_timezone",
    default_zone: TimeZone::system,
    default_empty_polls: 0,
};

const NO_TAGS: &str = "objects are never tagged; set storage, which remembers what was delivered";
const REFUSED: [(&str, &str); 4] = [
    (
        "notifications.opampextension",
        "there is no OpAMP; progress is in the freshet_replay_* metrics",
    ),
    ("s3downloader.tag_object_after_ingestion", NO_TAGS),
    ("s3downloader.skip_ingesting_tagged_objects", NO_TAGS),
    (
        "s3downloader.s3_partition",
        "s3_partition_format has replaced it, and its default also reads hours",
    ),
];

/// What is about a range, and so means nothing beside a queue.
const NOT_WITH_SQS: [&str; 8] = [
    "starttime",
    "endtime",
    "by_record_time",
    "delete_on_read",
    "limit",
    "rate",
    "shard",
    "storage",
];

pub(crate) fn build(mut settings: Settings) -> Result<Box<dyn Receiver>, ConfigError> {
    let Some(queue) = QueueSettings::take(&mut settings)? else {
        return Ok(Box::new(of_range(settings)?));
    };
    for key in NOT_WITH_SQS {
        settings.refuse(key, "with sqs, the queue says what there is to read")?;
    }
    let (bucket, selection) = parse(
        settings,
        &Dialect {
            has_range: false,
            ..CONTRIB
        },
    )?;
    if bucket.anonymous {
        return Err(ConfigError::new(
            "sqs",
            "needs credentials, and so cannot be used with anonymous",
        ));
    }
    Ok(Box::new(EventReceiver::new(bucket, queue, selection)))
}

pub(crate) fn of_range(settings: Settings) -> Result<ArchiveReceiver, ConfigError> {
    let (bucket, selection) = parse(settings, &CONTRIB)?;
    Ok(ArchiveReceiver::new(Box::new(bucket), selection))
}

fn parse(mut settings: Settings, dialect: &Dialect) -> Result<(Bucket, Selection), ConfigError> {
    REFUSED
        .into_iter()
        .try_for_each(|(key, why)| settings.refuse(key, why))?;
    settings.ignore_go_only(&["s3downloader.endpoint_partition_id"]);
    let bucket = Bucket::take(&mut settings, "s3downloader.", Some(DEFAULT_REGION))?;
    let file_prefix: String = settings
        .take("s3downloader.file_prefix")?
        .unwrap_or_default();
    let encodings: Vec<_> = settings.take("encodings")?.unwrap_or_default();
    let names_signal = settings.take("s3downloader.file_prefix_include_telemetry_type")?;
    let mut selection = Selection::parse_as(settings, dialect)?;
    // Only the Collector's own exporter puts a signal into its names.
    let is_collectors = dialect.has_range && selection.keys.is_none();
    let names = match names_signal.unwrap_or(is_collectors) {
        true => Signal::OTLP
            .map(|signal| format!("{file_prefix}{signal}_"))
            .into(),
        false => vec![file_prefix],
    };
    selection.only = Some(Only(names));
    selection.formats.set_encodings(encodings);
    Ok((bucket, selection))
}
