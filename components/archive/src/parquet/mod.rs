//! Archives of Parquet tables: writing them, reading them back, and passing over their files.

mod exporter;
mod files;
mod read_back;
mod statistics;

pub(crate) use self::exporter::{build, read_url};
pub(crate) use self::statistics::{read_footer, rules_out};

pub(crate) fn is_parquet(key: &str) -> bool {
    key.ends_with(".parquet")
}
