//! Buckets on the emulators of Google Cloud Storage and Azure Blob Storage.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};
use url::form_urlencoded::byte_serialize;

use super::http::client;
use super::job::{Job, Source};
use super::server::Server;
use super::{project_path, unique_name};

const ACCOUNT: &str = "freshettest";
/// In base64, as Azure's keys are.
pub const AZURE_KEY: &str = "ZnJlc2hldC10ZXN0LXNlY3JldA==";

static GOOGLE: LazyLock<(Server, SocketAddr)> = LazyLock::new(|| {
    let script = project_path("scripts/gcs-server");
    let server = Server::start("venv/bin/python", &[script.to_str().unwrap(), "0"], &[]);
    let port = server.port("listening on port ");
    (server, ([127, 0, 0, 1], port).into())
});

static AZURITE: LazyLock<(Server, SocketAddr)> = LazyLock::new(|| {
    let script = project_path(".servers/azurite/node_modules/azurite/dist/src/blob/main.js");
    let options = "--blobHost 127.0.0.1 --blobPort 0 --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent";
    let args = Vec::from_iter(script.to_str().into_iter().chain(options.split(' ')));
    let server = Server::start(
        "bin/node",
        &args,
        &[("AZURITE_ACCOUNTS", &format!("{ACCOUNT}:{AZURE_KEY}"))],
    );
    let port = server.port("listens on http://127.0.0.1:");
    (server, ([127, 0, 0, 1], port).into())
});

/// It ends when its input closes, with this process.
static AZURE_CLIENT: LazyLock<Mutex<(Child, BufReader<ChildStdout>)>> = LazyLock::new(|| {
    let mut child = Command::new(project_path(".servers/venv/bin/python"))
        .arg(project_path("tests/e2e/support/azure_client.py"))
        .arg(connection_string())
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let answers = BufReader::new(child.stdout.take().unwrap());
    Mutex::new((child, answers))
});

fn connection_string() -> String {
    format!(
        "DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={AZURE_KEY};BlobEndpoint=http://{}/{ACCOUNT};",
        AZURITE.1
    )
}

fn call_azure<T: serde::de::DeserializeOwned>(call: &Value) -> T {
    let (child, answers) = &mut *AZURE_CLIENT.lock().unwrap();
    writeln!(child.stdin.as_ref().unwrap(), "{call}").unwrap();
    serde_json::from_str(&answers.lines().next().unwrap().unwrap()).unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cloud {
    Google,
    Azure,
}

pub const CLOUDS: [Cloud; 2] = [Cloud::Google, Cloud::Azure];

/// A new, empty bucket or container.
#[derive(Clone)]
pub struct CloudBucket {
    cloud: Cloud,
    name: String,
}

impl CloudBucket {
    pub fn new(cloud: Cloud) -> Self {
        let name = unique_name();
        if cloud == Cloud::Azure {
            call_azure::<()>(&json!(["create", name]));
        } else {
            let request = client().post(format!("http://{}/storage/v1/b", GOOGLE.1));
            assert_eq!(
                request
                    .send(json!({"name": name}).to_string())
                    .unwrap()
                    .status(),
                200
            );
        }
        Self { cloud, name }
    }

    pub fn address(&self) -> SocketAddr {
        match self.cloud {
            Cloud::Google => GOOGLE.1,
            Cloud::Azure => AZURITE.1,
        }
    }

    pub fn url(&self) -> String {
        format!(
            "{}://{}",
            if self.cloud == Cloud::Google {
                "gs"
            } else {
                "az"
            },
            self.name
        )
    }

    /// Lets the command line of `job` reach it, as a user's environment would.
    pub fn admit(&self, job: &mut Job) {
        match self.cloud {
            Cloud::Google => job.env("STORAGE_EMULATOR_HOST", &GOOGLE.1.to_string()),
            Cloud::Azure => job.env("AZURE_STORAGE_CONNECTION_STRING", &connection_string()),
        };
    }

    fn object_url(&self, key: &str) -> String {
        format!(
            "http://{}/{}/{}",
            GOOGLE.1,
            self.name,
            String::from_iter(byte_serialize(key.as_bytes()))
        )
    }

    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        match self.cloud {
            Cloud::Google => assert_eq!(
                client()
                    .put(self.object_url(key))
                    .send(bytes.as_ref())
                    .unwrap()
                    .status(),
                200
            ),
            Cloud::Azure => call_azure(&json!(["put", self.name, key, bytes.as_ref()])),
        }
    }

    pub fn get(&self, key: &str) -> Vec<u8> {
        match self.cloud {
            Cloud::Google => client()
                .get(self.object_url(key))
                .call()
                .unwrap()
                .body_mut()
                .read_to_vec()
                .unwrap(),
            Cloud::Azure => call_azure(&json!(["get", self.name, key])),
        }
    }

    pub fn keys(&self) -> Vec<String> {
        if self.cloud == Cloud::Azure {
            return call_azure(&json!(["list", self.name]));
        }
        let request = client().get(format!("http://{}/storage/v1/b/{}/o", GOOGLE.1, self.name));
        let listing: Value =
            serde_json::from_slice(&request.call().unwrap().body_mut().read_to_vec().unwrap())
                .unwrap();
        let items = listing["items"].as_array().into_iter().flatten();
        items
            .map(|item| item["name"].as_str().unwrap().to_owned())
            .collect()
    }
}

/// The exporters take the same settings.
impl Source for CloudBucket {
    fn receiver(&self) -> (&'static str, Value) {
        match self.cloud {
            Cloud::Google => (
                "googlecloudstoragerehydration",
                json!({"bucket_name": self.name, "endpoint": format!("http://{}", GOOGLE.1), "anonymous": true}),
            ),
            Cloud::Azure => (
                "azureblobrehydration",
                json!({"container": self.name, "connection_string": connection_string()}),
            ),
        }
    }
}
