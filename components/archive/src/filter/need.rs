//! What a record must hold for a text or a pattern to match it.

use freshet_formats::Need;
use regex_syntax::hir::{Hir, HirKind};

/// For a text that is also compared with whole ids.
pub(super) fn of_text(text: &str) -> Need {
    let as_text = Need::Text(text.to_owned());
    match hex::decode(text) {
        Ok(id) if matches!(id.len(), 8 | 16) => Need::Any(vec![as_text, Need::Id(id)]),
        _ => as_text,
    }
}

pub(super) fn of_pattern(pattern: &str) -> Need {
    let parsed = regex_syntax::ParserBuilder::new()
        .utf8(false)
        .build()
        .parse(pattern);
    parsed.map_or(Need::NOTHING, |parsed| of_parsed(&parsed))
}

fn of_parsed(pattern: &Hir) -> Need {
    match pattern.kind() {
        // Hex digits may be those of an id, which can be written in other ways.
        HirKind::Literal(literal) if !literal.0.iter().all(u8::is_ascii_hexdigit) => {
            str::from_utf8(&literal.0).map_or(Need::NOTHING, |text| Need::Text(text.to_owned()))
        }
        HirKind::Capture(group) => of_parsed(&group.sub),
        HirKind::Repetition(repeated) if repeated.min > 0 => of_parsed(&repeated.sub),
        HirKind::Concat(parts) => Need::All(parts.iter().map(of_parsed).collect()),
        HirKind::Alternation(choices) => Need::Any(choices.iter().map(of_parsed).collect()),
        _ => Need::NOTHING,
    }
}
