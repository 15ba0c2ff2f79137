//! Writing to tables that users made: `rows`, and telemetry mapped by `table` and `columns`.

mod catalog;
mod columns;
mod fitter;
mod insert;
mod mapping;
mod schemas;
mod settings;
mod template;

pub(crate) use self::catalog::OwnCatalog;
pub use self::columns::{Columns, cell_of};
pub use self::fitter::{Fitted, Fitter};
pub(crate) use self::insert::OwnInsert;
pub use self::mapping::Tabulated;
pub(crate) use self::mapping::by_shape;
pub(crate) use self::schemas::Schemas;
pub use self::settings::OwnTableSettings;
pub use self::template::NamePattern;
