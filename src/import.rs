//! `freshet import`: another tool's configuration, printed as ours.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::cli::{Import, Sources};
use crate::{Failure, load, print};

const MAX_FILE_BYTES: usize = 1 << 20;

/// Prints the YAML on standard output, and what the user must know about it on standard error.
pub fn run(tool: Import) -> Result<(), Failure> {
    let (yaml, notes) = match tool {
        Import::Dbatcher { file, timezone } => {
            let imported =
                translate(&file, |text| Ok(freshet_dbatcher::import_config(text, timezone.as_deref())?))?;
            (imported.yaml, imported.notes)
        }
    };
    print(&yaml);
    for note in notes {
        eprintln!("note: {note}");
    }
    // Only the components know all that they refuse. The YAML is printed first, so that it can be mended by hand.
    let sources =
        Sources { config: vec![format!("yaml:{yaml}")], set: Vec::new(), feature_gates: Vec::new() };
    load(&sources).map_err(|error| format!("the imported config needs editing: {error}"))?;
    Ok(())
}

fn translate<T>(file: &Path, with: impl FnOnce(&str) -> Result<T, Failure>) -> Result<T, Failure> {
    read(file).and_then(|text| with(&text)).map_err(|error| format!("{}: {error}", file.display()).into())
}

fn read(file: &Path) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_FILE_BYTES >> 20).into());
    }
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        format!("line {line}: it is not UTF-8; save the file in that encoding")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
