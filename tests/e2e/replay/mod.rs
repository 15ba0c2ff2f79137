//! Replaying an archive: what is selected, read, resumed and reported.

mod budget;
mod demo;
mod detection;
mod formats;
mod go_receiver_faults;
mod index;
mod large_objects;
mod limits;
mod parquet;
mod pending_units;
mod plan;
mod polling;
mod ranges;
mod record_time;
mod rehydrate;
mod resume;
mod search;
mod selection;
mod shards;
mod writers;
