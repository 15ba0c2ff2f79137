//! Looking up the objects of a listing in the checkpoint, a folder at a time.

use std::collections::{HashMap, HashSet};

use freshet_runtime::StorageError;
use jiff::Timestamp;

use super::format::key_hash;
use super::{Destinations, Journal, ObjectId, ObjectProgress, object_id};
use crate::layout::split_key;
use crate::listing::Listed;

const MOST_CACHED_FOLDERS: usize = 64;

/// The stored progress of the folders now being listed.
pub(crate) struct ProgressCache {
    destinations: Destinations,
    time: Timestamp,
    folders: HashMap<String, Folder>,
}

struct Folder {
    objects: HashMap<ObjectId, ObjectProgress>,
    key_hashes: HashSet<u32>,
}

impl ProgressCache {
    pub fn new(destinations: Destinations) -> Self {
        Self {
            destinations,
            time: Timestamp::MIN,
            folders: HashMap::new(),
        }
    }

    /// The progress of an object of which anything is finished. Each object is asked for once.
    pub async fn take(
        &mut self,
        journal: &Journal,
        listed: &Listed,
    ) -> Result<Option<ObjectProgress>, StorageError> {
        let folder = split_key(&listed.object.key).0;
        if !self.folders.contains_key(folder) {
            if listed.period.start != self.time || self.folders.len() >= MOST_CACHED_FOLDERS {
                self.time = listed.period.start;
                self.folders.clear();
            }
            let objects = journal.folder(folder, &self.destinations).await?;
            let key_hashes = objects.values().map(|progress| progress.key_hash).collect();
            self.folders.insert(
                folder.to_owned(),
                Folder {
                    objects,
                    key_hashes,
                },
            );
        }
        let objects = self
            .folders
            .get_mut(folder)
            .map(|folder| &mut folder.objects)
            .filter(|objects| !objects.is_empty());
        Ok(objects.and_then(|objects| objects.remove(&object_id(&listed.object))))
    }

    /// Whether some version of `key`, which was the last to be asked for, has progress.
    pub fn knows_key(&self, key: &str) -> bool {
        let hashes = self
            .folders
            .get(split_key(key).0)
            .map(|folder| &folder.key_hashes);
        hashes.is_some_and(|hashes| !hashes.is_empty() && hashes.contains(&key_hash(key)))
    }
}
