//! The server's time zone.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use freshet_runtime::ExportError;
use freshet_table::zone_named;
use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use tokio::sync::OnceCell;

use crate::connection::{Connection, number};
use crate::sql;

const QUARTER_SECONDS: i64 = 91 * 86_400;
/// Every server can convert the instants from 1971 to 2037.
const CONVERTIBLE_SECONDS: std::ops::Range<i64> = 365 * 86_400..2_145_916_800;
/// What the question about one instant takes in a query, at most.
const QUESTION_BYTES: usize = 100;

#[derive(Default)]
pub(crate) struct ServerZone {
    /// Of a server that has summer time and calls its zone `SYSTEM`. Finding it takes a while.
    identified: OnceCell<TimeZone>,
}

impl ServerZone {
    /// The zone that a session has, given the connection string's `time_zone`, and its offset now.
    pub async fn read(
        &self,
        connection: &mut Connection,
        chosen: Option<&str>,
    ) -> Result<(TimeZone, Offset), ExportError> {
        let set = format!(
            "SET time_zone = {}",
            chosen.map_or("DEFAULT".to_owned(), sql::string)
        );
        connection
            .run(&set)
            .await
            .map_err(|refusal| match refusal {
                // The server's message would repeat the parameter's value.
                ExportError::Fatal(_) => ExportError::Fatal(
                    "it does not know the zone in the parameter time_zone".to_owned(),
                ),
                other => other,
            })?;
        let query = "SELECT @@time_zone, TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), NOW()), \
                     UNIX_TIMESTAMP(CONCAT(YEAR(NOW()), '-07-01')) % 86400 <> \
                     UNIX_TIMESTAMP(CONCAT(YEAR(NOW()), '-01-01')) % 86400";
        let [name, seconds, has_summer_time] = connection.row(query).await?;
        let offset = Offset::from_seconds(number(&seconds)?)
            .map_err(|error| ExportError::Fatal(error.to_string()))?;
        let zone = match zone_named(&name)? {
            Some(zone) => zone,
            None if has_summer_time == "1" => self
                .identified
                .get_or_try_init(|| identify(connection, offset))
                .await?
                .clone(),
            None => TimeZone::fixed(offset),
        };
        Ok((zone, offset))
    }
}

/// The zone whose clocks change when the server's do.
async fn identify(connection: &mut Connection, present: Offset) -> Result<TimeZone, ExportError> {
    let now = Timestamp::now().as_second();
    let seasons = offsets(
        connection,
        &[0, 1, 2, 3].map(|quarters| now - quarters * QUARTER_SECONDS),
    )
    .await?;
    let mut candidates = Vec::new();
    for name in jiff::tz::db().available() {
        candidates
            .extend(zone_named(name.as_str())?.filter(|zone| disagreements(zone, &seasons) == 0));
    }
    let instants = Vec::from_iter(BTreeSet::from_iter(
        candidates.iter().flat_map(around_changes),
    ));
    let history = offsets(connection, &instants).await?;
    let best = candidates
        .into_iter()
        .max_by_key(|zone| Reverse(disagreements(zone, &history)));
    Ok(best.unwrap_or_else(|| {
        tracing::warn!(
            "the MySQL server's time zone is like none in this machine's zone database, so its \
             present offset is used for every date; set the exporter's timezone"
        );
        TimeZone::fixed(present)
    }))
}

/// The second before and the second after each change of the zone's clocks.
fn around_changes(zone: &TimeZone) -> Vec<i64> {
    let changes = zone
        .following(Timestamp::UNIX_EPOCH)
        .map(|change| change.timestamp().as_second());
    let changes = changes.take_while(|second| *second < CONVERTIBLE_SECONDS.end);
    changes
        .filter(|second| CONVERTIBLE_SECONDS.contains(second))
        .flat_map(|second| [second - 1, second])
        .collect()
}

fn disagreements(zone: &TimeZone, offsets: &[(i64, i32)]) -> usize {
    let agrees = |second: i64, offset: i32| {
        Timestamp::from_second(second)
            .is_ok_and(|instant| zone.to_offset(instant).seconds() == offset)
    };
    offsets
        .iter()
        .filter(|(second, offset)| !agrees(*second, *offset))
        .count()
}

/// Each of `instants` with the session's offset then, both in seconds.
async fn offsets(
    connection: &mut Connection,
    instants: &[i64],
) -> Result<Vec<(i64, i32)>, ExportError> {
    let mut offsets = Vec::with_capacity(instants.len());
    for chunk in instants.chunks((connection.max_statement / QUESTION_BYTES).clamp(1, 500)) {
        let question = |second: &i64| {
            format!(", TIMESTAMPDIFF(SECOND, '1970-01-01', FROM_UNIXTIME({second})) - {second}")
        };
        let [answers] = connection
            .row(&format!(
                "SELECT CONCAT_WS(','{})",
                String::from_iter(chunk.iter().map(question))
            ))
            .await?;
        for (second, answer) in chunk.iter().zip(answers.split(',')) {
            offsets.push((*second, number(answer)?));
        }
    }
    Ok(offsets)
}
