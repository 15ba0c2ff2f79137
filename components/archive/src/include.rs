//! Narrowing a source to some files, by their keys or by patterns.

use std::collections::HashSet;

use freshet_config::InvalidValue;
use glob::{MatchOptions, Pattern};

const BY_FOLDERS: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: false,
};

/// Keys, and patterns for keys. Each entry counts as a key, and with `*` or `?` as a pattern too.
#[derive(Debug)]
pub(crate) struct Include {
    keys: HashSet<String>,
    /// Every folder above those keys.
    folders: HashSet<String>,
    /// Each with the patterns of its folders and name.
    patterns: Vec<(Pattern, Vec<Pattern>)>,
}

impl Include {
    pub fn new(entries: Vec<String>) -> Result<Self, InvalidValue> {
        let compile = |text: &str| {
            Pattern::new(text).map_err(|error| format!("{text:?} is no pattern: {}", error.msg))
        };
        let mut patterns = Vec::new();
        let mut folders = HashSet::new();
        for entry in &entries {
            folders.extend(
                entry
                    .match_indices('/')
                    .map(|(slash, _)| entry[..=slash].to_owned()),
            );
            if is_pattern(entry) {
                patterns.push((
                    compile(entry)?,
                    entry.split('/').map(compile).collect::<Result<_, _>>()?,
                ));
            }
        }
        Ok(Self {
            keys: entries.into_iter().collect(),
            folders,
            patterns,
        })
    }

    pub fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// Whether the user has named this very key.
    pub fn names(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    pub fn takes(&self, key: &str) -> bool {
        self.names(key)
            || self
                .patterns
                .iter()
                .any(|(whole, _)| whole.matches_with(key, BY_FOLDERS))
    }

    /// Whether a key that the user has named is below `folder`.
    pub fn leads_to_name(&self, folder: &str) -> bool {
        self.folders.contains(folder) && !self.has_patterns()
    }

    /// Whether anything below `folder` can be taken.
    pub fn enters(&self, folder: &str) -> bool {
        let fits = |parts: &[Pattern]| {
            let mut parts = parts.iter();
            for name in folder.split_terminator('/') {
                match parts.next() {
                    Some(part) if part.as_str() == "**" => return true,
                    Some(part) if part.matches(name) => {}
                    _ => return false,
                }
            }
            parts.next().is_some()
        };
        self.folders.contains(folder) || self.patterns.iter().any(|(_, parts)| fits(parts))
    }
}

/// Whether `text` has a wildcard.
pub fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?'])
}
