//! Threads that fail without aborting and take none of the application's signals, unlike those of `std`.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use scoria_core::platform::{Platform, Task};

/// Signals that a thread's own faults raise. Blocking them would bypass the application's handlers.
const FAULTS: [i32; 6] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

pub struct Thread(libc::pthread_t);

impl Thread {
    /// # Safety
    /// `task` must stay in place until the thread is joined.
    pub unsafe fn spawn<T: Task>(task: &T) -> Option<Self> {
        extern "C" fn start<T: Task>(task: *mut c_void) -> *mut c_void {
            _ = rustix::thread::set_name(c"scoria");
            // SAFETY: this is the task that `spawn` was given.
            super::Host::contain(|| unsafe { &*task.cast::<T>() }.run());
            core::ptr::null_mut()
        }

        let (mut blocked, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let mut thread = MaybeUninit::uninit();
        let task = core::ptr::from_ref(task).cast_mut().cast();
        // SAFETY: each call fills what a later one reads. The new thread inherits the mask, and the caller's is restored.
        unsafe {
            libc::sigfillset(blocked.as_mut_ptr());
            for fault in FAULTS {
                libc::sigdelset(blocked.as_mut_ptr(), fault);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), previous.as_mut_ptr());
            let error = libc::pthread_create(thread.as_mut_ptr(), core::ptr::null(), start::<T>, task);
            libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), core::ptr::null_mut());
            (error == 0).then(|| Self(thread.assume_init()))
        }
    }

    pub fn join(self) {
        // SAFETY: the thread is joinable, and this consumes its only handle.
        unsafe { libc::pthread_join(self.0, core::ptr::null_mut()) };
    }
}
