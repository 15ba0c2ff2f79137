//! The shared layer against a database that refuses rows, loses answers and changes its schema.
#![cfg(test)]

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use freshet_config::Settings;
use freshet_model::{Cell, Data, Rows, Shape, Signal, Token};
use freshet_runtime::{AnyExporter, AnySink, Attempt, Body, ExportError, Exporter, Stored, Usage};
use freshet_table::{ColumnType, Database, OwnTableSettings, Schema, StandardTable, Tables, Typed};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// One column, which holds 0 to `max`, under a constraint that forbids multiples of 7.
#[derive(Clone)]
struct Fake(Arc<Mutex<State>>);

struct Numbers(Vec<i128>);

impl Body for Numbers {
    fn heap_bytes(&self) -> usize {
        0
    }
}

struct FakeExporter(Fake, OwnTableSettings);

#[async_trait]
impl Exporter for FakeExporter {
    type Sink = Tables<Fake>;

    async fn open(&self, usage: &Usage) -> Result<Tables<Fake>, ExportError> {
        Tables::open(self.0.clone(), &self.1, usage).await
    }
}

#[derive(Default)]
struct State {
    max: i128,
    inserts: HashMap<Token, Vec<i128>>,
    /// For each insert in turn, whether its answer is lost.
    lost_answers: VecDeque<bool>,
    described: usize,
}

#[async_trait]
impl Database for Fake {
    type Plan = ();
    type Body = Numbers;
    const MAX_ROWS: usize = 16;
    const MAX_BYTES: usize = 1 << 20;

    async fn describe(&self, shape: &Shape) -> Result<Schema<()>, ExportError> {
        let mut state = self.0.lock().unwrap();
        state.described += 1;
        if shape.table.name == "missing" {
            return Err(ExportError::Table("no such table".into()));
        }
        Ok(Schema::new(
            vec![ColumnType::Int(0..=state.max)],
            jiff::tz::TimeZone::UTC,
            String::new(),
            (),
        ))
    }

    async fn open(&mut self, _: &[Signal], _: &Usage) -> Result<Vec<StandardTable>, ExportError> {
        Ok(Vec::new())
    }

    fn destination(&self, tables: &str) -> String {
        tables.to_owned()
    }

    fn encode(&self, _: &Arc<()>, rows: &[Vec<Typed<'_>>]) -> Result<Numbers, ExportError> {
        let number = |row: &Vec<Typed<'_>>| {
            if let Typed::Int(number) = row[0] {
                number
            } else {
                panic!("{row:?}")
            }
        };
        Ok(Numbers(rows.iter().map(number).collect()))
    }

    async fn insert(
        &self,
        Numbers(body): &mut Numbers,
        attempt: &Attempt,
    ) -> Result<Stored, ExportError> {
        let mut state = self.0.lock().unwrap();
        if body.iter().any(|number| number % 7 == 0) {
            return Err(ExportError::Records("constraint".into()));
        }
        let earlier = state.inserts.insert(attempt.origin.token(), body.clone());
        assert!(earlier.is_none_or(|earlier| earlier == *body && attempt.in_doubt));
        match state.lost_answers.pop_front() {
            Some(true) => Err(ExportError::Unclear("no answer".into())),
            _ => Ok(Stored::default()),
        }
    }
}

impl Fake {
    fn stored(&self) -> Vec<i128> {
        let mut all = self
            .0
            .lock()
            .unwrap()
            .inserts
            .values()
            .flatten()
            .copied()
            .collect::<Vec<_>>();
        all.sort();
        all
    }
}

async fn tables(yaml: &str, state: State) -> (Fake, AnySink) {
    let fake = Fake(Arc::new(Mutex::new(state)));
    let settings = OwnTableSettings::take(&mut Settings::from_yaml("", yaml).unwrap()).unwrap();
    let sink = FakeExporter(fake.clone(), settings)
        .open_any(&Usage::default())
        .await;
    (fake, sink.unwrap())
}

fn rows(table: &str, numbers: impl IntoIterator<Item = i64>) -> Rows {
    let mut rows = Rows::new(Arc::new(Shape::new(
        table.parse().unwrap(),
        vec!["n".into()],
    )));
    numbers
        .into_iter()
        .for_each(|number| rows.push([Cell::Int(number)]).unwrap());
    rows
}

/// The numbers of the rejected records.
async fn send(tables: &AnySink, groups: Vec<Rows>) -> Vec<usize> {
    let mut transfer = tables
        .begin(&Data::Rows(groups), None, Duration::MAX)
        .await
        .unwrap();
    while let Err(error) = transfer.run().await {
        assert!(error.may_pass(), "{error}");
    }
    let report = transfer.into_report();
    let mut rejected = Vec::from_iter(report.rejected.iter().map(|rejection| rejection.record));
    rejected.sort();
    rejected
}

#[tokio::test]
async fn a_missing_table_costs_the_others_nothing() {
    let (fake, tables) = tables(
        "{}",
        State {
            max: 9,
            ..State::default()
        },
    )
    .await;
    assert_eq!(
        send(
            &tables,
            vec![rows("a", [1]), rows("missing", [2, 3]), rows("a", [4])]
        )
        .await,
        [1, 2]
    );
    assert_eq!(fake.stored(), [1, 4]);
}

#[tokio::test]
async fn a_widened_column_is_noticed_before_a_row_is_rejected() {
    let (fake, tables) = tables(
        "{}",
        State {
            max: 9,
            ..State::default()
        },
    )
    .await;
    assert_eq!(send(&tables, vec![rows("a", [1, 100])]).await, [1]);
    fake.0.lock().unwrap().max = 100;
    assert!(send(&tables, vec![rows("a", [100])]).await.is_empty());
    assert_eq!(fake.stored(), [1, 100]);
}

#[tokio::test]
async fn giving_up_tells_stored_rows_from_those_in_doubt() {
    let (_, tables) = tables(
        "{}",
        State {
            max: 9,
            lost_answers: [false, true].into(),
            ..State::default()
        },
    )
    .await;
    let data = Data::Rows(vec![rows("a", [1]), rows("b", [2]), rows("c", [3])]);
    let mut transfer = tables.begin(&data, None, Duration::MAX).await.unwrap();
    transfer.run().await.unwrap_err();
    let report = transfer.into_report();
    assert_eq!((report.in_doubt, report.unsent), (vec![1], vec![2]));
}

#[tokio::test]
async fn only_so_many_schemas_are_remembered() {
    let (fake, tables) = tables(
        "max_open_tables: 2",
        State {
            max: 9,
            ..State::default()
        },
    )
    .await;
    let mut described = Vec::new();
    for table in ["a", "b", "a", "c", "c", "a"] {
        send(&tables, vec![rows(table, [1])]).await;
        described.push(fake.0.lock().unwrap().described);
    }
    assert_eq!(described, [1, 2, 2, 3, 3, 4]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_good_row_is_stored_once_and_every_other_rejected(
        numbers in prop::collection::vec(-5..120_i64, 0..80),
        lost_answers in prop::collection::vec_deque(any::<bool>(), 0..20),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let state = State { max: 100, lost_answers, ..State::default() };
        let (fake, tables) = runtime.block_on(tables("{}", state));
        let rejected = runtime.block_on(send(&tables, vec![rows("a", numbers.clone())]));
        let is_good = |number: &i64| (0..=100).contains(number) && number % 7 != 0;
        prop_assert_eq!(rejected, Vec::from_iter((0..numbers.len()).filter(|index| !is_good(&numbers[*index]))));
        let mut good = Vec::from_iter(numbers.into_iter().filter(is_good).map(i128::from));
        good.sort();
        prop_assert_eq!(fake.stored(), good);
    }
}
