//! The parts of OTLP that several processors reach for.

use freshet_model::Data;
use freshet_model::otlp::{AnyValue, KeyValue, NumberDataPoint, number_data_point};
use freshet_model::totals::NO_RECORDED_VALUE;

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

pub(crate) fn now_nanos() -> u64 {
    jiff::Timestamp::now()
        .as_nanosecond()
        .try_into()
        .unwrap_or(0)
}

pub(crate) fn attribute(key: String, value: AnyValue) -> KeyValue {
    KeyValue {
        key,
        value: Some(value),
        ..KeyValue::default()
    }
}

/// A group that has no resource is given one.
pub(crate) fn edit_resources(data: &mut Data, mut edit: impl FnMut(&mut Vec<KeyValue>)) {
    macro_rules! each_of {
        ($groups:ident) => {
            $groups
                .iter_mut()
                .for_each(|group| edit(&mut group.resource.get_or_insert_default().attributes))
        };
    }
    match data {
        Data::Logs(groups) => each_of!(groups),
        Data::Metrics(groups) => each_of!(groups),
        Data::Traces(groups) => each_of!(groups),
        _ => {}
    }
}

pub(crate) fn recorded_value(point: &NumberDataPoint) -> Option<number_data_point::Value> {
    point.value.filter(|_| point.flags & NO_RECORDED_VALUE == 0)
}
