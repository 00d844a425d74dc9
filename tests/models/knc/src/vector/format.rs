//! How a lane is held in memory.

use iced_x86::{Instruction, MvexConvFn, MvexRegMemConv};

use super::float::{from_halves, round, to_halves};
use super::{Mxcsr, Vector};
use crate::access;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Element {
    #[default]
    Word,
    DoubleWord,
    Half,
    U8,
    S8,
    U16,
    S16,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Format {
    element: Element,
    /// A narrow integer is a float in the register.
    is_float: bool,
}

impl Format {
    pub fn new(instruction: &Instruction) -> Self {
        use MvexConvFn::*;
        let function = instruction.op_code().mvex_conversion_func();
        let element = match instruction.mvex_reg_mem_conv() {
            MvexRegMemConv::MemConvFloat16 => Element::Half,
            MvexRegMemConv::MemConvUint8 => Element::U8,
            MvexRegMemConv::MemConvSint8 => Element::S8,
            MvexRegMemConv::MemConvUint16 => Element::U16,
            MvexRegMemConv::MemConvSint16 => Element::S16,
            _ if matches!(function, Sf64 | Si64 | Uf64 | Ui64 | Df64 | Di64) => Element::DoubleWord,
            _ => Element::Word,
        };
        let format = Self { element, is_float: false };
        Self {
            is_float: format.converts() && element != Element::Half && matches!(function, Sf32 | Uf32 | Df32),
            ..format
        }
    }

    /// Of one element in memory.
    pub fn bytes(self) -> usize {
        match self.element {
            Element::U8 | Element::S8 => 1,
            Element::Half | Element::U16 | Element::S16 => 2,
            Element::Word => 4,
            Element::DoubleWord => 8,
        }
    }

    pub fn is_wide(self) -> bool {
        self.element == Element::DoubleWord
    }

    pub fn converts(self) -> bool {
        self.bytes() < 4
    }

    /// From elements that follow one another, to lanes.
    #[target_feature(enable = "avx2,fma,f16c")]
    #[inline]
    pub fn widen(self, packed: &Vector) -> Vector {
        let lanes = match self.element {
            Element::Word | Element::DoubleWord => return *packed,
            Element::Half => from_halves(packed),
            Element::U8 => packed.map(|element: u8| i32::from(element)),
            Element::S8 => packed.map(|element: i8| i32::from(element)),
            Element::U16 => packed.map(|element: u16| i32::from(element)),
            Element::S16 => packed.map(|element: i16| i32::from(element)),
        };
        if self.is_float { lanes.map(|lane: i32| lane as f32) } else { lanes }
    }

    /// The reverse of `widen`. Integers saturate.
    #[target_feature(enable = "avx2,fma,f16c")]
    #[inline]
    pub fn narrow(self, lanes: &Vector, mode: Mxcsr) -> Vector {
        let mut lanes = *lanes;
        if self.is_float {
            let least = if matches!(self.element, Element::U8 | Element::U16) { 0 } else { i32::MIN };
            lanes = mode.read::<f32>(&lanes).map(|lane: f32| (round(lane.into(), mode.rounding()) as i32).max(least));
        }
        match self.element {
            Element::Word | Element::DoubleWord => lanes,
            Element::Half => to_halves(mode, &lanes),
            Element::U8 => lanes.map(|lane: u32| lane.min(0xff) as u8),
            Element::S8 => lanes.map(|lane: i32| lane.clamp(-0x80, 0x7f) as i8),
            Element::U16 => lanes.map(|lane: u32| lane.min(0xffff) as u16),
            Element::S16 => lanes.map(|lane: i32| lane.clamp(-0x8000, 0x7fff) as i16),
        }
    }

    /// Reads one of `packed`'s elements from memory.
    ///
    /// # Safety
    ///
    /// The element's bytes are readable.
    #[inline(always)]
    pub unsafe fn read(self, pointer: *const u8, packed: &mut Vector, lane: usize) {
        // SAFETY: the caller vouches for the bytes.
        unsafe {
            match self.bytes() {
                1 => packed.lanes_mut()[lane] = access::read::<1>(pointer) as u8,
                2 => packed.lanes_mut()[lane] = access::read::<2>(pointer) as u16,
                4 => packed.lanes_mut()[lane] = access::read::<4>(pointer) as u32,
                _ => packed.lanes_mut()[lane] = access::read::<8>(pointer),
            }
        }
    }

    /// # Safety
    ///
    /// The element's bytes are writable.
    #[inline(always)]
    pub unsafe fn write(self, pointer: *mut u8, packed: &Vector, lane: usize) {
        // SAFETY: the caller vouches for the bytes.
        unsafe {
            match self.bytes() {
                1 => access::write::<1>(pointer, packed.lanes::<u8>()[lane].into()),
                2 => access::write::<2>(pointer, packed.lanes::<u16>()[lane].into()),
                4 => access::write::<4>(pointer, packed.lanes::<u32>()[lane].into()),
                _ => access::write::<8>(pointer, packed.lanes()[lane]),
            }
        }
    }
}
