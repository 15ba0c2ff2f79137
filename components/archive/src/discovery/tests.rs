use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::*;
use crate::config::Selection;
use crate::listing::{Listing, Strays};
use crate::store::{Download, ObjectStore, Page, Query, StoreError};

const LINE: &[u8] = b"{\"time\":\"2024-03-01T13:00:00Z\",\"service\":\"shop\"}\n";

/// Lists as S3 does, without looking at more keys than it gives.
struct SortedKeys {
    keys: Vec<String>,
    requests: AtomicUsize,
}

#[async_trait]
impl ObjectStore for SortedKeys {
    fn address(&self) -> String {
        "s3://b/".to_owned()
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        let first = self.keys.partition_point(|key| *key < query.folder);
        let mut at = query
            .continuation
            .as_ref()
            .map_or(first, |token| token.parse().unwrap());
        let mut page = Page::default();
        while let Some(key) = self
            .keys
            .get(at)
            .filter(|key| key.starts_with(&query.folder))
        {
            if page.objects.len() + page.folders.len() == query.page_size {
                page.continuation = Some(at.to_string());
                break;
            }
            let Some(slash) = key[query.folder.len()..]
                .find('/')
                .filter(|_| !query.recursive)
            else {
                page.objects
                    .push(Object::new(key.clone(), String::new(), LINE.len() as u64));
                at += 1;
                continue;
            };
            let folder = &key[..=query.folder.len() + slash];
            page.folders.push(folder.to_owned());
            at += self.keys[at..].partition_point(|key| key.starts_with(folder));
        }
        Ok(page)
    }

    async fn get(&self, _: &Object, download: &Download) -> Result<(), StoreError> {
        self.requests.fetch_add(1, Ordering::Relaxed);
        // As the reading of a file does.
        tokio::task::spawn_blocking(|| ()).await.unwrap();
        download.push(LINE.into()).await;
        Ok(())
    }

    async fn put(&self, _: &str, _: bytes::Bytes) -> Result<(), StoreError> {
        unreachable!("nothing is written")
    }

    async fn delete(&self, _: &Object) -> Result<(), StoreError> {
        unreachable!()
    }
}

fn bucket(keys: impl IntoIterator<Item = String>, yaml: &str) -> (Arc<SortedKeys>, Location) {
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    keys.dedup();
    let store = Arc::new(SortedKeys {
        keys,
        requests: AtomicUsize::new(0),
    });
    let yaml = format!("{{s3_partition_format: auto, format: auto, by_record_time: true, {yaml}}}");
    let selection = Selection::parse(Settings::from_yaml("r", &yaml).unwrap()).unwrap();
    let mut location = Location::of(store.clone(), Arc::new(selection));
    location.prefixes = vec![String::new()];
    (store, location)
}

fn minute(number: i64) -> Timestamp {
    "2024-01-01T00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_mins(number)
}

/// So many objects in each partition, which follow each other by `step` minutes.
fn archive(
    format: &'static str,
    partitions: i64,
    step: i64,
    each: usize,
) -> impl Iterator<Item = String> {
    (0..partitions).flat_map(move |number| {
        let start = minute(number * step).strftime(format).to_string();
        (0..each).map(move |object| format!("{start}{object}.json.gz"))
    })
}

fn million_keys() -> impl Iterator<Item = String> {
    archive(
        "otel/year=%Y/month=%m/day=%d/hour=%H/minute=%M/logs_",
        60 * 1440,
        1,
        7,
    )
    .chain(archive(
        "datadog/dt=%Y%m%d/hour=%H/archive_",
        366 * 24,
        60,
        25,
    ))
    .chain(archive("cribl/%Y/%m/%d/CriblOut-", 500, 1440, 250))
    .chain((0..50_600).map(|number| format!("uploads/{number:05}/a/b.bin")))
}

const AN_HOUR: &str = "starting_time: 2024-02-10T13:00, ending_time: 2024-02-10T13:59";

async fn listed(location: Location) -> Vec<String> {
    let partitions = location.selection.first_partitions();
    let mut listing = Listing::new(location, partitions, Strays::new(&Signal::OTLP));
    let mut keys = Vec::new();
    while let Some(listed) = listing.next().await.unwrap() {
        keys.push(listed.object.key);
    }
    keys
}

#[tokio::test]
async fn a_million_keys_are_inspected_and_an_hour_of_them_listed_in_few_requests() {
    let (store, location) = bucket(million_keys(), AN_HOUR);
    assert_eq!(store.keys.len(), 1_000_000);
    let explored = explore::explore(&location, THOROUGH).await.unwrap();
    let (findings, explored) = examine(&location, explored, THOROUGH, &Signal::OTLP).await;
    let requests = store.requests.swap(0, Ordering::Relaxed);
    assert!(requests <= 195, "{requests} requests");
    let expected = [
        ("cribl/", 125_000.0, 499 * 1440),
        ("datadog/", 219_600.0, 366 * 1440 - 60),
        ("otel/", 604_800.0, 60 * 1440 - 1),
    ];
    assert_eq!(findings.len(), expected.len());
    for (Finding { family, .. }, (root, objects, last)) in findings.iter().zip(expected) {
        assert_eq!(
            (
                &*family.root,
                family.first.period.start,
                family.last.period.start
            ),
            (root, minute(0), minute(last))
        );
        assert!(
            (0.9..1.1).contains(&(family.objects / objects)),
            "{root}: {}",
            family.objects
        );
    }
    assert_eq!(explored.examples, ["uploads/00000/a/b.bin"]);

    let keys = listed(location).await;
    let under = |root| keys.iter().filter(|key| key.starts_with(root)).count();
    assert_eq!(
        [under("otel/"), under("datadog/"), under("cribl/")],
        [125 * 7, 3 * 25, 250]
    );
    let listing_requests = store.requests.load(Ordering::Relaxed);
    assert!(listing_requests <= 130, "{listing_requests} requests");
    println!("inspecting took {requests} requests, and listing {listing_requests}");
}

#[test]
fn samples_leave_the_blocking_pool_to_their_downloads() {
    let keys = (0..20).map(|number| format!("{}/2024/03/01/a.log", "x".repeat(number + 1)));
    let (_, mut location) = bucket(keys, AN_HOUR);
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.max_blocking_threads(1).build().unwrap();
    let found = runtime.block_on(detect(&mut location, &Signal::OTLP));
    assert_eq!(found.unwrap().archives.len(), 20);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn the_walk_finds_each_key_once_that_may_hold_the_range(
        files in prop::collection::vec((
            prop::sample::select(vec!["", "/", "a/", "a/b/c/d/e/", "2023/", "old/2020-06-01/"]),
            prop::sample::select(vec![
                "year=%Y/month=%m/day=%d/hour=%H/minute=%M/logs_1.json",
                "%Y/%m/%d/%H/host/a.log",
                "dt=%Y%m%d/hour=%H/archive_1.json.gz",
                "%Y/%m/%d/logs_%H_%M_%S.json_7",
                "%Y%m%d%H_0.gz",
                "y=%Y/m=%m/d=%d/h=%H/m=00/PT1H.json",
                "%Y/%m/%d/1_CloudTrail_eu_%Y%m%dT%H%MZ_a.json.gz",
            ]),
            0..8000i64,
        ), 0..40),
        (start, length, page_size) in (0..8000i64, 0..600i64, 1..12usize),
    ) {
        let keys = Vec::from_iter(files.iter().map(|(root, format, at)| format!("{root}{}", minute(*at).strftime(format))));
        let yaml = format!("starting_time: {}, ending_time: {}, poll_size: {page_size}", minute(start), minute(start + length));
        let (store, location) = bucket(keys.clone(), &yaml);
        let selection = location.selection.clone();
        let mut found = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(listed(location));
        found.sort();
        let mut expected = store.keys.clone();
        expected.retain(|key| selection.period_of(key).may_hold(&selection.first_partitions()));
        prop_assert_eq!(&found, &expected);
        for ((.., at), key) in files.iter().zip(&keys) {
            prop_assert!(found.contains(key) || !(start..=start + length).contains(at), "{}", key);
        }
    }
}
