//! Reading a store without changing it, even while a collector uses it.

use std::fs;
use std::io;
use std::path::Path;

use freshet_config::Settings;
use freshet_runtime::{Change, InMemory, Storage, StorageError};

use crate::config::Config;
use crate::directory::STORE;
use crate::error::Fault;
use crate::store::{Entries, SEAL_FILE, Store};
use crate::worker::contain_panic;

const ATTEMPTS: usize = 50;

/// What the `file_storage` with these settings holds, in memory. It is empty if nothing was ever
/// stored.
pub async fn read_copy(settings: Settings) -> Result<InMemory, StorageError> {
    let config = Config::from_settings(settings).map_err(|error| error.to_string())?;
    let reading = move || entries(&config).map_err(|fault| fault.report(&config.directory).0);
    let entries = tokio::task::spawn_blocking(reading)
        .await
        .map_err(|error| error.to_string())??;
    let copy = InMemory::new(true);
    let changes = entries
        .into_iter()
        .map(|(key, value)| Change::Put(key, value));
    copy.commit(changes.collect())
        .await
        .map_err(|error| error.0)?;
    Ok(copy)
}

/// Opening sled writes to its files, so it is a temporary copy that is opened.
fn entries(config: &Config) -> Result<Entries, Fault> {
    let store = config.directory.join(STORE);
    if !store.try_exists()? {
        return Ok(Entries::new());
    }
    let seal = || fs::read(store.join(SEAL_FILE)).ok();
    for _ in 0..ATTEMPTS {
        let scratch = tempfile::tempdir()?;
        let before = seal();
        let copied = copy_folder(&store, &scratch.path().join(STORE));
        // Under one seal, a copy holds no more than a kill would have left.
        if seal() == before {
            copied?;
            let config = Config {
                directory: scratch.path().to_owned(),
                ..config.clone()
            };
            return contain_panic(|| Store::open(&config)?.scan(&[]));
        }
    }
    Err(Fault::InUse)
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let from = entry.path();
        let to = to.join(entry.file_name());
        match if entry.file_type()?.is_dir() {
            copy_folder(&from, &to)
        } else {
            fs::copy(&from, &to).map(drop)
        } {
            // A running collector replaces the seal's draft and old blobs. If one was needed,
            // opening says so.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            outcome => outcome?,
        }
    }
    Ok(())
}
