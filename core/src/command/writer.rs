//! Appends commands to a stream.

use core::ops::{DerefMut, Range};

use zerocopy::IntoBytes;

use super::{BindKernel, Command, Cycles, Header, Record, WORD_BYTES};
use crate::storage::Exhausted;

/// Words that a shim lends.
pub trait Storage: DerefMut<Target = [u64]> {
    /// Adds words until there are at least `len`, if it can.
    fn grow(&mut self, len: usize);
}

/// A stream being recorded. Running out of storage is remembered until [`Writer::finish`].
pub struct Writer<S> {
    storage: S,
    len: usize,
    cost: Cycles,
    /// The address of the bound kernel's code, and the cost of one of its groups.
    kernel: (u64, Cycles),
    /// Of the record that bound it.
    kernel_position: usize,
    is_exhausted: bool,
}

const NO_KERNEL: (u64, Cycles) = (u64::MAX, Cycles::UNKNOWN);

impl<S: Storage> Writer<S> {
    pub fn new(storage: S) -> Self {
        Self { storage, len: 0, cost: Cycles(0), kernel: NO_KERNEL, kernel_position: 0, is_exhausted: false }
    }

    /// Keeps the storage.
    pub fn clear(&mut self) {
        (self.len, self.cost, self.kernel, self.is_exhausted) = (0, Cycles(0), NO_KERNEL, false);
    }

    /// Programs bind their pipeline before every dispatch, and this is the longest record, so a repeat is left out.
    #[inline]
    pub fn bind_kernel(&mut self, kernel: &BindKernel) {
        if kernel.code != self.kernel.0 {
            self.push(*kernel);
        }
    }

    /// Where the bound kernel's record is, in words.
    pub fn kernel_position(&self) -> usize {
        self.kernel_position
    }

    /// Puts another kernel in the record that is at `position`.
    pub fn replace_kernel(&mut self, position: usize, kernel: &BindKernel) {
        self.storage[position + 1..].as_mut_bytes()[..size_of::<BindKernel>()].copy_from_slice(kernel.as_bytes());
        self.cost = Cycles::UNKNOWN;
    }

    #[inline(always)]
    pub fn push(&mut self, record: impl Record) {
        self.push_with_tail(record, &[]);
    }

    /// A command that the reader would refuse is left out, with a log line.
    #[inline(always)]
    pub fn push_with_tail<R: Record>(&mut self, record: R, tail: &[u8]) {
        let command = record.as_command(tail);
        let bytes = size_of::<R>() + tail.len();
        let (Ok(header), true) = (u32::try_from(bytes), command.is_sound()) else {
            return log_unsound(core::any::type_name::<R>());
        };
        if let Command::BindKernel(kernel, _) = command {
            (self.kernel, self.kernel_position) = ((kernel.code, Cycles(kernel.group_cost)), self.len);
        }
        self.cost = self.cost.plus(command.cost(self.kernel.1));

        let Some(room) = self.extend(1 + bytes.div_ceil(WORD_BYTES)) else { return };
        // Clears the padding.
        room[room.len() - 1] = 0;
        let (room_for_header, room) = room.as_mut_bytes().split_at_mut(size_of::<Header>());
        room_for_header.copy_from_slice(Header { kind: R::KIND, bytes: header }.as_bytes());
        room[..size_of::<R>()].copy_from_slice(record.as_bytes());
        room[size_of::<R>()..bytes].copy_from_slice(tail);
    }

    /// Makes the next binding of a kernel be recorded, even if it is a repeat.
    pub fn forget_kernel(&mut self) {
        self.kernel = NO_KERNEL;
    }

    /// Copies in the commands that are at some words of `other`.
    pub fn append(&mut self, other: &Self, words: Range<usize>) {
        if let Some(room) = self.extend(words.len()) {
            room.copy_from_slice(&other.words()[words]);
        }
        self.is_exhausted |= other.is_exhausted;
        self.cost = self.cost.plus(other.cost);
        self.forget_kernel();
    }

    #[inline(always)]
    fn extend(&mut self, count: usize) -> Option<&mut [u64]> {
        let (start, end) = (self.len, self.len + count);
        if end > self.storage.len() && !self.grow(end) {
            return None;
        }
        self.len = end;
        Some(&mut self.storage[start..end])
    }

    #[cold]
    fn grow(&mut self, len: usize) -> bool {
        self.storage.grow(len);
        self.is_exhausted |= self.storage.len() < len;
        self.storage.len() >= len
    }

    pub fn finish(&self) -> Result<(), Exhausted> {
        if self.is_exhausted { Err(Exhausted("commands")) } else { Ok(()) }
    }

    pub fn words(&self) -> &[u64] {
        &self.storage[..self.len]
    }

    pub fn cost(&self) -> Cycles {
        self.cost
    }
}

#[cold]
fn log_unsound(record: &str) {
    log::error!("ignored a command that is out of range or misaligned: {record}");
}
