//! Makes the lanes explicit: afterwards every branch is uniform, and every access says how it reaches memory.
//!
//! An affine value becomes a scalar for the first lane of each row, beside its vector; the form that nothing uses
//! is dead code. What crosses control flow goes through variables, which `build_ssa` then removes.

mod atomic;
mod call;
mod control;
mod each_lane;
mod interleave;
mod listed;
mod load;
mod pattern;
mod periodic;
mod place;
mod predict;
mod quads;
mod record;
mod store;
mod subgroup;
mod tally;

use super::walk::{MAX_ROWS, Walk};
use super::{Layout, Target};
use crate::ir::uniformity::{Shape, Uniformity};
use crate::ir::{Builder, Class, Inst, Module, Op, Rewriter, Type, Value};
use crate::storage::{Arena, Exhausted};

struct Vectoriser<'a, 'w> {
    rewriter: Rewriter<'a, 'w>,
    source: &'a Module<'w>,
    b: &'a Builder<'w>,
    uniformity: &'a Uniformity<'a, 'w>,
    layout: &'a mut Layout,
    target: Target,
    walk: Walk,
    /// For each affine value, its first lane in each row.
    row_starts: &'a mut [Value],
    /// Whether anything uses each value.
    used: &'a [bool],
    /// The active lanes.
    mask: Value,
    /// A scalar that is true only if all lanes are active, where one is at hand.
    surely_full: Option<Value>,
    control: control::Control<'a>,
    record: record::Record<'a>,
    loads: load::Groups<'a>,
    stores: store::Pending,
    areas: place::Areas,
    tallies: tally::Tallies,
    /// Whether a store may meet an atomic that takes a lock.
    locks_stores: bool,
}

/// The values that stand for one of some shape: its row starts if it is affine, and its vector unless they give it.
type Pieces = heapless::Vec<Value, { MAX_ROWS + 1 }>;

pub fn vectorise<'w>(
    source: &Module<'w>,
    out: &Builder<'w>,
    mut arena: Arena,
    layout: &mut Layout,
) -> Result<(), Exhausted> {
    let (len, walk, arena) = (source.insts().len(), layout.walk, &mut arena.scope());
    let uniformity = &Uniformity::analyse(source, walk.scope(), layout.slots as usize, arena)?;
    let used = arena.slice(len, false, "vectorising")?;
    for operand in source.insts().iter().flat_map(Inst::operands).filter(|operand| !operand.is_constant()) {
        used[operand.index()] = true;
    }
    let mut vectoriser = Vectoriser {
        rewriter: Rewriter::new(source, out, arena)?,
        source,
        b: out,
        uniformity,
        target: layout.target,
        walk,
        row_starts: arena.slice(len * walk.rows() as usize, Value::NONE, "vectorising")?,
        used,
        mask: Value::NONE,
        surely_full: None,
        control: control::Control::new(source, uniformity, arena)?,
        record: record::Record::new(source, uniformity, layout, arena)?,
        loads: load::Groups::find(source, layout.target, arena)?,
        stores: store::Pending::new(),
        areas: place::Areas::new(source, layout),
        tallies: tally::Tallies::find(source, used, &mut layout.frame),
        locks_stores: layout.target.is_card() && source.contains(atomic::is_locked),
        layout,
    };
    vectoriser.layout.frame.bytes()?;
    source.iter().try_for_each(|(value, _)| vectoriser.instruction(value).and_then(|()| out.status()))
}

impl Vectoriser<'_, '_> {
    fn instruction(&mut self, value: Value) -> Result<(), Exhausted> {
        let inst = &self.source[value];
        if inst.op == Op::Store && !(self.locks_stores && atomic::may_be_atomic(inst)) {
            self.queue_store(value);
            return Ok(());
        }
        if !self.may_precede_stores(inst) {
            self.flush_stores();
        }
        let new = match inst.op {
            Op::Call | Op::CallIndirect => {
                self.call(value);
                return Ok(());
            }
            op if op.class() == Class::Structure => return self.structure(value),
            op if op.class() == Class::Subgroup => self.subgroup(value),
            Op::Load => self.load(value),
            Op::Store => self.atomic_store(value),
            Op::Atomic | Op::Exchange | Op::CompareExchange => self.atomic(value),
            Op::Buffer | Op::BufferSize => self.descriptor(value),
            Op::EnterSubgroup | Op::Save | Op::SaveActive | Op::Restore => {
                self.slot(value);
                return Ok(());
            }
            _ if !self.uniformity.is_uniform(value) && self.is_bounds_test(value) => return Ok(()),
            _ => {
                self.compute(value);
                return Ok(());
            }
        };
        self.rewriter.set(value, new);
        Ok(())
    }

    fn shape(&self, old: Value) -> Shape {
        self.uniformity.shape(old)
    }

    /// The value in all lanes; a scalar stands for itself in each.
    fn lanes(&mut self, old: Value) -> Value {
        match self.shape(old) {
            // These two are made where they are wanted, which is often only after a scalar test.
            Shape::Varying | Shape::Near(_) if self.is_bounds_test(old) => self.b.emit(self.renamed(old)),
            Shape::Affine(stride) if self.walk.rows() == 1 => self.b.add(self.row_start(old, 0), self.ramp(stride)),
            _ => self.rewriter.get(old),
        }
    }

    /// An old instruction with the lanes of its operands.
    fn renamed(&mut self, old: Value) -> Inst {
        let mut inst = self.source[old];
        inst.args[..inst.op.operand_count()].iter_mut().for_each(|arg| *arg = self.lanes(*arg));
        inst
    }

    /// The first lane of a row of a uniform or affine value.
    fn row_start(&mut self, old: Value, row: u32) -> Value {
        match self.shape(old) {
            Shape::Affine(_) => self.row_starts[old.index() * self.walk.rows() as usize + row as usize],
            _ => self.rewriter.get(old),
        }
    }

    /// The lane's index times `stride`.
    fn ramp(&self, stride: i32) -> Value {
        self.b.mul(self.b.input(Op::LaneIndex, 0), stride)
    }

    fn query(&self, op: Op, ty: Type, value: Value) -> Value {
        let b = self.b;
        match (op, b.as_constant(value)) {
            (Op::MaskBits, Some(set)) => b.constant(ty, set * (u64::MAX >> (64 - self.walk.lanes))),
            (_, Some(_)) => value,
            _ => b.emit(Inst::new(op, ty, [value])),
        }
    }

    /// True only if every lane is active, and nearly always then.
    fn all_active(&self) -> Value {
        self.surely_full.unwrap_or_else(|| self.query(Op::All, Type::Bool, self.mask))
    }

    fn compute(&mut self, value: Value) {
        let (shape, inst) = (self.shape(value), self.source[value]);
        let mut pieces = Pieces::new();
        let rows = if shape == Shape::Uniform { 1 } else { self.row_pieces(shape) };
        for row in 0..rows {
            let mut scalar = inst;
            scalar.args[..inst.op.operand_count()].iter_mut().for_each(|arg| *arg = self.row_start(*arg, row));
            let start = match inst.op {
                Op::LaneIndex => self.b.u32(row * self.walk.row_lanes),
                _ => self.b.emit(scalar),
            };
            pieces.extend([start]);
        }
        if shape != Shape::Uniform && self.has_own_lanes(shape) {
            pieces.extend([self.b.emit(self.renamed(value))]);
        }
        self.assemble(value, &pieces);
    }

    /// How many of the pieces of a value of this shape are row starts.
    fn row_pieces(&self, shape: Shape) -> u32 {
        if matches!(shape, Shape::Affine(_)) { self.walk.rows() } else { 0 }
    }

    fn has_own_lanes(&self, shape: Shape) -> bool {
        self.row_pieces(shape) != 1
    }

    fn piece_count(&self, shape: Shape) -> u32 {
        self.row_pieces(shape) + u32::from(self.has_own_lanes(shape))
    }

    /// The pieces of `old`, taken as having `shape`, which is its own or a more general one.
    fn pieces(&mut self, old: Value, shape: Shape) -> Pieces {
        let mut pieces: Pieces = (0..self.row_pieces(shape)).map(|row| self.row_start(old, row)).collect();
        pieces.extend(self.has_own_lanes(shape).then(|| self.lanes(old)));
        pieces
    }

    fn assemble(&mut self, old: Value, pieces: &[Value]) {
        let shape = self.shape(old);
        let rows = self.row_pieces(shape) as usize;
        self.row_starts[old.index() * rows..][..rows].copy_from_slice(&pieces[..rows]);
        pieces.get(rows).inspect(|&&lanes| self.rewriter.set(old, lanes));
    }
}
