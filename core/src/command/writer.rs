//! Appends commands to a stream.

use zerocopy::IntoBytes;

use super::{Command, Cycles, Header, Record, WORD_BYTES};
use crate::storage::Exhausted;

/// Words that a shim lends, and that can grow.
pub trait Storage {
    /// Adds `count` zeroed words and returns them.
    fn grow(&mut self, count: usize) -> Option<&mut [u64]>;

    fn words(&self) -> &[u64];

    fn clear(&mut self);
}

/// A stream being recorded. Running out of storage is remembered until [`Writer::finish`].
pub struct Writer<S> {
    storage: S,
    cost: Cycles,
    group_cost: Cycles,
    is_exhausted: bool,
}

impl<S: Storage> Writer<S> {
    pub fn new(storage: S) -> Self {
        Self { storage, cost: Cycles(0), group_cost: Cycles::UNKNOWN, is_exhausted: false }
    }

    pub fn clear(&mut self) {
        self.storage.clear();
        (self.cost, self.group_cost, self.is_exhausted) = (Cycles(0), Cycles::UNKNOWN, false);
    }

    #[inline]
    pub fn push(&mut self, record: impl Record) {
        self.push_with_tail(record, &[]);
    }

    /// A command that the reader would refuse is left out, with a log line.
    #[inline]
    pub fn push_with_tail<R: Record>(&mut self, record: R, tail: &[u8]) {
        let command = record.as_command(tail);
        let bytes = size_of::<R>() + tail.len();
        let Some(header) = u32::try_from(bytes).ok().filter(|_| command.is_sound()) else {
            return log::error!(
                "ignored a command that is out of range or misaligned: {}",
                core::any::type_name::<R>()
            );
        };
        let Some(room) = self.storage.grow(1 + bytes.div_ceil(WORD_BYTES)) else {
            self.is_exhausted = true;
            return;
        };
        let (room_for_header, room) = room.as_mut_bytes().split_at_mut(size_of::<Header>());
        room_for_header.copy_from_slice(Header { kind: R::KIND, bytes: header }.as_bytes());
        room[..size_of::<R>()].copy_from_slice(record.as_bytes());
        room[size_of::<R>()..bytes].copy_from_slice(tail);

        if let Command::BindKernel(kernel, _) = command {
            self.group_cost = Cycles(kernel.group_cost);
        }
        self.cost = self.cost.plus(command.cost(self.group_cost));
    }

    /// Copies in all the commands of `other`.
    pub fn append(&mut self, other: &Self) {
        match self.storage.grow(other.words().len()) {
            Some(room) => room.copy_from_slice(other.words()),
            None => self.is_exhausted = true,
        }
        self.is_exhausted |= other.is_exhausted;
        self.cost = self.cost.plus(other.cost);
        self.group_cost = Cycles::UNKNOWN;
    }

    pub fn finish(&self) -> Result<(), Exhausted> {
        if self.is_exhausted { Err(Exhausted("commands")) } else { Ok(()) }
    }

    pub fn words(&self) -> &[u64] {
        self.storage.words()
    }

    pub fn cost(&self) -> Cycles {
        self.cost
    }
}
