use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use freshet_config::Settings;
use freshet_model::Signal;
use jiff::SignedDuration;
use proptest::prelude::*;

use super::*;
use crate::config::Selection;
use crate::layout::{DEFAULT_FORMAT, split_key};
use crate::store::{ObjectStore, Page, Query};

/// Lists as S3 does, or with a `shuffle` other than 0 in an order that this number decides.
struct Keys {
    keys: BTreeSet<String>,
    shuffle: u64,
    requests: AtomicUsize,
}

#[async_trait]
impl ObjectStore for Keys {
    fn address(&self) -> String {
        String::new()
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let keys = self
            .keys
            .range(query.folder.clone()..)
            .take_while(|key| key.starts_with(&query.folder));
        let entries = keys.map(|key| {
            match key[query.folder.len()..]
                .find('/')
                .filter(|_| !query.recursive)
            {
                Some(slash) => (&key[..=query.folder.len() + slash], true),
                None => (key.as_str(), false),
            }
        });
        let mut entries = Vec::from_iter(entries.collect::<BTreeSet<_>>());
        if self.shuffle != 0 {
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            entries.sort_by_key(|entry| hasher.hash_one((self.shuffle, entry)));
        }
        let start = query
            .continuation
            .as_ref()
            .map_or(0, |token| token.parse().unwrap());
        let end = start + query.page_size;
        let mut page = Page {
            continuation: (end < entries.len()).then(|| end.to_string()),
            ..Page::default()
        };
        for &(key, is_folder) in entries.iter().take(end).skip(start) {
            if is_folder {
                page.folders.push(key.to_owned());
            } else {
                page.objects
                    .push(Object::new(key.to_owned(), String::new(), 0));
            }
        }
        Ok(page)
    }

    async fn get(&self, _: &Object, _: &crate::store::Download) -> Result<(), StoreError> {
        unreachable!()
    }

    async fn put(&self, _: &str, _: bytes::Bytes) -> Result<(), StoreError> {
        unreachable!("nothing is written")
    }

    async fn delete(&self, _: &Object) -> Result<(), StoreError> {
        unreachable!()
    }
}

struct Outcome {
    found: Vec<Listed>,
    strays: Strays,
    requests: usize,
}

fn list(keys: BTreeSet<String>, prefix: &str, yaml: &str) -> Outcome {
    list_shuffled(keys, prefix, yaml, 0)
}

fn list_shuffled(keys: BTreeSet<String>, prefix: &str, yaml: &str, shuffle: u64) -> Outcome {
    let store = Arc::new(Keys {
        keys,
        shuffle,
        requests: AtomicUsize::new(0),
    });
    let selection = Arc::new(Selection::parse(Settings::from_yaml("r", yaml).unwrap()).unwrap());
    let partitions = selection.first_partitions();
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(async {
            let strays = Strays::new(&Signal::OTLP);
            let mut location = Location::of(store.clone(), selection);
            location.prefixes = vec![prefix.to_owned()];
            let mut listing = Listing::new(location, partitions, strays);
            let mut found = Vec::new();
            while let Some(listed) = listing.next().await.unwrap() {
                found.push(listed);
            }
            Outcome {
                found,
                strays: listing.into_strays(),
                requests: store.requests.load(Ordering::Relaxed),
            }
        })
}

fn minute(number: i64) -> Timestamp {
    "2023-12-31T22:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(number)
}

const ONE_HOUR: &str = "{starting_time: 2024-03-01T13:00, ending_time: 2024-03-01T14:00}";

fn year_of_keys(roots: &[&str], format: &str) -> BTreeSet<String> {
    let partitions = (0..365 * 24).map(|hour| minute(hour * 60).strftime(format).to_string());
    partitions
        .flat_map(|partition| {
            roots
                .iter()
                .map(move |root| format!("{root}{partition}/logs_1.json"))
        })
        .collect()
}

#[test]
fn an_hour_of_a_year_takes_few_requests() {
    let Outcome {
        found, requests, ..
    } = list(
        year_of_keys(&["otel/a/", "otel/b/"], DEFAULT_FORMAT),
        "otel/",
        ONE_HOUR,
    );
    assert_eq!((found.len(), requests), (4, 13));
}

#[test]
fn whole_days_with_few_keys_take_a_request_each() {
    let range = "{starting_time: 2024-03-01, ending_time: 2024-03-10}";
    let Outcome {
        found, requests, ..
    } = list(year_of_keys(&["otel/"], DEFAULT_FORMAT), "otel/", range);
    assert_eq!((found.len(), requests), (240, 13));
}

#[test]
fn a_tenant_that_is_named_like_a_year_is_not_passed_over_in_silence() {
    let range =
        "{starting_time: 2024-03-01, ending_time: 2024-03-01, s3_partition_format: '%Y/%m/%d'}";
    for tenant in ["2023/", "2024/"] {
        let keys = BTreeSet::from([format!("{tenant}2024/03/01/logs_1.json")]);
        let unnamed = list(keys.clone(), "", range);
        assert_eq!((unnamed.found.len(), unnamed.strays.suspects), (0, 1));
        let named = list(keys, tenant, range);
        assert_eq!((named.found.len(), named.strays.suspects), (1, 0));
    }
}

#[test]
fn a_prefix_that_can_be_read_in_two_ways_is_read_in_both() {
    let range =
        "{starting_time: 2024-03-01, ending_time: 2024-03-01, s3_partition_format: '%y/%m/%d'}";
    let keys = ["24/03/01/logs_1.json", "24/24/03/01/logs_1.json"].map(String::from);
    let Outcome { found, strays, .. } = list(keys.into(), "24/", range);
    assert_eq!((found.len(), strays.suspects), (2, 0));
}

#[test]
fn an_archive_in_another_layout_is_not_walked_folder_by_folder() {
    let Outcome {
        found,
        strays,
        requests,
    } = list(year_of_keys(&["otel/"], "%Y/%m/%d/%H/%M"), "", ONE_HOUR);
    assert!(found.is_empty() && requests < 400, "{requests} requests");
    assert_eq!((strays.suspects, strays.others), (2, 365 * 24 - 2));
}

#[test]
fn a_prefix_may_reach_into_the_partitions() {
    for prefix in [
        "o/year=2024/",
        "o/year=2024/month=03/day=01/",
        "o/year=2024/month=03/day=01/hour=14/minute=00/",
    ] {
        let Outcome { found, strays, .. } =
            list(year_of_keys(&["o/"], DEFAULT_FORMAT), prefix, ONE_HOUR);
        assert_eq!(
            found.len(),
            if prefix.contains("hour") { 1 } else { 2 },
            "{prefix}"
        );
        assert_eq!(strays.suspects + strays.others, 0, "{prefix}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_wanted_key_comes_once_and_minutes_come_in_order_however_the_store_lists(
        format in prop::sample::select(vec![DEFAULT_FORMAT, "%Y/%m/%d/%H/%M", "%d-%m-%Y/%H/%M"]),
        files in prop::collection::vec((
            prop::sample::select(vec!["", "/", "a/", "a//", "a/b/", "a/b/c/d/e/f/", "a/b/c/d/e/f/g/", "a/b/c/d/z/", "42/"]),
            0..300i64,
            prop::bool::weighted(0.2),
            prop::sample::select(vec!["logs_1.json", "traces_2.json", "host/metrics_3.json"]),
        ), 0..40),
        (start, length, page_size) in (0..300i64, 0..200i64, 1..12usize),
        shuffle in 0..4u64,
    ) {
        let mut keys = BTreeSet::new();
        let mut expected = BTreeSet::new();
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
        let from = minute(start);
        let to = minute(start + length);
        let yaml = format!("{{starting_time: {from}, ending_time: {to}, s3_partition_format: '{format}', poll_size: {page_size}}}");
        keys.extend(["notes.txt", "a/b/c/d/notes.txt", "a/b/c/d/y/logs_1.json"].map(String::from));
        let Outcome { found, strays, .. } = list_shuffled(keys, "", &yaml, shuffle);
        prop_assert_eq!((strays.suspects, strays.others), (1, 2));

        let mut keys: Vec<_> = found.iter().map(|listed| listed.object.key.clone()).collect();
        keys.sort();
        prop_assert_eq!(keys, Vec::from_iter(expected));
        prop_assert!(found.iter().map(|listed| listed.period.start).filter(|time| time.as_second() % 3600 != 0).is_sorted());
    }
}
