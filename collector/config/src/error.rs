//! What is wrong with a configuration, and where.

use std::fmt;

/// A fault in the configuration. Displays as `receivers::awss3rehydration::s3_bucket: message`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError {
    path: String,
    message: String,
    /// The other faults of the same configuration. Each is shown on a line of its own.
    others: Vec<ConfigError>,
}

impl ConfigError {
    /// A fault at `path`, which is empty when the configuration as a whole is at fault.
    pub fn new(path: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            path: path.into(),
            message: message.into(),
            others: Vec::new(),
        }
    }

    /// Fails with all the `faults`, if there are any.
    pub fn of_all(mut faults: Vec<Self>) -> Result<(), Self> {
        if faults.is_empty() {
            return Ok(());
        }
        let mut first = faults.remove(0);
        first.others.append(&mut faults);
        Err(first)
    }

    /// Each fault that it stands for, alone.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        let first = Self::new(&self.path, &self.message);
        std::iter::once(first).chain(self.others.iter().cloned())
    }

    /// Whether it may only be there because the key at fault in `earlier` was
    /// [left out](crate::Settings::leave_out).
    pub fn may_follow_from(&self, earlier: &Self) -> bool {
        let is_around = earlier
            .path
            .strip_prefix(&self.path)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with("::"));
        // A misspelt key leaves the right one unset.
        let key = self.path.rsplit("::").next().unwrap_or_default();
        is_around || earlier.message.contains(&format!("`{key}`"))
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.message)?;
        self.others
            .iter()
            .try_for_each(|other| write!(f, "\n{other}"))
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
