//! The `prometheus` receiver.

use std::net::{SocketAddr, UdpSocket};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::fixtures::gzip;
use crate::support::http::{Response, serve};
use crate::support::job::Job;
use crate::support::metrics::points_of;
use crate::support::prometheus::{Prometheus, node_exporter};
use crate::support::{eventually, tls};

fn scraping(jobs: Value) -> Job {
    let global = json!({"scrape_interval": "300ms"});
    super::polling(
        "prometheus",
        json!({"config": {"global": global, "scrape_configs": jobs}}),
    )
}

fn job_of(name: &str, target: SocketAddr, mut settings: Value) -> Value {
    settings["job_name"] = name.into();
    settings["static_configs"] = json!([{"targets": [target]}]);
    settings
}

fn showing(text: &'static str) -> SocketAddr {
    serve(move |_| Some(Response::new(200, text)))
}

#[track_caller]
fn wait_for(job: &Job, name: &str, fits: impl Fn(&Value) -> bool) -> Value {
    let find = || points_of(job, "out.json", name).into_iter().find(&fits);
    assert!(eventually(|| find().is_some()), "no such point of {name}");
    find().unwrap()
}

#[test]
fn a_real_node_exporter_reaches_a_real_prometheus_under_the_same_names() {
    let (_server, node) = node_exporter();
    let direct = json!({"job_name": "direct", "scrape_interval": "1s", "static_configs": [{"targets": [node]}]});
    let prometheus = Prometheus::start(json!({"scrape_configs": [direct]}), false);
    let mut job = scraping(json!([job_of(
        "ours",
        node,
        json!({"scrape_interval": "2s"})
    )]));
    job.config(json!({
        "exporters": {"prometheusremotewrite": {"endpoint": prometheus.write_url(), "disable_scope_info": true, "target_info": {"enabled": false}}},
        "service": {"pipelines": {"metrics": {"exporters": ["prometheusremotewrite"]}}},
    }));
    let running = job.start();
    assert!(eventually(|| prometheus.values("up", None) == [1.0, 1.0]));
    running.stop().exits(0).never_says("rejected");
    let series_of = |job: &str| {
        let series = prometheus.ask("series", &[("match[]", &format!("{{job=\"{job}\"}}"))]);
        let mut series = Vec::from_iter(series.as_array().unwrap().iter().map(|labels| {
            labels
                .to_string()
                .replace(&format!("\"job\":\"{job}\""), "")
        }));
        series.sort();
        series
    };
    assert!(series_of("ours").len() > 50);
    assert_eq!(series_of("ours"), series_of("direct"));
    assert_eq!(
        prometheus.values(
            "count(count_values('size', node_memory_MemTotal_bytes))",
            None
        ),
        [1.0]
    );
}

#[test]
fn credentials_and_tls_are_used_and_stay_out_of_the_log_and_of_redirects() {
    let elsewhere = serve(|request| {
        Some(Response::new(
            200,
            format!(
                "leaked {}\n",
                request.headers.contains_key("authorization") as u8
            ),
        ))
    });
    let target = serve(move |request| {
        Some(
            match request.headers.get("authorization").map(String::as_str) {
                Some("Basic bWU6aHVudGVyMg==") => Response {
                    headers: vec![("content-encoding", "gzip".into())],
                    ..Response::new(200, gzip("basic 1\n"))
                },
                Some("Bearer hunter3") => Response {
                    headers: vec![("location", format!("http://{elsewhere}/"))],
                    ..Response::new(302, "")
                },
                said => Response::new(401, format!("no {said:?} {}", request.head)),
            },
        )
    });
    let (secure, certificate) = tls::before(target);
    let job = scraping(json!([
        job_of(
            "basic",
            secure,
            json!({"scheme": "https", "tls_config": {"ca_file": "ca.pem"}, "basic_auth": {"username": "me", "password": "hunter2"}})
        ),
        job_of("unknown issuer", secure, json!({"scheme": "https"})),
        job_of(
            "token",
            target,
            json!({"authorization": {"credentials_file": "token"}, "params": {"key": ["hunter4"]}})
        ),
    ]));
    job.write("ca.pem", certificate);
    job.write("token", "hunter1\n");
    let mut running = job.start();
    wait_for(&job, "basic", |_| true);
    running.wait_until("both fail", |output| {
        output.contains("HTTP 401") && output.contains("certificate")
    });
    job.write("token", "hunter3\n");
    assert_eq!(wait_for(&job, "leaked", |_| true)["asDouble"], 0);
    running.stop().exits(0).never_says("hunter");
}

#[test]
fn a_scrape_that_is_over_a_limit_or_malformed_gives_only_up_and_says_why() {
    let target = showing("a{b=\"cccc\"} 1\nd 2\n");
    let bomb = serve(|_| {
        Some(Response {
            headers: vec![("content-encoding", "gzip".into())],
            ..Response::new(200, gzip("\n".repeat(1 << 20)))
        })
    });
    let job = scraping(json!([
        job_of("1", target, json!({"sample_limit": 1})),
        job_of("2", target, json!({"label_limit": 3})),
        job_of("3", target, json!({"body_size_limit": "8B"})),
        job_of("4", bomb, json!({"body_size_limit": "100KB"})),
        job_of("5", showing("a 1\n<html>\n"), json!({})),
    ]));
    let mut running = job.start();
    for (name, why) in [
        ("1", "sample_limit"),
        ("2", "label_limit"),
        ("3", "body_size_limit"),
        ("4", "body_size_limit"),
    ] {
        running.wait_until(why, |output| {
            output.contains(&format!("of the job {name}: it is over its {why}"))
        });
        assert_eq!(
            wait_for(&job, "up", |point| point["resource"]["service.name"]
                == name)["asDouble"],
            0
        );
    }
    running.wait_until("it is malformed", |output| {
        output.contains("line 2: expected a name")
    });
    running.stop().exits(0);
    assert!(points_of(&job, "out.json", "a").is_empty());
}

#[test]
fn targets_come_and_go_with_their_file_and_their_series_are_ended() {
    let target = showing("a 1\n");
    let job = scraping(
        json!([{"job_name": "j", "file_sd_configs": [{"files": ["targets/*"], "refresh_interval": "50ms"}]}]),
    );
    let mut running = job.start();
    job.write(
        "targets/one.yaml",
        format!("\u{feff}- targets: ['{target}']\r\n  labels: {{team: shop}}\r\n"),
    );
    assert_eq!(wait_for(&job, "a", |_| true)["attributes"]["team"], "shop");

    job.write("targets/one.yaml", "- targets: [");
    running.wait_until("it complains", |output| {
        output.contains("failures to find targets")
    });
    let scrapes = points_of(&job, "out.json", "a").len();
    assert!(eventually(
        || points_of(&job, "out.json", "a").len() > scrapes + 1
    ));
    assert!(
        points_of(&job, "out.json", "a")
            .iter()
            .all(|point| point.get("flags").is_none())
    );

    std::fs::remove_file(job.path("targets/one.yaml")).unwrap();
    for name in ["a", "up"] {
        wait_for(&job, name, |point| point["flags"] == 1);
    }
    running.stop().exits(0);
}

/// Answers every question with one record: SRV for `localhost` at `port`, or else A for 127.0.0.1.
fn name_server(port: Arc<Mutex<u16>>) -> SocketAddr {
    const SRV: u8 = 33;
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut packet = [0; 512];
        while let Ok((_, client)) = socket.recv_from(&mut packet) {
            let end = 12 + packet[12..].iter().position(|byte| *byte == 0).unwrap() + 5;
            let kind = packet[end - 3];
            let data = if kind == SRV {
                [
                    &[0, 0, 0, 0],
                    &port.lock().unwrap().to_be_bytes()[..],
                    b"\x09localhost\0",
                ]
                .concat()
            } else {
                vec![127, 0, 0, 1]
            };
            let record = [0xC0, 12, 0, kind, 0, 1, 0, 0, 0, 1, 0, data.len() as u8];
            let answer = [
                &packet[..2],
                &[0x81, 0x80, 0, 1, 0, 1, 0, 0, 0, 0],
                &packet[12..end],
                &record,
                &data,
            ]
            .concat();
            socket.send_to(&answer, client).unwrap();
        }
    });
    address
}

#[test]
fn targets_are_found_in_dns_and_follow_it() {
    let port = Arc::new(Mutex::new(showing("first 1\n").port()));
    let servers = json!([name_server(port.clone())]);
    let keeps_name = json!([{"source_labels": ["__meta_dns_name"], "target_label": "name"}]);
    let job = scraping(
        json!([{"job_name": "j", "relabel_configs": keeps_name, "dns_sd_configs": [
            {"names": ["_web._tcp.shop.example."], "name_servers": servers, "refresh_interval": "100ms"},
            {"names": ["shop.example."], "name_servers": servers, "type": "A", "port": showing("plain 1\n").port()},
        ]}]),
    );
    let running = job.start();
    assert_eq!(
        wait_for(&job, "plain", |_| true)["attributes"]["name"],
        "shop.example."
    );
    wait_for(&job, "first", |_| true);
    *port.lock().unwrap() = showing("second 1\n").port();
    wait_for(&job, "second", |_| true);
    wait_for(&job, "first", |point| point["flags"] == 1);
    running.stop().exits(0);
}
