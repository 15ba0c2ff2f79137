//! The collector's own metrics, in Prometheus's text format.

use std::collections::BTreeMap;
use std::time::Instant;

use freshet_config::MetricsEndpoint;
use freshet_net::Listener;
use freshet_runtime::{HistogramSample, StartError, Status};
use hyper::StatusCode;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio_util::sync::CancellationToken;

use crate::pages::{self, page};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Binds `endpoint`. The future that it returns serves `/metrics` until `stop`.
pub async fn serve_metrics(
    endpoint: &MetricsEndpoint,
    status: Status,
    stop: CancellationToken,
) -> Result<impl Future<Output = ()> + use<>, StartError> {
    let listener = Listener::bind("metrics", &endpoint.address.parse()?, None).await?;
    let MetricsEndpoint {
        total_suffix,
        unit_suffix,
        ..
    } = *endpoint;
    let started = Instant::now();
    Ok(pages::serve(listener, stop, move |path| {
        (path == "/metrics").then(|| {
            let mut families = Families {
                total_suffix,
                by_name: BTreeMap::new(),
            };
            for sample in status.samples() {
                let labels = sample
                    .labels
                    .iter()
                    .map(|(name, value)| (&name[..], &value[..]));
                families.add(&sample.name, sample.is_counter, labels, sample.value);
            }
            status
                .histograms()
                .iter()
                .for_each(|histogram| families.add_histogram(histogram, unit_suffix));
            families.add_process(started, unit_suffix);
            page(StatusCode::OK, CONTENT_TYPE, families.text())
        })
    }))
}

/// The format wants all the lines of one name together, below its type.
struct Families {
    total_suffix: bool,
    by_name: BTreeMap<String, String>,
}

impl Families {
    fn add<'a>(
        &mut self,
        name: &str,
        is_counter: bool,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
        value: impl std::fmt::Display,
    ) {
        let name = format!(
            "{name}{}",
            if is_counter && self.total_suffix {
                "_total"
            } else {
                ""
            }
        );
        let kind = if is_counter { "counter" } else { "gauge" };
        self.add_line((&name, kind), "", labels, value);
    }

    /// `family` is a name and its type.
    fn add_line<'a>(
        &mut self,
        (name, kind): (&str, &str),
        suffix: &str,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
        value: impl std::fmt::Display,
    ) {
        let labels = Vec::from_iter(labels.into_iter().map(label)).join(",");
        let labels = if labels.is_empty() {
            labels
        } else {
            format!("{{{labels}}}")
        };
        let lines = self
            .by_name
            .entry(name.to_owned())
            .or_insert_with(|| format!("# TYPE {name} {kind}\n"));
        lines.push_str(&format!("{name}{suffix}{labels} {value}\n"));
    }

    fn add_histogram(
        &mut self,
        HistogramSample {
            name,
            labels,
            distribution,
            ..
        }: &HistogramSample,
        has_units: bool,
    ) {
        let family = (
            name.strip_suffix("_seconds")
                .filter(|_| !has_units)
                .unwrap_or(name),
            "histogram",
        );
        let labels = || labels.iter().map(|(name, value)| (*name, value.as_str()));
        let buckets = distribution
            .buckets
            .iter()
            .map(|(bound, count)| (bound.to_string(), *count));
        for (bound, count) in buckets.chain([("+Inf".to_owned(), distribution.count)]) {
            let mut labels: Vec<(&str, &str)> = labels().collect();
            labels.push(("le", &bound));
            self.add_line(family, "_bucket", labels, count);
        }
        self.add_line(family, "_sum", labels(), distribution.sum);
        self.add_line(family, "_count", labels(), distribution.count);
    }

    fn add_process(&mut self, started: Instant, has_units: bool) {
        let named = |name: &str, unit| {
            if has_units {
                format!("{name}_{unit}")
            } else {
                name.to_owned()
            }
        };
        self.add(
            &named("otelcol_process_uptime", "seconds"),
            true,
            [],
            started.elapsed().as_secs_f64(),
        );
        let (Ok(mut system), pid) = (System::new(), Pid::from_u32(std::process::id())) else {
            return;
        };
        let wanted = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_cpu()
            .with_memory();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
        if let Some(process) = system.process(pid) {
            self.add(
                "otelcol_process_cpu_seconds",
                true,
                [],
                process.accumulated_cpu_time() as f64 / 1e3,
            );
            self.add(
                &named("otelcol_process_memory_rss", "bytes"),
                false,
                [],
                process.memory(),
            );
        }
    }

    fn text(self) -> String {
        self.by_name.into_values().collect()
    }
}

fn label((name, value): (&str, &str)) -> String {
    let value = value
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n");
    format!("{}=\"{value}\"", name.replace('.', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_grouped_by_name_and_labels_stay_text() {
        let mut families = Families {
            total_suffix: true,
            by_name: BTreeMap::new(),
        };
        families.add(
            "sent",
            true,
            [("otel.signal", "logs"), ("id", "a\"b\\\n")],
            1,
        );
        families.add("size", false, [], 2.5);
        families.add("sent", true, [("id", "c")], 3);
        let expected = r#"# TYPE sent_total counter
sent_total{otel_signal="logs",id="a\"b\\\n"} 1
sent_total{id="c"} 3
# TYPE size gauge
size 2.5
"#;
        assert_eq!(families.text(), expected);
    }
}
