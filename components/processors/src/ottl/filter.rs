//! The `filter` processor: drops every item of which an OTTL condition is true.

use std::collections::BTreeMap;

use async_trait::async_trait;
use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Signal};
use freshet_ottl::{Condition, Context, Item, may_vary, retain};
use freshet_runtime::{
    Meter, Processor, ProcessorContext, ProcessorFactory, StartError, Transform, TransformError,
};

use super::groups::{Group, Lists, Source};
use super::loader::Loader;
use super::older_filter::OlderFilter;
use super::{Guarded, NO_PROFILES};

/// The `filter` processor.
pub const FILTER: ProcessorFactory =
    ProcessorFactory::new("filter", &Signal::OTLP, build).example(EXAMPLE);

const EXAMPLE: &str = r#"
logs: {log_record: ['IsMatch(body, "[0-3]$")']}
traces: {span: ['IsMatch(name, "[0-3]$")']}
"#;

/// The older form has a list for each context. They are tested in this order.
const OLDER_LISTS: [(Signal, &str, Context); 8] = [
    (Signal::Logs, "logs.resource", Context::Resource),
    (Signal::Logs, "logs.log_record", Context::Log),
    (Signal::Metrics, "metrics.resource", Context::Resource),
    (Signal::Metrics, "metrics.metric", Context::Metric),
    (Signal::Metrics, "metrics.datapoint", Context::DataPoint),
    (Signal::Traces, "traces.resource", Context::Resource),
    (Signal::Traces, "traces.span", Context::Span),
    (Signal::Traces, "traces.spanevent", Context::SpanEvent),
];

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    let older_filters = OlderFilter::take_all(&mut settings)?;
    for key in ["profiles", "profile_conditions"] {
        settings.refuse(key, NO_PROFILES)?;
    }
    let mut older = Vec::new();
    for (signal, key, context) in OLDER_LISTS {
        let Some(texts) = settings.take(key)? else {
            continue;
        };
        let current = Lists::Conditions.key(signal);
        if settings.contains(&current) {
            return Err(settings.error(key, format!("cannot be used together with {current}")));
        }
        older.push(Group {
            context: Some(context),
            ..Lists::Conditions.flat(signal, Source::list(key, texts))
        });
    }
    let (groups, error_mode) = Lists::Conditions.read(&mut settings)?;
    let mut condition_groups = Vec::new();
    for group in older.iter().chain(&groups) {
        condition_groups.extend(ConditionGroup::of_group(&Loader {
            settings: &settings,
            group,
            error_mode,
        })?);
    }
    Ok(Box::new(Filter {
        older_filters,
        condition_groups,
        filtered: Default::default(),
    }))
}

struct Filter {
    older_filters: Vec<OlderFilter>,
    /// For each signal, how many records it has dropped.
    filtered: [Meter; Signal::OTLP.len()],
    condition_groups: Vec<ConditionGroup>,
}

/// The conditions that one group has for one context.
struct ConditionGroup {
    signal: Signal,
    context: Context,
    conditions: Vec<Guarded<Condition>>,
    /// The same data may get other verdicts when it is sent again. Being wrong in this direction
    /// loses nothing.
    may_vary: bool,
}

impl ConditionGroup {
    /// Its outer contexts come first.
    fn of_group(loader: &Loader<'_>) -> Result<Vec<Self>, ConfigError> {
        let mut by_context = BTreeMap::<Context, Vec<&Source>>::new();
        for source in &loader.group.conditions {
            by_context
                .entry(loader.context(&[source], source, Condition::compile)?)
                .or_default()
                .push(source);
        }
        let conditions = |(context, sources): (Context, Vec<&Source>)| {
            let may_vary = sources.iter().any(|source| may_vary(&source.text));
            let conditions = loader.compile(sources, context, Condition::compile)?;
            Ok(Self {
                signal: loader.group.signal,
                context,
                conditions,
                may_vary,
            })
        };
        by_context.into_iter().map(conditions).collect()
    }

    fn apply(&self, batch: &mut Batch) -> Result<(), TransformError> {
        let mut dropped_records = Vec::new();
        let mut verdicts = Vec::new();
        let before = batch.records();
        retain::<TransformError>(batch.data_mut(), self.context, |item| {
            let dropped = any_holds(&self.conditions, item)?;
            dropped_records.extend(item.records().filter(|_| dropped));
            if self.may_vary {
                verdicts.push(u8::from(dropped));
            }
            Ok(!dropped)
        })?;
        // Other rows must get another token, or the database would take them for a repeat and drop
        // them.
        if self.may_vary && !dropped_records.is_empty() {
            batch.pass_through(verdicts);
        }
        batch.note_dropped_records(dropped_records);
        if batch.records() != before {
            batch.note_renumbered();
        }
        Ok(())
    }
}

fn any_holds(conditions: &[Guarded<Condition>], item: &Item<'_>) -> Result<bool, TransformError> {
    for condition in conditions {
        if condition.run(|condition| condition.holds(item))? {
            return Ok(true);
        }
    }
    Ok(false)
}

#[async_trait]
impl Transform for Filter {
    async fn start(&mut self, context: &ProcessorContext) -> Result<(), StartError> {
        let id = context.id.to_string();
        self.filtered = ["logs", "datapoints", "spans"].map(|items| {
            let name = format!("otelcol_processor_filter_{items}_filtered");
            context.counters.status().counter(&name, &[("filter", &id)])
        });
        Ok(())
    }

    fn apply(&self, batch: &mut Batch) -> Result<(), TransformError> {
        let signal = batch.signal();
        let before = batch.records();
        for filter in self
            .older_filters
            .iter()
            .filter(|filter| filter.signal == signal)
        {
            filter.apply(batch);
        }
        for conditions in self
            .condition_groups
            .iter()
            .filter(|conditions| conditions.signal == signal)
        {
            conditions.apply(batch)?;
        }
        if let Some(filtered) = self.filtered.get(signal as usize) {
            filtered.add((before - batch.records()) as u64);
        }
        Ok(())
    }
}
