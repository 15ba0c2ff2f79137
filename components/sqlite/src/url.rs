//! `--into sqlite:PATH`.

use std::path::{Path, PathBuf};

use freshet_config::InvalidValue;
use freshet_config::import::literal;
use freshet_runtime::{Target, TargetUrl};
use freshet_table::with_prefixed_tables;
use serde_json::json;

pub(crate) fn read(url: &TargetUrl<'_>) -> Result<Option<Target>, InvalidValue> {
    let Some(path) = url.text.strip_prefix("sqlite:") else {
        return Ok(None);
    };
    let path = path.strip_prefix("//").unwrap_or(path);
    if ["", ":memory:"].contains(&path) {
        return Err("sqlite: needs the name of a file, as in sqlite:replay.db".into());
    }
    // A shell leaves a ~ after the colon as it is.
    let path = match path.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => path.into(),
    };
    let path = real_path(&std::path::absolute(path).map_err(|error| error.to_string())?);
    let path = path
        .to_str()
        .ok_or_else(|| format!("the path {} is not UTF-8", path.display()))?;
    let target = Target::new(
        format!("sqlite:{path}"),
        json!({"path": literal::<String>(path)}),
    );
    Ok(Some(with_prefixed_tables(target, url.table_prefix)))
}

/// `path` without links, as far as it exists. Progress belongs to the file, however it was reached.
fn real_path(path: &Path) -> PathBuf {
    path.canonicalize()
        .unwrap_or_else(|_| match path.parent().zip(path.file_name()) {
            Some((folder, name)) => real_path(folder).join(name),
            None => path.to_owned(),
        })
}
