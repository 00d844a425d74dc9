//! Waiting, on the platform's futexes.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, fence};

use super::{FOREVER, Platform};

/// Polls `ready` for about `nanoseconds` at most, and says whether it came true.
pub fn spin_until<P: Platform>(nanoseconds: u64, mut ready: impl FnMut() -> bool) -> bool {
    let mut deadline = None;
    loop {
        for _ in 0..P::POLLS_PER_CLOCK_READ {
            let is_ready = ready();
            if is_ready || nanoseconds == 0 {
                return is_ready;
            }
            core::hint::spin_loop();
        }
        let now = P::now();
        if now >= *deadline.get_or_insert(now + nanoseconds) {
            return false;
        }
    }
}

/// Lets threads sleep until a condition on atomics holds. Notifying makes no system call unless one sleeps.
pub struct Signal<P> {
    /// Odd while a thread may be asleep.
    word: AtomicU32,
    platform: PhantomData<fn() -> P>,
}

impl<P> Default for Signal<P> {
    fn default() -> Self {
        Self { word: AtomicU32::new(0), platform: PhantomData }
    }
}

impl<P: Platform> Signal<P> {
    /// Says whether `ready` came true before `deadline`. Whoever makes it true must then call [`Self::notify`].
    pub fn wait_until(&self, deadline: u64, mut ready: impl FnMut() -> bool) -> bool {
        while !ready() {
            if deadline != FOREVER && P::now() >= deadline {
                return false;
            }
            if self.sleep_unless(deadline, &mut ready) {
                break;
            }
        }
        true
    }

    /// Sleeps until the next [`Self::notify`] at most, unless `ready` holds. Says whether it did hold.
    pub fn sleep_unless(&self, deadline: u64, ready: impl FnOnce() -> bool) -> bool {
        let word = self.word.fetch_or(1, Relaxed) | 1;
        // Pairs with the fence in `notify`: either this thread sees the change, or that one sees the odd word.
        fence(SeqCst);
        let is_ready = ready();
        if !is_ready {
            P::wait(&self.word, word, deadline);
        }
        is_ready
    }

    pub fn notify(&self) {
        fence(SeqCst);
        let word = self.word.load(Relaxed);
        if word & 1 == 1 && self.word.compare_exchange(word, word.wrapping_add(1), Relaxed, Relaxed).is_ok() {
            P::wake_all(&self.word);
        }
    }
}

const UNLOCKED: u32 = 0;
const LOCKED: u32 = 1;
const CONTENDED: u32 = 2;

pub struct Mutex<P, T> {
    state: AtomicU32,
    value: UnsafeCell<T>,
    platform: PhantomData<fn() -> P>,
}

// SAFETY: only the thread that holds the lock reaches the value.
unsafe impl<P, T: Send> Sync for Mutex<P, T> {}

impl<P: Platform, T> Mutex<P, T> {
    pub const fn new(value: T) -> Self {
        Self { state: AtomicU32::new(UNLOCKED), value: UnsafeCell::new(value), platform: PhantomData }
    }

    pub fn lock(&self) -> MutexGuard<'_, P, T> {
        const SPIN_NANOSECONDS: u64 = 1000;
        let try_lock = || self.state.compare_exchange_weak(UNLOCKED, LOCKED, Acquire, Relaxed).is_ok();
        if !spin_until::<P>(SPIN_NANOSECONDS, try_lock) {
            while self.state.swap(CONTENDED, Acquire) != UNLOCKED {
                P::wait(&self.state, CONTENDED, FOREVER);
            }
        }
        MutexGuard { mutex: self, value: PhantomData }
    }
}

pub struct MutexGuard<'m, P: Platform, T> {
    mutex: &'m Mutex<P, T>,
    value: PhantomData<&'m mut T>,
}

impl<P: Platform, T> Deref for MutexGuard<'_, P, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<P: Platform, T> DerefMut for MutexGuard<'_, P, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the guard holds the lock.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<P: Platform, T> Drop for MutexGuard<'_, P, T> {
    fn drop(&mut self) {
        if self.mutex.state.swap(UNLOCKED, Release) == CONTENDED {
            P::wake_all(&self.mutex.state);
        }
    }
}
