//! S3, as a source and as a destination.

pub mod awss3;
mod full_circle;
mod s3;
mod s3_services;
