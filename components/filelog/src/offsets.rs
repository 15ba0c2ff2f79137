//! Stored progress: under `filelog/ID\0`, a header and one JSON value for each file.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use freshet_config::ComponentId;
use freshet_runtime::{Change, Storage};
use serde::{Deserialize, Serialize};

use crate::identity::{Inode, Position};

const VERSION: u32 = 1;

#[derive(Default, Clone)]
pub struct Progress {
    pub scanned: Option<SystemTime>,
    pub files: BTreeMap<u64, Bookmark>,
}

/// The fields are those of [`crate::file::Followed`].
#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct Bookmark {
    pub path: String,
    pub resolved: String,
    pub location: Option<String>,
    pub inode: Inode,
    pub position: Position,
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    scanned: Option<SystemTime>,
}

pub struct Offsets {
    storage: Arc<dyn Storage>,
    prefix: String,
    pub stored: Progress,
}

impl Offsets {
    pub async fn load(storage: Arc<dyn Storage>, id: &ComponentId) -> Result<Self, String> {
        // The type is left out, so that its two spellings share their progress.
        let prefix = format!("filelog/{}\0", id.to_string().split_once('/').map_or("", |(_, name)| name));
        let damaged = |error: &dyn std::fmt::Display| format!("the stored offsets cannot be read: {error}");
        let mut stored = Progress::default();
        for (key, value) in storage.scan(prefix.as_bytes()).await.map_err(|error| error.0)? {
            let name = String::from_utf8_lossy(&key[prefix.len()..]);
            // The header's key is the prefix, so it comes first.
            if name.is_empty() {
                let Header { version, scanned } =
                    serde_json::from_slice(&value).map_err(|error| damaged(&error))?;
                if version != VERSION {
                    return Err(damaged(&format_args!(
                        "they have version {version}, and this release reads {VERSION}"
                    )));
                }
                stored.scanned = scanned;
            } else {
                let bookmark = serde_json::from_slice(&value).map_err(|error| damaged(&error))?;
                stored.files.insert(name.parse().map_err(|error| damaged(&error))?, bookmark);
            }
        }
        Ok(Self { storage, prefix, stored })
    }

    /// Commits what has changed. The passing of time alone writes nothing.
    pub async fn save(&mut self, progress: Progress) -> Result<(), String> {
        let key = |id: &u64| format!("{}{id}", self.prefix).into_bytes();
        let gone = self.stored.files.keys().filter(|id| !progress.files.contains_key(id));
        let mut changes = Vec::from_iter(gone.map(|id| Change::Delete(key(id))));
        for (id, bookmark) in progress.files.iter().filter(|(id, now)| self.stored.files.get(id) != Some(now))
        {
            changes.push(Change::Put(key(id), json(bookmark)?));
        }
        if changes.is_empty() && self.stored.scanned.is_some() {
            return Ok(());
        }
        let header = Header { version: VERSION, scanned: progress.scanned };
        changes.push(Change::Put(self.prefix.clone().into_bytes(), json(&header)?));
        self.storage.commit(changes).await.map_err(|error| format!("cannot store offsets: {error}"))?;
        self.stored = progress;
        Ok(())
    }
}

fn json(value: &impl Serialize) -> Result<Vec<u8>, String> {
    serde_json::to_vec(value).map_err(|error| error.to_string())
}
