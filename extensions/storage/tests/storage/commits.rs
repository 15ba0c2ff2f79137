//! What commits do.

use std::collections::BTreeMap;

use futures::FutureExt;
use futures::future::try_join_all;
use tempfile::tempdir;

use crate::*;

#[test]
fn storage_behaves_as_a_map_across_restarts() {
    let directory = tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut model = BTreeMap::<Vec<u8>, Vec<u8>>::new();
    let key = |random: &mut fastrand::Rng| -> Vec<u8> {
        (0..random.usize(0..4))
            .map(|_| random.choice([0, b'e', b's', 255]).unwrap())
            .collect()
    };
    for _restart in 0..8 {
        let open = Open::at(directory.path()).unwrap();
        assert_eq!(open.entries(), Entries::from_iter(model.clone()));
        for _commit in 0..15 {
            let change = |_| match random.u8(0..10) {
                0 => Change::DeletePrefix(key(&mut random)),
                1 | 2 => Change::Delete(key(&mut random)),
                _ => put(key(&mut random), vec![random.u8(..); random.usize(0..3)]),
            };
            let changes: Vec<Change> = (0..8).map(change).collect();
            for change in changes.clone() {
                match change {
                    Change::Put(key, value) => drop(model.insert(key, value)),
                    Change::Delete(key) => drop(model.remove(&key)),
                    Change::DeletePrefix(prefix) => {
                        model.retain(|key, _| !key.starts_with(&prefix))
                    }
                }
            }
            open.commit(changes);
            let probe = key(&mut random);
            assert_eq!(
                block_on(open.storage.get(&probe)).unwrap().as_ref(),
                model.get(&probe)
            );
            let expected: Entries = model
                .clone()
                .into_iter()
                .filter(|(key, _)| key.starts_with(&probe))
                .collect();
            assert_eq!(block_on(open.storage.scan(&probe)).unwrap(), expected);
        }
    }
}

#[test]
fn commits_that_wait_together_all_apply_in_order() {
    let directory = tempdir().unwrap();
    let open = Open::at(directory.path()).unwrap();
    let commit = |number: u8| {
        open.storage
            .commit(vec![put([number], ""), put("last", [number])])
    };
    block_on(try_join_all((0..25).map(commit))).unwrap();
    drop(open);
    let entries = Open::at(directory.path()).unwrap().entries();
    assert_eq!(entries.len(), 26);
    assert_eq!(entries[25], (b"last".to_vec(), vec![24]));
}

#[test]
fn a_cancelled_commit_is_whole_and_never_overtakes_a_later_one() {
    let directory = tempdir().unwrap();
    let open = Open::at(directory.path()).unwrap();
    open.storage
        .commit(vec![put("a", "cancelled"), put("b", "cancelled")])
        .now_or_never();
    open.commit([put("a", "later")]);
    drop(open);
    let expected: Entries = vec![
        ("a".into(), "later".into()),
        ("b".into(), "cancelled".into()),
    ];
    assert_eq!(Open::at(directory.path()).unwrap().entries(), expected);
}

#[test]
fn a_large_value_survives_a_restart() {
    let directory = tempdir().unwrap();
    let value: Vec<u8> = (0..3_000_000_u32).map(|index| index as u8).collect();
    Open::at(directory.path())
        .unwrap()
        .commit([put("snapshot", value.clone())]);
    assert!(Open::at(directory.path()).unwrap().entries() == [("snapshot".into(), value)]);
}

#[test]
fn storage_refuses_work_after_shutdown() {
    let directory = tempdir().unwrap();
    let storage = Open::at(directory.path()).unwrap().storage.clone();
    assert!(
        block_on(storage.commit(vec![put("a", "b")]))
            .unwrap_err()
            .0
            .contains("is not open")
    );
}
