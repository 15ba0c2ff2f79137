//! The `service` section, and how it fits the declared components.

use freshet_model::Signal;
use tracing::Level;

use crate::*;

#[test]
fn a_pipeline_keeps_its_order_and_names_each_exporter_once() {
    let config = load(
        "processors: {z: , a/1: }
service::pipelines::traces/eu: {receivers: [archive], processors: [z, a/1], exporters: [debug, debug]}",
    )
    .unwrap();
    let pipeline = &config.service.pipelines[&"traces/eu".parse().unwrap()];
    assert_eq!(pipeline.signal, Signal::Traces);
    assert_eq!(
        pipeline.processors,
        ["z".parse().unwrap(), "a/1".parse().unwrap()]
    );
    assert_eq!(pipeline.exporters, ["debug".parse().unwrap()]);
}

#[test]
fn unsound_wiring_is_refused() {
    for (yaml, expected) in [
        ("receivers:", "receivers: at least one receiver"),
        ("exporters:", "exporters: at least one exporter"),
        ("service:", "service::pipelines: at least one pipeline"),
        (
            "recievers: {}",
            "recievers: unknown key; did you mean `receivers`?",
        ),
        (
            "receivers: [archive]",
            "receivers: expected a map, found a list",
        ),
        (
            "receivers: {region: eu}",
            "receivers::region: expected a map of settings, found text",
        ),
        ("receivers: {a/: }", "receivers::a/: the name after `/`"),
        ("receivers: {a/b: , a / b: }", "declared twice"),
        ("service::pipeline: {}", "did you mean `pipelines`?"),
        ("service::pipelines::log: {}", "did you mean `logs`?"),
        (
            "service::pipelines::logs::exporter: [debug]",
            "did you mean `exporters`?",
        ),
        (
            "service::pipelines::logs::receivers: []",
            "logs: must have at least one receiver",
        ),
        (
            "service::pipelines::logs::exporters:",
            "logs: must have at least one exporter",
        ),
        (
            "service::pipelines::logs::receivers: [x]",
            "logs: references receiver \"x\" which is not configured",
        ),
        (
            "service::pipelines::logs::exporters: [debgu]",
            "not configured; did you mean `debug`?",
        ),
        (
            "service::pipelines::logs::processors: [x]",
            "references processor \"x\" which is not configured",
        ),
        (
            "service::pipelines::logs::processors: [x, x]",
            "multiple times",
        ),
        (
            "service::extensions: [x]",
            "references extension \"x\" which is not configured",
        ),
        (
            "service::telemetry::logs::level: loud",
            "service::telemetry::logs::level: expected one of",
        ),
        (
            "service::telemetry::logs::levl: info",
            "logs::levl: unknown key; did you mean `level`?",
        ),
        ("connectors: {debug: }", "connectors::debug: ambiguous ID"),
    ] {
        assert_fails(load(yaml), expected);
    }
}

#[test]
fn a_connector_is_wired_on_both_sides_and_never_in_a_loop() {
    let with = |pipelines: &str| {
        load(&format!(
            "connectors: {{c: , d: }}\nservice::pipelines: {{{pipelines}}}"
        ))
    };
    assert!(with("logs: {exporters: [c]}, logs/2: {receivers: [c], exporters: [debug]}").is_ok());
    assert_fails(
        with("logs: {exporters: [c]}"),
        "not used in any supported receiver pipeline",
    );
    assert_fails(
        with("logs: {receivers: [c]}"),
        "not used in any supported exporter pipeline",
    );
    assert_fails(
        with(
            "logs: {receivers: [archive, d], exporters: [c]}, logs/2: {receivers: [c], exporters: [d]}",
        ),
        "cycle detected: logs -> c -> logs/2 -> d -> logs",
    );
}

#[test]
fn log_settings_are_read_and_other_telemetry_gives_one_warning() {
    let defaults = load("").unwrap().service.logs;
    assert_eq!((defaults.level, defaults.json), (Level::INFO, false));
    let yaml = "service::telemetry: {logs: {level: DEBUG, encoding: json, sampling: {}}, traces: {level: none}}";
    let warnings = warnings_of(|| {
        let logs = load(yaml).unwrap().service.logs;
        assert_eq!((logs.level, logs.json), (Level::DEBUG, true));
    });
    assert_eq!(warnings.len(), 1);
    assert!(warnings[0].ends_with("telemetry.traces, telemetry.logs.sampling"));
}

#[test]
fn metrics_are_served_where_either_spelling_says() {
    let served = |yaml: &str| {
        let metrics = load(&format!("service::telemetry::metrics: {yaml}"))
            .unwrap()
            .service
            .metrics;
        metrics.map(|endpoint| (endpoint.address, endpoint.is_default, endpoint.total_suffix))
    };
    assert_eq!(
        served("{level: detailed}"),
        Some(("localhost:8888".into(), true, false))
    );
    assert_eq!(served("{address: ':9'}"), Some((":9".into(), false, false)));
    let reader = "{readers: [{pull: {exporter: {prometheus: {host: '::1', port: 9}}}}]}";
    assert_eq!(served(reader), Some(("[::1]:9".into(), false, false)));
    let suffixed = reader.replace("port: 9", "port: 9, without_type_suffix: false");
    assert_eq!(served(&suffixed), Some(("[::1]:9".into(), false, true)));
    assert_eq!(served("{level: none}"), None);
}

#[test]
fn a_processor_from_the_command_line_must_be_in_a_pipeline() {
    let with = |sets: &[&str]| {
        let sources = [
            format!("yaml:{MINIMAL}"),
            "yaml:processors::batch/spare: {}".to_owned(),
        ];
        Config::load(
            &sources,
            &Vec::from_iter(sets.iter().map(ToString::to_string)),
        )
    };
    for set in [
        "processors.filter.error_mode=silent",
        "processors={filter: {}}",
        "processors::filter={}",
    ] {
        assert_fails(
            with(&[set]),
            "--set processors.filter: it is in no pipeline",
        );
        with(&[set, "service.pipelines.logs.processors=[filter]"]).unwrap();
    }
}
