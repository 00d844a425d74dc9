//! The state of one hardware thread.

use std::sync::Arc;

use crate::access::Windows;
use crate::op::Leave;
use crate::scalar::Flags;
use crate::{AddressSpace, FaultKind, Mxcsr, Processor, Vector};

pub(crate) const RAX: usize = 0;
pub(crate) const RCX: usize = 1;
pub(crate) const RDX: usize = 2;
pub(crate) const RBX: usize = 3;
pub(crate) const RSP: usize = 4;
pub(crate) const RBP: usize = 5;
pub(crate) const RSI: usize = 6;
pub(crate) const RDI: usize = 7;
/// Stands for the missing base or index of an address.
pub(crate) const ZERO: usize = 16;
pub(crate) const FS_BASE: usize = 17;

#[derive(Clone, Debug)]
pub struct Registers {
    pub vectors: [Vector; 32],
    pub masks: [u16; 8],
    pub mxcsr: Mxcsr,
    /// Longer than it need be, so that masking an index proves it in range.
    pub(crate) general: [u64; 32],
    pub(crate) flags: Flags,
    pub(crate) rip: u64,
}

impl Registers {
    /// With junk wherever a program may assume nothing.
    pub(crate) fn new(processor: Processor) -> Self {
        let mut registers = Self {
            vectors: [Vector::default(); 32],
            masks: [0; 8],
            mxcsr: Mxcsr::initial(processor),
            general: [0; 32],
            flags: Flags::default(),
            rip: 0,
        };
        registers.scramble(0);
        registers
    }

    /// Fills the general, vector and mask registers with junk.
    pub fn scramble(&mut self, seed: u64) {
        let mut rng = fastrand::Rng::with_seed(seed);
        self.general[..ZERO].fill_with(|| rng.u64(..));
        self.vectors.as_mut_slice().iter_mut().for_each(|vector| vector.0.fill_with(|| rng.u32(..)));
        self.masks.fill_with(|| rng.u16(..));
    }
}

/// What a thread has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub instructions: u64,
    pub remote_reads: u64,
    pub remote_read_bytes: u64,
}

pub(crate) struct Cpu {
    pub registers: Registers,
    pub space: Arc<AddressSpace>,
    pub windows: Windows,
    pub tally: Tally,
    /// The direction flag.
    pub backwards: bool,
    /// Cycles of `delay` since the host's core was last offered to others.
    pub delayed: u64,
    /// A weakly ordered store has had no barrier after it.
    pub unfenced: bool,
    /// The cause of the last [`Leave::Fault`].
    pub trouble: Option<(FaultKind, String)>,
}

impl Cpu {
    pub fn new(space: Arc<AddressSpace>, registers: Registers) -> Self {
        let (windows, tally) = (Windows::new(), Tally::default());
        Self { registers, space, windows, tally, backwards: false, delayed: 0, unfenced: false, trouble: None }
    }

    #[cold]
    pub fn fault(&mut self, kind: FaultKind, cause: impl Into<String>) -> Leave {
        self.trouble = Some((kind, cause.into()));
        Leave::Fault
    }
}
