//! Writes a module as text. A value's name is its index, as in the validator's messages.

use core::fmt::{Display, Formatter, Result};

use super::{space_name, type_name, usual_stored};
use crate::abi::DescriptorTable;
use crate::ir::{Class, Inst, Module, Op, Space, Type, Value, float_value};

const TABLE_BYTES_PER_LINE: usize = 32;
/// Deeper lines are indented no further, so that the text stays linear in the module's size.
const MAX_INDENT: usize = 40;

impl Display for Module<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let [x, y, z] = self.interface.group_size;
        writeln!(f, "group_size {x} {y} {z}")?;
        if self.interface.shared_bytes != 0 {
            writeln!(f, "shared_bytes {}", self.interface.shared_bytes)?;
        }
        for bytes in self.tables().chunks(TABLE_BYTES_PER_LINE) {
            f.write_str("table ")?;
            bytes.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
            writeln!(f)?;
        }
        let mut depth = 0usize;
        for (value, inst) in self.iter().filter(|(_, inst)| inst.op != Op::Nop) {
            depth = depth.saturating_sub(usize::from(inst.op == Op::End));
            write!(f, "{:1$}", "", 2 * depth.min(MAX_INDENT))?;
            if inst.ty != Type::Void || inst.op == Op::Block {
                write!(f, "%{} = ", value.index())?;
            }
            write_inst(f, self, inst)?;
            writeln!(f)?;
            depth += usize::from(inst.op.opens_construct());
        }
        Ok(())
    }
}

fn write_inst(f: &mut Formatter<'_>, module: &Module, inst: &Inst) -> Result {
    f.write_str(inst.op.name())?;
    if inst.ty != Type::Void {
        write!(f, " {}", type_name(inst.ty))?;
    }
    if inst.is_access() || inst.space != Space::Buffer {
        write!(f, " {}", space_name(inst.space))?;
    }
    if inst.op != Op::End {
        let floats = matches!(inst.op.class(), Class::Float | Class::FloatCompare);
        inst.operands().iter().try_for_each(|&operand| write_operand(f, module, operand, floats))?;
    }
    write_imm(f, inst)?;
    if inst.stored != usual_stored(inst, module.ty(inst.args[2])) {
        write!(f, " stored={}", type_name(inst.stored))?;
    }
    if inst.combine != Op::Nop {
        write!(f, " combine={}", inst.combine.name())?;
    }
    inst.flags.iter_names().try_for_each(|(name, _)| write!(f, " {name}"))
}

fn write_operand(f: &mut Formatter<'_>, module: &Module, operand: Value, is_float: bool) -> Result {
    if !operand.is_constant() {
        return write!(f, " %{}", operand.index());
    }
    let ty = module.ty(operand);
    let name = type_name(ty);
    let Some(bits) = module.constant(operand) else {
        return if operand == Value::NONE { f.write_str(" none") } else { write!(f, " {name}:undef") };
    };
    let (number, signed) = (float_value(ty, bits), ty.signed(bits));
    match ty {
        Type::Bool => write!(f, " {}", bits != 0),
        Type::B16 | Type::B32 if is_float && !number.is_nan() => write!(f, " {name}:{:?}", number as f32),
        Type::B64 if is_float && !number.is_nan() => write!(f, " {name}:{number:?}"),
        _ if signed.unsigned_abs() <= 1 << 16 => write!(f, " {name}:{signed}"),
        _ => write!(f, " {name}:{bits:#x}"),
    }
}

fn write_imm(f: &mut Formatter<'_>, inst: &Inst) -> Result {
    match inst.op {
        Op::Function | Op::Call | Op::FunctionAddress => write!(f, " {}", inst.function_id()),
        Op::LocalId | Op::GlobalId | Op::GroupId | Op::GroupCount => write!(f, " {}", inst.imm),
        Op::Block | Op::If | Op::Loop | Op::Jump => Ok(()),
        Op::Buffer => match inst.binding() {
            (DescriptorTable::Set(set), offset) => write!(f, " set={set} offset={offset}"),
            (DescriptorTable::Dynamic, offset) => write!(f, " set=dynamic offset={offset}"),
        },
        _ if inst.is_access() => {
            let access = inst.access();
            if access.displacement != 0 {
                write!(f, " displacement={}", access.displacement)?;
            }
            if access.scale == 1 { Ok(()) } else { write!(f, " scale={}", access.scale) }
        }
        _ if inst.imm == 0 => Ok(()),
        _ => write!(f, " {}", inst.imm),
    }
}
