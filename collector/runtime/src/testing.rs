//! Driving one exporter by hand, in its unit tests.

use std::time::Duration;

use freshet_model::{Batch, Budget, Data, Origin, Receipt};

use crate::{AnySink, CpuPool, ExportError, Report, Transfer};

impl AnySink {
    /// Encodes `data`, with `timeout` for each round trip. `origin` makes it replayed data.
    pub async fn begin(
        &self,
        data: &Data,
        origin: Option<&Origin>,
        timeout: Duration,
    ) -> Result<Transfer, ExportError> {
        let cpu = CpuPool::new().map_err(ExportError::fatal)?;
        let budget = Budget::new(0);
        let payload = Batch::new(data.clone(), budget.overdraw(0), Receipt::new().0).payload();
        Transfer::encode(
            self.clone(),
            payload,
            origin.cloned(),
            (&cpu, &budget),
            timeout,
        )
        .await
    }

    /// Sends `data`, and gives up at the first error.
    pub async fn export(
        &self,
        data: &Data,
        origin: Option<&Origin>,
    ) -> Result<Report, ExportError> {
        let mut transfer = self.begin(data, origin, Duration::MAX).await?;
        transfer.run().await?;
        Ok(transfer.into_report())
    }
}

impl Transfer {
    /// Takes steps until every record is settled, or one fails.
    pub async fn run(&mut self) -> Result<(), ExportError> {
        while !self.step().await? {}
        Ok(())
    }
}
