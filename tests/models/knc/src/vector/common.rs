//! The instructions that IMCI and AVX-512 share, by name and by meaning.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::Vector;
use super::float::{Float, host, power_of_two, to_singles, widen_singles};
use super::lanes::Lane;
use crate::cpu::Cpu;
use crate::op::{Handler, Op, Step};

#[target_feature(enable = "avx2,fma,f16c")]
pub(super) fn handler(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    let by_immediate = instruction.op2_kind() == OpKind::Immediate8;
    let from_memory = instruction.op1_kind() == OpKind::Memory;
    Some(match instruction.mnemonic() {
        Vpbroadcastd | Vbroadcastss | Vbroadcasti32x4 | Vbroadcastf32x4 if from_memory => {
            |cpu, op| copy::<u32>(cpu, op)
        }
        Vpbroadcastq | Vbroadcastsd | Vbroadcasti64x4 | Vbroadcastf64x4 if from_memory => {
            |cpu, op| copy::<u64>(cpu, op)
        }
        Vpblendmd | Vblendmps => |cpu, op| cpu.choose::<u32>(op),
        Vpblendmq | Vblendmpd => |cpu, op| cpu.choose::<u64>(op),
        Vpermd => {
            |cpu, op| cpu.whole::<u32>(op, |_, _, indices, table| indices.map(|at: u32| table.0[at as usize % 16]))
        }
        Vpshufd => |cpu, op| cpu.whole::<u32>(op, |_, _, _, b| b.shuffle::<u32>(op.immediate)),
        Valignd => |cpu, op| {
            let shifted = |high: &Vector, low: &Vector, lane: usize| [low, high][lane / 16].0[lane % 16];
            cpu.whole::<u32>(op, |_, _, a, b| Vector::from_fn(|lane| shifted(a, b, lane + op.immediate as usize % 16)))
        },

        Vpaddd => |cpu, op| cpu.binary(op, u32::wrapping_add),
        Vpsubd => |cpu, op| cpu.binary(op, u32::wrapping_sub),
        Vpmulld => |cpu, op| cpu.binary(op, u32::wrapping_mul),
        Vpminsd => |cpu, op| cpu.binary(op, i32::min),
        Vpminud => |cpu, op| cpu.binary(op, u32::min),
        Vpmaxsd => |cpu, op| cpu.binary(op, i32::max),
        Vpmaxud => |cpu, op| cpu.binary(op, u32::max),
        Vpandd => |cpu, op| cpu.binary(op, |a: u32, b: u32| a & b),
        Vpandq => |cpu, op| cpu.binary(op, |a: u64, b: u64| a & b),
        Vpandnd => |cpu, op| cpu.binary(op, |a: u32, b: u32| !a & b),
        Vpandnq => |cpu, op| cpu.binary(op, |a: u64, b: u64| !a & b),
        Vpord => |cpu, op| cpu.binary(op, |a: u32, b: u32| a | b),
        Vporq => |cpu, op| cpu.binary(op, |a: u64, b: u64| a | b),
        Vpxord => |cpu, op| cpu.binary(op, |a: u32, b: u32| a ^ b),
        Vpxorq => |cpu, op| cpu.binary(op, |a: u64, b: u64| a ^ b),
        Vpsllvd => |cpu, op| cpu.binary(op, u32::unbounded_shl),
        Vpsrlvd => |cpu, op| cpu.binary(op, u32::unbounded_shr),
        Vpsravd => |cpu, op| cpu.binary(op, i32::unbounded_shr),
        Vpslld if by_immediate => |cpu, op| shift(cpu, op, u32::unbounded_shl),
        Vpsrld if by_immediate => |cpu, op| shift(cpu, op, u32::unbounded_shr),
        Vpsrad if by_immediate => |cpu, op| shift(cpu, op, i32::unbounded_shr),

        Vptestmd => |cpu, op| cpu.test::<u32>(op, |_, a, b| a.mask_where(b, |a: u32, b| a & b != 0)),
        Vpcmpeqd => |cpu, op| cpu.test::<u32>(op, |_, a, b| a.mask_where(b, |a: u32, b| a == b)),
        Vpcmpgtd => |cpu, op| cpu.test::<i32>(op, |_, a, b| a.mask_where(b, |a: i32, b| a > b)),
        Vpcmpd => |cpu, op| cpu.test::<i32>(op, |_, a, b| a.compare::<i32>(b, op.immediate & 7)),
        Vpcmpud => |cpu, op| cpu.test::<u32>(op, |_, a, b| a.compare::<u32>(b, op.immediate & 7)),
        Vcmpps => |cpu, op| {
            cpu.test::<f32>(op, |mode, a, b| mode.read::<f32>(a).compare::<f32>(&mode.read::<f32>(b), op.immediate))
        },
        Vcmppd => |cpu, op| {
            cpu.test::<f64>(op, |mode, a, b| mode.read::<f64>(a).compare::<f64>(&mode.read::<f64>(b), op.immediate))
        },

        Vcvtdq2pd => |cpu, op| cpu.unary(op, |lane: i32| f64::from(lane)),
        Vcvtudq2pd => |cpu, op| cpu.unary(op, |lane: u32| f64::from(lane)),
        Vcvtps2pd => |cpu, op| cpu.whole::<f64>(op, |mode, _, _, b| widen_singles(mode, b)),
        mnemonic => return arithmetic(mnemonic),
    })
}

#[target_feature(enable = "avx2,fma,f16c")]
fn arithmetic(mnemonic: Mnemonic) -> Option<Handler> {
    macro_rules! as_on_host {
        ($($single:ident $single_name:literal, $double:ident $double_name:literal;)*) => {
            Some(match mnemonic {
                $(Mnemonic::$single => |cpu, op| cpu.whole::<f32>(op, host!($single_name)),
                Mnemonic::$double => |cpu, op| cpu.whole::<f64>(op, host!($double_name)),)*
                _ => return None,
            })
        };
    }
    as_on_host! {
        Vaddps "vaddps", Vaddpd "vaddpd";
        Vsubps "vsubps", Vsubpd "vsubpd";
        Vmulps "vmulps", Vmulpd "vmulpd";
        Vfmadd132ps "vfmadd132ps", Vfmadd132pd "vfmadd132pd";
        Vfmadd213ps "vfmadd213ps", Vfmadd213pd "vfmadd213pd";
        Vfmadd231ps "vfmadd231ps", Vfmadd231pd "vfmadd231pd";
        Vfmsub132ps "vfmsub132ps", Vfmsub132pd "vfmsub132pd";
        Vfmsub213ps "vfmsub213ps", Vfmsub213pd "vfmsub213pd";
        Vfmsub231ps "vfmsub231ps", Vfmsub231pd "vfmsub231pd";
        Vfnmadd132ps "vfnmadd132ps", Vfnmadd132pd "vfnmadd132pd";
        Vfnmadd213ps "vfnmadd213ps", Vfnmadd213pd "vfnmadd213pd";
        Vfnmadd231ps "vfnmadd231ps", Vfnmadd231pd "vfnmadd231pd";
        Vfnmsub132ps "vfnmsub132ps", Vfnmsub132pd "vfnmsub132pd";
        Vfnmsub213ps "vfnmsub213ps", Vfnmsub213pd "vfnmsub213pd";
        Vfnmsub231ps "vfnmsub231ps", Vfnmsub231pd "vfnmsub231pd";
    }
}

/// Moves, loads, stores and broadcasts differ only in their operands.
#[target_feature(enable = "avx2,fma,f16c")]
#[inline]
pub(super) fn copy<T: Lane>(cpu: &mut Cpu, op: &Op) -> Step {
    let source = cpu.source(op)?;
    cpu.put_or_store::<T>(op, source)
}

#[inline(always)]
pub(super) fn shift<T: Lane>(cpu: &mut Cpu, op: &Op, shift: impl Fn(T, u32) -> T) -> Step {
    cpu.unary(op, |lane| shift(lane, op.immediate as u32))
}

/// Lane by lane from floats, of which denormals may count as zero.
#[inline(always)]
pub(super) fn unary<F: Float, R: Lane>(cpu: &mut Cpu, op: &Op, lane: impl Fn(F) -> R) -> Step {
    cpu.whole::<R>(op, |mode, _, _, source| mode.read::<F>(source).map(lane))
}

#[target_feature(enable = "avx2,fma,f16c")]
#[inline]
pub(super) fn from_fixed<T: Lane + Into<f64>>(cpu: &mut Cpu, op: &Op, fraction_bits: i32) -> Step {
    let unit = power_of_two(-fraction_bits);
    cpu.whole::<f32>(op, |mode, _, _, source| to_singles(mode, |lane| source.lanes::<T>()[lane].into() * unit))
}
