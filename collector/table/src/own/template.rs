//! A name in which `%{attribute}` stands for an attribute's value.

use freshet_config::InvalidValue;
use freshet_model::otlp::AnyValue;
use freshet_model::text;

/// No database takes a longer name.
const MAX_VALUE_BYTES: usize = 1024;

/// A name of one part, for a database in whose names a dot means nothing.
#[derive(Debug, Clone)]
pub struct NamePattern {
    template: Template,
    attributes: Vec<String>,
}

impl NamePattern {
    /// Reads text in which `%{KEY}` stands for an attribute.
    pub fn new(text: &str) -> Result<Self, InvalidValue> {
        let (marked, attributes) = mark_attributes(text)?;
        Ok(Self {
            template: Template::new(&marked, &mut 0),
            attributes,
        })
    }

    /// The name, if no attribute decides it.
    pub fn fixed(&self) -> Option<String> {
        self.attributes.is_empty().then(|| self.template.fill(&[]))
    }

    /// The keys of the attributes that are part of the name.
    pub fn attributes(&self) -> &[String] {
        &self.attributes
    }

    /// The name for a record, whose attributes `attribute` looks up.
    pub fn fill<'a>(
        &self,
        attribute: impl Fn(&str) -> Option<&'a AnyValue>,
    ) -> Result<String, InvalidValue> {
        Ok(self.template.fill(&values_of(&self.attributes, attribute)?))
    }
}

pub(super) fn values_of<'a>(
    keys: &[String],
    attribute: impl Fn(&str) -> Option<&'a AnyValue>,
) -> Result<Vec<String>, InvalidValue> {
    let value = |key: &String| match text::of(attribute(key)) {
        value if value.is_empty() => Err(format!(
            "it has no attribute {key}, which the table's name needs"
        )),
        // A server would refuse the very question about such a table, and so hold up the batch's
        // other records.
        value if value.len() > MAX_VALUE_BYTES || value.contains('\0') => Err(format!(
            "its attribute {key} is too long for a table's name, or holds a NUL character"
        )),
        value => Ok(value.into_owned()),
    };
    keys.iter()
        .map(|key| value(key).map_err(InvalidValue))
        .collect()
}

/// Filling it gives one name, whatever the values hold: they are put in after the name has been
/// parsed.
#[derive(Debug, Clone)]
pub(super) struct Template(Vec<Part>);

#[derive(Debug, Clone)]
enum Part {
    Text(String),
    /// An index into the list of attributes.
    Attribute(usize),
}

/// Stands where an attribute did while the name is parsed, as an attribute's key may hold dots and
/// backticks.
const MARK: char = '\0';

/// The text with a mark for each attribute, and the attributes' keys.
pub(super) fn mark_attributes(mut text: &str) -> Result<(String, Vec<String>), InvalidValue> {
    if text.contains(MARK) {
        return Err("it holds a NUL character".into());
    }
    let mut marked = String::new();
    let mut keys = Vec::new();
    while let Some((before, rest)) = text.split_once("%{") {
        let (key, after) = rest.split_once('}').ok_or("a %{ is never closed")?;
        if key.trim().is_empty() {
            return Err("%{} names no attribute".into());
        }
        marked.extend([before, "\0"]);
        keys.push(key.trim().to_owned());
        text = after;
    }
    Ok((marked + text, keys))
}

impl Template {
    /// From marked text. `next` counts the marks met so far.
    pub fn new(marked: &str, next: &mut usize) -> Self {
        let mut parts = Vec::new();
        for (index, text) in marked.split(MARK).enumerate() {
            if index > 0 {
                parts.push(Part::Attribute(*next));
                *next += 1;
            }
            parts.push(Part::Text(text.to_owned()));
        }
        Self(parts)
    }

    pub fn fill(&self, values: &[String]) -> String {
        let parts = self.0.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::Attribute(index) => &values[*index],
        });
        parts.collect()
    }
}
