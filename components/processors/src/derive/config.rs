//! The settings of `derive`, and what they are checked into.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use regex::Regex;
use serde::Deserialize;

use super::arithmetic::{Adjustment, Arithmetic, Decrease, Formula};

const NUMBERED_KEYS: usize = 20;
const DEFAULT_EXPIRY: GoDuration = GoDuration(Duration::from_secs(24 * 3600));
const DEFAULT_MAX_SERIES: usize = 1_000_000;
const DEFAULT_MAX_HELD_RECORDS: usize = 200_000;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    keys: Vec<String>,
    key_pattern: Option<String>,
    tag: Option<String>,
    add_tag_prefix: Option<String>,
    remove_tag_prefix: Option<String>,
    min: Option<f64>,
    max: Option<f64>,
    time_unit_division: Option<bool>,
    counter_mode: bool,
    on_decrease: Option<Decrease>,
    arithmetic: Arithmetic,
    identity: Option<Vec<String>>,
    reorder_window: Option<GoDuration>,
    max_held_records: Option<NonZeroUsize>,
    expire_after: Option<GoDuration>,
    max_series: Option<NonZeroUsize>,
}

/// Durations are in nanoseconds.
pub(super) struct Rules {
    pub selector: Selector,
    pub formula: Formula,
    pub on_decrease: Option<Decrease>,
    pub tagging: Tagging,
    pub identity: Vec<String>,
    /// The user has said what tells series apart, so a value that falls is no sign of a mixture.
    pub has_identity: bool,
    /// As the user set it.
    pub written_window: Option<u64>,
    /// The one in force for the batch in hand.
    pub reorder_window: u64,
    pub max_held_records: usize,
    pub expire_after: u64,
    pub max_series: usize,
}

pub(super) enum Selector {
    Names(BTreeMap<String, Adjustment>),
    Pattern(Regex, Adjustment),
}

pub(super) enum Tagging {
    Fixed(String),
    /// Each ends in a dot, or is empty.
    Prefixes {
        remove: String,
        add: String,
    },
}

impl Rules {
    pub fn new(mut settings: Settings) -> Result<Self, ConfigError> {
        let mut keys = Vec::new();
        for place in (1..=NUMBERED_KEYS).map(|number| format!("key{number}")) {
            keys.extend(settings.take::<String>(&place)?.map(|key| (place, key)));
        }
        settings.refuse(
            "storage",
            "set storage on the receiver, which stores baselines with its progress",
        )?;
        let config: Config = settings.parse()?;
        keys.extend(
            config
                .keys
                .iter()
                .enumerate()
                .map(|(index, key)| (format!("keys.{index}"), key.clone())),
        );
        let selector = Selector::new(&keys, &config, &settings)?;
        check_bounds(&config, &settings)?;
        if config.counter_mode
            && config
                .on_decrease
                .is_some_and(|decrease| decrease != Decrease::Wrap)
        {
            return Err(settings.error(
                "on_decrease",
                "counter_mode: true already means on_decrease: wrap",
            ));
        }

        let dotted = |prefix: Option<String>| {
            prefix
                .filter(|prefix| !prefix.is_empty())
                .map(|prefix| prefix + ".")
                .unwrap_or_default()
        };
        let prefixes = Tagging::Prefixes {
            remove: dotted(config.remove_tag_prefix),
            add: dotted(config.add_tag_prefix),
        };
        let nanos = |duration: GoDuration| u64::try_from(duration.0.as_nanos()).unwrap_or(u64::MAX);
        let Config {
            arithmetic,
            min,
            max,
            ..
        } = config;
        Ok(Self {
            selector,
            formula: Formula {
                arithmetic,
                per_second: config.time_unit_division.unwrap_or(true),
                min,
                max,
            },
            on_decrease: config
                .on_decrease
                .or(config.counter_mode.then_some(Decrease::Wrap)),
            tagging: config.tag.map_or(prefixes, Tagging::Fixed),
            has_identity: config.identity.is_some(),
            identity: config.identity.unwrap_or_default(),
            written_window: config.reorder_window.map(nanos),
            reorder_window: config.reorder_window.map_or(0, nanos),
            max_held_records: config
                .max_held_records
                .map_or(DEFAULT_MAX_HELD_RECORDS, NonZeroUsize::get),
            expire_after: match nanos(config.expire_after.unwrap_or(DEFAULT_EXPIRY)) {
                0 => u64::MAX,
                expiry => expiry,
            },
            max_series: config
                .max_series
                .map_or(DEFAULT_MAX_SERIES, NonZeroUsize::get),
        })
    }

    /// Whether, as in the plugin, samples are taken as they come and each becomes the baseline.
    pub fn follows_arrival(&self) -> bool {
        self.formula.arithmetic == Arithmetic::Fluentd && self.reorder_window == 0
    }
}

fn check_bounds(config: &Config, settings: &Settings) -> Result<(), ConfigError> {
    for (key, bound) in [("min", config.min), ("max", config.max)] {
        if bound.is_some_and(|bound| !bound.is_finite()) {
            return Err(settings.error(key, "must be finite"));
        }
        if config.arithmetic == Arithmetic::Fluentd
            && bound.is_some_and(|bound| bound.fract() != 0.0)
        {
            return Err(settings.error(key, "must be a whole number with arithmetic: fluentd"));
        }
    }
    match config.min.zip(config.max) {
        Some((min, max)) if min >= max => Err(settings.error("min", "must be below max")),
        _ => Ok(()),
    }
}

impl Selector {
    /// `keys` holds each key's place in the settings, and its text.
    fn new(
        keys: &[(String, String)],
        config: &Config,
        settings: &Settings,
    ) -> Result<Self, ConfigError> {
        let parse = |place: &str, text: &str| {
            let (name, adjustment) = text
                .trim()
                .split_once(char::is_whitespace)
                .unwrap_or((text.trim(), ""));
            if name.is_empty() {
                return Err(settings.error(place, "cannot be empty"));
            }
            if config.identity.iter().flatten().any(|field| field == name) {
                return Err(settings.error(place, "a field under identity cannot also be derived"));
            }
            let adjustment = Adjustment::parse(adjustment.trim(), config.arithmetic);
            Ok((
                name.to_owned(),
                adjustment.map_err(|why| settings.error(place, why))?,
            ))
        };
        let names = keys
            .iter()
            .map(|(place, key)| parse(place, key))
            .collect::<Result<BTreeMap<_, _>, _>>()?;
        match &config.key_pattern {
            Some(pattern) => {
                let (pattern, adjustment) = parse("key_pattern", pattern)?;
                let regex = Regex::new(&pattern)
                    .map_err(|why| settings.error("key_pattern", why.to_string()))?;
                Ok(Self::Pattern(regex, adjustment))
            }
            None if names.is_empty() => Err(settings.error("", "set keys, key1 or key_pattern")),
            None => Ok(Self::Names(names)),
        }
    }

    /// The adjustment for `name`, if it is to be derived.
    pub fn select(&self, name: &str) -> Option<Adjustment> {
        match self {
            Self::Names(names) => names.get(name).copied(),
            Self::Pattern(regex, adjustment) => regex.is_match(name).then_some(*adjustment),
        }
    }
}
