//! Removes what nothing reads.
//!
//! Selection relies on it: it emits every value in full, and then lets users look through to what they prefer.

use super::machine::{Code, Kind, Opcode, Operand, Place};

pub fn remove_dead_code(code: &mut Code) {
    for register in code.regs.iter_mut() {
        register.is_needed |= matches!(register.kind, Kind::Param(_) | Kind::Linkage);
    }
    let (mut live_flags, mut first_kept) = (0, code.insts.len());
    for position in (0..code.insts.len()).rev() {
        let mut inst = code.insts[position];
        let is_read = inst.dst.reg().is_some_and(|reg| code[reg].is_needed);
        if !is_read && !inst.has_effect() && inst.flags_written() & live_flags == 0 {
            continue;
        }
        if !is_read && inst.condition.is_some() {
            inst.dst = Operand { place: Place::Null, ..inst.dst };
        }
        // No flag is read after a label before it is written.
        let is_label = matches!(inst.op, Opcode::Label(_) | Opcode::Loop(_));
        live_flags = if is_label { 0 } else { live_flags & !inst.flags_written() } | inst.flags_read();
        inst.reads().for_each(|reg| code[reg].is_needed = true);
        first_kept -= 1;
        code.insts[first_kept] = inst;
    }
    code.keep_from(first_kept);
}
