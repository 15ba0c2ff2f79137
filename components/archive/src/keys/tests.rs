use jiff::Timestamp;

use super::*;

const UUID: &str = "0b0e5b7c-1111-4222-8333-444455556666";

fn read(key: &str) -> Reading {
    KeyReader::new(None, true).read(&key.replace("UUID", UUID))
}

fn instant(time: &str) -> std::ops::Range<Timestamp> {
    let start: Timestamp = time.parse().unwrap();
    start..start + jiff::SignedDuration::from_secs(1)
}

#[test]
fn each_default_key_names_its_writer_and_its_time() {
    for (key, writer, start) in [
        (
            "otel/year=2024/month=03/day=01/hour=13/minute=05/logs_1.json.gz",
            "OpenTelemetry Collector",
            "13:05:00",
        ),
        (
            "2024/03/01/logs_13_05_07.json_4821",
            "Collector's azureblob exporter",
            "13:05:07",
        ),
        (
            "2024/03/01/13/logs_UUID.gz",
            "Collector's googlecloudstorage exporter",
            "13:00:00",
        ),
        (
            "out-2024-03-01T13-05-00.000-size.json",
            "Collector's file exporter",
            "13:05:00",
        ),
        (
            "date=2024-03-011709298000-UUID.log.gz",
            "Vector",
            "00:00:00",
        ),
        (
            "v/date=2024-03-01/1709298000-UUID.log.gz",
            "Vector",
            "00:00:00",
        ),
        (
            "fluent-bit-logs/app/2024/03/01/13/05/07-objectAbCd1234",
            "Fluent Bit",
            "13:05:00",
        ),
        ("logs/2024030113_0.gz", "Fluentd", "13:00:00"),
        (
            "ls.s3.UUID.2024-03-01T13.05.part0.txt",
            "Logstash",
            "13:05:00",
        ),
        (
            "dt=20240301/hour=13/archive_130501.1234.abc.json.zst",
            "Datadog",
            "13:00:00",
        ),
        ("c/2024/03/01/CriblOut-Ab1.0.json.gz", "Cribl", "00:00:00"),
        (
            "2024/03/01/13/all-1-2024-03-01-13-05-00-UUID",
            "Firehose",
            "13:05:00",
        ),
        (
            "2024/03/01/1_elasticloadbalancing_eu_app.x.1_20240301T1305Z_1.2.3.4_a.log.gz",
            "AWS load balancer",
            "13:05:00",
        ),
        (
            "2024/03/01/1_CloudTrail_eu_20240301T1305Z_a.json.gz",
            "CloudTrail",
            "13:05:00",
        ),
        (
            "year=2024/month=03/day=01/1_vpcflowlogs_eu_fl-1_20240301T1305Z_a.log.gz",
            "VPC flow logs",
            "13:05:00",
        ),
        (
            "2024/03/01/13/05/1_waflogs_eu_acl_20240301T1305Z_a.log.gz",
            "AWS WAF",
            "13:05:00",
        ),
        (
            "access2024-03-01-13-05-00-0123456789ABCDEF",
            "S3 access logs",
            "13:05:00",
        ),
        (
            "stderr/2024/03/01/13:00:00_13:59:59_S0.json",
            "Google Cloud Logging",
            "13:00:00",
        ),
        (
            "resourceId=/SUBSCRIPTIONS/1/y=2024/m=03/d=01/h=13/m=00/PT1H.json",
            "Azure diagnostics",
            "13:00:00",
        ),
    ] {
        let reading = read(key);
        assert_eq!(
            reading.writer.map(|writer| writer.name),
            Some(writer),
            "{key}"
        );
        assert_eq!(
            reading.period.start.to_string(),
            format!("2024-03-01T{start}Z"),
            "{key}"
        );
    }
}

#[test]
fn a_key_may_hold_the_times_that_its_writer_files_there() {
    for (key, held, not_held) in [
        (
            "logs/20240302_0.gz",
            "2024-03-01T11:00Z",
            "2024-03-01T09:00Z",
        ),
        (
            "y=2024/m=03/d=03/h=12/m=00/PT1H.json",
            "2024-03-01T13:00Z",
            "2024-03-01T11:00Z",
        ),
        (
            "app.log-20240308.gz",
            "2024-03-01T13:00Z",
            "2024-01-01T13:00Z",
        ),
        (
            "backup/2024-06-01/year=2024/month=03/day=01/hour=13/logs_1.json",
            "2024-03-01T13:00Z",
            "2024-06-01T13:00Z",
        ),
    ] {
        assert!(read(key).period.may_hold(&instant(held)), "{key}");
        assert!(!read(key).period.may_hold(&instant(not_held)), "{key}");
    }
}

#[test]
fn ids_and_lone_years_are_no_dates() {
    for key in [
        "2023/dump.json",
        "202403/a.log",
        "20240301-1111-4222-8333-444455556666.json",
        "UUID/web/000000.gz",
    ] {
        assert_eq!(read(key).period, Period::ALWAYS, "{key}");
    }
}
