//! From a request to its answer.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use freshet_codec::{RowsError, decode_rows, write_cell};
use freshet_model::{Cell, Reservation, Rows, Shape, Signal};
use freshet_net::WholeBody;
use freshet_runtime::{Authenticator, Context, Event};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{HeaderValue, WWW_AUTHENTICATE};
use hyper::{Method, Request, Response, StatusCode};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::batcher::Batcher;
use super::delivery;
use super::journaled::Journaled;
use super::query::{Queries, Target};
use super::refusal::ErrorResponse;
use super::tables::{Limits, Pile};

const REFUSED: Event = Event::routine("refused_requests", "requests answered with an error");

const BODY_TIMEOUT: Duration = Duration::from_secs(20);
/// For the body of a client without credentials.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(2);
/// Parsing this much takes about as long as a trip to another thread.
const MAX_INLINE_BYTES: usize = 16 << 10;
/// Of a row that is shown in an error.
const MAX_SHOWN_BYTES: usize = 4096;

pub(super) struct Handler {
    pub context: Context,
    pub authenticator: Option<Arc<dyn Authenticator>>,
    pub queries: Queries,
    pub batcher: Arc<Batcher>,
    pub max_body_bytes: usize,
    /// Cancelled soon after a stop, so that no stalled client holds it up.
    pub closed: CancellationToken,
}

impl Handler {
    pub async fn answer(&self, request: Request<Incoming>) -> Response<Full<Bytes>> {
        if let Some(guard) = self
            .authenticator
            .as_ref()
            .filter(|guard| !guard.admits(request.headers()))
        {
            return Box::pin(self.turn_away(request.into_body(), guard.challenge())).await;
        }
        self.take(request).await.map_or_else(
            |refusal| {
                self.context.counters.add(&REFUSED, 1);
                refusal.into_response()
            },
            |()| Response::default(),
        )
    }

    async fn turn_away(
        &self,
        mut body: Incoming,
        challenge: &'static str,
    ) -> Response<Full<Bytes>> {
        // A client that is still sending would see a reset in place of the answer. Nothing is kept.
        let discarding = async { while let Some(Ok(_)) = body.frame().await {} };
        let _ = tokio::time::timeout(DISCARD_TIMEOUT, discarding).await;
        self.context.counters.add(&REFUSED, 1);
        let mut response =
            ErrorResponse::new(StatusCode::UNAUTHORIZED, "credentials are missing or wrong")
                .into_response();
        response
            .headers_mut()
            .insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        response
    }

    async fn take(&self, request: Request<Incoming>) -> Result<(), ErrorResponse> {
        let (head, body) = request.into_parts();
        let mut body = self.read(body).await?;
        if head.method != Method::POST {
            return Err(ErrorResponse::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "HTTP method should be POST",
            ));
        }
        let query = head.uri.query().unwrap_or_default();
        let Target { shape, limits } = self.queries.read(query)?;
        self.context
            .intake
            .catch_up()
            .await
            .map_err(ErrorResponse::busy)?;
        if let Some(why) = self
            .context
            .intake
            .refusal(&self.context.outlet, Signal::Rows)
        {
            return Err(ErrorResponse::busy(why));
        }
        let as_sent = body.bytes.clone();
        let is_small = body.bytes.len() <= MAX_INLINE_BYTES;
        let decoded_bytes = if is_small {
            0
        } else {
            decoded_bytes_at_most(&body.bytes)
        };
        body.memory = freshet_net::reserve_for_request(
            body.bytes.len() + decoded_bytes,
            &self.context.budget,
        )
        .await?;
        let decoded = if is_small {
            decode(body, shape.clone())
        } else {
            let shape = shape.clone();
            let decoding = self.context.cpu.run(move || decode(body, shape)).await;
            decoding.map_err(|panic| {
                ErrorResponse::new(StatusCode::INTERNAL_SERVER_ERROR, panic.to_string())
            })?
        };
        let (rows, memory) = match decoded {
            Ok((rows, memory)) if !rows.is_empty() => (rows, memory),
            no_rows => {
                // Its limits count all the same.
                if let Some(limits) = limits {
                    self.batcher.add(
                        Pile::new(Rows::new(shape), self.context.budget.overdraw(0), None),
                        limits,
                    );
                }
                return no_rows.map(drop);
            }
        };
        let Some(limits) = limits else {
            self.context.counters.add_records(Signal::Rows, rows.len());
            // Boxed, so that the common request's future stays small.
            let inserting = Box::pin(delivery::insert_now(
                Pile::new(rows, memory, None),
                &self.context.outlet,
            ));
            return inserting.await.map_err(ErrorResponse::bad_request);
        };
        if self
            .context
            .intake
            .waits_for_delivery(&self.context.outlet, Signal::Rows)
        {
            let (answer, stored) = oneshot::channel();
            self.gather(Pile::new(rows, memory, Some(answer)), limits);
            let let_go = |_| Err("the rows were let go before they were delivered".to_owned());
            return stored
                .await
                .unwrap_or_else(let_go)
                .map_err(ErrorResponse::bad_request);
        }
        let entry = self
            .context
            .intake
            .keep(
                Signal::Rows,
                || Journaled::request(query, as_sent),
                rows.len(),
            )
            .await;
        let mut pile = Pile::new(rows, memory, None);
        pile.entries.extend(entry.map_err(ErrorResponse::busy)?);
        self.gather(pile, limits);
        Ok(())
    }

    async fn read(&self, body: Incoming) -> Result<WholeBody, ErrorResponse> {
        let reading = WholeBody::read(
            body,
            self.max_body_bytes,
            BODY_TIMEOUT,
            &self.context.arrivals,
        );
        tokio::select! {
            // The usual body has come with its head, and then the token's lock is not taken.
            biased;
            body = reading => Ok(body?),
            () = self.closed.cancelled() => Err(ErrorResponse::busy("the collector is stopping; try again later")),
        }
    }

    fn gather(&self, pile: Pile, limits: Limits) {
        self.context
            .counters
            .add_records(Signal::Rows, pile.rows.len());
        self.batcher.add(pile, limits);
        if self.context.stop.is_cancelled() {
            self.batcher.wake();
        }
    }
}

/// Every value but the last is followed by a comma, or is the first within brackets. A key comes
/// with a colon.
fn decoded_bytes_at_most(body: &[u8]) -> usize {
    let values = body
        .iter()
        .filter(|byte| matches!(byte, b',' | b'[' | b':'))
        .count();
    body.len() + values * size_of::<Cell>()
}

fn decode(body: WholeBody, shape: Arc<Shape>) -> Result<(Rows, Reservation), ErrorResponse> {
    let WholeBody {
        bytes, mut memory, ..
    } = body;
    let mut rows = Rows::new(shape);
    decode_rows(&bytes, &mut rows).map_err(|error| {
        ErrorResponse::bad_request(match error {
            RowsError::Length(row) => {
                let need = rows.shape().columns.len();
                let got = row.len();
                format!(
                    "wrong row length: need {need}, got {got}, row [{}]: ",
                    spaced(&row)
                )
            }
            other => format!("table: append rows: json parsing:: {other}"),
        })
    })?;
    memory.resize(rows.heap_bytes());
    Ok((rows, memory))
}

/// A row as Go prints it, cut short if it is long.
fn spaced(row: &[Cell]) -> String {
    let mut text = Vec::new();
    for cell in row {
        match cell {
            _ if text.len() > MAX_SHOWN_BYTES => break,
            Cell::Text(bare) => text.extend_from_slice(bare.as_bytes()),
            Cell::Null => text.extend_from_slice(b"<nil>"),
            other => write_cell(other, &mut text),
        }
        text.push(b' ');
    }
    text.pop();
    text.truncate(MAX_SHOWN_BYTES);
    String::from_utf8_lossy(&text).into_owned()
}
