//! The settings of `aggregate`.

use std::num::NonZeroUsize;
use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_window::aggregate::{Aggregation, Function, TimeRule, WindowedAggregate, Windowing};
use serde::Deserialize;

use crate::hosting::{Kind, Selection, Series};

/// The handler's fields. Each kind of metric has its own; the results for sums have the same names.
pub(super) const GAUGE: &str = "gauge";
pub(super) const DELTA: &str = "delta";
pub(super) const CUMULATIVE: &str = "cumulative";

const DEFAULT_LATENESS: Duration = Duration::from_secs(120);
const PERIODS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(366 * 24 * 3600);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    period: GoDuration,
    functions: Option<Vec<String>>,
    group_by: Option<Vec<String>>,
    allowed_lateness: Option<GoDuration>,
    expire_after: Option<GoDuration>,
    max_groups: Option<NonZeroUsize>,
}

pub(super) struct Rules {
    pub selection: Selection,
    /// In nanoseconds.
    pub period: u64,
    pub lateness: Duration,
    /// As they were spelled. Each is also the name of a result.
    pub functions: Vec<String>,
    pub group_by: Option<Vec<String>>,
}

pub(super) fn read(mut settings: Settings) -> Result<(Rules, WindowedAggregate), ConfigError> {
    let selection = Selection::take(&mut settings)?;
    let Config {
        period: GoDuration(period),
        functions,
        group_by,
        allowed_lateness,
        expire_after,
        max_groups,
    } = settings.parse()?;
    if !PERIODS.contains(&period) {
        return Err(settings.error("period", "must be from 1s to 8784h"));
    }
    let functions = functions.unwrap_or_else(|| vec!["mean".to_owned()]);
    if functions.is_empty() {
        return Err(settings.error("functions", "cannot be empty"));
    }
    let mut aggregations = vec![
        Aggregation::new(Function::Sum, DELTA, DELTA),
        Aggregation::new(Function::Last, CUMULATIVE, CUMULATIVE),
    ];
    for (index, name) in functions.iter().enumerate() {
        let error = |why: String| settings.error(&format!("functions.{index}"), why);
        if functions[..index].contains(name) {
            return Err(error(format!("{name} is listed twice")));
        }
        aggregations.push(Aggregation::new(
            name.parse::<Function>()
                .map_err(|why| error(why.to_string()))?,
            GAUGE,
            name,
        ));
    }
    let lateness = allowed_lateness.map_or(DEFAULT_LATENESS, |lateness| lateness.0);
    let mut windowing = Windowing::aligned(period, lateness);
    windowing.expire_after = expire_after.map_or(windowing.expire_after, |expiry| expiry.0);
    windowing.max_groups = max_groups.map_or(windowing.max_groups, NonZeroUsize::get);
    let mut handler = WindowedAggregate::new(aggregations, TimeRule::Last, windowing)
        .map_err(|why| settings.error("allowed_lateness", why.to_string()))?;
    handler.set_groups_that_include_end(|key| {
        Series::read(key).is_some_and(|series| matches!(series.kind, Kind::Delta { .. }))
    });
    Ok((
        Rules {
            selection,
            period: period.as_nanos() as u64,
            lateness,
            functions,
            group_by,
        },
        handler,
    ))
}
