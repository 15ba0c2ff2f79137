//! What the `kafka` receiver and exporter share: TLS, SASL, brokers that are down, and the checks
//! of their settings.

use serde_json::{Value, json};

use crate::support::fixtures::{each_once, log_objects};
use crate::support::job::Job;
use crate::support::kafka::{BROKER, PASSWORD, Topic, USER};
use crate::support::mock_s3::MockS3;
use crate::support::otlp::seqs_in_file;
use crate::support::proxy::Proxy;

fn login(mechanism: &str, password: &str) -> Value {
    json!({"sasl": {"mechanism": mechanism, "username": USER, "password": password}})
}

/// A replay into `topic` and a consumer of it, both with `settings`.
fn both_sides(s3: &MockS3, topic: &Topic, settings: &Value) -> [Job; 2] {
    let mut writer = Job::replay(s3);
    let mut reader = topic.consumer();
    writer
        .exporter("kafka", topic.exporter())
        .tune_exporter(settings.clone());
    reader.receiver(settings.clone());
    [writer, reader]
}

#[test]
fn both_sides_speak_tls_and_sasl() {
    let s3 = MockS3::holding(log_objects(1, 3));
    let trusting = json!({"ca_pem": BROKER.certificate});
    let mutual = json!({"ca_pem": BROKER.certificate, "cert_pem": BROKER.certificate, "key_pem": BROKER.key});
    let careless = json!({"insecure_skip_verify": true});
    for settings in [
        json!({"brokers": [BROKER.sasl_tls], "tls": trusting, "auth": login("SCRAM-SHA-512", PASSWORD)}),
        json!({"brokers": [BROKER.sasl_tls], "tls": careless, "auth": login("PLAIN", PASSWORD)}),
        json!({"brokers": [BROKER.sasl], "tls": {"insecure": true}, "auth": login("SCRAM-SHA-256", PASSWORD)}),
        json!({"brokers": [BROKER.mutual_tls], "tls": mutual}),
    ] {
        let topic = Topic::new(1);
        let [writer, reader] = both_sides(&s3, &topic, &settings);
        writer.run().exits(0);
        reader.start().wait_until("it has read", |_| {
            seqs_in_file(&reader, "out.json") == each_once(0..3)
        });
    }
}

#[test]
fn a_wrong_password_or_certificate_prevents_the_start() {
    let s3 = MockS3::holding(log_objects(1, 1));
    let topic = Topic::new(1);
    let stranger = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])
        .unwrap()
        .cert
        .pem();
    for (tls, password, cause) in [
        (
            json!({"ca_pem": BROKER.certificate}),
            "not-the-secret",
            "invalid credentials",
        ),
        (
            json!({"ca_pem": stranger}),
            PASSWORD,
            "certificate verify failed",
        ),
        (
            json!({"ca_file": "missing.pem"}),
            PASSWORD,
            "tls.ca_file missing.pem: No such file",
        ),
    ] {
        let settings = json!({"brokers": [BROKER.sasl_tls], "tls": tls, "auth": login("SCRAM-SHA-256", password)});
        for job in both_sides(&s3, &topic, &settings) {
            job.run().exits(1).says(cause).never_says(password);
            job.run_with(&["print-config", "--config", "config.yaml"])
                .exits(0)
                .never_says(password);
        }
    }
}

#[test]
fn both_sides_start_while_the_broker_is_down() {
    let s3 = MockS3::holding(log_objects(1, 3));
    let topic = Topic::new(1);
    let proxy = Proxy::to(&BROKER.plaintext);
    proxy.go_down();
    let [mut writer, reader] = both_sides(&s3, &topic, &json!({"brokers": [proxy.address()]}));
    writer.tune_exporter(json!({"retry_on_failure": {"initial_interval": "100ms"}}));
    let [mut writing, mut reading] = [writer.start(), reader.start()];
    writing.wait_until("it has tried", |output| output.contains("not ready yet"));
    reading.wait_until("it has tried", |output| {
        output.contains("not connected yet")
    });
    reading.stop().exits(0);
    let mut reading = reader.start();
    reading.wait_until("it has tried", |output| {
        output.contains("not connected yet")
    });

    proxy.recover();
    writing.wait().exits(0);
    reading.wait_until("it has read", |_| {
        seqs_in_file(&reader, "out.json") == each_once(0..3)
    });
}

#[test]
fn settings_that_would_change_the_data_or_security_are_refused() {
    let validate = |section: &str, settings: Value| {
        let pipeline = json!({"receivers": ["kafka"], "exporters": ["kafka"]});
        let mut job = Job::empty();
        job.config(json!({
            "receivers": {"kafka": {}},
            "exporters": {"kafka": {}},
            "service": {"pipelines": {"logs": pipeline, "traces": pipeline}},
        }));
        job.config(json!({section: {"kafka": settings}}))
            .run_with(&["validate", "--config", "config.yaml"])
    };
    for (section, settings, complaint) in [
        (
            "receivers",
            json!({"topic": "all"}),
            "logs and traces both read all",
        ),
        (
            "receivers",
            json!({"traces": {"encoding": "raw"}}),
            "encoding of traces must be",
        ),
        (
            "receivers",
            json!({"traces": {"encoding": "zipkin_json"}}),
            "kafka::traces::encoding",
        ),
        (
            "receivers",
            json!({"logs": {"exclude_topics": ["^x"]}}),
            "exclude_topics: not supported",
        ),
        (
            "receivers",
            json!({"message_marking": {"on_permanent_error": false}}),
            "not supported",
        ),
        (
            "receivers",
            json!({"session_timeout": "2000h"}),
            "kafka::session_timeout",
        ),
        (
            "receivers",
            json!({"auth": {"tls": {}}}),
            "auth::tls: not supported",
        ),
        (
            "receivers",
            json!({"auth": {"kerberos": {"realm": "x"}}}),
            "kerberos: not supported",
        ),
        ("receivers", json!({"group": "x"}), "group_id"),
        (
            "exporters",
            json!({"auth": login("OAUTHBEARER", "x")}),
            "mechanism: not supported",
        ),
        (
            "exporters",
            json!({"brokers": ["ssl://127.0.0.1:1"]}),
            "without a scheme",
        ),
        (
            "exporters",
            json!({"tls": {"min_version": "1.3"}}),
            "min_version",
        ),
        (
            "exporters",
            json!({"producer": {"required_acks": 0}}),
            "acknowledged",
        ),
        (
            "exporters",
            json!({"producer": {"max_message_bytes": 10}}),
            "producer::max_message_bytes",
        ),
        (
            "exporters",
            json!({"record_partitioner": {"round_robin": {}}}),
            "round_robin",
        ),
        (
            "exporters",
            json!({"topic_from_attribute": "tenant"}),
            "not supported",
        ),
        (
            "exporters",
            json!({"logs": {"topic": "a b"}}),
            "a topic's name",
        ),
    ] {
        validate(section, settings).exits(1).says(complaint);
    }
    let tuned =
        json!({"protocol_version": "2.0.0", "metadata": {"retry": {"max": 3}}, "rack_id": "a"});
    validate("receivers", tuned)
        .exits(0)
        .says("ignoring settings that only tune the Go collector");
}
