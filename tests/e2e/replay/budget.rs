//! The smallest memory budget slows a replay down, and never stops it.

use proptest::prelude::*;
use serde_json::json;

use crate::support::fixtures::{each_once, gzip, key, log_record, log_request};
use crate::support::job::Job;
use crate::support::mock_s3::MockS3;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12, max_shrink_iters: 0, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default()
    })]

    /// The budget is 4 MiB, and one object, or one record, can be larger.
    #[test]
    fn a_tiny_budget_never_deadlocks(
        objects in prop::collection::vec(
            prop::sample::select(vec![(1, 1), (40, 1), (30, 50), (12, 500), (1, 5000)]), 2..9,
        ),
        (unit_records, concurrency, queue_size, split) in (1..60u32, 1..9u32, 1..3u32, 1..20u32),
        (compressed, receivers) in (any::<bool>(), 1..3usize),
    ) {
        let s3 = MockS3::holding(Vec::<(String, String)>::new());
        let mut total = 0;
        for (index, (records, kibibytes)) in objects.into_iter().enumerate() {
            let body = "x".repeat(kibibytes << 10);
            let text = log_request((total..total + records).map(|seq| log_record(seq, &body)));
            s3.put(&key("13:00", &format!("logs_{index}.json")), if compressed { gzip(text) } else { text.into() });
            total += records;
        }
        let queue = json!({"queue_size": queue_size, "num_consumers": 1});
        let mut job = Job::replay(&s3);
        job.config(json!({
            "processors": {
                "memory_limiter": {"check_interval": "1s", "limit_mib": 33},
                "batch": {"send_batch_size": split, "send_batch_max_size": split, "timeout": "1h"},
            },
            "exporters": {"sqlite": {"sending_queue": queue}, "debug": {"sending_queue": queue}},
            "service": {"pipelines": {"logs": {"processors": ["memory_limiter", "batch"], "exporters": ["sqlite", "debug"]}}},
        }));
        if receivers == 2 {
            let (_, location) = crate::support::job::Source::receiver(&s3);
            job.config(json!({
                "receivers": {"awss3rehydration/2": location},
                "service": {"pipelines": {"logs": {"receivers": ["awss3rehydration", "awss3rehydration/2"]}}},
            }));
        }
        job.receiver(json!({"unit_records": unit_records, "concurrency": concurrency, "max_empty_polls": 0}));
        job.range("13:00", "13:00").run().exits(0);

        let expected = each_once(0..total).into_iter().flat_map(|seq| std::iter::repeat_n(seq, receivers));
        prop_assert_eq!(job.seqs(), Vec::from_iter(expected));
    }
}
