//! A process that is killed at any instant leaves a store that opens, with every commit that had
//! returned.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::tempdir;

use crate::*;

/// Set in the child process, to the directory that it writes.
const WRITER: &str = "FRESHET_TEST_WRITER";

/// Commit `n` adds entry `n` and replaces `last`, so a partial commit shows as a disagreement
/// between them.
fn commit_count(open: &Open) -> usize {
    let count = block_on(open.storage.scan(b"entry")).unwrap().len();
    let last = block_on(open.storage.get(b"last")).unwrap();
    assert_eq!(last, (count > 0).then(|| count.to_string().into_bytes()));
    count
}

fn write_until_killed(directory: &Path) {
    println!("\nstarting");
    let open = Open::at(directory).unwrap();
    for number in commit_count(&open) + 1.. {
        let size = if number % 16 == 0 { 600_000 } else { 100 };
        open.commit([
            put(format!("entry{number}"), vec![1; size]),
            put("last", number.to_string()),
        ]);
        println!("committed {number}");
    }
}

/// Kills a writer `delay` after it prints `cue`, and returns the last commit that it reported.
fn kill_writer(directory: &Path, cue: &str, delay: Duration) -> usize {
    let mut writer = Command::new(env::current_exe().unwrap())
        .args([
            "--exact",
            "--nocapture",
            std::thread::current().name().unwrap(),
        ])
        .env(WRITER, directory)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(writer.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let cue_line = lines.find(|line| line.starts_with(cue));
    std::thread::sleep(delay);
    writer.kill().unwrap();
    assert_eq!(
        writer.wait().unwrap().code(),
        None,
        "the writer stopped by itself"
    );
    let reported = cue_line
        .into_iter()
        .chain(lines)
        .filter_map(|line| line.strip_prefix("committed ")?.parse().ok());
    reported.max().unwrap_or(0)
}

#[test]
fn kills_lose_no_commit_and_never_look_like_damage() {
    if let Some(directory) = env::var_os(WRITER) {
        return write_until_killed(directory.as_ref());
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _store in 0..15 {
        let directory = tempdir().unwrap();
        let mut reported = 0;
        // The first kill falls during creation, and the third during recovery from the second.
        for cue in ["starting", "committed", "starting", "committed"] {
            let delay = Duration::from_micros(random.u64(0..40_000) >> random.u8(0..4));
            reported = reported.max(kill_writer(directory.path(), cue, delay));
        }
        let stored = commit_count(&Open::at(directory.path()).unwrap());
        assert!(
            reported > 0 && (reported..=reported + 1).contains(&stored),
            "{reported} and {stored}"
        );
    }
}
