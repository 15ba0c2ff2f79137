//! What the translators of other tools' configurations share.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_yaml::{Mapping, Value};

const MAX_FILE_BYTES: usize = 1 << 20;

/// A configuration made from another tool's.
#[derive(Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The configuration, with the notes and omissions as comments at its head.
    pub yaml: String,
    /// What changed or has no equivalent, a line each.
    pub notes: Vec<String>,
    /// What could not be translated and affects the data, a line each.
    pub omissions: Vec<String>,
}

impl Imported {
    /// Writes out `config`, which was made from that of `tool`.
    pub fn new(
        tool: &str,
        config: &Mapping,
        notes: &[String],
        omissions: &[String],
    ) -> Result<Self, ImportError> {
        let [notes, omissions] =
            [notes, omissions].map(|lines| Vec::from_iter(lines.iter().map(|line| one_line(line))));
        let mut yaml = format!("# Imported from {tool}.\n");
        yaml.extend(
            omissions
                .iter()
                .map(|omission| format!("# NOT IMPORTED: {omission}\n")),
        );
        yaml.extend(notes.iter().map(|note| format!("# - {note}\n")));
        let body =
            serde_yaml::to_string(config).map_err(|error| ImportError::new(&error.to_string()))?;
        Ok(Self {
            yaml: format!("{yaml}\n{body}"),
            notes,
            omissions,
        })
    }
}

/// Why a file could not be imported, and on which line.
#[derive(Debug)]
pub struct ImportError(String);

impl ImportError {
    /// An error that says `why`, on one line.
    pub fn new(why: &str) -> Self {
        Self(one_line(why))
    }
}

impl fmt::Display for ImportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ImportError {}

/// The text of a file, without a byte-order mark or CRLF line ends.
pub fn read(file: &Path) -> Result<String, ImportError> {
    let error = |why: String| ImportError::new(&format!("{}: {why}", file.display()));
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|why| error(why.to_string()))?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(error(format!(
            "it is larger than {} MiB",
            MAX_FILE_BYTES >> 20
        )));
    }
    let text = str::from_utf8(&bytes).map_err(|invalid| {
        let line = bytes[..invalid.valid_up_to()]
            .split(|&byte| byte == b'\n')
            .count();
        error(format!(
            "line {line}: it is not UTF-8; save the file in that encoding"
        ))
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// A YAML map of these entries, in order.
pub fn mapping<const N: usize>(entries: [(&str, Value); N]) -> Mapping {
    entries
        .into_iter()
        .map(|(key, value)| (key.into(), value))
        .collect()
}

/// What is `text` once references have been expanded.
pub fn literal<T: From<String>>(text: &str) -> T {
    text.replace('$', "$$").into()
}

/// Escapes whatever could end a comment or drive a terminal.
fn one_line(text: &str) -> String {
    let escaped = |c: char| {
        if c.is_ascii_graphic() {
            c.to_string()
        } else {
            c.escape_debug().to_string()
        }
    };
    text.chars().map(escaped).collect()
}
