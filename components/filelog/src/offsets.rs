//! Stored progress: under `filelog/ID\0`, a header and one JSON value for each file.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use freshet_config::ComponentId;
use freshet_runtime::{Change, Storage, StorageError};
use serde::{Deserialize, Serialize};

use crate::identity::{Inode, Position};
use crate::listing::Stamp;
use crate::names::packing;
use crate::patterns::Patterns;

/// Version 1 lacks the fields that have a default, and its readers passed over compressed files.
const VERSION: u32 = 2;
const KEY_START: &str = "filelog/";

#[derive(Default, Clone)]
pub struct Progress {
    pub scanned: Option<SystemTime>,
    pub files: BTreeMap<u64, Bookmark>,
    /// It was stored in version 1, which forgot a rotated file a minute after its last change.
    pub forgets_generations: bool,
}

/// The fields are those of [`crate::file::Followed`].
#[derive(Serialize, Deserialize, Clone, PartialEq)]
pub struct Bookmark {
    pub path: String,
    pub resolved: String,
    pub location: Option<String>,
    pub inode: Inode,
    pub position: Position,
    #[serde(default)]
    pub found_as: Option<String>,
    #[serde(default)]
    pub created: Option<SystemTime>,
    #[serde(default)]
    pub stamp: Option<Stamp>,
    #[serde(default)]
    pub size: u64,
    #[serde(default)]
    pub rotated: bool,
    #[serde(default)]
    pub compressed: bool,
    #[serde(default)]
    pub ignored: bool,
}

impl Bookmark {
    /// Whether the file is wanted, under the name that it was found by or the one that it has now.
    pub fn matches(&self, patterns: &Patterns) -> bool {
        let names = [
            Some(&self.path),
            self.found_as.as_ref(),
            self.location.as_ref(),
        ];
        names
            .into_iter()
            .flatten()
            .any(|name| patterns.includes(Path::new(name)))
    }
}

impl Progress {
    fn upgraded(mut self) -> Self {
        if self.forgets_generations {
            // Their positions are in the compressed bytes, and their text was read before it was
            // compressed.
            self.files.retain(|_, file| packing(&file.path).is_none());
            for file in self.files.values_mut() {
                file.size = file.position.offset;
                file.rotated = file
                    .location
                    .as_ref()
                    .is_some_and(|location| *location != file.path);
            }
        }
        self
    }
}

#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    scanned: Option<SystemTime>,
}

pub struct Offsets {
    storage: Arc<dyn Storage>,
    prefix: String,
    stored: Progress,
    /// What the storage holds is not known to be `stored`, so the next commit replaces all of it.
    needs_rewrite: bool,
}

impl Offsets {
    pub async fn load(storage: Arc<dyn Storage>, id: &ComponentId) -> Result<Self, StorageError> {
        // The type is left out, so that its two spellings share their progress.
        let prefix = format!(
            "{KEY_START}{}\0",
            id.to_string().split_once('/').map_or("", |(_, name)| name)
        );
        Self::load_under(storage, prefix).await
    }

    /// The places that another `filelog` has reached in files that `patterns` match, the latest
    /// one's if there are several.
    ///
    /// A receiver that has been renamed thus goes on where it was, and skips nothing.
    pub async fn places_of_others(
        &self,
        patterns: &Patterns,
    ) -> Result<BTreeMap<u64, Bookmark>, StorageError> {
        let mut others = Vec::new();
        for (key, _) in self
            .storage
            .scan(KEY_START.as_bytes())
            .await
            .map_err(|error| error.0)?
        {
            if key.ends_with(b"\0") {
                let prefix = String::from_utf8_lossy(&key).into_owned();
                let mut other = Self::load_under(self.storage.clone(), prefix).await?.stored;
                other.files.retain(|_, bookmark| bookmark.matches(patterns));
                others.push(other);
            }
        }
        let latest = others
            .into_iter()
            .max_by_key(|other| (!other.files.is_empty(), other.scanned));
        Ok(latest.unwrap_or_default().files)
    }

    async fn load_under(storage: Arc<dyn Storage>, prefix: String) -> Result<Self, StorageError> {
        let damaged =
            |error: &dyn std::fmt::Display| format!("the stored offsets cannot be read: {error}");
        let mut stored = Progress::default();
        for (key, value) in storage
            .scan(prefix.as_bytes())
            .await
            .map_err(|error| error.0)?
        {
            let name = String::from_utf8_lossy(&key[prefix.len()..]);
            // The header's key is the prefix, so it comes first.
            if name.is_empty() {
                let Header { version, scanned } =
                    serde_json::from_slice(&value).map_err(|error| damaged(&error))?;
                if !(1..=VERSION).contains(&version) {
                    return Err(damaged(&format_args!(
                        "they have version {version}, and this release reads up to {VERSION}"
                    ))
                    .into());
                }
                stored.scanned = scanned;
                stored.forgets_generations = version == 1;
            } else {
                let bookmark = serde_json::from_slice(&value).map_err(|error| damaged(&error))?;
                stored
                    .files
                    .insert(name.parse().map_err(|error| damaged(&error))?, bookmark);
            }
        }
        Ok(Self {
            storage,
            prefix,
            needs_rewrite: stored.forgets_generations,
            stored: stored.upgraded(),
        })
    }

    pub fn stored(&self) -> &Progress {
        &self.stored
    }

    /// Commits what has changed. The passing of time alone writes nothing.
    pub async fn save(&mut self, progress: Progress) -> Result<(), StorageError> {
        let key = |id: &u64| format!("{}{id}", self.prefix).into_bytes();
        let mut changes = Vec::new();
        if self.needs_rewrite {
            changes.push(Change::DeletePrefix(self.prefix.clone().into_bytes()));
            self.stored.files.clear();
        }
        let gone = self
            .stored
            .files
            .keys()
            .filter(|id| !progress.files.contains_key(id));
        changes.extend(gone.map(|id| Change::Delete(key(id))));
        for (id, bookmark) in progress
            .files
            .iter()
            .filter(|(id, now)| self.stored.files.get(id) != Some(now))
        {
            changes.push(Change::Put(key(id), json(bookmark)?));
        }
        if changes.is_empty() && self.stored.scanned.is_some() {
            return Ok(());
        }
        let header = Header {
            version: VERSION,
            scanned: progress.scanned,
        };
        changes.push(Change::Put(
            self.prefix.clone().into_bytes(),
            json(&header)?,
        ));
        let committed = self.storage.commit(changes).await;
        // A commit that fails, as in its sync, may still have been applied.
        self.needs_rewrite = committed.is_err();
        committed.map_err(|error| format!("cannot store offsets: {error}"))?;
        self.stored = progress;
        Ok(())
    }
}

fn json(value: &impl Serialize) -> Result<Vec<u8>, StorageError> {
    serde_json::to_vec(value).map_err(|error| error.to_string().into())
}
