//! Settings, and taking hold of the directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::{NamedTempFile, tempdir};

use crate::*;

#[test]
fn a_second_opener_is_refused_until_the_first_lets_go() {
    let directory = tempdir().unwrap();
    let first = Open::at(directory.path()).unwrap();
    let impatient = format!(
        "{{directory: {}, timeout: 20ms}}",
        directory.path().display()
    );
    assert_refused(Open::with(&impatient), "in use by another run");
    first.commit([put("a", "b")]);
    drop(first);
    assert_eq!(Open::at(directory.path()).unwrap().entries().len(), 1);
}

#[test]
fn a_missing_directory_is_made_unless_that_is_turned_off() {
    let parent = tempdir().unwrap();
    let directory = parent.path().join("a/b");
    let with = |keys: &str| Open::with(&format!("{{directory: {}, {keys}}}", directory.display()));
    assert_refused(with("create_directory: false"), "does not exist");
    assert!(!directory.exists());
    with(
        "directory_permissions: 0700, fsync: false, compaction: {on_start: true}, recreate: false",
    )
    .unwrap();
    assert_eq!(
        fs::metadata(&directory).unwrap().permissions().mode() & 0o777,
        0o700
    );
}

#[test]
fn wrong_settings_are_named() {
    let file = NamedTempFile::new().unwrap();
    assert_refused(Open::at(file.path()), "cannot use the storage in");
    let with =
        |keys: &str| Open::with(&format!("{{directory: {}, {keys}}}", file.path().display()));
    assert_refused(
        with("recreate: true"),
        "file_storage::recreate: not supported",
    );
    assert_refused(
        with("directory_permissions: rwx"),
        "expected octal permissions",
    );
    assert_refused(with("fsinc: true"), "did you mean `fsync`?");
    assert_refused(
        Open::with("directory: $FRESHET_UNSET_HOME/storage"),
        "a variable that is not set",
    );
    assert_refused(Open::with("directory: ~/storage"), "`~` is not expanded");
}

#[test]
fn a_go_collectors_file_is_left_alone_with_a_warning() {
    let log = NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_writer(log.reopen().unwrap())
        .init();
    let directory = tempdir().unwrap();
    let checkpoint = directory.path().join("receiver_awss3rehydration__logs");
    let bbolt = [&[0; 16][..], &0xED0C_DAED_u32.to_ne_bytes(), &[0; 4076]].concat();
    fs::write(&checkpoint, &bbolt).unwrap();
    fs::write(
        directory.path().join("notes.txt"),
        "some text that is no checkpoint",
    )
    .unwrap();

    assert_eq!(Open::at(directory.path()).unwrap().entries(), []);
    assert_eq!(fs::read(&checkpoint).unwrap(), bbolt);
    let log = fs::read_to_string(&log).unwrap();
    assert!(
        log.contains("receiver_awss3rehydration__logs belongs to a Go collector"),
        "{log}"
    );
    assert!(!log.contains("notes.txt"), "{log}");
}
