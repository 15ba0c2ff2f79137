//! The table of functions. The reference in the docs is made from it.

mod cases;
mod collections;
mod editors;
mod encodings;
mod flatten;
mod glob;
mod hashes;
mod map_editors;
mod metrics;
mod nested;
mod parsing;
pub(crate) mod patterns;
mod printf;
#[cfg(test)]
mod reference;
mod replace;
mod span_names;
mod strings;
pub(crate) mod tags;
mod telemetry;
mod text;
mod time;
mod types;

use crate::arguments::{Args, Arguments};
use crate::error::{Compiled, Ran};
use crate::value::Value;
use crate::{Context, Item};

pub(crate) type PlainConverter = for<'v, 'i> fn(Args<'v, 'i>) -> Ran<Value<'v>>;
pub(crate) type Converter = Box<dyn for<'v, 'i> Fn(Args<'v, 'i>) -> Ran<Value<'v>> + Send + Sync>;
pub(crate) type Editor = Box<dyn Fn(&Arguments, &mut Item<'_>) -> Ran + Send + Sync>;

pub(crate) struct Function {
    /// Such as `Split(target, delimiter)`, with `?` after an optional parameter. One named
    /// `function` takes a converter.
    pub signature: &'static str,
    /// One sentence for the docs.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test writes the docs"))]
    pub summary: &'static str,
    /// Where it may be used, the outermost first. Empty for anywhere.
    pub contexts: &'static [Context],
    pub body: Body,
}

pub(crate) enum Body {
    Plain(PlainConverter),
    /// A converter that checks or prepares its arguments at load.
    Converter(fn(&Arguments) -> Compiled<Converter>),
    Editor(fn(&mut Arguments) -> Compiled<Editor>),
}

impl Function {
    const fn new(signature: &'static str, summary: &'static str, body: Body) -> Self {
        Self {
            signature,
            summary,
            contexts: &[],
            body,
        }
    }

    const fn only_in(self, contexts: &'static [Context]) -> Self {
        Self { contexts, ..self }
    }

    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    /// Each parameter's name, and whether it is optional.
    pub fn parameters(&self) -> Vec<(&'static str, bool)> {
        let names = self.signature[self.name().len()..]
            .split(['(', ',', ' ', ')'])
            .filter(|name| !name.is_empty());
        names
            .map(|name| (name.trim_end_matches('?'), name.ends_with('?')))
            .collect()
    }
}

/// Under the headings of the docs.
pub(crate) const GROUPS: &[(&str, &[Function])] = &[
    ("Editors of values and lists", editors::FUNCTIONS),
    ("Editors of maps", map_editors::FUNCTIONS),
    ("Editors that replace text", replace::FUNCTIONS),
    ("Editors of metrics", metrics::FUNCTIONS),
    ("Spans and metrics", telemetry::FUNCTIONS),
    ("Types", types::FUNCTIONS),
    ("Strings", strings::FUNCTIONS),
    ("Collections", collections::FUNCTIONS),
    ("Encodings", encodings::FUNCTIONS),
    ("Parsing", parsing::FUNCTIONS),
    ("Time", time::FUNCTIONS),
    ("Hashes and ids", hashes::FUNCTIONS),
    ("Only in Freshet: tags", tags::FUNCTIONS),
    ("Only in Freshet: nested values", nested::FUNCTIONS),
];

/// What the Go collector has and Freshet lacks, so that it is not taken for a typing mistake.
#[rustfmt::skip]
pub(crate) const UNSUPPORTED: &[&str] = &[
    "All", "Any", "CommunityID", "ConvertAttributesToElementsXML", "ConvertTextToElementsXML", "Filter", "Find", "GetXML",
    "InsertXML", "MapEach", "MapKeys", "ParseCEF", "ParseCLF", "ParseELF", "ParseLEEF", "ParseSimplifiedXML", "ParseXML",
    "ProfileID", "Reduce", "RemoveXML", "UserAgent", "When", "aggregate_on_attribute_value", "aggregate_on_attributes",
    "convert_exponential_histogram_to_histogram", "extract_avg_metric", "extract_percentile_metric", "merge_histogram_buckets",
];

pub(crate) fn all() -> impl Iterator<Item = &'static Function> {
    GROUPS.iter().flat_map(|(_, functions)| *functions)
}

pub(crate) fn find(name: &str) -> Option<&'static Function> {
    all().find(|function| function.name() == name)
}
