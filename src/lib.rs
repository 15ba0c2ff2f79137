//! Freshet as a library: a collector inside your own program.
//!
//! It runs on the host's tokio runtime, and installs no globals, signal handlers or allocator, so
//! several can live in one process. It logs through `tracing`. Start at [`Builder`].
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), freshet::Error> {
//! use freshet::{Builder, Data, Outcome, Signal};
//!
//! let collector = Builder::new()
//!     .yaml("exporters: {debug: {verbosity: normal}}")
//!     .input("app")
//!     .pipeline("logs", ["app"], [], ["debug"])
//!     .start()
//!     .await?;
//! let receipt = collector.push("app", Data::empty(Signal::Logs)).await?;
//! assert_eq!(receipt.wait().await.outcome, Outcome::Delivered);
//! assert!(collector.shutdown().await?.is_complete());
//! # Ok(())
//! # }
//! ```

mod builder;
mod components;
mod running;

pub use freshet_model::{
    Batch, Cell, Data, Outcome, Payload, PendingSettlement, Rows, Settlement, Shape, Signal,
    TableName, otlp,
};
pub use freshet_runtime::{Sample, Section, Summary, contract};

pub use crate::builder::Builder;
pub use crate::running::Running;

/// What a receiver, a processor or an exporter of your own is made of.
pub mod component {
    pub use async_trait::async_trait;
    pub use freshet_config::{ComponentId, ConfigError, InvalidValue, Settings};
    pub use freshet_model::{
        Budget, Client, Content, Encoded, Form, Origin, Receipt, Reservation, view,
    };
    pub use freshet_runtime::{
        AnyExporter, Attempt, Backoff, Body, Capabilities, Comparer, Comparison, Connector,
        ConnectorFactory, Context, Counters, Counts, Destination, Event, ExportError, Exporter,
        ExporterDefaults, ExporterFactory, Factory, Findings, Flush, IntakeSettings, Outlet, Piece,
        Pieces, Place, Processor, ProcessorContext, ProcessorFactory, ProcessorState, ReadBack,
        Receiver, ReceiverFactory, Registry, Replay, Schedule, Scraper, Scraping, Sink, StartError,
        StateError, Stored, Terms, Transform, TransformError, Usage,
    };

    pub use crate::components::registry as built_in;
}

/// What a user-defined function for Kapacitor is made of. Start at [`udf::Udf`].
#[cfg(feature = "kapacitor")]
pub mod udf {
    pub use arrow_array::RecordBatch;
    pub use freshet_kapacitor::{
        FromArgument, Options, Property, Server, Udf, ValueType, built_in,
    };
    pub use freshet_window::{Flush, Group, HandlerError, RecordBatchHandler, columns};
    pub use tokio_util::sync::CancellationToken;

    /// The version of Apache Arrow that handlers use.
    pub mod arrow {
        pub use {arrow_array as array, arrow_schema as schema};
    }

    /// Reading and building record batches a point at a time.
    pub mod points {
        pub use freshet_window::points::{BatchBuilder, Head, PackedPoint, Row, Rows, Value};
    }

    /// Handlers to use as they are, or in a [`handlers::Pipeline`].
    pub mod handlers {
        pub use freshet_window::aggregate::{
            Aggregate, Aggregation, Function, TimeRule, WindowedAggregate, Windowing,
        };
        pub use freshet_window::groups::Limits;
        pub use freshet_window::threshold::{Levels, Threshold};
        pub use freshet_window::{
            Defaults, Derivative, DerivativeCase, Filter, GroupBy, GroupDispatch, Join, Length,
            Log, Map, Pipeline, Sort, Window,
        };
    }
}

/// Why a collector could not be built, started or used. The message names the place and the cause.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// The guide's code is compiled and run with the tests.
#[cfg(doctest)]
#[doc = include_str!("../docs/adding-a-component.md")]
struct Guide;
