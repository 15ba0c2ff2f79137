//! An HTTP proxy that can spoil any one exchange with the server behind it.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;

pub use super::http::Request;
use super::http::{Response, read_request, write_response};
use super::proxy::listen;

/// Longer than the shortest timeouts that a collector takes. One with longer ones sees a body that
/// ends early.
const LONGEST_STALL: Duration = Duration::from_secs(2);
const TOKEN: &str = "insert_deduplication_token";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// This status and body are the answer, and the server hears nothing.
    Refuse(u16, &'static str),
    /// The connection is reset, and the server hears nothing.
    Reset,
    /// The server gets half of the request, and both connections close.
    CutRequest,
    /// The server does the work, and the connection closes with no answer.
    LoseAnswer,
    /// The connection closes half way through the answer.
    EndEarly,
    /// Half of the answer comes, and then nothing.
    Stall,
}

type Rule = Box<dyn FnMut(&mut Request) -> Option<Mishap> + Send>;

/// Passes everything on until it is given a rule.
pub struct Tap {
    address: SocketAddr,
    rule: Arc<Mutex<Rule>>,
}

impl Tap {
    /// A tap on `upstream`, a host and port.
    pub fn to(upstream: &str) -> Self {
        let rule = Arc::new(Mutex::<Rule>::new(Box::new(|_| None)));
        let shared = Arc::clone(&rule);
        let upstream = upstream.to_owned();
        let address = listen(move |client| {
            let mut reader = BufReader::new(&client);
            while let Some(mut request) = read_request(&mut reader) {
                let mishap = shared.lock().unwrap()(&mut request);
                if !exchange(&client, &upstream, &request, mishap).unwrap_or(false) {
                    break;
                }
            }
        });
        Self { address, rule }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// From now on `rule` sees each request, may edit it, and says what befalls it.
    pub fn set(&self, rule: impl FnMut(&mut Request) -> Option<Mishap> + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }

    pub fn heal(&self) {
        self.set(|_| None);
    }
}

impl Request {
    /// Whether this is a ClickHouse insert.
    pub fn is_insert(&self) -> bool {
        self.query.contains_key(TOKEN)
    }

    /// Gives an insert a token that the server has never seen.
    pub fn spoil_token(&mut self) {
        self.head = self.head.replace(
            &format!("{TOKEN}="),
            &format!("{TOKEN}={}", uuid::Uuid::new_v4()),
        );
    }
}

/// Returns whether the client's connection stays open.
fn exchange(
    mut client: &TcpStream,
    upstream: &str,
    request: &Request,
    mishap: Option<Mishap>,
) -> io::Result<bool> {
    match mishap {
        None => client.write_all(&ask(upstream, request)?.concat())?,
        Some(Mishap::Refuse(status, body)) => {
            write_response(client, request, &Response::new(status, body))?
        }
        Some(Mishap::Reset) => set_socket_linger(client, Some(Duration::ZERO))?,
        Some(Mishap::CutRequest) => {
            TcpStream::connect(upstream)?.write_all(&first_half(onward(request)))?
        }
        Some(Mishap::LoseAnswer) => drop(ask(upstream, request)?),
        Some(Mishap::EndEarly | Mishap::Stall) => {
            client.write_all(&first_half(ask(upstream, request)?))?
        }
    }
    if mishap == Some(Mishap::Stall) {
        client.set_read_timeout(Some(LONGEST_STALL))?;
        client.peek(&mut [0])?;
    }
    Ok(matches!(mishap, None | Some(Mishap::Refuse(..))))
}

/// A head and a body.
type Message = [Vec<u8>; 2];

/// Cuts in the body, if there is one.
fn first_half([head, body]: Message) -> Vec<u8> {
    match body.len() {
        0 => head[..head.len() / 2].to_vec(),
        size => [&head, &body[..size / 2]].concat(),
    }
}

/// The server is asked to close the connection, so that its answer needs no parsing to find the
/// end.
fn onward(request: &Request) -> Message {
    let head = without(
        &request.head,
        &["connection:", "content-length:", "transfer-encoding:"],
    );
    let size = request.body.len();
    [
        format!("{head}connection: close\r\ncontent-length: {size}\r\n\r\n").into(),
        request.body.clone(),
    ]
}

fn ask(upstream: &str, request: &Request) -> io::Result<Message> {
    let mut server = TcpStream::connect(upstream)?;
    let mut answer = Vec::new();
    server.write_all(&onward(request).concat())?;
    server.read_to_end(&mut answer)?;
    let end = answer
        .windows(4)
        .position(|bytes| bytes == b"\r\n\r\n")
        .ok_or(io::ErrorKind::UnexpectedEof)?;
    let body = answer.split_off(end + 4);
    let head = without(&String::from_utf8_lossy(&answer), &["connection:"]);
    Ok([format!("{head}\r\n").into(), body])
}

/// The lines of a head, less these headers and the blank line.
fn without(head: &str, names: &[&str]) -> String {
    let stays = |line: &&str| {
        !names
            .iter()
            .any(|name| line.to_lowercase().starts_with(name))
    };
    head.trim_end()
        .lines()
        .filter(stays)
        .flat_map(|line| [line, "\r\n"])
        .collect()
}
