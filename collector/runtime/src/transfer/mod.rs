//! One batch on its way through a sink: the one state machine that every exporter shares.

mod encoder;
mod report;
mod search;

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use freshet_config::GoDuration;
use freshet_model::{Budget, Origin, Payload, Signal};
use futures::future::BoxFuture;
use futures::stream::FuturesOrdered;
use futures::{FutureExt, StreamExt};

use self::encoder::{Encoded, Encoder, Next, Pending};
use self::report::Fates;
pub use self::report::Report;
use self::search::Search;
use crate::{AnySink, Attempt, Capabilities, CpuPool, ExportError, Findings, Stored};

/// A destination that keeps changing must not keep a piece circling.
const MOST_REFRESHES: usize = 8;
/// A check that keeps failing must not hold up rows that are probably stored.
const MOST_CHECKS: usize = 4;

type Answered = (Pending, Result<Stored, ExportError>);

/// The pieces of a batch, and what has become of its records.
pub struct Transfer {
    encoder: Encoder,
    capabilities: Capabilities,
    cpu: CpuPool,
    timeout: Duration,
    signal: Signal,
    /// The pieces to deal with, in order.
    queue: VecDeque<Pending>,
    /// Sends that have begun. They are kept here, so that a timeout need not cancel them.
    under_way: FuturesOrdered<BoxFuture<'static, Answered>>,
    /// Pieces that were answered and need more, while others are still under way.
    returned: Vec<Pending>,
    /// The first error among those.
    error: Option<ExportError>,
    /// The pieces of tables that are missing, which wait for the rest, and the first one's reason.
    blocked: Vec<Pending>,
    why_blocked: Option<String>,
    /// Refused pieces that are halved only if the destination takes some other.
    suspects: Vec<(Pending, String)>,
    search: Search,
    /// Why a piece was refused, from when it is halved until someone asks.
    search_reason: Option<String>,
    fates: Fates,
}

impl Transfer {
    /// Encodes `payload`. `origin` is set for replayed data. `timeout` is for each round trip.
    pub(crate) async fn encode(
        sink: AnySink,
        payload: Payload,
        origin: Option<Origin>,
        (cpu, budget): (&CpuPool, &Budget),
        timeout: Duration,
    ) -> Result<Self, ExportError> {
        let capabilities = sink.capabilities();
        let signal = payload.signal();
        let encoder = Encoder {
            sink,
            budget: budget.clone(),
            is_replayed: origin.is_some(),
            payload: (!capabilities.frees_data).then(|| payload.clone()),
        };
        let encoding = cpu.run(move || {
            let encoded = encoder.encode(&payload, origin.unwrap_or_else(Origin::live));
            (encoder, encoded, payload.records())
        });
        let (encoder, encoded, records) = encoding.await.map_err(ExportError::fatal)?;
        let mut transfer = Self {
            encoder,
            capabilities,
            cpu: cpu.clone(),
            timeout,
            signal,
            queue: VecDeque::new(),
            under_way: FuturesOrdered::new(),
            returned: Vec::new(),
            error: None,
            blocked: Vec::new(),
            why_blocked: None,
            suspects: Vec::new(),
            search: Search::new(records),
            search_reason: None,
            fates: Fates::new(records),
        };
        transfer.put_first(encoded?);
        Ok(transfer)
    }

    /// Makes at most one round trip, and says whether every record is now settled.
    ///
    /// After an error, the next call tries the same again.
    pub async fn step(&mut self) -> Result<bool, ExportError> {
        if self.under_way.is_empty() {
            match self.queue.front().map(|piece| &piece.next) {
                None => {}
                Some(Next::Send | Next::Repeat(_)) => self.begin_sends(),
                Some(Next::Refresh) => self.refresh().await?,
                Some(Next::Halve(_)) => self.halve().await?,
                Some(Next::Check(_)) => self.check().await?,
            }
        }
        self.await_answers().await?;
        if !self.queue.is_empty() {
            return Ok(false);
        }
        if let Some(cause) = self.why_blocked.take() {
            self.queue.extend(self.blocked.drain(..));
            return Err(ExportError::Table(cause));
        }
        // The destination has taken nothing at all, so these are rejected whole.
        for (piece, reason) in self.suspects.drain(..) {
            self.fates.reject(&piece.records, &reason.into());
        }
        self.fates.reject_forgotten();
        Ok(true)
    }

    /// Cuts the search for bad records short for as long as the destination takes nothing.
    pub(crate) fn bound_search(&mut self) {
        self.capabilities.may_refuse_everything = true;
    }

    /// Why the destination has refused a piece that is now sent in halves. It is given only once.
    pub(crate) fn take_search_reason(&mut self) -> Option<String> {
        self.search_reason.take()
    }

    /// What has become of the records so far.
    pub fn into_report(self) -> Report {
        self.fates.into_report()
    }

    fn put_first(&mut self, encoded: Encoded) {
        for (record, note) in encoded.notes {
            self.fates.note(record, note);
        }
        encoded
            .pieces
            .into_iter()
            .rev()
            .for_each(|piece| self.queue.push_front(piece));
    }

    fn begin_sends(&mut self) {
        let is_to_be_sent =
            |piece: &mut Pending| matches!(piece.next, Next::Send | Next::Repeat(_));
        let timeout = if self.capabilities.uncancellable {
            Duration::MAX
        } else {
            self.timeout
        };
        let mut bytes = 0;
        while let Some(mut piece) = self.queue.pop_front_if(is_to_be_sent) {
            let mut origin = piece.origin();
            if matches!(piece.next, Next::Repeat(_)) {
                // The token is derived, so the repeat too is stored at most once.
                origin = origin.through("again");
            }
            let attempt = Attempt {
                in_doubt: piece.is_in_doubt(),
                origin,
                signal: self.signal,
                replayed: self.encoder.is_replayed,
            };
            // Set before the call, because the runtime may give up while it lasts.
            self.fates.set_doubt(&piece.records, true);
            bytes += piece.memory.bytes();
            let is_last = piece.goes_alone || bytes >= self.capabilities.pipelined_bytes;
            let sending = async move {
                let answer = timed(timeout, piece.body.send(&attempt)).await;
                (piece, answer)
            };
            self.under_way.push_back(sending.boxed());
            if is_last {
                break;
            }
        }
    }

    async fn await_answers(&mut self) -> Result<(), ExportError> {
        // A send that can be cancelled has its timeout within it.
        let timeout = if self.capabilities.uncancellable {
            self.timeout
        } else {
            Duration::MAX
        };
        while let Some((piece, answer)) = timed(timeout, self.under_way.next().map(Ok)).await? {
            match answer {
                Ok(stored) => self.note_stored(piece, stored),
                Err(error) => self.note_error(piece, error),
            }
        }
        self.returned
            .drain(..)
            .rev()
            .for_each(|piece| self.queue.push_front(piece));
        self.error.take().map_or(Ok(()), Err)
    }

    fn note_stored(&mut self, mut piece: Pending, mut stored: Stored) {
        if stored.rejected.len() < piece.records.len() {
            self.search.note_taken();
            for (mut suspect, reason) in self.suspects.drain(..) {
                suspect.next = Next::Halve(reason);
                self.returned.push(suspect);
            }
        }
        let stores = self.encoder.sink.destination(self.signal).is_some();
        // Repeating a resumed unit on a terminal must not keep its objects.
        let is_repeat = piece.is_unclear || (piece.is_in_doubt() && stores);
        stored.maybe_twice |= is_repeat && !self.capabilities.judges_repeats;
        match mem::replace(&mut piece.next, Next::Send) {
            Next::Repeat(first) => self.fates.store(&piece.records, first),
            _ if stored.needs_check => {
                piece.rounds = 0;
                piece.next = Next::Check(stored);
                self.returned.push(piece);
            }
            _ => self.fates.store(&piece.records, stored),
        }
    }

    fn note_error(&mut self, mut piece: Pending, error: ExportError) {
        piece.is_unclear |= error.leaves_doubt();
        self.fates.set_doubt(&piece.records, piece.is_unclear);
        let rows = piece.records.len();
        let is_bounded = self.capabilities.may_refuse_everything;
        match error {
            // The destination has said yes to these rows once, so they are not what is wrong now.
            error if matches!(piece.next, Next::Repeat(_)) => {
                self.error.get_or_insert(if error.may_pass() {
                    error
                } else {
                    ExportError::fatal(error)
                });
            }
            ExportError::Records(reason) | ExportError::TooLarge(reason) if rows == 1 => {
                return self.fates.reject(&piece.records, &reason.into());
            }
            ExportError::Records(reason) if is_bounded && !self.search.may_halve(rows) => {
                return self.suspects.push((piece, reason));
            }
            ExportError::Records(reason) => {
                self.search_reason = Some(reason.clone());
                piece.next = Next::Halve(reason);
            }
            ExportError::TooLarge(reason) => piece.next = Next::Halve(reason),
            ExportError::Stale => piece.next = Next::Refresh,
            ExportError::Table(cause) => return self.block(piece, cause),
            error => _ = self.error.get_or_insert(error),
        }
        self.returned.push(piece);
    }

    /// Lets the pieces of other tables go before `piece` and the rest of its table.
    fn block(&mut self, mut piece: Pending, cause: String) {
        self.why_blocked.get_or_insert(cause);
        piece.next = Next::Send;
        piece.rounds = 0;
        let table = piece.table.clone();
        self.blocked.push(piece);
        let is_of_table = |later: &mut Pending| table.is_some() && later.table == table;
        while let Some(later) = self.queue.pop_front_if(is_of_table) {
            self.blocked.push(later);
        }
    }

    async fn refresh(&mut self) -> Result<(), ExportError> {
        let Some(piece) = self.queue.front_mut() else {
            return Ok(());
        };
        let refreshed = match piece.rounds {
            MOST_REFRESHES.. => Err(ExportError::Table(ExportError::Stale.to_string())),
            _ => timed(self.timeout, piece.body.refresh()).await,
        };
        let why_blocked = match refreshed {
            Ok(()) => None,
            Err(ExportError::Table(cause)) => Some(cause),
            Err(error) => return Err(error),
        };
        let Some(mut piece) = self.queue.pop_front() else {
            return Ok(());
        };
        if let Some(cause) = why_blocked {
            self.block(piece, cause);
            return Ok(());
        }
        let recoding = self.cpu.run(move || (piece.body.recode(), piece));
        let (recoded, mut piece) = recoding.await.map_err(ExportError::fatal)?;
        piece.rounds += 1;
        piece.goes_alone = true;
        piece.memory.resize(piece.body.heap_bytes());
        if recoded.is_ok() {
            piece.next = Next::Send;
        }
        self.queue.push_front(piece);
        recoded
    }

    /// Unless the search is bounded, no limit on effort cuts this short, as that would give up good
    /// records. The worst is two requests for each.
    async fn halve(&mut self) -> Result<(), ExportError> {
        let Some(piece) = self.queue.pop_front() else {
            return Ok(());
        };
        let encoder = self.encoder.clone();
        let halving = self.cpu.run(move || (encoder.halve(&piece), piece));
        match halving.await.map_err(ExportError::fatal)? {
            (Some(halves), _) => self.put_first(halves),
            (
                None,
                Pending {
                    records,
                    next: Next::Halve(reason),
                    ..
                },
            ) => {
                self.fates.reject(&records, &reason.into());
            }
            (None, _) => {}
        }
        Ok(())
    }

    async fn check(&mut self) -> Result<(), ExportError> {
        let Some(piece) = self.queue.front_mut() else {
            return Ok(());
        };
        piece.rounds += 1;
        let checked = match piece.rounds {
            ..=MOST_CHECKS => timed(self.timeout, piece.body.verify()).await,
            _ => Err(ExportError::fatal(
                "cannot check a repeated insert: the check keeps failing",
            )),
        };
        // Its replay can settle what the check leaves open, by comparing again.
        let is_compared = piece.origin().is_compared;
        let findings = match checked {
            Ok(findings) if is_compared && findings.lacks_rows && !findings.lacks_all => {
                return Err(ExportError::NeedsComparing);
            }
            Ok(findings) => findings,
            Err(error) if error.may_pass() => return Err(error),
            Err(_) if is_compared => return Err(ExportError::NeedsComparing),
            Err(error) => {
                tracing::warn!("{error}; its source is kept");
                Findings {
                    lacks_rows: true,
                    ..Findings::default()
                }
            }
        };
        let Some(mut piece) = self.queue.pop_front() else {
            return Ok(());
        };
        let Next::Check(mut stored) = mem::replace(&mut piece.next, Next::Send) else {
            return Ok(());
        };
        self.fates.report.maybe_twice += findings.repeated;
        let is_repeated = findings.lacks_rows && findings.keeps_every_row;
        stored.unverified |= findings.lacks_rows && !is_repeated;
        if is_repeated {
            // A duplicate that is reported is better than a loss.
            stored.maybe_twice |= !findings.lacks_all;
            piece.next = Next::Repeat(stored);
            self.queue.push_front(piece);
        } else {
            self.fates.store(&piece.records, stored);
        }
        Ok(())
    }
}

/// Applies an exporter's `timeout` to one round trip.
pub async fn timed<T>(
    timeout: Duration,
    attempt: impl Future<Output = Result<T, ExportError>>,
) -> Result<T, ExportError> {
    let timed_out = |_| {
        ExportError::Unclear(format!(
            "no answer within the timeout of {}",
            GoDuration(timeout)
        ))
    };
    tokio::time::timeout(timeout, attempt)
        .await
        .map_err(timed_out)?
}
