//! Which bucket and folder each record belongs in.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use freshet_model::otlp::KeyValue;
use freshet_model::{Data, Origin};
use freshet_runtime::Rejection;
use jiff::Timestamp;
use jiff::tz::Offset;

use super::config::{Attributes, Config, PartitionBy};
use super::format::{attribute, attributes_of};
use super::keys::folder_name;
use crate::period::PLAUSIBLE_YEARS;
use crate::record_time::times_by_resource;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Route {
    pub bucket: String,
    pub folder: String,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}/{}", self.bucket, self.folder)
    }
}

/// The numbers of the records on each route, in order of first use.
#[derive(Default)]
pub(super) struct Routes {
    pub taken: Vec<(Route, Vec<usize>)>,
    pub rejected: Vec<Rejection>,
    positions: HashMap<Route, usize>,
}

impl Routes {
    /// `archived` is the time of the records that are not partitioned by their own.
    pub fn of(
        data: &Data,
        config: &Config,
        origin: Option<&Origin>,
        archived: Timestamp,
    ) -> Result<Self, jiff::Error> {
        let (partition_by, zone) = config.partitioning(origin);
        let mut routes = Self::default();
        let mut first = 0;
        for (resource, times) in times_by_resource(data) {
            let numbers = first..first + times.len();
            first = numbers.end;
            let Route {
                bucket,
                folder: root,
            } = match root_of(attributes_of(resource), config) {
                Ok(root) => root,
                Err(reason) => {
                    routes.rejected.extend(numbers.map(|record| Rejection {
                        record,
                        reason: reason.clone(),
                    }));
                    continue;
                }
            };
            let mut by_time = HashMap::new();
            for (record, nanos) in numbers.zip(times) {
                let time = match partition_by {
                    PartitionBy::UploadTime => archived,
                    PartitionBy::RecordTime => whole_second(nanos).unwrap_or(archived),
                };
                let position = match by_time.get(&time) {
                    Some(position) => *position,
                    None => {
                        let route = Route {
                            bucket: bucket.clone(),
                            folder: config.keys.partition(&root, time, &zone)?,
                        };
                        *by_time.entry(time).or_insert(routes.position(route))
                    }
                };
                routes.taken[position].1.push(record);
            }
        }
        Ok(routes)
    }

    fn position(&mut self, route: Route) -> usize {
        *self.positions.entry(route).or_insert_with_key(|route| {
            self.taken.push((route.clone(), Vec::new()));
            self.taken.len() - 1
        })
    }

    /// The data for each route that is taken.
    pub fn divide(&self, data: &Data) -> Vec<Data> {
        let mut positions = vec![None; data.records()];
        for (position, (_, records)) in self.taken.iter().enumerate() {
            records
                .iter()
                .for_each(|&record| positions[record] = Some(position));
        }
        data.clone().divide(|record| positions[record])
    }
}

fn root_of(resource: &[KeyValue], config: &Config) -> Result<Route, Arc<str>> {
    config.format.accepts(resource).map_err(|why| why.0)?;
    let chosen =
        |key: &str| attribute(resource, key).filter(|value| !key.is_empty() && !value.is_empty());
    let Attributes {
        s3_bucket,
        s3_prefix,
    } = &config.attributes;
    let bucket = match chosen(s3_bucket) {
        Some(name) if is_bucket_name(&name) => name,
        Some(_) => {
            return Err(
                format!("the resource attribute {s3_bucket} is not a bucket's name").into(),
            );
        }
        None => config.bucket.name.clone(),
    };
    let tenant = chosen(s3_prefix).map(|value| folder_name(&value));
    Ok(Route {
        bucket,
        folder: config.keys.root(tenant.as_deref()),
    })
}

/// A name becomes part of a host or a path, and an ARN could lead anywhere.
fn is_bucket_name(name: &str) -> bool {
    (3..=255).contains(&name.len())
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

/// `None` for a time that is unset, or whose folder a replay would not take for a partition in
/// every zone.
pub(super) fn whole_second(nanos: u64) -> Option<Timestamp> {
    let time = Timestamp::from_second((nanos / 1_000_000_000).cast_signed()).ok()?;
    let plausible = |offset: &Offset| PLAUSIBLE_YEARS.contains(&offset.to_datetime(time).year());
    [Offset::MIN, Offset::MAX]
        .iter()
        .all(plausible)
        .then_some(time)
}
