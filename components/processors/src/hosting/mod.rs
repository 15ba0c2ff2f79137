//! What any processor that runs a record batch handler needs.

mod frame;
mod selection;
mod series;
mod ticker;

pub(crate) use self::frame::Frame;
pub(crate) use self::selection::{Selection, as_double, reading};
pub(crate) use self::series::{Key, Kind, Place, Series};
pub(crate) use self::ticker::Ticker;
