//! Handlers that work on one batch at a time, and never split it.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, RecordBatch};
use arrow_schema::{ArrowError, Field, Schema};
use tracing::Level;

use crate::points::{BatchBuilder, Head, PackedPoint, Row, Rows, Value};
use crate::select;
use crate::{HandlerError, RecordBatchHandler};

type Expression<T> = Box<dyn FnMut(&RecordBatch) -> Result<T, ArrowError> + Send>;

/// Adds a column, or replaces the one of that name.
pub(crate) fn with_column(
    batch: &RecordBatch,
    name: &str,
    array: ArrayRef,
) -> Result<RecordBatch, HandlerError> {
    let mut fields = batch.schema_ref().fields().to_vec();
    let mut arrays = batch.columns().to_vec();
    let field = Arc::new(Field::new(name, array.data_type().clone(), true));
    if let Some((at, _)) = batch.schema_ref().column_with_name(name) {
        fields[at] = field;
        arrays[at] = array;
    } else {
        fields.push(field);
        arrays.push(array);
    }
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(|error| {
        HandlerError::new(format!(
            "the column `{name}` does not fit its batch: {error}"
        ))
    })
}

/// Gives tags and fields to the rows that lack them.
#[derive(Default)]
pub struct Defaults {
    /// Each holds one tag or field.
    defaults: Vec<PackedPoint>,
}

impl Defaults {
    /// No defaults yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the default of a tag.
    pub fn tag(mut self, key: &str, value: &str) -> Self {
        self.defaults
            .push(PackedPoint::new(Head::default(), [(key, value)], []));
        self
    }

    /// Adds the default of a field.
    pub fn field(mut self, key: &str, value: Value) -> Self {
        self.defaults
            .push(PackedPoint::new(Head::default(), [], [(key, value)]));
        self
    }

    /// Row by row, because a default's type need not be that of its column.
    fn fill(&self, row: Row) -> PackedPoint {
        let tags = self
            .defaults
            .iter()
            .flat_map(PackedPoint::tags)
            .filter(|tag| row.tag(tag.0).is_none());
        let fields = self
            .defaults
            .iter()
            .flat_map(PackedPoint::fields)
            .filter(|field| row.field(field.0).is_none());
        PackedPoint::new(
            row.head(),
            row.tags().chain(tags),
            row.fields().chain(fields),
        )
    }
}

impl RecordBatchHandler for Defaults {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let fill = |rows: &Rows| {
            BatchBuilder::whole(&rows.iter().map(|row| self.fill(row)).collect::<Vec<_>>())
        };
        Rows::of_all(&batches)?.iter().map(fill).collect()
    }
}

/// Keeps the rows that meet every condition, and sends no empty batch.
pub struct Filter {
    conditions: Vec<Expression<BooleanArray>>,
}

impl Filter {
    /// `condition` returns a value for each row. A null counts as false.
    pub fn new(
        condition: impl FnMut(&RecordBatch) -> Result<BooleanArray, ArrowError> + Send + 'static,
    ) -> Self {
        Self {
            conditions: Vec::new(),
        }
        .and(condition)
    }

    /// Adds a condition, which sees the rows that met those before it.
    pub fn and(
        mut self,
        condition: impl FnMut(&RecordBatch) -> Result<BooleanArray, ArrowError> + Send + 'static,
    ) -> Self {
        self.conditions.push(Box::new(condition));
        self
    }
}

impl RecordBatchHandler for Filter {
    fn handle(&mut self, mut batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        for condition in &mut self.conditions {
            for batch in &mut batches {
                let keep = condition(batch)?;
                let values = keep.len();
                let rows = batch.num_rows();
                if values != rows {
                    return Err(HandlerError::new(format!(
                        "a filter returned {values} values for {rows} rows"
                    )));
                }
                *batch = select::filter(batch, &keep)?;
            }
            batches.retain(|batch| batch.num_rows() > 0);
        }
        Ok(batches)
    }
}

/// Computes columns. Every expression sees the batch as it came.
#[derive(Default)]
pub struct Map {
    expressions: Vec<(String, Expression<ArrayRef>)>,
}

impl Map {
    /// No expressions yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds or replaces the column `name`, which must be one of [`crate::columns`].
    pub fn column(
        mut self,
        name: impl Into<String>,
        expression: impl FnMut(&RecordBatch) -> Result<ArrayRef, ArrowError> + Send + 'static,
    ) -> Self {
        self.expressions.push((name.into(), Box::new(expression)));
        self
    }
}

impl RecordBatchHandler for Map {
    fn handle(&mut self, mut batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        for batch in &mut batches {
            let input = batch.clone();
            for (name, expression) in &mut self.expressions {
                *batch = with_column(batch, name, expression(&input)?)?;
            }
            Rows::new(batch)?;
        }
        Ok(batches)
    }
}

/// Sorts each batch, ascending with nulls last. Equal rows keep their order.
pub struct Sort {
    columns: Vec<String>,
}

impl Sort {
    /// Sorts by these [columns](crate::columns) in turn. Absent ones are ignored.
    pub fn new(columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            columns: columns.into_iter().map(Into::into).collect(),
        }
    }
}

impl RecordBatchHandler for Sort {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        let sort = |batch: &RecordBatch| {
            let keys = Vec::from_iter(
                self.columns
                    .iter()
                    .filter_map(|name| batch.column_by_name(name)),
            );
            Ok(select::sort(batch, &keys)?)
        };
        batches.iter().map(sort).collect()
    }
}

/// Logs every row, and passes the batches on.
pub struct Log {
    level: Level,
}

impl Log {
    /// Logs at `level`.
    pub fn new(level: Level) -> Self {
        Self { level }
    }
}

struct Shown<'a>(Row<'a>);

impl std::fmt::Display for Shown<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{:?} at {} ", self.0.head().name, self.0.time())?;
        out.debug_map()
            .entries(self.0.tags())
            .entries(self.0.fields())
            .finish()
    }
}

impl RecordBatchHandler for Log {
    fn handle(&mut self, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>, HandlerError> {
        for row in Rows::of_all(&batches)?
            .iter()
            .flat_map(Rows::iter)
            .map(Shown)
        {
            match self.level {
                Level::ERROR => tracing::error!("{row}"),
                Level::WARN => tracing::warn!("{row}"),
                Level::INFO => tracing::info!("{row}"),
                Level::DEBUG => tracing::debug!("{row}"),
                Level::TRACE => tracing::trace!("{row}"),
            }
        }
        Ok(batches)
    }
}
