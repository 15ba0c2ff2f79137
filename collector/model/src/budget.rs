//! The one memory budget that all data in a collector counts against.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::{Mutex, Notify};

/// A number of bytes shared by everything in a collector. Clones share it.
///
/// Only sources wait for memory. Everything downstream overdraws, because it is working to free
/// some.
#[derive(Debug, Clone)]
pub struct Budget(Arc<Account>);

#[derive(Debug)]
struct Account {
    limit: usize,
    ceiling: usize,
    used: AtomicUsize,
    /// What a source that goes ahead of the others is waiting for. One at a time has that turn.
    claimed: AtomicUsize,
    turn: Mutex<()>,
    freed: Notify,
    wanted: Notify,
}

impl Budget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self::with_ceiling(limit, usize::MAX)
    }

    /// The same with a [ceiling](Self::ceiling).
    pub fn with_ceiling(limit: usize, ceiling: usize) -> Self {
        Self(Arc::new(Account {
            limit,
            ceiling,
            claimed: AtomicUsize::new(0),
            turn: Mutex::new(()),
            used: AtomicUsize::new(0),
            freed: Notify::new(),
            wanted: Notify::new(),
        }))
    }

    /// The size of the budget.
    pub fn limit(&self) -> usize {
        self.0.limit
    }

    /// The most that one request may take, even alone. A receiver refuses one that needs more.
    pub fn ceiling(&self) -> usize {
        self.0.ceiling
    }

    /// The bytes now reserved, which overdrafts can take past the limit.
    pub fn used(&self) -> usize {
        self.0.used.load(Ordering::SeqCst)
    }

    /// Reserves `bytes` if they fit. A request larger than the budget fits when nothing else is
    /// reserved.
    ///
    /// A refusal tells holders of data to let go of it: see [`Self::pressure`].
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        self.try_reserve_beside(bytes, self.0.claimed.load(Ordering::SeqCst))
    }

    fn try_reserve_beside(&self, bytes: usize, claimed: usize) -> Option<Reservation> {
        let fits = |used: usize| {
            let taken = used.saturating_add(claimed);
            (taken == 0 || taken.saturating_add(bytes) <= self.0.limit).then(|| used + bytes)
        };
        if self
            .0
            .used
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, fits)
            .is_err()
        {
            self.press();
            return None;
        }
        Some(Reservation {
            budget: self.clone(),
            bytes,
        })
    }

    /// Waits until `bytes` fit, and reserves them.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        loop {
            let freed = self.0.freed.notified();
            if let Some(reservation) = self.try_reserve(bytes) {
                return reservation;
            }
            freed.await;
        }
    }

    /// Waits until `bytes` fit, and meanwhile keeps that room from others. Without that, a stream
    /// of small requests could keep a large one out for ever.
    pub async fn reserve_ahead(&self, bytes: usize) -> Reservation {
        if let Some(reservation) = self.try_reserve(bytes) {
            return reservation;
        }
        let _turn = self.0.turn.lock().await;
        let _claim = Claim::new(&self.0, bytes);
        loop {
            let freed = self.0.freed.notified();
            if let Some(reservation) = self.try_reserve_beside(bytes, 0) {
                return reservation;
            }
            freed.await;
        }
    }

    /// Reserves `bytes` whether or not they fit.
    pub fn overdraw(&self, bytes: usize) -> Reservation {
        self.0.used.fetch_add(bytes, Ordering::SeqCst);
        Reservation {
            budget: self.clone(),
            bytes,
        }
    }

    /// Tells holders of data to let go of it, as a refusal does.
    pub fn press(&self) {
        self.0.wanted.notify_waiters();
    }

    /// Completes when a source is next refused memory.
    pub async fn pressure(&self) {
        self.0.wanted.notified().await;
    }
}

/// Room that is kept for one source, until it has taken it or has given up.
struct Claim<'a>(&'a Account);

impl<'a> Claim<'a> {
    fn new(account: &'a Account, bytes: usize) -> Self {
        account.claimed.store(bytes, Ordering::SeqCst);
        Self(account)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.0.claimed.store(0, Ordering::SeqCst);
        self.0.freed.notify_waiters();
    }
}

/// Bytes taken from a [`Budget`], given back when dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Reservation {
    /// The bytes held.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The budget that they are from.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Changes the bytes held, overdrawing if it must.
    pub fn resize(&mut self, bytes: usize) {
        let account = &self.budget.0;
        if bytes > self.bytes {
            account.used.fetch_add(bytes - self.bytes, Ordering::SeqCst);
        } else if bytes < self.bytes {
            account.used.fetch_sub(self.bytes - bytes, Ordering::SeqCst);
            account.freed.notify_waiters();
        }
        self.bytes = bytes;
    }

    /// Moves up to `bytes` into a reservation of their own.
    pub fn split_off(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self {
            budget: self.budget.clone(),
            bytes,
        }
    }

    /// Takes over the bytes of `other`, which must come from the same budget unless one of the two
    /// is empty.
    pub fn merge(&mut self, mut other: Self) {
        if self.bytes == 0 {
            std::mem::swap(self, &mut other);
        }
        debug_assert!(other.bytes == 0 || Arc::ptr_eq(&self.budget.0, &other.budget.0));
        self.bytes += std::mem::take(&mut other.bytes);
    }
}

/// A copy of the data needs as much again.
impl Clone for Reservation {
    fn clone(&self) -> Self {
        self.budget.overdraw(self.bytes)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_that_a_large_request_waits_for_is_kept_from_small_ones() {
        use futures::FutureExt;
        let budget = Budget::new(100);
        let small = budget.try_reserve(30);
        let mut large = Box::pin(budget.reserve_ahead(80));
        assert!((&mut large).now_or_never().is_none());
        assert!(budget.try_reserve(10).is_none());
        drop(small);
        assert!(budget.try_reserve(30).is_none());
        let large = large.now_or_never().unwrap();
        assert!(budget.try_reserve(20).is_some());
        assert!(budget.reserve_ahead(80).now_or_never().is_none());
        drop(large);
        assert!(budget.try_reserve(100).is_some());
    }

    #[test]
    fn bytes_merged_into_an_empty_reservation_return_to_their_own_budget() {
        let budget = Budget::new(10);
        let mut outside = Budget::new(0).overdraw(0);
        outside.merge(budget.overdraw(7));
        outside.merge(Budget::new(0).overdraw(0));
        assert_eq!((outside.bytes(), budget.used()), (7, 7));
        drop(outside);
        assert_eq!(budget.used(), 0);
    }
}
