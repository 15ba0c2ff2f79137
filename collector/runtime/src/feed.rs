//! A receiver whose data comes from the program that runs the collector.

use async_trait::async_trait;
use freshet_model::{Batch, Data, Origin, PendingSettlement, Receipt};
use tokio::sync::mpsc;

use crate::{Context, IntakeSettings, Receiver, Replay, Section, StartError};

type Pushed = (Data, Option<Origin>, Receipt);

/// Pushes data into a collector. Its receiver finishes when every clone is dropped.
#[derive(Debug, Clone)]
pub struct Feed(mpsc::Sender<Pushed>);

struct FeedReceiver(mpsc::Receiver<Pushed>);

impl Feed {
    /// A feed, and the receiver to put among a collector's [`Instances`](crate::Instances).
    pub fn new() -> (Self, Box<dyn Receiver>) {
        let (sender, receiver) = mpsc::channel(1);
        (Self(sender), Box::new(FeedReceiver(receiver)))
    }

    /// Waits for room, and hands `data` on. With an `origin`, exporters can recognise it if it
    /// comes again.
    pub async fn push(&self, data: Data, origin: Option<Origin>) -> PendingSettlement {
        let (receipt, pending) = Receipt::new();
        if let Err(mpsc::error::SendError((.., receipt))) =
            self.0.send((data, origin, receipt)).await
        {
            receipt.failed("the collector has stopped");
        }
        pending
    }
}

#[async_trait]
impl Receiver for FeedReceiver {
    async fn start(&mut self, _: &Context) -> Result<Option<Replay>, StartError> {
        Ok(None)
    }

    /// The program has the data until it hears of delivery.
    fn intake(&self) -> Option<IntakeSettings> {
        None
    }

    async fn run(mut self: Box<Self>, context: Context) -> Section {
        loop {
            let pushed = match context.stop.run_until_cancelled(self.0.recv()).await {
                Some(pushed) => pushed,
                None => {
                    self.0.close();
                    self.0.recv().await
                }
            };
            let Some((data, origin, receipt)) = pushed else {
                break;
            };
            context.counters.add_records(data.signal(), data.records());
            let batch = context.admit(data, receipt).await;
            context
                .outlet
                .send(origin.into_iter().fold(batch, Batch::with_origin))
                .await;
        }
        let counts = context.counters.records(&[]);
        let taken = if counts.total() == 0 {
            "nothing".to_owned()
        } else {
            counts.to_string()
        };
        Section::new(&context.id, format_args!("took {taken}"))
    }
}
