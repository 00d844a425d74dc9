//! The vector instructions that are the card's own.

use iced_x86::{Instruction, Mnemonic};

use super::common::{self, copy};
use super::float::{
    Float, exponent, extreme, fix_up, host, narrow_doubles, power_of_two, round, round_to_fixed, significand,
    to_singles,
};
use super::{Mxcsr, Vector, estimate};
use crate::cpu::Cpu;
use crate::op::{Handler, Op, Step};

#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn handler(instruction: &Instruction) -> Option<Handler> {
    let mnemonic = instruction.mnemonic();
    memory(mnemonic)
        .or_else(|| integer(mnemonic))
        .or_else(|| float(mnemonic))
        .or_else(|| conversion(mnemonic))
        .or_else(|| common::handler(instruction))
}

#[target_feature(enable = "avx2,fma,f16c")]
fn memory(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Vmovaps | Vmovdqa32 | Vmovnraps => |cpu, op| copy::<u32>(cpu, op),
        Vmovapd | Vmovdqa64 | Vmovnrapd => |cpu, op| copy::<u64>(cpu, op),
        Vmovnrngoaps | Vmovnrngoapd => |cpu, op| {
            cpu.unfenced = true;
            copy::<u32>(cpu, op)
        },
        Vloadunpackld | Vloadunpacklq | Vloadunpacklps | Vloadunpacklpd => |cpu, op| cpu.unpack::<false>(op),
        Vloadunpackhd | Vloadunpackhq | Vloadunpackhps | Vloadunpackhpd => |cpu, op| cpu.unpack::<true>(op),
        Vpackstoreld | Vpackstorelq | Vpackstorelps | Vpackstorelpd => |cpu, op| cpu.pack::<false>(op),
        Vpackstorehd | Vpackstorehq | Vpackstorehps | Vpackstorehpd => |cpu, op| cpu.pack::<true>(op),
        Vpgatherdd | Vpgatherdq | Vgatherdps | Vgatherdpd => |cpu, op| cpu.gather_line(op),
        Vpscatterdd | Vpscatterdq | Vscatterdps | Vscatterdpd => |cpu, op| cpu.scatter_line(op),
        Vgatherpf0dps | Vgatherpf1dps | Vscatterpf0dps | Vscatterpf1dps => Cpu::prefetch_line,
        _ => return None,
    })
}

#[target_feature(enable = "avx2,fma,f16c")]
fn integer(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Vpermf32x4 => |cpu, op| cpu.whole::<u32>(op, |_, _, _, b| b.shuffle::<[u32; 4]>(op.immediate)),
        Vpsubrd => |cpu, op| cpu.binary(op, |a: u32, b: u32| b.wrapping_sub(a)),
        Vpmulhd => |cpu, op| cpu.binary(op, |a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        Vpmulhud => |cpu, op| cpu.binary(op, |a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        Vpmadd231d => |cpu, op| cpu.whole::<u32>(op, |_, sum, a, b| multiply_add(sum, a, b)),
        Vpmadd233d => |cpu, op| cpu.whole::<u32>(op, |_, _, a, b| multiply_add(&bias(b), a, &scale(b))),
        Vpcmpltd => |cpu, op| cpu.test::<i32>(op, |_, a, b| a.mask_where(b, |a: i32, b| a < b)),
        Vpaddsetsd => |cpu, op| cpu.binary(op, u32::wrapping_add).map(|()| mask_by_sign(cpu, op)),
        Vpaddsetcd => |cpu, op| carrying(cpu, op, |a, b, _| a + b),
        Vpadcd => |cpu, op| carrying(cpu, op, |a, b, carry| a + b + carry),
        Vpsubsetbd => |cpu, op| carrying(cpu, op, |a, b, _| a - b),
        Vpsbbd => |cpu, op| carrying(cpu, op, |a, b, borrow| a - b - borrow),
        Vpsubrsetbd => |cpu, op| carrying(cpu, op, |a, b, _| b - a),
        Vpsbbrd => |cpu, op| carrying(cpu, op, |a, b, borrow| b - a - borrow),
        _ => return None,
    })
}

#[target_feature(enable = "avx2,fma,f16c")]
fn float(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Vsubrps => |cpu, op| cpu.whole::<f32>(op, |mode, old, a, b| host!("vsubps")(mode, old, b, a)),
        Vsubrpd => |cpu, op| cpu.whole::<f64>(op, |mode, old, a, b| host!("vsubpd")(mode, old, b, a)),
        Vaddnps => |cpu, op| {
            cpu.whole::<f32>(op, |mode, old, a, b| host!("vaddps")(mode, old, &negate::<f32>(a), &negate::<f32>(b)))
        },
        Vaddnpd => |cpu, op| {
            cpu.whole::<f64>(op, |mode, old, a, b| host!("vaddpd")(mode, old, &negate::<f64>(a), &negate::<f64>(b)))
        },
        Vaddsetsps => |cpu, op| cpu.whole::<f32>(op, host!("vaddps")).map(|()| mask_by_sign(cpu, op)),
        Vfmadd233ps => {
            |cpu, op| cpu.whole::<f32>(op, |mode, _, a, b| host!("vfmadd231ps")(mode, &bias(b), a, &scale(b)))
        }
        Vgminps => |cpu, op| binary(cpu, op, extreme::<f32, false>),
        Vgminpd => |cpu, op| binary(cpu, op, extreme::<f64, false>),
        Vgmaxps => |cpu, op| binary(cpu, op, extreme::<f32, true>),
        Vgmaxpd => |cpu, op| binary(cpu, op, extreme::<f64, true>),
        Vgmaxabsps => |cpu, op| binary(cpu, op, |a: f32, b| extreme::<f32, true>(a.abs(), b.abs())),
        Vgetexpps => |cpu, op| common::unary(cpu, op, exponent::<f32>),
        Vgetexppd => |cpu, op| common::unary(cpu, op, exponent::<f64>),
        Vgetmantps => |cpu, op| common::unary(cpu, op, |lane: f32| significand(lane, op.immediate)),
        Vgetmantpd => |cpu, op| common::unary(cpu, op, |lane: f64| significand(lane, op.immediate)),
        Vfixupnanps => |cpu, op| cpu.whole::<f32>(op, fix_up_lanes::<f32>),
        Vfixupnanpd => |cpu, op| cpu.whole::<f64>(op, fix_up_lanes::<f64>),
        Vscaleps => |cpu, op| {
            cpu.whole::<f32>(op, |mode, _, a, exponents| {
                // Far enough to take any float out of range, and no double.
                let factor = |lane: usize| power_of_two(exponents.lanes::<i32>()[lane].clamp(-400, 400));
                let a = mode.read::<f32>(a);
                to_singles(mode, |lane| f64::from(a.lanes::<f32>()[lane]) * factor(lane))
            })
        },
        Vrcp23ps => |cpu, op| cpu.unary(op, estimate::reciprocal),
        Vrsqrt23ps => |cpu, op| cpu.unary(op, estimate::inverse_root),
        Vexp223ps => |cpu, op| cpu.unary(op, estimate::exp2),
        Vlog2ps => |cpu, op| cpu.unary(op, estimate::log2),
        _ => return None,
    })
}

/// Rust's casts saturate and turn NaN into zero, as the card does.
#[target_feature(enable = "avx2,fma,f16c")]
fn conversion(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Vrndfxpntps => {
            |cpu, op| common::unary(cpu, op, |lane: f32| round_to_fixed(lane, fraction_bits(op), op.immediate as u8))
        }
        Vrndfxpntpd => {
            |cpu, op| common::unary(cpu, op, |lane: f64| round_to_fixed(lane, fraction_bits(op), op.immediate as u8))
        }
        Vcvtfxpntps2dq => |cpu, op| common::unary(cpu, op, |lane: f32| to_fixed(op, lane.into()) as i32),
        Vcvtfxpntps2udq => |cpu, op| common::unary(cpu, op, |lane: f32| to_fixed(op, lane.into()) as u32),
        Vcvtfxpntpd2dq => {
            |cpu, op| common::unary(cpu, op, |lane| to_fixed(op, lane) as i32).map(|()| clear_top(cpu, op))
        }
        Vcvtfxpntpd2udq => {
            |cpu, op| common::unary(cpu, op, |lane| to_fixed(op, lane) as u32).map(|()| clear_top(cpu, op))
        }
        Vcvtpd2ps => {
            |cpu, op| cpu.whole::<f32>(op, |mode, _, _, b| narrow_doubles(mode, b)).map(|()| clear_top(cpu, op))
        }
        Vcvtfxpntdq2ps => |cpu, op| common::from_fixed::<i32>(cpu, op, fraction_bits(op)),
        Vcvtfxpntudq2ps => |cpu, op| common::from_fixed::<u32>(cpu, op, fraction_bits(op)),
        _ => return None,
    })
}

#[inline(always)]
fn binary<F: Float>(cpu: &mut Cpu, op: &Op, lane: impl Fn(F, F) -> F) -> Step {
    cpu.whole::<F>(op, |mode, _, a, b| mode.read::<F>(a).zip(&mode.read::<F>(b), lane))
}

#[inline(always)]
fn multiply_add(sum: &Vector, a: &Vector, b: &Vector) -> Vector {
    a.zip(b, u32::wrapping_mul).zip(sum, u32::wrapping_add)
}

/// The 233 multiply-adds take both of these from each four lanes of their last source.
#[inline(always)]
fn bias(source: &Vector) -> Vector {
    source.shuffle::<u32>(0b00_00_00_00)
}

#[inline(always)]
fn scale(source: &Vector) -> Vector {
    source.shuffle::<u32>(0b01_01_01_01)
}

/// Leaves NaNs alone.
#[inline(always)]
fn negate<F: Float>(lanes: &Vector) -> Vector {
    lanes.map(|lane: F| if lane.is_not_a_number() { lane } else { F::of_bits(lane.bits() ^ F::SIGN) })
}

/// Of the enabled lanes, those whose result is negative stay enabled.
#[target_feature(enable = "avx2")]
fn mask_by_sign(cpu: &mut Cpu, op: &Op) {
    *cpu.mask(op.vector.mask) &= cpu.operand(op, 0).mask_where(&Vector::default(), |lane: i32, _| lane < 0);
}

/// The second operand is a mask of carries, in and out. Disabled lanes keep theirs.
#[target_feature(enable = "avx2")]
#[inline]
fn carrying(cpu: &mut Cpu, op: &Op, exact: impl Fn(i64, i64, i64) -> i64) -> Step {
    let (a, b, carries, mask) = (cpu.operand(op, 0), cpu.source(op)?, *cpu.mask(op.registers[1]), cpu.write_mask(op));
    let carry = Vector::default().blend::<u32>(&Vector([1; 16]), carries);
    let exact = |lane: usize| exact(a.0[lane].into(), b.0[lane].into(), carry.0[lane].into());
    let tops = Vector::from_fn(|lane| (exact(lane) >> 32) as u32);
    cpu.put::<u32>(op, Vector::from_fn(|lane| exact(lane) as u32))?;
    *cpu.mask(op.registers[1]) = carries & !mask | tops.mask_where(&tops, |top: u32, _| top != 0) & mask;
    Ok(())
}

#[inline(always)]
fn fix_up_lanes<F: Float>(mode: Mxcsr, old: &Vector, values: &Vector, tables: &Vector) -> Vector {
    let values = mode.read::<F>(values);
    Vector::from_fn(|lane| fix_up::<F>(old.lanes()[lane], values.lanes()[lane], tables.lanes::<F>()[lane].bits()))
}

#[inline(always)]
fn fraction_bits(op: &Op) -> i32 {
    [0, 4, 5, 8, 16, 24, 31, 32][(op.immediate >> 4) as usize % 8]
}

#[inline(always)]
fn to_fixed(op: &Op, value: f64) -> f64 {
    round(value * power_of_two(fraction_bits(op)), op.immediate as u8)
}

/// Narrowing from doubles clears the upper lanes, whatever the mask.
#[inline(always)]
fn clear_top(cpu: &mut Cpu, op: &Op) {
    cpu.vector(op.registers[0]).0[8..].fill(0);
}
