//! Freshet's runtime: the traits that components implement, and the graph that runs them.

mod auth;
mod collector;
mod connector;
mod cpu;
mod dead_letter;
mod export;
mod exporter;
mod factory;
mod feed;
mod graph;
mod in_memory;
mod intake;
mod live_state;
mod outlet;
mod pipeline;
mod processor;
mod receiver;
mod starting;
mod state_directory;
mod status;
mod storage;
mod succession;
mod summary;
mod trial;

pub use auth::{Auth, Authenticator, Side};
pub use collector::{Collector, StartError};
pub use connector::Connector;
pub use cpu::{CpuPool, Panicked};
pub use export::Buffer;
pub use exporter::{
    ExportError, Exporter, ExporterDefaults, Progress, Reach, Rejection, Replay, Report, Request, Usage,
};
pub use factory::{
    ConnectorFactory, ExporterFactory, ExtensionFactory, Factory, ProcessorFactory, ReceiverFactory, Registry,
};
pub use feed::Feed;
pub use graph::Instances;
pub use in_memory::InMemory;
pub use intake::{Intake, IntakeSettings, JOURNAL_PREFIX, JournalEntry, Protocol, RawRequest};
pub use outlet::{Outlet, Snapshot};
pub use processor::{Flush, Processor, ProcessorContext, ProcessorState, SetAside};
pub use receiver::{Context, Receiver};
pub use status::{Meter, Sample, Status};
pub use storage::{Change, DurableQueue, Extension, QueueEntry, QueueSize, Storage, StorageError};
pub use succession::Succession;
pub use summary::{RecordCounts, Section, Summary};
pub use trial::try_processors;
