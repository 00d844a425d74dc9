//! Chooses machine instructions for a vectorised, legal module.
//!
//! A value that is wider than a register is several *parts*. Patterns look through the instructions that make their
//! operands without removing them: allocation drops whatever ends up unused.

mod alignment;
mod convert;
mod imci;
mod lanes;
mod memory;
mod scalar;
mod survey;

use super::kinds::{Kind, Kinds};
use super::machine::{Code, File, Home, Inst, Mask, Opcode, RESULT, Reg, RegInfo, Scalar};
use super::{Layout, Target};
use crate::ir::{self, Class, Flags, Functions, Module, Op, Type, Value};
use crate::storage::{Arena, Exhausted, List};
use alignment::Alignments;
use survey::Survey;

/// The most parts of one value: 32 lanes of 64 bits in the narrowest registers.
const MAX_PARTS: usize = 8;
/// Workspace for each machine instruction of capacity: a third for the code, the rest for the stages that read it.
const BYTES_PER_INST: usize = 304;

/// The registers that hold a value.
#[derive(Clone, Copy)]
struct Name {
    /// Into `Selector::parts`. For a construct, its position in the machine code.
    first: u32,
    count: u8,
    /// A mask whose registers hold its negation.
    negated: bool,
    /// A scalar's copy in every lane, and the IR instruction before which that is visible.
    splat: (Reg, Value),
}

type Selected<T = ()> = Result<T, Exhausted>;

struct Selector<'a, 's, 'w> {
    module: &'s Module<'w>,
    layout: &'s mut Layout,
    target: Target,
    kinds: Kinds<'s>,
    survey: Survey<'s>,
    /// Only where the target cares.
    alignments: Option<Alignments<'s, 'w>>,
    code: Code<'a>,
    names: &'s mut [Name],
    parts: List<'s, Reg>,
    constant_splats: &'s mut [Reg],
    /// The latest vector constants, to share them.
    recent_constants: heapless::HistoryBuf<Reg, 32>,
    /// The instruction being selected.
    at: Value,
    depth: u32,
}

pub fn select<'a>(module: &Module, layout: &mut Layout, arena: &mut Arena<'a>) -> Selected<Code<'a>> {
    let (len, target) = (module.insts().len(), layout.target);
    let capacity = arena.remaining() / BYTES_PER_INST;
    let code = Code {
        target,
        insts: arena.list(capacity, "machine instructions")?,
        regs: arena.list(capacity, "virtual registers")?,
        constants: arena.list(capacity * size_of::<u64>(), "vector constants")?,
        moves: arena.list(capacity, "register moves")?,
        slot_bytes: 0,
    };
    let arena = &mut arena.scope();
    let mut kinds = Kinds::find(module, arena)?;
    let unnamed = Name { first: 0, count: 0, negated: false, splat: (Reg::NONE, Value::at(0)) };
    let mut selector = Selector {
        module,
        layout,
        target,
        survey: Survey::new(module, target, &mut kinds, arena)?,
        kinds,
        alignments: target.aligns_elements().then(|| Alignments::find(module, arena)).transpose()?,
        code,
        names: arena.slice(len, unnamed, "selection")?,
        parts: arena.list(capacity, "selection")?,
        constant_splats: arena.slice(module.constants().len(), Reg::NONE, "selection")?,
        recent_constants: heapless::HistoryBuf::new(),
        at: Value::at(0),
        depth: 0,
    };
    module.iter().try_for_each(|(value, inst)| selector.instruction(value, inst))?;

    let (functions, mut code) = (Functions::new(module, arena)?, selector.code);
    for inst in code.insts.iter_mut().filter(|inst| matches!(inst.opcode, Opcode::Call | Opcode::FunctionAddress)) {
        inst.imm = functions.get(inst.imm as u32).map_or(0, |function| selector.names[function.index()].first.into());
    }
    Ok(code)
}

impl Selector<'_, '_, '_> {
    fn instruction(&mut self, value: Value, inst: &ir::Inst) -> Selected {
        self.at = value;
        match (inst.op.class(), self.kinds.of(value)) {
            (Class::Structure, _) => return self.structure(value, inst),
            (Class::Read | Class::Effect, _) => self.memory(inst)?,
            (_, Kind::Scalar) => {
                let result = self.scalar(inst)?;
                self.define(value, &[result], false)?;
            }
            _ => self.lanes(inst)?,
        }
        self.splat_early(value)
    }

    /// Outside the loops that would otherwise do it again and again.
    fn splat_early(&mut self, value: Value) -> Selected {
        if self.survey.splat_early[value.index()] && self.kinds.of(value) == Kind::Scalar {
            self.part(value, 0)?;
        }
        Ok(())
    }

    fn structure(&mut self, value: Value, inst: &ir::Inst) -> Selected {
        let module = self.module;
        let position_of = |this: &Self, construct: Value| i64::from(this.names[construct.index()].first);
        let plain = |opcode| Inst::new(opcode, Type::Void, &[]);
        let selected = match inst.op {
            Op::Function if inst.function_id() == 0 => Inst::new(Opcode::Function, Type::Bool, &[]),
            Op::Function => plain(Opcode::Function),
            Op::Block => plain(Opcode::Block),
            Op::If => {
                plain(Opcode::If { condition: self.condition(inst.args[0])?, cold: inst.flags.contains(Flags::COLD) })
            }
            Op::Loop => {
                self.pass_args(value, value)?;
                self.depth += 1;
                plain(Opcode::Loop)
            }
            Op::Jump => {
                self.pass_args(value, inst.args[0])?;
                plain(Opcode::Jump).with_imm(position_of(self, inst.args[0]))
            }
            Op::Repeat => {
                let looped = self.survey.parents[value.index()];
                self.pass_args(value, looped)?;
                plain(Opcode::Repeat).with_imm(position_of(self, looped))
            }
            Op::End => {
                let opener = position_of(self, inst.args[0]);
                self.code.insts[opener as usize].imm = self.code.insts.len() as i64;
                self.depth -= u32::from(module[inst.args[0]].op == Op::Loop);
                plain(Opcode::End).with_imm(opener)
            }
            Op::Return => plain(Opcode::Return),
            Op::Call => plain(Opcode::Call).with_imm(inst.function_id().into()),
            Op::CallIndirect => Inst::new(Opcode::CallIndirect, Type::B64, &[self.general(inst.args[0])?]),
            _ => return Ok(()),
        };
        self.names[value.index()].first = self.code.insts.len() as u32;
        self.code.insts.push(selected)?;
        match inst.op {
            Op::Loop => self.receive_params(value),
            Op::End if module[inst.args[0]].op == Op::Block => self.receive_params(inst.args[0]),
            _ => Ok(()),
        }
    }

    fn pass_args(&mut self, user: Value, owner: Value) -> Selected {
        let (module, first) = (self.module, self.parts.len());
        for (param, arg) in (module.params_start(owner)..).map(Value::at).zip(module.arg_values(user)) {
            for part in 0..self.part_count(param) {
                let reg = match self.kinds.of(param) {
                    _ if module[arg].op == Op::Undef => Reg::NONE,
                    Kind::Scalar => self.general(arg)?,
                    _ => self.part(arg, part)?,
                };
                self.parts.push(reg)?;
            }
        }
        for &reg in &self.parts[first..] {
            self.code.insts.push(Inst::new(Opcode::Arg, Type::Void, &[reg]))?;
        }
        self.parts.truncate(first);
        Ok(())
    }

    fn receive_params(&mut self, owner: Value) -> Selected {
        let mut params = self.module.params(owner).map(Value::at);
        for param in params.clone() {
            let file =
                if self.kinds.of(param) == Kind::Scalar { File::General } else { self.file(self.module.ty(param)) };
            self.define_parts(param, false, |this, _| this.emit(file, Inst::new(Opcode::Param, Type::Void, &[])))?;
        }
        params.try_for_each(|param| {
            self.at = param;
            self.splat_early(param)
        })
    }

    /// The file of lanes of this type.
    fn file(&self, ty: Type) -> File {
        if ty == Type::Bool && self.target.has_mask_registers() { File::Mask } else { File::Vector }
    }

    fn part_count(&self, value: Value) -> usize {
        match (self.kinds.of(value), self.module.ty(value)) {
            (Kind::Vector, ty) => self.parts_of(ty),
            _ => 1,
        }
    }

    fn parts_of(&self, ty: Type) -> usize {
        (self.layout.parts() as usize) << usize::from(ty == Type::B64)
    }

    fn emit(&mut self, file: File, mut inst: Inst) -> Selected<Reg> {
        inst.operands[RESULT] = Reg(self.code.regs.len() as u32);
        self.code.regs.push(RegInfo { file, home: Home::Nowhere, depth: self.depth })?;
        self.code.insts.push(inst)?;
        Ok(inst.operands[RESULT])
    }

    fn define(&mut self, value: Value, parts: &[Reg], negated: bool) -> Selected {
        let name = &mut self.names[value.index()];
        (name.first, name.count, name.negated) = (self.parts.len() as u32, parts.len() as u8, negated);
        self.parts.extend_from_slice(parts)
    }

    fn define_parts(
        &mut self,
        value: Value,
        negated: bool,
        mut make: impl FnMut(&mut Self, usize) -> Selected<Reg>,
    ) -> Selected {
        let (mut parts, count) = ([Reg::NONE; MAX_PARTS], self.part_count(value));
        for (part, reg) in parts[..count].iter_mut().enumerate() {
            *reg = make(self, part)?;
        }
        self.define(value, &parts[..count], negated)
    }

    /// Whether `value` was made inside as many loops as the current instruction, so that redoing it costs little.
    fn is_nearby(&self, value: Value) -> bool {
        !value.is_constant() && self.survey.depths[value.index()] == self.depth
    }

    /// A broadcast of one lane is one load, which is less than a spill.
    fn is_better_redone(&self, value: Value) -> bool {
        const FAR: usize = 32;
        let inst = &self.module[value];
        (inst.op == Op::Permute && inst.args[1].is_constant() && self.target != Target::Imci)
            && self.is_nearby(value)
            && value.index() + FAR < self.at.index()
    }

    fn is_negated(&self, value: Value) -> bool {
        !value.is_constant() && self.names[value.index()].negated
    }

    fn named(&self, value: Value, part: usize) -> Reg {
        let name = &self.names[value.index()];
        self.parts[name.first as usize + part % usize::from(name.count)]
    }

    /// One register of a value's lanes.
    fn part(&mut self, value: Value, part: usize) -> Selected<Reg> {
        let held = self.held_part(value, part)?;
        if self.is_negated(value) { self.negate_mask(held) } else { Ok(held) }
    }

    /// As `part`, but negated if the value's name says so.
    fn held_part(&mut self, value: Value, part: usize) -> Selected<Reg> {
        let inst = &self.module[value];
        if value.is_constant() && self.file(inst.ty) == File::Vector {
            if self.constant_splats[value.index()] == Reg::NONE {
                let bits = if inst.ty == Type::Bool { inst.imm.wrapping_neg() } else { inst.imm };
                self.constant_splats[value.index()] = self.splat_constant(inst.ty, bits)?;
            }
            return Ok(self.constant_splats[value.index()]);
        }
        if value.is_constant() && self.target == Target::Avx512 {
            return self.mask_constant(inst.imm.wrapping_neg() as u16);
        }
        if self.is_better_redone(value) {
            return self.arithmetic(inst, part);
        }
        if self.kinds.of(value) != Kind::Scalar {
            return Ok(self.named(value, part));
        }
        if !value.is_constant() && self.at < self.names[value.index()].splat.1 {
            return Ok(self.names[value.index()].splat.0);
        }
        let mut scalar = self.general(value)?;
        if inst.ty == Type::Bool {
            scalar =
                self.emit(File::General, Inst::new(Opcode::Scalar(Scalar::Mul), Type::B32, &[scalar]).with_imm(-1))?;
        }
        let file = self.file(inst.ty);
        let opcode = if file == File::Mask { Opcode::Mask(Mask::FromBits) } else { Opcode::Splat };
        let splat = self.emit(file, Inst::new(opcode, inst.ty.max(Type::B32), &[scalar]))?;
        if !value.is_constant() {
            self.names[value.index()].splat = (splat, self.module.end(self.survey.parents[self.at.index()]));
        }
        Ok(splat)
    }

    fn splat_constant(&mut self, ty: Type, bits: u64) -> Selected<Reg> {
        self.vector_constant(|lane| if ty == Type::B64 && lane % 2 == 1 { bits >> 32 } else { bits } as u32)
    }

    /// `word` gives each 32-bit lane.
    fn vector_constant(&mut self, word: impl Fn(u32) -> u32) -> Selected<Reg> {
        let (start, code) = (self.code.constants.len(), &mut self.code);
        (0..self.target.lanes()).try_for_each(|lane| code.constants.extend_from_slice(&word(lane).to_le_bytes()))?;
        let (earlier, bytes) = code.constants.split_at(start);
        let holds = |reg: &Reg| match code.regs[reg.0 as usize].home {
            Home::Constant(at) => earlier[at as usize..].starts_with(bytes),
            _ => false,
        };
        if let Some(reg) = self.recent_constants.iter().copied().find(holds) {
            code.constants.truncate(start);
            return Ok(reg);
        }
        let reg = Reg(code.regs.len() as u32);
        code.regs.push(RegInfo { file: File::Vector, home: Home::Constant(start as u32), depth: 0 })?;
        self.recent_constants.write(reg);
        Ok(reg)
    }
}
