//! The exporter's settings.

use aws_sdk_s3::config::Credentials;
use aws_sdk_s3::types::{ObjectCannedAcl, StorageClass};
use freshet_config::{ConfigError, Secret, Settings};
use freshet_model::Origin;
use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::format::{Compression, Format, Marshaler};
use super::keys::{IdKind, Keys};
use crate::layout::DEFAULT_FORMAT;
use crate::store::Place;
use crate::store::s3::Bucket;
use crate::store::s3::DEFAULT_REGION;
use crate::time::parse_zone;

/// The names of the resource attributes that choose a bucket and a prefix.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Attributes {
    pub s3_bucket: String,
    pub s3_prefix: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum PartitionBy {
    UploadTime,
    RecordTime,
}

/// Leaves room within S3's 1,024 bytes for a folder from an attribute and for the rest of the name.
const LONGEST_FIXED_PART: usize = 700;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    s3uploader: Uploader,
    marshaler: Marshaler,
    resource_attrs_to_s3: Attributes,
    partition_by: Option<PartitionBy>,
    index_words: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Uploader {
    s3_base_prefix: String,
    s3_prefix: String,
    s3_partition_format: Option<String>,
    s3_partition_timezone: Option<String>,
    file_prefix: String,
    unique_key_func_name: IdKind,
    compression: Compression,
    access_key: Secret,
    secret_key: Secret,
    disable_ssl: bool,
    storage_class: String,
    acl: String,
}

pub(super) struct Config {
    pub bucket: Bucket,
    pub keys: Keys,
    pub format: Format,
    pub attributes: Attributes,
    pub partition_by: Option<PartitionBy>,
    zone: Option<TimeZone>,
    pub storage_class: Option<StorageClass>,
    pub acl: Option<ObjectCannedAcl>,
    pub index: Option<Place>,
    pub index_words: bool,
}

impl Config {
    /// Which time files the data from `origin`, and in which zone.
    pub fn partitioning(&self, origin: Option<&Origin>) -> (PartitionBy, TimeZone) {
        let (by, zone) = match origin {
            None => (PartitionBy::UploadTime, TimeZone::UTC),
            // Only the keys that it was first given keep it from being archived twice.
            Some(origin) if origin.sealed_in_format_1 => {
                (PartitionBy::UploadTime, TimeZone::system())
            }
            Some(_) => (PartitionBy::RecordTime, TimeZone::UTC),
        };
        (
            self.partition_by.unwrap_or(by),
            self.zone.clone().unwrap_or(zone),
        )
    }

    pub fn parse(mut settings: Settings) -> Result<Self, ConfigError> {
        settings.refuse(
            "encoding",
            "there are no encoding extensions; use marshaler",
        )?;
        settings.refuse(
            "s3uploader.s3_partition",
            "s3_partition_format has replaced it",
        )?;
        settings.ignore_go_only(&[
            "encoding_file_extension",
            "s3uploader.retry_mode",
            "s3uploader.retry_max_attempts",
            "s3uploader.retry_max_backoff",
        ]);
        let mut bucket = Bucket::take(&mut settings, "s3uploader.", Some(DEFAULT_REGION))?;
        let index = Place::take(&mut settings, "index")?;
        let Written {
            s3uploader: uploader,
            marshaler,
            resource_attrs_to_s3,
            partition_by,
            index_words,
        } = settings.parse()?;
        let error =
            |key: &str, message: &str| settings.error(&format!("s3uploader.{key}"), message);

        bucket.keys = match (uploader.access_key.expose(), uploader.secret_key.expose()) {
            ("", "") => None,
            ("", _) => return Err(error("access_key", "is required with secret_key")),
            (_, "") => return Err(error("secret_key", "is required with access_key")),
            _ if bucket.anonymous => {
                return Err(error("anonymous", "cannot be used with access_key"));
            }
            _ if bucket.role_arn.is_some() => {
                return Err(error("role_arn", "cannot be used with access_key"));
            }
            (access, secret) => Some(Credentials::new(
                access,
                secret,
                None,
                None,
                "configuration",
            )),
        };
        if uploader.disable_ssl
            && !bucket
                .endpoint
                .as_ref()
                .is_some_and(|url| url.starts_with("http://"))
        {
            return Err(error(
                "disable_ssl",
                "needs an endpoint that begins with http://",
            ));
        }
        let one_of = |key, value: &str, allowed: &[&str]| match value {
            "" => Ok(None),
            _ if allowed.contains(&value) => Ok(Some(value.to_owned())),
            _ => Err(error(
                key,
                &format!("must be one of {}", allowed.join(", ")),
            )),
        };
        let storage_class = one_of(
            "storage_class",
            &uploader.storage_class,
            StorageClass::values(),
        )?;
        let acl = one_of("acl", &uploader.acl, ObjectCannedAcl::values())?;

        let zone = parse_zone(uploader.s3_partition_timezone.as_deref())
            .map_err(|cause| error("s3_partition_timezone", &cause.0))?;
        let partition_format = uploader
            .s3_partition_format
            .unwrap_or_else(|| DEFAULT_FORMAT.to_owned());
        let partition = strtime::format(
            &partition_format,
            &Timestamp::UNIX_EPOCH.to_zoned_datetime(zone.clone().unwrap_or(TimeZone::UTC)),
        )
        .map_err(|cause| {
            error(
                "s3_partition_format",
                &format!("not a strftime format: {cause}"),
            )
        })?;
        let mut length = 0;
        for (key, part) in [
            ("s3_base_prefix", &uploader.s3_base_prefix),
            ("s3_prefix", &uploader.s3_prefix),
            ("s3_partition_format", &partition),
            ("file_prefix", &uploader.file_prefix),
        ] {
            length += part.len();
            if part.split('/').any(|folder| folder == "..") {
                return Err(error(key, "cannot have a folder named .."));
            } else if length > LONGEST_FIXED_PART {
                return Err(error(
                    key,
                    &format!("prefixes and partition are over {LONGEST_FIXED_PART} bytes"),
                ));
            }
        }
        let format = Format {
            marshaler,
            compression: uploader.compression,
        };
        if index.is_some() && !format.is_otlp() {
            return Err(settings.error("index", "needs the marshaler otlp_json or otlp_proto"));
        }
        let keys = Keys {
            base_prefix: uploader.s3_base_prefix,
            prefix: uploader.s3_prefix,
            partition_format,
            file_prefix: uploader.file_prefix,
            id_kind: uploader.unique_key_func_name,
            extension: format.extension(),
        };
        Ok(Self {
            bucket,
            keys,
            format,
            attributes: resource_attrs_to_s3,
            partition_by,
            zone,
            index,
            index_words,
            storage_class: storage_class.as_deref().map(StorageClass::from),
            acl: acl.as_deref().map(ObjectCannedAcl::from),
        })
    }
}
