//! Any line of an exposition is read or refused, and a sample reads the same once it is written.

#![no_main]

// This module is private to its crate, so it is compiled into this one.
#[path = "../../../components/prometheus/src/receiver/exposition.rs"]
mod exposition;

use exposition::{Line, read_line};

const NANOS_PER_MILLI: u64 = 1_000_000;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for line in text.split('\n') {
        check(line, false);
        check(line, true);
    }
});

fn check(line: &str, is_open_metrics: bool) {
    let mut labels = Vec::new();
    let Ok(Line::Sample(sample)) = read_line(line, is_open_metrics, &mut labels) else {
        return;
    };
    assert!(!sample.name.is_empty());
    let mut parts = vec![quote(&sample.name)];
    for (name, value) in &labels {
        parts.push(format!("{}={}", quote(name), quote(value)));
    }
    let written = format!("{{{}}} {:e}", parts.join(","), sample.value);

    let mut labels_again = Vec::new();
    let Ok(Line::Sample(again)) = read_line(&written, is_open_metrics, &mut labels_again) else {
        panic!("{written} is not a sample");
    };
    assert_eq!((&again.name, &labels_again), (&sample.name, &labels));
    assert!(again.value == sample.value || (again.value.is_nan() && sample.value.is_nan()));
}

fn quote(text: &str) -> String {
    let escaped = text
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    format!("\"{escaped}\"")
}
