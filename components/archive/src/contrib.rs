//! The Go collector's `awss3` receiver: its configuration, on the rehydration engine.

use freshet_config::{ConfigError, Settings};
use freshet_model::Signal;
use jiff::tz::TimeZone;

use crate::config::{Dialect, Only, Selection};
use crate::receiver::ArchiveReceiver;
use crate::store::s3::Bucket;
use crate::store::s3::DEFAULT_REGION;

const CONTRIB: Dialect = Dialect {
    start_key: "starttime",
    end_key: "endtime",
    end_included: false,
    section: "s3downloader.",
    default_zone: TimeZone::system,
    default_empty_polls: 0,
};

const NO_TAGS: &str = "objects are never tagged; set storage, which remembers what was delivered";
const REFUSED: [(&str, &str); 6] = [
    (
        "sqs",
        "objects are found by listing; set starttime and endtime, and max_empty_polls for late \
         ones",
    ),
    (
        "encodings",
        "there are no encoding extensions; OTLP as JSON or protobuf is read, whatever the suffix",
    ),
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

pub(crate) fn build(mut settings: Settings) -> Result<ArchiveReceiver, ConfigError> {
    REFUSED
        .into_iter()
        .try_for_each(|(key, why)| settings.refuse(key, why))?;
    settings.ignore_go_only(&["s3downloader.endpoint_partition_id"]);
    let bucket = Bucket::take(&mut settings, CONTRIB.section, Some(DEFAULT_REGION))?;
    let file_prefix: String = settings
        .take("s3downloader.file_prefix")?
        .unwrap_or_default();
    let names = match settings.take("s3downloader.file_prefix_include_telemetry_type")? {
        Some(false) => vec![file_prefix],
        Some(true) | None => Signal::OTLP
            .map(|signal| format!("{file_prefix}{signal}_"))
            .into(),
    };
    let selection = Selection {
        only: Some(Only(names)),
        ..Selection::parse_as(settings, &CONTRIB)?
    };
    Ok(ArchiveReceiver::new(Box::new(bucket), selection))
}
