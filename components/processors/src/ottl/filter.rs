//! The `filter` processor: drops every item of which an OTTL condition is true.

use std::collections::BTreeMap;

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Signal};
use freshet_ottl::{Condition, Context, retain};
use freshet_runtime::{Processor, ProcessorFactory};
use serde::Deserialize;

use super::{Config, ErrorMode, Form, Guarded, Loader, NO_PROFILES, Source, any_holds, conclude};

/// The `filter` processor.
pub const FILTER: ProcessorFactory = ProcessorFactory { name: "filter", signals: &Signal::OTLP, build };

const LISTS: [(Signal, &str); 3] = [
    (Signal::Logs, "log_conditions"),
    (Signal::Metrics, "metric_conditions"),
    (Signal::Traces, "trace_conditions"),
];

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

const BEFORE_OTTL: [&str; 6] =
    ["logs.include", "logs.exclude", "metrics.include", "metrics.exclude", "spans.include", "spans.exclude"];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GroupConfig {
    context: Option<String>,
    error_mode: Option<ErrorMode>,
    conditions: Vec<String>,
}

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    for key in BEFORE_OTTL {
        let why = "write OTTL conditions for what to drop, under log_conditions, metric_conditions or trace_conditions";
        settings.refuse(key, why)?;
    }
    for key in ["profiles", "profile_conditions"] {
        settings.refuse(key, NO_PROFILES)?;
    }
    let mut older = Vec::new();
    for (signal, key, context) in OLDER_LISTS {
        let Some(texts) = settings.take(key)? else { continue };
        if let Some((_, current)) = LISTS.iter().find(|list| list.0 == signal && settings.contains(list.1)) {
            return Err(settings.error(key, format!("cannot be used together with {current}")));
        }
        older.push((signal, context, Source::list(key, texts)));
    }
    let mut lists = Vec::new();
    for (signal, key) in LISTS {
        lists.push((signal, Form::<GroupConfig>::take(&mut settings, key)?));
    }
    let Config { error_mode } = settings.parse()?;
    let loader = |signal| Loader { settings: &settings, signal, mode: error_mode };
    let mut filter = Filter { sieves: Vec::new() };
    for (signal, context, conditions) in older {
        filter.add(loader(signal), Some(context), &conditions)?;
    }
    for (signal, list) in lists {
        filter.add_list(loader(signal), list)?;
    }
    Ok(Box::new(filter))
}

struct Filter {
    sieves: Vec<Sieve>,
}

/// The conditions that one group has for one context.
struct Sieve {
    signal: Signal,
    context: Context,
    conditions: Vec<Guarded<Condition>>,
    /// The same data may get other verdicts when it is sent again. Being wrong in this direction loses nothing.
    may_vary: bool,
}

impl Filter {
    fn add_list(&mut self, loader: Loader<'_>, list: Form<GroupConfig>) -> Result<(), ConfigError> {
        match list {
            Form::Flat(conditions) => self.add(loader, None, &conditions),
            Form::Grouped(groups) => groups.into_iter().try_for_each(|(key, group)| {
                self.add(
                    loader.with_mode(group.error_mode),
                    loader.stated_context(&key, group.context.as_deref())?,
                    &Source::list(&format!("{key}.conditions"), group.conditions),
                )
            }),
        }
    }

    /// Adds one group, its outer contexts first.
    fn add(
        &mut self,
        loader: Loader<'_>,
        stated: Option<Context>,
        group: &[Source],
    ) -> Result<(), ConfigError> {
        let mut by_context = BTreeMap::<Context, Vec<&Source>>::new();
        for source in group {
            let context = match stated {
                Some(context) => context,
                None => loader
                    .inferred_context([source])?
                    .ok_or_else(|| loader.no_context(source, Condition::compile))?,
            };
            by_context.entry(context).or_default().push(source);
        }
        for (context, sources) in by_context {
            let may_vary = sources.iter().any(|source| super::may_vary(&source.text));
            let conditions = loader.compile(sources, context, Condition::compile)?;
            self.sieves.push(Sieve { signal: loader.signal, context, conditions, may_vary });
        }
        Ok(())
    }
}

impl Sieve {
    fn apply(&mut self, batch: &mut Batch) -> Result<(), String> {
        let (mut dropped_records, mut verdicts, before) = (Vec::new(), Vec::new(), batch.data().records());
        retain::<String>(batch.data_mut(), self.context, |item| {
            let dropped = any_holds(&mut self.conditions, item)?;
            dropped_records.extend(item.records().filter(|_| dropped));
            if self.may_vary {
                verdicts.push(u8::from(dropped));
            }
            Ok(!dropped)
        })?;
        // Other rows must get another token, or the database would take them for a repeat and drop them.
        if self.may_vary && !dropped_records.is_empty() {
            batch.pass_through(verdicts);
        }
        batch.note_dropped_records(dropped_records);
        if batch.data().records() != before {
            batch.note_renumbered();
        }
        Ok(())
    }
}

impl Processor for Filter {
    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        let signal = batch.signal();
        let mut sieves = self.sieves.iter_mut().filter(|sieve| sieve.signal == signal);
        let outcome = sieves.try_for_each(|sieve| sieve.apply(&mut batch));
        conclude(batch, outcome, out);
    }
}
