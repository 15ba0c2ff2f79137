//! Comparing with the standard tables, and checking which of their columns are to decide.

use std::collections::BTreeMap;
use std::sync::Arc;

use freshet_model::Signal;
use freshet_runtime::{ExportError, ReadBack, Terms};

use super::{Reader, StandardCatalog, Subject, TableComparer, is_all};
use crate::Table;

/// Compares a replay with the standard tables of its signal, each of which has a reader.
pub async fn compare_standard(
    readers: BTreeMap<Table, Box<dyn Reader>>,
    terms: &Terms,
) -> Result<ReadBack, ExportError> {
    let mut terms = terms.clone();
    if !names_only(&terms.columns, &standard_columns(terms.signal)) {
        terms.columns.clear();
    }
    let subjects = readers.into_iter().map(|(table, reader)| {
        let key = reader.name().into();
        let subject = Subject::new(key, reader, table.time_column(), &terms.columns, &[]);
        (table, Arc::new(subject))
    });
    let catalog = StandardCatalog(Arc::new(subjects.collect()));
    TableComparer::open(Box::new(catalog), &terms).await
}

/// Fails unless the standard tables of some signal have all these columns.
pub fn check_standard_match(names: &[String]) -> Result<(), ExportError> {
    check_match(names, &Signal::OTLP.map(standard_columns))
}

fn standard_columns(signal: Signal) -> Vec<&'static str> {
    let tables = Vec::from_iter(Table::of(&[signal]));
    tables
        .into_iter()
        .flat_map(Table::columns)
        .map(|column| column.name)
        .collect()
}

/// Whether all these `names` are among the `written` columns.
pub(crate) fn names_only(names: &[String], written: &[impl AsRef<str>]) -> bool {
    let is_written = |name: &String| {
        written
            .iter()
            .any(|own| own.as_ref().eq_ignore_ascii_case(name))
    };
    is_all(names) || names.iter().all(is_written)
}

/// A list of columns is used whole or not at all: with fewer, different records would match. `written`
/// has the columns of each signal.
pub(crate) fn check_match(names: &[String], written: &[Vec<&str>]) -> Result<(), ExportError> {
    if written.iter().any(|columns| names_only(names, columns)) {
        return Ok(());
    }
    let is_unknown = |name: &&String| !names_only(std::slice::from_ref(*name), &written.concat());
    Err(ExportError::Fatal(match names.iter().find(is_unknown) {
        Some(name) => format!("match names {name:?}, which is no column that is written"),
        None => "match names columns of several signals; replay one --signal at a time".to_owned(),
    }))
}
