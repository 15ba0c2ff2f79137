//! Freshet's processors that need no outside system.
