//! From `--into s3://…`, `gs://…` or `az://…` to an exporter's settings.

use freshet_config::InvalidValue;
use freshet_config::import::literal;
use freshet_runtime::{Target, TargetUrl};
use serde_json::{Value, json};

use crate::store::BucketFolder;

fn folder(url: &TargetUrl<'_>, scheme: &str) -> Result<Option<BucketFolder>, InvalidValue> {
    Ok(BucketFolder::parse(url.text)?.filter(|folder| folder.scheme == scheme))
}

fn text(text: Option<&str>) -> Option<Value> {
    text.filter(|text| !text.is_empty()).map(literal)
}

pub(crate) fn read_s3(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(folder) = folder(url, "s3")? else {
        return Ok(None);
    };
    // Other stores seldom have a host name for each bucket.
    let is_elsewhere = folder.endpoint.is_some()
        || ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
    let uploader = json!({
        "s3_bucket": text(Some(&folder.bucket)),
        "s3_prefix": text(Some(&folder.prefix)),
        "endpoint": text(folder.endpoint.as_deref()),
        "region": text(folder.region.as_deref()),
        "s3_force_path_style": is_elsewhere.then_some(true),
        "compression": "gzip",
    });
    Ok(Some(Target::new(
        folder.to_string(),
        json!({"s3uploader": uploader}),
    )))
}

#[cfg(feature = "clouds")]
pub(crate) fn read_cloud(
    url: &TargetUrl<'_>,
    scheme: &str,
    bucket_key: &str,
    prefix_key: &str,
) -> Result<Option<Target>, InvalidValue> {
    Ok(folder(url, scheme)?.map(|folder| {
        let settings = json!({
            bucket_key: text(Some(&folder.bucket)),
            prefix_key: text(Some(&folder.prefix)),
            "endpoint": text(folder.endpoint.as_deref()),
            "compression": "gzip",
        });
        Target::new(folder.to_string(), settings)
    }))
}
