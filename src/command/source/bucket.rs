//! A source in one of the clouds.

use freshet_archive::is_pattern;
use freshet_config::import::literal;
use serde_json::{Value, json};

use super::{Source, SourceArgs, text};
use crate::{Failure, Usage};

const FORMS: &str = "the source is s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, az://CONTAINER/PREFIX, a \
    directory or a file; the address of an S3-compatible store goes in --endpoint";

pub(super) fn source(args: &SourceArgs, url: &str, has_range: bool) -> Result<Source, Failure> {
    let (scheme, path) = url.split_once("://").unwrap_or_default();
    let (kind, bucket_key, prefix_key) = match &*scheme.to_lowercase() {
        "s3" | "s3a" => ("awss3rehydration", "s3_bucket", "s3_prefix"),
        "gs" | "gcs" => (
            "googlecloudstoragerehydration",
            "bucket_name",
            "folder_name",
        ),
        "az" | "azure" => ("azureblobrehydration", "container", "root_folder"),
        _ => return Err(Usage(FORMS.into()).into()),
    };
    let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
    if bucket.is_empty() || bucket.contains(['@', '?']) {
        return Err(Usage(format!(
            "the source is {scheme}://BUCKET/PREFIX; credentials come from the environment"
        ))
        .into());
    }
    if args
        .endpoint
        .as_ref()
        .is_some_and(|endpoint| !endpoint.contains("://"))
    {
        return Err(Usage("--endpoint must begin with http:// or https://".into()).into());
    }
    // With a range, the receiver finds out by itself whether the prefix is one object's key.
    let is_file = !has_range
        && key
            .rsplit('/')
            .next()
            .is_some_and(|name| name.contains('.'));
    let include = (is_file || is_pattern(key)).then_some(key);
    let prefix = match include {
        Some(_) => {
            key.split(['*', '?'])
                .next()
                .and_then(|fixed| fixed.rsplit_once('/'))
                .unwrap_or_default()
                .0
        }
        None => key.trim_matches('/'),
    };
    let mut settings = json!({
        bucket_key: literal::<Value>(bucket),
        prefix_key: text(&Some(prefix.to_owned())),
        "include": include.map(|key| [literal::<Value>(key)]),
        "endpoint": text(&args.endpoint),
        "anonymous": args.anonymous.then_some(true),
    });
    if kind == "awss3rehydration" {
        add_aws_settings(args, &mut settings)?;
    } else if args.has_aws_options() {
        return Err(Usage(
            "--role-arn, --region and --requester-pays are for a source that begins with s3://"
                .into(),
        )
        .into());
    }
    Ok(Source {
        kind,
        settings,
        needs_range: include.is_none(),
        spool: None,
    })
}

fn add_aws_settings(args: &SourceArgs, settings: &mut Value) -> Result<(), Failure> {
    let (region, has_endpoint) = aws_environment()?;
    settings["region"] = literal(args.region.as_deref().unwrap_or(&region));
    settings["role_arn"] = text(&args.role_arn);
    settings["requester_pays"] = json!(args.requester_pays.then_some(true));
    // As AWS's own command does: other stores seldom have a host name for each bucket.
    settings["s3_force_path_style"] =
        json!((has_endpoint || args.endpoint.is_some()).then_some(true));
    Ok(())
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
