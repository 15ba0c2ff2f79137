//! What the pipelines of a receiver do to its records.

use std::collections::BTreeSet;

use freshet_model::{Signal, Token};

use super::Outlet;

impl Outlet {
    /// Stands for the processors and connectors that `signal` passes, whatever exporters follow them.
    ///
    /// Checkpoints store it, so what goes into it never changes.
    pub fn processors(&self, signal: Signal) -> Token {
        // Pipelines that pass records on as they are do not differ, whatever their names.
        let paths =
            self.inlets(signal).map(|inlet| if inlet.reshapes { inlet.path } else { Token::default() });
        let paths: BTreeSet<_> = paths.map(|path| *path.as_bytes()).collect();
        paths.iter().fold(Token::default(), |all, path| all.child(path))
    }
}
