//! From data to rows of cells, grouped by table and column list.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;

use freshet_model::{Cell, Data, Rows, Shape, Signal, TableName, text};
use freshet_ottl::{Context, Formula, Item, Value};
use freshet_runtime::Rejection;

use super::template::{Template, mark_attributes};

/// Every row may repeat its resource, so a small batch could otherwise grow without bound.
const MAX_BATCH_BYTES: usize = 1 << 30;

/// Rows of one shape, each with the number of its record.
pub(super) struct Group {
    pub rows: Rows,
    pub records: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Tabulated {
    /// In the order in which their shapes first appear.
    pub groups: Vec<Group>,
    pub rejected: Vec<Rejection>,
    index: HashMap<Arc<Shape>, usize>,
}

impl Tabulated {
    fn group(&mut self, shape: &Arc<Shape>) -> usize {
        *self.index.entry(shape.clone()).or_insert_with(|| {
            self.groups.push(Group { rows: Rows::new(shape.clone()), records: Vec::new() });
            self.groups.len() - 1
        })
    }

    fn push(&mut self, group: usize, record: usize, row: impl IntoIterator<Item = Cell>) {
        let Group { rows, records } = &mut self.groups[group];
        match rows.push(row) {
            Ok(()) => records.push(record),
            Err(_) => self
                .rejected
                .push(Rejection { record, reason: "it has not one value for each column".into() }),
        }
    }
}

pub(super) fn by_shape(groups: &[Rows]) -> Tabulated {
    let (mut tabulated, mut records) = (Tabulated::default(), 0..);
    for rows in groups {
        let group = tabulated.group(rows.shape());
        rows.iter()
            .zip(&mut records)
            .for_each(|(row, record)| tabulated.push(group, record, row.iter().cloned()));
    }
    tabulated
}

/// `table` and `columns`.
pub(super) struct Mapping {
    label: String,
    database: Option<Template>,
    name: Template,
    attributes: Vec<String>,
    columns: Vec<String>,
    /// For each signal, the columns' formulas, or why they make no sense for it.
    formulas: BTreeMap<Signal, Result<Vec<Formula>, String>>,
}

fn context(signal: Signal) -> Context {
    match signal {
        Signal::Metrics => Context::DataPoint,
        Signal::Traces => Context::Span,
        Signal::Logs | Signal::Rows => Context::Log,
    }
}

impl Mapping {
    /// An error comes with the key that it is about.
    pub fn new(table: &str, columns: BTreeMap<String, String>) -> Result<Self, (&'static str, String)> {
        let (marked, attributes) = mark_attributes(table).map_err(|why| ("table", why))?;
        let parsed = marked.parse::<TableName>().map_err(|why| ("table", why.to_string()))?;
        let next = &mut 0;
        let database = parsed.database.as_ref().map(|database| Template::new(database, next));
        let compile = |signal| {
            let formulas = columns.iter().map(|(column, text)| {
                Formula::compile(text, context(signal))
                    .map_err(|why| format!("the column {column}, for {signal}: {why}"))
            });
            (signal, formulas.collect::<Result<Vec<_>, _>>())
        };
        let formulas = BTreeMap::from(Signal::OTLP.map(compile));
        Ok(Self {
            label: format!("{table} {columns:?}"),
            database,
            name: Template::new(&parsed.name, next),
            attributes,
            columns: columns.into_keys().collect(),
            formulas,
        })
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn check(&self, signal: Signal) -> Result<(), String> {
        self.formulas(signal).map(drop)
    }

    fn formulas(&self, signal: Signal) -> Result<&[Formula], String> {
        self.formulas.get(&signal).ok_or("rows name their own columns")?.as_deref().map_err(Clone::clone)
    }

    /// The shape of every row, if no attribute decides it.
    pub fn fixed_shape(&self) -> Option<Shape> {
        self.attributes.is_empty().then(|| self.shape(&[]))
    }

    fn shape(&self, values: &[String]) -> Shape {
        let database = self.database.as_ref().map(|database| database.fill(values));
        Shape::new(TableName::new(database, self.name.fill(values)), self.columns.clone())
    }

    pub fn tabulate(&self, data: &Data) -> Result<Tabulated, String> {
        let formulas = self.formulas(data.signal())?;
        let (mut tabulated, mut groups, mut bytes) = (Tabulated::default(), HashMap::new(), 0);
        // OTTL walks data that it may change, and other exporters share this.
        let Ok(()) = freshet_ottl::for_each(&mut data.clone(), context(data.signal()), |item| {
            let record = item.records().start;
            let mapped = match bytes {
                ..=MAX_BATCH_BYTES => {
                    self.name_parts(item).and_then(|parts| Ok((parts, self.row(formulas, item)?)))
                }
                _ => Err("the rows of its batch take more than 1 GiB".to_owned()),
            };
            match mapped {
                Ok((parts, row)) => {
                    bytes += row.iter().map(Cell::bytes).sum::<usize>();
                    let group = groups
                        .entry(parts)
                        .or_insert_with_key(|parts| tabulated.group(&self.shape(parts).into()));
                    tabulated.push(*group, record, row);
                }
                Err(reason) => tabulated.rejected.push(Rejection { record, reason: reason.into() }),
            }
            Ok::<_, Infallible>(())
        });
        Ok(tabulated)
    }

    fn name_parts(&self, item: &Item<'_>) -> Result<Vec<String>, String> {
        let value = |key: &String| match text::of(item.attribute(key)) {
            value if value.is_empty() => {
                Err(format!("it has no attribute {key}, which the table's name needs"))
            }
            value => Ok(value.into_owned()),
        };
        self.attributes.iter().map(value).collect()
    }

    fn row(&self, formulas: &[Formula], item: &Item<'_>) -> Result<Vec<Cell>, String> {
        let cells = formulas.iter().zip(&self.columns).map(|(formula, column)| {
            let value = formula.evaluate(item).map_err(|error| error.to_string());
            value.and_then(cell).map_err(|why| format!("the column {column}: {why}"))
        });
        cells.collect()
    }
}

fn cell(value: Value<'_>) -> Result<Cell, String> {
    let id = |bytes: &[u8]| Cell::Text(crate::render::to_string(crate::Value::id(bytes)));
    Ok(match value {
        Value::Nil => Cell::Null,
        Value::Bool(flag) => Cell::Bool(flag),
        Value::Int(number) | Value::Duration(number) => Cell::Int(number),
        Value::Float(number) => Cell::Float(number),
        Value::Str(text) => Cell::Text(text.into_owned()),
        Value::Bytes(bytes) => Cell::Bytes(bytes.into_owned()),
        Value::Time(time) => Cell::Time(time.timestamp().as_nanosecond()),
        Value::TraceId(bytes) => id(&bytes),
        Value::SpanId(bytes) => id(&bytes),
        Value::List(items) => {
            Cell::List(items.iter().map(|item| cell(Value::of(Some(item)))).collect::<Result<_, _>>()?)
        }
        Value::Map(entries) => {
            let entries =
                entries.iter().map(|entry| Ok((entry.key.clone(), cell(Value::of(entry.value.as_ref()))?)));
            Cell::Map(entries.collect::<Result<_, String>>()?)
        }
        _ => {
            return Err("a list of events, links, exemplars, quantiles or points cannot be stored".to_owned());
        }
    })
}
