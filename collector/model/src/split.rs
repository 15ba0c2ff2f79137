//! Dividing data by record number, in one pass, keeping each record under its resource and scope.

use std::collections::BTreeMap;
use std::mem::take;

use crate::Data;
use crate::otlp::{
    Metric, ResourceLogs, ResourceMetrics, ResourceSpans, ScopeLogs, ScopeMetrics, ScopeSpans,
    metric,
};

/// Gives the piece for each record in turn, or `None` to leave the record out.
type NextPiece<'a> = &'a mut dyn FnMut() -> Option<usize>;
type Pieces<T> = BTreeMap<usize, Vec<T>>;

impl Data {
    /// Sends each record to the piece that `piece_of` gives for its number, or nowhere for `None`.
    ///
    /// Returns the pieces that received a record, in rising order. Groups without records are left
    /// out.
    pub fn divide(self, mut piece_of: impl FnMut(usize) -> Option<usize>) -> Vec<Self> {
        let mut number = 0;
        let next = &mut || {
            number += 1;
            piece_of(number - 1)
        };
        match self {
            Self::Logs(groups) => divide_groups(groups, next)
                .into_values()
                .map(Self::Logs)
                .collect(),
            Self::Metrics(groups) => divide_groups(groups, next)
                .into_values()
                .map(Self::Metrics)
                .collect(),
            Self::Traces(groups) => divide_groups(groups, next)
                .into_values()
                .map(Self::Traces)
                .collect(),
            Self::Rows(groups) => divide_groups(groups, next)
                .into_values()
                .map(Self::Rows)
                .collect(),
        }
    }

    /// Keeps the records whose number `keep` accepts.
    pub fn select(self, mut keep: impl FnMut(usize) -> bool) -> Self {
        let signal = self.signal();
        self.divide(|number| keep(number).then_some(0))
            .pop()
            .unwrap_or(Self::empty(signal))
    }

    /// Keeps only the records whose numbers `keep` is true of.
    pub fn retain(&mut self, keep: impl FnMut(usize) -> bool) {
        let empty = Self::empty(self.signal());
        *self = std::mem::replace(self, empty).select(keep);
    }
}

trait Group: Sized {
    /// Returns one copy of this group for each piece that receives some of its records.
    fn divide(self, next: NextPiece<'_>) -> Vec<(usize, Self)>;
}

impl Group for crate::Rows {
    fn divide(self, next: NextPiece<'_>) -> Vec<(usize, Self)> {
        self.divide_rows(next)
    }
}

fn divide_groups<G: Group>(groups: Vec<G>, next: NextPiece<'_>) -> Pieces<G> {
    let mut pieces = Pieces::new();
    for group in groups {
        for (piece, part) in group.divide(next) {
            pieces.entry(piece).or_default().push(part);
        }
    }
    pieces
}

fn divide_records<R>(records: Vec<R>, next: NextPiece<'_>) -> Pieces<R> {
    let targets: Vec<Option<usize>> = records.iter().map(|_| next()).collect();
    if let Some(&Some(first)) = targets.first()
        && targets.iter().all(|target| *target == Some(first))
    {
        return Pieces::from([(first, records)]);
    }
    let mut pieces = Pieces::new();
    for (record, target) in records.into_iter().zip(targets) {
        if let Some(piece) = target {
            pieces.entry(piece).or_default().push(record);
        }
    }
    pieces
}

/// Puts each piece's children under a copy of `shell`, which has been emptied of its own.
fn wrap<S: Clone, C>(
    shell: S,
    pieces: Pieces<C>,
    fill: impl Fn(&mut S, Vec<C>),
) -> Vec<(usize, S)> {
    std::iter::repeat_n(shell, pieces.len())
        .zip(pieces)
        .map(|(mut copy, (piece, children))| {
            fill(&mut copy, children);
            (piece, copy)
        })
        .collect()
}

macro_rules! group {
    ($group:ty, $children:ident, $divide:ident) => {
        impl Group for $group {
            fn divide(mut self, next: NextPiece<'_>) -> Vec<(usize, Self)> {
                let pieces = $divide(take(&mut self.$children), next);
                wrap(self, pieces, |copy, children| copy.$children = children)
            }
        }
    };
}

group!(ResourceLogs, scope_logs, divide_groups);
group!(ScopeLogs, log_records, divide_records);
group!(ResourceSpans, scope_spans, divide_groups);
group!(ScopeSpans, spans, divide_records);
group!(ResourceMetrics, scope_metrics, divide_groups);
group!(ScopeMetrics, metrics, divide_groups);

impl Group for Metric {
    fn divide(mut self, next: NextPiece<'_>) -> Vec<(usize, Self)> {
        macro_rules! points {
            ($kind:ident, $data:ident) => {{
                let pieces = divide_records(take(&mut $data.data_points), next);
                wrap(self, pieces, |copy, points| {
                    if let Some(metric::Data::$kind(data)) = &mut copy.data {
                        data.data_points = points;
                    }
                })
            }};
        }
        match &mut self.data {
            Some(metric::Data::Gauge(data)) => points!(Gauge, data),
            Some(metric::Data::Sum(data)) => points!(Sum, data),
            Some(metric::Data::Histogram(data)) => points!(Histogram, data),
            Some(metric::Data::ExponentialHistogram(data)) => points!(ExponentialHistogram, data),
            Some(metric::Data::Summary(data)) => points!(Summary, data),
            None => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::otlp::{NumberDataPoint, Sum};

    fn numbered(shape: &[Vec<usize>]) -> Data {
        let mut numbers = 0..;
        let groups = shape.iter().enumerate().map(|(resource, sizes)| {
            let metrics = sizes.iter().enumerate().map(|(index, &size)| {
                let data_points = (&mut numbers)
                    .take(size)
                    .map(|number| NumberDataPoint {
                        time_unix_nano: number,
                        ..Default::default()
                    })
                    .collect();
                let sum = Sum {
                    data_points,
                    aggregation_temporality: 2,
                    is_monotonic: true,
                };
                Metric {
                    name: index.to_string(),
                    data: Some(metric::Data::Sum(sum)),
                    ..Default::default()
                }
            });
            ResourceMetrics {
                schema_url: resource.to_string(),
                scope_metrics: vec![ScopeMetrics {
                    metrics: metrics.collect(),
                    ..Default::default()
                }],
                ..Default::default()
            }
        });
        Data::Metrics(groups.collect())
    }

    fn flatten(data: &Data) -> Vec<(u64, String, String, bool)> {
        let Data::Metrics(groups) = data else {
            unreachable!()
        };
        let mut rows = Vec::new();
        for group in groups {
            for metric in group.scope_metrics.iter().flat_map(|scope| &scope.metrics) {
                let Some(metric::Data::Sum(sum)) = &metric.data else {
                    unreachable!()
                };
                rows.extend(sum.data_points.iter().map(|point| {
                    (
                        point.time_unix_nano,
                        group.schema_url.clone(),
                        metric.name.clone(),
                        sum.is_monotonic,
                    )
                }));
            }
        }
        rows
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pieces_hold_every_record_in_order_under_its_own_groups(
            shape in prop::collection::vec(prop::collection::vec(0..9usize, 0..4), 0..4),
            size in 1..12usize,
        ) {
            let data = numbered(&shape);
            let pieces = data.clone().divide(|number| Some(number / size));
            prop_assert_eq!(pieces.len(), data.records().div_ceil(size));
            prop_assert!(pieces.iter().all(|piece| piece.records() <= size));
            prop_assert_eq!(pieces.iter().flat_map(flatten).collect::<Vec<_>>(), flatten(&data));

            let chosen: Vec<_> = flatten(&data).into_iter().step_by(size).collect();
            prop_assert_eq!(flatten(&data.select(|number| number % size == 0)), chosen);
        }
    }
}
