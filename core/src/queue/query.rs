//! Queries, which the device writes and both sides read.

use core::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::command::{CopyQueries, QUERY_BYTES, ResultFormat};

/// One value of a query. All zeroes is one that has been reset.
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

    /// Writes the results of some queries, and says whether all were available.
    ///
    /// # Safety
    /// The copy must be sound, its cells readable, and its destination writable for its span.
    pub unsafe fn copy_results(copy: &CopyQueries) -> bool {
        let format = ResultFormat::from_bits_truncate(copy.format);
        let (width, destination) =
            (format.number_bytes(), with_exposed_provenance_mut::<u8>(copy.destination as usize));
        // SAFETY: as the caller promises.
        let cells: &[Self] =
            unsafe { core::slice::from_raw_parts(with_exposed_provenance(copy.first as usize), copy.cells() as usize) };
        let mut all_available = true;
        for (index, query) in cells.chunks_exact(copy.values as usize).enumerate() {
            let write = |position: usize, number: u64| {
                let offset = index * copy.stride as usize + position * width;
                // SAFETY: the number lies within the span.
                unsafe { destination.add(offset).copy_from(number.to_le_bytes().as_ptr(), width) };
            };
            let is_available = query.iter().all(Self::is_available);
            for (position, cell) in query.iter().enumerate() {
                if is_available {
                    write(position, cell.value.load(Relaxed));
                } else if format.contains(ResultFormat::PARTIAL) {
                    write(position, 0);
                }
            }
            if format.contains(ResultFormat::WITH_AVAILABILITY) {
                write(query.len(), is_available.into());
            }
            all_available &= is_available;
        }
        all_available
    }
}
