//! The state of one hardware thread.

use std::sync::LazyLock;

use crate::isa::{Lanes, Predicate, REGISTER_BYTES, REGISTERS, low_lanes};

pub(crate) const FILE_BYTES: usize = REGISTERS * REGISTER_BYTES;
/// Lets whole vectors be read and blended at the end of the register file.
const SLACK_BYTES: usize = 64;
pub(crate) const MOST_SHARED_BYTES: usize = 64 << 10;

/// Bytes that stand for whatever an earlier thread left behind. Seeds give different ones.
pub(crate) fn junk(seed: usize, bytes: usize) -> &'static [u8] {
    const SEEDS: usize = 251;
    static JUNK: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut random = fastrand::Rng::with_seed(9);
        (0..MOST_SHARED_BYTES + 4 * SEEDS).map(|_| random.u8(1..)).collect()
    });
    &JUNK[seed % SEEDS * 4..][..bytes]
}

#[derive(Clone, PartialEq)]
#[repr(C, align(64))]
pub(crate) struct Thread {
    pub(crate) general: [u8; FILE_BYTES + SLACK_BYTES],
    pub(crate) address: [u8; REGISTER_BYTES],
    /// One entry per word of acc0 and acc1. An integer keeps more bits here than its type has.
    pub(crate) accumulator: [u64; 32],
    /// f0 and f1.
    pub(crate) flags: u64,
    /// cr0.0.
    pub(crate) control: u32,
    /// n0.0.
    pub(crate) notifications: u32,
    pub(crate) dispatched: u32,
    /// The lanes that are at the thread's instruction.
    pub(crate) active: u32,
    /// The lanes that wait elsewhere, each at its entry of `resume`.
    pub(crate) parked: u32,
    pub(crate) resume: [u32; 32],
    /// The lanes that have yet to return from the present call.
    pub(crate) called: u32,
    /// The index of the next step in the kernel.
    pub(crate) step: u32,
    pub(crate) slot: u32,
    pub(crate) at_barrier: bool,
    pub(crate) ended: bool,
}

impl Thread {
    pub(crate) fn new() -> Thread {
        Thread {
            general: [0; _],
            address: [0; _],
            accumulator: [0; _],
            flags: 0,
            control: 0,
            notifications: 0,
            dispatched: 0,
            active: 0,
            parked: 0,
            resume: [0; _],
            called: 0,
            step: 0,
            slot: 0,
            at_barrier: false,
            ended: true,
        }
    }

    /// Starts the thread at the kernel's first step, with junk in every register.
    pub(crate) fn start(&mut self, seed: usize, lanes: u32, control: u32) {
        self.general[..FILE_BYTES].copy_from_slice(junk(seed, FILE_BYTES));
        self.address.copy_from_slice(junk(seed + 1, REGISTER_BYTES));
        self.flags = self.read(8 * (seed % 64), 8);
        self.accumulator = [self.flags.rotate_left(17); _];
        (self.dispatched, self.active, self.called, self.parked) = (lanes, lanes, lanes, 0);
        (self.control, self.notifications, self.step) = (control, 0, 0);
        (self.at_barrier, self.ended) = (false, false);
    }

    /// An element of the general registers.
    #[inline(always)]
    pub(crate) fn read(&self, offset: usize, bytes: usize) -> u64 {
        let word = u64::from_le_bytes(*self.general[offset..].first_chunk().expect("there is slack"));
        word & u64::MAX >> (64 - 8 * bytes)
    }

    #[inline(always)]
    pub(crate) fn dword(&self, offset: usize) -> u32 {
        self.read(offset, 4) as u32
    }

    #[inline(always)]
    pub(crate) fn write(&mut self, offset: usize, bytes: usize, bits: u64) {
        let bits = bits.to_le_bytes();
        match bytes {
            1 => self.general[offset] = bits[0],
            2 => self.general[offset..offset + 2].copy_from_slice(&bits[..2]),
            4 => self.general[offset..offset + 4].copy_from_slice(&bits[..4]),
            _ => self.general[offset..offset + 8].copy_from_slice(&bits),
        }
    }

    /// The instruction's lanes that control flow leaves enabled.
    #[inline(always)]
    pub(crate) fn enabled(&self, lanes: &Lanes) -> u32 {
        if lanes.no_mask { lanes.written } else { self.active >> lanes.first & lanes.written }
    }

    /// The instruction's lanes whose predicate holds.
    #[inline(always)]
    pub(crate) fn predicate(&self, lanes: &Lanes) -> u32 {
        let bits = match lanes.predicate {
            Predicate::Always => return u32::MAX,
            Predicate::PerLane => (self.flags >> lanes.flag_bit) as u32,
            _ => self.combined_flags(lanes),
        };
        if lanes.inverted { !bits } else { bits }
    }

    fn combined_flags(&self, lanes: &Lanes) -> u32 {
        let register = (self.flags >> (lanes.flag_bit & 32)) as u32;
        let (low, high) = (self.flags as u32, (self.flags >> 32) as u32);
        let any_of = |bits: u32, run: u8| {
            let runs = (0..32).step_by(run.into()).map(|start| low_lanes(run.into()) << start);
            runs.filter(|run| bits & run != 0).sum::<u32>()
        };
        let bits = match lanes.predicate {
            Predicate::AnyRegister => low | high,
            Predicate::AllRegisters => low & high,
            Predicate::AnyOf(run) => any_of(register, run),
            Predicate::AllOf(run) => !any_of(!register, run),
            Predicate::Always | Predicate::PerLane => register,
        };
        bits >> (lanes.flag_bit % 32)
    }

    /// Sets the flag bits of the `changed` lanes.
    #[inline(always)]
    pub(crate) fn set_flags(&mut self, lanes: &Lanes, changed: u32, bits: u32) {
        self.flags ^= (self.flags ^ u64::from(bits) << lanes.flag_bit) & u64::from(changed) << lanes.flag_bit;
    }

    /// Makes active lanes wait until the thread reaches `address`.
    #[inline]
    pub(crate) fn park(&mut self, lanes: u32, address: u32) {
        crate::isa::lanes_of(lanes).for_each(|lane| self.resume[lane] = address);
        self.active &= !lanes;
        self.parked |= lanes;
    }

    /// Takes up the lanes that wait at `address`.
    #[inline]
    pub(crate) fn wake(&mut self, address: u32) {
        if self.parked != 0 {
            let here = (0..32).fold(0, |here, lane| here | u32::from(self.resume[lane] == address) << lane);
            self.active |= here & self.parked;
            self.parked &= !here;
        }
    }
}
