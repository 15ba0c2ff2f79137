//! Telemetry in either of its two forms.

use crate::{Data, Encoded, Signal};

/// Telemetry of one signal, as structs or as bytes.
#[derive(Debug, Clone)]
pub enum Content {
    /// The form in which it can be changed.
    Decoded(Data),
    /// The form that is quick to make, and takes a quarter of the memory.
    Encoded(Encoded),
}

/// One of the two forms of [`Content`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Structs.
    Decoded,
    /// Protobuf.
    Encoded,
}

impl From<Data> for Content {
    fn from(data: Data) -> Self {
        Self::Decoded(data)
    }
}

impl From<Encoded> for Content {
    fn from(encoded: Encoded) -> Self {
        Self::Encoded(encoded)
    }
}

impl Content {
    /// The form that it has.
    pub fn form(&self) -> Form {
        match self {
            Self::Decoded(_) => Form::Decoded,
            Self::Encoded(_) => Form::Encoded,
        }
    }

    /// The signal held.
    pub fn signal(&self) -> Signal {
        match self {
            Self::Decoded(data) => data.signal(),
            Self::Encoded(encoded) => encoded.signal(),
        }
    }

    /// How many records are held.
    pub fn records(&self) -> usize {
        match self {
            Self::Decoded(data) => data.records(),
            Self::Encoded(encoded) => encoded.records(),
        }
    }

    /// See [`Data::heap_bytes`].
    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Decoded(data) => data.heap_bytes(),
            Self::Encoded(encoded) => encoded.heap_bytes(),
        }
    }

    /// Its size as an OTLP request in protobuf. For rows, the memory that they take.
    pub fn request_bytes(&self) -> usize {
        use prost::encoding::message::encoded_len_repeated;
        match self {
            Self::Encoded(encoded) => encoded.request_bytes(),
            Self::Decoded(Data::Logs(groups)) => encoded_len_repeated(1, groups),
            Self::Decoded(Data::Metrics(groups)) => encoded_len_repeated(1, groups),
            Self::Decoded(Data::Traces(groups)) => encoded_len_repeated(1, groups),
            Self::Decoded(rows) => rows.heap_bytes(),
        }
    }

    /// See [`Data::repeated_bytes`].
    pub fn repeated_bytes(&self) -> usize {
        match self {
            Self::Decoded(data) => data.repeated_bytes(),
            Self::Encoded(encoded) => encoded.repeated_bytes(),
        }
    }

    /// See [`Data::has_untimed_logs`].
    pub fn has_untimed_logs(&self) -> bool {
        match self {
            Self::Decoded(data) => data.has_untimed_logs(),
            Self::Encoded(encoded) => encoded.signal() == Signal::Logs && encoded.untimed() > 0,
        }
    }

    /// The structs.
    pub fn into_data(self) -> Data {
        match self {
            Self::Decoded(data) => data,
            Self::Encoded(encoded) => encoded.decode(),
        }
    }

    /// The structs, which are its form from now on.
    pub fn data_mut(&mut self) -> &mut Data {
        match self {
            Self::Decoded(data) => data,
            Self::Encoded(encoded) => {
                *self = Self::Decoded(encoded.decode());
                self.data_mut()
            }
        }
    }

    /// As [`Data::append`]. If the forms differ, the result is decoded.
    pub fn append(&mut self, other: Self) {
        match (self, other) {
            (Self::Encoded(ours), Self::Encoded(theirs)) => ours.append(theirs),
            (ours, theirs) => ours.data_mut().append(theirs.into_data()),
        }
    }

    /// As [`Data::divide`].
    pub fn divide(self, piece_of: impl FnMut(usize) -> Option<usize>) -> Vec<Self> {
        match self {
            Self::Decoded(data) => data.divide(piece_of).into_iter().map(Self::from).collect(),
            Self::Encoded(encoded) => encoded
                .divide(piece_of)
                .into_iter()
                .map(Self::from)
                .collect(),
        }
    }

    /// As [`Data::select`].
    #[must_use]
    pub fn select(self, keep: impl FnMut(usize) -> bool) -> Self {
        match self {
            Self::Decoded(data) => data.select(keep).into(),
            Self::Encoded(encoded) => encoded.select(keep).into(),
        }
    }
}
