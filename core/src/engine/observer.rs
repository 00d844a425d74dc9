//! Tells the shim what the engine does, for its checks, prints and profile.

use core::cell::UnsafeCell;

use super::Engine;
use crate::command::Dispatch;
use crate::platform::Platform;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Activity {
    /// One call, on one thread, of the kernel whose code is here.
    Kernel(u64),
    /// This and the rest are whole commands, however many threads took part.
    Dispatch,
    Transfer,
    Drawing {
        size: [u32; 2],
        planes: usize,
    },
}

pub trait Observer: Sync {
    /// Called by the leader once no kernel runs, before anything can learn that the stream is over.
    fn stream_ended(&self);

    /// Only where the engine is observed closely, as is the next.
    fn dispatch_begins(&self, grid: &Dispatch);

    fn spent(&self, activity: Activity, nanoseconds: u64);
}

/// The observer, and again if it observes closely.
#[derive(Default)]
pub(super) struct Observation(UnsafeCell<[Option<&'static dyn Observer>; 2]>);

// SAFETY: it is written only before any other thread has the engine.
unsafe impl Sync for Observation {}

impl<P: Platform> Engine<P> {
    /// # Safety
    /// The engine must not have been used yet, and the observer must stay in place until it has stopped.
    pub unsafe fn observe(&self, observer: &dyn Observer, closely: bool) {
        // SAFETY: as the caller promises.
        unsafe {
            let observer = Some(core::mem::transmute::<&dyn Observer, &'static dyn Observer>(observer));
            *self.observation.0.get() = [observer, observer.filter(|_| closely)];
        }
    }

    #[inline(always)]
    pub(super) fn observer(&self, closely: bool) -> Option<&dyn Observer> {
        // SAFETY: nothing writes it once the engine is in use.
        unsafe { (*self.observation.0.get())[usize::from(closely)] }
    }

    #[inline(always)]
    pub(super) fn timed(&self, activity: impl FnOnce() -> Activity, work: impl FnOnce()) {
        let start = self.observer(true).map(|observer| (observer, activity(), P::now()));
        work();
        if let Some((observer, activity, start)) = start {
            observer.spent(activity, P::now() - start);
        }
    }
}
