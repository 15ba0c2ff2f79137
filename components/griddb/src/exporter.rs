//! The exporter, as the runtime sees it.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use freshet_model::{Cell, Data, Origin, Rows, Shape, Signal, Token};
use freshet_runtime::{ExportError, Exporter, Request, Usage};
use freshet_table::{NamePattern, OwnTableSettings, OwnTables, Tabulated};

use crate::config::{Config, FieldOrder};
use crate::name;
use crate::record::{self, Record};
use crate::server::Server;
use crate::walk::{self, Item};

const NO_CONTAINER: &str = "logs, metrics and traces need a container; set container";

pub(crate) struct GridDb {
    server: Arc<Server>,
    own: OwnTables<Server>,
}

/// A record's container, or the reason for rejecting it.
type Target = Result<String, String>;

impl GridDb {
    pub fn new(config: Config, settings: OwnTableSettings) -> Self {
        let server = Arc::new(Server::new(config));
        Self { own: OwnTables::new(server.clone(), settings), server }
    }

    /// One for each record. `items` are those of `data`.
    fn targets(&self, data: &Data, items: &[Item<'_>]) -> Vec<Target> {
        if let Data::Rows(groups) = data {
            return groups.iter().flat_map(|rows| repeat_n(target_of(rows), rows.len())).collect();
        }
        let pattern = self.server.config.container.as_ref();
        let target = |item: &Item<'_>| {
            name::of_container(pattern.ok_or(NO_CONTAINER)?.fill(|key| item.attribute(key))?)
        };
        items.iter().map(target).collect()
    }

    /// Spellings that GridDB takes for one container share a shape, so that their records stay in order.
    fn shapes(&self, targets: Vec<Target>, signal: Signal) -> Vec<Result<Arc<Shape>, String>> {
        let (mut by_spelling, mut by_container) = (HashMap::new(), HashMap::new());
        let mut shape = |name: String| {
            let shape = by_spelling.entry(name).or_insert_with_key(|name| {
                self.server.losses().named(name);
                let shape = by_container.entry(name.to_ascii_lowercase());
                shape.or_insert_with(|| Arc::new(record::shape(name.clone(), signal))).clone()
            });
            shape.clone()
        };
        targets.into_iter().map(|target| target.map(&mut shape)).collect()
    }
}

/// A dot is an ordinary character in a container's name, and the database is always the exporter's.
fn target_of(rows: &Rows) -> Target {
    let table = &rows.shape().table;
    name::of_container(
        table.database.as_ref().map_or_else(|| table.name.clone(), |first| format!("{first}.{}", table.name)),
    )
}

#[async_trait]
impl Exporter for GridDb {
    fn check(&self, signal: Signal) -> Result<(), String> {
        let config = &self.server.config;
        match signal {
            Signal::Rows => Ok(()),
            _ if config.container.is_none() => Err(NO_CONTAINER.to_owned()),
            Signal::Metrics | Signal::Traces if config.field_order == FieldOrder::Position => {
                Err(format!("field_order: position is for logs, and {signal} have no order of fields"))
            }
            _ => config.columns.as_ref().map_or(Ok(()), |columns| columns.check(signal)),
        }
    }

    async fn prepare(&self, usage: &Usage) -> Result<(), ExportError> {
        self.server
            .holds_only_copy
            .store(usage.replays.iter().any(|replay| replay.deletes_source), Ordering::Relaxed);
        self.server.api.check_connection().await?;
        if let Some(name) = self.server.config.container.as_ref().and_then(NamePattern::fixed) {
            for signal in usage.signals.iter().filter(|signal| **signal != Signal::Rows) {
                self.own.prepare_table(record::shape(name.clone(), *signal)).await?;
            }
        }
        Ok(())
    }

    fn lanes(&self, data: &Data) -> Option<Vec<Arc<str>>> {
        let mut lanes = HashMap::<String, Arc<str>>::new();
        // Records that will be rejected share the empty name, which no container has.
        let lane = |target: Target| {
            let lane = lanes.entry(target.unwrap_or_default());
            lane.or_insert_with_key(|name| name.to_ascii_lowercase().into()).clone()
        };
        Some(self.targets(data, &walk::items(data)).into_iter().map(lane).collect())
    }

    fn encode(&self, data: &Data, origin: Option<&Origin>) -> Result<Box<dyn Request>, ExportError> {
        let (config, items) = (&self.server.config, walk::items(data));
        let shapes = self.shapes(self.targets(data, &items), data.signal());
        // Ids are compared with those that earlier releases stored, so what goes into them must never change.
        let batch =
            origin.map_or_else(Token::fresh, |origin| origin.slice(0..shapes.len()).token()).to_string();
        let mut tabulated = Tabulated::default();
        let mut add = |number: usize, record: &dyn Fn() -> Result<Record<Cell>, String>| {
            tabulated.add(number, || {
                Ok((shapes[number].clone()?, record()?.into_row(format!("{batch}-{number}"))))
            });
        };
        match (data, &config.columns) {
            (Data::Rows(groups), _) => {
                let rows = groups.iter().flat_map(|rows| rows.iter().map(|row| (&rows.shape().columns, row)));
                for (number, (names, row)) in rows.enumerate() {
                    add(number, &|| Ok(Record::of_columns(names, row.to_vec(), 0)));
                }
            }
            (_, Some(columns)) => {
                let visited = columns.for_each(data, |item, row| {
                    let number = item.records().start;
                    add(number, &|| Ok(Record::of_columns(columns.names(), row()?, items[number].time)));
                });
                visited.map_err(ExportError::Fatal)?;
            }
            (_, None) => {
                for (number, item) in items.iter().enumerate() {
                    add(number, &|| match config.field_order {
                        FieldOrder::Name => Ok(Record::by_name(item)),
                        FieldOrder::Position => Record::by_position(item),
                    });
                }
            }
        }
        Ok(self.own.request(tabulated, data.signal(), origin))
    }

    fn destination(&self, _signal: Signal) -> Option<String> {
        Some(self.server.config.label.clone())
    }

    fn summary(&self) -> Vec<String> {
        self.server.losses().summary()
    }
}
