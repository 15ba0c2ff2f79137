//! Checks that rows are really in their table.
//!
//! A server that dies while committing can keep an insert's token without its rows, and then says yes to the retry.
//! Counting would not tell, since other rows share the same times. So the server encodes the rows of those seconds as
//! they were sent and returns a hash of each, and every row sent must be among them, as often as it was sent.

use std::collections::HashMap;
use std::ops::Range;

use twox_hash::XxHash64;

use crate::encode::Insert;
use crate::server::Server;
use crate::sql;

/// Bounds the answer to 16 MB, however many other rows share the time.
const MAX_ROWS_READ: usize = 2_000_000;

/// Whether every row of `pieces` was found. If not, logs why.
pub(crate) async fn verify(server: &Server, insert: &Insert, pieces: Vec<Range<usize>>) -> bool {
    let table = &insert.plan.name;
    match count_missing(server, insert, pieces).await {
        Ok(0) => return true,
        Ok(missing) => tracing::warn!(
            "{table} accepted a repeated insert, but {missing} of its rows cannot be found there; their source is \
             kept, and a replay with --restart stores it again"
        ),
        Err(why) => {
            tracing::warn!("cannot check a repeated insert into {table}, so its source is kept: {why}")
        }
    }
    false
}

async fn count_missing(server: &Server, insert: &Insert, pieces: Vec<Range<usize>>) -> Result<usize, String> {
    let Insert { plan, body, seconds, .. } = insert;
    if plan.has_json {
        return Err("JSON columns do not read back byte for byte".to_owned());
    }
    let query = format!(
        "SELECT xxHash64(formatRow('RowBinary', {})) FROM {} WHERE {} LIMIT {MAX_ROWS_READ}",
        plan.column_list,
        plan.name,
        sql::during(plan.table.time_column(), seconds.clone()),
    );
    let found: Vec<u64> = server.select(&query).await.map_err(|failure| failure.message)?;
    let was_cut_short = found.len() == MAX_ROWS_READ;

    let body = body.clone();
    let compare = move || {
        let mut wanted = HashMap::<u64, usize>::new();
        for piece in pieces {
            body.for_each_row(piece, |row| *wanted.entry(XxHash64::oneshot(0, row)).or_default() += 1)?;
        }
        for hash in found {
            wanted.entry(hash).and_modify(|count| *count = count.saturating_sub(1));
        }
        std::io::Result::Ok(wanted.values().sum())
    };
    let missing = tokio::task::spawn_blocking(compare).await.map_err(|error| error.to_string())?;
    match missing.map_err(|error| error.to_string())? {
        1.. if was_cut_short => Err(format!("more than {MAX_ROWS_READ} rows share its time")),
        missing => Ok(missing),
    }
}
