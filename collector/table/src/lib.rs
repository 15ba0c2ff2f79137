//! The standard telemetry tables, shared by Freshet's database exporters.
