//! State kept for each group: capped, forgotten when idle, and visited in the order of the groups'
//! bytes.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::{Flush, HandlerError, snapshot};

/// How much a handler may keep.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Rows of further groups are passed over. 100,000 by default.
    pub max_groups: usize,
    /// A group with no rows for so long is closed and forgotten. An hour by default.
    pub idle: Duration,
    /// The size of the rows held, over all groups. 256 MiB by default.
    pub max_held_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_groups: 100_000,
            idle: Duration::from_secs(3600),
            max_held_bytes: 256 << 20,
        }
    }
}

/// A `T` for each group.
pub(crate) struct Groups<T> {
    limits: Limits,
    positions: HashMap<Arc<[u8]>, usize>,
    slots: Vec<Slot<T>>,
}

struct Slot<T> {
    key: Arc<[u8]>,
    /// `None` if a row has come since the last tick. It may have come just now, so that tick does
    /// not count.
    idle: Option<Duration>,
    state: T,
}

/// The snapshot of a handler, which has no state outside its groups.
#[derive(prost::Message)]
struct Saved {
    #[prost(message, repeated, tag = "1")]
    groups: Vec<SavedGroup>,
}

#[derive(prost::Message)]
struct SavedGroup {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(uint64, optional, tag = "2")]
    idle_nanos: Option<u64>,
    #[prost(bytes = "vec", tag = "3")]
    state: Vec<u8>,
}

impl<T> Groups<T> {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            positions: HashMap::new(),
            slots: Vec::new(),
        }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The state of a group for which a row has come, or `None` if the group is new and there is no
    /// room.
    pub fn entry(&mut self, key: &[u8], make: impl FnOnce() -> T) -> Option<&mut T> {
        let Ok(state) = self.try_entry(key, || Ok::<_, std::convert::Infallible>(make()));
        state
    }

    pub fn try_entry<E>(
        &mut self,
        key: &[u8],
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Option<&mut T>, E> {
        let position = match self.positions.get(key) {
            Some(&position) => position,
            None if self.slots.len() >= self.limits.max_groups => return Ok(None),
            None => self.insert(Slot {
                key: key.into(),
                idle: None,
                state: make()?,
            }),
        };
        let slot = &mut self.slots[position];
        slot.idle = None;
        Ok(Some(&mut slot.state))
    }

    fn insert(&mut self, slot: Slot<T>) -> usize {
        let position = self.slots.len();
        self.positions.insert(slot.key.clone(), position);
        self.slots.push(slot);
        position
    }

    /// Removes and returns the groups that `reason` closes: the idle ones at a tick, and all at the
    /// end.
    pub fn expire(&mut self, reason: Flush) -> Vec<(Arc<[u8]>, T)> {
        let limit = self.limits.idle;
        let closes = |slot: &mut Slot<T>| match reason {
            Flush::Tick(passed) => {
                let idle = slot
                    .idle
                    .map_or(Duration::ZERO, |idle| idle.saturating_add(passed));
                slot.idle = Some(idle);
                idle >= limit
            }
            Flush::EndOfInput => true,
        };
        let mut closed: Vec<_> = self
            .slots
            .extract_if(.., closes)
            .map(|slot| (slot.key, slot.state))
            .collect();
        if !closed.is_empty() {
            self.positions = self
                .slots
                .iter()
                .enumerate()
                .map(|(at, slot)| (slot.key.clone(), at))
                .collect();
        }
        closed.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        closed
    }

    fn sorted(&self) -> impl Iterator<Item = &Slot<T>> {
        let mut slots: Vec<_> = self.slots.iter().collect();
        slots.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        slots.into_iter()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &T)> {
        self.sorted().map(|slot| (&*slot.key, &slot.state))
    }

    /// This does not count as a row's coming.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&[u8], &mut T)> {
        let mut slots: Vec<_> = self
            .slots
            .iter_mut()
            .map(|slot| (&*slot.key, &mut slot.state))
            .collect();
        slots.sort_unstable_by(|a, b| a.0.cmp(b.0));
        slots.into_iter()
    }

    /// The snapshot of a handler of this `kind`, with each state as `encode` writes it.
    pub fn save(
        &self,
        kind: &str,
        version: u32,
        mut encode: impl FnMut(&T) -> Result<Vec<u8>, HandlerError>,
    ) -> Result<Vec<u8>, HandlerError> {
        let save = |slot: &Slot<T>| {
            let idle_nanos = slot
                .idle
                .map(|idle| u64::try_from(idle.as_nanos()).unwrap_or(u64::MAX));
            Ok(SavedGroup {
                key: slot.key.to_vec(),
                idle_nanos,
                state: encode(&slot.state)?,
            })
        };
        let groups = self
            .sorted()
            .map(save)
            .collect::<Result<_, HandlerError>>()?;
        Ok(snapshot::seal(kind, version, &Saved { groups }))
    }

    /// Replaces the groups with saved ones, all of them even if the cap is now lower. An error
    /// changes nothing.
    pub fn load(
        &mut self,
        kind: &str,
        version: u32,
        saved: &[u8],
        mut decode: impl FnMut(&[u8]) -> Result<T, HandlerError>,
    ) -> Result<(), HandlerError> {
        let mut loaded = Self::new(self.limits);
        for group in snapshot::open::<Saved>(kind, version, saved)?.groups {
            if loaded.positions.contains_key(&*group.key) {
                return Err(HandlerError::new(
                    "the snapshot is damaged: it holds a group twice",
                ));
            }
            let idle = group.idle_nanos.map(Duration::from_nanos);
            loaded.insert(Slot {
                key: group.key.into(),
                idle,
                state: decode(&group.state)?,
            });
        }
        *self = loaded;
        Ok(())
    }
}
