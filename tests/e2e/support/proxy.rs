//! A TCP proxy that makes the server behind it seem down or stuck.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

/// Serves each connection to a free loopback port on a thread of its own, until the tests end.
pub fn listen(serve: impl Fn(TcpStream) + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let serve = serve.clone();
            let _ = stream.set_nodelay(true);
            thread::spawn(move || serve(stream));
        }
    });
    address
}

#[derive(Default)]
struct State {
    down: bool,
    /// How many more bytes may reach the server.
    allowance: Option<usize>,
    frozen: bool,
    refusals: usize,
}

#[derive(Default)]
struct Gate {
    state: Mutex<State>,
    changed: Condvar,
}

impl Gate {
    /// Waits until `size` bytes may pass. False when the connection is to be cut instead.
    fn admit(&self, size: usize) -> bool {
        let mut state = self.state.lock().unwrap();
        while !state.down && state.allowance.is_some_and(|left| left < size) {
            state.frozen = true;
            state = self.changed.wait(state).unwrap();
        }
        state.allowance = state.allowance.map(|left| left.saturating_sub(size));
        state.refusals += usize::from(state.down);
        !state.down
    }

    fn forward(&self, mut client: TcpStream, upstream: &str) -> io::Result<()> {
        let mut server = TcpStream::connect(upstream)?;
        server.set_nodelay(true)?;
        let mut answers = server.try_clone()?;
        let mut back = client.try_clone()?;
        thread::spawn(move || {
            let _ = io::copy(&mut answers, &mut back);
            back.shutdown(Shutdown::Both)
        });
        let mut buffer = [0; 4096];
        while let Ok(size @ 1..) = client.read(&mut buffer) {
            if !self.admit(size) || server.write_all(&buffer[..size]).is_err() {
                break;
            }
        }
        server.shutdown(Shutdown::Both)
    }
}

/// Passes everything on until told otherwise.
pub struct Proxy {
    address: SocketAddr,
    gate: Arc<Gate>,
}

impl Proxy {
    /// A proxy to `upstream`, a host and port.
    pub fn to(upstream: &str) -> Self {
        let gate = Arc::new(Gate::default());
        let shared = Arc::clone(&gate);
        let upstream = upstream.to_owned();
        let address = listen(move |client| drop(shared.forward(client, &upstream)));
        Self { address, gate }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Cuts every connection on which the client sends anything, frozen ones included.
    pub fn go_down(&self) {
        self.set(State {
            down: true,
            ..State::default()
        });
    }

    /// Passes about `bytes` more bytes to the server, and holds the rest back.
    pub fn freeze_after(&self, bytes: usize) {
        self.set(State {
            allowance: Some(bytes),
            ..State::default()
        });
    }

    /// Passes everything again, beginning with what was held back.
    pub fn recover(&self) {
        self.set(State::default());
    }

    /// Whether a request is being held back.
    pub fn is_frozen(&self) -> bool {
        self.gate.state.lock().unwrap().frozen
    }

    /// How many connections were cut since going down.
    pub fn refusals(&self) -> usize {
        self.gate.state.lock().unwrap().refusals
    }

    fn set(&self, state: State) {
        *self.gate.state.lock().unwrap() = state;
        self.gate.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.go_down();
    }
}
