//! Freshet's runtime: the traits that components implement, and the graph that runs them.

mod exporter;
mod factory;
mod processor;
mod receiver;
mod storage;

pub use exporter::{
    ExportError, Exporter, ExporterDefaults, Progress, Rejection, Replay, Report, Request, Usage,
};
pub use factory::{ExporterFactory, ExtensionFactory, Factory, ProcessorFactory, ReceiverFactory, Registry};
pub use processor::{Flush, Processor, ProcessorState};
pub use receiver::Receiver;
pub use storage::{Change, Extension, Storage, StorageError};
