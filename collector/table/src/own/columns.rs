//! `columns`: an OTTL expression for each column.

use std::collections::BTreeMap;
use std::convert::Infallible;

use freshet_model::otlp::AnyValue;
use freshet_model::{Cell, Data, Signal};
use freshet_ottl::{Context, Formula, Item, Value};

/// A map from column name to expression, compiled for each signal.
pub struct Columns {
    names: Vec<String>,
    expressions: Vec<String>,
    /// For each signal, the columns' formulas, or why they make no sense for it.
    formulas: BTreeMap<Signal, Result<Vec<Formula>, String>>,
}

fn context(signal: Signal) -> Context {
    match signal {
        Signal::Metrics => Context::DataPoint,
        Signal::Traces => Context::Span,
        _ => Context::Log,
    }
}

impl Columns {
    /// Mistakes in the expressions are reported by [`Self::check`].
    pub fn new(columns: &BTreeMap<String, String>) -> Self {
        let compile = |signal| {
            let formulas = columns.iter().map(|(column, text)| {
                Formula::compile(text, context(signal))
                    .map_err(|why| format!("the column {column}, for {signal}: {why}"))
            });
            (signal, formulas.collect::<Result<Vec<_>, _>>())
        };
        Self {
            names: columns.keys().cloned().collect(),
            expressions: columns.values().cloned().collect(),
            formulas: Signal::OTLP.map(compile).into(),
        }
    }

    /// In the order of each row's cells.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// Whether the expressions suit the records of `signal`.
    pub fn check(&self, signal: Signal) -> Result<(), String> {
        self.formulas(signal).map(drop)
    }

    /// The places of the columns that take a point's start or a log record's observed time.
    pub(super) fn secondary_times(&self, signal: Signal) -> Vec<usize> {
        let paths: &[&str] = match signal {
            Signal::Metrics => &["datapoint.start_time", "start_time"],
            Signal::Logs => &["log.observed_time", "observed_time"],
            _ => &[],
        };
        self.places_of(paths)
    }

    /// The places of the columns that take the record's own time.
    pub(super) fn own_times(&self, signal: Signal) -> Vec<usize> {
        self.places_of(match signal {
            Signal::Metrics => &["datapoint.time", "time"],
            Signal::Traces => &["span.start_time", "start_time"],
            _ => &["log.time", "time"],
        })
    }

    /// The places of the columns that can get other values in another run.
    pub(super) fn unsteady(&self) -> Vec<usize> {
        (0..self.expressions.len())
            .filter(|index| freshet_ottl::may_vary(&self.expressions[*index]))
            .collect()
    }

    fn places_of(&self, paths: &[&str]) -> Vec<usize> {
        (0..self.expressions.len())
            .filter(|index| paths.contains(&self.expressions[*index].trim()))
            .collect()
    }

    fn formulas(&self, signal: Signal) -> Result<&[Formula], String> {
        self.formulas
            .get(&signal)
            .ok_or("rows name their own columns")?
            .as_deref()
            .map_err(Clone::clone)
    }

    /// Visits each record in order, with a function that works out its row.
    pub fn for_each(
        &self,
        data: &Data,
        mut visit: impl FnMut(&Item<'_>, &dyn Fn() -> Result<Vec<Cell>, String>),
    ) -> Result<(), String> {
        let formulas = self.formulas(data.signal())?;
        // OTTL walks data that it may change, and other exporters share this.
        let Ok(()) = freshet_ottl::for_each(&mut data.clone(), context(data.signal()), |item| {
            visit(item, &|| self.row(formulas, item));
            Ok::<_, Infallible>(())
        });
        Ok(())
    }

    fn row(&self, formulas: &[Formula], item: &Item<'_>) -> Result<Vec<Cell>, String> {
        let cells = formulas.iter().zip(&self.names).map(|(formula, column)| {
            let value = formula.evaluate(item).map_err(|error| error.to_string());
            value
                .and_then(cell)
                .map_err(|why| format!("the column {column}: {why}"))
        });
        cells.collect()
    }
}

/// A body or an attribute's value, as an expression that names it would give it.
pub fn cell_of(value: Option<&AnyValue>) -> Cell {
    // Only lists of events and the like have no cell, and no value holds one.
    cell(Value::of(value)).unwrap_or(Cell::Null)
}

fn cell(value: Value<'_>) -> Result<Cell, String> {
    let id = |bytes: &[u8]| Cell::Text(crate::render::to_string(crate::Value::id(bytes)));
    Ok(match value {
        Value::Nil => Cell::Null,
        Value::Bool(flag) => Cell::Bool(flag),
        Value::Int(number) | Value::Duration(number) => Cell::Int(number),
        Value::Float(number) => Cell::Float(number),
        Value::Str(text) => Cell::Text(text.into_owned()),
        Value::Bytes(bytes) => Cell::Bytes(bytes.into_owned()),
        Value::Time(time) => Cell::Time(time.timestamp().as_nanosecond()),
        Value::TraceId(bytes) => id(&bytes),
        Value::SpanId(bytes) => id(&bytes),
        Value::List(items) => Cell::List(items.iter().map(|item| cell_of(Some(item))).collect()),
        Value::Map(entries) => Cell::Map(
            entries
                .iter()
                .map(|entry| (entry.key.clone(), cell_of(entry.value.as_ref())))
                .collect(),
        ),
        _ => {
            return Err(
                "a list of events, links, exemplars, quantiles or points cannot be stored"
                    .to_owned(),
            );
        }
    })
}
