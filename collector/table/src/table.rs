//! The standard tables, and how one is matched against what a database holds.

use freshet_model::Signal;
use freshet_runtime::ExportError;

use crate::standard::{
    EXEMPLARS, EXPLICIT_BUCKETS, EXPONENTIAL_BUCKETS, HISTOGRAM_END, LOGS, METRIC, NUMBER,
    QUANTILES, SUM, TOTALS, TRACES,
};
use crate::{Column, Kind};

/// One of the tables of the OpenTelemetry Collector's ClickHouse exporter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Table {
    /// Log records.
    Logs,
    /// Spans.
    Traces,
    /// Points of gauges.
    Gauge,
    /// Points of sums.
    Sum,
    /// Points of histograms with explicit bounds.
    Histogram,
    /// Points of exponential histograms.
    ExponentialHistogram,
    /// Points of summaries.
    Summary,
}

impl Table {
    /// Every table.
    pub const ALL: [Self; 7] = [
        Self::Logs,
        Self::Traces,
        Self::Gauge,
        Self::Sum,
        Self::Histogram,
        Self::ExponentialHistogram,
        Self::Summary,
    ];

    /// The tables that hold `signals`.
    pub fn of(signals: &[Signal]) -> impl Iterator<Item = Self> {
        Self::ALL
            .into_iter()
            .filter(|table| signals.contains(&table.signal()))
    }

    /// The signal that it holds.
    pub fn signal(self) -> Signal {
        match self {
            Self::Logs => Signal::Logs,
            Self::Traces => Signal::Traces,
            _ => Signal::Metrics,
        }
    }

    /// Its default name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Logs => "otel_logs",
            Self::Traces => "otel_traces",
            Self::Gauge => "otel_metrics_gauge",
            Self::Sum => "otel_metrics_sum",
            Self::Histogram => "otel_metrics_histogram",
            Self::ExponentialHistogram => "otel_metrics_exponential_histogram",
            Self::Summary => "otel_metrics_summary",
        }
    }

    /// The column that rows are partitioned and expired by.
    pub fn time_column(self) -> &'static str {
        if self.signal() == Signal::Metrics {
            "TimeUnix"
        } else {
            "Timestamp"
        }
    }

    /// Its columns, in order.
    pub fn columns(self) -> impl Iterator<Item = &'static Column> {
        let parts: &[&[Column]] = match self {
            Self::Logs => &[LOGS],
            Self::Traces => &[TRACES],
            Self::Gauge => &[METRIC, NUMBER, EXEMPLARS],
            Self::Sum => &[METRIC, NUMBER, EXEMPLARS, SUM],
            Self::Histogram => &[METRIC, TOTALS, EXPLICIT_BUCKETS, EXEMPLARS, HISTOGRAM_END],
            Self::ExponentialHistogram => &[
                METRIC,
                TOTALS,
                EXPONENTIAL_BUCKETS,
                EXEMPLARS,
                HISTOGRAM_END,
            ],
            Self::Summary => &[METRIC, TOTALS, QUANTILES],
        };
        parts.iter().copied().flatten()
    }

    /// Pairs the standard columns with those of the existing table `name`, which `find` looks up.
    ///
    /// It warns of columns that the table is too old to have, and fails for those that every
    /// generation has.
    pub fn bind<'a, T>(
        self,
        name: &str,
        find: impl Fn(&str) -> Option<&'a T>,
    ) -> Result<Vec<(&'static Column, &'a T)>, String> {
        let mut bound = Vec::new();
        let mut absent = Vec::new();
        let mut missing = Vec::new();
        for column in self.columns() {
            match find(column.name).or_else(|| find(column.former_name?)) {
                Some(found) => bound.push((column, found)),
                None if column.kind == Kind::Keys => {}
                None if column.optional => absent.push(column.name),
                None => missing.push(column.name),
            }
        }
        if !missing.is_empty() {
            return Err(format!(
                "it lacks the standard columns {}",
                missing.join(", ")
            ));
        }
        if !absent.is_empty() {
            tracing::warn!(
                "{name} has no column for {}, which will not be stored; a record that has one \
                 counts as rejected",
                absent.join(", ")
            );
        }
        Ok(bound)
    }

    /// The error for a row of this table, when the exporter was not prepared for its signal.
    #[cold]
    pub fn unprepared(self) -> ExportError {
        ExportError::Fatal(format!("no table was prepared for {}", self.signal()))
    }

    /// A query that shows the newest rows, in SQL that every database takes. `quoted_name` names
    /// the table.
    pub fn sample_query(self, quoted_name: &str) -> String {
        let columns = match self {
            Self::Logs => "SeverityText, Body",
            Self::Traces => "SpanName, Duration",
            Self::Gauge | Self::Sum => "MetricName, Value",
            Self::Histogram | Self::ExponentialHistogram | Self::Summary => {
                "MetricName, Count, Sum"
            }
        };
        let time = self.time_column();
        format!("SELECT {time}, {columns} FROM {quoted_name} ORDER BY {time} DESC LIMIT 10")
    }
}
