//! HTTP/1.1: a client, and serving over a bare socket, so that a mock can answer in ways that no
//! library allows.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use percent_encoding::percent_decode_str;
use url::form_urlencoded;

use super::PATIENCE;
use super::proxy::listen;

pub struct Request {
    /// The request line and the headers, as they were sent.
    pub head: String,
    pub method: String,
    /// Decoded, with every slash kept.
    pub path: String,
    pub query: HashMap<String, String>,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// Announce the whole body, send half of it, and hang up.
    pub truncated: bool,
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: body.into(),
            truncated: false,
        }
    }
}

/// Answers requests on a free loopback port. `None` hangs up without an answer.
pub fn serve(
    handler: impl Fn(&Request) -> Option<Response> + Clone + Send + 'static,
) -> SocketAddr {
    listen(move |stream| {
        let mut reader = BufReader::new(&stream);
        while let Some(request) = read_request(&mut reader) {
            let Some(response) = handler(&request) else {
                break;
            };
            if write_response(&stream, &request, &response).is_err() || response.truncated {
                break;
            }
        }
    })
}

/// A client that uses no proxy, and to which any status is an answer.
pub fn client() -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None);
    config.timeout_global(Some(PATIENCE)).build().new_agent()
}

pub fn parse_form(text: &[u8]) -> HashMap<String, String> {
    form_urlencoded::parse(text).into_owned().collect()
}

pub fn read_request(reader: &mut BufReader<&TcpStream>) -> Option<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        reader
            .read_until(b'\n', &mut head)
            .ok()
            .filter(|&size| size > 0)?;
    }
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head).ok()?;
    let headers: HashMap<_, _> = (parsed.headers.iter())
        .map(|header| {
            (
                header.name.to_lowercase(),
                String::from_utf8_lossy(header.value).into_owned(),
            )
        })
        .collect();
    let body = if headers.contains_key("transfer-encoding") {
        read_chunks(reader)?
    } else {
        read_bytes(
            reader,
            headers
                .get("content-length")
                .map_or(Some(0), |size| size.parse().ok())?,
        )?
    };
    let target = parsed.path?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Some(Request {
        head: String::from_utf8_lossy(&head).into_owned(),
        method: parsed.method?.to_owned(),
        path: percent_decode_str(path).decode_utf8_lossy().into_owned(),
        query: parse_form(query.as_bytes()),
        headers,
        body,
    })
}

fn read_bytes(reader: &mut impl Read, size: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size];
    reader.read_exact(&mut bytes).ok().map(|()| bytes)
}

fn read_chunks(reader: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let size = usize::from_str_radix(&reader.lines().next()?.ok()?, 16).ok()?;
        body.extend(&read_bytes(reader, size + "\r\n".len())?[..size]);
        if size == 0 {
            return Some(body);
        }
    }
}

pub fn write_response(
    mut stream: &TcpStream,
    request: &Request,
    response: &Response,
) -> io::Result<()> {
    let size = response.body.len();
    let mut message = format!(
        "HTTP/1.1 {} Mock\r\ncontent-length: {size}\r\n",
        response.status
    )
    .into_bytes();
    for (name, value) in &response.headers {
        write!(message, "{name}: {value}\r\n")?;
    }
    message.extend(b"\r\n");
    if request.method != "HEAD" {
        message.extend(&response.body[..if response.truncated { size / 2 } else { size }]);
    }
    stream.write_all(&message)
}
