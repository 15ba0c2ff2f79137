//! What a UDF is: a name, edges, properties, and a way to make a handler.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_window::{HandlerError, RecordBatchHandler};

use crate::messages::{Call, Info, OptionInfo};
use crate::options::{Options, ValueType};

/// How often a handler that has no timer of its own learns that time has passed.
const DEFAULT_TICK: Duration = Duration::from_secs(1);
const SHORTEST_TICK: Duration = Duration::from_millis(1);

type Started = (Box<dyn RecordBatchHandler>, Duration);
type Start = dyn Fn(&Options) -> Result<Started, HandlerError> + Send + Sync;

/// A function that TICKscripts can call. Each node that uses it gets a handler of its own.
#[derive(Clone)]
pub struct Udf {
    name: &'static str,
    pub(crate) base: Base,
    pub(crate) provides_batches: bool,
    options: BTreeMap<String, Vec<ValueType>>,
    start: Arc<Start>,
}

/// When points are handed to the handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Base {
    Stream,
    Batch,
    Timer,
}

impl Udf {
    /// Takes a stream, and hands over the points as they arrive.
    pub fn stream<H: RecordBatchHandler + 'static>(
        name: &'static str,
        start: impl Fn(&Options) -> Result<H, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Base::Stream, move |options| {
            Ok((start(options)?, DEFAULT_TICK))
        })
    }

    /// Takes batches, and hands over each whole, as one record batch. An empty one is not handed
    /// over.
    pub fn batch<H: RecordBatchHandler + 'static>(
        name: &'static str,
        start: impl Fn(&Options) -> Result<H, HandlerError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Base::Batch, move |options| {
            Ok((start(options)?, DEFAULT_TICK))
        })
    }

    /// Takes a stream, and hands over the points at the interval that `start` returns, or sooner
    /// once many are held.
    pub fn timer<H: RecordBatchHandler + 'static>(
        name: &'static str,
        start: impl Fn(&Options) -> Result<(H, Duration), HandlerError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Base::Timer, start)
    }

    fn new<H: RecordBatchHandler + 'static>(
        name: &'static str,
        base: Base,
        start: impl Fn(&Options) -> Result<(H, Duration), HandlerError> + Send + Sync + 'static,
    ) -> Self {
        let start: Arc<Start> = Arc::new(move |options| {
            let (handler, tick) = start(options)?;
            Ok((Box::new(handler), tick.max(SHORTEST_TICK)))
        });
        Self {
            name,
            base,
            provides_batches: false,
            options: BTreeMap::new(),
            start,
        }
    }

    /// Declares a property and the types of its arguments. A flag has none.
    #[must_use]
    pub fn option(mut self, name: &str, arguments: &[ValueType]) -> Self {
        self.options.insert(name.to_owned(), arguments.to_vec());
        self
    }

    /// Gives Kapacitor batches in place of a stream: one for each group in each record batch that
    /// the handler returns.
    #[must_use]
    pub fn provides_batches(self) -> Self {
        Self {
            provides_batches: true,
            ..self
        }
    }

    /// Its name in logs. Scripts call it by the name in Kapacitor's config.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn info(&self) -> Info {
        let describe = |(name, types): (&String, &Vec<ValueType>)| {
            (
                name.clone(),
                OptionInfo {
                    value_types: types.iter().map(|kind| *kind as i32).collect(),
                },
            )
        };
        Info {
            wants: (self.base == Base::Batch).into(),
            provides: self.provides_batches.into(),
            options: self.options.iter().map(describe).collect(),
        }
    }

    pub(crate) fn start(&self, calls: Vec<Call>) -> Result<Started, HandlerError> {
        (self.start)(&Options::check(calls, &self.options)?)
    }
}
