//! OTLP codecs, compression and framing for Freshet.
