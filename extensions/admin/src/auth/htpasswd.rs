//! The users of an htpasswd file.
//!
//! Password hashes are slow on purpose, and a client shows its password with every request. So
//! verdicts are remembered until the file changes, and the hashing itself is done one login at a
//! time, on a thread that serves nobody else.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use freshet_config::InvalidValue;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

use super::hashes::Hash;
use super::watched::entries;
use super::{Fingerprint, fingerprint};

/// For each verdict.
const MAX_REMEMBERED: usize = 65_536;
/// Each holds a thread, and tokio's pool has 512.
const MAX_WAITING: usize = 256;

pub(super) struct Users {
    hashes: HashMap<Vec<u8>, Hash>,
    verdicts: Mutex<Verdicts>,
    waiting: Semaphore,
    hashing: Mutex<()>,
}

/// Kept apart, so that no number of wrong logins pushes out a right one.
#[derive(Default)]
struct Verdicts {
    right: HashSet<Fingerprint>,
    wrong: HashSet<Fingerprint>,
}

impl Users {
    /// Of two entries for one user, the later counts.
    pub fn parse(texts: &[&str]) -> Result<Self, InvalidValue> {
        let entry = |(number, line): (usize, &str)| {
            let (user, hash) = line
                .split_once(':')
                .ok_or_else(|| format!("line {number}: expected user:hash"))?;
            Ok((
                user.into(),
                Hash::parse(hash).map_err(|why| format!("line {number}: {why}"))?,
            ))
        };
        let hashes = texts
            .iter()
            .flat_map(|text| entries(text))
            .map(entry)
            .collect::<Result<_, InvalidValue>>()?;
        Ok(Self {
            hashes,
            verdicts: Mutex::default(),
            waiting: Semaphore::new(MAX_WAITING),
            hashing: Mutex::default(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.hashes.is_empty()
    }

    /// `login` is `user:password`.
    pub fn admit(&self, login: &[u8]) -> bool {
        let key = fingerprint(login);
        self.recall(&key).unwrap_or_else(|| {
            let Ok(_place) = self.waiting.try_acquire() else {
                return false;
            };
            aside(|| {
                let _turn = lock(&self.hashing);
                self.recall(&key)
                    .unwrap_or_else(|| self.remember(key, self.verify(login)))
            })
        })
    }

    fn verify(&self, login: &[u8]) -> bool {
        let Some(colon) = login.iter().position(|&byte| byte == b':') else {
            return false;
        };
        let own = self.hashes.get(&login[..colon]);
        // An unknown user costs a hash too, so that the time taken does not give away who is known.
        let matches = own
            .or(self.hashes.values().next())
            .is_some_and(|hash| hash.matches(&login[colon + 1..]));
        matches && own.is_some()
    }

    fn recall(&self, key: &Fingerprint) -> Option<bool> {
        let verdicts = lock(&self.verdicts);
        if verdicts.right.contains(key) {
            Some(true)
        } else {
            verdicts.wrong.contains(key).then_some(false)
        }
    }

    fn remember(&self, key: Fingerprint, is_right: bool) -> bool {
        let mut verdicts = lock(&self.verdicts);
        let set = if is_right {
            &mut verdicts.right
        } else {
            &mut verdicts.wrong
        };
        if set.len() == MAX_REMEMBERED {
            set.clear();
        }
        set.insert(key);
        is_right
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Hands this thread's other tasks to another. A host program's runtime may have no other, and
/// tokio would then panic.
fn aside<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_password_admits_only_its_own_user() {
        let users = Users::parse(&["# staff\r\nann:old\r\n\r\nbob:a:b\r\n", "ann:a:b"]).unwrap();
        for _ in ["hashed", "remembered"] {
            assert!(users.admit(b"ann:a:b") && users.admit(b"bob:a:b"));
            for login in ["ann:old", "eve:a:b", ":a:b", "ann:", "ann", ""] {
                assert!(!users.admit(login.as_bytes()), "{login}");
            }
        }
    }

    #[test]
    fn a_bad_line_is_named_and_not_shown() {
        assert_eq!(
            Users::parse(&["a:b\n\nsecret"]).err().unwrap(),
            "line 3: expected user:hash".into()
        );
    }
}
