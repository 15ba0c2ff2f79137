//! The messages that a row stands for, with OTLP's field numbers.

use freshet_model::text::{SPAN_KINDS, STATUS_CODES};
use freshet_model::view::Kind;
use freshet_model::wire::{Fields, put_varint};

use super::cells::Cell;
use super::lists::{EVENTS, EXEMPLARS, LINKS};
use super::put::{self, Typed};
use super::roles::Role;
use super::row::Row;
use crate::record::AnyValue;

const SERVICE: [(Role, &str); 3] = [
    (Role::Service, "service.name"),
    (Role::ServiceNamespace, "service.namespace"),
    (Role::ServiceInstance, "service.instance.id"),
];

/// Appends the fields of the message around the scopes.
pub(super) fn put_resource(row: &Row<'_>, out: &mut Vec<u8>) {
    let mut attributes = Vec::new();
    put::attributes(1, row.map(Role::ResourceAttributes), &mut attributes);
    // Some layouts move these out of the attributes, and others repeat them.
    for (role, key) in SERVICE {
        let key_of = |attribute| Fields(attribute).next()?.bytes;
        let mut keys = Fields(&attributes).filter_map(|field| key_of(field.bytes?));
        if !row.bytes(role).is_empty() && !keys.any(|other| other == key.as_bytes()) {
            put::attribute(1, key.as_bytes(), row.cell(role), &mut attributes);
        }
    }
    put::message(1, out, |out| out.extend(attributes));
    put::text(3, row.bytes(Role::ResourceSchema), out);
}

/// Appends the fields of the message around the records.
pub(super) fn put_scope(row: &Row<'_>, out: &mut Vec<u8>) {
    put::message(1, out, |out| {
        put::text(1, row.bytes(Role::ScopeName), out);
        put::text(2, row.bytes(Role::ScopeVersion), out);
        put::attributes(3, row.map(Role::ScopeAttributes), out);
        put::count(4, row.bits(Role::ScopeDropped), out);
    });
    put::text(3, row.bytes(Role::ScopeSchema), out);
}

/// Appends the fields of a point's `Metric`, and those of its `Sum` or the like.
pub(super) fn put_metric(row: &Row<'_>, metric: &mut Vec<u8>, data: &mut Vec<u8>) {
    put::text(1, row.bytes(Role::Name), metric);
    put::text(2, row.bytes(Role::Description), metric);
    put::text(3, row.bytes(Role::Unit), metric);
    if !matches!(row.kind(), Kind::Gauge | Kind::Summary) {
        put::varint(2, row.bits(Role::Temporality), data);
    }
    if row.kind() == Kind::Sum {
        put::varint(3, row.bits(Role::IsMonotonic), data);
    }
}

/// Appends the record, as a field of the message that holds it.
pub(super) fn put_record(row: &Row<'_>, out: &mut Vec<u8>) {
    match row.kind() {
        Kind::Log => put::message(2, out, |out| log(row, out)),
        Kind::Span => put::message(2, out, |out| span(row, out)),
        _ => put::message(1, out, |out| point(row, out)),
    }
}

fn attributes(field: u64, row: &Row<'_>, out: &mut Vec<u8>) {
    put::attributes(field, row.map(Role::Attributes), out);
    for (name, value) in row.others() {
        put::attribute(field, name.as_bytes(), value, out);
    }
}

fn log(row: &Row<'_>, out: &mut Vec<u8>) {
    put::fixed64(1, row.time(Role::ExactTime, Role::Time), out);
    put::varint(2, row.bits(Role::SeverityNumber), out);
    put::text(3, row.bytes(Role::SeverityText), out);
    put::message(5, out, |out| {
        let body = row.cell(Role::Body);
        if !row.has_json_body()
            || put::with_json(body.bytes(), |value| Typed(value).put(out)).is_none()
        {
            body.put(out);
        }
    });
    attributes(6, row, out);
    put::count(7, row.bits(Role::DroppedAttributes), out);
    put::fixed32(8, row.bits(Role::Flags), out);
    put::id::<16>(9, row.bytes(Role::TraceId), out);
    put::id::<8>(10, row.bytes(Role::SpanId), out);
    put::fixed64(
        11,
        row.time(Role::ExactObservedTime, Role::ObservedTime),
        out,
    );
    put::text(12, row.bytes(Role::EventName), out);
}

fn span(row: &Row<'_>, out: &mut Vec<u8>) {
    let start = row.time(Role::ExactTime, Role::Time);
    let duration = row.cell(Role::Duration).int();
    put::id::<16>(1, row.bytes(Role::TraceId), out);
    put::id::<8>(2, row.bytes(Role::SpanId), out);
    put::text(3, row.bytes(Role::TraceState), out);
    put::id::<8>(4, row.bytes(Role::ParentSpanId), out);
    put::text(5, row.bytes(Role::Name), out);
    put::varint(6, enumerated(row.cell(Role::SpanKind), SPAN_KINDS), out);
    put::fixed64(7, start, out);
    put::fixed64(
        8,
        duration.map_or(0, |duration| start.wrapping_add_signed(duration)),
        out,
    );
    attributes(9, row, out);
    put::count(10, row.bits(Role::DroppedAttributes), out);
    EVENTS.put(11, 9, row, out);
    put::count(12, row.bits(Role::DroppedEvents), out);
    LINKS.put(13, 9, row, out);
    put::count(14, row.bits(Role::DroppedLinks), out);
    put::message(15, out, |out| {
        put::text(2, row.bytes(Role::StatusMessage), out);
        put::varint(3, enumerated(row.cell(Role::StatusCode), STATUS_CODES), out);
    });
    put::fixed32(16, row.bits(Role::Flags), out);
}

/// The number in `cell`, or that of the name it ends in, as `SPAN_KIND_SERVER` and `Server` do.
fn enumerated(cell: &Cell, names: &[&str]) -> u64 {
    let by_name = || {
        let written = cell.bytes().to_ascii_lowercase();
        let is_meant = |name: &&str| written.ends_with(name.to_ascii_lowercase().as_bytes());
        names.iter().position(is_meant).unwrap_or_default() as u64
    };
    cell.int().map_or_else(by_name, i64::cast_unsigned)
}

fn point(row: &Row<'_>, out: &mut Vec<u8>) {
    put::fixed64(2, row.time(Role::ExactStartTime, Role::StartTime), out);
    put::fixed64(3, row.time(Role::ExactTime, Role::Time), out);
    if !matches!(row.kind(), Kind::Gauge | Kind::Sum) {
        put::fixed64(4, row.bits(Role::Count), out);
        put::double(5, row.cell(Role::Sum), out);
    }
    match row.kind() {
        Kind::Histogram => histogram(row, out),
        Kind::ExponentialHistogram => exponential_histogram(row, out),
        Kind::Summary => summary(row, out),
        _ => {
            match row.cell(Role::IntValue).int() {
                Some(whole) => put::optional(6, Some(whole.cast_unsigned()), out),
                None => put::double(4, row.cell(Role::DoubleValue), out),
            }
            EXEMPLARS.put(5, 7, row, out);
            attributes(7, row, out);
            put::count(8, row.bits(Role::Flags), out);
        }
    }
}

fn histogram(row: &Row<'_>, out: &mut Vec<u8>) {
    let counts = row.items(Role::BucketCounts).filter_map(Cell::int);
    let bounds = row.items(Role::Bounds).filter_map(Cell::double);
    put::text(6, &Vec::from_iter(counts.flat_map(i64::to_le_bytes)), out);
    put::text(7, &Vec::from_iter(bounds.flat_map(f64::to_le_bytes)), out);
    EXEMPLARS.put(8, 9, row, out);
    attributes(9, row, out);
    put::count(10, row.bits(Role::Flags), out);
    put::double(11, row.cell(Role::Min), out);
    put::double(12, row.cell(Role::Max), out);
}

fn exponential_histogram(row: &Row<'_>, out: &mut Vec<u8>) {
    attributes(1, row, out);
    put::zigzag(6, row.bits(Role::Scale), out);
    put::fixed64(7, row.bits(Role::ZeroCount), out);
    for (field, offset, counts) in [
        (8, Role::PositiveOffset, Role::PositiveCounts),
        (9, Role::NegativeOffset, Role::NegativeCounts),
    ] {
        let mut packed = Vec::new();
        for count in row.items(counts).filter_map(Cell::int) {
            put_varint(count.cast_unsigned(), &mut packed);
        }
        put::message(field, out, |out| {
            put::zigzag(1, row.bits(offset), out);
            put::text(2, &packed, out);
        });
    }
    put::count(10, row.bits(Role::Flags), out);
    EXEMPLARS.put(11, 1, row, out);
    put::double(12, row.cell(Role::Min), out);
    put::double(13, row.cell(Role::Max), out);
    put::double(14, row.cell(Role::ZeroThreshold), out);
}

fn summary(row: &Row<'_>, out: &mut Vec<u8>) {
    for (quantile, value) in row
        .items(Role::Quantiles)
        .zip(row.items(Role::QuantileValues))
    {
        put::message(6, out, |out| {
            put::double(1, quantile, out);
            put::double(2, value, out);
        });
    }
    attributes(7, row, out);
    put::count(8, row.bits(Role::Flags), out);
}
