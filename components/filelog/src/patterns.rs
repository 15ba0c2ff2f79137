//! The `include` and `exclude` patterns.

use std::path::{Path, PathBuf};

use freshet_config::{ConfigError, InvalidValue, Settings};
use glob::{MatchOptions, Pattern};

const MAX_ALTERNATIVES: usize = 1024;

pub struct Patterns {
    include: Vec<Pattern>,
    exclude: Vec<Pattern>,
}

impl Patterns {
    pub fn load(settings: &mut Settings) -> Result<Self, ConfigError> {
        let mut load = |key: &str| {
            let mut all = Vec::new();
            for (index, text) in settings
                .take::<Vec<String>>(key)?
                .unwrap_or_default()
                .iter()
                .enumerate()
            {
                all.extend(
                    compile(text).map_err(|why| settings.error(&format!("{key}.{index}"), why))?,
                );
            }
            Ok::<_, ConfigError>(all)
        };
        Ok(Self {
            include: load("include")?,
            exclude: load("exclude")?,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.include.is_empty()
    }

    pub fn excludes(&self, path: &Path) -> bool {
        any_matches(&self.exclude, path)
    }

    pub fn includes(&self, path: &Path) -> bool {
        any_matches(&self.include, path) && !self.excludes(path)
    }

    /// Everything in the directories where files may match.
    pub fn neighbours(&self) -> impl Iterator<Item = PathBuf> {
        let wider = self
            .include
            .iter()
            .map(|pattern| Path::new(pattern.as_str()).with_file_name("*"));
        wider
            .flat_map(|pattern| glob::glob(&pattern.to_string_lossy()))
            .flatten()
            .flatten()
    }

    /// The paths that match, and the directories that could not be searched.
    pub fn matches(&self) -> impl Iterator<Item = Result<PathBuf, glob::GlobError>> {
        let paths = self
            .include
            .iter()
            .flat_map(|pattern| glob::glob(pattern.as_str()))
            .flatten();
        paths.filter(|found| !self.excludes(found.as_deref().unwrap_or_else(|error| error.path())))
    }
}

fn any_matches(patterns: &[Pattern], path: &Path) -> bool {
    let options = MatchOptions {
        require_literal_separator: true,
        ..MatchOptions::new()
    };
    patterns
        .iter()
        .any(|pattern| pattern.matches_path_with(path, options))
}

/// One pattern for each choice in `{a,b}`.
fn compile(text: &str) -> Result<Vec<Pattern>, InvalidValue> {
    if text.starts_with('~') {
        return Err("`~` is not expanded: write the whole path, or ${env:HOME}".into());
    }
    let mut waiting = vec![text.trim_start_matches("./").to_owned()];
    let mut patterns = Vec::new();
    while let Some(text) = waiting.pop() {
        if let Some((left, after)) = text.split_once('}')
            && let Some((before, choices)) = left.rsplit_once('{')
        {
            waiting.extend(
                choices
                    .split(',')
                    .take(MAX_ALTERNATIVES + 1)
                    .map(|choice| [before, choice, after].concat()),
            );
        } else {
            let text = if text.ends_with("/**") {
                text + "/*"
            } else {
                text
            };
            patterns.push(
                Pattern::new(&text.replace("[^", "[!")).map_err(|error| error.msg.to_owned())?,
            );
        }
        if waiting.len() + patterns.len() > MAX_ALTERNATIVES {
            return Err(format!("its braces make more than {MAX_ALTERNATIVES} patterns").into());
        }
    }
    Ok(patterns)
}
