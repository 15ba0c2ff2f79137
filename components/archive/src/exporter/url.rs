//! From `--into s3://…`, `gs://…` or `az://…` to an exporter's settings.

use freshet_config::InvalidValue;
use freshet_config::import::literal;
use freshet_runtime::{Target, TargetUrl};
use serde_json::{Value, json};

/// A bucket, a folder in it, and what the query says.
struct Folder<'a> {
    name: String,
    bucket: &'a str,
    prefix: Option<Value>,
    endpoint: Option<Value>,
    region: Option<Value>,
}

fn folder<'a>(url: &TargetUrl<'a>, schemes: &[&str]) -> Result<Option<Folder<'a>>, InvalidValue> {
    let Some((scheme, rest)) = url
        .text
        .split_once("://")
        .filter(|(scheme, _)| schemes.contains(&&*scheme.to_lowercase()))
    else {
        return Ok(None);
    };
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
    if bucket.is_empty() || bucket.contains(['@', ':']) {
        return Err(format!(
            "expected {scheme}://BUCKET/PREFIX; credentials come from the environment"
        )
        .into());
    }
    let prefix = prefix.trim_matches('/');
    let mut folder = Folder {
        name: format!("{}://{bucket}/{prefix}", schemes[0]),
        bucket,
        prefix: (!prefix.is_empty()).then(|| literal(prefix)),
        endpoint: None,
        region: None,
    };
    for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
        match &*key {
            "endpoint" => folder.endpoint = Some(literal(&value)),
            "region" if schemes[0] == "s3" => folder.region = Some(literal(&value)),
            _ => return Err("a bucket takes only ?endpoint=URL, and in S3 ?region=NAME".into()),
        }
    }
    Ok(Some(folder))
}

pub(crate) fn read_s3(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(folder) = folder(url, &["s3", "s3a"])? else {
        return Ok(None);
    };
    // Other stores seldom have a host name for each bucket.
    let is_elsewhere = folder.endpoint.is_some()
        || ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]
            .iter()
            .any(|name| std::env::var_os(name).is_some());
    let uploader = json!({
        "s3_bucket": literal::<Value>(folder.bucket),
        "s3_prefix": folder.prefix,
        "endpoint": folder.endpoint,
        "region": folder.region,
        "s3_force_path_style": is_elsewhere.then_some(true),
        "compression": "gzip",
    });
    Ok(Some(Target::new(
        folder.name,
        json!({"s3uploader": uploader}),
    )))
}

#[cfg(feature = "clouds")]
pub(crate) fn read_cloud(
    url: &TargetUrl<'_>,
    schemes: &[&str],
    bucket_key: &str,
    prefix_key: &str,
) -> Result<Option<Target>, InvalidValue> {
    Ok(folder(url, schemes)?.map(|folder| {
        let settings = json!({
            bucket_key: literal::<Value>(folder.bucket),
            prefix_key: folder.prefix,
            "endpoint": folder.endpoint,
            "compression": "gzip",
        });
        Target::new(folder.name, settings)
    }))
}
