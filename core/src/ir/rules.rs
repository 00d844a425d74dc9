//! The rules that one instruction obeys on its own. The validator and the parser share them.

use super::{Class, Inst, Op, Space, Type};
use crate::abi::{DescriptorTable, MAX_DESCRIPTOR_SETS};
use Type::{B16, B32, B64, Bool, Void};

const MISTYPED: &str = "has an operand or result of the wrong type";

pub(super) type Verdict = Result<(), &'static str>;

pub(super) fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

/// What comes before an instruction.
pub(super) struct Place {
    pub in_function: bool,
    pub after_terminator: bool,
    pub after_args: bool,
    pub takes_params: bool,
}

pub(super) fn check_place(op: Op, place: Place) -> Verdict {
    use Op::*;
    require(op == Arg || op.takes_args() || !place.after_args, "follows arguments that it does not take")?;
    match op {
        Nop => Ok(()),
        Const | Undef => Err("a constant stands among the instructions"),
        Function => require(!place.in_function, "stands inside another function"),
        Local if !place.in_function => Ok(()),
        _ if !place.in_function => Err("stands outside every function"),
        End => require(place.after_terminator, "its sequence has no terminator"),
        _ if place.after_terminator => Err("follows a terminator"),
        Param => require(place.takes_params, "follows nothing that has parameters"),
        _ => Ok(()),
    }
}

/// `operands` are the types of `inst.args`. An operation with no rule here is accepted.
pub(super) fn check_types(inst: &Inst, operands: [Type; 4]) -> Verdict {
    if inst.is_access() {
        return check_access(inst, operands);
    }
    let ([a, b, c, _], ty) = (operands, inst.ty);
    let all_are = |wanted: Type| operands[..inst.op.operand_count()].iter().all(|&operand| operand == wanted);
    let well_typed = match inst.op {
        Op::Param => ty != Void,
        Op::Arg => a != Void && ty == Void,
        Op::If => a == Bool && ty == Void,
        Op::CallIndirect => a == B64 && ty == Void,
        Op::Nop | Op::Function | Op::Block | Op::Loop | Op::End | Op::Jump | Op::Repeat | Op::Return => ty == Void,
        Op::Call | Op::Barrier | Op::Fence => ty == Void,
        Op::FunctionAddress => ty == B64,

        Op::Exp2 | Op::Log2 | Op::Sin | Op::Cos => matches!(ty, B16 | B32) && a == ty,
        Op::InverseSqrtEstimate | Op::Reciprocal | Op::ToHalf | Op::FromHalf => ty == B32 && a == B32,
        Op::Select => a == Bool && ty != Void && b == ty && c == ty,
        Op::ZeroExtend | Op::SignExtend => is_integer(a) && ty > a,
        Op::Truncate => is_integer(ty) && ty < a,
        Op::Join => ty == B64 && all_are(B32),
        Op::High | Op::BufferSize => ty == B32 && a == B64,
        Op::FToS | Op::FToU => is_float(a) && is_integer(ty),
        Op::SToF | Op::UToF => is_integer(a) && is_float(ty),
        Op::FToF => is_float(a) && is_float(ty) && a != ty,

        Op::LocalId | Op::GlobalId | Op::GroupId | Op::GroupCount => {
            require(inst.imm < 3, "has no such axis")?;
            ty == B32
        }
        Op::LocalIndex | Op::SubgroupId | Op::SubgroupSize | Op::LaneIndex => ty == B32,
        Op::Buffer => {
            let is_set = |set: u8| usize::from(set) < MAX_DESCRIPTOR_SETS;
            require(!matches!(inst.binding().0, DescriptorTable::Set(set) if !is_set(set)), "has no such set")?;
            ty == B64 && a == B32
        }
        Op::Local => {
            require(inst.imm.is_multiple_of(4) && inst.imm >> 32 == 0, "its size is not a 32-bit multiple of 4")?;
            ty == B32
        }

        Op::Input | Op::QuadShuffle => ty == B32 && all_are(B32),
        Op::Output => ty == Void && a == B32,

        Op::Ballot => ty == B32 && a == Bool,
        Op::Shuffle => ty != Void && a == ty && b == B32,
        Op::Reduce | Op::InclusiveScan | Op::ExclusiveScan => {
            require(inst.imm == 0 || inst.imm.is_power_of_two(), "its cluster is not a power of two")?;
            check_combine(inst)?;
            a == ty
        }

        op => match op.class() {
            Class::Integer | Class::Bitwise | Class::Float => suits(op, ty) && all_are(ty),
            Class::IntegerCompare => ty == Bool && is_integer(a) && all_are(a),
            Class::FloatCompare => ty == Bool && is_float(a) && all_are(a),
            _ => true,
        },
    };
    require(well_typed, MISTYPED)
}

fn is_integer(ty: Type) -> bool {
    ty > Bool
}

fn is_float(ty: Type) -> bool {
    ty >= B16
}

/// Whether `op` takes and gives this type.
fn suits(op: Op, ty: Type) -> bool {
    match op.class() {
        Class::Integer => is_integer(ty),
        Class::Bitwise => ty != Void,
        Class::Float => is_float(ty),
        _ => false,
    }
}

fn check_combine(inst: &Inst) -> Verdict {
    require(inst.combine.operand_count() == 2 && suits(inst.combine, inst.ty), "cannot combine values in this way")
}

fn check_access(inst: &Inst, [handle, offset, value, expected]: [Type; 4]) -> Verdict {
    let wanted_handle = match inst.space {
        Space::Buffer | Space::Address | Space::Engine => B64,
        Space::Private => B32,
        Space::Shared | Space::Push | Space::Table => Void,
        Space::Frame => return require(false, "reaches memory that belongs to the back end"),
    };
    require(handle == wanted_handle, "its handle does not suit its space")?;
    require(offset == B32, "its offset is not 32 bits wide")?;
    require(inst.space == Space::Address || inst.access().scale == 1, "has a scale outside the address space")?;
    require(is_integer(inst.stored) || (inst.stored, inst.space) == (Bool, Space::Private), "memory has no such type")?;
    require(inst.op == Op::Load || !matches!(inst.space, Space::Push | Space::Table), "writes a read-only space")?;
    if inst.op == Op::Atomic {
        check_combine(inst)?;
    }
    let well_typed = match inst.op {
        Op::Load => inst.ty >= inst.stored,
        Op::Store => inst.ty == Void && value >= inst.stored,
        op => {
            inst.ty >= B32 && [inst.stored, value] == [inst.ty; 2] && (op != Op::CompareExchange || expected == value)
        }
    };
    require(well_typed, MISTYPED)
}
