//! A redaction that fails lets nothing through.
