//! What selection must know about each value before it gets there.

use crate::eu::layout::Layout;
use crate::ir::{Flags, Inst, Module, Op, Type, Value};
use crate::storage::{Arena, Exhausted};

#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub uses: u8,
    pub last_user: Value,
    /// Whether something uses it that is no addition which could take it in.
    pub escapes_additions: bool,
    /// The innermost loop around it.
    pub looped: Value,
    /// Of a `B32`: the low bits that are zero, and what it does not exceed as an unsigned number.
    pub zeros: u8,
    pub max: u32,
}

impl Facts {
    const NOTHING: Self = Self {
        uses: 0,
        last_user: Value::NONE,
        escapes_additions: false,
        looped: Value::NONE,
        zeros: 0,
        max: u32::MAX,
    };
}

pub(super) struct Survey<'a>(&'a mut [Facts]);

impl<'a> Survey<'a> {
    pub fn new(module: &Module, layout: &Layout, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let survey = Self(arena.slice(module.insts().len(), Facts::NOTHING, "selection")?);
        let mut looped = Value::NONE;
        for (value, inst) in module.iter() {
            let (zeros, max) = if inst.ty == Type::B32 { survey.bits(module, layout, inst) } else { (0, u32::MAX) };
            survey.0[value.index()] = Facts { looped, zeros, max, ..Facts::NOTHING };
            let fuses = matches!(inst.op, Op::FAdd | Op::FSub) && !inst.flags.contains(Flags::EXACT);
            for operand in inst.operands().iter().filter(|operand| !operand.is_constant()) {
                let facts = &mut survey.0[operand.index()];
                (facts.uses, facts.last_user) = (facts.uses.saturating_add(1), value);
                facts.escapes_additions |= !fuses;
            }
            match inst.op {
                Op::Loop => looped = value,
                Op::End if inst.args[0] == looped => looped = survey.0[looped.index()].looped,
                _ => {}
            }
        }
        Ok(survey)
    }

    pub fn of(&self, module: &Module, value: Value) -> Facts {
        if !value.is_constant() {
            return self.0[value.index()];
        }
        let bits = module[value].imm as u32;
        Facts { zeros: bits.trailing_zeros() as u8, max: bits, ..Facts::NOTHING }
    }

    fn bits(&self, module: &Module, layout: &Layout, inst: &Inst) -> (u8, u32) {
        let [a, b, c] = [0, 1, 2].map(|position| self.of(module, inst.args[position]));
        let amount = module.constant(inst.args[1]).filter(|&amount| amount < 32).map(|amount| amount as u8);
        match (inst.op, amount) {
            (Op::Add, _) => (a.zeros.min(b.zeros), a.max.saturating_add(b.max)),
            (Op::Sub, _) => (a.zeros.min(b.zeros), u32::MAX),
            (Op::Mul, _) => ((a.zeros + b.zeros).min(32), a.max.saturating_mul(b.max)),
            (Op::Shl, Some(amount)) => ((a.zeros + amount).min(32), a.max.saturating_mul(1 << amount)),
            (Op::UShr, Some(amount)) => (a.zeros.saturating_sub(amount), a.max >> amount),
            (Op::And, _) => (a.zeros.max(b.zeros), a.max.min(b.max)),
            (Op::Or | Op::Xor, _) => (a.zeros.min(b.zeros), u32::MAX.unbounded_shr((a.max | b.max).leading_zeros())),
            (Op::UMin, _) => (a.zeros.min(b.zeros), a.max.min(b.max)),
            (Op::Select, _) => (b.zeros.min(c.zeros), b.max.max(c.max)),
            (Op::Load, _) => (0, inst.stored.mask() as u32),
            (Op::ToHalf, _) => (0, u16::MAX.into()),
            (Op::Pushed | Op::PushedLanes, _) => (0, layout.input_bound(inst.imm as usize)),
            _ => (0, u32::MAX),
        }
    }
}
