//! Freshet's file and debug exporters.
