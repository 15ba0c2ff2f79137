//! Reading a table back, so that a replay stores only what it lacks.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use freshet_codec::Limits;
use freshet_formats::{Format, Naming, ObjectReader, Options};
use freshet_model::{Encoded, Form, Minute, RowCount, minute_of, times_of};
use freshet_runtime::ExportError;
use freshet_table::{
    Column, Field, Images, Misfit, ReadColumn, Reader, Row, Table, Times, Value, for_each_row,
    render,
};

use super::exporter::export_error;
use super::files::{is_partitioned, is_table_file, overlapping, second_of};
use crate::progress::{ObjectId, object_id};
use crate::read_error::ReadError;
use crate::segments::Segments;
use crate::store::{Folder, Object};

type Counts = BTreeMap<Minute, RowCount>;

/// Rows are compared by the columns that a database would have for them.
pub(super) struct TableReader {
    name: String,
    folder: Folder,
    columns: Vec<ReadColumn>,
    standard: Arc<[&'static Column]>,
    /// Of each file that has been counted.
    counts: Mutex<HashMap<ObjectId, Arc<Counts>>>,
}

impl TableReader {
    pub fn new(table: Table, name: &str, folder: Folder) -> Self {
        Self {
            name: name.to_owned(),
            folder,
            columns: table
                .columns()
                .map(|column| ReadColumn::new(column.name, Some(column)))
                .collect(),
            standard: table.columns().collect(),
            counts: Mutex::default(),
        }
    }

    async fn files(&self, spans: &[RangeInclusive<i128>]) -> Result<Vec<Object>, ExportError> {
        let seconds = Vec::from_iter(
            spans
                .iter()
                .map(|span| second_of(*span.start())..=second_of(*span.end())),
        );
        overlapping(&self.folder, &seconds)
            .await
            .map_err(export_error)
    }

    /// Has `visit` add each part of `file` to `state`, off the I/O threads.
    async fn fold<S: Send + 'static>(
        &self,
        file: &Object,
        mut state: S,
        visit: impl Fn(&mut S, &Encoded) + Clone + Send + 'static,
    ) -> Result<S, ExportError> {
        let unreadable = |why: &dyn std::fmt::Display| {
            ExportError::Fatal(format!(
                "{}: {why}; move that file out of {}, and the next run stores its records again",
                file.key.escape_debug(),
                self.folder.address()
            ))
        };
        let options = Options {
            format: Format::Parquet,
            ..Options::default()
        };
        let mut limits = Limits::default();
        limits.max_expanded_bytes = usize::MAX;
        let reader = ObjectReader::new(Arc::new(options), Naming::default(), limits);
        let mut segments = Segments::start(&self.folder.store, file, None, reader);
        while let Some(part) = segments.next().await {
            let visit = visit.clone();
            let visiting = tokio::task::spawn_blocking(move || {
                let found = part.decode(Form::Encoded);
                for content in &found.contents {
                    visit(&mut state, &freshet_codec::encoded(content));
                }
                found.unreadable.map_or(Ok(state), Err)
            });
            state = visiting
                .await
                .map_err(ExportError::fatal)?
                .map_err(|error| unreadable(&error))?;
        }
        match segments.finish().await {
            Ok(flaws) => flaws
                .unreadable
                .map_or(Ok(state), |error| Err(unreadable(&error))),
            Err(ReadError::Store(error)) => Err(export_error(error)),
            Err(error) => Err(unreadable(&error)),
        }
    }

    async fn counts_of(&self, file: &Object) -> Result<Arc<Counts>, ExportError> {
        let cache = || self.counts.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(counts) = cache().get(&object_id(file)) {
            return Ok(counts.clone());
        }
        let count = |counts: &mut Counts, records: &Encoded| {
            records.for_each(|record| {
                let time = record.time().into();
                *counts.entry(minute_of(time)).or_default() += RowCount::of(time);
            });
        };
        let counts = Arc::new(self.fold(file, Counts::new(), count).await?);
        cache().insert(object_id(file), counts.clone());
        Ok(counts)
    }
}

#[async_trait]
impl Reader for TableReader {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[ReadColumn] {
        &self.columns
    }

    /// A file is read whole, and may hold any part of its hour.
    fn window_minutes(&self) -> Minute {
        60
    }

    fn stored_time(&self, time: i128) -> Option<i128> {
        u64::try_from(time).is_ok().then_some(time)
    }

    fn spell(
        &self,
        column: usize,
        field: Field<'_, '_>,
        out: &mut Vec<u8>,
    ) -> Result<Option<String>, Misfit> {
        let Field::Standard(row) = field else {
            return Err("it is no standard table".into());
        };
        spell(self.standard[column], row, out);
        Ok(None)
    }

    /// A file that is still on its way is sent again under its own key, so there is none to wait for.
    async fn catch_up(&self) -> Result<bool, ExportError> {
        let files =
            self.folder
                .list(is_table_file, 1)
                .await
                .map_err(|error| match error.is_outage() {
                    true => export_error(error),
                    false => ExportError::Table(format!(
                        "{} cannot be listed: {error}",
                        self.folder.address()
                    )),
                })?;
        match files.iter().find(|file| !is_partitioned(file)) {
            Some(stray) => Err(ExportError::Fatal(format!(
                "{} is not in the folder of an hour, so its rows cannot be looked for; move it, or choose another directory",
                stray.key.escape_debug()
            ))),
            None => Ok(files.is_empty()),
        }
    }

    async fn count(
        &self,
        spans: &[RangeInclusive<i128>],
    ) -> Result<Vec<(Minute, RowCount)>, ExportError> {
        let is_wanted = |minute: Minute| {
            spans
                .iter()
                .any(|span| span.contains(times_of(minute..=minute).start()))
        };
        let mut all = Counts::new();
        for file in self.files(spans).await? {
            for (minute, count) in self
                .counts_of(&file)
                .await?
                .iter()
                .filter(|(minute, _)| is_wanted(**minute))
            {
                *all.entry(*minute).or_default() += *count;
            }
        }
        Ok(all.into_iter().collect())
    }

    async fn read(&self, times: &Times, mut images: Images) -> Result<Images, ExportError> {
        let standard = self.standard.clone();
        let wanted = Arc::new(times.clone());
        let add = move |(images, rows): &mut (Images, usize), records: &Encoded| {
            let Ok(()) = for_each_row::<Infallible>(records, |row| {
                let time = row.time.into();
                let is_listed =
                    wanted.listed.is_empty() || wanted.listed.binary_search(&time).is_ok();
                let has_room = images.detail_limit().is_none_or(|limit| *rows < limit);
                if wanted.span.contains(&time) && is_listed && has_room {
                    add_image(row, &standard, images);
                    *rows += 1;
                }
                Ok(())
            });
        };
        let mut rows = 0;
        for file in self.files(std::slice::from_ref(&times.span)).await? {
            (images, rows) = self.fold(&file, (images, rows), add.clone()).await?;
        }
        Ok(images)
    }
}

fn add_image(row: &Row<'_>, standard: &[&Column], images: &mut Images) {
    let mut bytes = Vec::new();
    for position in 0..images.columns().len() {
        let column = standard[images.columns()[position]];
        bytes.clear();
        spell(column, row, &mut bytes);
        images.add_field(position, &bytes, || render::to_string(column.value(row)));
    }
    images.end_row(row.time.into());
}

fn spell(column: &Column, row: &Row<'_>, out: &mut Vec<u8>) {
    freshet_model::wire::put_with_length(out, |out| match column.value(row) {
        Value::Attributes(attributes) => render::exact_json(attributes, out),
        other => render::text(other, out),
    });
}
