//! A store either opens with all that was committed, or says that it is damaged.

use std::fs;
use std::path::PathBuf;

use sha2::{Digest, Sha256};
use tempfile::{TempDir, tempdir};

use crate::*;

const SEAL: &str = "freshet.store/seal";
const DATABASE: &str = "freshet.store/sled";

/// A store that has been through a restart and holds a large value, so that it has every kind of
/// file.
fn filled() -> (TempDir, Entries) {
    let directory = tempdir().unwrap();
    Open::at(directory.path())
        .unwrap()
        .commit([put("large", vec![7; 600_000])]);
    let open = Open::at(directory.path()).unwrap();
    for unit in 0..20_u8 {
        open.commit(Vec::from_iter(
            (0..10).map(|member| put([b'u', unit, member], [unit; 40])),
        ));
    }
    let entries = open.entries();
    (directory, entries)
}

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths
        .flat_map(|path| {
            if path.is_dir() {
                files_in(&path)
            } else {
                vec![path]
            }
        })
        .collect();
    files.sort();
    files
}

fn copy_of(original: &Path) -> TempDir {
    let copy = tempdir().unwrap();
    for file in files_in(original) {
        let target = copy.path().join(file.strip_prefix(original).unwrap());
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(&file, target).unwrap();
    }
    copy
}

/// Harms each file of a fresh copy in turn, `rounds` times, and returns how many copies were
/// refused.
fn refusals(rounds: usize, mut harm: impl FnMut(&Path)) -> usize {
    let (original, entries) = filled();
    let files = files_in(&original.path().join("freshet.store"));
    let is_refused = |file: &&PathBuf| {
        let copy = copy_of(original.path());
        harm(
            &copy
                .path()
                .join(file.strip_prefix(original.path()).unwrap()),
        );
        match Open::at(copy.path()) {
            Ok(open) => {
                assert!(
                    open.entries() == entries,
                    "harm to {} went unnoticed",
                    file.display()
                );
                false
            }
            Err(message) => {
                assert!(
                    message.contains("is damaged") && message.contains("from a backup"),
                    "{message}"
                );
                true
            }
        }
    };
    files
        .iter()
        .cycle()
        .take(rounds * files.len())
        .filter(is_refused)
        .count()
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// A position among the bytes in use, since most of a log is padding.
fn used_position(bytes: &[u8], random: &mut fastrand::Rng) -> usize {
    random
        .choice(Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at] > 1)))
        .unwrap()
}

#[test]
fn truncation_is_never_silent() {
    let random = &mut fastrand::Rng::with_seed(1);
    assert!(
        refusals(8, |file| edit(file, |bytes| bytes
            .truncate(used_position(bytes, random))))
            >= 16
    );
    assert!(refusals(1, |file| edit(file, Vec::clear)) >= 2);
}

#[test]
fn a_flipped_bit_is_never_silent() {
    let random = &mut fastrand::Rng::with_seed(2);
    let flip = |file: &Path| {
        edit(file, |bytes| {
            let at = used_position(bytes, random);
            bytes[at] ^= 1 << random.u8(0..8);
        });
    };
    assert!(refusals(12, flip) >= 18);
}

#[test]
fn a_deleted_file_is_never_silent() {
    assert!(refusals(1, |file| fs::remove_file(file).unwrap()) >= 2);

    // sled keeps superseded copies of a large page, so it is lost only when all of them are.
    let (directory, _) = filled();
    fs::remove_dir_all(directory.path().join(DATABASE).join("blobs")).unwrap();
    assert_refused(Open::at(directory.path()), "is damaged");
}

#[test]
fn damage_is_reported_at_every_start_until_the_store_is_moved_away() {
    let (directory, _) = filled();
    fs::write(directory.path().join(DATABASE).join("db"), "").unwrap();
    for _ in 0..2 {
        assert_refused(Open::at(directory.path()), "is damaged");
    }
    fs::rename(
        directory.path().join("freshet.store"),
        directory.path().join("aside"),
    )
    .unwrap();
    assert_eq!(Open::at(directory.path()).unwrap().entries(), []);
}

#[test]
fn a_database_that_was_rolled_back_or_swapped_is_refused() {
    let (directory, _) = filled();
    let earlier = copy_of(directory.path());
    Open::at(directory.path())
        .unwrap()
        .commit([put("one", "more")]);
    for (database, expected) in [
        (earlier, "at write 22 but its seal is from write 23"),
        (filled().0, "different stores"),
    ] {
        fs::copy(directory.path().join(SEAL), database.path().join(SEAL)).unwrap();
        assert_refused(Open::at(database.path()), expected);
    }
}

#[test]
fn an_entry_lost_inside_a_sound_database_is_noticed() {
    let (directory, _) = filled();
    let copy = copy_of(directory.path());
    let database = sled::open(copy.path().join(DATABASE)).unwrap();
    assert!(database.remove("elarge").unwrap().is_some());
    database.flush().unwrap();
    drop(database);
    assert_refused(Open::at(copy.path()), "some entries are missing or altered");
}

#[test]
fn a_kill_between_the_database_and_the_seal_is_not_damage() {
    let (directory, entries) = filled();
    let seal = directory.path().join(SEAL);
    let previous = fs::read(&seal).unwrap();
    Open::at(directory.path())
        .unwrap()
        .commit([put("one", "more")]);
    let current = fs::read(&seal).unwrap();
    fs::write(&seal, previous).unwrap();
    assert_eq!(
        Open::at(directory.path()).unwrap().entries().len(),
        entries.len() + 1
    );
    assert_eq!(fs::read(&seal).unwrap(), current);
}

#[test]
fn a_later_format_is_not_called_damage() {
    let (directory, _) = filled();
    let body = b"FRESHETS\0\0\0\x02 fields of the future";
    fs::write(
        directory.path().join(SEAL),
        [&body[..], &Sha256::digest(body)].concat(),
    )
    .unwrap();
    assert_refused(
        Open::at(directory.path()),
        "has format 2, from a later release",
    );
}

#[test]
fn a_snapshot_that_a_kill_has_cut_short_is_no_damage() {
    let (directory, entries) = filled();
    let draft = directory
        .path()
        .join(DATABASE)
        .join("snap.00000000FFFFFFFF.generating");
    fs::write(draft, b"").unwrap();
    assert_eq!(Open::at(directory.path()).unwrap().entries(), entries);
}
