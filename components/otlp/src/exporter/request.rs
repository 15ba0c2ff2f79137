//! One batch on its way to the server, a piece at a time.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use freshet_model::{Data, Signal};
use freshet_runtime::{ExportError, Progress, Rejection, Report, Request};

use super::answer::{Answer, MAX_ANSWER_BYTES, Verdict};
use super::config::Protocol;
use super::pieces::Piece;
use super::search::Search;
use super::secrets::fit_for_logs;
use super::{Server, grpc, http};
use crate::wire::grpc_path;

/// One batch's trouble does not make the requests of all later ones smaller than this.
const MIN_LEARNED_BYTES: usize = 64 << 10;
/// A server that finds this much too large would find every record so.
const MIN_SERVER_LIMIT: usize = 1 << 10;

struct Suspect {
    piece: Piece,
    refusal: String,
}

pub(super) struct Export {
    server: Arc<Server>,
    signal: Signal,
    records: usize,
    /// Those still to be sent, in order.
    pieces: VecDeque<Piece>,
    /// Half of the smallest piece that the server has found too large.
    own_max_bytes: usize,
    search: Search,
    /// Why the server has refused the first piece, which is to be halved.
    refusal: Option<String>,
    /// Refused pieces, in order, that are halved only if the server takes some other.
    suspects: Vec<Suspect>,
    report: Report,
}

impl Export {
    pub fn new(server: Arc<Server>, data: &Data) -> Result<Self, String> {
        let pieces = server.config.format.cut(data, 0, server.max_bytes.load(Relaxed))?.into();
        Ok(Self {
            server,
            signal: data.signal(),
            records: data.records(),
            pieces,
            own_max_bytes: usize::MAX,
            search: Search::new(data.records()),
            refusal: None,
            suspects: Vec::new(),
            report: Report::default(),
        })
    }

    fn max_bytes(&self) -> usize {
        self.own_max_bytes.min(self.server.max_bytes.load(Relaxed))
    }

    /// Notes what has become of the first piece, or says why it must be sent again.
    fn settle(&mut self, Answer { verdict, text }: Answer) -> Result<Progress, ExportError> {
        let size = self.pieces[0].size;
        let records = self.pieces[0].records.len();
        match verdict {
            Verdict::TooLarge if size <= MIN_SERVER_LIMIT => {
                return Err(ExportError::Fatal(format!("a request of only {size} bytes got {text}")));
            }
            Verdict::TooLarge if records > 1 => {
                self.lower_max_bytes(size, &text);
                return Ok(Progress::Compute);
            }
            Verdict::Invalid if records > 1 => {
                if self.search.may_halve(records) {
                    self.refusal = Some(text);
                    return Ok(Progress::Compute);
                }
                self.suspects.extend(self.pieces.pop_front().map(|piece| Suspect { piece, refusal: text }));
            }
            Verdict::TooLarge | Verdict::Invalid => self.reject_first(&text),
            Verdict::Taken { refused } => self.note_taken(refused, text),
            _ => return Err(verdict.error(text)),
        }
        Ok(if self.pieces.is_empty() { self.finish() } else { Progress::More })
    }

    fn lower_max_bytes(&mut self, refused_size: usize, text: &str) {
        self.own_max_bytes = refused_size / 2;
        let learned = self.own_max_bytes.max(MIN_LEARNED_BYTES);
        if self.server.max_bytes.fetch_min(learned, Relaxed) > learned {
            tracing::warn!(
                "requests are cut to {learned} bytes from now on: one of {refused_size} got {text}"
            );
        }
    }

    fn note_taken(&mut self, refused: usize, text: String) {
        let Some(piece) = self.pieces.pop_front() else { return };
        let records = piece.records.len();
        let reason = if text.is_empty() { "the server gave no reason" } else { &text };
        // Refusing all of them is the one way in which a partial success says which.
        if refused >= records {
            return self.reject(&piece, reason);
        }
        if refused > 0 {
            self.report.refused.get_or_insert((0, reason.to_owned())).0 += refused;
        } else if !text.is_empty() {
            tracing::warn!("the server took all the {}, and warns: {text}", self.signal.records_noun());
        }
        if piece.in_doubt {
            self.report.maybe_twice += records;
        }
        self.search.note_taken();
        for suspect in self.suspects.drain(..).rev() {
            self.pieces.push_front(suspect.piece);
        }
    }

    fn reject_first(&mut self, reason: &str) {
        if let Some(piece) = self.pieces.pop_front() {
            self.reject(&piece, reason);
        }
    }

    fn reject(&mut self, piece: &Piece, reason: &str) {
        let reason = Arc::<str>::from(reason);
        let rejections = piece.records.clone().map(|record| Rejection { record, reason: reason.clone() });
        self.report.rejected.extend(rejections);
    }

    /// Any suspects that are left are rejected whole: the server has taken nothing at all.
    fn finish(&mut self) -> Progress {
        for Suspect { piece, refusal } in take(&mut self.suspects) {
            self.reject(&piece, &refusal);
        }
        Progress::Done(self.take_report())
    }

    fn take_report(&mut self) -> Report {
        self.report.rejected.sort_by_key(|rejection| rejection.record);
        take(&mut self.report)
    }

    fn unfinished(&self) -> impl Iterator<Item = &Piece> {
        self.suspects.iter().map(|suspect| &suspect.piece).chain(&self.pieces)
    }
}

#[async_trait]
impl Request for Export {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        let server = self.server.clone();
        let max_bytes = self.max_bytes();
        let Some(piece) = self.pieces.front_mut() else { return Ok(self.finish()) };
        if piece.size > max_bytes && piece.records.len() > 1 {
            return Ok(Progress::Compute);
        }
        let is_grpc = server.config.format.protocol == Protocol::Grpc;
        let url = server.config.url(self.signal).map_err(ExportError::Fatal)?;
        let request = server.request(url, piece.body.clone())?;
        let headers = request.headers().clone();
        // Set beforehand, because the timeout cancels this call without a word.
        let was_in_doubt = replace(&mut piece.in_doubt, true);
        let mut answer = match server.client.send(request, MAX_ANSWER_BYTES).await {
            Ok(response) if is_grpc => grpc::judge(&response),
            Ok(response) => http::judge(&response),
            Err(error) => error.into(),
        };
        piece.in_doubt = was_in_doubt || answer.verdict.leaves_doubt();
        if !answer.text.is_empty() {
            let standard_path =
                if is_grpc { grpc_path(self.signal).to_owned() } else { http::path(self.signal) };
            answer.text = fit_for_logs(&answer.text, url, &standard_path, &headers);
        }
        self.settle(answer)
    }

    fn compute(&mut self) {
        let Some(whole) = self.pieces.pop_front() else { return };
        let format = self.server.config.format;
        let refusal = self.refusal.take();
        let parts = match refusal {
            Some(_) => format.halve(&whole, self.signal),
            None => format.recut(&whole, self.signal, self.max_bytes()),
        };
        match parts {
            Ok(parts) => parts.into_iter().rev().for_each(|part| self.pieces.push_front(part)),
            Err(why) => {
                let refusal = refusal.as_deref().unwrap_or("the request is too large");
                self.reject(&whole, &format!("{refusal}, and it cannot be cut: {why}"));
            }
        }
    }

    fn give_up(&mut self) -> Report {
        let mut report = self.take_report();
        let mut next = 0;
        for piece in self.unfinished() {
            report.finished.extend(next..piece.records.start);
            next = piece.records.end;
            if piece.in_doubt {
                report.in_doubt.extend(piece.records.clone());
            }
        }
        report.finished.extend(next..self.records);
        report
    }

    fn heap_bytes(&self) -> usize {
        self.unfinished().map(|piece| piece.body.len()).sum()
    }
}
