//! Waiting for rows that a table has accepted, or soon will, and that a query would not see yet.

use std::time::{Duration, Instant};

use freshet_runtime::ExportError;

use crate::catalog::FoundTable;
use crate::server::Hosts;
use crate::sql::literal;

const PAUSE: Duration = Duration::from_millis(100);

/// Waits for the inserts into `name` that are running now. A server finishes those of a client that
/// was killed.
pub(crate) async fn for_inserts(server: &Hosts, name: &str) -> Result<(), ExportError> {
    let start = Instant::now();
    loop {
        let query = format!(
            "SELECT count() FROM system.processes WHERE startsWith(query, {}) AND elapsed >= {:.3}",
            literal(&format!("INSERT INTO {name} ")),
            start.elapsed().as_secs_f64(),
        );
        match server.select::<u64>(&query).await {
            Ok(running) if running != [0] => tokio::time::sleep(PAUSE).await,
            // Without the right to see them, the tokens of a resumed replay must do.
            Ok(_) | Err(ExportError::Table(_)) => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// Waits until this replica has every part that the others have accepted so far.
pub(crate) async fn for_replica(
    server: &Hosts,
    table: &FoundTable,
    name: &str,
) -> Result<(), ExportError> {
    if !table.engine.starts_with("Replicated") {
        return Ok(());
    }
    match server
        .execute(&format!("SYSTEM SYNC REPLICA {name} LIGHTWEIGHT"))
        .await
    {
        Err(ExportError::Table(_)) => {}
        other => return other,
    }
    // The account may not ask for that, but can see whether the replica is behind.
    let query = format!(
        "SELECT count() FROM system.replicas WHERE database = {} AND table = {} AND \
         (inserts_in_queue > 0 OR log_pointer <= log_max_index)",
        literal(&table.database),
        literal(&table.name),
    );
    while server.select::<u64>(&query).await? != [0] {
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}
