//! The protocol: what each request leads to.

use std::time::Instant;

use prost::Message;

use crate::frame::payloads;
use crate::messages::{Answer, Ask, Fatal, Request, Snapshot, Verdict};
use crate::node::Node;
use crate::output::Output;
use crate::{Udf, point};

freshet_model::reason! {
    /// Why a session ends. Kapacitor is told, and stops the task.
    pub(crate) struct SessionError;
}

pub struct Session {
    udf: Udf,
    /// From a successful `init` on.
    node: Option<Node>,
    output: Output,
}

impl Session {
    pub fn new(udf: Udf, output: Output) -> Self {
        Self {
            udf,
            node: None,
            output,
        }
    }

    /// Takes whole frames. It fails only if the other side is not keeping to the protocol at all.
    pub fn receive(&mut self, frames: &[u8]) -> Result<(), SessionError> {
        for request in payloads(frames) {
            self.request(request)?;
        }
        if let Some(node) = &mut self.node {
            node.caught_up(&mut self.output);
        }
        self.output.send();
        Ok(())
    }

    fn request(&mut self, request: &[u8]) -> Result<(), SessionError> {
        let output = &mut self.output;
        if point::is_point(request) {
            self.node
                .as_mut()
                .ok_or("a point came before a successful `init`")?
                .point(request, output);
            return Ok(());
        }
        let verdict = |error: Option<String>| Verdict {
            success: error.is_none(),
            error: error.unwrap_or_default(),
        };
        match (
            Request::decode(request)
                .ok()
                .and_then(|request| request.ask),
            &mut self.node,
        ) {
            (Some(Ask::Info(())), _) => output.answer(&Answer::Info(self.udf.info())),
            // The reader has answered it already.
            (Some(Ask::Keepalive(_)), _) => {}
            (Some(Ask::Init(_)), Some(_)) => {
                output.answer(&Answer::Init(verdict(Some(
                    "this connection has had its `init`".into(),
                ))));
            }
            (Some(Ask::Init(init)), None) => {
                let started = Node::start(&self.udf, init).map(|node| self.node = Some(node));
                let error = started
                    .err()
                    .map(|cause| format!("{}: {cause}", self.udf.name()));
                error
                    .iter()
                    .for_each(|error| tracing::warn!("a task cannot start: {error}"));
                output.answer(&Answer::Init(verdict(error)));
            }
            (Some(Ask::Snapshot(())), node) => {
                let bytes = node.as_mut().map(|node| {
                    // Points that need not wait for a timer must not be in it, or a restore would
                    // repeat them.
                    node.caught_up(output);
                    node.snapshot()
                });
                output.answer(&Answer::Snapshot(Snapshot {
                    bytes: bytes.unwrap_or_default(),
                }));
            }
            (Some(Ask::Restore(snapshot)), Some(node)) => {
                node.restore(&snapshot.bytes);
                output.answer(&Answer::Restore(verdict(None)));
            }
            (Some(Ask::Begin(begin)), Some(node)) => node.begin(begin),
            (Some(Ask::End(end)), Some(node)) => node.end(end, output),
            (None, Some(node)) => node.pass_over("requests that cannot be read"),
            (Some(_), None) => {
                return Err("a batch or a snapshot came before a successful `init`".into());
            }
            (None, None) => {
                return Err("the input is not a request of Kapacitor's UDF protocol".into());
            }
        }
        Ok(())
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.node.as_ref()?.next_tick
    }

    pub fn tick_if_due(&mut self) {
        if let Some(node) = self
            .node
            .as_mut()
            .filter(|node| node.next_tick.is_some_and(|at| at <= Instant::now()))
        {
            node.tick(&mut self.output);
            self.output.send();
        }
    }

    /// Sends all that is held, and then the error if there is one, because the host reads nothing
    /// after it.
    pub fn close(mut self, error: Option<String>) {
        if let Some(node) = self.node {
            node.close(&mut self.output);
        }
        if let Some(error) = error {
            self.output.answer(&Answer::Error(Fatal { error }));
        }
        self.output.send();
    }
}
