//! A scraper's `include` and `exclude`.

use freshet_config::{ConfigError, Settings};
use freshet_ottl::go_regex;
use regex::Regex;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum MatchType {
    Strict,
    Regexp,
}

/// An empty list is not asked.
pub(crate) struct Filter {
    include: Vec<Regex>,
    exclude: Vec<Regex>,
}

impl Filter {
    /// Takes `SCRAPER.includeSUFFIX` and `SCRAPER.excludeSUFFIX`, whose names are under `list`.
    pub fn take(
        settings: &mut Settings,
        scraper: &str,
        suffix: &str,
        list: &str,
    ) -> Result<Self, ConfigError> {
        let mut side = |side| take_side(settings, &format!("{scraper}.{side}{suffix}"), list);
        Ok(Self {
            include: side("include")?,
            exclude: side("exclude")?,
        })
    }

    pub fn admits(&self, name: &str) -> bool {
        let has = |patterns: &[Regex]| patterns.iter().any(|pattern| pattern.is_match(name));
        (self.include.is_empty() || has(&self.include)) && !has(&self.exclude)
    }
}

fn take_side(settings: &mut Settings, key: &str, list: &str) -> Result<Vec<Regex>, ConfigError> {
    settings.ignore_go_only(&[&format!("{key}.regexp")]);
    let [type_key, list_key] = ["match_type", list].map(|name| format!("{key}.{name}"));
    let match_type = settings.take(&type_key)?;
    let names: Vec<String> = settings.take(&list_key)?.unwrap_or_default();
    let pattern = |name: String| {
        let pattern = match match_type {
            Some(MatchType::Strict) => format!("^{}$", regex::escape(&name)),
            Some(MatchType::Regexp) => name,
            None => return Err(settings.error(&type_key, "required: strict or regexp")),
        };
        go_regex(&pattern).map_err(|why| settings.error(&list_key, why.to_string()))
    };
    names.into_iter().map(pattern).collect()
}
