//! The `transform` processor: runs OTTL statements on each batch, in place.

use std::collections::BTreeSet;

use freshet_config::{ConfigError, Settings};
use freshet_model::{Batch, Data, Signal};
use freshet_ottl::{Condition, Context, Item, Statement, for_each};
use freshet_runtime::{Processor, ProcessorFactory, Transform, TransformError};

use super::groups::Lists;
use super::loader::Loader;
use super::quarantine::Quarantine;
use super::{Guarded, NO_PROFILES};

/// The `transform` processor.
pub const TRANSFORM: ProcessorFactory = ProcessorFactory::new("transform", &Signal::OTLP, build)
    .example(r#"log_statements: ['set(log.severity_text, "INFO")']"#);

fn build(mut settings: Settings) -> Result<Box<dyn Processor>, ConfigError> {
    settings.refuse("profile_statements", NO_PROFILES)?;
    for key in ["flatten_data", "flatten.log"] {
        settings.refuse(key, "records cannot be given a resource each")?;
    }
    let (written, error_mode) = Lists::Statements.read(&mut settings)?;
    let mut groups = Vec::new();
    for group in &written {
        groups.extend(Group::compile(&Loader {
            settings: &settings,
            group,
            error_mode,
        })?);
    }
    Ok(Box::new(Statements { groups }))
}

struct Statements {
    groups: Vec<Group>,
}

struct Group {
    signal: Signal,
    context: Context,
    conditions: Vec<Guarded<Condition>>,
    statements: Vec<Guarded<Statement>>,
    /// It redacts and has no `error_mode`, so an item that it fails to redact is set aside.
    sets_aside: bool,
    /// It reads the clock, or makes random ids.
    varies: bool,
}

/// What a group has made of one item.
enum Verdict {
    MayGoOn,
    /// It still holds a value that was to be hidden, because of this failure.
    Exposed(String),
}

impl Group {
    /// There is no group without statements.
    fn compile(loader: &Loader<'_>) -> Result<Option<Self>, ConfigError> {
        let conditions = &loader.group.conditions;
        let statements = &loader.group.statements;
        let Some(first) = statements.first() else {
            return Ok(None);
        };
        let sources = Vec::from_iter(conditions.iter().chain(statements));
        let varies = sources
            .iter()
            .any(|source| freshet_ottl::may_vary(&source.text));
        let context = loader.context(&sources, first, Statement::compile)?;
        let conditions = loader.compile(conditions, context, Condition::compile)?;
        let statements = loader.compile(statements, context, Statement::compile)?;
        let redacts = statements
            .iter()
            .any(|statement| statement.code().redacts());
        let sets_aside = redacts && loader.stated_error_mode().is_none();
        Ok(Some(Self {
            signal: loader.group.signal,
            context,
            conditions,
            statements,
            sets_aside,
            varies,
        }))
    }

    fn apply(
        &self,
        batch: &mut Batch,
        quarantine: Option<&mut Quarantine>,
    ) -> Result<(), TransformError> {
        let before = span_events(batch.data());
        let mut exposed = BTreeSet::new();
        let mut first_failure = None;
        for_each::<TransformError>(batch.data_mut(), self.context, |item| {
            if let Verdict::Exposed(failure) = self.edit(item)? {
                exposed.extend(item.records());
                first_failure.get_or_insert(failure);
            }
            Ok(())
        })?;
        if span_events(batch.data()) < before {
            batch.receipt().note_dropped();
        }
        // They go at once, since a later group could copy what they hold.
        if let Some((quarantine, failure)) = quarantine.zip(first_failure) {
            let reason = format!(
                "{failure}; records that cannot be redacted are set aside (error_mode: ignore \
                 would pass them on as they are)"
            );
            quarantine.take(batch, &exposed, reason);
        }
        Ok(())
    }

    fn edit(&self, item: &mut Item<'_>) -> Result<Verdict, TransformError> {
        if let Some(verdict) = self.turn_away(item)? {
            return Ok(verdict);
        }
        for statement in &self.statements {
            let Err(error) = statement.code().run(item) else {
                continue;
            };
            if self.sets_aside && statement.code().is_needed_by(item) {
                return Ok(Verdict::Exposed(statement.describe(&error)));
            }
            statement.handle(&error)?;
        }
        Ok(Verdict::MayGoOn)
    }

    /// The verdict on an item that the group's conditions do not admit.
    fn turn_away(&self, item: &mut Item<'_>) -> Result<Option<Verdict>, TransformError> {
        if self.conditions.is_empty() {
            return Ok(None);
        }
        let mut verdict = Verdict::MayGoOn;
        for condition in &self.conditions {
            let error = match condition.code().holds(item) {
                Ok(true) => return Ok(None),
                Ok(false) => continue,
                Err(error) => error,
            };
            if self.sets_aside
                && self
                    .statements
                    .iter()
                    .any(|statement| statement.code().is_needed_by(item))
            {
                verdict = Verdict::Exposed(condition.describe(&error));
            } else {
                condition.handle(&error)?;
            }
        }
        Ok(Some(verdict))
    }
}

/// A statement removes some by writing to `span.events`. None can remove a record.
fn span_events(data: &Data) -> usize {
    let Data::Traces(groups) = data else { return 0 };
    let spans = groups
        .iter()
        .flat_map(|group| &group.scope_spans)
        .flat_map(|scope| &scope.spans);
    spans.map(|span| span.events.len()).sum()
}

impl Transform for Statements {
    fn varies(&self) -> bool {
        self.groups.iter().any(|group| group.varies)
    }

    /// An error rejects the batch whole: half-edited data may still hold what was to be redacted.
    fn apply(&self, batch: &mut Batch) -> Result<(), TransformError> {
        let signal = batch.signal();
        let mut groups = self.groups.iter().filter(|group| group.signal == signal);
        let mut quarantine = groups
            .clone()
            .any(|group| group.sets_aside)
            .then(|| Quarantine::new(batch));
        groups.try_for_each(|group| group.apply(batch, quarantine.as_mut()))?;
        if let Some(quarantine) = quarantine {
            quarantine.hand_over(batch);
        }
        Ok(())
    }
}
