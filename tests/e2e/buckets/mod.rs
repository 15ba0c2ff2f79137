//! Buckets, as sources and as destinations.

pub mod awss3;
mod clouds;
mod full_circle;
mod s3;
mod s3_services;
mod sqs;
