//! What is wrong with a configuration, and where.

use std::fmt;

/// A fault in the configuration. Displays as `receivers::awss3rehydration::s3_bucket: message`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    path: String,
    message: String,
}

impl ConfigError {
    /// A fault at `path`, which is empty when the configuration as a whole is at fault.
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            message: message.into(),
        }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 128;
    let word = word
        .chars()
        .take(LONGEST_COMPARED)
        .collect::<String>()
        .to_lowercase();
    let distance_if_close = |candidate: &'a str| {
        let lowercase = candidate.to_lowercase();
        let distance = strsim::osa_distance(&word, &lowercase);
        let misspelt = distance <= (word.len().max(lowercase.len()) / 3).max(1);
        let shortened = word.len().min(lowercase.len()) >= 3
            && (lowercase.contains(&word) || word.contains(&lowercase));
        (misspelt || shortened).then_some((distance, candidate))
    };
    candidates
        .into_iter()
        .filter_map(distance_if_close)
        .min()
        .map(|(_, candidate)| candidate)
}

/// The end of a message about a wrong `word`: the nearest of `valid`, or else all of them.
pub(crate) fn advice(word: &str, valid: &[&str]) -> String {
    match nearest(word, valid.iter().copied()) {
        Some(meant) => format!("; did you mean `{meant}`?"),
        None if valid.is_empty() => String::new(),
        None => format!(
            "; expected one of: {}",
            Vec::from_iter(valid.iter().copied().filter(|word| !word.is_empty())).join(", ")
        ),
    }
}

/// `path` with one more key at its end.
pub(crate) fn child_path(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}::{key}")
    }
}

freshet_model::reason! {
    /// A value that cannot be used. Whoever knows its place makes a [`ConfigError`] of it.
    pub struct InvalidValue;
}
