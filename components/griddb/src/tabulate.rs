//! From records to rows, each for its container.

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::Arc;

use freshet_model::{Cell, Data, Origin, Rows, Shape, Signal, Token};
use freshet_runtime::ExportError;
use freshet_table::{Misfit, Tabulated};

use crate::config::{Config, FieldOrder};
use crate::name;
use crate::record::{self, Record};
use crate::server::GridDb;
use crate::walk::{self, Item};

pub(crate) const NO_CONTAINER: &str = "logs, metrics and traces need a container; set container";

/// A record's container, or the reason for rejecting it.
pub(crate) type ContainerName = Result<String, Misfit>;

impl Config {
    /// One for each record. `items` are those of `data`.
    pub fn containers(&self, data: &Data, items: &[Item<'_>]) -> Vec<ContainerName> {
        if let Data::Rows(groups) = data {
            return groups
                .iter()
                .flat_map(|rows| repeat_n(target_of(rows), rows.len()))
                .collect();
        }
        let pattern = self.container.as_ref();
        let target = |item: &Item<'_>| {
            name::of_container(
                pattern
                    .ok_or(NO_CONTAINER)?
                    .fill(|key| item.attribute(key))?,
            )
        };
        items.iter().map(target).collect()
    }
}

impl GridDb {
    pub fn rows_of(&self, data: &Data, origin: Option<&Origin>) -> Result<Tabulated, ExportError> {
        let config = &self.config;
        let items = walk::items(data);
        let shapes = self.shapes(config.containers(data, &items), data.signal());
        // Ids are compared with those that earlier releases stored, so what goes into them must
        // never change.
        let batch = origin
            .map_or_else(Token::fresh, |origin| origin.slice(0..shapes.len()).token())
            .to_string();
        let mut tabulated = Tabulated::default();
        let mut add = |number: usize, record: &dyn Fn() -> Result<Record<Cell>, Misfit>| {
            tabulated.add(number, || {
                Ok((
                    shapes[number].clone()?,
                    record()?.into_row(format!("{batch}-{number}")),
                ))
            });
        };
        match (data, &config.columns) {
            (Data::Rows(groups), _) => {
                let rows = groups
                    .iter()
                    .flat_map(|rows| rows.iter().map(|row| (&rows.shape().columns, row)));
                for (number, (names, row)) in rows.enumerate() {
                    add(number, &|| Ok(Record::of_columns(names, row.to_vec(), 0)));
                }
            }
            (_, Some(columns)) => {
                let visited = columns.for_each(data, |item, row| {
                    let number = item.records().start;
                    add(number, &|| {
                        Ok(Record::of_columns(
                            columns.names(),
                            row()?,
                            items[number].time,
                        ))
                    });
                });
                visited.map_err(ExportError::fatal)?;
            }
            (_, None) => {
                for (number, item) in items.iter().enumerate() {
                    add(number, &|| match config.field_order {
                        FieldOrder::Name => Ok(Record::by_name(item)),
                        FieldOrder::Position => Ok(Record::by_position(item)?),
                    });
                }
            }
        }
        Ok(tabulated)
    }

    /// Spellings that GridDB takes for one container share a shape, so that their records stay in
    /// order.
    fn shapes(
        &self,
        targets: Vec<ContainerName>,
        signal: Signal,
    ) -> Vec<Result<Arc<Shape>, Misfit>> {
        let mut by_spelling = HashMap::new();
        let mut by_container = HashMap::new();
        let mut shape = |name: String| {
            let shape = by_spelling.entry(name).or_insert_with_key(|name| {
                self.losses().named(name);
                let shape = by_container.entry(name.to_ascii_lowercase());
                shape
                    .or_insert_with(|| Arc::new(record::shape(name.clone(), signal)))
                    .clone()
            });
            shape.clone()
        };
        targets
            .into_iter()
            .map(|target| target.map(&mut shape))
            .collect()
    }
}

/// A dot is an ordinary character in a container's name, and the database is always the exporter's.
fn target_of(rows: &Rows) -> ContainerName {
    let table = &rows.shape().table;
    name::of_container(table.database.as_ref().map_or_else(
        || table.name.clone(),
        |first| format!("{first}.{}", table.name),
    ))
}
