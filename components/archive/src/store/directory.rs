//! An archive in a local directory.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use freshet_config::{ConfigError, Settings};
use freshet_runtime::StartError;
use jiff::Timestamp;

use super::descriptors::is_shortage;
use super::{Download, Object, ObjectStore, Page, Query, Source, StoreError};

const CHUNK_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct Directory(pub PathBuf);

impl Directory {
    pub fn take(settings: &mut Settings) -> Result<Self, ConfigError> {
        let path = settings
            .take::<String>("directory")?
            .filter(|path| !path.is_empty());
        Ok(Self(
            path.ok_or_else(|| settings.error("directory", "is required"))?
                .into(),
        ))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let root = self.0.clone();
        tokio::task::spawn_blocking(move || work(&root))
            .await
            .map_err(|error| StoreError::Refused(error.to_string()))?
    }
}

#[async_trait]
impl Source for Directory {
    async fn open(&self, _timeout: Duration) -> Result<Arc<dyn ObjectStore>, StartError> {
        let unreadable = |error| format!("cannot read the directory {}: {error}", self.0.display());
        let root = tokio::fs::canonicalize(&self.0).await.map_err(unreadable)?;
        drop(tokio::fs::read_dir(&root).await.map_err(unreadable)?);
        Ok(Arc::new(Self(root)))
    }
}

#[async_trait]
impl ObjectStore for Directory {
    fn address(&self) -> String {
        self.0.join("").display().to_string()
    }

    async fn list(&self, query: &Query) -> Result<Page, StoreError> {
        let query = query.clone();
        self.blocking(move |root| {
            let mut page = Page::default();
            // No key in a directory has an empty, `.` or `..` folder.
            if query
                .folder
                .split_terminator('/')
                .all(|folder| !matches!(folder, "" | "." | ".."))
            {
                list_folder(root, &query.folder, &query, &mut page)?;
            }
            Ok(page)
        })
        .await
    }

    async fn get(&self, object: &Object, download: &Download) -> Result<(), StoreError> {
        loop {
            let object = object.clone();
            let start = download.received();
            let chunk = self
                .blocking(move |root| read_chunk(root, &object, start))
                .await?;
            let is_last = (chunk.len() as u64) < CHUNK_BYTES;
            if !chunk.is_empty() {
                download.push(chunk.into()).await;
            }
            if is_last {
                return Ok(());
            }
        }
    }

    async fn put(&self, key: &str, body: Bytes) -> Result<(), StoreError> {
        let key = key.to_owned();
        self.blocking(move |root| Ok(write_whole(root, &key, &body)?))
            .await
    }

    async fn delete(&self, object: &Object) -> Result<(), StoreError> {
        let object = object.clone();
        self.blocking(move |root| {
            let path = root.join(&object.key);
            check_version(&object, &fs::metadata(&path)?)?;
            Ok(fs::remove_file(path)?)
        })
        .await
    }
}

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::Missing,
            _ if is_shortage(&error) => Self::OutOfDescriptors,
            _ => Self::Refused(error.to_string()),
        }
    }
}

/// The file has a hidden name until it is whole. Only its owner can read it.
fn write_whole(root: &Path, key: &str, body: &[u8]) -> io::Result<()> {
    let path = root.join(key);
    let folder = path.parent().unwrap_or(root);
    let existing = folder
        .ancestors()
        .position(Path::exists)
        .unwrap_or_default();
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut file = tempfile::Builder::new()
        .prefix(".unfinished-")
        .tempfile_in(folder)?;
    file.write_all(body)?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    for changed in folder.ancestors().take(existing + 1) {
        File::open(changed)?.sync_all()?;
    }
    Ok(())
}

fn read_chunk(root: &Path, object: &Object, start: u64) -> Result<Vec<u8>, StoreError> {
    let mut file = File::open(root.join(&object.key))?;
    file.seek(SeekFrom::Start(start))?;
    let mut chunk = Vec::with_capacity(object.size.saturating_sub(start).min(CHUNK_BYTES) as usize);
    (&file).take(CHUNK_BYTES).read_to_end(&mut chunk)?;
    check_version(object, &file.metadata()?)?;
    Ok(chunk)
}

fn describe(key: String, metadata: &Metadata) -> Object {
    let modified = metadata
        .modified()
        .ok()
        .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    let version = format!(
        "{}-{}",
        metadata.len(),
        modified.unwrap_or_default().as_nanos()
    );
    let modified = metadata
        .modified()
        .ok()
        .and_then(|time| Timestamp::try_from(time).ok());
    Object {
        modified,
        ..Object::new(key, version, metadata.len())
    }
}

fn check_version(object: &Object, metadata: &Metadata) -> Result<(), StoreError> {
    let found = describe(object.key.clone(), metadata);
    if found.version == object.version {
        Ok(())
    } else {
        Err(StoreError::Changed(found))
    }
}

/// A page ends only on entering a folder, so that a folder of many files is not read again for
/// every page.
fn list_folder(
    root: &Path,
    folder: &str,
    query: &Query,
    page: &mut Page,
) -> Result<(), StoreError> {
    let path = root.join(folder);
    let entries = match read_sorted(&path, folder) {
        Ok(entries) => entries,
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
            ) =>
        {
            return Ok(());
        }
        Err(error) if is_shortage(&error) => return Err(StoreError::OutOfDescriptors),
        Err(error) => return Err(StoreError::Refused(format!("{}: {error}", path.display()))),
    };
    let after = query.continuation.as_deref().unwrap_or_default();
    for (key, metadata) in entries {
        if key.as_str() <= after && !(metadata.is_dir() && after.starts_with(&key)) {
            continue;
        }
        if !metadata.is_dir() {
            page.objects.push(describe(key, &metadata));
        } else if !query.recursive {
            page.folders.push(key);
        } else if page.objects.len() >= query.page_size {
            page.continuation = page.objects.last().map(|object| object.key.clone());
        } else {
            list_folder(root, &key, query, page)?;
        }
        if page.continuation.is_some() {
            break;
        }
    }
    Ok(())
}

/// The files and folders in `path`, under their keys. Links are followed, except to a folder above.
fn read_sorted(path: &Path, folder: &str) -> io::Result<Vec<(String, Metadata)>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let metadata = match fs::metadata(entry.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            metadata => metadata?,
        };
        let key = format!("{folder}{}", entry.file_name().to_string_lossy());
        if metadata.is_file() {
            entries.push((key, metadata));
        } else if metadata.is_dir()
            && !(entry.file_type()?.is_symlink()
                && path
                    .canonicalize()?
                    .starts_with(entry.path().canonicalize()?))
        {
            entries.push((key + "/", metadata));
        }
    }
    entries.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    Ok(entries)
}
