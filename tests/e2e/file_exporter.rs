//! The `file` exporter never erases what it has written.
