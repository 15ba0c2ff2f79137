//! From `SOURCE` and its options to a receiver.

mod bucket;
mod local;

use std::path::Path;

use clap::Args;
use freshet_archive::{ANY_LAYOUT, is_pattern};
use freshet_config::import::literal;
use freshet_formats::Format;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Failure, Usage};

/// Where an archive is, and how to read it.
#[derive(Args)]
pub struct SourceArgs {
    /// s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX, a directory, files, a pattern
    /// such as 'logs/*.gz', or - for standard input
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<String>,
    /// The folders that give the time, as a strftime format such as %Y/%m/%d/%H, collector for
    /// its default, or none to read every key [default: auto]
    #[arg(long, value_name = "FORMAT", help_heading = HEADING)]
    layout: Option<String>,
    /// The zone of the keys, and of times without an offset, such as Europe/Berlin [default: UTC,
    /// and any zone that samples point to]
    #[arg(long, help_heading = HEADING, allow_hyphen_values = true)]
    zone: Option<String>,
    /// What the objects hold: otlp, json, text, elbaccess, cloudtrail, … [default: auto]
    #[arg(long, help_heading = HEADING)]
    format: Option<Format>,
    /// The field of a JSON record that holds its time, such as event.created
    #[arg(long, value_name = "FIELD", help_heading = HEADING)]
    time_field: Option<String>,
    /// How times are written: a strftime format, or unix, unix_ms, unix_us or unix_ns
    #[arg(long, value_name = "FORMAT", help_heading = HEADING)]
    time_format: Option<String>,
    /// The field of a JSON record that holds its message
    #[arg(long, value_name = "FIELD", help_heading = HEADING)]
    body_field: Option<String>,
    /// An AWS role to assume for reading
    #[arg(long, value_name = "ARN", help_heading = HEADING)]
    role_arn: Option<String>,
    /// Read a public bucket, without credentials
    #[arg(long, conflicts_with_all = ["role_arn", "requester_pays"], help_heading = HEADING)]
    anonymous: bool,
    /// Agree to pay for reading an S3 bucket whose owner asks for that
    #[arg(long, help_heading = HEADING)]
    requester_pays: bool,
    /// The AWS region to ask first; a bucket in another is followed [default: the AWS
    /// environment's, else us-east-1]
    #[arg(long, help_heading = HEADING)]
    region: Option<String>,
    /// The address of a compatible store [default: that of the cloud's environment]
    #[arg(long, value_name = "URL", help_heading = HEADING)]
    endpoint: Option<String>,
}

const HEADING: &str = "Reading the source";

/// The receiver that reads a source.
pub struct Source {
    /// Its type.
    pub kind: &'static str,
    /// Its settings, without a range. A null value is left out.
    pub settings: Value,
    /// It is a whole bucket or prefix, which nobody should read by accident.
    pub needs_range: bool,
    /// Holds a copy of standard input or of a pipe.
    pub spool: Option<TempDir>,
}

impl Source {
    /// Whether a file at `path` may be read, once it exists.
    pub fn includes(&self, path: &Path) -> bool {
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        let real = folder
            .zip(path.file_name())
            .map_or(path.to_owned(), |(folder, name)| folder.join(name));
        let directory = self.settings["directory"].as_str();
        let Some(key) = directory.and_then(|directory| real.strip_prefix(directory).ok()?.to_str())
        else {
            return false;
        };
        let fits = |entry: &str| match is_pattern(entry) {
            true => {
                let mut fixed = entry.split(['*', '?']);
                fixed.next().is_some_and(|start| key.starts_with(start))
                    && fixed.next_back().is_some_and(|end| key.ends_with(end))
            }
            false => entry == key,
        };
        let entries = self.settings["include"].as_array();
        entries.is_none_or(|entries| entries.iter().filter_map(Value::as_str).any(fits))
    }
}

impl SourceArgs {
    /// As it was typed.
    pub fn name(&self) -> String {
        match &self.sources[..] {
            [first, _, ..] => format!("{first} and {} more", self.sources.len() - 1),
            _ => self.sources.concat(),
        }
    }

    /// Takes the last of several words if it is a text to look for. After a file, one that looks
    /// like a file is not, so that a mistyped name is an error and no filter.
    pub fn take_text(&mut self) -> Option<String> {
        let [.., before, last] = &self.sources[..] else {
            return None;
        };
        let path = Path::new(last);
        let is_in_folder = path
            .parent()
            .is_some_and(|folder| folder.file_name().is_some() && folder.is_dir());
        let is_alike =
            path.extension().is_some() && path.extension() == Path::new(before).extension();
        let is_local = !(before.contains("://") || before == "-") || before.starts_with("file://");
        let is_bucket = ["s3", "s3a", "gs", "gcs", "az", "azure", "file"]
            .contains(&last.split_once("://").unwrap_or_default().0);
        let is_source = is_bucket || (is_local && (path.exists() || is_in_folder || is_alike));
        self.sources.pop_if(|_| !is_source)
    }

    /// Whether it can be read only once.
    pub fn is_stream(&self) -> bool {
        let is_pipe = |path: &String| {
            std::fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir())
        };
        self.sources.iter().any(|path| path == "-" || is_pipe(path))
    }

    pub fn typed(&self) -> &[String] {
        &self.sources
    }

    /// `has_range` says that the user has asked for some times, or for all.
    pub fn source(&self, has_range: bool) -> Result<Source, Failure> {
        let is_remote = |text: &String| text.contains("://") && !text.starts_with("file://");
        let mut source = match &self.sources[..] {
            [url] if is_remote(url) => bucket::source(self, url, has_range)?,
            all if all.iter().any(is_remote) => {
                return Err(Usage(
                    "only files on this machine can be given several at once".into(),
                )
                .into());
            }
            paths => local::source(self, paths)?,
        };
        let layout = match self.layout.as_deref() {
            None => ANY_LAYOUT,
            Some("none") => "",
            Some("collector") => freshet_codec::DEFAULT_PARTITION_FORMAT,
            Some(format) => format,
        };
        let is_like_s3 = matches!(source.kind, "awss3rehydration" | "filerehydration");
        let lead = if is_like_s3 { "s3_" } else { "" };
        let format = self.format.unwrap_or(Format::Auto);
        let settings = &mut source.settings;
        settings[format!("{lead}partition_format")] = literal(layout);
        settings[format!("{lead}partition_timezone")] = text(&self.zone);
        settings["format"] = json!(format.name());
        settings["time_field"] = text(&self.time_field);
        settings["time_format"] = text(&self.time_format);
        settings["body_field"] = text(&self.body_field);
        if format != Format::Otlp {
            settings["record_timezone"] = text(&self.zone);
        }
        Ok(source)
    }

    /// Its options, as they would be typed again.
    pub fn options(&self) -> Vec<String> {
        let format = self.format.map(|format| format.name().to_owned());
        let mut words = Vec::new();
        for (flag, value) in [
            ("--layout", &self.layout),
            ("--zone", &self.zone),
            ("--format", &format),
            ("--time-field", &self.time_field),
            ("--time-format", &self.time_format),
            ("--body-field", &self.body_field),
            ("--role-arn", &self.role_arn),
            ("--region", &self.region),
            ("--endpoint", &self.endpoint),
        ] {
            words.extend(
                value
                    .iter()
                    .flat_map(|value| [flag.to_owned(), value.clone()]),
            );
        }
        words.extend(self.anonymous.then(|| "--anonymous".to_owned()));
        words.extend(self.requester_pays.then(|| "--requester-pays".to_owned()));
        words
    }

    /// `url` with the source's `--endpoint`, if it is a bucket of the same kind and names none.
    pub fn beside(&self, url: &str) -> String {
        let scheme = |url: &str| {
            url.split_once("://")
                .map(|(scheme, _)| scheme.to_lowercase())
        };
        let is_alike = scheme(url).is_some() && scheme(url) == scheme(&self.sources[0]);
        match self
            .endpoint
            .as_ref()
            .filter(|_| is_alike && !url.contains('?'))
        {
            Some(endpoint) => format!(
                "{url}?endpoint={}",
                utf8_percent_encode(endpoint, NON_ALPHANUMERIC)
            ),
            None => url.to_owned(),
        }
    }

    fn has_aws_options(&self) -> bool {
        self.role_arn.is_some() || self.region.is_some() || self.requester_pays
    }
}

fn text(text: &Option<String>) -> Value {
    text.as_deref()
        .filter(|text| !text.is_empty())
        .map_or(Value::Null, literal)
}
