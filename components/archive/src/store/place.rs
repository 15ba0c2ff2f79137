//! A folder of our own in any store, as a path or a URL names it.

use std::fmt;
use std::path::{self, Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use bytes::Bytes;
use freshet_config::{ConfigError, InvalidValue, Settings};
use freshet_runtime::StartError;

use super::directory::Directory;
use super::{Object, ObjectStore, Query, StoreError, Throttled};

const PAGE_SIZE: usize = 1000;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Place {
    Directory(PathBuf),
    Bucket(BucketFolder),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct BucketFolder {
    /// `s3`, `gs` or `az`.
    pub scheme: &'static str,
    pub bucket: String,
    /// Without a slash at either end.
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
}

impl BucketFolder {
    /// `None` if `url` is not that of a bucket.
    pub fn parse(url: &str) -> Result<Option<Self>, InvalidValue> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let scheme = match &*scheme.to_lowercase() {
            "s3" | "s3a" => "s3",
            "gs" | "gcs" => "gs",
            "az" | "azure" => "az",
            _ => return Ok(None),
        };
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        if bucket.is_empty() || bucket.contains(['@', ':']) {
            return Err(format!(
                "expected {scheme}://BUCKET/PREFIX; credentials come from the environment"
            )
            .into());
        }
        let mut folder = Self {
            scheme,
            bucket: bucket.to_owned(),
            prefix: prefix.trim_matches('/').to_owned(),
            endpoint: None,
            region: None,
        };
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*key {
                "endpoint" => folder.endpoint = Some(value.into_owned()),
                "region" if scheme == "s3" => folder.region = Some(value.into_owned()),
                _ => return Err("a bucket takes only ?endpoint=URL, and in S3 ?region=NAME".into()),
            }
        }
        Ok(Some(folder))
    }

    #[cfg(feature = "s3")]
    async fn open(&self, timeout: Duration) -> Result<Arc<dyn ObjectStore>, StartError> {
        use super::Source;
        use super::s3::{AwsEnvironment, Bucket};

        let mut keys = serde_json::json!({"endpoint": self.endpoint});
        let settings =
            |keys: serde_json::Value| Settings::from_yaml(&self.to_string(), &keys.to_string());
        let source: Box<dyn Source> = match self.scheme {
            "s3" => {
                let environment = AwsEnvironment::load().await?;
                keys["s3_bucket"] = self.bucket.clone().into();
                keys["region"] = self.region.clone().unwrap_or(environment.region).into();
                // Other stores seldom have a host name for each bucket.
                keys["s3_force_path_style"] =
                    (environment.has_endpoint || self.endpoint.is_some()).into();
                Box::new(
                    settings(keys)
                        .and_then(|mut settings| Bucket::take(&mut settings, "", None))
                        .map_err(|error| error.to_string())?,
                )
            }
            #[cfg(feature = "clouds")]
            "gs" => {
                keys["bucket_name"] = self.bucket.clone().into();
                Box::new(
                    settings(keys)
                        .and_then(|mut settings| super::cloud::GoogleBucket::take(&mut settings))
                        .map_err(|error| error.to_string())?,
                )
            }
            #[cfg(feature = "clouds")]
            "az" => {
                keys["container"] = self.bucket.clone().into();
                Box::new(
                    settings(keys)
                        .and_then(|mut settings| super::cloud::Container::take(&mut settings))
                        .map_err(|error| error.to_string())?,
                )
            }
            _ => {
                return Err(format!(
                    "this build cannot reach {self}; build it with the feature clouds"
                )
                .into());
            }
        };
        source.open(timeout).await
    }

    #[cfg(not(feature = "s3"))]
    async fn open(&self, _: Duration) -> Result<Arc<dyn ObjectStore>, StartError> {
        Err(format!("this build cannot reach {self}; build it with the feature clouds").into())
    }
}

impl fmt::Display for BucketFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}/{}", self.scheme, self.bucket, self.prefix)
    }
}

impl FromStr for Place {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if let Some(folder) = BucketFolder::parse(text)? {
            return Ok(Self::Bucket(folder));
        }
        let path = text.strip_prefix("file://").unwrap_or(text);
        if path.is_empty() || path.contains("://") {
            return Err("expected a directory, s3://BUCKET/PREFIX, gs://… or az://…".into());
        }
        // A shell leaves a ~ after a colon as it is.
        Ok(Self::Directory(
            match path.strip_prefix("~/").zip(std::env::home_dir()) {
                Some((rest, home)) => home.join(rest),
                None => path.into(),
            },
        ))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => real_path(path).display().fmt(f),
            Self::Bucket(folder) => folder.fmt(f),
        }
    }
}

impl Place {
    pub fn take(settings: &mut Settings, key: &str) -> Result<Option<Self>, ConfigError> {
        let place = settings.take::<String>(key)?.map(|text| text.parse());
        place.transpose().map_err(|why| settings.error(key, why))
    }

    /// Nothing is created until something is stored. Downloads are added to `fetched`.
    pub async fn open(
        &self,
        timeout: Duration,
        fetched: Arc<AtomicU64>,
    ) -> Result<Folder, StartError> {
        let (store, prefix): (Arc<dyn ObjectStore>, _) = match self {
            Self::Directory(path) => (Arc::new(Directory(real_path(path))), String::new()),
            Self::Bucket(folder) if folder.prefix.is_empty() => {
                (folder.open(timeout).await?, String::new())
            }
            Self::Bucket(folder) => (folder.open(timeout).await?, format!("{}/", folder.prefix)),
        };
        let store = Arc::new(Throttled::new(store, fetched));
        Ok(Folder { store, prefix })
    }
}

/// `path` from the root and without links, as far as it exists.
fn real_path(path: &Path) -> PathBuf {
    let path = path::absolute(path).unwrap_or_else(|_| path.to_owned());
    path.canonicalize()
        .unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
            Some((folder, name)) => real_path(folder).join(name),
            None => path,
        })
}

/// A place that is open.
#[derive(Clone)]
pub(crate) struct Folder {
    pub store: Arc<dyn ObjectStore>,
    /// Empty, or with a final slash.
    prefix: String,
}

impl Folder {
    /// With a final slash.
    pub fn address(&self) -> String {
        format!("{}{}", self.store.address(), self.prefix)
    }

    pub fn inside(&self, name: &str) -> Self {
        Self {
            store: self.store.clone(),
            prefix: format!("{}{name}/", self.prefix),
        }
    }

    pub async fn put(&self, name: &str, body: Bytes) -> Result<(), StoreError> {
        self.store
            .put(&format!("{}{name}", self.prefix), body)
            .await
    }

    /// The objects at any depth that are `wanted`. It stops after a page that brings them to `enough`.
    pub async fn list(
        &self,
        wanted: impl Fn(&Object) -> bool,
        enough: usize,
    ) -> Result<Vec<Object>, StoreError> {
        let mut query = Query {
            folder: self.prefix.clone(),
            recursive: true,
            continuation: None,
            page_size: PAGE_SIZE,
        };
        let mut objects = Vec::new();
        loop {
            let page = self.store.list(&query).await?;
            objects.extend(page.objects.into_iter().filter(&wanted));
            if page.continuation.is_none() || objects.len() >= enough {
                return Ok(objects);
            }
            query.continuation = page.continuation;
        }
    }
}
