//! The `transform` processor: runs OTTL statements on each batch, in place.

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, Signal};
use freshet_ottl::{Condition, Context, Statement, for_each};
use freshet_runtime::{Processor, ProcessorFactory};
use serde::Deserialize;

use super::{Config, ErrorMode, Form, Guarded, Loader, NO_PROFILES, Source, any_holds, conclude};

/// The `transform` processor.
pub const TRANSFORM: ProcessorFactory = ProcessorFactory { name: "transform", signals: &Signal::OTLP, build };

const LISTS: [(Signal, &str); 3] = [
    (Signal::Logs, "log_statements"),
    (Signal::Metrics, "metric_statements"),
    (Signal::Traces, "trace_statements"),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct GroupConfig {
    context: Option<String>,
    error_mode: Option<ErrorMode>,
    conditions: Vec<String>,
    statements: Vec<String>,
    shared_cache: bool,
}

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    settings.refuse("profile_statements", NO_PROFILES)?;
    for key in ["flatten_data", "flatten.log"] {
        settings.refuse(key, "records cannot be given a resource each")?;
    }
    let mut lists = Vec::new();
    for (signal, key) in LISTS {
        lists.push((signal, Form::<GroupConfig>::take(&mut settings, key)?));
    }
    let Config { error_mode } = settings.parse()?;
    let mut groups = Vec::new();
    for (signal, list) in lists {
        let loader = Loader { settings: &settings, signal, mode: error_mode };
        match list {
            Form::Flat(statements) => groups.extend(Group::compile(loader, None, &[], &statements)?),
            Form::Grouped(configs) => {
                for (key, config) in configs {
                    groups.extend(Group::load(loader, &key, config)?);
                }
            }
        }
    }
    Ok(Box::new(Transform { groups }))
}

struct Transform {
    groups: Vec<Group>,
}

struct Group {
    signal: Signal,
    context: Context,
    conditions: Vec<Guarded<Condition>>,
    statements: Vec<Guarded<Statement>>,
}

impl Group {
    fn load(loader: Loader<'_>, key: &str, config: GroupConfig) -> Result<Option<Self>, ConfigError> {
        if config.shared_cache {
            let why = "not supported: put the statements that share a cache in one group";
            return Err(loader.settings.error(&format!("{key}.shared_cache"), why));
        }
        Self::compile(
            loader.with_mode(config.error_mode),
            loader.stated_context(key, config.context.as_deref())?,
            &Source::list(&format!("{key}.conditions"), config.conditions),
            &Source::list(&format!("{key}.statements"), config.statements),
        )
    }

    /// There is no group without statements.
    fn compile(
        loader: Loader<'_>,
        stated: Option<Context>,
        conditions: &[Source],
        statements: &[Source],
    ) -> Result<Option<Self>, ConfigError> {
        let Some(first) = statements.first() else { return Ok(None) };
        let context = match stated {
            Some(context) => context,
            None => loader
                .inferred_context(conditions.iter().chain(statements))?
                .ok_or_else(|| loader.no_context(first, Statement::compile))?,
        };
        Ok(Some(Self {
            signal: loader.signal,
            context,
            conditions: loader.compile(conditions, context, Condition::compile)?,
            statements: loader.compile(statements, context, Statement::compile)?,
        }))
    }

    fn apply(&mut self, batch: &mut Batch) -> Result<(), String> {
        let before = records_and_events(batch.data());
        for_each::<String>(batch.data_mut(), self.context, |item| {
            if self.conditions.is_empty() || any_holds(&mut self.conditions, item)? {
                for statement in &mut self.statements {
                    statement.run(|statement| statement.run(item))?;
                }
            }
            Ok(())
        })?;
        if records_and_events(batch.data()) < before {
            batch.receipt().note_dropped();
        }
        Ok(())
    }
}

/// A statement removes some by writing to `metric.data_points` or `span.events`.
fn records_and_events(data: &Data) -> usize {
    let Data::Traces(groups) = data else { return data.records() };
    let spans = groups.iter().flat_map(|group| &group.scope_spans).flat_map(|scope| &scope.spans);
    spans.map(|span| 1 + span.events.len()).sum()
}

impl Processor for Transform {
    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        let signal = batch.signal();
        let mut groups = self.groups.iter_mut().filter(|group| group.signal == signal);
        let outcome = groups.try_for_each(|group| group.apply(&mut batch));
        conclude(batch, outcome, out);
    }
}
