//! The fault suite: whatever fails and whenever it is killed, a replay leaves every record once.
//!
//! The seed fixes the archive, the settings, and the draws for faults and kills. Which request
//! meets which draw is up to the scheduler, so a seed makes a failure likely again, not certain.

mod archive;
mod campaign;
pub mod fault_schedule;
pub mod targets;

use std::env;

use self::campaign::Campaign;
use self::targets::{ClickHouse, Deduplication, MySql, Parquet, Sqlite, Target};

/// `scripts/faults` sets these for the long run.
pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} must be a number"))
    })
}

fn stores_each_record_once(target: impl Target + 'static, deleting: bool) {
    let kills = setting("FRESHET_FAULT_KILLS", 8);
    let seed = setting("FRESHET_FAULT_SEED", 1);
    let name = format!(
        "{}, delete_on_read: {deleting}, seed {seed}",
        target.exporter().0
    );
    let verdict = Campaign::new(target, deleting, seed).kill(kills).finish();
    println!("{name}: {verdict}");
    assert_eq!(
        (verdict.lost, verdict.duplicated, verdict.alarms),
        (0, 0, 0),
        "{name}: {verdict}"
    );
    assert!(
        verdict.kills_leaving_units * 4 >= kills,
        "the kills missed the work: {name}: {verdict}"
    );
}

mod exactly_once {
    use super::*;

    #[test]
    fn clickhouse() {
        stores_each_record_once(ClickHouse::new(Deduplication::On), false);
    }

    #[test]
    fn clickhouse_deleting() {
        stores_each_record_once(ClickHouse::new(Deduplication::On), true);
    }

    #[test]
    fn mysql() {
        stores_each_record_once(MySql::new(Deduplication::On), false);
    }

    #[test]
    fn mysql_deleting() {
        stores_each_record_once(MySql::new(Deduplication::On), true);
    }

    #[test]
    fn parquet() {
        stores_each_record_once(Parquet, false);
    }

    #[test]
    fn parquet_deleting() {
        stores_each_record_once(Parquet, true);
    }

    #[test]
    fn sqlite() {
        stores_each_record_once(Sqlite(Deduplication::On), false);
    }

    #[test]
    fn sqlite_deleting() {
        stores_each_record_once(Sqlite(Deduplication::On), true);
    }
}

mod the_suite_can_fail {
    use super::*;

    /// Not every kill falls between a write and its checkpoint, so this goes on until one has.
    fn finds_duplicates(target: impl Target + 'static) {
        let mut campaign = Campaign::new(target, false, 1);
        campaign.stop_comparing();
        let mut verdicts = (0..40).map(|_| campaign.kill(4).finish());
        let verdict = verdicts
            .find(|verdict| verdict.duplicated > 0)
            .expect("no duplicate was found");
        println!("without deduplication: {verdict}");
        assert_eq!(verdict.lost, 0, "{verdict}");
    }

    #[test]
    fn with_random_tokens() {
        finds_duplicates(ClickHouse::new(Deduplication::Off));
    }

    #[test]
    fn with_the_ledger_emptied_between_runs() {
        finds_duplicates(Sqlite(Deduplication::Off));
    }

    #[test]
    fn with_mysqls_ledger_emptied_between_runs() {
        finds_duplicates(MySql::new(Deduplication::Off));
    }

    fn having_lost_a_row(deleting: bool) -> Campaign {
        let mut campaign = Campaign::new(Sqlite(Deduplication::On), deleting, 1);
        campaign.stop_comparing();
        assert_eq!(campaign.kill(1).finish().lost, 0);
        campaign
            .job
            .column::<i64>("DELETE FROM otel_logs WHERE LogAttributes ->> 'seq' = '0'");
        campaign
    }

    #[test]
    fn with_a_row_removed() {
        assert_eq!(having_lost_a_row(false).finish().lost, 1);
    }

    #[test]
    #[should_panic(expected = "deleted, and not in the logs: {0}")]
    fn with_a_row_of_a_deleted_object_removed() {
        having_lost_a_row(true).kill(1);
    }
}
