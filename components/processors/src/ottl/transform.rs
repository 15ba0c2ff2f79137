//! The `transform` processor: runs OTTL statements on each batch, in place.

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, Signal};
use freshet_ottl::{Condition, Context, Statement, for_each};
use freshet_runtime::{Processor, ProcessorFactory};

use super::groups::Lists;
use super::loader::Loader;
use super::{Guarded, NO_PROFILES, any_holds, conclude};

/// The `transform` processor.
pub const TRANSFORM: ProcessorFactory = ProcessorFactory { name: "transform", signals: &Signal::OTLP, build };

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    settings.refuse("profile_statements", NO_PROFILES)?;
    for key in ["flatten_data", "flatten.log"] {
        settings.refuse(key, "records cannot be given a resource each")?;
    }
    let (written, error_mode) = Lists::Statements.read(&mut settings)?;
    let mut groups = Vec::new();
    for group in &written {
        groups.extend(Group::compile(&Loader { settings: &settings, group, error_mode })?);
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
    /// There is no group without statements.
    fn compile(loader: &Loader<'_>) -> Result<Option<Self>, ConfigError> {
        let (conditions, statements) = (&loader.group.conditions, &loader.group.statements);
        let Some(first) = statements.first() else { return Ok(None) };
        let sources = Vec::from_iter(conditions.iter().chain(statements));
        let context = loader.context(&sources, first, Statement::compile)?;
        Ok(Some(Self {
            signal: loader.group.signal,
            context,
            conditions: loader.compile(conditions, context, Condition::compile)?,
            statements: loader.compile(statements, context, Statement::compile)?,
        }))
    }

    fn apply(&self, batch: &mut Batch) -> Result<(), String> {
        let before = span_events(batch.data());
        for_each::<String>(batch.data_mut(), self.context, |item| {
            if self.conditions.is_empty() || any_holds(&self.conditions, item)? {
                for statement in &self.statements {
                    statement.run(|statement| statement.run(item))?;
                }
            }
            Ok(())
        })?;
        if span_events(batch.data()) < before {
            batch.receipt().note_dropped();
        }
        Ok(())
    }
}

/// A statement removes some by writing to `span.events`. None can remove a record.
fn span_events(data: &Data) -> usize {
    let Data::Traces(groups) = data else { return 0 };
    let spans = groups.iter().flat_map(|group| &group.scope_spans).flat_map(|scope| &scope.spans);
    spans.map(|span| span.events.len()).sum()
}

impl Processor for Transform {
    fn process(&mut self, mut batch: Batch, out: &mut Vec<Batch>) {
        let signal = batch.signal();
        let mut groups = self.groups.iter().filter(|group| group.signal == signal);
        let outcome = groups.try_for_each(|group| group.apply(&mut batch));
        conclude(batch, outcome, out);
    }
}
