//! Chooses instructions.
//!
//! A uniform value is a scalar, computed once for the thread whatever lanes are active: no code runs with none.
//! Any other is a vector, written only in the active lanes. A `Bool` is a scalar with a bit for each lane.

mod bundles;
mod control;
mod fences;
mod flags;
mod float;
mod integer;
mod memory;
mod private;
mod subgroup;
mod survey;

use super::layout::{Input, Layout};
use super::machine::{Alu, Code, GRF, Inst, Kind, Label, MESSAGE_LANES, Opcode, Operand, Place, Reg, Register, Ty};
use crate::abi::gen9::Parameter;
use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Class, Functions, Module, Op, Space, Type, Value};
use crate::storage::{Arena, Exhausted, List};
use bundles::Bundles;
use flags::Flags;
use memory::Addresses;
use survey::Survey;

/// `module` is what the passes of [`super::lower`] leave, without dead code.
pub fn select(module: &Module, layout: &mut Layout, code: &mut Code, mut arena: Arena) -> Result<(), Exhausted> {
    let (len, arena) = (module.insts().len(), &mut arena);
    let uniformity = Uniformity::analyse(module, Scope::Lanes { row_lanes: layout.lanes, rows: 1 }, 0, arena)?;
    let survey = Survey::new(module, layout, arena)?;
    let mut selector = Selector {
        bundles: Bundles::find(module, &uniformity, &survey, layout.target, arena)?,
        fences: fences::find_needed(module, layout.part(), arena)?,
        values: arena.slice(len, Operand::NONE, "selection")?,
        views: arena.slice(len, Operand::NONE, "selection")?,
        labels: arena.slice(len, Label(0), "selection")?,
        open: arena.list(len, "selection")?,
        functions: Functions::new(module, arena)?,
        flags: Flags::default(),
        addresses: Addresses::default(),
        barrier_message: Operand::NONE,
        private: Operand::NONE,
        module,
        uniformity,
        survey,
        layout,
        code,
    };
    module.functions().for_each(|function| selector.declare(function));
    let entry = selector.functions.get(0);
    for function in entry.into_iter().chain(module.functions().filter(|&function| Some(function) != entry)) {
        for value in (function.index()..=module.end(function).index()).map(Value::at) {
            selector.select(value)?;
            selector.code.status()?;
        }
    }
    Ok(())
}

struct Selector<'a, 'w, 'c> {
    module: &'a Module<'w>,
    uniformity: Uniformity<'a, 'w>,
    survey: Survey<'a>,
    bundles: Bundles<'a>,
    /// For each fence and barrier, the memories that it must wait for.
    fences: &'a [fences::Memories],
    functions: Functions<'a>,
    layout: &'a mut Layout,
    code: &'a mut Code<'c>,
    /// Where each value is, as an unsigned integer.
    values: &'a mut [Operand],
    /// Where some 32-bit values can also be read, as a piece of something wider.
    views: &'a mut [Operand],
    /// Of each construct.
    labels: &'a mut [Label],
    /// The blocks, `If`s and loops around the instruction, each with the label that ends the innermost which has one.
    open: List<'a, (Value, Label)>,
    flags: Flags,
    addresses: Addresses,
    barrier_message: Operand,
    private: Operand,
}

const fn unsigned(ty: Type) -> Ty {
    if matches!(ty, Type::B64) { Ty::UQ } else { Ty::UD }
}

const fn signed(ty: Type) -> Ty {
    if matches!(ty, Type::B64) { Ty::Q } else { Ty::D }
}

const fn floating(ty: Type) -> Ty {
    if matches!(ty, Type::B64) { Ty::DF } else { Ty::F }
}

const fn word(bits: u32) -> Operand {
    Operand::immediate(bits, Ty::UD)
}

/// A word of `r0`.
const fn header(position: u32) -> Operand {
    Operand::scalar(Place::Reg(Reg::HEADER), Ty::UD).moved(4 * position)
}

impl Selector<'_, '_, '_> {
    fn select(&mut self, value: Value) -> Result<(), Exhausted> {
        let inst = &self.module[value];
        match (inst.op, inst.op.class()) {
            (_, Class::Structure) => return self.control(value),
            _ if inst.is_access() && inst.space == Space::Private => self.access_private(value),
            _ if inst.is_access() => self.access(value),
            (Op::Barrier | Op::Fence, _) => self.synchronise(value),
            // It only stands in `PushedLanes` and `Spread`, to make them vary.
            (Op::LaneIndex, _) => {}
            (Op::Pushed, _) => self.values[value.index()] = self.input(inst.imm as usize),
            (Op::PushedLanes, _) => {
                let lanes = self.input(inst.imm as usize);
                self.define_view(value, lanes);
            }
            (Op::Spread, _) => {
                let (dst, source) = (self.destination(value, Ty::UD), self.source(inst.args[0], Ty::UD));
                self.emit(Alu::Mov, dst, [source]);
            }
            (_, Class::Subgroup) => self.communicate(value),
            _ if inst.ty == Type::Bool => self.truth(value),
            (_, Class::Float) => self.float_arithmetic(value),
            (Op::FToS | Op::FToU | Op::SToF | Op::UToF | Op::FToF | Op::ToHalf | Op::FromHalf, _) => {
                self.convert(value)
            }
            _ => self.integer_arithmetic(value),
        }
        Ok(())
    }

    fn input(&mut self, number: usize) -> Operand {
        let (input, known) = *self.layout.input_mut(number);
        if let Input::Header(position) = input {
            return header(position.into());
        }
        let register = Register { kind: Kind::Pushed, ..Register::of(self.layout.input_bytes(input)) };
        let reg = known.unwrap_or_else(|| self.code.add_register(register));
        self.layout.input_mut(number).1 = Some(reg);
        match input {
            Input::Lanes(_) | Input::Steps => Operand::vector(Place::Reg(reg), Ty::UW),
            Input::Long(_) => Operand::scalar(Place::Reg(reg), Ty::UQ),
            _ => Operand::scalar(Place::Reg(reg), Ty::UD),
        }
    }

    fn scalar(&mut self, ty: Ty) -> Operand {
        Operand::scalar(Place::Reg(self.code.add_register(Register::of(ty.bytes()))), ty)
    }

    /// Whole registers, as a vector that starts with them.
    fn registers(&mut self, count: u32, ty: Ty) -> Operand {
        Operand::vector(Place::Reg(self.code.add_register(Register::of(count * GRF))), ty)
    }

    /// Room for `count` vectors, as messages of `part_lanes` lanes hold them. Gives the first.
    fn vectors(&mut self, count: u32, ty: Ty, part_lanes: u8) -> Operand {
        let part_lanes = part_lanes.min(self.code.lanes);
        let (parts, part_bytes) = (self.code.lanes / part_lanes, count * u32::from(part_lanes) * ty.bytes());
        Operand::vector(
            Place::Reg(self.code.add_register(Register { parts, part_lanes, ..Register::of(part_bytes) })),
            ty,
        )
    }

    fn vector(&mut self, ty: Ty) -> Operand {
        self.vectors(1, ty, MESSAGE_LANES)
    }

    /// A temporary that is a scalar if `other` is.
    fn like(&mut self, other: Operand, ty: Ty) -> Operand {
        if other.is_scalar() { self.scalar(ty) } else { self.vector(ty) }
    }

    /// Gives a value its place.
    fn destination(&mut self, value: Value, ty: Ty) -> Operand {
        let (ir_type, home) = (self.module.ty(value), self.stored_home(value));
        self.values[value.index()] =
            home.unwrap_or_else(|| match ir_type == Type::Bool || self.uniformity.is_uniform(value) {
                true => self.scalar(unsigned(ir_type)),
                false => self.vector(unsigned(ir_type)),
            });
        self.values[value.index()].as_ty(ty)
    }

    fn define_view(&mut self, value: Value, view: Operand) {
        self.views[value.index()] = view;
        let dst = self.destination(value, Ty::D);
        self.emit(Alu::Mov, dst, [view]);
    }

    /// A value as it is, or an immediate.
    fn source(&mut self, value: Value, ty: Ty) -> Operand {
        let constant = &self.module[value];
        match constant.ty {
            _ if !value.is_constant() => self.values[value.index()].as_ty(ty),
            Type::B64 => self.long_constant(constant.imm).as_ty(ty),
            _ => Operand::immediate(constant.imm as u32, ty),
        }
    }

    fn long_constant(&mut self, bits: u64) -> Operand {
        if let Some(number) = self.layout.optional_input(Input::Long(bits)) {
            return self.input(number);
        }
        let long = self.scalar(Ty::UQ);
        self.emit(Alu::Mov, long.piece(Ty::UD, 0), [word(bits as u32)]);
        self.emit(Alu::Mov, long.piece(Ty::UD, 1), [word((bits >> 32) as u32)]);
        long
    }

    /// For where no immediate may stand. A pushed constant costs no instruction.
    fn in_register(&mut self, operand: Operand) -> Operand {
        let Place::Immediate(bits) = operand.place else { return operand };
        let scalar = match self.layout.optional_input(Input::Word(Parameter::Constant(bits))) {
            Some(number) => self.input(number),
            None => self.copy_to_scalar(word(bits)),
        };
        scalar.as_ty(operand.ty)
    }

    fn copy_to_scalar(&mut self, operand: Operand) -> Operand {
        let scalar = self.scalar(operand.ty);
        self.emit(Alu::Mov, scalar, [operand]);
        scalar
    }

    fn copy_to_vector(&mut self, operand: Operand) -> Operand {
        let vector = self.vector(operand.ty);
        self.emit(Alu::Mov, vector, [operand]);
        vector
    }

    /// An instruction that runs in the active lanes, or once if its destination is a scalar.
    fn inst<const N: usize>(&self, op: Opcode, dst: Operand, sources: [Operand; N]) -> Inst {
        let is_masked = !dst.is_scalar();
        Inst { lanes: if is_masked { self.code.lanes } else { 1 }, is_masked, ..Inst::new(op, dst, sources) }
    }

    fn emit<const N: usize>(&mut self, op: Alu, dst: Operand, sources: [Operand; N]) {
        self.code.push(self.inst(Opcode::Alu(op), dst, sources));
    }

    /// Runs in this many lanes, active or not.
    fn emit_unmasked<const N: usize>(&mut self, op: Alu, lanes: u8, dst: Operand, sources: [Operand; N]) {
        self.code.push(Inst { lanes, ..Inst::new(Opcode::Alu(op), dst, sources) });
    }

    /// Only the second source may be an immediate.
    fn binary(&mut self, op: Alu, dst: Operand, [a, b]: [Operand; 2]) -> Inst {
        let commutes = matches!(op, Alu::Add | Alu::Mul | Alu::And | Alu::Or | Alu::Xor);
        let (a, b) = if a.is_immediate() && commutes && b.ty.bytes() > 1 { (b, a) } else { (a, b) };
        let a = self.in_register(a);
        self.inst(Opcode::Alu(op), dst, [a, b])
    }

    fn emit_binary(&mut self, op: Alu, dst: Operand, sources: [Operand; 2]) {
        let inst = self.binary(op, dst, sources);
        self.code.push(inst);
    }

    /// The first operand of `value`, if that is `op` of it and a constant, and the constant.
    fn with_constant(&self, value: Value, op: Op) -> Option<(Value, u64)> {
        let inst = &self.module[value];
        Some((inst.args[0], self.module.constant(inst.args[1]).filter(|_| inst.op == op)?))
    }
}
