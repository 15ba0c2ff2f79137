//! Checks that rows are really in their table.
//!
//! A server that dies while committing can keep an insert's token without its rows, and then says
//! yes to the retry. Counting would not tell, since other rows share the same times. So the server
//! spells the rows of those seconds in RowBinary and returns a hash of each, and every row
//! sent must be among them, as often as it was sent.

use std::collections::HashMap;

use freshet_runtime::{ExportError, Findings};
use twox_hash::XxHash64;

use crate::part::Insert;
use crate::server::Hosts;
use crate::{sql, waiting};

/// Bounds the answer to 16 MB, however many other rows share the time.
const MAX_ROWS_READ: usize = 2_000_000;

pub(crate) async fn verify(server: &Hosts, insert: &Insert) -> Result<Findings, ExportError> {
    let Insert { plan, seconds, .. } = insert;
    if plan.found.is_old() {
        return Err(ExportError::fatal("the server is too old to hash rows"));
    } else if plan.statement.has_json {
        return Err(ExportError::fatal(
            "JSON columns do not read back byte for byte",
        ));
    }
    waiting::for_replica(server, &plan.found, &plan.name).await?;
    let query = format!(
        "SELECT xxHash64(formatRow('RowBinary', {})) FROM {} WHERE {} LIMIT {MAX_ROWS_READ}",
        plan.statement.column_list,
        plan.name,
        sql::during(plan.table.time_column(), seconds.clone()),
    );
    let found: Vec<u64> = server
        .select_with(&query, plan.found.read_setting().as_slice())
        .await?;
    let was_cut_short = found.len() == MAX_ROWS_READ;
    let insert = insert.clone();
    let comparing = tokio::task::spawn_blocking(move || compare(&insert, found));
    let mut findings = comparing.await.map_err(ExportError::fatal)?;
    if was_cut_short && findings.lacks_rows {
        return Err(ExportError::Fatal(format!(
            "more than {MAX_ROWS_READ} rows share its time"
        )));
    }
    findings.keeps_every_row = plan.found.keeps_every_row();
    warn_of(&findings, &plan.name);
    Ok(findings)
}

fn compare(insert: &Insert, found: Vec<u64>) -> Findings {
    let mut hashes = Vec::new();
    let mut bytes = Vec::new();
    insert.for_each_row(|_, row| {
        bytes.clear();
        if insert.plan.spell_row(row, &mut bytes).is_ok() {
            hashes.push(XxHash64::oneshot(0, &bytes));
        }
    });
    // For each hash: how many rows have it in the table, less those sent.
    let mut surplus = HashMap::<u64, isize>::new();
    hashes
        .iter()
        .for_each(|hash| *surplus.entry(*hash).or_default() -= 1);
    let mut findings = Findings::default();
    findings.lacks_all = !found.iter().any(|hash| surplus.contains_key(hash));
    for hash in found {
        surplus.entry(hash).and_modify(|count| *count += 1);
    }
    findings.lacks_rows = hashes.iter().any(|hash| surplus[hash] < 0);
    // An insert is stored whole. A surplus of only some rows is from equal records in others.
    if hashes.iter().all(|hash| surplus[hash] > 0) {
        findings.repeated = hashes.len();
    }
    findings
}

fn warn_of(findings: &Findings, table: &str) {
    if let repeated @ 1.. = findings.repeated {
        tracing::warn!(
            "{table} did not recognise a repeated insert: {repeated} rows may be stored twice"
        );
    }
    if findings.lacks_rows {
        let next = if findings.keeps_every_row {
            "they are sent again"
        } else {
            "their source is kept"
        };
        tracing::warn!(
            "{table} accepted a repeated insert, but rows of it cannot be found; {next}"
        );
    }
}
