//! The settings of `tail_sampling`.

use std::time::Duration;

use freshet_config::{ConfigError, GoDuration, Settings};
use freshet_model::otlp::status::StatusCode;
use freshet_ottl::{Condition, Context};
use regex::RegexSet;
use serde::Deserialize;

use super::policy::{Allowance, Policies, Policy};
use super::span_test::{AttributeTest, MAX_TESTS, SpanTest};
use crate::ottl::{ErrorMode, Guarded};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
const DEFAULT_DECISIONS: usize = 50_000;
const MAX_DECISIONS: usize = 10_000_000;
const DEFAULT_SALT: &str = "default-hash-seed";

pub(super) struct Config {
    pub wait: Duration,
    /// How many decisions are remembered, at the least.
    pub decisions: usize,
    pub tests: Vec<SpanTest>,
    pub policies: Policies,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    decision_wait: Option<GoDuration>,
    num_traces: Option<usize>,
    #[serde(default)]
    decision_cache: CacheKeys,
    policies: Vec<PolicyKeys>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct CacheKeys {
    sampled_cache_size: usize,
    non_sampled_cache_size: usize,
}

/// As in Go, the settings of each type are under a key with its name.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyKeys {
    #[serde(default)]
    name: String,
    r#type: Kind,
    latency: Option<Latency>,
    numeric_attribute: Option<Numeric>,
    string_attribute: Option<Text>,
    boolean_attribute: Option<Flag>,
    probabilistic: Option<Probabilistic>,
    status_code: Option<Statuses>,
    rate_limiting: Option<Rate>,
    span_count: Option<SpanCount>,
    trace_state: Option<TraceState>,
    ottl_condition: Option<Conditions>,
    and: Option<All>,
    drop: Option<All>,
    not: Option<Not>,
    composite: Option<Composite>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    AlwaysSample,
    Latency,
    NumericAttribute,
    StringAttribute,
    BooleanAttribute,
    Probabilistic,
    StatusCode,
    RateLimiting,
    SpanCount,
    TraceState,
    TraceFlags,
    OttlCondition,
    And,
    Drop,
    Not,
    Composite,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Latency {
    threshold_ms: u64,
    upper_threshold_ms: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Numeric {
    key: String,
    min_value: Option<i64>,
    max_value: Option<i64>,
    #[serde(default)]
    invert_match: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Text {
    key: String,
    values: Vec<String>,
    #[serde(default)]
    enabled_regex_matching: bool,
    #[serde(default)]
    invert_match: bool,
    #[serde(rename = "cache_max_size")]
    _cache: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Flag {
    key: String,
    #[serde(default)]
    value: bool,
    #[serde(default)]
    invert_match: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Probabilistic {
    sampling_percentage: f64,
    hash_salt: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Statuses {
    status_codes: Vec<Status>,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Status {
    Ok,
    Error,
    Unset,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rate {
    spans_per_second: u64,
    burst_capacity: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SpanCount {
    min_spans: u64,
    max_spans: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TraceState {
    key: String,
    values: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Conditions {
    span: Vec<String>,
    spanevent: Vec<String>,
    /// A condition that fails is false in every mode.
    error_mode: Option<ErrorMode>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct All {
    #[serde(alias = "drop_sub_policy")]
    and_sub_policy: Vec<PolicyKeys>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Not {
    not_sub_policy: Box<PolicyKeys>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Composite {
    max_total_spans_per_second: u64,
    composite_sub_policy: Vec<PolicyKeys>,
    #[serde(default)]
    rate_allocation: Vec<Allocation>,
    /// Go takes the sub-policies in the order of their list, whatever this says.
    #[serde(rename = "policy_order")]
    _order: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Allocation {
    policy: String,
    percent: u64,
}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, ConfigError> {
        settings.ignore_go_only(&[
            "block_on_overflow",
            "drop_pending_traces_on_shutdown",
            "expected_new_traces_per_sec",
            "sample_on_first_match",
        ]);
        let keys: Keys = settings.parse()?;
        let cached = keys
            .decision_cache
            .sampled_cache_size
            .saturating_add(keys.decision_cache.non_sampled_cache_size);
        let wait = keys.decision_wait.map_or(DEFAULT_WAIT, |wait| wait.0);
        if wait > Duration::from_hours(24) {
            return Err(settings.error("decision_wait", "must be at most 24h"));
        }
        let mut loader = Loader {
            settings: &settings,
            tests: Vec::new(),
            policies: Policies::default(),
        };
        for (index, policy) in keys.policies.into_iter().enumerate() {
            loader.add(&format!("policies.{index}"), policy)?;
        }
        if loader.policies.keeping.is_empty() {
            return Err(settings.error(
                "policies",
                "none keeps a trace; to keep all but some, add one of the type always_sample",
            ));
        } else if loader.tests.len() > MAX_TESTS {
            return Err(settings.error(
                "policies",
                format!("at most {MAX_TESTS} may look at single spans"),
            ));
        }
        Ok(Self {
            wait,
            decisions: keys
                .num_traces
                .unwrap_or(DEFAULT_DECISIONS)
                .max(cached)
                .clamp(1, MAX_DECISIONS),
            tests: loader.tests,
            policies: loader.policies,
        })
    }
}

struct Loader<'a> {
    settings: &'a Settings,
    tests: Vec<SpanTest>,
    policies: Policies,
}

/// Go reads an upper bound of 0 as none.
fn upper_bound(given: u64) -> u64 {
    if given == 0 { u64::MAX } else { given }
}

impl Loader<'_> {
    fn add(&mut self, place: &str, keys: PolicyKeys) -> Result<(), ConfigError> {
        if keys.r#type == Kind::Drop {
            let parts = self.required(place, "drop", keys.drop)?.and_sub_policy;
            let policy = self.all(&format!("{place}.drop.drop_sub_policy"), parts)?;
            self.policies.dropping.push(policy);
        } else {
            let policy = self.policy(place, keys)?;
            self.policies.keeping.push(policy);
        }
        Ok(())
    }

    fn required<T>(&self, place: &str, key: &str, given: Option<T>) -> Result<T, ConfigError> {
        given.ok_or_else(|| {
            self.settings.error(
                &format!("{place}.{key}"),
                "required for a policy of this type",
            )
        })
    }

    fn any_span(&mut self, test: SpanTest, is_inverted: bool) -> Policy {
        self.tests.push(test);
        let policy = Policy::AnySpan(self.tests.len() - 1);
        if is_inverted {
            Policy::Not(Box::new(policy))
        } else {
            policy
        }
    }

    fn allowance(&mut self, per_second: u64, burst: u64) -> usize {
        self.policies
            .allowances
            .push(Allowance::new(per_second, burst));
        self.policies.allowances.len() - 1
    }

    fn all(&mut self, place: &str, parts: Vec<PolicyKeys>) -> Result<Policy, ConfigError> {
        if parts.is_empty() {
            return Err(self.settings.error(place, "needs at least one policy"));
        }
        let load = |(index, part)| self.policy(&format!("{place}.{index}"), part);
        Ok(Policy::All(
            parts
                .into_iter()
                .enumerate()
                .map(load)
                .collect::<Result<_, _>>()?,
        ))
    }

    fn policy(&mut self, place: &str, keys: PolicyKeys) -> Result<Policy, ConfigError> {
        Ok(match keys.r#type {
            Kind::AlwaysSample => Policy::All(Vec::new()),
            Kind::Latency => {
                let given = self.required(place, "latency", keys.latency)?;
                Policy::Millis(
                    given.threshold_ms.saturating_add(1)..=upper_bound(given.upper_threshold_ms),
                )
            }
            Kind::SpanCount => {
                let given = self.required(place, "span_count", keys.span_count)?;
                Policy::Spans(given.min_spans..=upper_bound(given.max_spans))
            }
            Kind::Probabilistic => {
                let given = self.required(place, "probabilistic", keys.probabilistic)?;
                let salt = given.hash_salt.filter(|salt| !salt.is_empty());
                Policy::hashed(
                    salt.as_deref().unwrap_or(DEFAULT_SALT),
                    given.sampling_percentage,
                )
            }
            Kind::RateLimiting => {
                let given = self.required(place, "rate_limiting", keys.rate_limiting)?;
                let burst = given
                    .burst_capacity
                    .unwrap_or(given.spans_per_second.saturating_mul(2));
                Policy::Within(self.allowance(given.spans_per_second, burst))
            }
            Kind::NumericAttribute => {
                let given = self.required(place, "numeric_attribute", keys.numeric_attribute)?;
                let most = given
                    .max_value
                    .filter(|most| *most != 0 || given.min_value.is_none_or(|least| least <= 0));
                let range = given.min_value.unwrap_or(i64::MIN)..=most.unwrap_or(i64::MAX);
                self.any_span(
                    SpanTest::Attribute(given.key, AttributeTest::Within(range)),
                    given.invert_match,
                )
            }
            Kind::BooleanAttribute => {
                let given = self.required(place, "boolean_attribute", keys.boolean_attribute)?;
                self.any_span(
                    SpanTest::Attribute(given.key, AttributeTest::Is(given.value)),
                    given.invert_match,
                )
            }
            Kind::StringAttribute => {
                let given = self.required(place, "string_attribute", keys.string_attribute)?;
                let test = if given.enabled_regex_matching {
                    let key = format!("{place}.string_attribute.values");
                    let patterns = RegexSet::new(&given.values);
                    AttributeTest::Matches(
                        patterns.map_err(|error| self.settings.error(&key, error.to_string()))?,
                    )
                } else {
                    AttributeTest::OneOf(given.values.into_iter().collect())
                };
                self.any_span(SpanTest::Attribute(given.key, test), given.invert_match)
            }
            Kind::StatusCode => {
                let given = self.required(place, "status_code", keys.status_code)?;
                let code = |status| match status {
                    Status::Ok => StatusCode::Ok as i32,
                    Status::Error => StatusCode::Error as i32,
                    Status::Unset => StatusCode::Unset as i32,
                };
                self.any_span(
                    SpanTest::Status(given.status_codes.into_iter().map(code).collect()),
                    false,
                )
            }
            Kind::TraceState => {
                let TraceState { key, values } =
                    self.required(place, "trace_state", keys.trace_state)?;
                let members = values.iter().map(|value| format!("{key}={value}"));
                self.any_span(SpanTest::TraceState(members.collect()), false)
            }
            Kind::TraceFlags => self.any_span(SpanTest::SampledFlag, false),
            Kind::OttlCondition => {
                let given = self.required(place, "ottl_condition", keys.ottl_condition)?;
                let test = self.conditions(&format!("{place}.ottl_condition"), given)?;
                self.any_span(test, false)
            }
            Kind::And => {
                let parts = self.required(place, "and", keys.and)?.and_sub_policy;
                self.all(&format!("{place}.and.and_sub_policy"), parts)?
            }
            Kind::Not => {
                let inner = self.required(place, "not", keys.not)?.not_sub_policy;
                Policy::Not(Box::new(
                    self.policy(&format!("{place}.not.not_sub_policy"), *inner)?,
                ))
            }
            Kind::Composite => {
                let given = self.required(place, "composite", keys.composite)?;
                self.composite(&format!("{place}.composite"), given)?
            }
            Kind::Drop => {
                return Err(self.settings.error(
                    &format!("{place}.type"),
                    "drop cannot be part of another policy",
                ));
            }
        })
    }

    fn conditions(&self, place: &str, given: Conditions) -> Result<SpanTest, ConfigError> {
        let mode = match given.error_mode {
            Some(ErrorMode::Silent) => ErrorMode::Silent,
            _ => ErrorMode::Ignore,
        };
        let mut all = Vec::new();
        for (key, context, texts) in [
            ("span", Context::Span, given.span),
            ("spanevent", Context::SpanEvent, given.spanevent),
        ] {
            for (index, text) in texts.iter().enumerate() {
                let key = format!("{place}.{key}.{index}");
                let condition = Condition::compile(text, context)
                    .map_err(|error| self.settings.error(&key, error.to_string()))?;
                all.push((context, Guarded::new(condition, mode, self.settings, &key)));
            }
        }
        if all.is_empty() {
            return Err(self
                .settings
                .error(place, "needs a condition under span or spanevent"));
        }
        Ok(SpanTest::Conditions(all))
    }

    fn composite(&mut self, place: &str, given: Composite) -> Result<Policy, ConfigError> {
        let Composite {
            max_total_spans_per_second: total,
            composite_sub_policy: parts,
            rate_allocation: shares,
            ..
        } = given;
        if let Some(unknown) = shares
            .iter()
            .find(|share| parts.iter().all(|part| part.name != share.policy))
        {
            let why = format!("no sub-policy is named {}", unknown.policy);
            return Err(self
                .settings
                .error(&format!("{place}.rate_allocation"), why));
        }
        let even_share = total / parts.len().max(1) as u64;
        let mut choices = Vec::new();
        for (index, part) in parts.into_iter().enumerate() {
            let share = shares
                .iter()
                .find(|share| share.policy == part.name && share.percent > 0);
            let rate = share.map_or(even_share, |share| {
                total.saturating_mul(share.percent.min(100)) / 100
            });
            let policy = self.policy(&format!("{place}.composite_sub_policy.{index}"), part)?;
            choices.push((policy, self.allowance(rate, rate)));
        }
        Ok(Policy::FirstOf(choices))
    }
}
