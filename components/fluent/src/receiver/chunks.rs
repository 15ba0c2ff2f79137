//! The chunks that are in flight or were lately acked, so that a resent one is not stored twice.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use tokio::sync::watch;

const MAX_REMEMBERED: usize = 65_536;
const REMEMBERED_FOR: Duration = Duration::from_secs(15 * 60);

/// A chunk's id and its content: a sender that uses an id again for other events loses nothing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ChunkKey([u8; 32]);

impl ChunkKey {
    pub fn new(ack: &[u8], tag: &str, digest: u64) -> Self {
        // An ack is one self-delimiting value, so the parts cannot run into each other.
        Self(Sha256::digest([&digest.to_be_bytes(), ack, tag.as_bytes()].concat()).into())
    }
}

/// Whether a chunk may be acked, once that is known.
pub(super) struct Verdict(Option<watch::Receiver<bool>>);

impl Verdict {
    /// The verdict on a chunk that is not remembered, and the end that gives it. Dropping that end
    /// says no.
    pub fn separate() -> (watch::Sender<bool>, Self) {
        let (giver, verdict) = watch::channel(false);
        (giver, Self(Some(verdict)))
    }

    pub async fn may_ack(self) -> bool {
        match self.0 {
            Some(mut in_flight) => in_flight.wait_for(|done| *done).await.is_ok(),
            None => true,
        }
    }
}

#[derive(Default)]
pub(super) struct Chunks(Mutex<Known>);

#[derive(Default)]
struct Known {
    /// Those in flight have a channel. Their number is bounded by the memory budget.
    all: HashMap<ChunkKey, Option<watch::Sender<bool>>>,
    /// Oldest first.
    done: VecDeque<(Instant, ChunkKey)>,
}

impl Chunks {
    fn lock(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Also says whether the chunk is new. If so, the caller must send it on and [`Self::settle`]
    /// it.
    pub fn admit(&self, key: ChunkKey, now: Instant) -> (Verdict, bool) {
        let mut known = self.lock();
        while let Some(&(since, old)) = known.done.front()
            && (known.done.len() > MAX_REMEMBERED || now.duration_since(since) > REMEMBERED_FOR)
        {
            known.done.pop_front();
            known.all.remove(&old);
        }
        let is_new = !known.all.contains_key(&key);
        let channel = known
            .all
            .entry(key)
            .or_insert_with(|| Some(watch::Sender::new(false)));
        (
            Verdict(channel.as_ref().map(watch::Sender::subscribe)),
            is_new,
        )
    }

    /// A chunk that is not to be acked is forgotten, so that its next copy goes through.
    pub fn settle(&self, key: ChunkKey, ack: bool, now: Instant) {
        let mut known = self.lock();
        if let Some(Some(channel)) = known.all.remove(&key)
            && ack
        {
            channel.send_replace(true);
            known.all.insert(key, None);
            known.done.push_back((now, key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(digest: usize) -> ChunkKey {
        ChunkKey::new(b"id", "tag", digest as u64)
    }

    #[tokio::test]
    async fn a_copy_shares_the_fate_of_the_first_and_only_a_failed_chunk_goes_again() {
        for ack in [true, false] {
            let chunks = Chunks::default();
            let now = Instant::now();
            let (first, first_is_new) = chunks.admit(key(0), now);
            let (copy, copy_is_new) = chunks.admit(key(0), now);
            assert!(first_is_new && !copy_is_new && chunks.admit(key(1), now).1);
            chunks.settle(key(0), ack, now);
            assert_eq!((first.may_ack().await, copy.may_ack().await), (ack, ack));
            assert_eq!(chunks.admit(key(0), now).1, !ack);
        }
    }

    #[test]
    fn the_oldest_are_forgotten_by_number_and_by_age() {
        let chunks = Chunks::default();
        let now = Instant::now();
        for number in 0..=MAX_REMEMBERED {
            chunks.admit(key(number), now);
            chunks.settle(key(number), true, now);
        }
        assert!(chunks.admit(key(0), now).1 && !chunks.admit(key(1), now).1);
        let later = now + 2 * REMEMBERED_FOR;
        assert!(chunks.admit(key(1), later).1);
        assert!(
            !chunks.admit(key(0), later).1,
            "one in flight is never forgotten"
        );
    }
}
