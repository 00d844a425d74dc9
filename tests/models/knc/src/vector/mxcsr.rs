//! The floating-point mode.

use crate::Processor;

const EXCEPTION_FLAGS: u32 = 0x3f;
const DENORMALS_ARE_ZERO: u32 = 1 << 6;
const EXCEPTION_MASKS: u32 = 0x3f << 7;
const ROUNDING_SHIFT: u32 = 13;
const FLUSH_TO_ZERO: u32 = 1 << 15;
/// Takes the place of the exception masks on the card.
const DISABLE_UNMASKED_EXCEPTIONS: u32 = 1 << 21;
const MODE: u32 = DENORMALS_ARE_ZERO | 3 << ROUNDING_SHIFT | FLUSH_TO_ZERO;

/// A value that the register can hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mxcsr(u32);

impl Mxcsr {
    /// The host's usual mode. With every flag set, no operation changes it.
    pub(super) const HOST_DEFAULT: u32 = EXCEPTION_MASKS | EXCEPTION_FLAGS;

    pub fn initial(processor: Processor) -> Self {
        Self(match processor {
            Processor::KnightsCorner => DISABLE_UNMASKED_EXCEPTIONS,
            Processor::Avx512 => EXCEPTION_MASKS,
        })
    }

    pub fn new(processor: Processor, bits: u32) -> Result<Self, String> {
        let (fixed, free) = (Self::initial(processor).0, MODE | EXCEPTION_FLAGS);
        match bits & !free == fixed {
            true => Ok(Self(bits)),
            false => Err(format!("MXCSR cannot be {bits:#x}: outside the bits {free:#x} it must stay {fixed:#x}")),
        }
    }

    pub fn bits(self) -> u32 {
        self.0
    }

    /// All but the exception flags.
    pub(crate) fn control(self) -> u32 {
        self.0 & !EXCEPTION_FLAGS
    }

    pub(super) fn denormals_are_zero(self) -> bool {
        self.0 & DENORMALS_ARE_ZERO != 0
    }

    /// Nearest, down, up or towards zero, as 0 to 3.
    pub(super) fn rounding(self) -> u8 {
        (self.0 >> ROUNDING_SHIFT) as u8 & 3
    }

    pub(super) fn with_rounding(self, rounding: u8) -> Self {
        Self(self.0 & !(3 << ROUNDING_SHIFT) | u32::from(rounding & 3) << ROUNDING_SHIFT)
    }

    /// What makes the host compute alike.
    pub(super) fn for_host(self) -> u32 {
        self.0 & MODE | Self::HOST_DEFAULT
    }
}
