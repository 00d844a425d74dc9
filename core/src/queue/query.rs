//! Queries, which the device writes and both sides read.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::command::{QUERY_BYTES, ResultFormat};

/// All zeroes is a query that has been reset.
#[repr(C)]
pub struct Query {
    value: AtomicU64,
    available: AtomicU64,
}

const _: () = assert!(size_of::<Query>() as u64 == QUERY_BYTES);

impl Query {
    pub fn reset(&self) {
        self.available.store(0, Release);
    }

    pub fn finish(&self, value: u64) {
        self.value.store(value, Relaxed);
        self.available.store(1, Release);
    }

    /// Takes a counter's running total, which [`Self::finish_counting`] subtracts.
    pub fn start_counting(&self, total: u64) {
        self.value.store(total, Relaxed);
    }

    pub fn finish_counting(&self, total: u64) {
        self.finish(total.wrapping_sub(self.value.load(Relaxed)));
    }

    pub fn is_available(&self) -> bool {
        self.available.load(Acquire) != 0
    }

    /// Writes the results of `queries`, and says whether all were available.
    ///
    /// # Safety
    /// `destination` must be writable for the format's span.
    pub unsafe fn copy_results(queries: &[Self], format: ResultFormat, destination: *mut u8, stride: u64) -> bool {
        let width = format.number_bytes();
        let mut all_available = true;
        for (index, query) in queries.iter().enumerate() {
            let write = |position: usize, number: u64| {
                let offset = index * stride as usize + position * width;
                // SAFETY: the number lies within the span.
                unsafe { destination.add(offset).copy_from(number.to_le_bytes().as_ptr(), width) };
            };
            let is_available = query.is_available();
            if is_available {
                write(0, query.value.load(Relaxed));
            } else if format.contains(ResultFormat::PARTIAL) {
                write(0, 0);
            }
            if format.contains(ResultFormat::WITH_AVAILABILITY) {
                write(1, is_available.into());
            }
            all_available &= is_available;
        }
        all_available
    }
}
