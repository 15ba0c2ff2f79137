//! Checks that rows are really in their table.
//!
//! A server that dies while committing can keep an insert's token without its rows, and then says yes to the retry.
//! Counting would not tell, since other rows share the same times. So the server encodes the rows of those seconds as
//! they were sent and returns a hash of each, and every row sent must be among them, as often as it was sent.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use twox_hash::XxHash64;

use crate::body::Body;
use crate::encode::Insert;
use crate::failure::{Cause, Failure};
use crate::server::Server;
use crate::sql;

/// Bounds the answer to 16 MB, however many other rows share the time.
const MAX_ROWS_READ: usize = 2_000_000;

/// What the table holds of some rows that were sent.
pub(crate) struct Findings {
    /// The pieces of which a row is missing.
    pub incomplete: Vec<Range<usize>>,
    /// How many rows are there more often than they were sent.
    pub repeated: usize,
}

pub(crate) async fn verify(
    server: &Server,
    insert: &Insert,
    pieces: Vec<Range<usize>>,
) -> Result<Findings, Failure> {
    let Insert { plan, body, seconds, .. } = insert;
    let impossible = |message: String| Failure { cause: Cause::Setup, message };
    if plan.statement.has_json {
        return Err(impossible("JSON columns do not read back byte for byte".to_owned()));
    }
    let query = format!(
        "SELECT xxHash64(formatRow('RowBinary', {})) FROM {} WHERE {} LIMIT {MAX_ROWS_READ}",
        plan.statement.column_list,
        plan.name,
        sql::during(plan.table.time_column(), seconds.clone()),
    );
    let found: Vec<u64> = server.select(&query).await?;
    let was_cut_short = found.len() == MAX_ROWS_READ;

    let body = body.clone();
    let findings = tokio::task::spawn_blocking(move || compare(&body, pieces, found)).await;
    match findings.unwrap_or_else(|error| Err(error.into())) {
        Ok(findings) if was_cut_short && !findings.incomplete.is_empty() => {
            Err(impossible(format!("more than {MAX_ROWS_READ} rows share its time")))
        }
        findings => findings.map_err(|error| impossible(error.to_string())),
    }
}

fn compare(body: &Body, pieces: Vec<Range<usize>>, found: Vec<u64>) -> io::Result<Findings> {
    // For each hash: how many rows have it in the table, less those sent.
    let mut surplus = HashMap::<u64, isize>::new();
    let mut hashes = Vec::new();
    for piece in &pieces {
        let mut of_piece = Vec::new();
        body.for_each_row(piece.clone(), |row| of_piece.push(XxHash64::oneshot(0, row)))?;
        of_piece.iter().for_each(|hash| *surplus.entry(*hash).or_default() -= 1);
        hashes.push(of_piece);
    }
    for hash in found {
        surplus.entry(hash).and_modify(|count| *count += 1);
    }
    let pieces = pieces.into_iter().zip(&hashes);
    let incomplete =
        pieces.filter(|(_, hashes)| hashes.iter().any(|hash| surplus[hash] < 0)).map(|(piece, _)| piece);
    let repeated = hashes.iter().flatten().filter(|hash| surplus[hash] > 0).count();
    Ok(Findings { incomplete: incomplete.collect(), repeated })
}
