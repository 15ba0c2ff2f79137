//! The `probabilistic_sampler` processor: keeps a share of spans and logs, by their trace id.

use std::borrow::Cow;

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{KeyValue, LogRecord, Span};
use freshet_model::{Batch, Data, Signal, find_attribute};
use freshet_runtime::{
    Counters, Event, Processor, ProcessorContext, ProcessorFactory, StartError, Transform,
    TransformError,
};
use serde::Deserialize;

use super::threshold::{Randomness, Threshold};
use super::trace_state::Notes;

/// The `probabilistic_sampler` processor.
pub const PROBABILISTIC_SAMPLER: ProcessorFactory = ProcessorFactory::new(
    "probabilistic_sampler",
    &[Signal::Logs, Signal::Traces],
    build,
)
.example("sampling_percentage: 90");

const UNDECIDABLE: Event = Event::warning(
    "sampler_undecidable_records",
    "records that could not be sampled",
);
const DEFAULT_PRECISION: u32 = 4;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sampler {
    sampling_percentage: f32,
    #[serde(default)]
    mode: Mode,
    #[serde(default)]
    hash_seed: u32,
    #[serde(default)]
    fail_closed: bool,
    sampling_precision: Option<u32>,
    #[serde(default)]
    attribute_source: Source,
    #[serde(default)]
    from_attribute: String,
    #[serde(default)]
    sampling_priority: String,
    #[serde(skip)]
    counters: Counters,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    #[serde(alias = "")]
    HashSeed,
    Proportional,
    Equalizing,
}

#[derive(Default, PartialEq, Deserialize)]
enum Source {
    #[default]
    #[serde(rename = "traceID")]
    TraceId,
    #[serde(rename = "record")]
    Record,
}

fn build(settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    let sampler: Sampler = settings.parse()?;
    let percent = sampler.sampling_percentage;
    if !percent.is_finite() || percent < 0.0 {
        return Err(settings.error("sampling_percentage", "must be from 0 to 100"));
    } else if !(1..=14).contains(&sampler.precision()) {
        return Err(settings.error("sampling_precision", "must be from 1 to 14"));
    } else if sampler.attribute_source == Source::Record && sampler.from_attribute.is_empty() {
        return Err(settings.error(
            "from_attribute",
            "required, since attribute_source is record",
        ));
    }
    Ok(Box::new(sampler))
}

fn value_of<'a>(attributes: &'a [KeyValue], key: &str) -> Option<&'a Value> {
    find_attribute(attributes, key)?.value.as_ref()
}

fn number(value: &Value) -> Option<f64> {
    match value {
        Value::IntValue(number) => Some(*number as f64),
        Value::DoubleValue(number) => Some(*number),
        _ => None,
    }
}

fn hashed_bytes(value: &Value) -> Option<Cow<'_, [u8]>> {
    let bytes: Cow<'_, [u8]> = match value {
        Value::StringValue(text) => text.as_bytes().into(),
        Value::BytesValue(bytes) => bytes.into(),
        Value::IntValue(number) => number.to_string().into_bytes().into(),
        Value::DoubleValue(number) => number.to_string().into_bytes().into(),
        Value::BoolValue(flag) => flag.to_string().into_bytes().into(),
        _ => return None,
    };
    (!bytes.is_empty()).then_some(bytes)
}

impl Sampler {
    fn precision(&self) -> u32 {
        self.sampling_precision.unwrap_or(DEFAULT_PRECISION)
    }

    fn randomness_of(&self, trace_id: &[u8]) -> Option<Randomness> {
        match self.mode {
            _ if trace_id.iter().all(|byte| *byte == 0) => None,
            Mode::HashSeed => Some(Randomness::of_hash(self.hash_seed, trace_id)),
            _ => Randomness::of_trace_id(trace_id),
        }
    }

    /// The threshold for a record that has these `notes`. An error says why there is none.
    fn threshold(
        &self,
        notes: Option<Notes>,
        own: Option<Randomness>,
    ) -> Result<Threshold, &'static str> {
        let notes = notes.ok_or("an earlier sampler's threshold or randomness is malformed")?;
        if self.mode == Mode::HashSeed && (notes.randomness.is_some() || notes.threshold.is_some())
        {
            return Err("they were sampled before; use the mode proportional or equalizing");
        }
        let randomness = notes
            .randomness
            .or(own)
            .ok_or("they have no trace id, and no from_attribute")?;
        let earlier = notes.threshold.unwrap_or(Threshold::ALWAYS);
        if !earlier.admits(randomness) {
            return Err("by their own threshold they should have been dropped");
        }
        let share = f64::from(self.sampling_percentage.min(100.0)) / 100.0;
        Ok(match self.mode {
            Mode::HashSeed => Threshold::of_hashed_percentage(self.sampling_percentage),
            Mode::Equalizing => Threshold::of_probability(share, self.precision()).max(earlier),
            Mode::Proportional => {
                Threshold::of_probability(share * earlier.probability(), self.precision())
            }
        })
    }

    /// `None` drops the record. Otherwise it is kept, with any new notes.
    fn decide(
        &self,
        notes: Option<Notes>,
        own: Option<Randomness>,
        priority: Option<Threshold>,
    ) -> Option<Option<Notes>> {
        let usual = match (self.threshold(notes, own), priority) {
            (_, Some(Threshold::NEVER)) => return None,
            (Ok(threshold), _) => threshold,
            (Err(_), Some(Threshold::ALWAYS)) => return Some(None),
            (Err(why), _) => {
                self.counters.add(&UNDECIDABLE.because(why), 1);
                return (!self.fail_closed && self.sampling_percentage > 0.0).then_some(None);
            }
        };
        let threshold = priority.map_or(usual, |priority| priority.min(usual));
        let mut notes = notes.unwrap_or_default();
        if self.mode == Mode::HashSeed {
            notes.randomness = own;
        }
        let randomness = notes.randomness.or(own).unwrap_or(Randomness::GREATEST);
        // What an earlier sampler has dropped stays dropped, so a threshold never falls.
        notes.threshold = notes.threshold.max(Some(threshold));
        threshold.admits(randomness).then_some(Some(notes))
    }

    fn keeps_span(&self, span: &mut Span) -> bool {
        let priority = match value_of(&span.attributes, "sampling.priority") {
            Some(Value::StringValue(text)) => text.parse().ok(),
            other => other.and_then(number),
        };
        let priority = match priority {
            Some(0.0) => Some(Threshold::NEVER),
            Some(number) if number > 0.0 => Some(Threshold::ALWAYS),
            _ => None,
        };
        let notes = Notes::of_span(&span.trace_state);
        let verdict = self.decide(notes, self.randomness_of(&span.trace_id), priority);
        if let Some(Some(notes)) = verdict {
            span.trace_state = notes.in_span(&span.trace_state);
        }
        verdict.is_some()
    }

    fn keeps_log(&self, log: &mut LogRecord) -> bool {
        let uses_trace_id = self.attribute_source == Source::TraceId || self.mode != Mode::HashSeed;
        let own = self
            .randomness_of(&log.trace_id)
            .filter(|_| uses_trace_id)
            .or_else(|| {
                let bytes = hashed_bytes(value_of(&log.attributes, &self.from_attribute)?)?;
                Some(Randomness::of_hash(self.hash_seed, &bytes))
            });
        let percent = value_of(&log.attributes, &self.sampling_priority).and_then(number);
        let priority =
            percent.map(|percent| Threshold::of_probability(percent / 100.0, self.precision()));
        let verdict = self.decide(Notes::of_log(&log.attributes), own, priority);
        if let Some(Some(notes)) = verdict {
            notes.put_in_log(&mut log.attributes);
        }
        verdict.is_some()
    }
}

#[async_trait]
impl Transform for Sampler {
    async fn start(&mut self, context: &ProcessorContext) -> Result<(), StartError> {
        self.counters = context.counters.clone();
        Ok(())
    }

    fn apply(&self, batch: &mut Batch) -> Result<(), TransformError> {
        let is_kept: Vec<bool> = match batch.data_mut() {
            Data::Traces(groups) => groups
                .iter_mut()
                .flat_map(|group| &mut group.scope_spans)
                .flat_map(|scope| &mut scope.spans)
                .map(|span| self.keeps_span(span))
                .collect(),
            logs => logs
                .log_records_mut()
                .map(|log| self.keeps_log(log))
                .collect(),
        };
        let dropped = Vec::from_iter((0..is_kept.len()).filter(|number| !is_kept[*number]));
        if !dropped.is_empty() {
            batch.data_mut().retain(|number| is_kept[number]);
            batch.note_dropped_records(dropped);
            batch.note_renumbered();
        }
        Ok(())
    }
}
