//! Converters from text to structure.

mod csv;
mod extract;
mod grok_patterns;
mod json;
mod key_value;
mod severity;
mod url;

use super::Body::{Converter, Plain};
use super::Function;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new(
        "ParseJSON(target)",
        "The map or list in JSON text, nested at most 100 deep. A whole number becomes an int, or \
         its digits as a string if no int can hold it. Other numbers become floats.",
        Plain(|args| json::parse(&args.text(0)?)),
    ),
    Function::new(
        "ExtractPatterns(target, pattern)",
        "A map of the regex's named groups, which is empty if it does not match.",
        Converter(extract::with_regex),
    ),
    Function::new(
        "ExtractGrokPatterns(target, pattern, named_captures_only?, pattern_definitions?)",
        "A map of what each `%{NAME:key:type}` matched. The general, HTTPD and syslog patterns \
         are built in; define others as `NAME=regex`.",
        Converter(extract::with_grok),
    ),
    Function::new(
        "ParseKeyValue(target, delimiter?, pair_delimiter?)",
        "A map of strings, from text such as `a=1 b=\"x y\"`.",
        Converter(key_value::parse),
    ),
    Function::new(
        "ToKeyValueString(target, delimiter?, pair_delimiter?, sort_output?)",
        "A map as text such as `a=1 b=\"x y\"`.",
        Converter(key_value::write),
    ),
    Function::new(
        "ParseCSV(target, header, delimiter?, header_delimiter?, mode?)",
        "A map of one row's fields by header. The mode is `strict` (the default), `lazyQuotes` or \
         `ignoreQuotes`.",
        Converter(csv::parse),
    ),
    Function::new(
        "ParseSeverity(target, mapping)",
        "The first level with a criterion that fits: `{\"equals\": [\"err\"]}`, `{\"range\": \
         {\"min\": 1, \"max\": 3}}` or `{\"range\": \"5xx\"}`.",
        Converter(severity::parse),
    ),
    Function::new(
        "URL(uri)",
        "A map of a URL's parts, such as `url.domain`, `url.path` and `url.query`.",
        Plain(|args| url::parse(&args.text(0)?)),
    ),
];
