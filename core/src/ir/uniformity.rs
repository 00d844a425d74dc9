//! How each value differs between invocations that run together, and where they part.

use super::{Class, Flags, Inst, Module, Op, Space, Type, Value};
use crate::storage::{Arena, Exhausted, List};

/// Rounds after which what loops carry counts as varying, which keeps the analysis linear.
const MAX_ROUNDS: usize = 12;

/// Which invocations are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// A whole group. Every value is `Uniform` or `Varying`.
    Group,
    /// The same for those that differ only in x.
    Row,
    /// Lanes in lock step, whose ids all derive from `Op::LaneIndex`, as `rows` rows of `row_lanes`.
    Lanes { row_lanes: u32, rows: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Uniform,
    /// In each row, its first lane's value plus this stride for each lane. The stride is 0 only with several rows.
    Affine(i32),
    /// Varying, but likely to have this stride, as a clamped or wrapped index does away from its edges.
    Near(i32),
    Varying,
}

impl Shape {
    /// The stride of a value that the first lane of each row determines.
    pub fn exact_stride(self) -> Option<i32> {
        match self {
            Self::Uniform => Some(0),
            Self::Affine(stride) => Some(stride),
            Self::Near(_) | Self::Varying => None,
        }
    }

    pub fn likely_stride(self) -> Option<i32> {
        if let Self::Near(stride) = self { Some(stride) } else { self.exact_stride() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Fact {
    shape: Shape,
    /// Low bits known to be zero in the first lane of each row.
    zeros: u8,
}

impl Fact {
    const UNIFORM: Self = Self { shape: Shape::Uniform, zeros: 0 };
    const VARYING: Self = Self { shape: Shape::Varying, zeros: 0 };

    fn join(self, other: Self) -> Self {
        let shape = match (self.shape, other.shape) {
            (a, b) if a == b => a,
            (a, b) if a.likely_stride() != b.likely_stride() => Shape::Varying,
            (Shape::Near(stride), _) | (_, Shape::Near(stride)) => Shape::Near(stride),
            _ => Shape::Affine(0),
        };
        Self { shape, zeros: self.zeros.min(other.zeros) }
    }
}

/// How many low bits of the result are surely zero, up to 32, given that of its first two operands.
pub fn low_zeros(module: &Module, inst: &Inst, [a, b]: [u8; 2]) -> u8 {
    match (inst.op, module.constant(inst.args[1])) {
        (Op::Add | Op::Sub | Op::Or | Op::Xor, _) => a.min(b),
        (Op::And, _) => a.max(b),
        (Op::Mul, _) => (a + b).min(32),
        (Op::Shl, Some(amount @ ..32)) => (a + amount as u8).min(32),
        _ => 0,
    }
}

pub struct Uniformity<'a, 'w> {
    module: &'a Module<'w>,
    scope: Scope,
    /// A construct's entry is `Varying` if it diverges.
    facts: &'a mut [Fact],
    slots: &'a mut [Option<Fact>],
}

impl<'a, 'w> Uniformity<'a, 'w> {
    /// `slots` counts the slots that `Op::Save` uses.
    pub fn analyse<'s: 'a>(
        module: &'a Module<'w>,
        scope: Scope,
        slots: usize,
        arena: &mut Arena<'s>,
    ) -> Result<Self, Exhausted> {
        let len = module.insts().len();
        let facts = arena.slice(len, Fact::UNIFORM, "uniformity")?;
        let mut this = Self { module, scope, facts, slots: arena.slice(slots, None, "uniformity")? };
        let mut jumps = arena.scope().list(len, "uniformity")?;
        let mut round = 0;
        while this.sweep(round, &mut jumps)? {
            round += 1;
        }
        Ok(this)
    }

    #[inline]
    pub fn shape(&self, value: Value) -> Shape {
        if value.is_constant() { Shape::Uniform } else { self.facts[value.index()].shape }
    }

    #[inline]
    pub fn is_uniform(&self, value: Value) -> bool {
        self.shape(value) == Shape::Uniform
    }

    /// Whether invocations may disagree on an `If`, or reach the end of a block at different times.
    #[inline]
    pub fn diverges(&self, construct: Value) -> bool {
        !self.is_uniform(construct)
    }

    /// How many low bits are surely zero in the first lane of each row.
    pub fn first_zeros(&self, value: Value) -> u8 {
        self.fact(value).zeros
    }

    /// The shape of all that is saved in a slot.
    pub fn slot_shape(&self, slot: usize) -> Shape {
        self.slots[slot].map_or(Shape::Varying, |fact| fact.shape)
    }

    #[inline]
    fn fact(&self, value: Value) -> Fact {
        if value.is_constant() {
            Fact { shape: Shape::Uniform, zeros: self.module[value].imm.trailing_zeros().min(32) as u8 }
        } else {
            self.facts[value.index()]
        }
    }

    /// One forward pass. Tells whether something came around a loop that makes another necessary.
    fn sweep(&mut self, round: usize, undecided_jumps: &mut List<Value>) -> Result<bool, Exhausted> {
        let (module, mut changed) = (self.module, false);
        undecided_jumps.clear();
        if round == MAX_ROUNDS {
            self.slots.fill(Some(Fact::VARYING));
        }
        for (value, inst) in module.iter() {
            match inst.op {
                Op::Nop | Op::Param | Op::Block | Op::Arg => {}
                Op::Function | Op::Call | Op::CallIndirect => self.facts[module.params(value)].fill(Fact::VARYING),
                Op::If if !self.is_uniform(inst.args[0]) => self.facts[value.index()] = Fact::VARYING,
                Op::Jump => undecided_jumps.push(value)?,
                Op::Loop if round >= MAX_ROUNDS => self.facts[module.params(value)].fill(Fact::VARYING),
                Op::Loop => _ = self.pass_args(value, value, round == 0),
                Op::End => changed |= self.close(inst.args[0], undecided_jumps),
                Op::Save | Op::SaveActive => {
                    let saved = if inst.op == Op::Save { self.fact(inst.args[0]) } else { Fact::VARYING };
                    let slot = &mut self.slots[inst.imm as usize];
                    let before = slot.replace(slot.map_or(saved, |held| held.join(saved)));
                    changed |= before.is_some() && before != *slot;
                }
                _ if inst.ty != Type::Void => self.facts[value.index()] = self.transfer(inst),
                _ => {}
            }
        }
        Ok(changed)
    }

    fn close(&mut self, construct: Value, undecided_jumps: &mut List<Value>) -> bool {
        let module = self.module;
        if self.diverges(construct) {
            // A jump out of here leaves others behind.
            while let Some(&jump) = undecided_jumps.last().filter(|&&jump| jump > construct) {
                undecided_jumps.pop();
                let target = module[jump].args[0];
                if target < construct {
                    self.facts[target.index()] = Fact::VARYING;
                }
            }
        }
        match module[construct].op {
            Op::Block if self.diverges(construct) => self.facts[module.params(construct)].fill(Fact::VARYING),
            Op::Block => {
                for (count, jump) in module.jumps(construct).enumerate() {
                    self.pass_args(jump, construct, count == 0);
                }
            }
            Op::Loop => return module.back_edge(construct).is_some_and(|edge| self.pass_args(edge, construct, false)),
            _ => {}
        }
        false
    }

    fn pass_args(&mut self, user: Value, owner: Value, first: bool) -> bool {
        let (module, mut changed) = (self.module, false);
        for (param, arg) in (module.params_start(owner)..).zip(module.arg_values(user)) {
            let joined = if first { self.fact(arg) } else { self.facts[param].join(self.fact(arg)) };
            changed |= core::mem::replace(&mut self.facts[param], joined) != joined;
        }
        changed
    }

    fn transfer(&self, inst: &Inst) -> Fact {
        let all_uniform = inst.operands().iter().all(|&operand| self.is_uniform(operand));
        let uniform_if = |uniform| if uniform { Fact::UNIFORM } else { Fact::VARYING };
        let Scope::Lanes { row_lanes, rows } = self.scope else {
            return uniform_if(match (inst.op, inst.op.class()) {
                (Op::LocalId | Op::GlobalId, _) => self.scope == Scope::Row && inst.imm != 0,
                (Op::LocalIndex | Op::SubgroupId | Op::LaneIndex, _) => false,
                (Op::Local, _) => true,
                (_, Class::Subgroup | Class::Effect) => false,
                // One subgroup may change memory before the next reads it.
                (_, Class::Read) => {
                    let is_steady = inst.flags.contains(Flags::READ_ONLY) || self.scope == Scope::Row;
                    all_uniform && is_steady && inst.space != Space::Private
                }
                _ => all_uniform,
            });
        };
        match (inst.op, inst.op.class()) {
            (Op::LaneIndex, _) => {
                Fact { shape: Shape::Affine(1), zeros: if rows == 1 { 32 } else { row_lanes.ilog2() as u8 } }
            }
            (Op::Restore, _) => self.slots[inst.imm as usize].unwrap_or(Fact::VARYING),
            (Op::Load, _) => uniform_if(all_uniform && inst.space != Space::Private),
            (Op::Ballot, _) => Fact::UNIFORM,
            (Op::Shuffle, _) => uniform_if(inst.operands().iter().any(|&operand| self.is_uniform(operand))),
            (Op::Reduce, _) => uniform_if(inst.imm == 0 || inst.imm >= u64::from(row_lanes * rows)),
            (_, Class::Subgroup | Class::Effect) => Fact::VARYING,
            _ if all_uniform => Fact { shape: Shape::Uniform, zeros: self.zeros(inst) },
            (op, _) if !op.is_arithmetic() => Fact::VARYING,
            _ => match self.arithmetic(inst, row_lanes) {
                Shape::Affine(0) if rows == 1 => Fact { shape: Shape::Uniform, zeros: self.zeros(inst) },
                shape => Fact { shape, zeros: shape.exact_stride().map_or(0, |_| self.zeros(inst)) },
            },
        }
    }

    fn zeros(&self, inst: &Inst) -> u8 {
        let operands = [0, 1].map(|position| self.fact(inst.args[position]).zeros);
        if inst.ty == Type::B32 { low_zeros(self.module, inst, operands) } else { 0 }
    }

    /// For an `Affine` result, the operation on the operands' first lanes gives the result's first lane.
    fn arithmetic(&self, inst: &Inst, row_lanes: u32) -> Shape {
        let shapes = [0, 1, 2].map(|position| self.shape(inst.args[position]));
        let exact = shapes.iter().all(|shape| shape.exact_stride().is_some());
        let shaped = |stride| if exact { Shape::Affine(stride) } else { Shape::Near(stride) };
        if inst.op == Op::Select && inst.ty == Type::B32 {
            match [shapes[1], shapes[2]].map(Shape::likely_stride) {
                [Some(a), Some(b)] if a == b && shapes[0].exact_stride() == Some(0) => return shaped(a),
                [Some(0), Some(0)] => return Shape::Varying,
                [Some(a), Some(b)] if a == b || a == 0 || b == 0 => return Shape::Near(a | b),
                _ => return Shape::Varying,
            }
        }
        let [Some(a), Some(b), Some(c)] = shapes.map(Shape::likely_stride) else { return Shape::Varying };
        if [a, b, c] == [0; 3] {
            return shaped(0);
        }
        if self.module.ty(inst.args[0]) != Type::B32 {
            return Shape::Varying;
        }
        let constant = self.module.constant(inst.args[1]);
        match (inst.op, constant) {
            (Op::Add, _) => shaped(a.wrapping_add(b)),
            (Op::Sub, _) => shaped(a.wrapping_sub(b)),
            (Op::Mul, Some(factor)) => shaped(a.wrapping_mul(factor as i32)),
            (Op::Shl, Some(amount @ ..32)) => shaped(a << amount),
            (Op::Xor, Some(0xffff_ffff)) => shaped(a.wrapping_neg()),
            _ if a != 0 && b != 0 => Shape::Varying,
            _ => {
                let exactly = exact.then(|| self.split_at_lane_bits(inst, a | b, a != 0, row_lanes)).flatten();
                exactly.map_or_else(|| guess(inst.op, a, b, constant, row_lanes), Shape::Affine)
            }
        }
    }

    /// Where an index is so aligned that the lane only fills its low bits, operations on the other bits keep a shape.
    fn split_at_lane_bits(&self, inst: &Inst, stride: i32, index_first: bool, row_lanes: u32) -> Option<i32> {
        let [index, other] = if index_first { [0, 1] } else { [1, 0] }.map(|position| inst.args[position]);
        let span = u32::try_from(stride).ok()?.checked_mul(row_lanes - 1)?;
        let lane_bits = (u32::BITS - span.leading_zeros()) as u8;
        if lane_bits > self.fact(index).zeros.min(30) {
            return None;
        }
        let (above, low_mask) = (self.fact(other).zeros >= lane_bits, (1 << lane_bits) - 1);
        let constant = self.module.constant(other).filter(|_| index_first);
        match (inst.op, constant) {
            (Op::Or | Op::Xor, _) if above => Some(stride),
            (Op::And, _) if above => Some(0),
            (Op::And, Some(bits)) if bits & low_mask == low_mask => Some(stride),
            (Op::UShr | Op::SShr, Some(amount @ ..32)) if amount >= lane_bits.into() => Some(0),
            (Op::UDiv, Some(1..)) if above => Some(0),
            (Op::URem, Some(1..)) if above => Some(stride),
            (Op::ULt | Op::SLt, _) if above && index_first => Some(0),
            (Op::ULe | Op::SLe, _) if above && !index_first => Some(0),
            _ => None,
        }
    }
}

/// What an operation on an index and a value that the lanes share is likely to give.
fn guess(op: Op, a: i32, b: i32, constant: Option<u64>, row_lanes: u32) -> Shape {
    let span = u64::from(a.unsigned_abs()) * u64::from(row_lanes);
    let long_period = a != 0 && constant.is_none_or(|period| period >= span);
    match op {
        Op::UMin | Op::UMax | Op::SMin | Op::SMax | Op::Mul => Shape::Near(a | b),
        Op::URem | Op::SRem | Op::SMod if long_period => Shape::Near(a),
        Op::UDiv | Op::SDiv if long_period => Shape::Near(0),
        Op::UShr | Op::SShr if a != 0 && constant.is_none_or(|amount| amount < 32 && 1 << amount >= span) => {
            Shape::Near(0)
        }
        Op::And if constant.is_none_or(|bits| (bits + 1).is_power_of_two() && bits + 1 >= span) => Shape::Near(a | b),
        Op::Xor if constant.is_none() => Shape::Near(a | b),
        _ => Shape::Varying,
    }
}
