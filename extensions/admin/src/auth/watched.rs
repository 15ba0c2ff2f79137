//! Secrets that are given in place, or in a file that may change.

use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use freshet_config::InvalidValue;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const MAX_FILE_BYTES: u64 = 16 << 20;

type Parse<T> = Box<dyn Fn(&str) -> Result<T, InvalidValue> + Send + Sync>;

/// A value, and how to make the next from the text of its file.
pub(super) struct Watched<T> {
    file: Option<PathBuf>,
    parse: Parse<T>,
    value: RwLock<Arc<T>>,
}

/// A [`Watched`] of any type.
pub(super) trait Watch: Send + Sync {
    fn file(&self) -> Option<&Path>;
    fn load(&self, text: &str) -> Result<(), InvalidValue>;
}

impl<T> Watched<T> {
    /// It holds `value` until `file` has been read. An empty path is no file.
    pub fn new(
        value: T,
        file: PathBuf,
        parse: impl Fn(&str) -> Result<T, InvalidValue> + Send + Sync + 'static,
    ) -> Arc<Self> {
        let file = Some(file).filter(|file| !file.as_os_str().is_empty());
        Arc::new(Self {
            file,
            parse: Box::new(parse),
            value: RwLock::new(Arc::new(value)),
        })
    }

    pub fn get(&self) -> Arc<T> {
        self.value
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

impl<T: Send + Sync> Watch for Watched<T> {
    fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    fn load(&self, text: &str) -> Result<(), InvalidValue> {
        let value = Arc::new((self.parse)(text)?);
        *self.value.write().unwrap_or_else(PoisonError::into_inner) = value;
        Ok(())
    }
}

/// Reads the file, if there is one, and follows its changes until `stop`.
pub(super) async fn start(
    watched: Arc<dyn Watch>,
    stop: CancellationToken,
) -> Result<(), InvalidValue> {
    let Some(file) = watched.file().map(Path::to_owned) else {
        return Ok(());
    };
    let first = read(&file)
        .await
        .and_then(|text| watched.load(&text).map(|()| text));
    let text = first.map_err(|why| format!("{}: {why}", file.display()))?;
    if text.trim().is_empty() {
        tracing::warn!("{} is empty", file.display());
    }
    tokio::spawn(stop.run_until_cancelled_owned(follow(watched, file, text)));
    Ok(())
}

async fn follow(watched: Arc<dyn Watch>, file: PathBuf, text: String) {
    let mut handled = Ok(text.clone());
    let mut last = Ok(text);
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let now = read(&file).await;
        // Only what is seen twice counts, so that a file caught half written locks nobody out.
        if now == last && now != handled {
            handled = now.clone();
            match now.clone().and_then(|text| watched.load(&text)) {
                Ok(()) => tracing::info!("{} has changed, and was read again", file.display()),
                Err(why) => tracing::warn!(
                    "{}: {why}; what it held before stays in force",
                    file.display()
                ),
            }
        }
        last = now;
    }
}

async fn read(file: &Path) -> Result<String, InvalidValue> {
    let mut bytes = Vec::new();
    let reading = async {
        tokio::fs::File::open(file)
            .await?
            .take(MAX_FILE_BYTES + 1)
            .read_to_end(&mut bytes)
            .await
    };
    if reading.await.map_err(|error| error.to_string())? as u64 > MAX_FILE_BYTES {
        return Err(format!("it is larger than {MAX_FILE_BYTES} bytes").into());
    }
    let text = str::from_utf8(&bytes).map_err(|_| "it is not UTF-8 text")?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// The lines that are neither blank nor comments, trimmed, with their numbers.
pub(super) fn entries(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}
