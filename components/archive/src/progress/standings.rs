//! Looking up the objects of a listing in the checkpoint, a folder at a time.

use std::collections::HashMap;

use freshet_runtime::StorageError;
use jiff::Timestamp;

use super::{Destinations, Journal, ObjectId, Standing, object_id};
use crate::layout::split_key;
use crate::listing::Listed;

const MOST_CACHED_FOLDERS: usize = 64;

/// The stored standings of the folders now being listed.
pub(crate) struct Standings {
    destinations: Destinations,
    time: Timestamp,
    folders: HashMap<String, HashMap<ObjectId, Standing>>,
}

impl Standings {
    pub fn new(destinations: Destinations) -> Self {
        Self { destinations, time: Timestamp::MIN, folders: HashMap::new() }
    }

    /// The standing of an object of which anything is finished. Each object is asked for once.
    pub async fn take(
        &mut self,
        journal: &Journal,
        listed: &Listed,
    ) -> Result<Option<Standing>, StorageError> {
        let folder = split_key(&listed.object.key).0;
        if !self.folders.contains_key(folder) {
            if listed.period.start != self.time || self.folders.len() >= MOST_CACHED_FOLDERS {
                self.time = listed.period.start;
                self.folders.clear();
            }
            self.folders.insert(folder.to_owned(), journal.folder(folder, &self.destinations).await?);
        }
        let objects = self.folders.get_mut(folder).filter(|objects| !objects.is_empty());
        Ok(objects.and_then(|objects| objects.remove(&object_id(&listed.object))))
    }
}
