//! A platform whose futexes loom schedules. A wake-up that is lost shows as a deadlock.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::Cell;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::Mutex;
use loom::sync::atomic::AtomicU32;
use loom::thread::{self, Thread};

use crate::platform::{FOREVER, Platform, Task};

loom::lazy_static! {
    static ref SLEEPERS: Mutex<Vec<(usize, Thread)>> = Mutex::new(Vec::new());
}

/// Runs `test` in every order, with so many preemptions or one more in a full run, and with every stale value that a
/// load may give.
pub fn explore(preemptions: usize, test: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(preemptions + usize::from(std::env::var_os("SCORIA_TEST_FULL").is_some()));
    builder.max_branches = 10_000;
    builder.check(move || {
        drop(SLEEPERS.lock());
        test();
    });
}

pub struct Model;

fn pages(bytes: usize) -> Layout {
    Layout::from_size_align(bytes, 4096).unwrap()
}

// SAFETY: its memory is zeroed and aligned, and it starts no thread.
unsafe impl Platform for Model {
    type Thread = ();

    const POLLS_PER_CLOCK_READ: u32 = 1;

    fn map(bytes: usize) -> Option<NonNull<u8>> {
        // SAFETY: no mapping is empty.
        NonNull::new(unsafe { alloc_zeroed(pages(bytes)) })
    }

    unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
        // SAFETY: `map` gave it.
        unsafe { dealloc(start.as_ptr(), pages(bytes)) }
    }

    unsafe fn spawn<T: Task>(_: &T) -> Option<()> {
        None
    }

    fn join((): ()) {}

    fn wait(word: &AtomicU32, expected: u32, deadline: u64) {
        assert_eq!(deadline, FOREVER, "a timeout would hide a lost wake-up");
        let mut sleepers = SLEEPERS.lock().unwrap();
        // Like the kernel, an update sees the newest value.
        if word.fetch_add(0, Relaxed) == expected {
            sleepers.push((std::ptr::from_ref(word).addr(), thread::current()));
            drop(sleepers);
            thread::park();
        }
    }

    fn wake_all(word: &AtomicU32) {
        let mut sleepers = SLEEPERS.lock().unwrap();
        sleepers
            .extract_if(.., |sleeper| sleeper.0 == std::ptr::from_ref(word).addr())
            .for_each(|sleeper| sleeper.1.unpark());
    }

    /// So fast that polling gives up at its second look.
    fn now() -> u64 {
        std::thread_local!(static NOW: Cell<u64> = const { Cell::new(0) });
        NOW.replace(NOW.get() + 1_000_000)
    }

    fn contain(work: impl FnOnce()) -> bool {
        work();
        true
    }
}
