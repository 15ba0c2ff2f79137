//! The exporter behind a component under test, which answers as it is told.

use std::sync::Arc;

use async_trait::async_trait;
use freshet_model::Payload;
use tokio::sync::watch;

use crate::{Attempt, ExportError, Exporter, Pieces, Sink, Stored, Usage};

/// What happens to the data that reaches the probe.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Scenario {
    Delivery,
    Failure,
    Timeout,
    Rejection,
    /// There is no answer, and the collector is stopped.
    Cancellation,
}

impl Scenario {
    pub const ALL: [Self; 5] = [
        Self::Delivery,
        Self::Failure,
        Self::Timeout,
        Self::Rejection,
        Self::Cancellation,
    ];

    /// The probe's settings, and the service's.
    pub fn settings(self) -> &'static str {
        match self {
            Self::Delivery | Self::Rejection => "exporters: {probe: {}}",
            Self::Failure => {
                "exporters: {probe: {retry_on_failure: {initial_interval: 10ms, max_elapsed_time: \
                 50ms}}}"
            }
            Self::Timeout => {
                "exporters: {probe: {timeout: 20ms, retry_on_failure: {enabled: false}}}"
            }
            Self::Cancellation => {
                "{exporters: {probe: {timeout: 1h}}, service: {drain_timeout: 200ms}}"
            }
        }
    }
}

/// All that the probe was asked to send.
#[derive(Default)]
pub(super) struct Offered {
    pub text: String,
    pub records: usize,
}

#[derive(Clone)]
pub(super) struct Probe {
    scenario: Scenario,
    pub offered: Arc<watch::Sender<Offered>>,
}

impl Probe {
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            offered: Arc::default(),
        }
    }

    pub fn has_seen(&self, marker: &str) -> bool {
        self.offered.borrow().text.contains(marker)
    }

    pub async fn wait_for(&self, marker: &str) {
        // The probe holds the sender, so the channel cannot close.
        _ = self
            .offered
            .subscribe()
            .wait_for(|offered| offered.text.contains(marker))
            .await;
    }
}

#[async_trait]
impl Exporter for Probe {
    type Sink = Self;

    async fn open(&self, _usage: &Usage) -> Result<Self, ExportError> {
        Ok(self.clone())
    }
}

#[async_trait]
impl Sink for Probe {
    type Body = String;

    fn encode(&self, payload: &Payload, pieces: &mut Pieces<String>) -> Result<(), ExportError> {
        let data = payload.data();
        self.offered.send_modify(|offered| {
            offered.text += &format!("{data:?}");
            offered.records += data.records();
        });
        pieces.add_whole(String::new());
        Ok(())
    }

    async fn send(&self, _body: &mut String, _attempt: &Attempt) -> Result<Stored, ExportError> {
        match self.scenario {
            Scenario::Delivery => Ok(Stored::default()),
            Scenario::Failure => Err(ExportError::Unavailable("the probe is down".into())),
            Scenario::Rejection => Err(ExportError::Records("the probe refuses it".into())),
            Scenario::Timeout | Scenario::Cancellation => std::future::pending().await,
        }
    }
}
