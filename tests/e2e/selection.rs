//! A replay reads the records that were asked for, or says that it may not have.
