//! `freshet import`: another tool's configuration, printed as ours.

use std::process::ExitCode;

use crate::cli::{Import, Sources};
use crate::{Failure, NOT_ALL_DELIVERED, load, print, terminal};

/// Prints the YAML on standard output, and what the user must know about it on standard error.
pub fn run(tool: Import) -> Result<ExitCode, Failure> {
    let imported = match tool {
        #[cfg(feature = "dbatcher")]
        Import::Dbatcher { file, timezone } => freshet_dbatcher::import_config(
            &freshet_config::import::read(&file)?,
            timezone.as_deref(),
        )
        .map_err(|error| format!("{}: {error}", file.display()))?,
        #[cfg(feature = "fluent")]
        Import::Fluentd { file } => freshet_fluent::import_config(&file)?,
    };
    print(&imported.yaml);
    for note in &imported.notes {
        terminal::err(format_args!("note: {note}\n"));
    }
    for omission in &imported.omissions {
        terminal::err(format_args!("NOT IMPORTED: {omission}\n"));
    }
    // Only the components know all that they refuse. The YAML is printed first, so that it can be
    // mended by hand.
    let config = vec![format!("yaml:{}", imported.yaml)];
    load(&Sources {
        config,
        set: Vec::new(),
        feature_gates: Vec::new(),
    })
    .map_err(|error| format!("the imported config needs editing: {error}"))?;
    Ok(if imported.omissions.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::from(NOT_ALL_DELIVERED)
    })
}
