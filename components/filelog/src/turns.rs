//! Which generation of a log is read next, and when an unfinished record stops waiting.

use std::time::Duration;

use crate::config::Config;
use crate::entries::Flush;
use crate::file::{Attempt, Failure, Followed};
use crate::framing::Boundary;
use crate::operators::Operators;

/// How long a record whose end cannot be seen waits for more lines.
const RECORD_PATIENCE: Duration = Duration::from_secs(5);
/// How long a deleted file's last line waits for a writer that still has the file open.
const DELETED_PATIENCE: Duration = Duration::from_secs(1);
/// How long a rotated file's last line waits when no generation could go on with it.
const ROTATED_PATIENCE: Duration = Duration::from_secs(60);

/// A file and its id.
pub type Generation<'a> = (u64, &'a Followed);

pub struct Turn {
    /// The file to read, then any generations in which its last record goes on.
    pub files: Vec<u64>,
    pub flush: Flush,
}

pub struct Planner<'a> {
    pub config: &'a Config,
    /// The last scan saw everything, so a generation that is not known does not exist.
    pub knows_all: bool,
    /// Only files that will be gone after the stop are read.
    pub stopping: bool,
}

impl Planner<'_> {
    /// The next turn among the generations of one log, which are given oldest first.
    pub fn next_turn(&self, mut generations: &[Generation]) -> Option<Turn> {
        while let Some((&(id, file), later)) = generations.split_first() {
            generations = later;
            let can_wait = self.stopping && file.location.is_some();
            if !file.has_unread() || file.failure == Some(Failure::Lasting) || can_wait {
                continue;
            }
            if file.failure.is_some() || !file.is_readable() {
                if self.stopping {
                    continue;
                }
                return None;
            }
            let (sequel, rest) = later.split_at(sequel_length(file, later));
            let Some((_, last)) = sequel.last() else {
                match alone(id, file, self.flush_due(file, later)) {
                    Some(turn) => return Some(turn),
                    None => continue,
                }
            };
            let turn = alone(id, file, Flush::Nothing)
                .or_else(|| joined(id, file, sequel, self.flush_due(last, rest)))
                .or_else(|| {
                    alone(id, file, Flush::Everything).filter(|_| self.stopping && file.is_gone())
                });
            if turn.is_some() {
                return turn;
            }
            generations = rest;
        }
        None
    }

    fn flush_due(&self, file: &Followed, later: &[Generation]) -> Flush {
        let quiet = file.changed.elapsed();
        let may_go_on = !self.knows_all
            || later
                .iter()
                .any(|(_, next)| next.is_live() && next.size == 0);
        let has_ended = if file.is_gone() {
            self.stopping || file.handle.is_none() || quiet >= DELETED_PATIENCE
        } else if file.rotated {
            !may_go_on && quiet >= ROTATED_PATIENCE
        } else {
            file.compressed
        };
        // A container's runtime marks its partial lines, so they are worth a longer wait.
        let least = if self.config.container.is_some() {
            RECORD_PATIENCE
        } else {
            Duration::ZERO
        };
        let ends_unseen = matches!(self.config.framing.boundary, Boundary::Start(_));
        let held = file
            .holding_since
            .map_or(Duration::ZERO, |since| since.elapsed());
        let patience = self.config.operators.as_ref().and_then(Operators::patience);
        match self.config.force_flush_period {
            _ if has_ended => Flush::Everything,
            Some(period) if !period.is_zero() && quiet >= period.max(least) => Flush::Everything,
            None if ends_unseen && quiet >= RECORD_PATIENCE => Flush::WholeLines,
            _ if !ends_unseen && patience.is_some_and(|patience| held >= patience) => {
                Flush::WholeLines
            }
            _ => Flush::Nothing,
        }
    }
}

/// How many of the `later` generations the last record of `file` may go on in.
fn sequel_length(file: &Followed, later: &[Generation]) -> usize {
    let mut length = 0;
    let mut previous = file;
    for (index, (_, next)) in later
        .iter()
        .enumerate()
        .filter(|(_, (_, next))| next.has_had_text())
    {
        let is_usable =
            next.has_unread() && next.is_readable() && next.failure != Some(Failure::Lasting);
        if !(previous.rotated && is_usable && next.is_untouched()) {
            break;
        }
        length = index + 1;
        previous = next;
    }
    length
}

fn is_worth_trying(attempt: Attempt, last: Option<Attempt>) -> bool {
    last.is_none_or(|last| attempt.size != last.size || attempt.flush > last.flush)
}

fn alone(id: u64, file: &Followed, flush: Flush) -> Option<Turn> {
    is_worth_trying(
        Attempt {
            size: file.size,
            flush,
        },
        file.tried_alone,
    )
    .then(|| Turn {
        files: vec![id],
        flush,
    })
}

fn joined(id: u64, file: &Followed, sequel: &[Generation], flush: Flush) -> Option<Turn> {
    // If a restart went back in this file and not in the next, it would find the record without its
    // end.
    let may_go_back = !file.undelivered.is_empty() && !file.is_gone();
    if may_go_back || sequel.iter().any(|(_, next)| next.failure.is_some()) {
        return None;
    }
    let mut files = vec![id];
    let mut size = file.size;
    for (id, next) in sequel.iter().filter(|(_, next)| next.has_had_text()) {
        files.push(*id);
        size += next.size;
    }
    is_worth_trying(Attempt { size, flush }, file.tried_joined).then_some(Turn { files, flush })
}
