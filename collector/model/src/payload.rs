//! Telemetry together with the memory that is reserved for it.

use std::sync::{Arc, OnceLock};

use crate::{Budget, Content, Data, Form, Reservation, Signal};

/// Telemetry that keeps its memory reserved. Clones share both.
#[derive(Debug, Clone)]
pub struct Payload(Arc<Reserved>);

#[derive(Debug, Clone)]
pub(crate) struct Reserved {
    pub content: Content,
    pub memory: Reservation,
    /// The structs of encoded content, once somebody has asked for them.
    decoded: OnceLock<(Data, Reservation)>,
}

impl Reserved {
    /// Makes structs its only form.
    pub fn decode(&mut self) -> &mut Data {
        if let Some((data, memory)) = self.decoded.take() {
            self.content = data.into();
            self.memory = memory;
        } else if self.content.form() == Form::Encoded {
            let bytes = self.content.data_mut().heap_bytes();
            self.memory.resize(bytes.max(self.memory.bytes()));
        }
        self.content.data_mut()
    }

    pub fn append(&mut self, mut other: Self) {
        if self.content.form() != other.content.form() {
            self.decode();
            other.decode();
        }
        self.decoded.take();
        self.content.append(other.content);
        self.memory.merge(other.memory);
    }
}

impl Payload {
    /// `content`, for which `memory` is reserved.
    pub fn new(content: impl Into<Content>, memory: Reservation) -> Self {
        Self(Arc::new(Reserved {
            content: content.into(),
            memory,
            decoded: OnceLock::new(),
        }))
    }

    /// The same, with memory that `budget` is overdrawn for.
    pub fn charged(content: impl Into<Content>, budget: &Budget) -> Self {
        let content = content.into();
        let memory = budget.overdraw(content.heap_bytes());
        Self::new(content, memory)
    }

    /// The telemetry, in the form that it has.
    pub fn content(&self) -> &Content {
        &self.0.content
    }

    /// The telemetry as structs. If it is encoded, the first call decodes it, which is work for the
    /// CPU pool.
    pub fn data(&self) -> &Data {
        let encoded = match &self.0.content {
            Content::Decoded(data) => return data,
            Content::Encoded(encoded) => encoded,
        };
        let decode = || {
            let data = encoded.decode();
            let memory = self.0.memory.budget().overdraw(data.heap_bytes());
            (data, memory)
        };
        &self.0.decoded.get_or_init(decode).0
    }

    /// The signal held.
    pub fn signal(&self) -> Signal {
        self.0.content.signal()
    }

    /// How many records are held.
    pub fn records(&self) -> usize {
        self.0.content.records()
    }

    /// The memory that is reserved for it.
    pub fn memory(&self) -> &Reservation {
        &self.0.memory
    }

    /// The telemetry, copied first if anything shares it. Its memory is no longer counted.
    pub fn into_content(self) -> Content {
        self.into_reserved().content
    }

    /// The same, as structs.
    pub fn into_data(self) -> Data {
        self.into_content().into_data()
    }

    pub(crate) fn into_reserved(self) -> Reserved {
        Arc::unwrap_or_clone(self.0)
    }

    /// Copies it first if anything shares it.
    pub(crate) fn make_mut(&mut self) -> &mut Reserved {
        Arc::make_mut(&mut self.0)
    }

    pub(crate) fn get_mut(&mut self) -> Option<&mut Reserved> {
        Arc::get_mut(&mut self.0)
    }
}
