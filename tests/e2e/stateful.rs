//! The stateful processors give right values on their default settings.
