//! The shared layer against a database that refuses rows, loses answers and changes its schema.
#![cfg(test)]

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use freshet_config::Settings;
use freshet_model::{Cell, Data, Rows, Shape, Token};
use freshet_runtime::{ExportError, Progress, Report};
use freshet_table::{
    Attempt, ColumnType, Database, OwnTableSettings, OwnTables, Refusal, Schema, Stored, Typed,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// One column, which holds 0 to `max`, under a constraint that forbids multiples of 7.
#[derive(Default)]
struct Fake(Mutex<State>);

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
    type Body = Vec<i128>;
    const MAX_ROWS: usize = 16;
    const MAX_BYTES: usize = 1 << 20;

    async fn describe(&self, shape: &Shape) -> Result<Schema<()>, Refusal> {
        let mut state = self.0.lock().unwrap();
        state.described += 1;
        if shape.table.name == "missing" {
            return Err(Refusal::Table("no such table".into()));
        }
        Ok(Schema::new(vec![ColumnType::Int(0..=state.max)], jiff::tz::TimeZone::UTC, String::new(), ()))
    }

    fn encode(&self, (): &(), rows: &[Vec<Typed<'_>>]) -> Result<Vec<i128>, Refusal> {
        Ok(rows
            .iter()
            .map(|row| if let Typed::Int(number) = row[0] { number } else { panic!("{row:?}") })
            .collect())
    }

    async fn insert(&self, (): &(), body: &Vec<i128>, attempt: &Attempt) -> Result<Stored, Refusal> {
        let mut state = self.0.lock().unwrap();
        if body.iter().any(|number| number % 7 == 0) {
            return Err(Refusal::Rows("constraint".into()));
        }
        let earlier = state.inserts.insert(attempt.origin.token(), body.clone());
        assert!(earlier.is_none_or(|earlier| earlier == *body && attempt.in_doubt));
        match state.lost_answers.pop_front() {
            Some(true) => Err(Refusal::Unclear("no answer".into())),
            _ => Ok(Stored::default()),
        }
    }
}

impl Fake {
    fn stored(&self) -> Vec<i128> {
        let mut all = self.0.lock().unwrap().inserts.values().flatten().copied().collect::<Vec<_>>();
        all.sort();
        all
    }
}

fn tables(yaml: &str, state: State) -> (Arc<Fake>, OwnTables<Fake>) {
    let fake = Arc::new(Fake(Mutex::new(state)));
    let settings = OwnTableSettings::take(&mut Settings::from_yaml("", yaml).unwrap()).unwrap();
    (fake.clone(), OwnTables::new(fake, settings))
}

fn rows(table: &str, numbers: impl IntoIterator<Item = i64>) -> Rows {
    let mut rows = Rows::new(Arc::new(Shape::new(table.parse().unwrap(), vec!["n".into()])));
    numbers.into_iter().for_each(|number| rows.push([Cell::Int(number)]).unwrap());
    rows
}

/// The numbers of the rejected records.
fn send(tables: &OwnTables<Fake>, groups: Vec<Rows>) -> Vec<usize> {
    let mut request = tables.encode(&Data::Rows(groups), None).unwrap();
    let report: Report = loop {
        match futures::executor::block_on(request.send_next()) {
            Ok(Progress::Done(report)) => break report,
            Ok(Progress::Compute) => request.compute(),
            Ok(_) | Err(ExportError::Retryable(_)) => {}
            Err(error) => panic!("{error}"),
        }
    };
    let mut rejected = Vec::from_iter(report.rejected.iter().map(|rejection| rejection.record));
    rejected.sort();
    rejected
}

#[test]
fn a_missing_table_costs_the_others_nothing() {
    let (fake, tables) = tables("{}", State { max: 9, ..State::default() });
    assert_eq!(send(&tables, vec![rows("a", [1]), rows("missing", [2, 3]), rows("a", [4])]), [1, 2]);
    assert_eq!(fake.stored(), [1, 4]);
}

#[test]
fn a_widened_column_is_noticed_before_a_row_is_rejected() {
    let (fake, tables) = tables("{}", State { max: 9, ..State::default() });
    assert_eq!(send(&tables, vec![rows("a", [1, 100])]), [1]);
    fake.0.lock().unwrap().max = 100;
    assert!(send(&tables, vec![rows("a", [100])]).is_empty());
    assert_eq!(fake.stored(), [1, 100]);
}

#[test]
fn giving_up_tells_stored_rows_from_those_in_doubt() {
    let (_, tables) = tables("{}", State { max: 9, lost_answers: [false, true].into(), ..State::default() });
    let mut request =
        tables.encode(&Data::Rows(vec![rows("a", [1]), rows("b", [2]), rows("c", [3])]), None).unwrap();
    while futures::executor::block_on(request.send_next()).is_ok() {
        request.compute();
    }
    let report = request.give_up();
    assert_eq!((report.finished, report.in_doubt), (vec![0], vec![1]));
}

#[test]
fn only_so_many_schemas_are_remembered() {
    let (fake, tables) = tables("max_open_tables: 2", State { max: 9, ..State::default() });
    let described = ["a", "b", "a", "c", "c", "a"].map(|table| {
        send(&tables, vec![rows(table, [1])]);
        fake.0.lock().unwrap().described
    });
    assert_eq!(described, [1, 2, 2, 3, 3, 4]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn every_good_row_is_stored_once_and_every_other_rejected(
        numbers in prop::collection::vec(-5..120_i64, 0..80),
        lost_answers in prop::collection::vec_deque(any::<bool>(), 0..20),
    ) {
        let (fake, tables) = tables("{}", State { max: 100, lost_answers, ..State::default() });
        let rejected = send(&tables, vec![rows("a", numbers.clone())]);
        let is_good = |number: &i64| (0..=100).contains(number) && number % 7 != 0;
        prop_assert_eq!(rejected, Vec::from_iter((0..numbers.len()).filter(|index| !is_good(&numbers[*index]))));
        let mut good = Vec::from_iter(numbers.into_iter().filter(is_good).map(i128::from));
        good.sort();
        prop_assert_eq!(fake.stored(), good);
    }
}
