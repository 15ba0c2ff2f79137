//! The `file` and `debug` exporters, and `nop`.

mod debug;
mod file;
mod layout;
mod nop;
mod output;
mod rotation;
mod write;

use freshet_model::Signal;
use freshet_runtime::ExporterFactory;

pub use crate::nop::{NOP_EXPORTER, NOP_RECEIVER};

/// The `file` exporter, which writes OTLP requests to one file.
pub const FILE: ExporterFactory =
    ExporterFactory::new("file", &Signal::ALL, file::build).url(file::read_url);

/// The `debug` exporter, which shows what passes and stores nothing.
pub const DEBUG: ExporterFactory = ExporterFactory::new("debug", &Signal::ALL, debug::build);
