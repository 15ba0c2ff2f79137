//! The records of a group that is too large for a segment, kept until the group ends.
//!
//! A group can give its resource and its schema after its records, and Go always does that with the
//! schema. So no record can go on before then. They wait compressed, in a temporary file if they
//! are many.

use std::io::{self, Read, Seek, Write};

use freshet_model::wire::put_delimited;
use tempfile::SpooledTempFile;

use super::segment::{Gatherer, Syntax};
use super::{MOST_RECORD_BYTES, Stop};
use crate::DecodeError;

const MOST_BYTES_IN_MEMORY: usize = 16 << 20;

/// How a message names some of its children.
#[derive(Debug, Clone)]
pub(super) enum Label {
    Field(u64),
    /// A JSON key with its quotes, whose value is an array.
    List(Vec<u8>),
    /// The same, whose value is the one child.
    Member(Vec<u8>),
}

/// Where children belong.
#[derive(Debug, Clone)]
pub(super) struct Slot {
    /// `None` for a request.
    pub shell: Option<usize>,
    pub label: Label,
    /// The label is an older spelling, which counts only if the current one has no children.
    pub is_fallback: bool,
}

/// A large message without its children.
struct Shell {
    slot: Slot,
    /// Its other fields. In JSON, each is followed by a comma.
    fields: Vec<u8>,
    has_current_children: bool,
    has_ended: bool,
}

/// Some children of one message.
struct Run {
    slot: Slot,
    size: usize,
    packed_size: usize,
}

pub(super) struct Spool {
    syntax: Syntax,
    shells: Vec<Shell>,
    runs: Vec<Run>,
    packed: SpooledTempFile,
    /// The outermost group has given its resource.
    has_resource: bool,
}

impl Spool {
    pub fn new(syntax: Syntax) -> Self {
        Self {
            syntax,
            shells: Vec::new(),
            runs: Vec::new(),
            packed: SpooledTempFile::new(MOST_BYTES_IN_MEMORY),
            has_resource: false,
        }
    }

    /// Begins a large message, and returns the number of its shell.
    pub fn begin(&mut self, slot: &Slot) -> usize {
        self.note_child(slot);
        self.shells.push(Shell {
            slot: slot.clone(),
            fields: Vec::new(),
            has_current_children: false,
            has_ended: false,
        });
        self.shells.len() - 1
    }

    pub fn end(&mut self, shell: usize) {
        self.shells[shell].has_ended = true;
    }

    pub fn note_resource(&mut self) {
        self.has_resource = true;
    }

    pub fn add_field(&mut self, shell: usize, parts: &[&[u8]]) -> Result<(), Stop> {
        let fields = &mut self.shells[shell].fields;
        parts.iter().for_each(|part| fields.extend_from_slice(part));
        if fields.len() > MOST_RECORD_BYTES {
            return Err(too_large());
        }
        Ok(())
    }

    /// Takes whole children: protobuf fields, or JSON values with commas between them. Those of a
    /// request need not wait.
    pub fn add_children(
        &mut self,
        slot: &Slot,
        children: &mut Vec<u8>,
        out: &mut Gatherer<'_>,
    ) -> Result<(), Stop> {
        if children.is_empty() {
            return Ok(());
        }
        if slot.shell.is_none() {
            self.give(slot, children, out)?;
        } else {
            self.note_child(slot);
            let packed = lz4::block::compress(children, None, false).map_err(cannot_spool)?;
            self.packed.write_all(&packed).map_err(cannot_spool)?;
            self.runs.push(Run {
                slot: slot.clone(),
                size: children.len(),
                packed_size: packed.len(),
            });
        }
        children.clear();
        Ok(())
    }

    /// Gives what has waited, once the reading of its outermost group has had this `outcome`.
    ///
    /// A group that is cut short gives its records if its resource came first. They then lack at
    /// most the address of their schema.
    pub fn empty_into(
        &mut self,
        out: &mut Gatherer<'_>,
        outcome: Result<(), Stop>,
    ) -> Result<(), Stop> {
        let mut full = std::mem::replace(self, Self::new(self.syntax));
        match outcome {
            Ok(()) => {}
            Err(Stop::Cut(_)) if full.has_resource => {}
            Err(_) => return outcome,
        }
        full.packed.rewind().map_err(cannot_spool)?;
        let mut packed = Vec::new();
        for run in std::mem::take(&mut full.runs) {
            if full.is_in_cut_metric(&run.slot) {
                break;
            }
            packed.resize(run.packed_size, 0);
            full.packed.read_exact(&mut packed).map_err(cannot_spool)?;
            let children = lz4::block::decompress(&packed, Some(run.size as i32));
            full.give(&run.slot, &children.map_err(cannot_spool)?, out)?;
        }
        outcome
    }

    /// A metric says after its points what they mean, as with their temporality.
    fn is_in_cut_metric(&self, slot: &Slot) -> bool {
        let shell_of = |slot: &Slot| slot.shell.map(|shell| &self.shells[shell]);
        let shells = Vec::from_iter(std::iter::successors(shell_of(slot), |shell| {
            shell_of(&shell.slot)
        }));
        let mut below_scope = shells.iter().rev().skip(2);
        below_scope.any(|shell| !shell.has_ended)
    }

    fn note_child(&mut self, slot: &Slot) {
        if let Some(shell) = slot.shell {
            self.shells[shell].has_current_children |= !slot.is_fallback;
        }
    }

    /// Gives `children` as a request, under copies of their groups.
    fn give<'s>(
        &'s self,
        mut slot: &'s Slot,
        children: &[u8],
        out: &mut Gatherer<'_>,
    ) -> Result<(), Stop> {
        let mut inner = children.to_vec();
        while let Some(shell) = slot.shell.map(|shell| &self.shells[shell]) {
            if slot.is_fallback && shell.has_current_children {
                return Ok(());
            }
            inner = match shell.slot.label {
                Label::Field(number) => {
                    let mut field = Vec::new();
                    put_delimited(number, &[&shell.fields, &inner], &mut field);
                    field
                }
                _ => json_object(&shell.fields, &slot.label, &inner),
            };
            slot = &shell.slot;
        }
        match self.syntax {
            Syntax::Protobuf => out.add(self.syntax, &inner),
            Syntax::Json => out.add(self.syntax, &json_object(&[], &slot.label, &inner)),
        }
    }
}

fn json_object(fields: &[u8], label: &Label, children: &[u8]) -> Vec<u8> {
    match label {
        Label::List(key) => [b"{", fields, key, b":[", children, b"]}"].concat(),
        Label::Member(key) => [b"{", fields, key, b":", children, b"}"].concat(),
        Label::Field(_) => unreachable!("a spool has one syntax"),
    }
}

pub(super) fn too_large() -> Stop {
    let limit = MOST_RECORD_BYTES >> 20;
    Stop::cut(format!(
        "a record, or what some records share, is over the limit of {limit} MiB"
    ))
}

fn cannot_spool(error: io::Error) -> Stop {
    let folder = std::env::temp_dir();
    Stop::Corrupt(DecodeError::new(format!(
        "a large group of records cannot wait in {}, which TMPDIR sets: {error}",
        folder.display()
    )))
}
