//! No value is rounded, dropped or overwritten on its way into a database and still called delivered.
