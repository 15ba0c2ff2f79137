//! Buckets on a real S3 server.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::fixtures::files_below;
use super::job::Source;
use super::server::Server;
use super::tap::Tap;
use super::{ACCESS_KEY, SECRET_KEY, eventually, free_address, unique_name};

struct Minio {
    _server: Server,
    endpoint: String,
    runtime: Runtime,
    client: Client,
}

static MINIO: LazyLock<Minio> = LazyLock::new(|| {
    let address = free_address().to_string();
    let server = Server::start(
        "bin/minio",
        &["server", "--address", &address, "data"],
        &[
            ("MINIO_ROOT_USER", ACCESS_KEY),
            ("MINIO_ROOT_PASSWORD", SECRET_KEY),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ],
    );
    let endpoint = format!("http://127.0.0.1:{}", server.port("API: http://127.0.0.1:"));
    let config = aws_sdk_s3::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .http_client(aws_smithy_http_client::Builder::new().build_http())
        .credentials_provider(Credentials::new(ACCESS_KEY, SECRET_KEY, None, None, "test"))
        .region(Region::from_static("us-east-1"))
        .endpoint_url(&endpoint)
        .force_path_style(true)
        .build();
    let runtime = Runtime::new().unwrap();
    let client = Client::from_conf(config);
    assert!(
        eventually(|| runtime.block_on(client.list_buckets().send()).is_ok()),
        "MinIO does not answer"
    );
    Minio {
        _server: server,
        endpoint,
        runtime,
        client,
    }
});

/// A new, empty bucket on the MinIO server that all tests share.
pub struct Bucket {
    pub name: String,
}

impl Bucket {
    pub fn new() -> Self {
        Self::named(&unique_name())
    }

    /// No other test may use this name.
    pub fn named(name: &str) -> Self {
        MINIO
            .runtime
            .block_on(MINIO.client.create_bucket().bucket(name).send())
            .unwrap();
        Self {
            name: name.to_owned(),
        }
    }

    pub fn put(&self, key: &str, bytes: impl Into<Vec<u8>>) {
        let request = MINIO
            .client
            .put_object()
            .bucket(&self.name)
            .key(key)
            .body(bytes.into().into());
        MINIO.runtime.block_on(request.send()).unwrap();
    }

    /// Copies every file below `directory`, under its relative path.
    pub fn upload(&self, directory: &Path) {
        for key in files_below(directory) {
            self.put(&key, fs::read(directory.join(&key)).unwrap());
        }
    }

    /// A tap in front of the server. Its URL can be a receiver's `endpoint`.
    pub fn tap(&self) -> Tap {
        Tap::to(MINIO.endpoint.trim_start_matches("http://"))
    }

    /// Every key, in order.
    pub fn keys(&self) -> Vec<String> {
        let pages = MINIO
            .client
            .list_objects_v2()
            .bucket(&self.name)
            .into_paginator()
            .send()
            .try_collect();
        let pages = MINIO.runtime.block_on(pages).unwrap();
        pages
            .iter()
            .flat_map(|page| page.contents())
            .map(|object| object.key().unwrap().to_owned())
            .collect()
    }
}

impl Source for Bucket {
    fn receiver(&self) -> (&'static str, Value) {
        let settings = json!({
            "region": "us-east-1", "s3_bucket": self.name,
            "endpoint": MINIO.endpoint, "s3_force_path_style": true,
        });
        ("awss3rehydration", settings)
    }
}
