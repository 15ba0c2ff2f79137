//! Why a store cannot be used.

use std::io;
use std::path::Path;

use freshet_runtime::StorageError;
use rustix::io::Errno;

use crate::directory::STORE;

#[derive(Debug)]
pub(crate) enum Fault {
    /// Another process or extension holds the directory.
    InUse,
    /// The directory does not exist, and may not be made.
    NoDirectory,
    /// The files are not as they were left.
    Damaged(String),
    /// The files are in a later format, of this version.
    Newer(u32),
    /// The system refused, which says nothing against the files.
    Io(io::Error),
}

impl Fault {
    pub fn damaged(evidence: impl Into<String>) -> Self {
        Self::Damaged(evidence.into())
    }

    pub fn is_lack_of_space(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(self, Self::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }

    pub fn is_lack_of_descriptors(&self) -> bool {
        matches!(self, Self::Io(error) if matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE)))
    }

    /// The message for the user, with the ways out.
    pub fn report(&self, directory: &Path) -> StorageError {
        let store = directory.join(STORE);
        let store = store.display();
        let directory = directory.display();
        StorageError(match self {
            Self::InUse => format!(
                "the storage directory {directory} is in use by another run of Freshet or another \
                 file_storage; wait for that one or stop it. Work that is not the same needs a \
                 directory of its own"
            ),
            Self::NoDirectory => format!(
                "the storage directory {directory} does not exist; create it, or remove \
                 `create_directory: false`"
            ),
            Self::Damaged(evidence) => format!(
                "the storage in {directory} is damaged: {evidence}. Restore {store} from a \
                 backup, or move it away to start without its progress. Either way, a replay \
                 sends again what it has lost track of, so narrow the time range or remove those \
                 rows from the destination first"
            ),
            Self::Newer(version) => format!(
                "the storage in {directory} has format {version}, from a later release; run that \
                 release, or use another `directory`"
            ),
            Self::Io(error) => format!("cannot use the storage in {directory}: {error}"),
        })
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<sled::Error> for Fault {
    fn from(error: sled::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, NotFound, UnexpectedEof};
        match error {
            sled::Error::Io(error)
                if !matches!(
                    error.kind(),
                    InvalidData | InvalidInput | NotFound | UnexpectedEof
                ) =>
            {
                Self::Io(error)
            }
            other => Self::damaged(format!("the database cannot be read ({other})")),
        }
    }
}
