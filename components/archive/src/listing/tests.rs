use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use freshet_config::Settings;
use jiff::SignedDuration;
use proptest::prelude::*;

use super::*;
use crate::layout::DEFAULT_FORMAT;

/// Lists as S3 does.
struct Keys(BTreeSet<String>, AtomicUsize);

#[async_trait]
impl ObjectStore for Keys {
    fn address(&self) -> String {
        String::new()
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        let after = query.continuation.clone().or(query.after.clone()).unwrap_or_default();
        let keys = self.0.iter().filter(|key| key.starts_with(&query.folder));
        let entries =
            keys.map(|key| match key[query.folder.len()..].find('/').filter(|_| !query.recursive) {
                Some(slash) => (&key[..=query.folder.len() + slash], true),
                None => (key.as_str(), false),
            });
        let entries: BTreeSet<_> = entries.filter(|(key, _)| *key > after.as_str()).collect();
        let mut page = Page::default();
        for &(key, is_folder) in entries.iter().take(query.page_size) {
            page.continuation = (entries.len() > query.page_size).then(|| key.to_owned());
            if is_folder {
                page.folders.push(key.to_owned());
            } else {
                page.objects.push(Object::new(key.to_owned(), String::new(), 0));
            }
        }
        Ok(page)
    }

    async fn get(&self, _: &Object) -> Result<Vec<u8>, StoreError> {
        unreachable!()
    }

    async fn delete(&self, _: &Object) -> Result<(), StoreError> {
        unreachable!()
    }
}

fn list(keys: BTreeSet<String>, prefix: &str, yaml: &str) -> (Vec<Listed>, usize) {
    let store = Arc::new(Keys(keys, AtomicUsize::new(0)));
    let selection = Arc::new(Selection::parse(Settings::from_yaml("r", yaml).unwrap()).unwrap());
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let (mut listing, mut found) =
            (Listing::new(store.clone(), selection, &[prefix.to_owned()]), Vec::new());
        while let Some(listed) = listing.next().await.unwrap() {
            found.push(listed);
        }
        (found, store.1.load(Ordering::Relaxed))
    })
}

fn minute(number: i64) -> Timestamp {
    "2023-12-31T22:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(number)
}

const ONE_HOUR: &str = "{starting_time: 2024-03-01T13:00, ending_time: 2024-03-01T14:00}";

fn year_of_keys(roots: &[&str], format: &str) -> BTreeSet<String> {
    let partitions = (0..365 * 24).map(|hour| minute(hour * 60).strftime(format).to_string());
    partitions
        .flat_map(|partition| roots.iter().map(move |root| format!("{root}{partition}/logs_1.json")))
        .collect()
}

#[test]
fn an_hour_of_a_year_takes_few_requests() {
    let (found, requests) = list(year_of_keys(&["otel/a/", "otel/b/"], DEFAULT_FORMAT), "otel/", ONE_HOUR);
    assert_eq!((found.len(), requests), (4, 9));
}

#[test]
fn an_archive_in_another_layout_is_not_walked_folder_by_folder() {
    let (found, requests) = list(year_of_keys(&["otel/"], "%Y/%m/%d/%H/%M"), "", ONE_HOUR);
    assert!(found.is_empty() && requests < 400, "{requests} requests");
}

#[test]
fn a_prefix_may_reach_into_the_partitions() {
    for prefix in
        ["o/year=2024/", "o/year=2024/month=03/day=01/", "o/year=2024/month=03/day=01/hour=14/minute=00/"]
    {
        let (found, _) = list(year_of_keys(&["o/"], DEFAULT_FORMAT), prefix, ONE_HOUR);
        assert_eq!(found.len(), if prefix.contains("hour") { 1 } else { 2 }, "{prefix}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_wanted_key_comes_once_and_minutes_come_in_order(
        format in prop::sample::select(vec![DEFAULT_FORMAT, "%Y/%m/%d/%H/%M", "%d-%m-%Y/%H/%M"]),
        files in prop::collection::vec((
            prop::sample::select(vec!["", "/", "a/", "a//", "a/b/", "a/b/c/d/e/f/", "a/b/c/d/e/f/g/", "a/b/c/d/z/", "42/"]),
            0..300i64,
            prop::bool::weighted(0.2),
            prop::sample::select(vec!["logs_1.json", "traces_2.json", "host/metrics_3.json"]),
        ), 0..40),
        (start, length, page_size) in (0..300i64, 0..200i64, 1..6usize),
    ) {
        let (mut keys, mut expected) = (BTreeSet::new(), BTreeSet::new());
        for &(root, at, hourly, name) in &files {
            let (format, first, last) = match hourly {
                true => (split_key(format).0.trim_end_matches('/'), at / 60 * 60, at / 60 * 60 + 59),
                false => (format, at, at),
            };
            let key = format!("{root}{}/{name}", minute(at).strftime(format));
            if first <= start + length && start <= last {
                expected.insert(key.clone());
            }
            keys.insert(key);
        }
        let (from, to) = (minute(start), minute(start + length));
        let yaml = format!("{{starting_time: {from}, ending_time: {to}, s3_partition_format: '{format}', poll_size: {page_size}}}");
        let (found, _) = list(keys, "", &yaml);

        let mut keys: Vec<_> = found.iter().map(|listed| listed.object.key.clone()).collect();
        keys.sort();
        prop_assert_eq!(keys, Vec::from_iter(expected));
        prop_assert!(found.iter().map(|listed| listed.period.start).filter(|time| time.as_second() % 3600 != 0).is_sorted());
    }
}
