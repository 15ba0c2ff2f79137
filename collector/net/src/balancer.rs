//! Taking turns among the addresses of a host, with one HTTP/2 connection to each.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::{Request, Response};

use crate::route::{bare_host, is_encrypted};
use crate::{HttpClient, Route, SendError};

const LOOKUP_INTERVAL: Duration = Duration::from_secs(30);
/// How long an address that gave no answer is passed over, unless all others are too.
const REST: Duration = Duration::from_secs(10);
const MAX_ADDRESSES: usize = 256;

/// Sends each request for one host to the next of its addresses.
pub struct Balancer {
    client: HttpClient,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The next one is first.
    backends: VecDeque<Arc<Backend>>,
    looked_up: Option<Instant>,
}

struct Backend {
    address: SocketAddr,
    client: HttpClient,
    failed: Mutex<Option<Instant>>,
}

/// Counts a request as failed unless it is answered, since a timeout only drops it.
struct Unanswered<'a>(Option<&'a Backend>);

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        if let Some(backend) = self.0 {
            *locked(&backend.failed) = Some(Instant::now());
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Backend {
    fn is_resting(&self) -> bool {
        locked(&self.failed).is_some_and(|failed| failed.elapsed() < REST)
    }
}

impl Balancer {
    /// Each address gets a client with the settings of this one.
    pub fn new(client: HttpClient) -> Self {
        Self {
            client,
            state: Mutex::default(),
        }
    }

    /// As [`HttpClient::send`]. An address that takes no connection is passed over.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        max_bytes: usize,
    ) -> Result<Response<Bytes>, SendError> {
        if self.needs_lookup() {
            let url = request.uri();
            let port = url
                .port_u16()
                .unwrap_or(if is_encrypted(url) { 443 } else { 80 });
            match tokio::net::lookup_host((bare_host(url), port)).await {
                Ok(addresses) => self.set_addresses(addresses.take(MAX_ADDRESSES).collect()),
                Err(error) if locked(&self.state).backends.is_empty() => {
                    return Err(SendError::Unsent(format!("dns error: {error}")));
                }
                // The known addresses are likely to work still.
                Err(_) => locked(&self.state).looked_up = Some(Instant::now()),
            }
        }
        let mut outcome = Err(SendError::Unsent("the host has no address".to_owned()));
        for backend in self.take_turn() {
            let mut unanswered = Unanswered(Some(&backend));
            outcome = backend.client.send(request.clone(), max_bytes).await;
            unanswered.0.take_if(|_| outcome.is_ok());
            if !matches!(outcome, Err(SendError::Unsent(_))) {
                break;
            }
        }
        outcome
    }

    fn needs_lookup(&self) -> bool {
        let state = locked(&self.state);
        state
            .looked_up
            .is_none_or(|time| time.elapsed() >= LOOKUP_INTERVAL)
            || state.backends.iter().all(|backend| backend.is_resting())
    }

    fn set_addresses(&self, addresses: Vec<SocketAddr>) {
        let mut state = locked(&self.state);
        state.looked_up = Some(Instant::now());
        state
            .backends
            .retain(|backend| addresses.contains(&backend.address));
        for address in addresses {
            if state
                .backends
                .iter()
                .all(|backend| backend.address != address)
            {
                let client = self.client.by(Route::Address(address));
                state.backends.push_back(Arc::new(Backend {
                    address,
                    client,
                    failed: Mutex::default(),
                }));
            }
        }
    }

    /// The addresses in the order in which to try them. The first goes to the back of the line.
    fn take_turn(&self) -> Vec<Arc<Backend>> {
        let backends = &mut locked(&self.state).backends;
        let first = backends.iter().position(|backend| !backend.is_resting());
        backends.rotate_left(first.unwrap_or(0));
        let mut order = Vec::from_iter(backends.iter().cloned());
        order.sort_by_cached_key(|backend| backend.is_resting());
        backends.rotate_left(backends.len().min(1));
        order
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http_body_util::Full;
    use hyper::service::service_fn;
    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::{ClientTls, HttpTimeouts, Listener};

    async fn server(
        name: &'static str,
        stop: CancellationToken,
    ) -> (SocketAddr, tokio::task::JoinHandle<()>) {
        let listener = Listener::bind(name, &"127.0.0.1:0".parse().unwrap(), None)
            .await
            .unwrap();
        let address = listener.endpoint().to_string().parse().unwrap();
        let service = service_fn(move |_| async move {
            Ok::<_, Infallible>(Response::new(Full::new(Bytes::from(name))))
        });
        (
            address,
            tokio::spawn(async move {
                listener
                    .serve_http(HttpTimeouts::default(), &stop, service)
                    .await
            }),
        )
    }

    #[tokio::test]
    async fn addresses_take_turns_and_one_that_is_down_is_passed_over() {
        let stop_b = CancellationToken::new();
        let (a, _) = server("a", CancellationToken::new()).await;
        let (b, ended) = server("b", stop_b.clone()).await;
        let (c, _) = server("c", CancellationToken::new()).await;
        let balancer =
            Balancer::new(HttpClient::http2(&ClientTls::default(), false, Route::Direct).unwrap());
        balancer.set_addresses(vec![a, b, c]);
        let answers = async |count| {
            let mut names = Vec::new();
            for _ in 0..count {
                let request = Request::get("http://localhost/")
                    .body(Bytes::new())
                    .unwrap();
                names.extend(
                    balancer
                        .send(request, 9)
                        .await
                        .iter()
                        .flat_map(|answer| answer.body().to_vec()),
                );
            }
            String::from_utf8(names).unwrap()
        };
        assert_eq!(answers(6).await, "abcabc");
        stop_b.cancel();
        ended.await.unwrap();
        // One request may meet the old connection as it closes.
        answers(3).await;
        assert!(["acac", "caca"].contains(&&*answers(4).await));
    }
}
