//! Records that an exporter did not store: telemetry as an archive for `filerehydration`, and rows as an error log.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use freshet_codec::error_log::Entry;
use freshet_config::ComponentId;
use freshet_model::{Data, Origin, Signal, Token};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::Replay;

const PARTITION_FORMAT: &str = "year=%Y/month=%m/day=%d/hour=%H/minute=%M";
const REASON_FORMAT: u32 = 1;

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct DeadLetter {
    pub directory: PathBuf,
}

impl DeadLetter {
    /// Fails now, and not at the first bad record, if the directory cannot be written.
    pub fn check(&self, exporter: &ComponentId, replays: &[Replay]) -> io::Result<()> {
        let folder = self.folder_of(exporter);
        fs::create_dir_all(&folder)?;
        tempfile::NamedTempFile::new_in(&folder)?;
        let folder = folder.canonicalize()?;
        let overlaps = |read: &PathBuf| read.starts_with(&folder) || folder.starts_with(read);
        match replays.iter().find(|replay| replay.source.as_ref().is_some_and(overlaps)) {
            Some(Replay { receiver, .. }) => Err(io::Error::other(format!(
                "{receiver} reads there, and would replay them again; use another directory"
            ))),
            None => Ok(()),
        }
    }

    /// Each exporter has its own, so that one's dead letters can be replayed without another's.
    pub fn folder_of(&self, exporter: &ComponentId) -> PathBuf {
        self.directory.join(exporter.to_string().replace('/', "-"))
    }

    /// Writes and syncs the `rejected` records of `data`, and returns the time of their partition. Blocks.
    ///
    /// A unit that is sent again writes the same file again, and so adds no second copy.
    pub fn write(
        &self,
        exporter: &ComponentId,
        data: &Data,
        origin: Option<&Origin>,
        rejected: &[(usize, Arc<str>)],
    ) -> io::Result<Timestamp> {
        let mut records = Vec::new();
        let mut explanation = None;
        if let Data::Rows(rows) = data {
            let entries = Entry::of(Some(&exporter.to_string()), rows, rejected);
            entries.iter().for_each(|entry| entry.write(Timestamp::now(), false, &mut records));
        } else {
            let reasons: BTreeMap<_, _> =
                rejected.iter().map(|(record, reason)| (*record, &**reason)).collect();
            freshet_codec::encode_json(
                &data.clone().select(|number| reasons.contains_key(&number)),
                &mut records,
            );
            records.push(b'\n');
            explanation = Some(json!({
                "format": REASON_FORMAT,
                "exporter": exporter.to_string(),
                "rejected_at": Timestamp::now().to_string(),
                "reasons": Vec::from_iter(reasons.into_values()),
            }));
        }

        let archived = origin.and_then(|origin| Timestamp::from_second(origin.partition_second).ok());
        let time = archived.unwrap_or_else(Timestamp::now);
        let token = origin.map_or_else(Token::fresh, Origin::token).child(&records);
        let (folder, name) = match data.signal() {
            Signal::Rows => ("rows".to_owned(), format!("{}_{token}.log", time.strftime("%Y%m%dT%H%M%S"))),
            signal => (time.strftime(PARTITION_FORMAT).to_string(), format!("{signal}_{token}.json")),
        };
        let folder = self.folder_of(exporter).join(folder);
        fs::create_dir_all(&folder)?;
        if let Some(explanation) = explanation {
            write_whole(&folder, &format!("{name}.reason"), format!("{explanation:#}\n").as_bytes())?;
        }
        write_whole(&folder, &name, &records)?;
        // Any of the folders may be new, and the directory itself too.
        let folder = std::path::absolute(folder)?;
        let mut folders = folder.ancestors().take(PARTITION_FORMAT.split('/').count() + 3);
        folders.try_for_each(|folder| File::open(folder)?.sync_all())?;
        Ok(time)
    }
}

/// The temporary name begins with a dot, so a replay passes over what a crash leaves behind.
fn write_whole(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(folder.join(name))?;
    Ok(())
}
