//! What lenient decoding reports, and how it keeps count.

use std::fmt;

use crate::DecodeError;
use crate::error::{Fault, Step};
use crate::originals::{Message, Original};

/// What a lenient decoder could read.
#[derive(Debug, Clone)]
pub struct Salvaged<T> {
    /// The records, those with a malformed field included.
    pub data: T,
    /// `None` if the data is exactly what the input held.
    pub damage: Option<Damage>,
}

/// The malformed fields of one input. It displays as one sentence, for a log line or a partial
/// success.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Damage {
    /// How many there are.
    pub fields: usize,
    /// How many of them are strings in which invalid Unicode became U+FFFD. The strict decoders
    /// accept those.
    pub repaired_strings: usize,
    /// How many of them stood for a record or a group of records, so the least number of records
    /// that are missing.
    pub lost_records: usize,
    /// The first one's cause and place.
    pub first: DecodeError,
}

impl Damage {
    /// Adds the damage of a later part of the same input.
    pub fn add(&mut self, later: &Self) {
        self.fields += later.fields;
        self.repaired_strings += later.repaired_strings;
        self.lost_records += later.lost_records;
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fields {
            1 => write!(f, "1 field is malformed: {}", self.first),
            fields => write!(
                f,
                "{fields} fields are malformed; the first: {}",
                self.first
            ),
        }
    }
}

impl<T> Salvaged<T> {
    pub(crate) fn intact(data: T) -> Self {
        Self { data, damage: None }
    }

    /// An input whose every record is lost is an error, since there are no others to save.
    pub(crate) fn unless_all_lost(
        self,
        records: impl FnOnce(&T) -> usize,
    ) -> Result<Self, DecodeError> {
        match self.damage {
            Some(damage) if damage.lost_records > 0 && records(&self.data) == 0 => {
                Err(damage.first)
            }
            _ => Ok(self),
        }
    }
}

/// A change that a strict reader makes without failing. It sends a lenient decoder back for a
/// closer look.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Repair {
    InvalidUnicode,
    OutOfRange,
}

/// The damage met so far in one request, and where its reader is.
#[derive(Default)]
pub(crate) struct DamageLog {
    /// Outermost first. An error leaves it as it is, so it then gives the error's place.
    pub path: Vec<Step>,
    pub fields: usize,
    repaired_strings: usize,
    lost_records: usize,
    first: Option<Box<Fault>>,
    /// Texts that wait for the end of a message that can hold them.
    originals: Vec<Original>,
}

impl DamageLog {
    pub fn malformed(&mut self, fault: Box<Fault>) {
        self.fields += 1;
        if self.first.is_none() {
            self.first = Some(fault.under(&self.path));
        }
    }

    pub fn repaired_string(&mut self, offset: usize) {
        self.repaired_strings += 1;
        self.malformed(Fault::new("a string is not valid Unicode", offset));
    }

    pub fn lost_records(&mut self, fault: Box<Fault>) {
        self.lost_records += 1;
        self.malformed(fault);
    }

    /// Notes the text that stood in the current field.
    pub fn keep_original(&mut self, text: String) {
        let field = self.path.iter().rev().find_map(|step| match step {
            Step::Field(name) => Some(*name),
            Step::Index(_) => None,
        });
        self.originals
            .extend(field.map(|field| Original { field, text }));
    }

    /// Returns the mark to give to [`Self::end_message`].
    pub fn begin_message(&self) -> usize {
        self.originals.len()
    }

    /// Offers `message` the texts noted within it. Those that it cannot hold are left for the
    /// message around it.
    pub fn end_message(&mut self, message: &mut impl Message, mark: usize) {
        if self.originals.len() > mark {
            let mut noted = self.originals.split_off(mark);
            message.take_originals(&mut noted);
            self.originals.append(&mut noted);
        }
    }

    /// The report. `locate` turns the first fault into words.
    pub fn finish(self, locate: impl FnOnce(&Fault) -> DecodeError) -> Option<Damage> {
        let first = locate(self.first.as_deref()?);
        let Self {
            fields,
            repaired_strings,
            lost_records,
            ..
        } = self;
        Some(Damage {
            fields,
            repaired_strings,
            lost_records,
            first,
        })
    }
}
