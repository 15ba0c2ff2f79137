//! The keys that rename the standard tables.

use std::collections::BTreeMap;

use freshet_model::text::METRIC_TYPES;
use freshet_runtime::Target;
use serde::Deserialize;

use crate::Table;

/// The `metrics_tables` block.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MetricsTables {
    gauge: Named,
    sum: Named,
    histogram: Named,
    exponential_histogram: Named,
    summary: Named,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Named {
    name: String,
}

impl MetricsTables {
    /// The name of every standard table, given those for `logs` and `traces`. An empty one means
    /// the default.
    pub fn with(&self, logs: &str, traces: &str) -> BTreeMap<Table, String> {
        let given = [
            (Table::Logs, logs),
            (Table::Traces, traces),
            (Table::Gauge, &self.gauge.name),
            (Table::Sum, &self.sum.name),
            (Table::Histogram, &self.histogram.name),
            (
                Table::ExponentialHistogram,
                &self.exponential_histogram.name,
            ),
            (Table::Summary, &self.summary.name),
        ];
        let name = |table: Table, given: &str| {
            if given.is_empty() {
                table.name()
            } else {
                given
            }
            .to_owned()
        };
        given
            .into_iter()
            .map(|(table, given)| (table, name(table, given)))
            .collect()
    }
}

/// `target` as one that has the standard tables, with `prefix` before their names.
pub fn with_prefixed_tables(mut target: Target, prefix: &str) -> Target {
    target.has_tables = true;
    if !prefix.is_empty() {
        target.settings["logs_table_name"] = format!("{prefix}otel_logs").into();
        target.settings["traces_table_name"] = format!("{prefix}otel_traces").into();
        for kind in METRIC_TYPES {
            target.settings["metrics_tables"][kind]["name"] =
                format!("{prefix}otel_metrics_{kind}").into();
        }
    }
    target
}
