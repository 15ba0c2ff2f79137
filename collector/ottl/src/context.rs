//! The kinds of item that a statement can run on.

use std::fmt;
use std::str::FromStr;

use freshet_config::InvalidValue;
use freshet_model::Signal;

/// What a statement runs once for. Later ones are inside earlier ones, or belong to another signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Context {
    /// A resource.
    Resource,
    /// An instrumentation scope.
    Scope,
    /// A span.
    Span,
    /// An event of a span.
    SpanEvent,
    /// A metric.
    Metric,
    /// A data point of a metric.
    DataPoint,
    /// A log record.
    Log,
}

impl Context {
    const ALL: [Self; 7] = [
        Self::Resource,
        Self::Scope,
        Self::Span,
        Self::SpanEvent,
        Self::Metric,
        Self::DataPoint,
        Self::Log,
    ];

    /// Its name in a config, which is also the prefix of its paths.
    pub fn name(self) -> &'static str {
        match self {
            Self::Resource => "resource",
            Self::Scope => "scope",
            Self::Span => "span",
            Self::SpanEvent => "spanevent",
            Self::Metric => "metric",
            Self::DataPoint => "datapoint",
            Self::Log => "log",
        }
    }

    /// Whether data of `signal` has such items.
    pub fn occurs_in(self, signal: Signal) -> bool {
        match self {
            Self::Resource | Self::Scope => true,
            Self::Span | Self::SpanEvent => signal == Signal::Traces,
            Self::Metric | Self::DataPoint => signal == Signal::Metrics,
            Self::Log => signal == Signal::Logs,
        }
    }

    /// Whether its items are, or lie inside, those of `other`.
    pub(crate) fn sees(self, other: Self) -> bool {
        let parent = match self {
            Self::Resource => return other == Self::Resource,
            Self::Scope => Self::Resource,
            Self::Span | Self::Metric | Self::Log => Self::Scope,
            Self::SpanEvent => Self::Span,
            Self::DataPoint => Self::Metric,
        };
        self == other || parent.sees(other)
    }

    /// The context that a path of these `fields` begins by naming.
    pub(crate) fn prefix_of(fields: &[&str]) -> Option<Self> {
        if let [first, _, ..] = fields {
            Self::named(first)
        } else {
            None
        }
    }

    fn named(name: &str) -> Option<Self> {
        let name = name
            .strip_prefix("instrumentation_")
            .filter(|rest| *rest == "scope")
            .unwrap_or(name);
        Self::ALL.into_iter().find(|context| context.name() == name)
    }
}

impl fmt::Display for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Context {
    type Err = InvalidValue;

    fn from_str(name: &str) -> Result<Self, InvalidValue> {
        let known = || Self::ALL.map(Self::name).join(", ");
        Self::named(&name.to_ascii_lowercase())
            .ok_or_else(|| format!("unsupported context {name:?}; use one of {}", known()).into())
    }
}
