//! Memory, futexes and the clock, on the host and on the card.

use core::ptr::NonNull;
use core::sync::atomic::AtomicU32;

use rustix::mm::{self, Advice, MapFlags, MprotectFlags, ProtFlags};
use rustix::thread::futex;
use rustix::time::{ClockId, Timespec};
use scoria_core::platform::FOREVER;

pub const HUGE_PAGE_BYTES: usize = 2 << 20;
const NANOSECONDS_PER_SECOND: u64 = 1_000_000_000;

pub fn map(bytes: usize) -> Option<NonNull<u8>> {
    map_with(bytes, MapFlags::NORESERVE)
}

pub(crate) fn map_with(bytes: usize, flags: MapFlags) -> Option<NonNull<u8>> {
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks an address that nothing uses.
    let start = unsafe { mm::mmap_anonymous(core::ptr::null_mut(), bytes, access, MapFlags::PRIVATE | flags) };
    NonNull::new(start.ok()?.cast())
}

/// # Safety
/// The range must be the caller's, and no longer in use.
pub unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
    // SAFETY: as the caller promises. Failure leaves the range mapped, which harms nothing.
    _ = unsafe { mm::munmap(start.as_ptr().cast(), bytes) };
}

/// Asks for transparent huge pages in a page-aligned range.
pub fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    // SAFETY: this advice changes no contents, and a kernel without huge pages refuses it.
    _ = unsafe { mm::madvise(start.cast(), bytes, Advice::LinuxHugepage) };
}

/// Makes a page-aligned range executable, and no longer writable. Says whether the system allows that.
///
/// # Safety
/// The range must be the caller's, and nothing may write to it afterwards.
pub unsafe fn seal(start: *mut u8, bytes: usize) -> bool {
    // SAFETY: as the caller promises.
    unsafe { mm::mprotect(start.cast(), bytes, MprotectFlags::READ | MprotectFlags::EXEC) }.is_ok()
}

pub fn timespec(nanoseconds: u64) -> Timespec {
    Timespec {
        tv_sec: (nanoseconds / NANOSECONDS_PER_SECOND) as i64,
        tv_nsec: (nanoseconds % NANOSECONDS_PER_SECOND) as _,
    }
}

pub fn wait(word: &AtomicU32, expected: u32, deadline: u64) {
    let deadline = (deadline != FOREVER).then(|| timespec(deadline));
    // Only this form takes an absolute time. Every error is an early return, which callers allow.
    _ = futex::wait_bitset(word, futex::Flags::PRIVATE, expected, deadline.as_ref(), core::num::NonZeroU32::MAX);
}

pub fn wake_all(word: &AtomicU32) {
    _ = futex::wake(word, futex::Flags::PRIVATE, i32::MAX as u32);
}

pub fn now() -> u64 {
    #[cfg(feature = "host")]
    let time = rustix::time::clock_gettime(ClockId::Monotonic);
    #[cfg(not(feature = "host"))]
    let time = crate::card::clock_gettime(ClockId::Monotonic);
    nanoseconds(time)
}

pub(crate) fn nanoseconds(time: Timespec) -> u64 {
    time.tv_sec as u64 * NANOSECONDS_PER_SECOND + time.tv_nsec as u64
}

pub fn memory_bytes() -> u64 {
    let info = rustix::system::sysinfo();
    info.totalram * u64::from(info.mem_unit)
}

/// What the `Platform` of the host and that of the card have in common. Their threads have `spawn` and `join`.
macro_rules! shared_platform_functions {
    () => {
        fn map(bytes: usize) -> Option<core::ptr::NonNull<u8>> {
            $crate::base::map(bytes)
        }

        unsafe fn unmap(start: core::ptr::NonNull<u8>, bytes: usize) {
            // SAFETY: the caller's promises are the same.
            unsafe { $crate::base::unmap(start, bytes) }
        }

        unsafe fn spawn<T: scoria_core::platform::Task>(task: &T) -> Option<Self::Thread> {
            // SAFETY: the caller's promises are the same.
            unsafe { Self::Thread::spawn(task) }
        }

        fn join(thread: Self::Thread) {
            thread.join();
        }

        fn wait(word: &core::sync::atomic::AtomicU32, expected: u32, deadline: u64) {
            $crate::base::wait(word, expected, deadline);
        }

        fn wake_all(word: &core::sync::atomic::AtomicU32) {
            $crate::base::wake_all(word);
        }

        fn now() -> u64 {
            $crate::base::now()
        }
    };
}
pub(crate) use shared_platform_functions;
