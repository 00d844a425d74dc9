//! Small blocks, as equal slots of larger ones. Pages of their own would cost each a window and a round trip.

use super::Side;
use crate::abi::{MEMORY_PADDING, PAGE_BYTES};
use crate::platform::Platform;
use crate::wire::is_host;
use crate::wire::regions::{Region, Regions};

const LINE_BYTES: u64 = MEMORY_PADDING as u64;
const LARGEST_BLOCK_BYTES: u64 = 256 << 10;
/// A slab has no more slots than fit in about this much.
const SLAB_BYTES: u64 = 2 << 20;
/// This many empty slabs are kept, so that allocating and freeing in turn is quick.
const SPARES: usize = 8;

/// The distance between a slab's slots. A line of padding lies before each, and after the last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pitch(u64);

impl Pitch {
    /// `None` for a block that is worth pages of its own.
    pub fn of(bytes: u64) -> Option<Self> {
        let lines = (bytes <= LARGEST_BLOCK_BYTES).then(|| bytes.div_ceil(LINE_BYTES).max(2))?;
        // Four sizes to each doubling. With the padding the count is odd, so slots start at different places in a page.
        let step = 1 << lines.ilog2().saturating_sub(2).max(1);
        Some(Self((lines.next_multiple_of(step) + 1) * LINE_BYTES))
    }

    fn slots(self) -> u32 {
        (SLAB_BYTES.div_ceil(self.0) as u32).min(u128::BITS)
    }

    /// A bit for each slot.
    fn all_slots(self) -> u128 {
        u128::MAX >> (u128::BITS - self.slots())
    }

    pub fn slab_bytes(self) -> u64 {
        (LINE_BYTES + self.0 * u64::from(self.slots())).next_multiple_of(PAGE_BYTES)
    }
}

#[derive(Clone, Copy)]
pub struct Slots {
    pitch: Pitch,
    free: u128,
}

pub type Slab = Region<Slots>;

pub struct Slabs<P: Platform> {
    all: Regions<P, Slots>,
    /// The starts of those that are empty, oldest first.
    spares: heapless::Vec<u64, SPARES>,
}

impl<P: Platform> Slabs<P> {
    pub fn new() -> Option<Self> {
        Some(Self { all: Regions::new()?, spares: heapless::Vec::new() })
    }

    /// The address of a free slot, if there is one.
    pub fn take(&mut self, side: Side, pitch: Pitch) -> Option<u64> {
        let suits = |slab: &&mut Slab| {
            slab.kind.free != 0 && slab.kind.pitch == pitch && is_host(slab.start) == (side == Side::Host)
        };
        let slab = self.all.all_mut().iter_mut().find(suits)?;
        let slot = slab.kind.free.trailing_zeros();
        slab.kind.free ^= 1 << slot;
        self.spares.retain(|&start| start != slab.start);
        Some(slab.start + LINE_BYTES + u64::from(slot) * pitch.0)
    }

    /// Takes over [`Pitch::slab_bytes`] of pages if it can, and gives the address of their first slot.
    pub fn add(&mut self, start: u64, pitch: Pitch) -> Option<u64> {
        let bytes = pitch.slab_bytes();
        (!self.all.is_full() && !self.all.overlaps(start, bytes)).then(|| {
            self.all.insert(Slab { start, bytes, kind: Slots { pitch, free: pitch.all_slots() ^ 1 } });
            start + LINE_BYTES
        })
    }

    /// Takes a slot back, and gives up a slab if too many are then empty.
    pub fn put_back(&mut self, address: u64) -> Option<Slab> {
        let index = self.all.index_of(address);
        let Slab { start, kind: Slots { pitch, free }, .. } = &mut self.all.all_mut()[index];
        *free |= 1 << ((address - *start) / pitch.0);
        let start = (*free == pitch.all_slots()).then_some(*start)?;
        let surplus = if self.spares.is_full() { self.give_up_spare() } else { None };
        _ = self.spares.push(start);
        surplus
    }

    pub fn give_up_spare(&mut self) -> Option<Slab> {
        let start = (!self.spares.is_empty()).then(|| self.spares.remove(0))?;
        self.all.remove(start)
    }

    /// Gives up any slab, in use or not.
    pub fn pop(&mut self) -> Option<Slab> {
        self.all.pop()
    }
}
