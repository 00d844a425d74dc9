//! Chooses the function for each instruction that is not a vector instruction.

mod arithmetic;
mod control;
mod integer;
mod mask;
mod operand;

use iced_x86::{Code, Instruction, Mnemonic, OpKind};

pub(crate) use arithmetic::Flags;
use arithmetic::{Operation, Sar as ShiftSigned, Shl as ShiftLeft, Shr as ShiftRight};
use control::*;
use integer::*;
use operand::{Immediate, InMemory, InRegister, Locked};

use crate::op::{Handler, operand_bytes};

/// `handler::<BYTES, ...>`
macro_rules! sized {
    ($bytes:expr, $handler:ident $(, $parameter:tt)*) => {
        match $bytes {
            1 => $handler::<1, $($parameter),*> as Handler,
            2 => $handler::<2, $($parameter),*>,
            4 => $handler::<4, $($parameter),*>,
            8 => $handler::<8, $($parameter),*>,
            _ => return None,
        }
    };
}

/// `handler::<BYTES, ..., PLACE>`, for the size and the place of one operand.
macro_rules! placed {
    ($instruction:expr, $operand:expr, $handler:ident $(, $parameter:tt)*) => {
        match (place($instruction, $operand), operand_bytes($instruction, $operand)) {
            (Place::Register, bytes) => sized!(bytes, $handler $(, $parameter)*, InRegister),
            (_, bytes) => sized!(bytes, $handler $(, $parameter)*, InMemory),
        }
    };
}

/// `handler::<CONDITION, ...>`
macro_rules! conditional {
    ($instruction:expr, $handler:ident $(, $parameter:tt)?) => {{
        let condition = CONDITIONS.iter().position(|&condition| condition == $instruction.condition_code())?;
        macro_rules! one {
            ($number:literal) => { $handler::<$number, $($parameter)?> as Handler };
        }
        [
            one!(0), one!(1), one!(2), one!(3), one!(4), one!(5), one!(6), one!(7),
            one!(8), one!(9), one!(10), one!(11), one!(12), one!(13), one!(14), one!(15),
        ][condition]
    }};
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Register,
    Memory,
    Locked,
    /// Or absent.
    Immediate,
}

fn place(instruction: &Instruction, operand: u32) -> Place {
    match instruction.op_kind(operand) {
        _ if operand >= instruction.op_count() => Place::Immediate,
        OpKind::Register => Place::Register,
        OpKind::Memory if instruction.has_lock_prefix() => Place::Locked,
        OpKind::Memory => Place::Memory,
        _ => Place::Immediate,
    }
}

pub(crate) fn handler(instruction: &Instruction) -> Option<Handler> {
    let is_general =
        |operand| place(instruction, operand) != Place::Register || instruction.op_register(operand).is_gpr();
    if !(0..instruction.op_count()).all(is_general) {
        return mask::handler(instruction);
    }
    operation(instruction)
        .or_else(|| data(instruction))
        .or_else(|| conditional(instruction))
        .or_else(|| flow(instruction))
}

fn operation(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    let choose = match instruction.mnemonic() {
        Add => operating::<arithmetic::Add>,
        Adc => operating::<arithmetic::Adc>,
        Sub => operating::<arithmetic::Sub>,
        Sbb => operating::<arithmetic::Sbb>,
        Cmp => operating::<arithmetic::Cmp>,
        And => operating::<arithmetic::And>,
        Or => operating::<arithmetic::Or>,
        Xor => operating::<arithmetic::Xor>,
        Test => operating::<arithmetic::Test>,
        Inc => operating::<arithmetic::Inc>,
        Dec => operating::<arithmetic::Dec>,
        Neg => operating::<arithmetic::Neg>,
        Not => operating::<arithmetic::Not>,
        Shl | Sal => operating::<arithmetic::Shl>,
        Shr => operating::<arithmetic::Shr>,
        Sar => operating::<arithmetic::Sar>,
        Rol => operating::<arithmetic::Rol>,
        Ror => operating::<arithmetic::Ror>,
        Bt => operating::<arithmetic::Bt>,
        Bts => operating::<arithmetic::Bts>,
        Btr => operating::<arithmetic::Btr>,
        Btc => operating::<arithmetic::Btc>,
        Imul if instruction.op_count() == 2 => into_register::<arithmetic::Imul>,
        Bswap => into_register::<arithmetic::Bswap>,
        Bsf => into_register::<arithmetic::Bsf>,
        Bsr => into_register::<arithmetic::Bsr>,
        Blsr => into_register::<arithmetic::Blsr>,
        Popcnt => into_register::<arithmetic::Popcnt>,
        Lzcnt => into_register::<arithmetic::Lzcnt>,
        Tzcnt => into_register::<arithmetic::Tzcnt>,
        _ => return None,
    };
    choose(instruction)
}

fn operating<O: Operation>(instruction: &Instruction) -> Option<Handler> {
    let bytes = operand_bytes(instruction, 0);
    Some(match (place(instruction, 0), place(instruction, 1)) {
        (Place::Memory, Place::Register) => sized!(bytes, operate, O, InMemory, InRegister),
        (Place::Memory, _) => sized!(bytes, operate, O, InMemory, Immediate),
        (Place::Locked, Place::Register) => sized!(bytes, operate, O, Locked, InRegister),
        (Place::Locked, _) => sized!(bytes, operate, O, Locked, Immediate),
        _ => return into_register::<O>(instruction),
    })
}

fn into_register<O: Operation>(instruction: &Instruction) -> Option<Handler> {
    let bytes = operand_bytes(instruction, 0);
    Some(match place(instruction, 1) {
        Place::Register => sized!(bytes, operate, O, InRegister, InRegister),
        Place::Immediate => sized!(bytes, operate, O, InRegister, Immediate),
        _ => sized!(bytes, operate, O, InRegister, InMemory),
    })
}

fn data(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    let (bytes, repeated) = (operand_bytes(instruction, 0), instruction.has_rep_prefix());
    let is_string = instruction.op0_kind() == OpKind::MemoryESRDI && !instruction.has_repne_prefix();
    let by_register = place(instruction, 2) == Place::Register;
    Some(match (instruction.mnemonic(), place(instruction, 0), place(instruction, 1)) {
        (Mov, Place::Register, Place::Register) => sized!(bytes, copy, InRegister, InRegister),
        (Mov, Place::Register, Place::Memory) => sized!(bytes, copy, InRegister, InMemory),
        (Mov, Place::Register, _) => sized!(bytes, copy, InRegister, Immediate),
        (Mov, _, Place::Register) => sized!(bytes, copy, InMemory, InRegister),
        (Mov, ..) => sized!(bytes, copy, InMemory, Immediate),
        (Movzx, ..) => placed!(instruction, 1, zero_extend),
        (Movsx | Movsxd, ..) => placed!(instruction, 1, sign_extend),
        (Lea, ..) => sized!(bytes, load_address),
        (Cbw, ..) => widen_accumulator::<1, 2>,
        (Cwde, ..) => widen_accumulator::<2, 4>,
        (Cdqe, ..) => widen_accumulator::<4, 8>,
        (Cwd, ..) => spread_sign::<2>,
        (Cdq, ..) => spread_sign::<4>,
        (Cqo, ..) => spread_sign::<8>,
        (Xchg, Place::Register, _) => sized!(bytes, exchange, InRegister),
        (Xchg, ..) => sized!(bytes, exchange, Locked),
        (Xadd, Place::Memory, _) => sized!(bytes, exchange_add, InMemory),
        (Xadd, Place::Locked, _) => sized!(bytes, exchange_add, Locked),
        (Cmpxchg, Place::Memory, _) => sized!(bytes, compare_exchange, InMemory),
        (Cmpxchg, Place::Locked, _) => sized!(bytes, compare_exchange, Locked),
        (Imul, ..) if instruction.op_count() == 3 => placed!(instruction, 1, multiply_immediate),
        (Imul, ..) => placed!(instruction, 0, multiply_wide, true),
        (Mul, ..) => placed!(instruction, 0, multiply_wide, false),
        (Idiv, ..) => placed!(instruction, 0, divide, true),
        (Div, ..) => placed!(instruction, 0, divide, false),
        (Shlx, ..) => placed!(instruction, 1, shift_quietly, ShiftLeft),
        (Shrx, ..) => placed!(instruction, 1, shift_quietly, ShiftRight),
        (Sarx, ..) => placed!(instruction, 1, shift_quietly, ShiftSigned),
        (Shld, ..) if by_register => placed!(instruction, 0, shift_pair, true, InRegister),
        (Shld, ..) => placed!(instruction, 0, shift_pair, true, Immediate),
        (Shrd, ..) if by_register => placed!(instruction, 0, shift_pair, false, InRegister),
        (Shrd, ..) => placed!(instruction, 0, shift_pair, false, Immediate),
        (Movsb | Movsw | Movsd | Movsq, ..) if is_string && repeated => sized!(bytes, copy_string, true),
        (Movsb | Movsw | Movsd | Movsq, ..) if is_string => sized!(bytes, copy_string, false),
        (Stosb | Stosw | Stosd | Stosq, ..) if is_string && repeated => sized!(bytes, fill_string, true),
        (Stosb | Stosw | Stosd | Stosq, ..) if is_string => sized!(bytes, fill_string, false),
        _ => return None,
    })
}

fn conditional(instruction: &Instruction) -> Option<Handler> {
    Some(match (place(instruction, 0), place(instruction, 1)) {
        _ if instruction.is_jcc_short_or_near() => conditional!(instruction, branch),
        (Place::Immediate, _) => return None,
        (Place::Register, Place::Immediate) => conditional!(instruction, set_if, InRegister),
        (_, Place::Immediate) => conditional!(instruction, set_if, InMemory),
        _ if operand_bytes(instruction, 0) < 4 => return None,
        (_, Place::Register) => conditional!(instruction, move_if, InRegister),
        _ => conditional!(instruction, move_if, InMemory),
    })
}

fn flow(instruction: &Instruction) -> Option<Handler> {
    use Mnemonic::*;
    // Near forms move the stack by eight bytes or not at all.
    if !instruction.stack_pointer_increment().unsigned_abs().is_multiple_of(8)
        || instruction.is_jmp_far_indirect()
        || instruction.is_call_far_indirect()
    {
        return None;
    }
    Some(match (instruction.mnemonic(), place(instruction, 0)) {
        (Jmp, Place::Immediate) => jump::<Immediate>,
        (Jmp, Place::Register) => jump::<InRegister>,
        (Jmp, _) => jump::<InMemory>,
        (Call, Place::Immediate) => call::<Immediate>,
        (Call, Place::Register) => call::<InRegister>,
        (Call, _) => call::<InMemory>,
        (Ret, _) if instruction.code() == Code::Retnq || instruction.code() == Code::Retnq_imm16 => ret,
        (Push, Place::Immediate) => push::<Immediate>,
        (Push, Place::Register) => push::<InRegister>,
        (Push, _) => push::<InMemory>,
        (Pop, Place::Register) => pop::<InRegister>,
        (Pop, _) => pop::<InMemory>,
        (Leave, _) => leave,
        (Syscall, _) => system_call,
        (Ud2 | Int3 | Hlt, _) => trap,
        (Stc, _) => set_carry::<true>,
        (Clc, _) => set_carry::<false>,
        (Std, _) => set_direction::<true>,
        (Cld, _) => set_direction::<false>,
        (Rdtsc, _) => read_time_stamp,
        (Delay, _) => delay,
        (Ldmxcsr, _) => load_mxcsr,
        (Stmxcsr, _) => store_mxcsr,
        (mnemonic, _) => return hint(mnemonic),
    })
}

/// Hints never fault.
pub(crate) fn hint(mnemonic: Mnemonic) -> Option<Handler> {
    use Mnemonic::*;
    match mnemonic {
        Nop | Prefetcht0 | Spflt | Clevict0 | Clevict1 => Some(nothing),
        Vprefetch0 | Vprefetch1 | Vprefetch2 | Vprefetchnta => Some(nothing),
        Vprefetche0 | Vprefetche1 | Vprefetche2 | Vprefetchenta => Some(nothing),
        Vgatherpf0hintdps | Vgatherpf0hintdpd | Vscatterpf0hintdps | Vscatterpf0hintdpd => Some(nothing),
        _ => None,
    }
}
