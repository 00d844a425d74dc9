//! How values are used, which selection must know before it gets to the uses.

use crate::ir::{Class, Flags, Inst, Module, Op, Type, Value};
use crate::simd::Target;
use crate::simd::kinds::{Kind, Kinds};
use crate::storage::{Arena, Exhausted};

pub(super) struct Survey<'a> {
    pub parents: &'a [Value],
    /// Loops around each instruction.
    pub depths: &'a mut [u32],
    pub uses: &'a mut [u32],
    /// Scalars that are wanted as lanes in a loop that they are made outside of.
    pub splat_early: &'a mut [bool],
    wanted_as_scalar: &'a mut [bool],
    /// Reads of 16-bit floats whose every use converts them. They are converted as they are read.
    pub is_read_as_single: &'a mut [bool],
}

impl<'a> Survey<'a> {
    /// Also turns scalar reads that are only wanted as lanes into splats.
    pub fn new(module: &Module, target: Target, kinds: &mut Kinds, arena: &mut Arena<'a>) -> Result<Self, Exhausted> {
        let len = module.insts().len();
        let mut survey = Self {
            parents: module.parents(arena)?,
            depths: arena.slice(len, 0, "selection")?,
            uses: arena.slice(len, 0, "selection")?,
            splat_early: arena.slice(len, false, "selection")?,
            wanted_as_scalar: arena.slice(len, false, "selection")?,
            is_read_as_single: arena.slice(len, false, "selection")?,
        };
        let conversions = arena.scope().slice(len, 0u32, "selection")?;
        let (mut depth, mut cold_until) = (0, Value::at(0));
        for (value, inst) in module.iter() {
            survey.depths[value.index()] = depth;
            // A use on a cold path is as good as one in no loop.
            let heat = if value < cold_until { 0 } else { depth };
            let owner = match inst.op {
                Op::Loop => value,
                Op::Jump => inst.args[0],
                Op::Repeat => survey.parents[value.index()],
                Op::Arg => continue,
                _ => Value::NONE,
            };
            if owner != Value::NONE {
                for (param, arg) in (module.params_start(owner)..).zip(module.arg_values(value)) {
                    survey.note_use(arg, kinds.of(Value::at(param)) != Kind::Scalar, heat);
                }
            }
            for (position, &operand) in inst.operands().iter().enumerate() {
                survey.note_use(operand, wants_lanes(inst, kinds.of(value), position), heat);
            }
            match inst.op {
                Op::If if inst.flags.contains(Flags::COLD) => cold_until = cold_until.max(module.end(value)),
                Op::FromHalf if !inst.args[0].is_constant() => conversions[inst.args[0].index()] += 1,
                Op::Loop => depth += 1,
                Op::End if module[inst.args[0]].op == Op::Loop => depth -= 1,
                _ => {}
            }
        }
        for (value, inst) in module.iter() {
            let as_single = matches!((inst.op, inst.stored), (Op::Read | Op::ReadRun, Type::B16))
                && conversions[value.index()] == survey.uses[value.index()]
                && target != Target::Imci;
            survey.is_read_as_single[value.index()] = as_single;
            if inst.op == Op::Read && (inst.stored >= Type::B32 || as_single) && !survey.wanted_as_scalar[value.index()]
            {
                kinds.0[value.index()] = Kind::Splat;
            }
        }
        Ok(survey)
    }

    #[inline]
    fn note_use(&mut self, value: Value, as_lanes: bool, depth: u32) {
        if !value.is_constant() {
            self.uses[value.index()] += 1;
            self.wanted_as_scalar[value.index()] |= !as_lanes;
            self.splat_early[value.index()] |= as_lanes && depth > self.depths[value.index()];
        }
    }
}

fn wants_lanes(inst: &Inst, kind: Kind, position: usize) -> bool {
    match (inst.op, inst.op.class()) {
        (Op::WriteRun | Op::WriteQuads, _) => position >= 2,
        (Op::Gather | Op::GatherQuads | Op::Scatter, _) => position >= 1,
        (Op::MaskBits, _) => true,
        (_, Class::Read | Class::Effect) => false,
        _ => kind != Kind::Scalar,
    }
}
