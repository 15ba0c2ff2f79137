//! Each writer's objects, under its default keys, replayed with only a source, a range and a target.

use std::fs;

use freshet_codec::{Limits, decode_json, encode_protobuf};
use serde_json::{Value, json};

use crate::support::fixtures::{DAY, gzip, logs};
use crate::support::job::Job;
use crate::support::project_path;

const UUID: &str = "0b0e5b7c-1111-4222-8333-444455556666";
const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const LOGS: &str = "SELECT json_object('time', substr(Timestamp, 12), 'body', Body, 'severity', SeverityText || ':' || SeverityNumber, \
    'ids', TraceId || '/' || SpanId, 'resource', json(ResourceAttributes), 'attributes', json(LogAttributes)) FROM otel_logs ORDER BY Timestamp";

fn replay(key: &str, bytes: impl AsRef<[u8]>) -> Job {
    let job = Job::empty();
    job.write(&format!("archive/{}", key.replace("UUID", UUID)), bytes);
    let range = ["--from", &format!("{DAY} 13:00"), "--to", "13:09"];
    let output = job.run_with(
        &[
            &["rehydrate", "archive", "--into", "sqlite:freshet.db"],
            &range[..],
        ]
        .concat(),
    );
    output
        .exits(0)
        .says("found ")
        .never_says("could not be parsed");
    job
}

fn rows(job: &Job, query: &str) -> Vec<Value> {
    job.column::<String>(query)
        .iter()
        .map(|row| serde_json::from_str(row).unwrap())
        .collect()
}

/// Whether `found` has all that `expected` has. A time need only begin so.
fn has(found: &Value, expected: &Value) -> bool {
    // The table holds every attribute as text.
    if let Some(text) = found.as_str().filter(|_| !expected.is_string()) {
        return serde_json::from_str(text).is_ok_and(|value| has(&value, expected));
    }
    let Some(members) = expected.as_object() else {
        return found == expected;
    };
    members.iter().all(|(key, value)| match key.as_str() {
        "time" => found[key]
            .as_str()
            .unwrap()
            .starts_with(value.as_str().unwrap()),
        _ => has(&found[key], value),
    })
}

#[track_caller]
fn assert_logs(key: &str, bytes: impl AsRef<[u8]>, expected: &[Value]) {
    let found = rows(&replay(key, bytes), LOGS);
    let agree = found.len() == expected.len()
        && found
            .iter()
            .zip(expected)
            .all(|(found, expected)| has(found, expected));
    assert!(
        agree,
        "{key}:\nfound    {}\nexpected {}",
        json!(found),
        json!(expected)
    );
}

fn sample(name: &str) -> Vec<u8> {
    fs::read(project_path("testdata/writers").join(name)).unwrap()
}

fn protobuf(json: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_protobuf(
        &decode_json(json.as_bytes(), &Limits::default()).unwrap()[0],
        &mut bytes,
    );
    bytes
}

fn with_varint_length(request: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encode_length_delimiter(request.len(), &mut bytes).unwrap();
    [&bytes, request].concat()
}

#[test]
fn otlp_is_read_as_it_is_from_every_writer() {
    let framed = [logs(0..1), logs(1..2)]
        .map(|request| with_varint_length(&protobuf(&request)))
        .concat();
    for (key, bytes) in [
        (
            "2024/03/01/logs_22_05_00.json_4821",
            logs(0..2).into_bytes(),
        ),
        ("logs_UUID.gz", gzip(logs(0..2))),
        (
            "out-2024-03-04T07-05-00.000-size.json",
            format!("{}\n{}\n", logs(0..1), logs(1..2)).into_bytes(),
        ),
        (
            "bindplane/year=2024/month=03/day=01/hour=13/x-logs_123456789.json.gz",
            gzip(logs(0..2)),
        ),
        ("2024/03/01/13/all-1-2024-03-01-13-05-00-UUID", framed),
        ("dump.pb", protobuf(&logs(0..2))),
    ] {
        assert_logs(
            key,
            bytes,
            &[
                json!({"body": "record 0", "attributes": {"seq": 0}}),
                json!({"body": "record 1"}),
            ],
        );
    }
}

#[test]
fn a_trace_from_tempo_or_jaeger_is_read() {
    let span = json!({"traceId": "S/kvNXezTaajzpKdDg5HNg==", "spanId": "APBnqgupArc=", "name": "pay", "startTimeUnixNano": "1709298000000000000"});
    let resources = json!([{"scopeSpans": [{"spans": [span]}]}]);
    for (key, bytes) in [
        (
            "tempo.json",
            json!({"batches": resources}).to_string().into_bytes(),
        ),
        (
            "tempo2.json",
            format!(
                "{:#}",
                json!({"trace": {"resourceSpans": resources}, "metrics": {}})
            )
            .into_bytes(),
        ),
        (
            "jaeger.json",
            json!({"result": {"resourceSpans": resources}})
                .to_string()
                .into_bytes(),
        ),
        (
            "trace.pb",
            protobuf(&json!({"resourceSpans": resources}).to_string()),
        ),
    ] {
        let found = replay(key, bytes)
            .column::<String>("SELECT TraceId || ' ' || SpanName FROM otel_traces");
        assert_eq!(found, [format!("{TRACE} pay")], "{key}");
    }
}

#[test]
fn shippers_fields_go_to_their_places_and_the_rest_stay() {
    let vector = json!([{
        "timestamp": "2024-03-01T13:00:00.1Z", "message": "hi", "host": "web1", "severity_text": "Warn", "severity_number": 14,
        "trace_id": TRACE, "span_id": "00f067aa0ba902b7", "resources": {"service.name": "pay"}, "attributes": {"n": 1}, "source_type": "otlp",
    }]);
    assert_logs(
        "date=2024-03-011709298300-UUID.log.gz",
        gzip(vector.to_string()),
        &[json!({
            "time": "13:00:00.1", "body": "hi", "severity": "Warn:14", "ids": format!("{TRACE}/00f067aa0ba902b7"),
            "resource": {"service.name": "pay", "host.name": "web1"}, "attributes": {"n": 1, "source_type": "otlp"},
        })],
    );
    let fluent_bit =
        "{\"date\":1709298001.123456,\"log\":\"hi\",\"kubernetes\":{\"pod_name\":\"p\"}}\n";
    assert_logs(
        "fluent-bit-logs/kube.pay/2024/03/01/12/55/07-objectAbCd1234",
        fluent_bit,
        &[json!({
            "time": "13:00:01.123456", "body": "hi", "attributes": {"fluent.tag": "kube.pay", "kubernetes": {"pod_name": "p"}},
        })],
    );
    assert_logs(
        "logs/20240302_0.gz",
        gzip(
            "2024-03-02T02:00:02+13:00\tapp.web\t{\"message\":\"hi\",\"level\":\"error\",\"status\":502}\n",
        ),
        &[json!({
            "time": "13:00:02", "body": "hi", "severity": "error:17", "attributes": {"fluent.tag": "app.web", "status": 502},
        })],
    );
    assert_logs(
        "ls.s3.UUID.2024-03-01T05.00.part0.txt",
        "2024-03-01T13:00:03.123Z web1 hi\nthere\n2024-03-01T13:00:04.000Z %{host} bye\n",
        &[
            json!({"time": "13:00:03.123", "body": "hi\nthere", "resource": {"host.name": "web1"}}),
            json!({"body": "bye", "resource": {"host.name": null}}),
        ],
    );
    let ecs = json!({"@timestamp": "2024-03-01T13:00:04Z", "message": "hi", "log": {"level": "info", "logger": "a"}, "host": {"name": "web1"}});
    assert_logs(
        "ls.s3.UUID.2024-03-01T13.00.part0.txt.gz",
        gzip(format!("{ecs}{ecs}")),
        &vec![
            json!({
                "body": "hi", "severity": "info:9", "resource": {"host.name": "web1"}, "attributes": {"log": {"logger": "a", "level": null}, "host": null},
            });
            2
        ],
    );
    let datadog = json!({
        "_id": "AQ1", "date": "2024-03-01T13:00:05.000Z", "status": "warn", "message": "hi", "service": "pay", "host": "web1",
        "tags": ["env:prod"], "attributes": {"dd": {"trace_id": "255", "span_id": "16"}, "order": 9_007_199_254_740_993_i64},
    });
    assert_logs(
        "dt=20240301/hour=13/archive_130501.1234.abc.json.zst",
        zstd::encode_all(format!("{datadog}\n").as_bytes(), 1).unwrap(),
        &[json!({
            "body": "hi", "severity": "warn:13", "ids": format!("{:032x}/{:016x}", 255, 16), "resource": {"service.name": "pay"},
            "attributes": {"_id": "AQ1", "tags": ["env:prod"], "order": 9_007_199_254_740_993_i64},
        })],
    );
    assert_logs(
        "2024/03/01/CriblOut-Ab1.0.json.gz",
        gzip(
            "{\"_time\":1709298006.5,\"_raw\":\"hi\",\"host\":\"web1\",\"cribl_pipe\":\"main\"}\n",
        ),
        &[json!({
            "time": "13:00:06.5", "body": "hi", "resource": {"host.name": "web1"}, "attributes": {"cribl_pipe": "main"},
        })],
    );
    assert_logs(
        "export/UUID/web/1/000000.gz",
        gzip("2024-03-01T12:00:00.000Z early\n2024-03-01T13:00:07.000Z ERROR hi\n\tat there\n"),
        &[json!({
            "time": "13:00:07", "body": "ERROR hi\n\tat there", "severity": "ERROR:17", "resource": {"aws.log.stream.names": ["web/1"]},
        })],
    );
}

#[test]
fn the_logs_of_aws_have_the_names_of_the_go_extensions() {
    let key = |service: &str| {
        format!(
            "AWSLogs/1/{service}/eu-west-1/2024/03/01/1_{service}_eu-west-1_x_20240301T1305Z_a.log.gz"
        )
    };
    assert_logs(
        &key("elasticloadbalancing"),
        gzip(sample("alb.log")),
        &[
            json!({"time": "13:00:01.123456", "resource": {"cloud.resource_id": "app/shop/50dc6c495c0c9188"}, "attributes": {
                "client.port": 2817, "aws.elb.status.code": 200, "url.full": "https://shop.example.com:443/cart?id=7",
                "user_agent.original": "curl/8.4.0 (say \"hi\")", "aws.elb.actions_executed": ["waf", "forward"], "aws.elb.matched_rule_priority": 1,
            }}),
            json!({"attributes": {"client.address": "2001:db8::1", "aws.elb.backend.status.code": null}}),
            json!({"attributes": {"aws.elb.status.code": 400}}),
        ],
    );
    assert_logs(
        &key("elasticloadbalancing"),
        sample("nlb.log"),
        &[json!({"time": "13:00:04", "attributes": {"url.domain": "edge.example.com"}})],
    );
    assert_logs(
        &key("elasticloadbalancing"),
        sample("clb.log"),
        &[
            json!({"attributes": {"http.request.method": "GET"}}),
            json!({"attributes": {"http.request.size": 82}}),
        ],
    );
    assert_logs(
        &key("CloudTrail"),
        gzip(sample("cloudtrail.json")),
        &[
            json!({"time": "13:00:11", "resource": {"cloud.region": "eu-west-1"}, "attributes": {
                "rpc.method": "StopInstances", "aws.request.parameters": {"count": 2}, "vpcEndpointId": "vpce-1", "userIdentity": null,
            }}),
            json!({"attributes": {"aws.principal.type": "AWSService"}}),
        ],
    );
    assert_logs(
        &key("vpcflowlogs"),
        gzip(sample("vpcflow.log")),
        &[
            json!({"time": "13:00:10", "attributes": {"source.address": "10.0.0.7", "network.protocol.name": "tcp", "aws.vpc.flow.bytes": 4249}}),
            json!({"attributes": {"source.address": "203.0.113.5", "network.local.address": "10.0.0.2"}}),
            json!({"attributes": {"destination.address": "203.0.113.6"}}),
            json!({"attributes": {"aws.vpc.flow.status": "NODATA"}}),
        ],
    );
    assert_logs(
        &key("waflogs"),
        gzip(sample("waf.jsonl")),
        &[
            json!({"time": "13:00:09.123", "attributes": {"aws.waf.action": "BLOCK", "http.request.header.Host": "shop.example.com", "labels": [{"name": "bot"}]}}),
            json!({"resource": {"cloud.account.id": "123456789012"}}),
        ],
    );
    assert_logs(
        "access/2024-03-01-16-05-00-0123456789ABCDEF",
        sample("s3access.log"),
        &[
            json!({"time": "13:00:07", "resource": {"aws.s3.bucket": "receipts"}, "attributes": {"url.path": "/receipts/2024/a b.pdf", "error.type": "NoSuchKey"}}),
            json!({"attributes": {"rpc.method": "S3.EXPIRE.OBJECT"}}),
        ],
    );
}

#[test]
fn firehose_delivers_subscriptions_and_metric_streams() {
    let key = "2024/03/01/13/all-1-2024-03-01-13-05-00-UUID";
    let messages = String::from_utf8(sample("cloudwatch.json"))
        .unwrap()
        .replace("}{", "}\n{");
    assert_logs(
        key,
        gzip(Vec::from_iter(messages.lines().flat_map(gzip))),
        &[
            json!({"time": "13:00:13.25", "body": "card declined\n", "resource": {"aws.log.group.names": ["/aws/lambda/pay"], "cloud.account.id": "123456789012"}}),
            json!({"body": "retrying", "resource": {"cloud.account.id": "210987654321"}}),
        ],
    );
    let job = replay(key, sample("metricstreams.jsonl"));
    let summaries = job.column::<String>("SELECT ServiceName || ' ' || MetricName || ' ' || Count || ' ' || \"ValueAtQuantiles.Quantile\" FROM otel_metrics_summary ORDER BY 1");
    assert_eq!(
        summaries,
        [
            "EC2 CPUUtilization 5 [0,0.99,0.999,1]",
            "Shop/Orders Placed 7 [0,1]"
        ]
    );
    assert_eq!(
        job.column::<String>("SELECT MetricName FROM otel_metrics_gauge"),
        ["CPUUtilization.TM(10%:90%)"]
    );
}

#[test]
fn google_and_azure_logs_keep_what_has_no_place() {
    assert_logs(
        "stderr/2024/03/01/13:00:00_13:59:59_S0.json",
        sample("gcp.jsonl"),
        &[
            json!({"time": "13:00:15.123456789", "body": "card declined", "severity": "ERROR:17", "ids": format!("{TRACE}/00f067aa0ba902b7"),
            "resource": {"gcp.project": "shop-prod", "gcp.label.service_name": "pay"}, "attributes": {"gcp.label.instance_id": "00bf4b", "code.line.number": 42}}),
            json!({"body": "{\"message\":\"order placed\",\"order\":9007199254740993}", "severity": "NOTICE:10"}),
        ],
    );
    assert_logs(
        "resourceId=/SUBSCRIPTIONS/0000/y=2024/m=03/d=03/h=07/m=00/PT1H.json",
        sample("azure.jsonl"),
        &[
            json!({"time": "13:00:18.1234567", "body": "secret read", "severity": "Warning:13", "resource": {"cloud.region": "westeurope"},
            "attributes": {"azure.category": "AuditEvent", "httpStatusCode": 200}}),
            json!({"time": "13:00:19", "attributes": {"attempt": 2, "azure.operation.duration": 3}}),
        ],
    );
}

#[test]
fn any_lines_are_read_by_the_usual_names() {
    assert_logs(
        "app.jsonl",
        "{\"ts\":1709298000123,\"msg\":\"hi\",\"level\":\"DEBUG\",\"time\":0.25}\n",
        &[json!({"time": "13:00:00.123", "body": "hi", "severity": "DEBUG:5"})],
    );
    let access = "192.0.2.1 - - [01/Mar/2024:14:00:09 +0100] \"GET / HTTP/1.1\" 200 5";
    assert_logs(
        "nginx/access.log.1",
        format!("{access}\r\n"),
        &[json!({"time": "13:00:09", "body": access})],
    );
    assert_logs(
        "syslog-20240303",
        "Mar  1 13:00:10 web1 sshd[7]: hi\n",
        &[json!({"time": "13:00:10"})],
    );
}
