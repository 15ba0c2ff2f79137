//! From data to rows of cells, grouped by table and column list.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use freshet_config::InvalidValue;
use freshet_model::{Cell, Data, Rows, Shape, Signal, TableName};
use freshet_runtime::Rejection;

use super::Columns;
use super::template::{Template, mark_attributes, values_of};
use crate::Misfit;

/// Every row may repeat its resource, so a small batch could otherwise grow without bound.
const MAX_BATCH_BYTES: usize = 1 << 30;

/// Rows of one shape, each with the number of its record.
pub(super) struct Group {
    pub rows: Rows,
    pub records: Vec<usize>,
}

/// A batch's records as rows, grouped by shape, and those that make no row.
#[derive(Default)]
pub struct Tabulated {
    /// In the order in which their shapes first appear.
    pub(super) groups: Vec<Group>,
    pub(super) rejected: Vec<Rejection>,
    /// In every row, the places of the times that are not the record's own.
    pub(super) secondary_times: Vec<usize>,
    index: HashMap<Arc<Shape>, usize>,
    bytes: usize,
}

impl Tabulated {
    /// Adds the row that `make` gives for the record numbered `record`, or rejects the record with
    /// its reason.
    pub fn add(
        &mut self,
        record: usize,
        make: impl FnOnce() -> Result<(Arc<Shape>, Vec<Cell>), Misfit>,
    ) {
        let made = match self.bytes {
            ..=MAX_BATCH_BYTES => make(),
            _ => Err("the rows of its batch take more than 1 GiB".into()),
        };
        match made {
            Ok((shape, row)) => {
                self.bytes += row.iter().map(Cell::bytes).sum::<usize>();
                let group = self.group(&shape);
                self.push(group, record, row);
            }
            Err(reason) => self.rejected.push(Rejection {
                record,
                reason: reason.0.into(),
            }),
        }
    }

    fn group(&mut self, shape: &Arc<Shape>) -> usize {
        // Usually the same as for the record before, and that needs no hashing.
        if self
            .groups
            .last()
            .is_some_and(|last| Arc::ptr_eq(last.rows.shape(), shape))
        {
            return self.groups.len() - 1;
        }
        *self.index.entry(shape.clone()).or_insert_with(|| {
            self.groups.push(Group {
                rows: Rows::new(shape.clone()),
                records: Vec::new(),
            });
            self.groups.len() - 1
        })
    }

    fn push(&mut self, group: usize, record: usize, row: impl IntoIterator<Item = Cell>) {
        let Group { rows, records } = &mut self.groups[group];
        match rows.push(row) {
            Ok(()) => records.push(record),
            Err(_) => self.rejected.push(Rejection {
                record,
                reason: "it has not one value for each column".into(),
            }),
        }
    }
}

pub(crate) fn by_shape(groups: &[Rows]) -> Tabulated {
    let mut tabulated = Tabulated::default();
    let mut records = 0..;
    for rows in groups {
        let group = tabulated.group(rows.shape());
        rows.iter()
            .zip(&mut records)
            .for_each(|(row, record)| tabulated.push(group, record, row.iter().cloned()));
    }
    tabulated
}

/// `table` and `columns`.
pub(crate) struct Mapping {
    label: String,
    database: Option<Template>,
    name: Template,
    attributes: Vec<String>,
    columns: Columns,
}

impl Mapping {
    /// An error is about `table`. Those in `columns` are left for [`Self::check`].
    pub fn new(table: &str, columns: BTreeMap<String, String>) -> Result<Self, InvalidValue> {
        let (marked, attributes) = mark_attributes(table)?;
        let parsed = marked.parse::<TableName>().map_err(|why| why.to_string())?;
        let next = &mut 0;
        let database = parsed
            .database
            .as_ref()
            .map(|database| Template::new(database, next));
        Ok(Self {
            label: format!("{table} {columns:?}"),
            database,
            name: Template::new(&parsed.name, next),
            attributes,
            columns: Columns::new(&columns),
        })
    }

    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn check(&self, signal: Signal) -> Result<(), InvalidValue> {
        Ok(self.columns.check(signal)?)
    }

    /// The shape of every row, if no attribute decides it.
    pub fn fixed_shape(&self) -> Option<Shape> {
        self.attributes.is_empty().then(|| self.shape(&[]))
    }

    fn shape(&self, values: &[String]) -> Shape {
        let database = self.database.as_ref().map(|database| database.fill(values));
        Shape::new(
            TableName::new(database, self.name.fill(values)),
            self.columns.names().to_vec(),
        )
    }

    pub fn tabulate(&self, data: &Data) -> Result<Tabulated, InvalidValue> {
        let mut tabulated = Tabulated::default();
        let mut shapes = HashMap::new();
        self.columns.for_each(data, |item, row| {
            tabulated.add(item.records().start, || {
                let parts = values_of(&self.attributes, |key| item.attribute(key))?;
                let shape = shapes
                    .entry(parts)
                    .or_insert_with_key(|parts| Arc::new(self.shape(parts)));
                Ok((shape.clone(), row()?))
            });
        })?;
        tabulated.secondary_times = self.columns.secondary_times(data.signal());
        Ok(tabulated)
    }
}
