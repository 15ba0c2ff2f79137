//! A source on this machine: a directory, files, a pattern, or what comes through a pipe.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use freshet_archive::is_pattern;
use serde_json::json;

use super::{Source, SourceArgs};
use crate::rehydrate::path_value;
use crate::{Failure, Usage};

const KIND: &str = "filerehydration";

pub(super) fn source(args: &SourceArgs, typed: &[String]) -> Result<Source, Failure> {
    if args.has_aws_options() || args.endpoint.is_some() || args.anonymous {
        let why = "--role-arn, --region, --endpoint, --anonymous and --requester-pays are for a source that begins with s3://";
        return Err(Usage(why.into()).into());
    }
    let paths = Vec::from_iter(
        typed
            .iter()
            .map(|path| path.strip_prefix("file://").unwrap_or(path)),
    );
    match paths[..] {
        ["-"] if io::stdin().is_terminal() => {
            Err(Usage("the source - reads standard input, and nothing is piped in".into()).into())
        }
        ["-"] => spooled(io::stdin()),
        [path] if Path::new(path).is_dir() => in_directory(&real_path(path)?, Vec::new()),
        [path] if fs::metadata(path).is_ok_and(|found| !found.is_file()) => {
            spooled(File::open(path)?)
        }
        _ => of_entries(&paths),
    }
}

fn in_directory(directory: &Path, include: Vec<&Path>) -> Result<Source, Failure> {
    let include = include
        .into_iter()
        .map(path_value)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(Source {
        kind: KIND,
        settings: json!({"directory": path_value(directory)?, "include": (!include.is_empty()).then_some(include)}),
        needs_range: false,
        spool: None,
    })
}

/// Files, directories and patterns, as keys in the folder that holds them all.
fn of_entries(typed: &[&str]) -> Result<Source, Failure> {
    let entries = typed
        .iter()
        .map(|path| entry(path))
        .collect::<Result<Vec<_>, _>>()?;
    let mut folders = entries.iter().map(|(folder, _)| folder.as_path());
    let first = folders.next().unwrap_or(Path::new("/"));
    let shared = folders.fold(first, |shared, folder| {
        shared
            .ancestors()
            .find(|above| folder.starts_with(above))
            .unwrap_or(shared)
    });
    let keys = entries
        .iter()
        .map(|(folder, rest)| folder.strip_prefix(shared).unwrap_or(folder).join(rest));
    let keys = Vec::from_iter(keys);
    in_directory(shared, keys.iter().map(PathBuf::as_path).collect())
}

/// A real folder, and a name or a pattern in it.
fn entry(typed: &str) -> Result<(PathBuf, PathBuf), Failure> {
    let wildcard = typed
        .find(['*', '?'])
        .filter(|_| is_pattern(typed) && !Path::new(typed).exists());
    if let Some(wildcard) = wildcard {
        let (folder, pattern) =
            typed.split_at(typed[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        return Ok((
            real_path(if folder.is_empty() { "." } else { folder })?,
            pattern.into(),
        ));
    }
    let path = real_path(typed)?;
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if !path.is_dir() => Ok((folder.to_owned(), name.into())),
        _ => Ok((path, "**/*".into())),
    }
}

fn real_path(path: &str) -> Result<PathBuf, Failure> {
    let unreadable = |error| {
        format!(
            "cannot read {path}: {error}; a bucket is written s3://BUCKET/PREFIX, and several words to search for go in quotes"
        )
    };
    Ok(fs::canonicalize(path).map_err(unreadable)?)
}

/// A replay may have to read its source again, so a stream is copied to a file first.
fn spooled(mut stream: impl Read) -> Result<Source, Failure> {
    let name = Path::new("input");
    let spool = tempfile::Builder::new().prefix("freshet-").tempdir()?;
    let copying =
        File::create(spool.path().join(name)).and_then(|mut file| io::copy(&mut stream, &mut file));
    copying.map_err(|error| {
        format!(
            "cannot copy the input to {}: {error}",
            spool.path().display()
        )
    })?;
    let source = in_directory(spool.path(), vec![name])?;
    Ok(Source {
        spool: Some(spool),
        ..source
    })
}
