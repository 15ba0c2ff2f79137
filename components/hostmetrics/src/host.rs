//! The host's files, wherever they are mounted.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

pub(crate) const NANOS_PER_SECOND: u64 = 1_000_000_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{0} is not as Linux writes it")]
    Layout(&'static str),
}

impl ReadError {
    pub fn kind(&self) -> io::ErrorKind {
        match self {
            Self::Io { cause, .. } => cause.kind(),
            Self::Layout(_) => io::ErrorKind::InvalidData,
        }
    }
}

pub(crate) struct Host {
    root: PathBuf,
    /// The folders that `HOST_PROC` and its like put elsewhere.
    moved: Vec<(&'static str, PathBuf)>,
}

/// The numbers of a file whose lines are a name and a number. Those in kB are given in bytes.
pub(crate) struct Numbers(BTreeMap<String, u64>);

impl Numbers {
    pub fn of(text: &str) -> Self {
        let entry = |line: &str| {
            let mut words = line.split_whitespace();
            let name = words.next()?.trim_end_matches(':').to_owned();
            let number: u64 = words.next()?.parse().ok()?;
            Some((
                name,
                if words.next() == Some("kB") {
                    number.saturating_mul(1024)
                } else {
                    number
                },
            ))
        };
        Self(text.lines().filter_map(entry).collect())
    }

    pub fn find(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    /// 0 if this kernel lacks it.
    pub fn get(&self, name: &str) -> u64 {
        self.find(name).unwrap_or(0)
    }
}

/// The words of `line` as numbers. Any that is none counts as 0.
pub(crate) fn columns(line: &str) -> Vec<u64> {
    line.split_whitespace()
        .map(|word| word.parse().unwrap_or(0))
        .collect()
}

/// The seconds of so many of the kernel's ticks.
pub(crate) fn seconds(ticks: u64) -> f64 {
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}

impl Host {
    pub fn new(root: Option<PathBuf>) -> Self {
        let variables = [
            ("proc", "HOST_PROC"),
            ("sys", "HOST_SYS"),
            ("etc", "HOST_ETC"),
        ];
        let moved = variables
            .into_iter()
            .filter_map(|(folder, name)| Some((folder, std::env::var_os(name)?.into())));
        Self {
            root: root.unwrap_or("/".into()),
            moved: moved.collect(),
        }
    }

    /// Where the host's `path` is for this process.
    pub fn path(&self, path: &str) -> PathBuf {
        let path = Path::new(path.trim_start_matches('/'));
        let moved = self
            .moved
            .iter()
            .find_map(|(folder, place)| Some(place.join(path.strip_prefix(folder).ok()?)));
        moved.unwrap_or_else(|| self.root.join(path))
    }

    /// Does `action` to the host's `path`.
    pub fn with<T>(
        &self,
        path: &str,
        action: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<T, ReadError> {
        let path = self.path(path);
        action(&path).map_err(|cause| ReadError::Io { path, cause })
    }

    pub fn text(&self, path: &str) -> Result<String, ReadError> {
        self.with(path, |path| {
            Ok(String::from_utf8_lossy(&std::fs::read(path)?).into_owned())
        })
    }

    pub fn numbers(&self, path: &str) -> Result<Numbers, ReadError> {
        Ok(Numbers::of(&self.text(path)?))
    }

    /// The names in a folder, in order.
    pub fn list(&self, path: &str) -> Result<Vec<String>, ReadError> {
        let entries = self.with(path, |path| std::fs::read_dir(path))?.flatten();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.file_name().to_string_lossy().into_owned()));
        names.sort();
        Ok(names)
    }

    pub fn process_ids(&self) -> Result<Vec<u64>, ReadError> {
        Ok(self
            .list("/proc")?
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect())
    }

    /// In nanoseconds since 1970.
    pub fn boot_time(&self) -> Result<u64, ReadError> {
        let seconds = self
            .numbers("/proc/stat")?
            .find("btime")
            .ok_or(ReadError::Layout("/proc/stat"))?;
        Ok(seconds.saturating_mul(NANOS_PER_SECOND))
    }

    pub fn logical_cpus(&self) -> Result<usize, ReadError> {
        Ok(self
            .text("/proc/stat")?
            .lines()
            .filter(|line| cpu_line(line).is_some())
            .count())
    }
}

/// The name and the times of one CPU, if this line of `/proc/stat` is about one.
pub(crate) fn cpu_line(line: &str) -> Option<(&str, &str)> {
    line.split_once(' ')
        .filter(|(name, _)| name.starts_with("cpu") && *name != "cpu")
}
