//! A proxy for MySQL's protocol that can spoil any one statement.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use super::proxy::listen;

#[derive(Clone, Copy, Debug)]
pub enum Break {
    /// Both connections close, and the server hears nothing.
    HangUp,
    /// The server gets half of the statement, and both connections close.
    CutRequest,
    /// The server does the work, and the connection closes with no answer.
    LoseAnswer,
    /// The server does the work, and nothing more comes until the client gives up.
    Stall,
}

type Rule = Box<dyn FnMut(&[u8]) -> Option<Break> + Send>;

/// Passes everything on until it is given a rule.
pub struct MySqlTap {
    pub address: SocketAddr,
    rule: Arc<Mutex<Rule>>,
}

impl MySqlTap {
    /// A tap on `upstream`, a host and port.
    pub fn to(upstream: String) -> Self {
        let rule = Arc::new(Mutex::<Rule>::new(Box::new(|_| None)));
        let shared = Arc::clone(&rule);
        let address = listen(move |client| {
            let Ok(server) = TcpStream::connect(&upstream) else {
                return;
            };
            let _ = forward(&client, &server, &shared);
            let _ = [client, server].map(|stream| stream.shutdown(Shutdown::Both));
        });
        Self { address, rule }
    }

    /// `rule` is shown each statement's text.
    pub fn set(&self, rule: impl FnMut(&[u8]) -> Option<Break> + Send + 'static) {
        *self.rule.lock().unwrap() = Box::new(rule);
    }
}

fn forward(mut client: &TcpStream, mut server: &TcpStream, rule: &Mutex<Rule>) -> io::Result<()> {
    server.set_nodelay(true)?;
    let muted = Arc::new(AtomicBool::new(false));
    let mut answers = server.try_clone()?;
    let mut back = client.try_clone()?;
    let is_muted = muted.clone();
    let answering = thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(size @ 1..) = answers.read(&mut buffer) {
            if is_muted.load(Ordering::SeqCst) || back.write_all(&buffer[..size]).is_err() {
                return;
            }
        }
        let _ = back.shutdown(Shutdown::Both);
    });
    loop {
        // Three bytes of length and one of sequence, then the command's byte and its text.
        let mut packet = vec![0; 4];
        client.read_exact(&mut packet)?;
        let length = u32::from_le_bytes([packet[0], packet[1], packet[2], 0]);
        client.take(length.into()).read_to_end(&mut packet)?;
        let mishap = rule.lock().unwrap()(packet.get(5..).unwrap_or_default());
        muted.store(mishap.is_some(), Ordering::SeqCst);
        match mishap {
            None | Some(Break::Stall) => server.write_all(&packet)?,
            Some(Break::HangUp) => return Ok(()),
            Some(Break::CutRequest) => return server.write_all(&packet[..packet.len() / 2]),
            Some(Break::LoseAnswer) => {
                return server.write_all(&packet).map(|()| drop(answering.join()));
            }
        }
    }
}
