//! The `pprof` extension, which is there so that configs for the Go collector run.

use async_trait::async_trait;
use freshet_runtime::{Extension, ExtensionFactory, StartError};

/// The `pprof` extension. It takes any settings, and does nothing.
pub const PPROF: ExtensionFactory = ExtensionFactory::new("pprof", &[], |_| {
    tracing::warn!("pprof profiles only Go programs, so it does nothing here; use perf");
    Ok(Box::new(Pprof))
})
.example("{}");

struct Pprof;

#[async_trait]
impl Extension for Pprof {
    async fn start(&self) -> Result<(), StartError> {
        Ok(())
    }
}
