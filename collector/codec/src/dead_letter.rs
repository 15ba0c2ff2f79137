//! Dead letters as files: telemetry as an archive, and rows as an error log.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use freshet_model::escape::shell_word;
use freshet_model::{Data, Origin, Signal, Token};
use jiff::Timestamp;
use serde_json::json;

use crate::error_log::Entry;
use crate::{DEFAULT_PARTITION_FORMAT, encode_json};

const REASON_FORMAT: u32 = 1;

/// One file of dead letters.
pub struct Letter {
    /// Its folder, below that of its owner.
    pub folder: String,
    /// The same records of the same unit always get the same name.
    pub name: String,
    /// The records.
    pub content: Vec<u8>,
    /// What goes beside it, in `NAME.reason`.
    pub explanation: Option<String>,
    /// The time that it is filed under.
    pub time: Timestamp,
}

impl Letter {
    /// The letter for the `rejected` records of `data`.
    pub fn new(
        owner: &str,
        data: &Data,
        origin: Option<&Origin>,
        rejected: &[(usize, Arc<str>)],
    ) -> Self {
        let now = Timestamp::now();
        let mut content = Vec::new();
        let mut explanation = None;
        if let Data::Rows(rows) = data {
            Entry::of(Some(owner), rows, rejected)
                .iter()
                .for_each(|entry| entry.write(now, false, &mut content));
        } else {
            let reasons =
                BTreeMap::from_iter(rejected.iter().map(|(record, reason)| (*record, &**reason)));
            encode_json(
                &data.clone().select(|number| reasons.contains_key(&number)),
                &mut content,
            );
            content.push(b'\n');
            let reasons = json!({
                "format": REASON_FORMAT,
                "exporter": owner,
                "rejected_at": now.to_string(),
                "reasons": Vec::from_iter(reasons.into_values()),
            });
            explanation = Some(format!("{reasons:#}\n"));
        }
        let archived =
            origin.and_then(|origin| Timestamp::from_second(origin.partition_second).ok());
        let time = archived.unwrap_or(now);
        let token = origin
            .map_or_else(Token::fresh, Origin::token)
            .child(&content);
        let (folder, name) = match data.signal() {
            Signal::Rows => (
                "rows".to_owned(),
                format!("{}_{token}.log", time.strftime("%Y%m%dT%H%M%S")),
            ),
            signal => (
                time.strftime(DEFAULT_PARTITION_FORMAT).to_string(),
                format!("{signal}_{token}.json"),
            ),
        };
        Self {
            folder,
            name,
            content,
            explanation,
            time,
        }
    }

    /// The letter for a request that cannot be decoded, as it was received.
    pub fn undecoded(body: &[u8], metadata: &BTreeMap<String, String>, reason: &str) -> Self {
        let explanation =
            json!({"format": REASON_FORMAT, "metadata": metadata, "reasons": [reason]});
        Self {
            folder: "undecoded".to_owned(),
            name: format!("{}.request", Token::default().child(body)),
            content: body.to_vec(),
            explanation: Some(format!("{explanation:#}\n")),
            time: Timestamp::now(),
        }
    }
}

/// How dead letters are sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    /// They are an error log.
    Resend,
    /// They are an archive, as the processors left them.
    Rehydrate,
    /// They are an archive, and have not passed every processor.
    Reprocess,
}

impl Remedy {
    /// That of letters of `signal`.
    pub fn of(signal: Signal, is_processed: bool) -> Self {
        match signal {
            Signal::Rows => Self::Resend,
            _ if is_processed => Self::Rehydrate,
            _ => Self::Reprocess,
        }
    }

    /// What to do with the letters in `folder`, which are filed from `first` to `last`.
    pub fn advice(self, folder: &Path, first: Timestamp, last: Timestamp) -> String {
        let folder = shell_word(&folder.to_string_lossy());
        let [first, last] = [first, last].map(|time| time.strftime("%Y-%m-%dT%H:%M"));
        match self {
            Self::Resend => format!("freshet resend sends them from {folder}"),
            Self::Rehydrate => format!(
                "to store them in the standard tables: freshet rehydrate {folder} \
                 --by-upload-time --from {first} --to {last} --into URL"
            ),
            Self::Reprocess => format!(
                "they are NOT yet processed or redacted, so replay them through the same \
                 processors, with filerehydration from {folder}, {first} to {last}"
            ),
        }
    }
}
