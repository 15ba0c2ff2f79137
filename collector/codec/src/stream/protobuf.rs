//! Cutting a stream of protobuf at its groups, and inside those that are too large.

use freshet_model::wire::take_varint;
use freshet_model::{Encoded, Path, Signal};

use super::segment::{Gatherer, Syntax};
use super::spool::{Label, Slot, Spool, too_large};
use super::window::Window;
use super::{MOST_RECORD_BYTES, Stop};

/// The number of a group's resource.
const RESOURCE: u64 = 1;
/// The older number of a resource's scopes.
const OLD_SCOPES: u64 = 1000;
/// A tag and a length, or a tag and a number.
const MOST_HEAD_BYTES: usize = 20;

/// The start of a field.
struct Head {
    number: u64,
    is_delimited: bool,
    /// The size of what precedes its contents.
    size: usize,
    /// The size of the whole field.
    total: u64,
}

struct Walk<'w, 'a, 'g> {
    window: &'w mut Window<'a>,
    out: &'w mut Gatherer<'g>,
    spool: Spool,
    path: Path,
}

pub(super) fn split(window: &mut Window<'_>, out: &mut Gatherer<'_>) -> Result<(), Stop> {
    // Without a signal no segment can be decoded, and the first says so.
    let path = Encoded::path(out.signal.unwrap_or(Signal::Logs));
    let spool = Spool::new(Syntax::Protobuf);
    Walk {
        window,
        out,
        spool,
        path,
    }
    .request()
}

impl Walk<'_, '_, '_> {
    fn request(&mut self) -> Result<(), Stop> {
        let slot = slot(None, 1);
        let mut groups = Vec::new();
        let mut outcome = Ok(());
        while outcome.is_ok() && self.window.fill(1)?.first().is_some_and(|byte| *byte != 0) {
            outcome = self
                .head()
                .and_then(|head| self.child(&head, &slot, 0, &mut groups));
        }
        if matches!(outcome, Ok(()) | Err(Stop::Cut(_))) {
            self.spool.add_children(&slot, &mut groups, self.out)?;
        }
        outcome?;
        self.out.end_at_zeros(self.window)
    }

    /// Adds a field of the message at `depth` to `children`, or takes it apart if it is too large.
    fn child(
        &mut self,
        head: &Head,
        slot: &Slot,
        depth: usize,
        children: &mut Vec<u8>,
    ) -> Result<(), Stop> {
        let most = self.out.segment_bytes() as u64;
        if children.len() as u64 + head.total.min(most) > most {
            self.spool.add_children(slot, children, self.out)?;
        }
        let is_group = depth + 1 < self.path.len() && self.leads_to_records(head, depth);
        if head.total <= most || !is_group {
            children.extend_from_slice(self.whole(head)?);
            self.window.advance(head.total as usize);
            return Ok(());
        }
        let end = self.window.offset().saturating_add(head.total);
        self.window.advance(head.size);
        let shell = self.spool.begin(slot);
        let outcome = self.large_message(shell, depth + 1, end);
        match depth {
            0 => self.spool.empty_into(self.out, outcome),
            _ => outcome,
        }
    }

    fn large_message(&mut self, shell: usize, depth: usize, end: u64) -> Result<(), Stop> {
        let mut number = 0;
        let mut children = Vec::new();
        let outcome = self.fields(shell, depth, end, &mut number, &mut children);
        // These children are whole, whatever follows them.
        if matches!(outcome, Ok(()) | Err(Stop::Cut(_))) {
            self.spool
                .add_children(&slot(Some(shell), number), &mut children, self.out)?;
        }
        outcome.inspect(|()| self.spool.end(shell))
    }

    /// Leaves the last run of `children` to the caller, with their field's `number`.
    fn fields(
        &mut self,
        shell: usize,
        depth: usize,
        end: u64,
        number: &mut u64,
        children: &mut Vec<u8>,
    ) -> Result<(), Stop> {
        while self.window.offset() < end {
            let head = self.head()?;
            if head.total > end - self.window.offset() {
                return Err(self.fault("a field is longer than its message"));
            }
            if !self.leads_to_records(&head, depth) {
                self.whole(&head)?;
                self.spool
                    .add_field(shell, &[&self.window.held()[..head.total as usize]])?;
                self.window.advance(head.total as usize);
                if depth == 1 && head.number == RESOURCE {
                    self.spool.note_resource();
                }
                continue;
            }
            if head.number != *number {
                self.spool
                    .add_children(&slot(Some(shell), *number), children, self.out)?;
                *number = head.number;
            }
            self.child(&head, &slot(Some(shell), *number), depth, children)?;
        }
        Ok(())
    }

    fn leads_to_records(&self, head: &Head, depth: usize) -> bool {
        let is_old_scope = depth == 1 && head.number == OLD_SCOPES;
        head.is_delimited && (self.path[depth].contains(&head.number) || is_old_scope)
    }

    fn head(&mut self) -> Result<Head, Stop> {
        let bytes = self.window.fill(MOST_HEAD_BYTES)?;
        let is_cut = bytes.len() < MOST_HEAD_BYTES;
        let mut rest = bytes;
        let mut read = || {
            let tag = take_varint(&mut rest).filter(|tag| tag >> 3 != 0)?;
            let length = match tag & 7 {
                0 => take_varint(&mut rest).map(|_| 0)?,
                1 => 8,
                2 => take_varint(&mut rest)?,
                5 => 4,
                _ => return None,
            };
            let size = bytes.len() - rest.len();
            Some(Head {
                number: tag >> 3,
                is_delimited: tag & 7 == 2,
                size,
                total: length.saturating_add(size as u64),
            })
        };
        let head = read();
        head.ok_or_else(|| {
            self.fault(if is_cut {
                "truncated"
            } else {
                "no field begins"
            })
        })
    }

    /// Brings all of a field into the window.
    fn whole(&mut self, head: &Head) -> Result<&[u8], Stop> {
        if head.total > MOST_RECORD_BYTES as u64 {
            return Err(too_large());
        }
        let total = head.total as usize;
        if self.window.fill(total)?.len() < total {
            return Err(self.fault("truncated: the input ends inside the field"));
        }
        Ok(&self.window.held()[..total])
    }

    fn fault(&self, cause: &str) -> Stop {
        Stop::cut(format!(
            "not valid OTLP protobuf: {cause} at byte {}",
            self.window.offset()
        ))
    }
}

fn slot(shell: Option<usize>, number: u64) -> Slot {
    Slot {
        shell,
        label: Label::Field(number),
        is_fallback: number == OLD_SCOPES,
    }
}
