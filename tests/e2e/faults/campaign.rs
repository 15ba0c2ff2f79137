//! One replay that is killed again and again while its archive grows, and then checked.

use std::collections::BTreeSet;
use std::fmt;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use super::archive::{Archive, UNIT_RECORDS};
use super::fault_schedule::{Counter, FaultSchedule};
use super::targets::Target;
use crate::support::PATIENCE;
use crate::support::fixtures::files_below;
use crate::support::job::Job;
use crate::support::process::{Output, Running};
use crate::support::tap::Tap;

/// Claims that are false while deduplication works.
const ALARMS: [&str; 2] = ["may be stored twice", "cannot be found"];

/// What a campaign did and found.
#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub kills: u64,
    /// Kills after the run's first request for an object, and before its summary.
    pub kills_at_work: u64,
    pub kills_leaving_units: u64,
    pub mishaps: u64,
    pub records: u64,
    pub lost: usize,
    pub duplicated: usize,
    /// Runs that reported a duplicate or a loss.
    pub alarms: u64,
    /// Objects that `delete_on_read` left.
    pub kept: usize,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            kills,
            kills_at_work,
            kills_leaving_units,
            mishaps,
            records,
            lost,
            duplicated,
            ..
        } = self;
        write!(
            f,
            "{kills} kills ({kills_at_work} at work, {kills_leaving_units} left pending units), "
        )?;
        write!(
            f,
            "{mishaps} faults, {records} records: {lost} lost, {duplicated} duplicated"
        )?;
        write!(
            f,
            "; {} alarms, {} objects kept in doubt",
            self.alarms, self.kept
        )
    }
}

/// The event that a kill follows.
#[derive(Clone, Copy)]
enum Aim {
    Start,
    ObjectRequest,
    Write,
    Delete,
}

pub struct Campaign {
    pub job: Job,
    target: Box<dyn Target>,
    archive: Archive,
    s3: Tap,
    seed: u64,
    rng: Rng,
    deleting: bool,
    mishaps: Counter,
    object_requests: Counter,
    deletes: Counter,
    is_comparing: bool,
    verdict: Verdict,
}

impl Campaign {
    pub fn new(target: impl Target + 'static, deleting: bool, seed: u64) -> Self {
        let archive = Archive::new();
        let (exporter, settings) = target.exporter();
        let mut job = Job::replay(&archive.bucket);
        let s3 = archive.bucket.tap();
        job.exporter(exporter, settings)
            .tune_exporter(
                json!({"retry_on_failure": {"initial_interval": "5ms", "max_interval": "50ms"}}),
            )
            .receiver(json!({"endpoint": s3.url(), "delete_on_read": deleting}));
        let target = Box::new(target);
        let rng = Rng::with_seed(seed);
        let mut campaign = Self {
            job,
            target,
            archive,
            s3,
            seed,
            rng,
            deleting,
            mishaps: Default::default(),
            object_requests: Default::default(),
            deletes: Default::default(),
            is_comparing: true,
            verdict: Default::default(),
        };
        // Creates the tables, so that they can be read after any kill.
        campaign.start(false).wait().exits(0);
        campaign
    }

    /// From now on only tokens and ledgers keep rows from being stored twice, and a run may end in
    /// doubt.
    pub fn stop_comparing(&mut self) {
        self.job.receiver(json!({"allow_duplicates": true}));
        self.is_comparing = false;
    }

    /// Runs the replay until that many more runs have been killed. Some end by themselves first.
    pub fn kill(&mut self, times: u64) -> &mut Self {
        let goal = self.verdict.kills + times;
        while self.verdict.kills < goal {
            self.archive.grow(&mut self.rng);
            let requests_before = self.object_requests.get();
            let mut run = self.start(true);
            self.await_moment(&mut run);
            let output = run.kill();
            self.note(&output);
            if output.code.is_none() {
                self.verdict.kills += 1;
                let at_work =
                    self.object_requests.get() > requests_before && output.stdout.is_empty();
                self.verdict.kills_at_work += u64::from(at_work);
                self.verdict.kills_leaving_units += u64::from(self.has_pending_units());
            }
            if self.deleting {
                self.check_deleted_objects();
            }
        }
        self
    }

    /// Lets a run finish in a calm, and compares what arrived with what was sent.
    pub fn finish(&mut self) -> Verdict {
        let output = self.start(false).wait();
        self.note(&output);
        let mut verdict = Verdict {
            mishaps: self.mishaps.get(),
            records: self.archive.records(),
            ..self.verdict.clone()
        };
        for place in self.target.places(&self.job) {
            let sent = self.archive.seqs(place.signal, &BTreeSet::new());
            let arrived = BTreeSet::from_iter(place.seqs.iter().copied())
                .intersection(&sent)
                .count();
            verdict.lost += sent.len() - arrived;
            verdict.duplicated += place.seqs.len() - arrived;
        }
        if self.deleting {
            verdict.kept = self.archive.bucket.keys().len();
            assert!(
                verdict.kept == 0,
                "seed {}: objects were left: {output}",
                self.seed
            );
        }
        verdict
    }

    fn start(&mut self, stormy: bool) -> Running {
        let mut fault_schedule =
            || stormy.then(|| FaultSchedule::new(self.rng.fork(), self.mishaps.clone()));
        self.target.before_run(&self.job, fault_schedule());
        let mut fault_schedule = fault_schedule();
        let requests = self.object_requests.clone();
        let deletes = self.deletes.clone();
        self.s3.set(move |request| {
            requests.add(request.path.ends_with(".gz"));
            deletes.add(request.method == "DELETE");
            fault_schedule.as_mut()?.at_s3()
        });
        // In a storm, stalls end soon. In a calm, a busy machine fails nothing.
        let timeout = if stormy { "1s" } else { "100s" };
        self.job
            .tune_exporter(json!({"timeout": timeout}))
            .receiver(json!({
                "poll_timeout": timeout,
                "concurrency": 1 << self.rng.u8(..6),
                "unit_records": self.rng.u64(UNIT_RECORDS),
            }));
        self.job.start()
    }

    /// Waits for a random number of events of a random kind and then a random while, or for the end
    /// of the run.
    fn await_moment(&mut self, run: &mut Running) {
        let (aim, mut events, longest_delay_ms) = match self.rng.u8(..20) {
            0 => (Aim::Start, 0, 100),
            1..4 => (Aim::ObjectRequest, self.rng.u8(1..5), 30),
            4..9 if self.deleting => (Aim::Delete, self.rng.u8(1..4), 5),
            _ => (Aim::Write, self.rng.u8(1..9), 20),
        };
        // Mostly short, because the steps of a commit follow closely.
        let delay = Duration::from_millis(longest_delay_ms).mul_f64(self.rng.f64().powi(2));
        let mark = || match aim {
            Aim::Start => 0,
            Aim::ObjectRequest => self.object_requests.get().into(),
            Aim::Delete => self.deletes.get().into(),
            Aim::Write => self.target.write_mark(&self.job),
        };
        let mut last = mark();
        let deadline = Instant::now() + PATIENCE;
        while events > 0 && !run.has_ended() {
            assert!(
                Instant::now() < deadline,
                "seed {}: it hangs: {}",
                self.seed,
                run.output()
            );
            sleep(Duration::from_millis(1));
            let now = mark();
            events -= u8::from(now != last);
            last = now;
        }
        sleep(delay);
    }

    fn note(&mut self, output: &Output) {
        assert!(
            matches!(output.code, None | Some(0)) || (output.code == Some(3) && !self.is_comparing),
            "seed {}: a run gave up: {output}",
            self.seed
        );
        self.verdict.alarms += u64::from(ALARMS.iter().any(|alarm| output.contains(alarm)));
    }

    /// Resumes a copy of the storage over an empty range, where only pending units have anything to
    /// read.
    fn has_pending_units(&self) -> bool {
        let state = self.job.path("state");
        let mut probe = Job::replay(&self.archive.bucket);
        for file in files_below(&state) {
            probe.write(
                &format!("state/{file}"),
                fs::read(state.join(&file)).unwrap(),
            );
        }
        let output = probe
            .range("01:00", "01:00")
            .exporter("debug", json!({}))
            .run();
        assert!(matches!(output.code, Some(0 | 3)), "{output}");
        !output.contains("read 0 objects")
    }

    fn check_deleted_objects(&self) {
        let remaining = BTreeSet::from_iter(self.archive.bucket.keys());
        for place in self.target.places(&self.job) {
            let lacking =
                &self.archive.seqs(place.signal, &remaining) - &BTreeSet::from_iter(place.seqs);
            assert!(
                lacking.is_empty(),
                "seed {}: deleted, and not in the {}: {lacking:?}",
                self.seed,
                place.name
            );
        }
    }
}
