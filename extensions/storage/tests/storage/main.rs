//! `file_storage` on real files.
#![cfg(test)]

mod commits;
mod damage;
mod kills;
mod queues;
mod starting;

use std::path::Path;
use std::sync::Arc;

use freshet_config::Settings;
use freshet_runtime::{Change, Extension, Storage};
use freshet_storage::FILE_STORAGE;
use futures::executor::block_on;

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

/// A started extension, shut down when dropped.
struct Open {
    extension: Box<dyn Extension>,
    storage: Arc<dyn Storage>,
}

impl Open {
    fn at(directory: &Path) -> Result<Self, String> {
        Self::with(&format!("directory: {}", directory.display()))
    }

    fn with(yaml: &str) -> Result<Self, String> {
        let built = Settings::from_yaml("file_storage", yaml).and_then(FILE_STORAGE.build);
        let extension = built.map_err(|error| error.to_string())?;
        block_on(extension.start())?;
        Ok(Self {
            storage: extension.storage().unwrap(),
            extension,
        })
    }

    fn commit(&self, changes: impl Into<Vec<Change>>) {
        block_on(self.storage.commit(changes.into())).unwrap();
    }

    fn entries(&self) -> Entries {
        block_on(self.storage.scan(b"")).unwrap()
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        block_on(self.extension.shutdown());
    }
}

fn put(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Change {
    Change::Put(key.into(), value.into())
}

#[track_caller]
fn assert_refused(result: Result<Open, String>, expected: &str) {
    let message = result.err().expect("the storage opened");
    assert!(
        message.contains(expected),
        "expected {expected:?} in {message:?}"
    );
}
