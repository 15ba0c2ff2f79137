//! A database and its seal, kept in step.
//!
//! A write goes to the database, together with a copy of the next seal, and is synced. Only then is
//! the seal file replaced. So after a kill at any instant the database is level with the seal file
//! or one write ahead of it, and anything else is damage.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use freshet_runtime::Change;

use crate::config::Config;
use crate::directory::{self, STORE};
use crate::engine::Engine;
use crate::error::Fault;
use crate::seal::{Digest, Seal};

pub(crate) const SEAL_FILE: &str = "seal";
const DATABASE: &str = "sled";
/// The first byte of a key in the database tells the copy of the seal from the entries.
const SEAL_KEY: &[u8] = b"s";
const ENTRY_TAG: &[u8] = b"e";

pub(crate) type Entries = Vec<(Vec<u8>, Vec<u8>)>;

pub(crate) struct Store {
    engine: Engine,
    seal: Seal,
    seal_file: PathBuf,
}

impl Store {
    /// The directory must have been claimed.
    pub fn open(config: &Config) -> Result<Self, Fault> {
        let folder = config.directory.join(STORE);
        if !folder.try_exists()? {
            begin_store(&folder, config)?;
        }
        let seal_file = folder.join(SEAL_FILE);
        let seal = Seal::read(&seal_file)?;
        let being_made = seal.sequence == 0;
        let database = folder.join(DATABASE);
        let engine = if being_made {
            Engine::create(&database)?
        } else {
            Engine::open(&database)?
        };
        let mut store = Self {
            engine,
            seal,
            seal_file,
        };
        if being_made {
            store.commit(Vec::new())?;
        } else {
            // A write that the last run did not finish is about to be read, and so must not be lost
            // later.
            store.make_durable(store.verify()?)?;
        }
        Ok(store)
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        Ok(self.engine.db.get(tagged(key))?.map(|value| value.to_vec()))
    }

    pub fn scan(&self, prefix: &[u8]) -> Result<Entries, Fault> {
        self.entries(prefix).collect()
    }

    /// After an error the database may be ahead of the seal, and the store must not be used again.
    pub fn commit(&mut self, changes: Vec<Change>) -> Result<(), Fault> {
        let mut next = Seal {
            sequence: self.seal.sequence + 1,
            ..self.seal
        };
        let mut batch = sled::Batch::default();
        for (key, value) in self.net_effect(changes)? {
            if let Some(old) = self.get(&key)? {
                next.digest.toggle(&key, &old);
            }
            match value {
                Some(new) => {
                    next.digest.toggle(&key, &new);
                    batch.insert(tagged(&key), new);
                }
                None => batch.remove(tagged(&key)),
            }
        }
        batch.insert(SEAL_KEY, next.encode());
        self.engine.db.apply_batch(batch)?;
        self.make_durable(next)
    }

    fn make_durable(&mut self, seal: Seal) -> Result<(), Fault> {
        self.engine.sync()?;
        seal.write(&self.seal_file)?;
        self.seal = seal;
        Ok(())
    }

    /// The last value that `changes` give each key that they touch.
    fn net_effect(
        &self,
        changes: Vec<Change>,
    ) -> Result<BTreeMap<Vec<u8>, Option<Vec<u8>>>, Fault> {
        let mut effect = BTreeMap::new();
        for change in changes {
            match change {
                Change::Put(key, value) => drop(effect.insert(key, Some(value))),
                Change::Delete(key) => drop(effect.insert(key, None)),
                Change::DeletePrefix(prefix) => {
                    let earlier = effect
                        .range_mut(prefix.clone()..)
                        .take_while(|(key, _)| key.starts_with(&prefix));
                    earlier.for_each(|(_, value)| *value = None);
                    for entry in self.entries(&prefix) {
                        effect.insert(entry?.0, None);
                    }
                }
            }
        }
        Ok(effect)
    }

    fn entries(
        &self,
        prefix: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, Vec<u8>), Fault>> + use<> {
        self.engine.db.scan_prefix(tagged(prefix)).map(|entry| {
            let (key, value) = entry?;
            Ok((key[ENTRY_TAG.len()..].to_vec(), value.to_vec()))
        })
    }

    /// Reads every entry, and returns the database's copy of the seal if all is as it was left.
    fn verify(&self) -> Result<Seal, Fault> {
        let copy = self
            .engine
            .db
            .get(SEAL_KEY)?
            .ok_or_else(|| Fault::damaged("its database has been emptied"))?;
        let found = Seal::decode(&copy)?;
        let sealed = self.seal;
        if found.store != sealed.store {
            return Err(Fault::damaged(
                "its seal and its database belong to different stores",
            ));
        }
        if found != sealed && found.sequence != sealed.sequence + 1 {
            return Err(Fault::damaged(format!(
                "its database is at write {} but its seal is from write {}",
                found.sequence, sealed.sequence
            )));
        }
        let mut digest = Digest::default();
        for entry in self.entries(&[]) {
            let (key, value) = entry?;
            digest.toggle(&key, &value);
        }
        if digest != found.digest {
            return Err(Fault::damaged("some entries are missing or altered"));
        }
        Ok(found)
    }
}

/// The folder gets its name only once it has a seal, so a folder without one is always damage.
fn begin_store(folder: &Path, config: &Config) -> Result<(), Fault> {
    let draft = folder.with_added_extension("new");
    directory::create(&draft, config.directory_permissions)?;
    Seal::of_new_store().write(&draft.join(SEAL_FILE))?;
    directory::sync(&draft)?;
    fs::rename(&draft, folder)?;
    Ok(directory::sync(&config.directory)?)
}

fn tagged(key: &[u8]) -> Vec<u8> {
    [ENTRY_TAG, key].concat()
}
