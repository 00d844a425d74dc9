//! Cuts a dispatch into pieces that the kernel's watchdog lets finish.
//!
//! The hardware can switch to another program's work only between walkers, and Linux resets it if that takes 640 ms.
//! Linux also cancels a request that is not over 20 s after it was submitted, the wait for earlier ones included.

use super::Hardware;
use crate::abi::gen9::Header;
use crate::command::{Cycles, Dispatch};

/// The most that one walker is to cost: 56 ms at the slowest clock, which leaves the estimate room to be wrong.
const PIECE: Cycles = Cycles(1 << 24);
/// The most that may be submitted and not over. It meets the limit even if every piece takes all that it may.
pub const IN_FLIGHT: Cycles = PIECE.times(30);
/// Half of that, so that the device has the next batch before it ends one.
pub const BATCH: Cycles = PIECE.times(15);

/// How a kernel's groups add up.
#[derive(Clone, Copy)]
pub struct Pace {
    /// The most in one piece.
    pub groups: u64,
    group_cost: Cycles,
    subslices: u64,
}

impl Pace {
    /// Groups that run at once take no longer than one, so a piece never has fewer, whatever they cost.
    pub fn new(hardware: &Hardware, kernel: &Header, group_cost: Cycles) -> Self {
        let subslices = u64::from(hardware.subslices);
        let affordable = PIECE.0 * subslices / group_cost.0.max(1);
        Self { groups: affordable.max(hardware.resident_groups(kernel).into()), group_cost, subslices }
    }

    pub fn cost(&self, piece: &Dispatch) -> Cycles {
        let groups: u64 = piece.count.map(u64::from).iter().product();
        self.group_cost.times(groups.div_ceil(self.subslices)).min(PIECE)
    }

    /// The piece with this number, if there are so many: whole planes if one fits, or else rows, or parts of a row.
    pub fn piece(&self, whole: &Dispatch, mut number: u64) -> Option<Dispatch> {
        let (mut piece, mut room) = (*whole, self.groups);
        for (base, count) in piece.base.iter_mut().zip(&mut piece.count) {
            let length = u64::from(*count);
            let step = room.min(length).max(1);
            let steps = length.div_ceil(step);
            let skipped = number.checked_rem(steps)? * step;
            (*base, *count) = (*base + skipped as u32, step.min(length - skipped) as u32);
            (number, room) = (number / steps, room / length);
        }
        (number == 0).then_some(piece)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_cover_each_group_once_and_keep_to_their_size() {
        let mut random = fastrand::Rng::with_seed(9);
        for _ in 0..500 {
            let whole = Dispatch { base: [0; 3].map(|_| random.u32(..99)), count: [0; 3].map(|_| random.u32(..12)) };
            let pace = Pace { groups: random.u64(1..400), group_cost: Cycles::UNKNOWN, subslices: 3 };
            let groups = |Dispatch { base, count }| {
                let along = move |axis: usize| base[axis]..base[axis] + count[axis];
                along(2).flat_map(move |z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])))
            };
            let pieces = (0..).map_while(|number| pace.piece(&whole, number));
            assert!(pieces.clone().all(|piece| (1..=pace.groups).contains(&(groups(piece).count() as u64))));
            assert!(pieces.flat_map(groups).eq(groups(whole)), "{whole:?} by {}", pace.groups);
        }
    }
}
