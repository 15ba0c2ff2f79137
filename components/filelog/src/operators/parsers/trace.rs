//! Setting a record's trace id, span id and flags from fields in hex.

use freshet_config::{ConfigError, Settings};

use super::text_of;
use crate::operators::record::{Field, Record, Root};
use crate::operators::{Edit, Fault};

pub fn load(settings: &mut Settings, prefix: &str) -> Result<Edit, ConfigError> {
    let mut field = |name| {
        let given = settings.take(&format!("{prefix}{name}.parse_from"))?;
        Ok::<_, ConfigError>(given.unwrap_or(Field::below(Root::Body, name)))
    };
    let [trace_id, span_id, flags] = [field("trace_id")?, field("span_id")?, field("trace_flags")?];
    Ok(Box::new(move |record| {
        let found = [
            bytes(&trace_id, 16, record),
            bytes(&span_id, 8, record),
            bytes(&flags, 1, record),
        ];
        if let Ok(Some(id)) = &found[0] {
            record.log.trace_id.clone_from(id);
        }
        if let Ok(Some(id)) = &found[1] {
            record.log.span_id.clone_from(id);
        }
        if let Ok(Some(flags)) = &found[2] {
            record.log.flags = flags[0].into();
        }
        found.into_iter().try_for_each(|outcome| outcome.map(drop))
    }))
}

/// `None` if the field is missing or empty. A trace id may have only 64 bits.
fn bytes(field: &Field, length: usize, record: &mut Record) -> Result<Option<Vec<u8>>, Fault> {
    if field.read(record, |_| ()).is_err() {
        return Ok(None);
    }
    let digits = text_of(field, record)?;
    let padded = hex::decode(format!("{digits:0>width$}", width = 2 * length));
    let id = padded
        .ok()
        .filter(|id| id.len() == length && [0, 16, 2 * length].contains(&digits.len()));
    let id = id.ok_or_else(|| format!("{field} is not {length} bytes in hex"))?;
    Ok((!digits.is_empty()).then_some(id))
}
