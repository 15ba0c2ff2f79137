//! From `SOURCE` to a receiver.

use freshet_config::import::literal;
use serde_json::{Value, json};

use super::Job;
use crate::{Failure, Usage};

/// The receiver's type, and the settings that say where the archive is.
pub fn receiver(job: &Job) -> Result<(&'static str, Value), Failure> {
    match job.source.split_once("://") {
        None => in_directory(job, &job.source),
        Some(("file", path)) => in_directory(job, path),
        Some((scheme, rest)) if ["s3", "s3a"].contains(&&*scheme.to_lowercase()) => {
            in_bucket(job, rest)
        }
        Some(_) => Err(Usage(
            "the source is s3://BUCKET/PREFIX or a directory; the address of an S3-compatible \
             store goes in --endpoint"
                .into(),
        )
        .into()),
    }
}

fn in_directory(job: &Job, path: &str) -> Result<(&'static str, Value), Failure> {
    if job.role_arn.is_some()
        || job.region.is_some()
        || job.endpoint.is_some()
        || job.anonymous
        || job.requester_pays
    {
        return Err(Usage(
            "--role-arn, --region, --endpoint, --anonymous and --requester-pays are for a source \
             that begins with s3://"
                .into(),
        )
        .into());
    }
    let directory = std::fs::canonicalize(path).map_err(|error| {
        format!("cannot read the directory {path}: {error}; a bucket is written s3://BUCKET/PREFIX")
    })?;
    Ok((
        "filerehydration",
        json!({"directory": super::config::path_value(&directory)?}),
    ))
}

fn in_bucket(job: &Job, path: &str) -> Result<(&'static str, Value), Failure> {
    let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
    if bucket.is_empty() || bucket.contains('@') {
        return Err(Usage(
            "the source is s3://BUCKET/PREFIX; credentials come from the AWS environment".into(),
        )
        .into());
    }
    if job
        .endpoint
        .as_ref()
        .is_some_and(|endpoint| !endpoint.contains("://"))
    {
        return Err(Usage("--endpoint must begin with http:// or https://".into()).into());
    }
    let (region, has_endpoint) = aws_environment()?;
    let text = |text: Option<&str>| text.filter(|text| !text.is_empty()).map(literal::<Value>);
    let settings = json!({
        "s3_bucket": text(Some(bucket)),
        "s3_prefix": text(Some(prefix.trim_matches('/'))),
        "region": text(Some(job.region.as_deref().unwrap_or(&region))),
        "role_arn": text(job.role_arn.as_deref()),
        "endpoint": text(job.endpoint.as_deref()),
        "anonymous": job.anonymous.then_some(true),
        "requester_pays": job.requester_pays.then_some(true),
        // As AWS's own command does: other stores seldom have a host name for each bucket.
        "s3_force_path_style": (has_endpoint || job.endpoint.is_some()).then_some(true),
    });
    Ok(("awss3rehydration", settings))
}

#[cfg(feature = "s3")]
fn aws_environment() -> Result<(String, bool), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let environment = runtime.block_on(freshet_archive::AwsEnvironment::load())?;
    Ok((environment.region, environment.has_endpoint))
}

#[cfg(not(feature = "s3"))]
fn aws_environment() -> Result<(String, bool), Failure> {
    Err("this build cannot read S3; build it with the feature s3".into())
}
