//! Where `initial_offset: latest` begins.
//!
//! Left to librdkafka, it would mean the end of the partition at each assignment until something
//! has been committed, so a crash or a rebalance before the first delivery would lose messages.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};

const PATIENCE: Duration = Duration::from_secs(5);

/// For each of `assigned` that the group has no offset for: its first message since `since_ms`, or
/// else its end.
pub fn first_offsets<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    assigned: &TopicPartitionList,
    since_ms: i64,
) -> KafkaResult<TopicPartitionList> {
    let mut new = TopicPartitionList::new();
    if assigned.count() > 0 {
        for partition in consumer
            .committed_offsets(assigned.clone(), PATIENCE)?
            .elements()
        {
            partition.error()?;
            if partition.offset() == Offset::Invalid {
                new.add_partition(partition.topic(), partition.partition());
            }
        }
    }
    if new.count() == 0 {
        return Ok(new);
    }
    let look_up = |time| {
        let mut times = new.clone();
        times.set_all_offsets(time)?;
        let found = consumer.offsets_for_times(times, PATIENCE)?;
        found
            .elements()
            .iter()
            .try_for_each(|partition| partition.error())?;
        KafkaResult::Ok(found)
    };
    // The ends come first, so that a message written between the two questions is not passed over.
    let mut first = look_up(Offset::End)?;
    for partition in look_up(Offset::Offset(since_ms))?.elements() {
        if let offset @ Offset::Offset(_) = partition.offset() {
            first.set_partition_offset(partition.topic(), partition.partition(), offset)?;
        }
    }
    Ok(first)
}
