//! `filelog` loses no line to a restart, a rotation or a slow writer, and reports those that are gone.
