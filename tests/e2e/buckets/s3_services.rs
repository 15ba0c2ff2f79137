//! What real stores and AWS accounts ask of a client, beyond what MinIO does.

use serde_json::json;

use crate::support::fixtures::{NANOS, each_once, gzip, key, log_objects, log_request, logs};
use crate::support::job::{Job, Source};
use crate::support::minio::Bucket;
use crate::support::mock_s3::{BUCKET, Fault, MockS3, Object, Op};
use crate::support::one_line::OneLine;
use crate::support::tls;

fn ten_records() -> MockS3 {
    MockS3::holding(log_objects(2, 5))
}

fn last_header(s3: &MockS3, name: &str) -> String {
    s3.calls().last().unwrap().headers[name].clone()
}

#[test]
fn a_bucket_is_followed_to_its_region() {
    for (status, code) in [
        (301, "PermanentRedirect"),
        (400, "AuthorizationHeaderMalformed"),
    ] {
        let s3 = ten_records();
        s3.inject_times(
            1,
            Op::List,
            "",
            Fault::ErrorWithHeader(status, code, ("x-amz-bucket-region", "eu-west-2")),
        );
        let job = Job::replay(&s3);
        job.run().exits(0).says("is in eu-west-2");
        assert_eq!(job.seqs(), each_once(0..10));
        assert!(last_header(&s3, "authorization").contains("/eu-west-2/s3/"));
    }
}

#[test]
fn a_redirect_that_leads_nowhere_is_an_error() {
    for region in ["us-east-1", "example.com/"] {
        let s3 = ten_records();
        s3.inject(
            Op::List,
            "",
            Fault::ErrorWithHeader(301, "PermanentRedirect", ("x-amz-bucket-region", region)),
        );
        Job::replay(&s3).run().exits(1).says("PermanentRedirect");
        assert!(last_header(&s3, "authorization").contains("/us-east-1/s3/"));
    }
}

#[test]
fn a_wrong_clock_is_corrected() {
    let s3 = ten_records();
    let skewed = Fault::ErrorWithHeader(
        403,
        "RequestTimeTooSkewed",
        ("date", "Fri, 01 Mar 2024 13:00:00 GMT"),
    );
    s3.inject_times(1, Op::List, "", skewed);
    let job = Job::replay(&s3);
    job.run().exits(0).says("clock");
    assert_eq!(job.seqs(), each_once(0..10));
    assert!(last_header(&s3, "x-amz-date").starts_with("20240301T13"));
}

#[test]
fn a_store_that_expands_gzip_is_asked_not_to() {
    let s3 = MockS3::new();
    let object = Object {
        bytes: gzip(logs(0..100)),
        content_encoding: Some("gzip"),
        ..Object::default()
    };
    s3.put_object(&key("13:00", "logs_1.json.gz"), object);
    s3.inject(Op::Get, "", Fault::Expand);
    let job = Job::replay(&s3);
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..100));
}

#[test]
fn a_public_bucket_needs_no_credentials() {
    let s3 = ten_records();
    let mut replay = OneLine::over(&s3);
    replay
        .job
        .env("AWS_ACCESS_KEY_ID", "")
        .env("AWS_SECRET_ACCESS_KEY", "");
    replay.rehydrate(&[]).exits(1).says("--anonymous");
    replay.rehydrate(&["--anonymous"]).exits(0);
    assert_eq!(replay.job.seqs(), each_once(0..10));
    assert!(s3.calls().iter().all(|call| call.signer.is_empty()));
}

#[test]
fn a_requester_who_pays_says_so_in_every_signature() {
    let s3 = ten_records();
    OneLine::over(&s3).rehydrate(&["--requester-pays"]).exits(0);
    assert_eq!(s3.count(Op::Get, ""), 3, "two objects and a sample");
    for call in s3.calls() {
        assert_eq!(call.headers["x-amz-request-payer"], "requester");
        assert!(call.headers["authorization"].contains("x-amz-request-payer"));
    }
}

#[test]
fn the_certificates_in_aws_ca_bundle_are_trusted() {
    let s3 = ten_records();
    let (address, certificate) = tls::before(s3.address);
    let mut job = Job::replay(&s3);
    job.receiver(json!({"endpoint": format!("https://{address}")}))
        .env("AWS_CA_BUNDLE", "ca.pem");
    job.write(
        "ca.pem",
        "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
    );
    job.run().exits(1).says("AWS_CA_BUNDLE: ca.pem");
    job.write("ca.pem", certificate);
    job.run().exits(0);
    assert_eq!(job.seqs(), each_once(0..10));
}

#[test]
fn a_profile_of_aws_login_is_understood() {
    let mut job = Job::replay(&ten_records());
    job.env("AWS_ACCESS_KEY_ID", "")
        .env("AWS_SECRET_ACCESS_KEY", "");
    job.write(
        ".aws/config",
        "[default]\nlogin_session = arn:aws:iam::123456789012:user/test\n",
    );
    // With no cached session it stops there, and asks no server.
    job.run()
        .exits(1)
        .says(".aws/login/cache")
        .never_says("cargo feature");
}

#[test]
fn uploads_to_another_store_carry_no_checksum() {
    let source = Bucket::new();
    let copy = MockS3::new();
    source.put(&key("13:00", "logs_1.json"), logs(0..5));
    let uploader =
        json!({"s3_bucket": BUCKET, "endpoint": copy.endpoint(), "s3_force_path_style": true});
    Job::replay(&source)
        .exporter("awss3", json!({"s3uploader": uploader}))
        .run()
        .exits(0);
    let upload = copy
        .calls()
        .into_iter()
        .find(|call| call.op == Op::Put)
        .unwrap();
    assert!(
        !upload.headers.keys().any(|name| name.contains("checksum")),
        "{:?}",
        upload.headers
    );
}

#[test]
fn a_copy_keeps_each_record_under_its_own_minute_in_utc() {
    let source = Bucket::new();
    let copy = MockS3::new();
    for minute in 0..3 {
        let record = json!({"timeUnixNano": (NANOS + minute * 60_000_000_000).to_string()});
        source.put(
            &key(&format!("13:0{minute}"), "logs_1.json"),
            log_request([record]),
        );
    }
    let (_, uploader) = copy.receiver();
    Job::replay(&source)
        .exporter("awss3", json!({"s3uploader": uploader}))
        .env("TZ", "Asia/Tokyo")
        .run()
        .exits(0);
    let folders = Vec::from_iter(
        copy.keys()
            .iter()
            .map(|name| name.split_once("logs_").unwrap().0.to_owned()),
    );
    assert_eq!(
        folders,
        ["13:00", "13:01", "13:02"].map(|time| key(time, ""))
    );
}
