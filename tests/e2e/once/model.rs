//! Random histories of replays, mishaps and meddling. After a last plain run, the table must equal
//! the archive.
//!
//! Records with one `seq` are equal in every field, within objects and across them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Database, archive_of, newcomer};
use crate::faults::setting;
use crate::support::fixtures::{DAY, NANOS, files_below, key, log_record, log_request};
use crate::support::one_line::OneLine;
use crate::support::process::Running;

const MINUTES: u64 = 5;
/// How many different records each minute has.
const KINDS: u64 = 10;
/// From here on, `seq` is of rows that are not in the archive.
const FOREIGN: u64 = 1000;
const SECOND: u64 = 1_000_000_000;
const ERRORS: &str = "log.severity_number >= 17";

type Counts = BTreeMap<u64, usize>;

fn minute_of(seq: u64) -> u64 {
    seq % FOREIGN / KINDS
}

fn is_error(seq: u64) -> bool {
    seq.is_multiple_of(3)
}

/// Two kinds share each time. A foreign row is half a second later.
fn record(seq: u64) -> Value {
    let second = minute_of(seq) * 60 + seq % KINDS / 2 * 11;
    let mut record = log_record(seq, &format!("event {seq}"));
    record["timeUnixNano"] = (NANOS + second * SECOND + seq / FOREIGN * SECOND / 2)
        .to_string()
        .into();
    record["severityNumber"] = json!(if is_error(seq) { 17 } else { 9 });
    record
}

fn counts(seqs: impl IntoIterator<Item = u64>) -> Counts {
    let mut counts = Counts::new();
    for seq in seqs {
        *counts.entry(seq).or_default() += 1;
    }
    counts
}

/// What a run was asked for.
struct Selection {
    minutes: RangeInclusive<u64>,
    only_errors: bool,
    args: Vec<String>,
}

struct Model<'a> {
    database: &'a Database,
    archive: TempDir,
    archived: Counts,
    line: OneLine,
    rng: Rng,
    /// Given to every replay.
    flags: &'a [&'a str],
    /// How long the last whole run took, so that kills fall inside one.
    duration: Duration,
    steps: Vec<String>,
}

impl<'a> Model<'a> {
    fn new(database: &'a Database, seed: u64, flags: &'a [&'a str]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut objects = Vec::new();
        let mut all = Vec::new();
        for number in 0..2 * MINUTES {
            let minute = number / 2;
            // Some records are filed a minute late.
            let kinds = (minute * KINDS).saturating_sub(3)..(minute + 1) * KINDS;
            let seqs = Vec::from_iter((0..rng.usize(1..12)).map(|_| rng.u64(kinds.clone())));
            let key = key(&format!("13:0{minute}"), &format!("logs_{number}.json"));
            objects.push((key, log_request(seqs.iter().copied().map(record))));
            all.extend(seqs);
        }
        let archive = archive_of(objects);
        Self {
            database,
            line: newcomer(&archive),
            archive,
            archived: counts(all),
            rng,
            flags,
            duration: Duration::from_millis(150),
            steps: vec![format!("seed {seed}")],
        }
    }

    fn stored(&self) -> Counts {
        counts(
            self.database
                .seqs()
                .into_iter()
                .filter(|seq| *seq < FOREIGN),
        )
    }

    fn selection(&mut self) -> Selection {
        let first = if self.rng.bool() {
            0
        } else {
            self.rng.u64(..MINUTES)
        };
        let last = if self.rng.bool() {
            MINUTES - 1
        } else {
            self.rng.u64(first..MINUTES)
        };
        let url = if self.rng.u8(..4) == 0 {
            self.database.other_url()
        } else {
            self.database.url()
        };
        let units = format!(
            "receivers.filerehydration.unit_records={}",
            self.rng.u8(3..40)
        );
        let mut args = vec![
            format!("--from={DAY} 13:0{first}"),
            format!("--to={DAY} 13:0{last}"),
            format!("--into={url}"),
            format!("--set={units}"),
        ];
        let only_errors = self.rng.u8(..4) == 0;
        args.extend(only_errors.then(|| format!("--where={ERRORS}")));
        args.extend((self.rng.u8(..8) == 0).then(|| "--restart".to_owned()));
        Selection {
            minutes: first..=last,
            only_errors,
            args,
        }
    }

    fn start(&mut self, args: &[String]) -> Running {
        self.steps.push(args.join(" "));
        let source = self.archive.path().to_str().unwrap();
        let command = ["rehydrate", source, "--signal=logs"].into_iter();
        let all = command
            .chain(self.flags.iter().copied())
            .chain(args.iter().map(String::as_str));
        self.line.job.start_with(&Vec::from_iter(all))
    }

    /// Waits for runs that together must store all of `selection`.
    fn finish(&self, runs: Vec<Running>, selection: &Selection) -> Result<(), String> {
        for output in runs.into_iter().map(Running::wait) {
            if output.code != Some(0) {
                return Err(output.to_string());
            }
        }
        let stored = self.stored();
        let is_selected = |seq: u64| {
            selection.minutes.contains(&minute_of(seq)) && (is_error(seq) || !selection.only_errors)
        };
        match self
            .archived
            .iter()
            .find(|(seq, count)| is_selected(**seq) && stored.get(seq) != Some(count))
        {
            Some((seq, count)) => Err(format!(
                "{seq} is stored {:?} times, not {count}",
                stored.get(seq)
            )),
            None => Ok(()),
        }
    }

    fn step(&mut self) -> Result<(), String> {
        let mut selection = self.selection();
        match self.rng.u8(..13) {
            0..3 => {
                let start = Instant::now();
                let run = self.start(&selection.args);
                self.finish(vec![run], &selection)?;
                self.duration = start.elapsed();
            }
            3..5 => {
                let run = self.start(&selection.args);
                sleep(self.duration.mul_f64(self.rng.f64()));
                self.steps.push(format!("killed: {:?}", run.kill().code));
            }
            5 => {
                selection
                    .args
                    .push(format!("--limit={}", self.rng.u8(1..30)));
                self.start(&selection.args).wait().exits(0);
            }
            6 => {
                // Its edges may be in doubt, so it can end with 3.
                selection.args.push("--by-upload-time".to_owned());
                self.start(&selection.args).wait();
            }
            7 => {
                let count = self.rng.u8(2..4);
                let shard = |index| {
                    [
                        format!("--shard={index}/{count}"),
                        format!("--state=of-{count}"),
                    ]
                };
                let runs = (0..count)
                    .map(|index| self.start(&[&selection.args[..], &shard(index)].concat()));
                let runs = runs.collect();
                self.finish(runs, &selection)?;
            }
            8 => {
                self.steps.push("state lost".to_owned());
                self.line = newcomer(&self.archive);
            }
            9 => self.touch_or_rename(),
            10 => {
                let divisor = self.rng.u64(1..9);
                let condition = format!("% {divisor} = {}", self.rng.u64(..divisor));
                self.database.delete_seqs(&condition);
                self.steps.push(format!("deleted {condition}"));
            }
            _ => self.write_live(),
        }
        match self
            .stored()
            .into_iter()
            .find(|(seq, count)| self.archived[seq] < *count)
        {
            Some((seq, count)) => Err(format!("{seq} is stored {count} times, which is too often")),
            None => Ok(()),
        }
    }

    fn touch_or_rename(&mut self) {
        let key = self.rng.choice(files_below(self.archive.path())).unwrap();
        let path = self.archive.path().join(&key);
        if self.rng.bool() {
            File::open(path)
                .unwrap()
                .set_modified(SystemTime::now() + Duration::from_secs(5))
                .unwrap();
        } else {
            fs::rename(
                &path,
                path.with_file_name(format!("logs_{}.json", self.rng.u32(100..))),
            )
            .unwrap();
        }
        self.steps.push(format!("touched or renamed {key}"));
    }

    /// Stores some of what the table lacks, and some rows that the archive never got.
    fn write_live(&mut self) {
        // A replay that looks at the table first waits for the inserts of one that was killed.
        self.line
            .start("verify", &["--into", &self.database.url(), "--signal=logs"])
            .wait();
        let stored = self.stored();
        let lacking =
            |(seq, count): (&u64, &usize)| vec![*seq; count - stored.get(seq).unwrap_or(&0)];
        let mut seqs = Vec::from_iter(self.archived.iter().flat_map(lacking));
        seqs.retain(|_| self.rng.bool());
        if self.rng.bool() {
            seqs.push(FOREIGN + self.rng.u64(..MINUTES * KINDS));
        }
        self.steps.push(format!("written live: {seqs:?}"));
        let live = archive_of([(
            key("13:00", "logs_1.json"),
            log_request(seqs.into_iter().map(record)),
        )]);
        let args = [
            "--into",
            &self.database.url(),
            "--signal=logs",
            "--by-upload-time",
            "--allow-duplicates",
        ];
        newcomer(&live).rehydrate(&args).exits(0);
    }

    fn run(&mut self) -> Result<(), String> {
        for _ in 0..self.rng.u8(3..8) {
            self.step()?;
        }
        let args = [
            format!("--from={DAY} 13:00"),
            format!("--to={DAY} 13:0{}", MINUTES - 1),
            format!("--into={}", self.database.url()),
        ];
        let run = self.start(&args);
        let whole = Selection {
            minutes: 0..=MINUTES,
            only_errors: false,
            args: Vec::new(),
        };
        self.finish(vec![run], &whole)
    }
}

/// The first history that goes wrong. `scripts/faults` asks for many more.
fn first_failure(database: &Database, flags: &[&str]) -> Option<String> {
    let sequences = setting("FRESHET_MODEL_SEQUENCES", 4);
    let first = setting("FRESHET_FAULT_SEED", 1) * 100_000;
    // Creates the table, so that it can be read after any kill.
    newcomer(&TempDir::new().unwrap()).rehydrate(&["--into", &database.url(), "--signal=logs"]);
    (first..first + sequences).find_map(|seed| {
        database.execute(match database {
            Database::ClickHouse(_) => "TRUNCATE TABLE otel_logs",
            _ => "DELETE FROM otel_logs",
        });
        let mut model = Model::new(database, seed, flags);
        let fault = model.run().err()?;
        Some(format!("{}\n{fault}", model.steps.join("\n")))
    })
}

fn ends_equal_to_the_archive(database: &Database) {
    if let Some(failure) = first_failure(database, &[]) {
        panic!("{failure}");
    }
}

#[test]
fn clickhouse() {
    ends_equal_to_the_archive(&Database::clickhouse());
}

#[test]
fn mysql() {
    ends_equal_to_the_archive(&Database::mysql());
}

#[test]
fn sqlite() {
    ends_equal_to_the_archive(&Database::sqlite());
}

#[test]
fn it_fails_when_nothing_is_compared() {
    let failure = first_failure(&Database::sqlite(), &["--allow-duplicates"]).unwrap();
    assert!(failure.contains("is stored"), "{failure}");
}
