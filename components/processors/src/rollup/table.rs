//! The series of one connector, under their resources.
//!
//! Everything keeps the order in which it came, so that the same input gives the same output.

use foldhash::fast::RandomState;
use freshet_model::put;
use freshet_model::view::Any;
use indexmap::IndexMap;
use prost::Message;

use super::cell::Cell;

/// Past this, records of new series are counted in one series for each metric.
const MAX_SERIES: usize = 200_000;
/// Past this, a replay closes the earlier half of its windows.
const MAX_CELLS: usize = 200_000;
/// The end of the window of live data, which the next flush decides.
const LIVE: u64 = 0;

#[derive(Clone, Default)]
pub(super) struct Limits {
    /// For each metric of a resource. 0 for no limit.
    pub series_per_metric: usize,
    /// Past this, the resources that have been idle longest are forgotten. 0 for no limit.
    pub resources: usize,
    /// How many nanoseconds each may be idle. 0 for no limit.
    pub resource_expiry: u64,
    pub series_expiry: u64,
}

pub(super) struct Table {
    limits: Limits,
    resources: IndexMap<Vec<u8>, Resource, RandomState>,
    series: usize,
    cells: usize,
    last_flush: u64,
    /// A replay's windows up to here have been closed.
    closed_until: u64,
}

#[derive(Default)]
struct Resource {
    /// A `Resource` of OTLP.
    message: Vec<u8>,
    /// A key is the number of a group of metrics in one byte, and then attributes as field 1.
    series: IndexMap<Vec<u8>, Series, RandomState>,
    /// How many series each group has.
    group_sizes: Vec<usize>,
}

#[derive(Clone, Message)]
struct Series {
    #[prost(uint64, tag = "1")]
    start: u64,
    /// The time of its last point. 0 before the first.
    #[prost(uint64, tag = "2")]
    shown: u64,
    /// The time of the last point that counted something new.
    #[prost(uint64, tag = "3")]
    active: u64,
    #[prost(message, required, tag = "4")]
    total: Cell,
    /// In the order of their windows.
    #[prost(message, repeated, tag = "5")]
    open: Vec<Cell>,
}

/// A data point of each metric of one series' group.
pub(super) struct Point {
    pub resource: usize,
    pub series: usize,
    pub start: u64,
    pub time: u64,
    pub cell: Cell,
    /// A new counter shows 0 first, since a rate is the difference of two points.
    pub counter_is_zero: bool,
}

/// How replayed records are put in windows.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    pub length: u64,
    /// For a record without a time.
    pub default_time: u64,
    /// A window that was closed may get another point.
    pub takes_late_records: bool,
}

/// The table while it takes one batch.
pub(super) struct Tally<'a> {
    table: &'a mut Table,
    windows: Option<Windows>,
    pub overflowed: usize,
    pub late: usize,
    /// Of the records' times.
    pub latest: u64,
}

impl Resource {
    fn insert(&mut self, key: Vec<u8>, series: Series) -> usize {
        let group = group_of(&key);
        self.group_sizes
            .resize(self.group_sizes.len().max(group + 1), 0);
        self.group_sizes[group] += 1;
        self.series.insert_full(key, series).0
    }

    fn last_active(&self) -> u64 {
        let active = |series: &Series| {
            if series.open.is_empty() {
                series.active
            } else {
                u64::MAX
            }
        };
        self.series.values().map(active).max().unwrap_or(0)
    }
}

pub(super) fn group_of(key: &[u8]) -> usize {
    key.first().copied().unwrap_or_default().into()
}

impl Tally<'_> {
    /// The number of the resource with this `key`. `message` is asked for if it is new.
    pub fn resource(&mut self, key: &[u8], message: impl FnOnce() -> Vec<u8>) -> usize {
        let resources = &mut self.table.resources;
        match resources.get_index_of(key) {
            Some(known) => known,
            None if resources.len() >= MAX_SERIES => self.spare_resource(),
            None => {
                resources
                    .insert_full(
                        key.to_vec(),
                        Resource {
                            message: message(),
                            ..Resource::default()
                        },
                    )
                    .0
            }
        }
    }

    /// The one without attributes, which there is always room for.
    fn spare_resource(&mut self) -> usize {
        let entry = self.table.resources.entry(Vec::new());
        let number = entry.index();
        entry.or_default();
        number
    }

    /// Where to count a record of the series `key`.
    #[inline]
    pub fn cell(&mut self, resource: usize, key: &[u8], time: u64) -> &mut Cell {
        let end = self.end_of_window(time);
        let (resource, series) = match self.table.resources[resource].series.get_index_of(key) {
            Some(known) => (resource, known),
            None => self.add_series(resource, key),
        };
        let open = &mut self.table.resources[resource].series[series].open;
        let place = open
            .binary_search_by_key(&end, |cell| cell.end)
            .unwrap_or_else(|place| {
                self.table.cells += 1;
                open.insert(place, Cell::ending(end));
                place
            });
        &mut open[place]
    }

    fn end_of_window(&mut self, time: u64) -> u64 {
        let Some(Windows {
            length,
            default_time,
            takes_late_records,
        }) = self.windows
        else {
            return LIVE;
        };
        let time = if time == 0 { default_time } else { time };
        self.latest = self.latest.max(time);
        let end_after = |time: u64| (time - time % length).saturating_add(length);
        if end_after(time) > self.table.closed_until || takes_late_records {
            return end_after(time);
        }
        self.late += 1;
        end_after(self.table.closed_until)
    }

    /// The numbers of the resource and the series that it goes under.
    #[cold]
    fn add_series(&mut self, mut resource: usize, key: &[u8]) -> (usize, usize) {
        let limit = self.table.limits.series_per_metric;
        let sizes = &self.table.resources[resource].group_sizes;
        let is_over_limit =
            limit > 0 && sizes.get(group_of(key)).is_some_and(|size| *size >= limit);
        let is_full = self.table.series >= MAX_SERIES;
        let mut key = key.to_vec();
        if is_full {
            resource = self.spare_resource();
        }
        if is_full || is_over_limit {
            self.overflowed += 1;
            key.truncate(1);
            put::attribute(1, "otel.metric.overflow", Any::Bool(true), &mut key);
        }
        let Table {
            resources,
            series,
            last_flush,
            ..
        } = &mut *self.table;
        let known = resources[resource].series.get_index_of(&key);
        let number = known.unwrap_or_else(|| {
            *series += 1;
            resources[resource].insert(
                key,
                Series {
                    start: *last_flush,
                    ..Series::default()
                },
            )
        });
        (resource, number)
    }
}

impl Table {
    pub fn new(limits: Limits, now: u64) -> Self {
        Self {
            limits,
            resources: IndexMap::default(),
            series: 0,
            cells: 0,
            last_flush: now,
            closed_until: 0,
        }
    }

    /// Without `windows`, the batch is live.
    pub fn tally(&mut self, windows: Option<Windows>) -> Tally<'_> {
        Tally {
            table: self,
            windows,
            overflowed: 0,
            late: 0,
            latest: 0,
        }
    }

    pub fn has_open_windows(&self) -> bool {
        self.cells > 0
    }

    pub fn resource_message(&self, point: &Point) -> &[u8] {
        &self.resources[point.resource].message
    }

    pub fn key(&self, point: &Point) -> &[u8] {
        let entry = self.resources[point.resource]
            .series
            .get_index(point.series);
        entry.map_or(&[], |(key, _)| key)
    }

    fn all_series(&mut self) -> impl Iterator<Item = (usize, usize, &mut Series)> {
        self.resources
            .values_mut()
            .enumerate()
            .flat_map(|(resource, all)| {
                all.series
                    .values_mut()
                    .enumerate()
                    .map(move |(number, series)| (resource, number, series))
            })
    }

    /// A point for each cumulative series, or for each delta that has counted something. After the
    /// last flush there is no other, so nothing is held back.
    pub fn flush_live(&mut self, now: u64, is_cumulative: bool, is_last: bool) -> Vec<Point> {
        // The clock may have been set back.
        let time = now.max(self.last_flush + 1);
        self.last_flush = time;
        let mut points = Vec::new();
        let mut closed = 0;
        for (resource, number, series) in self.all_series() {
            let fresh = series
                .open
                .first()
                .is_some_and(|cell| cell.end == LIVE)
                .then(|| series.open.remove(0));
            if fresh.is_some() {
                closed += 1;
                series.active = time;
            }
            let (start, cell) = match fresh {
                _ if series.active == 0 => continue,
                None if !is_cumulative => continue,
                Some(cell) if !is_cumulative => (series.start.max(series.shown), cell),
                fresh => {
                    series.total.add(fresh.unwrap_or_default());
                    (series.start, series.total.clone())
                }
            };
            let counter_is_zero = is_cumulative && series.shown == 0 && !is_last;
            series.shown = time;
            points.push(Point {
                resource,
                series: number,
                start,
                time,
                cell,
                counter_is_zero,
            });
        }
        self.cells -= closed;
        points
    }

    /// A time up to which windows must be closed, if there are too many. Otherwise 0.
    pub fn time_to_make_room(&self) -> u64 {
        if self.cells <= MAX_CELLS {
            return 0;
        }
        let all = self
            .resources
            .values()
            .flat_map(|resource| resource.series.values());
        let mut ends = Vec::from_iter(all.flat_map(|series| &series.open).map(|cell| cell.end));
        *ends.select_nth_unstable(self.cells / 2).1
    }

    /// The points of the windows that end no later than `until`, in the order of their time.
    pub fn close_windows(&mut self, until: u64, length: u64, is_cumulative: bool) -> Vec<Point> {
        let mut points = Vec::new();
        let mut closed = 0;
        let mut last_end = self.closed_until;
        for (resource, number, series) in self.all_series() {
            let point = |start, time, cell| Point {
                resource,
                series: number,
                start,
                time,
                cell,
                counter_is_zero: false,
            };
            let due = series.open.partition_point(|cell| cell.end <= until);
            closed += due;
            for cell in series.open.drain(..due) {
                let end = cell.end;
                let begin = end.saturating_sub(length);
                last_end = last_end.max(end);
                series.active = end;
                if !is_cumulative {
                    points.push(point(begin, end, cell));
                    continue;
                }
                if series.shown == 0 {
                    series.start = begin;
                }
                // A rate needs the total at the window's beginning too.
                if series.shown < begin {
                    series.total.exemplars.clear();
                    points.push(point(series.start, begin, series.total.clone()));
                }
                series.total.add(cell);
                series.shown = end;
                points.push(point(series.start, end, series.total.clone()));
            }
        }
        self.cells -= closed;
        self.closed_until = last_end;
        points.sort_by_key(|point| point.time);
        points
    }

    /// Forgets series that hold nothing unsent: all of them, or else those that have expired or
    /// take up room. The numbers in earlier points no longer hold.
    pub fn prune(&mut self, now: u64, forgets_all: bool) {
        let Limits {
            resources,
            resource_expiry,
            series_expiry,
            ..
        } = self.limits;
        let expired_before = |expiry| {
            if expiry == 0 {
                0
            } else {
                now.saturating_sub(expiry)
            }
        };
        let mut resources_since = expired_before(resource_expiry);
        let mut series_since = if forgets_all {
            u64::MAX
        } else {
            expired_before(series_expiry)
        };
        if resources > 0 && self.resources.len() > resources {
            let mut times = Vec::from_iter(self.resources.values().map(Resource::last_active));
            resources_since = resources_since.max(
                *times
                    .select_nth_unstable(self.resources.len() - resources)
                    .1,
            );
        }
        if self.series > MAX_SERIES / 4 * 3 {
            let mut times = Vec::from_iter(self.all_series().map(|(.., series)| series.active));
            let idlest_quarter = *times.select_nth_unstable(self.series / 4).1;
            series_since = series_since.max(idlest_quarter.saturating_add(1).min(now));
        }
        self.resources.retain(|_, resource| {
            resource.series.retain(|key, series| {
                let stays = !series.open.is_empty() || series.active >= series_since;
                resource.group_sizes[group_of(key)] -= usize::from(!stays);
                stays
            });
            !resource.series.is_empty() && resource.last_active() >= resources_since
        });
        self.series = self
            .resources
            .values()
            .map(|resource| resource.series.len())
            .sum();
    }

    pub fn save(&self) -> SavedTable {
        let save = |(key, resource): (&Vec<u8>, &Resource)| SavedResource {
            key: key.clone(),
            message: resource.message.clone(),
            keys: resource.series.keys().cloned().collect(),
            series: resource.series.values().cloned().collect(),
        };
        SavedTable {
            resources: self.resources.iter().map(save).collect(),
            last_flush: self.last_flush,
            closed_until: self.closed_until,
        }
    }

    pub fn restore(limits: Limits, saved: SavedTable) -> Self {
        let mut table = Self::new(limits, saved.last_flush);
        table.closed_until = saved.closed_until;
        for SavedResource {
            key,
            message,
            keys,
            series,
        } in saved.resources
        {
            let resource = table.resources.entry(key).or_default();
            resource.message = message;
            for (key, series) in keys.into_iter().zip(series) {
                table.series += 1;
                table.cells += series.open.len();
                resource.insert(key, series);
            }
        }
        table
    }
}

#[derive(Message)]
pub(super) struct SavedTable {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<SavedResource>,
    #[prost(uint64, tag = "2")]
    last_flush: u64,
    #[prost(uint64, tag = "3")]
    closed_until: u64,
}

#[derive(Message)]
struct SavedResource {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    message: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "3")]
    keys: Vec<Vec<u8>>,
    #[prost(message, repeated, tag = "4")]
    series: Vec<Series>,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LENGTH: u64 = 10;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_record_is_counted_once_and_totals_rise_with_time(
            units in prop::collection::vec((prop::collection::vec((0..6_u8, 20..200_u64), 0..20), 0..200_u64), 1..8),
            is_cumulative: bool,
        ) {
            let limits = Limits { series_per_metric: 4, ..Limits::default() };
            let windows = Windows { length: LENGTH, default_time: 0, takes_late_records: !is_cumulative };
            let mut table = Table::new(limits.clone(), 0);
            let mut shown = std::collections::BTreeMap::<Vec<u8>, Vec<(u64, u64)>>::new();
            for (records, until) in units.iter().chain([&(Vec::new(), u64::MAX)]) {
                let mut tally = table.tally(Some(windows));
                for (series, time) in records {
                    let resource = tally.resource(b"r", Vec::new);
                    tally.cell(resource, &[0, *series], *time).count += 1;
                }
                for point in table.close_windows(*until, LENGTH, is_cumulative) {
                    shown.entry(table.key(&point).to_vec()).or_default().push((point.time, point.cell.count));
                }
                table.prune(*until, !is_cumulative);
                table = Table::restore(limits.clone(), table.save());
            }
            let total = |points: &Vec<(u64, u64)>| match is_cumulative {
                true => points.last().unwrap().1,
                false => points.iter().map(|point| point.1).sum(),
            };
            let records: usize = units.iter().map(|unit| unit.0.len()).sum();
            prop_assert_eq!(shown.values().map(total).sum::<u64>(), records as u64);
            for points in shown.values().filter(|_| is_cumulative) {
                prop_assert!(points[0].1 == 0 && points.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1));
            }
        }
    }

    #[test]
    fn past_the_cap_records_are_still_counted_and_idle_series_make_room() {
        let mut table = Table::new(Limits::default(), 0);
        let mut tally = table.tally(None);
        for number in 0..MAX_SERIES + 5 {
            let resource = tally.resource(b"r", Vec::new);
            tally
                .cell(resource, &[&[0][..], &number.to_le_bytes()].concat(), 0)
                .count += 1;
        }
        assert_eq!(tally.overflowed, 5);
        let points = table.flush_live(10, true, true);
        assert_eq!(
            (points.len(), points.last().unwrap().cell.count),
            (MAX_SERIES + 1, 5)
        );
        table.flush_live(20, true, true);
        table.prune(20, false);
        assert_eq!(table.series, 0);
    }
}
