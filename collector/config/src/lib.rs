//! Collector-style YAML configuration for Freshet.

/// One component's part of the config.
pub struct Settings;

/// A config that cannot be used.
#[derive(Debug)]
pub struct ConfigError;
