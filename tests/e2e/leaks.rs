//! Secrets and control characters reach no log, summary or printed config, and a replay opens no port.
