//! The operators that move values about: `add`, `remove`, `move`, `copy`, `retain` and `flatten`.

use freshet_config::{ConfigError, Settings};

use super::keys::{Keys, Template};
use super::record::{Field, Record, Root, into_entries, map};
use super::{Edit, Fault};

pub fn add(settings: &mut Settings) -> Result<Edit, ConfigError> {
    let field: Field = settings.required("field")?;
    let value = settings.required("value")?;
    let value = Template::new(settings, "value", value)?;
    Ok(Box::new(move |record| {
        let value = value.fill(record)?;
        field.set(record, value)
    }))
}

pub fn remove(settings: &mut Settings) -> Result<Edit, ConfigError> {
    let field: Field = settings.required("field")?;
    Ok(Box::new(move |record| field.take(record).map(drop)))
}

pub fn r#move(settings: &mut Settings) -> Result<Edit, ConfigError> {
    let from: Field = settings.required("from")?;
    let to: Field = settings.required("to")?;
    Ok(Box::new(move |record| {
        // First, so that a failure loses nothing.
        from.read(record, |value| to.check(value))??;
        let value = from.take(record)?;
        to.set(record, value)
    }))
}

pub fn copy(settings: &mut Settings) -> Result<Edit, ConfigError> {
    let from: Field = settings.required("from")?;
    let to: Field = settings.required("to")?;
    Ok(Box::new(move |record| {
        let value = from.get(record)?;
        to.set(record, value)
    }))
}

/// Of the body, the attributes and the resource, only those that a field is of lose anything.
pub fn retain(settings: &mut Settings) -> Result<Edit, ConfigError> {
    let fields: Vec<Field> = settings.required("fields")?;
    if fields.is_empty() {
        return Err(settings.error("fields", "needs at least one"));
    }
    Ok(Box::new(move |record| {
        let kept = Vec::from_iter(
            fields
                .iter()
                .filter_map(|field| Some((field, field.get(record).ok()?))),
        );
        for root in [Root::Body, Root::Attributes, Root::Resource] {
            if fields.iter().any(|field| field.root == root) {
                Field::root(root).take(record)?;
            }
        }
        kept.into_iter()
            .try_for_each(|(field, value)| field.set(record, value))
    }))
}

pub fn flatten(settings: &mut Settings) -> Result<Edit, ConfigError> {
    let field: Field = settings.required("field")?;
    let mut parent = field.clone();
    if parent.keys.pop().is_none() {
        return Err(settings.error(
            "field",
            "must be inside the body, the attributes or the resource",
        ));
    }
    Ok(Box::new(move |record: &mut Record| {
        let entries = into_entries(field.get(record)?)
            .ok_or_else(|| Fault::from(format!("{field} is not a map")))?;
        field.take(record)?;
        parent.set(record, map(entries))
    }))
}
