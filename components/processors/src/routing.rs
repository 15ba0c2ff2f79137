//! The `routing` connector: sends records to pipelines by OTTL conditions.

use std::sync::Arc;

use freshet_config::{ComponentId, ConfigError, InvalidValue, Settings};
use freshet_model::{Batch, Data, Signal};
use freshet_ottl::{Condition, Context, Item, RunError, Statement, may_vary};
use freshet_runtime::{Connector, ConnectorFactory, TransformError, to_each};
use serde::Deserialize;

use crate::ottl::{ErrorMode, Guarded};

/// The `routing` connector.
pub const ROUTING: ConnectorFactory = ConnectorFactory::new("routing", &Signal::OTLP, build)
    .example(
        r#"table: [{condition: 'resource.attributes["team"] == nil', pipelines: [$signal/out]}]"#,
    );

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    table: Vec<Entry>,
    #[serde(default)]
    default_pipelines: Vec<ComponentId>,
    error_mode: Option<ErrorMode>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    context: Option<String>,
    statement: Option<String>,
    condition: Option<String>,
    pipelines: Vec<ComponentId>,
    #[serde(default)]
    action: Action,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    #[default]
    Move,
    Copy,
}

enum Test {
    Condition(Condition),
    /// An editor that runs on what it routes.
    Statement(Statement),
}

impl Test {
    fn matches(&self, item: &mut Item<'_>) -> Result<bool, RunError> {
        match self {
            Self::Condition(condition) => condition.holds(item),
            Self::Statement(statement) => statement.run(item),
        }
    }
}

struct Route {
    context: Context,
    test: Guarded<Test>,
    action: Action,
    pipelines: Vec<ComponentId>,
    /// It may choose other records when a unit is sent again, and those must get other tokens.
    may_vary: bool,
}

struct Routing {
    routes: Vec<Route>,
    default_pipelines: Vec<ComponentId>,
}

fn build(settings: Settings) -> Result<Arc<dyn Connector>, ConfigError> {
    let Config {
        table,
        mut default_pipelines,
        error_mode,
    } = settings.parse()?;
    if table.is_empty() {
        return Err(settings.error("table", "needs at least one route"));
    }
    let route = |(index, entry)| {
        let key = format!("table.{index}");
        let guard = |test| Guarded::new(test, error_mode.unwrap_or_default(), &settings, &key);
        let route = Route::new(entry, guard).map_err(|why| settings.error(&key, why))?;
        // A record on which it failed would take the next route as it was, and a connector can set
        // nothing aside.
        if error_mode.is_none()
            && matches!(route.test.code(), Test::Statement(statement) if statement.conceals())
        {
            return Err(settings.error(
                &key,
                "hash or mask values in a transform processor, or set error_mode",
            ));
        }
        Ok(route)
    };
    let routes = table
        .into_iter()
        .enumerate()
        .map(route)
        .collect::<Result<_, _>>()?;
    once_each(&mut default_pipelines);
    Ok(Arc::new(Routing {
        routes,
        default_pipelines,
    }))
}

fn once_each(pipelines: &mut Vec<ComponentId>) {
    pipelines.sort();
    pipelines.dedup();
}

impl Route {
    fn new(
        Entry {
            context,
            statement,
            condition,
            mut pipelines,
            action,
        }: Entry,
        guard: impl FnOnce(Test) -> Guarded<Test>,
    ) -> Result<Self, InvalidValue> {
        let after_route = statement
            .as_deref()
            .and_then(|text| text.trim().strip_prefix("route()"))
            .map(str::trim_start);
        let (text, is_condition) = match (after_route, &statement, &condition) {
            (Some(""), _, None) => ("true", true),
            (Some(rest), _, None) => (
                rest.strip_prefix("where")
                    .ok_or("expected where after route()")?
                    .trim_start(),
                true,
            ),
            (None, Some(statement), None) => (statement.as_str(), false),
            (None, None, Some(condition)) => (condition.as_str(), true),
            _ => return Err("needs either a condition or a statement".into()),
        };
        let context = match context {
            Some(name) => name.parse()?,
            None => freshet_ottl::infer_context(text)
                .map_err(|error| error.to_string())?
                .unwrap_or(Context::Resource),
        };
        if context == Context::SpanEvent {
            return Err("a span's events cannot be routed apart from it".into());
        }
        if pipelines.is_empty() {
            return Err("needs at least one pipeline".into());
        }
        once_each(&mut pipelines);
        let test = match is_condition {
            true => Condition::compile(text, context).map(Test::Condition),
            false => Statement::compile(text, context).map(Test::Statement),
        };
        Ok(Self {
            context,
            test: guard(test.map_err(|error| error.to_string())?),
            action,
            pipelines,
            may_vary: may_vary(text),
        })
    }

    /// Which records match, of those that no earlier route has `moved`.
    fn select(
        &self,
        data: &mut Data,
        moved: &[Option<usize>],
    ) -> Result<Vec<bool>, TransformError> {
        let mut selected = vec![false; moved.len()];
        freshet_ottl::for_each::<TransformError>(data, self.context, |item| {
            let mut records = item
                .records()
                .filter(|record| moved.get(*record) == Some(&None))
                .peekable();
            if records.peek().is_some() && self.test.run(|test| test.matches(item))? {
                records.for_each(|record| selected[record] = true);
            }
            Ok(())
        })?;
        Ok(selected)
    }
}

impl Connector for Routing {
    fn check(&self, signal: Signal, pipelines: &[ComponentId]) -> Result<(), InvalidValue> {
        if let Some(route) = self
            .routes
            .iter()
            .find(|route| !route.context.occurs_in(signal))
        {
            return Err(format!(
                "{signal} have no {} context; give each signal a connector of its own",
                route.context
            )
            .into());
        }
        let mut named = self
            .routes
            .iter()
            .flat_map(|route| &route.pipelines)
            .chain(&self.default_pipelines);
        match named.find(|pipeline| !pipelines.contains(pipeline)) {
            Some(pipeline) => Err(format!(
                "{pipeline} is not a pipeline of {signal} that has this connector as a receiver"
            )
            .into()),
            None => Ok(()),
        }
    }

    fn route(
        &self,
        mut batch: Batch,
        _: &[ComponentId],
        storing: &[ComponentId],
    ) -> Vec<(ComponentId, Batch)> {
        let mut moved = vec![None; batch.records()];
        let stores =
            |pipelines: &[ComponentId]| pipelines.iter().any(|pipeline| storing.contains(pipeline));
        let mut parts = Vec::new();
        let mut stored = vec![false; moved.len()];
        for (index, route) in self.routes.iter().enumerate() {
            let selected = match route.select(batch.data_mut(), &moved) {
                Ok(selected) => selected,
                Err(reason) => {
                    batch.rejected(reason.to_string());
                    parts
                        .into_iter()
                        .for_each(|(_, part): (_, Batch)| part.delivered());
                    return Vec::new();
                }
            };
            if route.may_vary {
                batch.pass_through(Vec::from_iter(selected.iter().copied().map(u8::from)));
            }
            if stores(&route.pipelines) {
                stored
                    .iter_mut()
                    .zip(&selected)
                    .for_each(|(stored, matched)| *stored |= matched);
            }
            if route.action == Action::Move {
                moved
                    .iter_mut()
                    .zip(selected)
                    .filter(|(_, matched)| *matched)
                    .for_each(|(to, _)| *to = Some(index));
            } else if selected.contains(&true) {
                parts.extend(
                    batch
                        .fork()
                        .divide(|record| (selected.get(record) == Some(&true)).then_some(index)),
                );
            }
        }
        let default_stores = stores(&self.default_pipelines);
        let is_stored =
            |record: usize| stored[record] || (default_stores && moved[record].is_none());
        batch.note_dropped_records(
            (0..moved.len())
                .filter(|record| !is_stored(*record))
                .collect(),
        );
        let rest = self.routes.len();
        parts.extend(
            batch.divide(|record| Some(moved.get(record).copied().flatten().unwrap_or(rest))),
        );
        let deliver = |(index, mut part): (usize, Batch)| {
            part.pass_through(format!("route {index}"));
            to_each(
                part,
                self.routes
                    .get(index)
                    .map_or(&self.default_pipelines, |route| &route.pipelines),
            )
        };
        parts.into_iter().flat_map(deliver).collect()
    }
}
