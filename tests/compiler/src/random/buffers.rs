//! Buffers, and the statements that use them without help from other invocations.

use fastrand::Rng;
use scoria_core::abi::DescriptorTable;
use scoria_core::ir::{Access, Flags, Inst, Op, Space, Type, Value};

use super::generator::{Features, Generator};
use super::limits::Limits;
use super::values::{Item, Kind};
use crate::{ADDRESS_BYTES, Dispatch, descriptor_offset};

/// Results go here, each statement's to a part of its own.
const OUTPUT: usize = 0;
const ZEROS: usize = 1;
/// The first of an array that is only read.
const INPUTS: usize = 2;
/// The first of an array whose buffers are too short for the cells laid over them.
const EDGES: usize = INPUTS + ARRAY_LEN;
const ARRAY_LEN: usize = 3;
const TABLE_BYTES: u32 = 96;
const MIN_INPUT_BYTES: u32 = 128;
pub(super) const INTEGER_ATOMICS: &[Op] =
    &[Op::Add, Op::Add, Op::And, Op::Or, Op::Xor, Op::UMin, Op::UMax, Op::SMin, Op::SMax];

/// A way of numbering the invocations of the dispatch, with at most one number skipped.
#[derive(Clone, Copy)]
enum Order {
    Rows,
    Groups,
    Backwards,
    Columns,
    SwappedPairs,
}

/// For each invocation, `components` neighbouring scalars that no other touches.
#[derive(Clone, Copy)]
struct Cells {
    buffer: usize,
    start: i32,
    ty: Type,
    components: u32,
    order: Order,
}

pub(super) struct Buffers {
    input_bytes: [u32; ARRAY_LEN],
    output_bytes: u32,
    cells: Vec<Cells>,
    edge: Option<Cells>,
    /// Whether buffers may end inside a scalar.
    ragged: bool,
}

impl Buffers {
    pub fn new(rng: &mut Rng, invocations: u32, features: Features, limits: Limits) -> Self {
        let ragged = features.contains(Features::EDGES) && rng.bool() && !limits.contains(Limits::WHOLE_DWORDS);
        let mut input_bytes = [4, 24, 8].map(|each| MIN_INPUT_BYTES + rng.u32(..=invocations * each));
        input_bytes = input_bytes.map(|bytes| if ragged { bytes } else { bytes / 4 * 4 });
        if features.contains(Features::EDGES) {
            input_bytes[2] = [0, 4, 20, input_bytes[2]][rng.usize(..4)];
        }
        Self { input_bytes, output_bytes: 0, cells: Vec::new(), edge: None, ragged }
    }

    /// A part of the output buffer.
    pub fn reserve(&mut self, bytes: u32) -> i32 {
        let start = self.output_bytes;
        self.output_bytes += bytes.next_multiple_of(8);
        start as i32
    }
}

impl Generator<'_, '_> {
    pub fn dispatch(&mut self) -> Dispatch {
        let cell_bytes = self.buffers.edge.map_or(0, |edge| edge.components * edge.ty.bytes());
        // Cells are written and then read, so these buffers end between two of their scalars.
        let step = self.buffers.edge.map_or(1, |edge| edge.ty.bytes()).max(if self.buffers.ragged { 1 } else { 4 });
        let edge_bytes = [(); ARRAY_LEN].map(|()| self.rng.u32(..=self.shape.invocations() * cell_bytes) / step * step);
        let mut buffers = vec![self.data(self.buffers.output_bytes), vec![0; 256]];
        buffers.extend([self.buffers.input_bytes, edge_bytes].concat().into_iter().map(|bytes| self.data(bytes)));
        // A load that is partly in range may give those bytes or zero, so make that the same.
        buffers[INPUTS..].iter_mut().for_each(|buffer| buffer.as_chunks_mut::<8>().1.fill(0));
        let mut dispatch = Dispatch { base: self.shape.base, ..Dispatch::new(buffers, self.shape.count) };
        let constants = self.data(dispatch.push_constants.len() as u32);
        dispatch.push_constants.copy_from_slice(&constants);
        dispatch
    }

    /// A mixture of small integers, modest floats and noise.
    fn data(&mut self, bytes: u32) -> Vec<u8> {
        let word = |_| match self.rng.u32(..4) {
            0 => self.rng.u32(..40),
            1 => (self.rng.f32() * 64.0 - 32.0).to_bits(),
            _ => self.rng.u32(..),
        };
        (0..bytes.div_ceil(4)).map(word).flat_map(u32::to_le_bytes).take(bytes as usize).collect()
    }

    pub fn declare_table(&mut self) {
        if self.features.contains(Features::LOADS) {
            let bytes = self.data(TABLE_BYTES);
            if self.keeps_next() {
                self.b.add_table(&bytes);
            }
        }
    }

    fn handle(&mut self, first: usize, element: Value) -> Value {
        let set = DescriptorTable::Set;
        let table = self.choose(&[set(0), set(0), set(0), set(0), set(3), set(7), DescriptorTable::Dynamic]);
        self.b.emit(Inst::new(Op::Buffer, Type::B64, [element]).with_binding(table, descriptor_offset(table, first)))
    }

    fn element(&mut self) -> Item {
        if self.uses(Features::BUFFER_ARRAYS, 50) {
            return self.index_below(ARRAY_LEN as u32);
        }
        Item::new(self.b.u32(self.rng.u32(..ARRAY_LEN as u32)), Kind::WORD, true)
    }

    /// The access to `start + index * stride`, spelt with or without a displacement.
    pub fn indexed(&mut self, space: Space, handle: Value, index: Value, stride: u32, start: i32) -> Access {
        let offset = self.b.mul(index, stride);
        match start != 0 && self.chance(30) {
            true => Access::new(space, handle, self.b.add(offset, start)),
            false => Access::new(space, handle, offset).displaced(start),
        }
    }

    /// As `indexed`, through the buffer's device address. The place must be in range.
    fn addressed(&mut self, buffer: usize, index: Value, stride: u32, start: i32) -> Access {
        let b = self.b;
        let base = b.load(Type::B64, Access::new(Space::Push, Value::NONE, b.u32(buffer as u32 * 8)));
        let (handle, offset, scale) = match self.rng.u32(..4) {
            0 => (b.add(base, b.mul(b.resize(index, Type::B64, false), stride)), b.u32(0), 1),
            1 => (b.add(base, 5000 * stride), b.sub(index, 5000), stride),
            2 => (base, b.mul(index, stride), 1),
            _ => (base, index, stride),
        };
        Access { scale, ..Access::new(Space::Address, handle, offset) }.displaced(start)
    }

    /// A place in range of the output buffer.
    pub fn in_output(&mut self, index: Value, stride: u32, start: i32) -> Access {
        if self.uses(Features::ADDRESSES, 30) {
            return self.addressed(OUTPUT, index, stride, start);
        }
        let handle = self.handle(OUTPUT, self.b.u32(0));
        self.indexed(Space::Buffer, handle, index, stride, start)
    }

    pub fn push_word(&mut self) -> Value {
        let offset = self.b.u32(ADDRESS_BYTES as u32 + 4 * self.rng.u32(..32));
        self.b.load(Type::B32, Access::new(Space::Push, Value::NONE, offset))
    }

    pub fn hidden_zero(&mut self) -> Value {
        let (b, handle) = (self.b, self.handle(ZEROS, self.b.u32(0)));
        b.load(Type::B32, Access::new(Space::Buffer, handle, b.mul(b.input(Op::LocalIndex, 0), 4)))
    }

    /// Some neighbouring components out of `components`, most often all of them in order.
    fn neighbours(&mut self, components: u32) -> Vec<i32> {
        let mut chosen: Vec<_> = (0..components.min(4) as i32).collect();
        if self.chance(40) {
            self.rng.shuffle(&mut chosen);
            chosen.truncate(self.rng.usize(1..=chosen.len()));
        }
        chosen
    }

    fn load_neighbours(&mut self, access: Access, kind: Kind, components: u32, uniform: bool) {
        let widens = !kind.is_float && kind.ty < Type::B32 && self.chance(20);
        let result = if widens { Kind::WORD } else { kind };
        for component in self.neighbours(components) {
            let access = access.displaced(component * kind.ty.bytes() as i32);
            let load = Inst { stored: kind.ty, ..Inst::new(Op::Load, result.ty, []).with_access(access) };
            self.offer(self.b.emit(load), result, uniform);
        }
    }

    pub fn load_input(&mut self) {
        let (b, kind, components) = (self.b, self.number_kind(), self.choose(&[1, 1, 1, 2, 3, 4, 4, 8]));
        let (bytes, flags) = (kind.ty.bytes(), self.choose(&[Flags::empty(), Flags::READ_ONLY, Flags::READ_ONLY]));
        let stride = bytes * components;
        if self.uses(Features::ADDRESSES, 40) {
            let input = self.rng.usize(..2);
            let len = self.buffers.input_bytes[input] / stride;
            let load = |this: &mut Self, index: Item| {
                let access = Access { flags, ..this.addressed(INPUTS + input, index.value, stride, 0) };
                this.load_neighbours(access, kind, components, index.uniform);
            };
            if self.rng.bool() {
                let index = self.index_below(len);
                return load(self, index);
            }
            // Where the test fails the address is wild, so it must not be read on speculation.
            let (index, mark) = (self.index(), self.pool.len());
            return b.when(b.ult(index.value, len), || {
                load(self, index);
                self.close_scope(mark);
            });
        }
        let (index, element) = (self.index(), self.element());
        let (handle, start) = (self.handle(INPUTS, element.value), self.choose(&[0, 0, 0, 1, 2, -1, -3, 16]));
        let access = Access { flags, ..self.indexed(Space::Buffer, handle, index.value, stride, start * bytes as i32) };
        self.load_neighbours(access, kind, components, index.uniform && element.uniform);
        if self.chance(10) {
            self.offer(b.emit(Inst::new(Op::BufferSize, Type::B32, [handle])), Kind::WORD, element.uniform);
        }
    }

    /// Reads push constants or the table, at times past their ends.
    pub fn load_constant(&mut self) {
        let (kind, components) = (self.number_kind(), self.choose(&[1, 1, 2, 4]));
        let stride = kind.ty.bytes() * components;
        let (space, start, index) = match self.rng.bool() {
            true => (Space::Push, ADDRESS_BYTES as i32, self.index_below(160 / stride)),
            false => (Space::Table, 0, self.index()),
        };
        let access = self.indexed(space, Value::NONE, index.value, stride, start);
        self.load_neighbours(access, kind, components, index.uniform);
    }

    pub fn group_number(&self) -> Value {
        let (b, shape) = (self.b, self.shape);
        let place = |axis: usize| b.sub(b.input(Op::GroupId, axis), shape.base[axis]);
        self.linear([0, 1, 2], place, |axis| shape.count[axis])
    }

    /// Numbers the places of a grid, with the first of `axes` running fastest.
    fn linear(&self, axes: [usize; 3], place: impl Fn(usize) -> Value, extent: impl Fn(usize) -> u32) -> Value {
        let mut slowest_first = axes.into_iter().rev().filter(|&axis| extent(axis) > 1);
        let slowest = place(slowest_first.next().unwrap_or(0));
        slowest_first.fold(slowest, |outer, axis| self.b.add(self.b.mul(outer, extent(axis)), place(axis)))
    }

    fn invocation_number(&self, order: Order) -> Value {
        let (b, shape) = (self.b, self.shape);
        let along = |axes| self.linear(axes, |axis| self.position(axis), |axis| shape.size[axis] * shape.count[axis]);
        match order {
            Order::Rows => along([0, 1, 2]),
            Order::Groups => b.add(b.mul(self.group_number(), shape.group_invocations()), b.input(Op::LocalIndex, 0)),
            Order::Backwards => b.sub(b.u32(shape.invocations() - 1), along([0, 1, 2])),
            Order::Columns => along([1, 0, 2]),
            Order::SwappedPairs => b.xor(along([0, 1, 2]), 1),
        }
    }

    fn new_cells(&mut self, buffer: usize, ty: Type, components: u32) -> Cells {
        use Order::*;
        let varied = self.features.intersects(Features::CELLS | Features::EDGES) && self.rng.bool();
        let order = if varied { self.choose(&[Groups, Groups, Backwards, Columns, SwappedPairs]) } else { Rows };
        let start = match buffer {
            OUTPUT => self.buffers.reserve((self.shape.invocations() + 1) * components * ty.bytes()),
            _ => self.choose(&[0, 0, 1, -1, -5]) * ty.bytes() as i32,
        };
        Cells { buffer, start, ty, components, order }
    }

    fn own_cell(&mut self, cells: Cells) -> Access {
        let (number, stride) = (self.invocation_number(cells.order), cells.components * cells.ty.bytes());
        if cells.buffer == OUTPUT {
            return self.in_output(number, stride, cells.start);
        }
        let element = self.element().value;
        let handle = self.handle(cells.buffer, element);
        self.indexed(Space::Buffer, handle, number, stride, cells.start)
    }

    /// Stores a value where nothing else will.
    pub fn output(&mut self, value: Value, ty: Type) {
        let cells = self.new_cells(OUTPUT, ty, 1);
        self.b.store(self.own_cell(cells), value);
    }

    pub fn output_digest(&mut self) {
        if let Some(digest) = self.digest {
            self.droppable(|this| this.output(this.b.get(digest), Type::B32));
        }
    }

    fn some_cells(&mut self) -> Cells {
        let (ty, components) = (self.integer_type(), self.choose(&[1, 1, 2, 3, 4, 4, 5]));
        if !self.features.contains(Features::CELLS) || self.uses(Features::EDGES, 40) {
            let edge = self.buffers.edge.unwrap_or_else(|| self.new_cells(EDGES, ty, components));
            return *self.buffers.edge.insert(edge);
        }
        if self.buffers.cells.is_empty() || self.chance(25) {
            let cells = self.new_cells(OUTPUT, ty, components);
            self.buffers.cells.push(cells);
        }
        self.choose(&self.buffers.cells.clone())
    }

    /// Loads, stores or updates the invocation's own cell, at times as a narrower type.
    pub fn access_cell(&mut self) {
        let (b, cells) = (self.b, self.some_cells());
        let ty = if self.chance(20) { self.integer_type().min(cells.ty) } else { cells.ty };
        let mut components = cells.components * cells.ty.bytes() / ty.bytes();
        let mut access = self.own_cell(cells);
        if access.scale == 1 && self.chance(15) {
            access.offset = b.add(access.offset, b.mul(self.index_below(components).value, ty.bytes()));
            components = 1;
        }
        if self.chance(8) {
            access.flags = Flags::VOLATILE;
        }
        let kind = Kind {
            ty,
            is_float: (Type::B16..=self.limits.widest_float()).contains(&ty) && self.uses(Features::FLOATS, 30),
        };
        if self.limits.atomic_types().contains(&ty) && self.uses(Features::ATOMICS, 30) {
            return self.update_cell(access, ty);
        }
        if self.chance(40) {
            return self.load_neighbours(access, kind, components, false);
        }
        let neighbours = self.neighbours(components);
        let given = if !kind.is_float && ty < Type::B32 && self.chance(20) { Kind::WORD } else { kind };
        let items: Vec<_> = neighbours.iter().map(|_| self.pick_any(given)).collect();
        let values: Vec<_> = items.into_iter().map(|item| self.settled(item)).collect();
        for (component, value) in neighbours.into_iter().zip(values) {
            let store = Inst::new(Op::Store, Type::Void, [Value::NONE, Value::NONE, value]);
            b.emit(Inst { stored: ty, ..store.with_access(access.displaced(component * ty.bytes() as i32)) });
        }
    }

    /// With no other invocation near, any atomic has one outcome.
    fn update_cell(&mut self, access: Access, ty: Type) {
        let (b, kind) = (self.b, Kind::bits(ty));
        let value = self.pick_any(kind).value;
        let update = |op: Op| Inst { stored: ty, ..Inst::new(op, ty, [value; 3]).with_access(access) };
        let old = match self.rng.u32(..5) {
            0 => b.emit(update(Op::Exchange)),
            1 => {
                let mut inst = update(Op::CompareExchange);
                inst.args[3] = b.select(self.pick_any(Kind::BOOL).value, b.load(ty, access), value);
                b.emit(inst)
            }
            2 if self.features.contains(Features::FLOATS) => {
                let [first, second] = [value, b.not(value)].map(|bits| b.convert(Op::UToF, ty, bits));
                b.store(access, first);
                let combine = self.choose(&[Op::FAdd, Op::FMin, Op::FMax]);
                self.atomic(combine, ty, access, second)
            }
            _ => {
                let combine = self.choose(INTEGER_ATOMICS);
                self.atomic(combine, ty, access, value)
            }
        };
        self.offer(old, kind, false);
    }

    pub fn atomic(&self, combine: Op, ty: Type, access: Access, value: Value) -> Value {
        self.b.emit(Inst {
            stored: ty,
            ..Inst::new(Op::Atomic, ty, [value; 3]).with_access(access).with_combine(combine)
        })
    }

    /// A store to one place: of a constant by whoever gets here, or of anything by one invocation of each group.
    pub fn store_once(&mut self) {
        let (b, kind) = (self.b, Kind::bits(self.integer_type()));
        let start = self.buffers.reserve(self.shape.count.iter().product::<u32>() * kind.ty.bytes());
        let access = self.in_output(self.group_number(), kind.ty.bytes(), start);
        if self.rng.bool() {
            return b.store(access, self.constant(kind).value);
        }
        let (value, any) = (self.pick_any(kind).value, self.rng.u32(..self.shape.group_invocations()));
        b.when(b.eq(b.input(Op::LocalIndex, 0), self.choose(&[0, any])), || b.store(access, value));
    }
}
