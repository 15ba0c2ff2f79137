//! One batch on its way to the server, a piece at a time.

use std::collections::VecDeque;
use std::mem::{replace, take};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use freshet_model::{Data, Signal};
use freshet_runtime::{ExportError, Progress, Rejection, Report, Request};

use super::answer::{Answer, MAX_ANSWER_BYTES, Verdict, fit_for_logs};
use super::config::Protocol;
use super::pieces::Piece;
use super::{Server, grpc, http};

/// One batch's trouble does not make the requests of all later ones smaller than this.
const MIN_LEARNED_BYTES: usize = 64 << 10;
/// A server that finds this much too large would find every record so.
const MIN_SERVER_LIMIT: usize = 1 << 10;

pub(super) struct Export {
    server: Arc<Server>,
    signal: Signal,
    /// Those still to be sent, in order.
    pieces: VecDeque<Piece>,
    /// Half of the smallest piece that the server has found too large.
    own_max_bytes: usize,
    /// Why the first piece could not be cut.
    uncuttable: Option<String>,
    report: Report,
}

impl Export {
    pub fn new(server: Arc<Server>, data: &Data) -> Result<Self, String> {
        let pieces = server.config.format.cut(data, 0, server.max_bytes.load(Relaxed))?.into();
        let (signal, report) = (data.signal(), Report::default());
        Ok(Self { server, signal, pieces, own_max_bytes: usize::MAX, uncuttable: None, report })
    }

    fn max_bytes(&self) -> usize {
        self.own_max_bytes.min(self.server.max_bytes.load(Relaxed))
    }

    /// Notes what has become of the first piece, or says why it must be sent again.
    fn settle(&mut self, Answer { verdict, text }: Answer) -> Result<Progress, ExportError> {
        let Piece { size, records, in_doubt, .. } = &self.pieces[0];
        match verdict {
            Verdict::TooLarge if *size <= MIN_SERVER_LIMIT => {
                return Err(ExportError::Fatal(format!("a request of only {size} bytes got {text}")));
            }
            Verdict::TooLarge if records.len() > 1 => {
                self.own_max_bytes = size / 2;
                let learned = self.own_max_bytes.max(MIN_LEARNED_BYTES);
                if self.server.max_bytes.fetch_min(learned, Relaxed) > learned {
                    tracing::warn!(
                        "requests are cut to {learned} bytes from now on: one of {size} got {text}"
                    );
                }
                return Ok(Progress::Compute);
            }
            Verdict::TooLarge | Verdict::Invalid => {
                let reason = Arc::<str>::from(text);
                let rejections = records.clone().map(|record| Rejection { record, reason: reason.clone() });
                self.report.rejected.extend(rejections);
            }
            Verdict::Taken { refused } => {
                if *in_doubt {
                    self.report.maybe_twice += records.len();
                }
                if refused > 0 {
                    let text = if text.is_empty() { "the server gave no reason".to_owned() } else { text };
                    self.report.refused.get_or_insert((0, text)).0 += refused.min(records.len());
                } else if !text.is_empty() {
                    tracing::warn!(
                        "the server took all the {}, and warns: {text}",
                        self.signal.records_noun()
                    );
                }
            }
            _ => return Err(verdict.error(text)),
        }
        self.pieces.pop_front();
        Ok(if self.pieces.is_empty() { Progress::Done(take(&mut self.report)) } else { Progress::More })
    }
}

#[async_trait]
impl Request for Export {
    async fn send_next(&mut self) -> Result<Progress, ExportError> {
        if let Some(why) = self.uncuttable.take() {
            return self
                .settle(Verdict::Invalid.because(format!("too large a request cannot be cut: {why}")));
        }
        let (server, max_bytes) = (self.server.clone(), self.max_bytes());
        let Some(piece) = self.pieces.front_mut() else { return Ok(Progress::Done(take(&mut self.report))) };
        if piece.size > max_bytes && piece.records.len() > 1 {
            return Ok(Progress::Compute);
        }
        let url = server.config.url(self.signal).map_err(ExportError::Fatal)?;
        let request = server.request(url, piece.body.clone())?;
        let headers = request.headers().clone();
        // Set beforehand, because the timeout cancels this call without a word.
        let was_in_doubt = replace(&mut piece.in_doubt, true);
        let mut answer = match server.client.send(request, MAX_ANSWER_BYTES).await {
            Ok(response) if server.config.format.protocol == Protocol::Grpc => grpc::judge(&response),
            Ok(response) => http::judge(&response),
            Err(error) => error.into(),
        };
        piece.in_doubt = was_in_doubt || answer.verdict.leaves_doubt();
        answer.text = fit_for_logs(&answer.text, &headers);
        self.settle(answer)
    }

    fn compute(&mut self) {
        let Some(whole) = self.pieces.pop_front() else { return };
        let parts =
            self.server.config.format.recut(&whole, self.signal, self.max_bytes()).unwrap_or_else(|why| {
                self.uncuttable = Some(why);
                vec![whole]
            });
        parts.into_iter().rev().for_each(|part| self.pieces.push_front(part));
    }

    fn give_up(&mut self) -> Report {
        let mut report = take(&mut self.report);
        report.finished.extend(0..self.pieces.front().map_or(0, |piece| piece.records.start));
        let doubted = self.pieces.iter().filter(|piece| piece.in_doubt);
        report.in_doubt.extend(doubted.flat_map(|piece| piece.records.clone()));
        report
    }

    fn heap_bytes(&self) -> usize {
        self.pieces.iter().map(|piece| piece.body.len()).sum()
    }
}
