//! Freshet's SQLite exporter.
