//! Checks that take any bytes, and panic if the driver does wrong with what those describe. `fuzz` has a target for
//! each, and `tests/seeded.rs` runs each briefly. The tests of the engine and the link share the rigs.

pub mod batches;
pub mod cache;
pub mod commands;
pub mod link;
pub mod messages;
pub mod rig;
pub mod stream;

use arbitrary::Unstructured;

/// Numbers drawn from bytes. When those run out, each is the least that it can be.
struct Choices<'b>(Unstructured<'b>);

impl<'b> Choices<'b> {
    fn new(bytes: &'b [u8]) -> Self {
        Self(Unstructured::new(bytes))
    }

    fn are_left(&self) -> bool {
        !self.0.is_empty()
    }

    fn up_to(&mut self, most: u64) -> u64 {
        self.0.int_in_range(0..=most).unwrap_or(0)
    }

    fn one_of<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.up_to(items.len() as u64 - 1) as usize]
    }

    /// Below `1 << bits`, and as likely to have few digits as many.
    fn size(&mut self, bits: u64) -> u64 {
        let digits = self.up_to(bits);
        self.up_to(((1u128 << digits) - 1) as u64)
    }

    /// Often at or beside a power of two.
    fn awkward(&mut self) -> u64 {
        match self.up_to(3) {
            0 => self.size(64),
            1 => self.up_to(40),
            _ => ((1u128 << self.up_to(64)) as u64).wrapping_add(self.one_of(&[0, 1, 4, u64::MAX, u64::MAX - 3])),
        }
    }
}
