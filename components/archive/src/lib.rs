//! Freshet's receivers for OTLP archives in S3 and on disk.
