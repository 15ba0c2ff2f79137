//! DuckDB, as the reader of Parquet.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::project_path;

/// It must never fetch an extension.
const PROGRAM: &str = "import duckdb, json, sys
database = duckdb.connect(config={'autoinstall_known_extensions': False, 'threads': 1})
database.execute(\"SET TimeZone = 'UTC'\")
print(json.dumps(database.execute(sys.argv[1]).fetchall()))";

/// The rows of a query that is run in `directory`.
#[track_caller]
pub fn rows(directory: &Path, sql: &str) -> Value {
    let mut python = Command::new(project_path(".servers/venv/bin/python"));
    let output = python
        .args(["-c", PROGRAM, sql])
        .current_dir(directory)
        .output();
    let output = output.expect("run scripts/servers");
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}
