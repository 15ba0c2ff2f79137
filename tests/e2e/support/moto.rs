//! A bucket that announces its objects in a queue, on moto's S3 and SQS.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::http::client;
use super::job::Job;
use super::server::Server;
use super::{ACCESS_KEY, unique_name};

static MOTO: LazyLock<(Server, String)> = LazyLock::new(|| {
    let server = Server::start(
        "venv/bin/python",
        &["-m", "moto.server", "-H", "127.0.0.1", "-p", "0"],
        &[("AWS_EC2_METADATA_DISABLED", "true")],
    );
    let endpoint = format!(
        "http://127.0.0.1:{}",
        server.port("Running on http://127.0.0.1:")
    );
    (server, endpoint)
});

/// moto tells the service from this header, and checks no signature.
fn authorization(service: &str) -> String {
    format!(
        "AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/20240301/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=0"
    )
}

fn call_sqs(action: &str, request: &Value) -> Value {
    let mut answer = client()
        .post(&MOTO.1)
        .header("authorization", authorization("sqs"))
        .header("x-amz-target", format!("AmazonSQS.{action}"))
        .content_type("application/x-amz-json-1.0")
        .send(request.to_string())
        .unwrap();
    let body = answer.body_mut().read_to_string().unwrap();
    assert_eq!(answer.status(), 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

fn put_in_s3(path: &str, body: &[u8]) {
    let request = client().put(format!("{}/{path}", MOTO.1));
    let request = request
        .header("authorization", authorization("s3"))
        .content_type("application/octet-stream");
    assert_eq!(request.send(body).unwrap().status(), 200, "{path}");
}

pub struct AnnouncingBucket {
    pub name: String,
    queue_url: String,
}

impl AnnouncingBucket {
    pub fn new() -> Self {
        let name = unique_name();
        let queue_url = call_sqs("CreateQueue", &json!({"QueueName": name}))["QueueUrl"]
            .as_str()
            .unwrap()
            .to_owned();
        put_in_s3(&name, b"");
        let notification = format!(
            "<NotificationConfiguration><QueueConfiguration><Id>all</Id><Queue>arn:aws:sqs:us-east-1:123456789012:{name}</Queue>\
             <Event>s3:ObjectCreated:*</Event></QueueConfiguration></NotificationConfiguration>"
        );
        put_in_s3(&format!("{name}?notification"), notification.as_bytes());
        Self { name, queue_url }
    }

    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        put_in_s3(
            &format!("{}/{}", self.name, key.replace(' ', "%20")),
            bytes.as_ref(),
        );
    }

    pub fn send(&self, message: &Value) {
        call_sqs(
            "SendMessage",
            &json!({"QueueUrl": self.queue_url, "MessageBody": message.to_string()}),
        );
    }

    /// How many messages wait, and how many a collector has.
    pub fn messages(&self) -> [u64; 2] {
        let names = [
            "ApproximateNumberOfMessages",
            "ApproximateNumberOfMessagesNotVisible",
        ];
        let answer = call_sqs(
            "GetQueueAttributes",
            &json!({"QueueUrl": self.queue_url, "AttributeNames": names}),
        );
        names.map(|name| {
            answer["Attributes"][name]
                .as_str()
                .unwrap()
                .parse()
                .unwrap()
        })
    }

    /// A collector of its logs.
    pub fn collector(&self, exporter: &str, settings: Value) -> Job {
        let mut job = Job::empty();
        job.config(json!({
            "receivers": {"awss3": {
                "s3downloader": {"s3_bucket": self.name, "endpoint": MOTO.1, "s3_force_path_style": true},
                "sqs": {"queue_url": self.queue_url, "endpoint": MOTO.1, "wait_time_seconds": 1, "visibility_timeout": "3s"},
            }},
            "exporters": {exporter: settings},
            "service": {
                "pipelines": {"logs": {"receivers": ["awss3"], "exporters": [exporter]}},
                "telemetry": {"metrics": {"level": "none"}},
            },
        }));
        job
    }
}
