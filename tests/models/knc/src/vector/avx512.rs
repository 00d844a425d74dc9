//! As much more of AVX-512 as it takes to run the compiler's code on a host without it.

use iced_x86::{EncodingKind, Instruction, Mnemonic, OpKind};

use super::common::{self, copy, from_fixed, shift, unary};
use super::float::{Float, from_halves, host, narrow_doubles, on_host, round_to_fixed, to_halves};
use super::lanes::Lane;
use super::{Mxcsr, Vector, estimate};
use crate::cpu::Cpu;
use crate::op::{Handler, Op, Step, operand_bytes};

#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn handler(instruction: &Instruction) -> Option<Handler> {
    if instruction.mnemonic() == Mnemonic::Vzeroupper {
        return Some(|cpu, _| {
            cpu.registers.vectors[..16].iter_mut().for_each(|vector| vector.0[4..].fill(0));
            Ok(())
        });
    }
    let is_whole = (0..instruction.op_count()).any(|operand| operand_bytes(instruction, operand) == 64);
    let is_plain_at_any_width = matches!(instruction.mnemonic(), Mnemonic::Vmovups | Mnemonic::Vpxord)
        || matches!(instruction.mnemonic(), Mnemonic::Vmovd | Mnemonic::Vmovq);
    if instruction.encoding() != EncodingKind::EVEX
        || instruction.zeroing_masking()
        || !(is_whole || is_plain_at_any_width)
    {
        return None;
    }
    moves(instruction)
        .or_else(|| integer(instruction))
        .or_else(|| float(instruction.mnemonic()))
        .or_else(|| common::handler(instruction))
}

#[target_feature(enable = "avx2,fma,f16c")]
fn moves(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    let (to_general, from_general) = (instruction.op0_register().is_gpr(), instruction.op1_register().is_gpr());
    Some(match instruction.mnemonic() {
        Vmovups => |cpu, op| copy::<u32>(cpu, op),
        Vpgatherdd => Cpu::gather_all,
        Vpscatterdd => Cpu::scatter_all,
        Vprold => |cpu, op| common::shift(cpu, op, u32::rotate_left),
        Vmovd | Vmovq if to_general => |cpu, op| cpu.source(op).map(|source| cpu.set_first(op, source.lanes()[0])),
        Vpbroadcastd if from_general => {
            |cpu, op| cpu.put::<u32>(op, Vector([cpu.get::<4>(op.registers[1]) as u32; 16]))
        }
        Vpbroadcastq if from_general => {
            |cpu, op| cpu.put::<u64>(op, Vector::from_fn(|_| cpu.get::<8>(op.registers[1])))
        }
        Vshufps => |cpu, op| {
            cpu.whole::<u32>(op, |_, _, a, b| {
                a.shuffle::<u32>(op.immediate).blend::<u32>(&b.shuffle::<u32>(op.immediate), 0xcccc)
            })
        },
        _ if instruction.has_op_mask() => return None,
        Vpbroadcastw if !from_general => {
            |cpu, op| cpu.whole::<u32>(op, |_, _, _, b| Vector::from_fn(|_| b.lanes::<u16>()[0]))
        }
        Vinsertf32x4 => |cpu, op| insert::<[u32; 4]>(cpu, op),
        Vinserti64x4 => |cpu, op| insert::<[u64; 4]>(cpu, op),
        Vextractf32x4 => |cpu, op| narrowing(cpu, op, |_, source| extract::<[u32; 4]>(op, source)),
        Vextracti64x4 => |cpu, op| narrowing(cpu, op, |_, source| extract::<[u64; 4]>(op, source)),
        Vpmovdb => |cpu, op| narrowing(cpu, op, |_, source| source.map(|lane: u32| lane as u8)),
        Vpmovdw => |cpu, op| narrowing(cpu, op, |_, source| source.map(|lane: u32| lane as u16)),
        Vcvtps2ph => {
            |cpu, op| narrowing(cpu, op, |mode, source| to_halves(mode.with_rounding(rounding(mode, op)), source))
        }
        _ => return None,
    })
}

#[target_feature(enable = "avx2,fma,f16c")]
fn integer(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    let by_immediate = instruction.op2_kind() == OpKind::Immediate8;
    let words_by_immediate = by_immediate && !instruction.has_op_mask();
    Some(match instruction.mnemonic() {
        Vpaddq => |cpu, op| cpu.binary(op, u64::wrapping_add),
        Vpsubq => |cpu, op| cpu.binary(op, u64::wrapping_sub),
        Vpmuludq => |cpu, op| cpu.binary(op, |a: [u32; 2], b: [u32; 2]| u64::from(a[0]) * u64::from(b[0])),
        Vpmuldq => |cpu, op| cpu.binary(op, |a: [i32; 2], b: [i32; 2]| i64::from(a[0]) * i64::from(b[0])),
        Vpmaddwd => |cpu, op| {
            let product = |a: i16, b: i16| i32::from(a) * i32::from(b);
            cpu.binary(op, |a: [i16; 2], b: [i16; 2]| product(a[0], b[0]).wrapping_add(product(a[1], b[1])))
        },
        Vpsllvq => |cpu, op| cpu.binary(op, |a: u64, count: u64| a.unbounded_shl(count.min(64) as u32)),
        Vpsrlvq => |cpu, op| cpu.binary(op, |a: u64, count: u64| a.unbounded_shr(count.min(64) as u32)),
        Vpsllq if by_immediate => |cpu, op| shift(cpu, op, u64::unbounded_shl),
        Vpsrlq if by_immediate => |cpu, op| shift(cpu, op, u64::unbounded_shr),
        Vpsllw if words_by_immediate => |cpu, op| shift(cpu, op, u16::unbounded_shl),
        Vpsrlw if words_by_immediate => |cpu, op| shift(cpu, op, u16::unbounded_shr),
        Vpsraw if words_by_immediate => |cpu, op| shift(cpu, op, i16::unbounded_shr),
        Vpcmpeqq => |cpu, op| cpu.test::<u64>(op, |_, a, b| a.mask_where(b, |a: u64, b| a == b)),
        Vpcmpgtq => |cpu, op| cpu.test::<i64>(op, |_, a, b| a.mask_where(b, |a: i64, b| a > b)),
        Vpcmpuq => |cpu, op| cpu.test::<u64>(op, |_, a, b| a.compare::<u64>(b, op.immediate & 7)),
        Vpmovzxbd => |cpu, op| cpu.unary(op, |lane: u8| u32::from(lane)),
        Vpmovzxwd => |cpu, op| cpu.unary(op, |lane: u16| u32::from(lane)),
        Vpmovzxdq => |cpu, op| cpu.unary(op, |lane: u32| u64::from(lane)),
        Vpmovsxwd => |cpu, op| cpu.unary(op, |lane: i16| i32::from(lane)),
        Vpmovsxdq => |cpu, op| cpu.unary(op, |lane: i32| i64::from(lane)),
        _ => return None,
    })
}

#[target_feature(enable = "avx2,fma,f16c")]
fn float(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    Some(match mnemonic {
        Vdivps => |cpu, op| cpu.whole::<f32>(op, host!("vdivps")),
        Vdivpd => |cpu, op| cpu.whole::<f64>(op, host!("vdivpd")),
        Vminps => |cpu, op| cpu.whole::<f32>(op, host!("vminps")),
        Vminpd => |cpu, op| cpu.whole::<f64>(op, host!("vminpd")),
        Vmaxps => |cpu, op| cpu.whole::<f32>(op, host!("vmaxps")),
        Vmaxpd => |cpu, op| cpu.whole::<f64>(op, host!("vmaxpd")),
        Vsqrtps => |cpu, op| {
            cpu.whole::<f32>(op, |mode, _, _, b| on_host!(mode, [b, b, b], "vsqrtps ymm0, ymm4", "vsqrtps ymm1, ymm5"))
        },
        Vsqrtpd => |cpu, op| {
            cpu.whole::<f64>(op, |mode, _, _, b| on_host!(mode, [b, b, b], "vsqrtpd ymm0, ymm4", "vsqrtpd ymm1, ymm5"))
        },
        Vrsqrt14ps => |cpu, op| unary(cpu, op, estimate::rough_inverse_root),
        Vrndscaleps => |cpu, op| round_scaled::<f32>(cpu, op),
        Vrndscalepd => |cpu, op| round_scaled::<f64>(cpu, op),
        Vcvtdq2ps => |cpu, op| from_fixed::<i32>(cpu, op, 0),
        Vcvtudq2ps => |cpu, op| from_fixed::<u32>(cpu, op, 0),
        Vcvttps2dq => |cpu, op| cpu.unary(op, to_signed::<f32>),
        Vcvttpd2dq => |cpu, op| cpu.unary(op, to_signed::<f64>),
        Vcvttps2udq => |cpu, op| cpu.unary(op, to_unsigned::<f32>),
        Vcvttpd2udq => |cpu, op| cpu.unary(op, to_unsigned::<f64>),
        Vcvtpd2ps => |cpu, op| cpu.whole::<f32>(op, |mode, _, _, b| narrow_doubles(mode, b)),
        Vcvtph2ps => |cpu, op| cpu.whole::<f32>(op, |_, _, _, b| from_halves(b)),
        _ => return None,
    })
}

/// For the instructions whose smaller result may go to memory.
#[target_feature(enable = "avx2,fma,f16c")]
#[inline]
fn narrowing(cpu: &mut Cpu, op: &Op, narrow: impl FnOnce(Mxcsr, &Vector) -> Vector) -> Step {
    let result = narrow(cpu.mode(op), &cpu.operand(op, 1));
    cpu.put_or_store::<u32>(op, result)
}

#[inline(always)]
fn insert<Part: Lane>(cpu: &mut Cpu, op: &Op) -> Step {
    let at = op.immediate as usize % Part::COUNT;
    cpu.whole::<u32>(op, |_, _, a, b| {
        Vector::from_fn(|part| if part == at { b.lanes::<Part>()[0] } else { a.lanes()[part] })
    })
}

#[inline(always)]
fn extract<Part: Lane>(op: &Op, source: &Vector) -> Vector {
    Vector::from_fn(|_| source.lanes::<Part>()[op.immediate as usize % Part::COUNT])
}

/// The immediate's, unless its bit 2 defers to the mode.
#[inline(always)]
fn rounding(mode: Mxcsr, op: &Op) -> u8 {
    if op.immediate & 4 != 0 { mode.rounding() } else { op.immediate as u8 }
}

#[inline(always)]
fn round_scaled<F: Float>(cpu: &mut Cpu, op: &Op) -> Step {
    let rounding = rounding(cpu.mode(op), op);
    unary(cpu, op, |lane: F| round_to_fixed(lane, op.immediate as i32 >> 4, rounding))
}

#[inline(always)]
fn to_signed<F: Float>(value: F) -> i32 {
    let value: f64 = value.into();
    if value < 2_147_483_648.0 { value as i32 } else { i32::MIN }
}

#[inline(always)]
fn to_unsigned<F: Float>(value: F) -> u32 {
    let value: f64 = value.into();
    if value > -1.0 { value as u32 } else { u32::MAX }
}
