//! Gives every access a surface or an address, and at most 32 bits.
//!
//! The handle of a buffer that has an entry in the binding table is the number of that entry, and its surface checks
//! the range. That of any other is the address of its descriptor, and the code checks.

use core::mem::offset_of;

use super::subgroup::first_lane;
use super::{Lowering, end_with, leave, leave_if, repeat_until};
use crate::abi::gen9::Parameter;
use crate::abi::{BufferDescriptor, MAX_PUSH_CONSTANT_BYTES};
use crate::eu::layout::{Extra, Input, STATELESS};
use crate::ir::uniformity::{Scope, Uniformity};
use crate::ir::{Access, Builder, Class, Flags, Inst, Module, Op, Space, Type, Value};
use crate::storage::{Arena, Exhausted};

/// The word of `r0` whose high bits say where the thread's scratch memory is.
const SCRATCH_WORD: u8 = 5;
const SCRATCH_ALIGNMENT: u32 = 1 << 10;
const MAX_EARLY_LOADS: usize = 32;

pub(super) fn find_shared_handles<'a>(module: &Module, arena: &mut Arena<'a>) -> Result<&'a [bool], Exhausted> {
    let is_picked =
        |inst: &Inst| (inst.op == Op::Buffer && !inst.args[0].is_constant()) || module.uses_chosen_buffer(inst);
    if !module.contains(is_picked) {
        return Ok(&[]);
    }
    let shared = arena.slice(module.insts().len(), false, "uniformity")?;
    let mut scope = arena.scope();
    let uniformity = Uniformity::analyse(module, Scope::Group, 0, &mut scope)?;
    module.iter().for_each(|(value, _)| shared[value.index()] = uniformity.is_uniform(value));
    Ok(shared)
}

impl Lowering<'_, '_> {
    /// Loads the first constants of uniform buffers at the start, where neighbours share a message. The builder finds
    /// these loads again when the shader's own come.
    pub(super) fn fetch_parameters(&mut self) {
        let (b, source) = (self.b, self.source);
        let is_parameter = |load: &&Inst| {
            let is_steady = load.op == Op::Load && load.space == Space::Buffer && load.flags == Flags::READ_ONLY;
            let buffer = &source[load.args[0]];
            is_steady && load.args[1].is_constant() && buffer.op == Op::Buffer && buffer.args[0].is_constant()
        };
        for load in source.insts().iter().filter(is_parameter).take(MAX_EARLY_LOADS) {
            if let Some(entry) = self.layout.entry_of(source, &source[load.args[0]]) {
                let (handle, offset) = (b.constant(Type::B64, entry.into()), b.append(source[load.args[1]]));
                in_words(b, &load.with_access(Access { handle, offset, ..load.access() }));
            }
        }
    }

    pub(super) fn handle(&mut self, old: Value, element: Value) -> Value {
        let (b, buffer) = (self.b, &self.source[old]);
        let wide = |word| b.resize(word, Type::B64, false);
        match self.layout.entry_of(self.source, buffer) {
            Some(entry) if buffer.args[0].is_constant() => wide(b.u32(entry)),
            Some(first) => wide(b.add(element, first)),
            None => {
                let (table, offset) = buffer.binding();
                let [low, high] =
                    [false, true].map(|high| self.pushed(Input::Word(Parameter::TableAddress { table, high })));
                b.add(b.join(low, high), wide(b.add(b.mul(element, size_of::<BufferDescriptor>() as u32), offset)))
            }
        }
    }

    /// The entry that `handle` names, which is the first operand of `user` in the source.
    fn entry(&self, user: Value, handle: Value) -> Option<Value> {
        let (origin, entry) = (&self.source[self.source[user].args[0]], self.b.resize(handle, Type::B32, false));
        match origin.op {
            Op::Buffer => self.layout.entry_of(self.source, origin).map(|_| entry),
            _ => self.layout.buffer_entries.checked_sub(1).map(|last| self.b.umin(entry, last)),
        }
    }

    pub(super) fn buffer_size(&mut self, old: Value, handle: Value) -> Value {
        let b = self.b;
        let Some(entry) = self.entry(old, handle) else {
            let done = b.begin_block();
            leave_if(b, b.eq(handle, 0), done, || [b.u32(0)]);
            leave(b, done, [descriptor_word(b, handle, offset_of!(BufferDescriptor, size))]);
            return end_with(b, Type::B32);
        };
        match b.as_constant(entry).and_then(|entry| self.layout.size_input(entry as u32)) {
            Some(number) => b.emit(Inst::new(Op::Pushed, Type::B32, []).with_imm(number as u64)),
            None => {
                let sizes = self.extra(Extra::Sizes);
                b.load(
                    Type::B32,
                    Access { flags: Flags::READ_ONLY, ..Access::new(Space::Buffer, sizes, b.shl(entry, 2)) },
                )
            }
        }
    }

    fn extra(&mut self, extra: Extra) -> Value {
        self.b.constant(Type::B64, self.layout.extra_entry(extra).into())
    }

    pub(super) fn access(&mut self, old: Value, inst: &Inst) -> Value {
        let (b, access) = (self.b, inst.access());
        match access.space {
            Space::Buffer => match self.entry(old, access.handle) {
                Some(entry) => self.through_entry(old, inst, entry),
                None => through_descriptor(b, inst),
            },
            Space::Address => {
                let distance = b.mul(b.resize(access.offset, Type::B64, true), access.scale);
                in_words(b, &inst.with_access(at_address(b, b.add(access.handle, distance), access)))
            }
            Space::Private => in_words_with(b, inst, |word| self.private(old, word)),
            Space::Push if access.offset.is_constant() => in_words_with(b, inst, |word| self.push_constant(word)),
            Space::Push | Space::Table => {
                let handle = self.extra(if access.space == Space::Push { Extra::Push } else { Extra::Tables });
                let flags = Flags::READ_ONLY;
                in_words(b, &inst.with_access(Access { space: Space::Buffer, handle, flags, ..access }))
            }
            Space::Shared | Space::Engine | Space::Frame => in_words(b, inst),
        }
    }

    /// A message names one surface, so lanes that may name several take turns.
    fn through_entry(&self, old: Value, inst: &Inst, entry: Value) -> Value {
        let b = self.b;
        let with = |entry| {
            in_words(b, &inst.with_access(Access { handle: b.resize(entry, Type::B64, false), ..inst.access() }))
        };
        if entry.is_constant() || self.shared_handles.get(self.source[old].args[0].index()) == Some(&true) {
            return with(entry);
        }
        let done = b.begin_block();
        b.begin_loop(Flags::empty());
        let served = b.emit(Inst::new(Op::Shuffle, Type::B32, [entry, first_lane(b)]));
        leave_if(b, b.eq(entry, served), done, || [with(served)]);
        b.repeat();
        b.end();
        end_with(b, inst.ty)
    }

    fn push_constant(&mut self, load: &Inst) -> Value {
        let (b, access) = (self.b, load.access());
        let offset = (b.inst(access.offset).imm as u32).wrapping_add_signed(access.displacement);
        if offset > MAX_PUSH_CONSTANT_BYTES as u32 - load.stored.bytes() {
            return b.u32(0);
        }
        let word = self.pushed(Input::Word(Parameter::Push(offset & !3)));
        b.and(b.ushr(word, offset % 4 * 8), load.stored.mask())
    }

    /// The lanes' copies of each private word lie side by side, in registers or in the thread's scratch memory.
    fn private(&mut self, old: Value, inst: &Inst) -> Value {
        let (b, access, local) = (self.b, inst.access(), &self.source[self.source[old].args[0]]);
        let offset = b.add(access.offset, access.displacement);
        let (start, bytes, offset) = match local.op {
            Op::Local => (access.handle, local.imm as u32, offset),
            _ => (b.u32(0), self.layout.private_bytes, b.add(access.handle, offset)),
        };
        let Some(last_word) = bytes.checked_sub(4) else { return b.undef(inst.ty) };
        let row = b.mul(b.add(b.and(b.umin(offset, last_word), !3), start), self.layout.lanes);
        let column = b.shl(self.lane(), 2);
        let word = if self.layout.private_in_registers {
            let names_row = inst.op == Op::Store || row.is_constant();
            Access::new(Space::Private, b.u32(0), if names_row { row } else { b.add(column, row) })
        } else {
            let scratch = b.and(self.pushed(Input::Header(SCRATCH_WORD)), SCRATCH_ALIGNMENT.wrapping_neg());
            let own = b.add(b.add(scratch, self.pushed(Input::SpillBytes)), column);
            Access::new(Space::Buffer, b.constant(Type::B64, STATELESS.into()), b.add(own, row))
        };
        if inst.op == Op::Load {
            return b.and(b.load(Type::B32, word), inst.stored.mask());
        }
        b.store(word, inst.args[2]);
        Value::NONE
    }
}

/// The offset is undefined, so that the builder leaves the address whole.
fn at_address(b: &Builder, address: Value, like: Access) -> Access {
    let sum = b.inst(address);
    let addend =
        b.as_constant(sum.args[1]).filter(|_| sum.op == Op::Add).and_then(|bits| i16::try_from(bits as i64).ok());
    let near = addend.and_then(|addend| Some((sum.args[0], like.displacement.checked_add(addend.into())?)));
    let (handle, displacement) = near.unwrap_or((address, like.displacement));
    Access { displacement, flags: like.flags, ..Access::new(Space::Address, handle, b.undef(Type::B32)) }
}

fn descriptor_word(b: &Builder, descriptor: Value, offset: usize) -> Value {
    let field = Access { flags: Flags::READ_ONLY, ..Access::new(Space::Address, descriptor, Value::NONE) };
    b.load(Type::B32, at_address(b, descriptor, field.displaced(offset as i32)))
}

fn through_descriptor(b: &Builder, inst: &Inst) -> Value {
    let (access, done) = (inst.access(), b.begin_block());
    let nothing = || [b.constant(inst.ty, 0)];
    leave_if(b, b.eq(access.handle, 0), done, nothing);
    let (address, size) = (offset_of!(BufferDescriptor, address), offset_of!(BufferDescriptor, size));
    let [low, high, size] = [address, address + 4, size].map(|field| descriptor_word(b, access.handle, field));
    let offset = b.add(access.offset, access.displacement);
    leave_if(b, b.or(b.ule(size, offset), b.ult(b.sub(size, offset), inst.stored.bytes())), done, nothing);
    let address = b.add(b.join(low, high), b.resize(offset, Type::B64, false));
    leave(b, done, [in_words(b, &inst.with_access(at_address(b, address, Access { displacement: 0, ..access })))]);
    end_with(b, inst.ty)
}

fn in_words(b: &Builder, inst: &Inst) -> Value {
    match inst.op {
        Op::Atomic if !has_message(inst.combine) => exchange_until_unchanged(b, inst),
        _ => in_words_with(b, inst, |word| b.emit(*word)),
    }
}

/// Builds an access from ones whose values are `B32`, which `emit` builds.
fn in_words_with(b: &Builder, inst: &Inst, mut emit: impl FnMut(&Inst) -> Value) -> Value {
    let (value, is_load) = (inst.args[2], inst.op == Op::Load);
    let mut word = |stored, displacement, value| {
        let (ty, args) = (if is_load { Type::B32 } else { Type::Void }, [Value::NONE, Value::NONE, value, Value::NONE]);
        emit(&Inst { ty, stored, args, ..*inst }.with_access(inst.access().displaced(displacement)))
    };
    match (inst.op, inst.stored) {
        (Op::Load, Type::B64) => b.join(word(Type::B32, 0, value), word(Type::B32, 4, value)),
        (Op::Load, Type::Bool) if inst.ty == Type::Bool => b.ne(word(Type::B32, 0, value), 0),
        (Op::Load, stored) => b.resize(word(stored, 0, value), inst.ty, false),
        (Op::Store, Type::B64) => {
            let [low, high] = b.halves(value);
            word(Type::B32, 0, low);
            word(Type::B32, 4, high)
        }
        (Op::Store, stored) if b.ty(value) == Type::Bool => word(stored, 0, b.select(value, b.u32(1), 0)),
        (Op::Store, stored) => word(stored, 0, b.resize(value, Type::B32, false)),
        _ => emit(inst),
    }
}

fn has_message(combine: Op) -> bool {
    combine.class() == Class::Bitwise || matches!(combine, Op::Add | Op::UMin | Op::UMax | Op::SMin | Op::SMax)
}

fn exchange_until_unchanged(b: &Builder, atomic: &Inst) -> Value {
    let access = atomic.access();
    let [old] = repeat_until(b, [b.load(Type::B32, Access { flags: Flags::VOLATILE, ..access })], |[expected]| {
        let new = b.binary_with(atomic.combine, expected, atomic.args[2], Flags::empty());
        let exchange = Inst::new(Op::CompareExchange, Type::B32, [Value::NONE, Value::NONE, new, expected]);
        let found = b.emit(Inst { stored: Type::B32, ..exchange.with_access(access) });
        ([found], b.eq(found, expected))
    });
    old
}
