//! Common instructions on types of up to 32 bits, a whole vector at a time.

use std::array::from_fn;

use super::float::{Mode, Rounding, selects_first};
use super::math;
use crate::isa::{Condition, Function, Instruction, Lanes, Opcode, Operand, Place, Type, lanes_of, low_lanes};
use crate::thread::{FILE_BYTES, Thread};

const SIGN: u32 = 1 << 31;
const EXPONENT: u32 = 0x7f80_0000;

#[derive(Clone, Copy, PartialEq)]
enum Fetch {
    Constant,
    Scalar,
    Packed,
    Gathered,
}

#[derive(Clone, Copy)]
struct Source {
    fetch: Fetch,
    /// Each lane's value if constant, and otherwise its offset.
    table: [u32; 16],
    /// The bits of a dword that the type does not have.
    spare: u32,
    signed: bool,
    /// Modifiers, as `(value & keep ^ flip) + carry`.
    keep: u32,
    flip: u32,
    carry: u32,
}

/// How 32 bits are read as a number.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Signed,
    Unsigned,
    Float,
}

impl Class {
    fn of(ty: Type) -> Class {
        match ty {
            Type::F => Class::Float,
            Type::Ud => Class::Unsigned,
            _ => Class::Signed,
        }
    }
}

/// An instruction prepared for the short cut.
pub(crate) struct Quick {
    opcode: Opcode,
    lanes: Lanes,
    condition: Option<Condition>,
    function: Option<Function>,
    saturate: bool,
    /// A raw copy counts as one of integers.
    class: Class,
    result: Class,
    sources: [Source; 3],
    source_count: usize,
    /// Nothing is written if this is 0.
    element_bytes: usize,
    start: usize,
    stride_bytes: usize,
}

impl Source {
    fn new(operand: &Operand, instruction: &Instruction) -> Option<Source> {
        let size = instruction.size();
        let (fetch, table) = match operand.place {
            _ if operand.is_constant() => {
                (Fetch::Constant, from_fn(|lane| operand.ty.widen(operand.constant(lane).unwrap_or(0)) as u32))
            }
            Place::General => {
                let table: [u32; 16] = from_fn(|lane| operand.offset(lane % size) as u32);
                let steps_by = |step| (0..size).all(|lane| table[lane] == table[0] + step * lane as u32);
                (
                    if steps_by(0) {
                        Fetch::Scalar
                    } else if steps_by(4) {
                        Fetch::Packed
                    } else {
                        Fetch::Gathered
                    },
                    table,
                )
            }
            _ => return None,
        };
        let (keep, flip, carry) = match (operand.ty.is_float(), operand.absolute, operand.negate) {
            (true, absolute, negate) => (if absolute { !SIGN } else { u32::MAX }, if negate { SIGN } else { 0 }, 0),
            (false, true, _) => return None,
            (false, false, true) => (u32::MAX, u32::MAX, u32::from(!instruction.opcode.is_logic())),
            (false, false, false) => (u32::MAX, 0, 0),
        };
        let spare = 32 - 8 * operand.ty.bytes() as u32;
        Some(Source { fetch, table, spare, signed: operand.ty.is_signed(), keep, flip, carry })
    }

    #[inline(always)]
    fn load<const N: usize>(&self, thread: &Thread) -> [u32; N] {
        let dword = |lane: usize| thread.dword(self.table[lane] as usize % FILE_BYTES);
        let mut values: [u32; N] = match self.fetch {
            Fetch::Constant => from_fn(|lane| self.table[lane]),
            Fetch::Scalar => [dword(0); N],
            Fetch::Packed => packed(thread, self.table[0] as usize),
            Fetch::Gathered => from_fn(dword),
        };
        if self.spare != 0 {
            values = match self.signed {
                true => each(values, |value| ((value << self.spare) as i32 >> self.spare) as u32),
                false => each(values, |value| value << self.spare >> self.spare),
            };
        }
        each(values, |value| (value & self.keep ^ self.flip).wrapping_add(self.carry))
    }
}

#[inline(always)]
fn each<const N: usize, T: Copy, U: Copy + Default>(values: [T; N], function: impl Fn(T) -> U) -> [U; N] {
    pairs(values, values, |value, _| function(value))
}

#[inline(always)]
fn pairs<const N: usize, T: Copy, U: Copy + Default>(a: [T; N], b: [T; N], function: impl Fn(T, T) -> U) -> [U; N] {
    let mut results = [U::default(); N];
    for lane in 0..N {
        results[lane] = function(a[lane], b[lane]);
    }
    results
}

#[inline(always)]
fn packed<const N: usize>(thread: &Thread, start: usize) -> [u32; N] {
    let dwords = thread.general[start % FILE_BYTES..].as_chunks::<4>().0;
    each(*dwords.first_chunk::<N>().expect("there is slack"), u32::from_le_bytes)
}

#[inline(always)]
fn blend<const N: usize>(mask: u32, set: [u32; N], clear: [u32; N]) -> [u32; N] {
    let mut results = clear;
    for lane in 0..N {
        results[lane] ^= (set[lane] ^ clear[lane]) & u32::from(mask & 1 << lane != 0).wrapping_neg();
    }
    results
}

#[inline(always)]
fn mask_of<const N: usize>(truths: [bool; N]) -> u32 {
    let mut mask = 0;
    for (lane, truth) in truths.into_iter().enumerate() {
        mask |= u32::from(truth) << lane;
    }
    mask
}

#[inline(always)]
fn compare_as<const N: usize, T: PartialOrd + Copy>(condition: Condition, a: [T; N], b: [T; N]) -> u32 {
    // An arm each, so that the choice is made outside the loop.
    mask_of(match condition {
        Condition::Equal => pairs(a, b, |a, b| a == b),
        Condition::NotEqual => pairs(a, b, |a, b| a != b),
        Condition::Greater => pairs(a, b, |a, b| a > b),
        Condition::GreaterOrEqual => pairs(a, b, |a, b| a >= b),
        Condition::Less => pairs(a, b, |a, b| a < b),
        _ => pairs(a, b, |a, b| a <= b),
    })
}

#[inline(always)]
fn compare<const N: usize>(class: Class, condition: Condition, a: [u32; N], b: [u32; N]) -> u32 {
    match class {
        Class::Unsigned => compare_as(condition, a, b),
        Class::Signed => compare_as(condition, each(a, u32::cast_signed), each(b, u32::cast_signed)),
        Class::Float => compare_as(condition, each(a, f32::from_bits), each(b, f32::from_bits)),
    }
}

/// `kept` is the bits that a denormal keeps.
#[inline(always)]
fn flush<const N: usize>(values: [u32; N], kept: u32) -> [u32; N] {
    each(values, |bits| if bits & EXPONENT == 0 { bits & kept } else { bits })
}

/// The class in which 32 bits hold every source exactly, if there is one.
fn exact_class(sources: &[Operand]) -> Option<Class> {
    let within = |range: std::ops::RangeInclusive<i128>| {
        sources.iter().all(|source| {
            let extremes = match source.place {
                Place::Immediate(bits) => [source.ty.widen(bits); 2],
                _ => [i128::MIN, i128::MAX].map(|extreme| source.ty.clamp(extreme)),
            };
            !source.is_modified() && extremes.iter().all(|extreme| range.contains(extreme))
        })
    };
    let signed = within(i32::MIN.into()..=i32::MAX.into()).then_some(Class::Signed);
    signed.or(within(0..=u32::MAX.into()).then_some(Class::Unsigned))
}

impl Quick {
    /// Prepares a legal instruction, if the short cut gives exactly its result.
    pub(crate) fn new(instruction: &Instruction) -> Option<Quick> {
        use Opcode::*;
        let (opcode, sources, destination) = (instruction.opcode, instruction.sources(), &instruction.destination);
        let condition = instruction.condition;
        let suitable = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && instruction.size() <= 16
            && !instruction.writes_accumulator
            && matches!(destination.place, Place::General | Place::Null)
            && instruction.all_operands().all(|operand| operand.ty.bytes() <= 4 && operand.ty != Type::Hf)
            && !matches!(condition, Some(Condition::Overflow | Condition::Unordered))
            && (condition.is_none() || matches!(opcode, Cmp | Sel) || destination.ty.bytes() == 4)
            && (!instruction.saturate || destination.ty == Type::F);
        if !suitable {
            return None;
        }
        let mut result = Class::of(destination.ty);
        let class = match (opcode, sources[0].ty == Type::F, destination.ty == Type::F) {
            (Mov | Sel, ..) if instruction.is_raw() && condition.is_none() => {
                result = Class::Unsigned;
                Class::Unsigned
            }
            (Mov, true, true) if instruction.is_raw() => return None,
            (Cmp, true, _) | (Mov | Sel | Add | Mul | Mad | Rndu | Rndd | Rnde | Rndz, true, true) => Class::Float,
            (Math, true, true) if !instruction.function.is_some_and(Function::is_macro) => Class::Float,
            (Mov, true, false) if destination.ty.is_dword() => Class::Float,
            (Cmp, false, _) | (Mov, false, true) => exact_class(sources)?,
            (Sel, false, false) if condition.is_some() => exact_class(sources)?,
            (Asr, false, false) => exact_class(&sources[..1])?,
            (Shr, false, false) if instruction.execution_bytes() == 4 => Class::Unsigned,
            (Shr, false, false) if !sources[0].ty.is_signed() && !sources[0].negate => Class::Unsigned,
            (Mov | Sel | Not | And | Or | Xor | Shl | Add | Mul | Mad, false, false) => Class::Unsigned,
            _ => return None,
        };
        let mut prepared = [Source::new(&sources[0], instruction)?; 3];
        for (prepared, source) in prepared.iter_mut().zip(sources).skip(1) {
            *prepared = Source::new(source, instruction)?;
        }
        Some(Quick {
            opcode,
            lanes: instruction.lanes,
            condition,
            function: instruction.function,
            saturate: instruction.saturate,
            class,
            result,
            sources: prepared,
            source_count: sources.len(),
            element_bytes: if destination.place == Place::Null { 0 } else { destination.ty.bytes() },
            start: destination.start,
            stride_bytes: destination.horizontal * destination.ty.bytes(),
        })
    }

    /// Executes the instruction, unless cr0 asks for a rounding that only the general path has.
    #[inline(always)]
    pub(crate) fn execute(&self, thread: &mut Thread) -> bool {
        if self.result == Class::Float && Mode(thread.control).rounding() != Rounding::NearestEven {
            return false;
        }
        // SAFETY: `new` makes nothing on a host that lacks AVX2 or FMA.
        unsafe {
            match self.lanes.count {
                1 => self.run::<1>(thread),
                16 => self.run::<16>(thread),
                _ => self.run::<8>(thread),
            }
        }
        true
    }

    #[target_feature(enable = "avx2,fma")]
    fn run<const N: usize>(&self, thread: &mut Thread) {
        let predicate = thread.predicate(&self.lanes);
        let enabled = thread.enabled(&self.lanes) & if self.opcode == Opcode::Sel { u32::MAX } else { predicate };
        let kept = if Mode(thread.control).keeps_denormals(Type::F) { u32::MAX } else { SIGN };
        let mut a = self.sources[0].load::<N>(thread);
        let mut b = if self.source_count > 1 { self.sources[1].load::<N>(thread) } else { a };
        let mut c = if self.source_count > 2 { self.sources[2].load::<N>(thread) } else { a };
        if self.class == Class::Float {
            (a, b, c) = (flush(a, kept), flush(b, kept), flush(c, kept));
        }
        if let (Opcode::Cmp, Some(condition)) = (self.opcode, self.condition) {
            let flags = compare(self.class, condition, a, b);
            thread.set_flags(&self.lanes, enabled, flags);
            return self.store(thread, enabled, blend(flags, [u32::MAX; N], [0; N]));
        }
        let results = if self.class == Class::Float {
            let floats = self.floats(predicate, a, b, c);
            match self.result {
                Class::Float => self.finish_floats(floats, kept),
                Class::Signed => each(floats, |value| (value as i32).cast_unsigned()),
                Class::Unsigned => each(floats, |value| value as u32),
            }
        } else {
            let integers = self.integers(predicate, a, b, c);
            match (self.result, self.class) {
                (Class::Float, Class::Signed) => self.finish_floats(each(integers, |value| value as i32 as f32), kept),
                (Class::Float, _) => self.finish_floats(each(integers, |value| value as f32), kept),
                _ => integers,
            }
        };
        if let Some(condition) = self.condition
            && self.opcode != Opcode::Sel
        {
            thread.set_flags(&self.lanes, enabled, compare(self.result, condition, results, [0; N]));
        }
        self.store(thread, enabled, results);
    }

    #[inline(always)]
    fn integers<const N: usize>(&self, predicate: u32, a: [u32; N], b: [u32; N], c: [u32; N]) -> [u32; N] {
        match (self.opcode, self.condition) {
            (Opcode::Sel, Some(condition)) => blend(compare(self.class, condition, a, b), a, b),
            (Opcode::Sel, None) => blend(predicate, a, b),
            (Opcode::Not, _) => each(a, |a| !a),
            (Opcode::And, _) => pairs(a, b, |a, b| a & b),
            (Opcode::Or, _) => pairs(a, b, |a, b| a | b),
            (Opcode::Xor, _) => pairs(a, b, |a, b| a ^ b),
            (Opcode::Shl, _) => pairs(a, b, u32::wrapping_shl),
            (Opcode::Asr, _) if self.class == Class::Signed => pairs(a, b, |a, b| (a as i32).wrapping_shr(b) as u32),
            (Opcode::Shr | Opcode::Asr, _) => pairs(a, b, u32::wrapping_shr),
            (Opcode::Add, _) => pairs(a, b, u32::wrapping_add),
            (Opcode::Mul, _) => pairs(a, b, u32::wrapping_mul),
            (Opcode::Mad, _) => pairs(a, pairs(b, c, u32::wrapping_mul), u32::wrapping_add),
            _ => a,
        }
    }

    #[inline(always)]
    fn floats<const N: usize>(&self, predicate: u32, first: [u32; N], second: [u32; N], third: [u32; N]) -> [f32; N] {
        let (mut a, b, c) = (each(first, f32::from_bits), each(second, f32::from_bits), each(third, f32::from_bits));
        if let Some(function) = self.function {
            return pairs(a, b, |a, b| math::evaluate(function, a.into(), b.into()) as f32);
        }
        match (self.opcode, self.condition) {
            (Opcode::Sel, Some(condition)) => pairs(a, b, |a, b| if selects_first(condition, a, b) { a } else { b }),
            (Opcode::Sel, None) => each(blend(predicate, first, second), f32::from_bits),
            (Opcode::Add, _) => pairs(a, b, |a, b| a + b),
            (Opcode::Mul, _) => pairs(a, b, |a, b| a * b),
            (Opcode::Mad, _) => {
                for lane in 0..N {
                    a[lane] = b[lane].mul_add(c[lane], a[lane]);
                }
                a
            }
            (Opcode::Rndu, _) => each(a, f32::ceil),
            (Opcode::Rndd, _) => each(a, f32::floor),
            (Opcode::Rnde, _) => each(a, f32::round_ties_even),
            (Opcode::Rndz, _) => each(a, f32::trunc),
            _ => a,
        }
    }

    #[inline(always)]
    fn finish_floats<const N: usize>(&self, mut values: [f32; N], kept: u32) -> [u32; N] {
        if self.saturate {
            values = each(values, |value| if value > 0.0 { value.min(1.0) } else { 0.0 });
        }
        flush(each(values, |value| if value.is_nan() { 0x7fc0_0000 } else { value.to_bits() }), kept)
    }

    #[inline(always)]
    fn store<const N: usize>(&self, thread: &mut Thread, enabled: u32, values: [u32; N]) {
        if self.element_bytes == 4 && self.stride_bytes == 4 {
            let values =
                if enabled == low_lanes(N) { values } else { blend(enabled, values, packed(thread, self.start)) };
            let bytes = each(values, u32::to_le_bytes);
            thread.general[self.start % FILE_BYTES..][..4 * N].copy_from_slice(bytes.as_flattened());
        } else if self.element_bytes != 0 {
            for lane in lanes_of(enabled) {
                thread.write(self.start + lane * self.stride_bytes, self.element_bytes, values[lane].into());
            }
        }
    }
}
