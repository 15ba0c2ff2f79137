//! A sender that was told yes loses nothing to a kill, an outage or a rejection.
