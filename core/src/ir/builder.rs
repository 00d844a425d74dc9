//! Writes a module, keeping its structure valid and dropping what cannot be reached.

use core::cell::RefCell;

use super::{Class, Flags, Inst, Interface, Module, Op, Space, Type, Value, evaluate, simplify};
use crate::storage::{Arena, Exhausted, List};

/// A block that can be jumped to.
pub type Label = Value;

/// Appends instructions to a module. Methods take `&self` so that calls nest like the expression they build.
///
/// Constant operations and branches always fold, and unreachable code is dropped: its values are `Undef`.
/// Running out of room is remembered, and reported by [`Builder::status`] and [`Builder::finish`].
pub struct Builder<'w>(RefCell<State<'w>>);

struct State<'w> {
    module: Module<'w>,
    links: List<'w, Links>,
    /// Heads of the hash chains of instructions.
    buckets: List<'w, Value>,
    /// Open-addressed indices of constants; 0 is free.
    constant_slots: List<'w, u32>,
    open: List<'w, Open>,
    /// The innermost construct that was really emitted.
    scope: Value,
    /// For each space, the first instruction whose loaded value is still good.
    fresh_from: [usize; Space::ALL.len()],
    params: ParamSource,
    pending_args: usize,
    reachable: bool,
    optimising: bool,
    failure: Option<Exhausted>,
}

#[derive(Clone, Copy)]
struct Links {
    scope: Value,
    same_hash: Value,
}

#[derive(Clone, Copy)]
enum Open {
    Emitted(Value),
    /// An `If` that is always taken, or anything in unreachable code.
    Transparent,
    /// An `If` that is never taken.
    Skipped,
}

/// What the next `param` is.
#[derive(Clone, Copy)]
enum ParamSource {
    Plain,
    Block {
        block: Value,
        position: usize,
    },
    /// The block is gone, and its one jump left its arguments from this index on.
    Dissolved(usize),
}

impl<'w> Builder<'w> {
    /// Workspace for each instruction of capacity.
    pub const BYTES_PER_INST: usize = Module::BYTES_PER_INST + size_of::<Links>() + size_of::<Open>() + 64;
    const MIN_TABLE: usize = 512;
    /// Slots of a hash table for each entry. In a fuller one, mispredicted probes are a fifth of a compile.
    const SPARSITY: usize = 4;
    /// Looking further along a hash chain would make crafted input quadratic.
    const MAX_PROBES: usize = 8;

    /// A builder with room for `capacity` instructions, ready for a front end.
    pub fn new(arena: &mut Arena<'w>, capacity: usize) -> Result<Self, Exhausted> {
        let capacity = capacity.max(Self::MIN_TABLE);
        let builder = Self(RefCell::new(State {
            module: Module::new(arena, capacity)?,
            links: arena.list(capacity, "instructions")?,
            buckets: arena.list(capacity * 2 * Self::SPARSITY, "instructions")?,
            constant_slots: arena.list(capacity * 2 * Self::SPARSITY, "constants")?,
            open: arena.list(capacity, "nested constructs")?,
            scope: Value::NONE,
            fresh_from: [0; Space::ALL.len()],
            params: ParamSource::Plain,
            pending_args: 0,
            reachable: true,
            optimising: false,
            failure: None,
        }));
        builder.0.borrow_mut().reset(0)?;
        Ok(builder)
    }

    /// Starts a new version of `source`. From here on the builder also simplifies and merges equal instructions.
    pub fn start_rewriting(&self, source: &Module) -> Result<(), Exhausted> {
        let state = &mut *self.0.borrow_mut();
        state.reset(source.insts.len())?;
        state.optimising = true;
        state.module.interface = source.interface;
        state.module.tables.extend_from_slice(&source.tables)
    }

    /// Hands over what was built, and takes the old content of `module` as its storage.
    pub fn finish(&self, module: &mut Module<'w>) -> Result<(), Exhausted> {
        self.status()?;
        core::mem::swap(&mut self.0.borrow_mut().module, module);
        Ok(())
    }

    #[inline]
    pub fn status(&self) -> Result<(), Exhausted> {
        self.0.borrow().failure.map_or(Ok(()), Err)
    }

    pub fn set_interface(&self, interface: Interface) {
        self.0.borrow_mut().module.interface = interface;
    }

    /// Appends to `Space::Table`, and gives the offset of the first byte.
    pub fn add_table(&self, bytes: &[u8]) -> u32 {
        let state = &mut *self.0.borrow_mut();
        let offset = state.module.tables.len();
        let outcome = state.module.tables.extend_from_slice(bytes);
        state.note(outcome);
        offset as u32
    }

    /// As [`Self::add_table`], unless one of the latest tables of that length has the same bytes.
    pub fn share_table(&self, bytes: &[u8]) -> u32 {
        let earlier = self.inspect(|module| {
            let back = module.tables.rchunks(bytes.len()).take(Self::MAX_PROBES).position(|table| table == bytes)?;
            Some((module.tables.len() - (back + 1) * bytes.len()) as u32)
        });
        earlier.unwrap_or_else(|| self.add_table(bytes))
    }

    /// Looks at what has been built so far.
    #[inline]
    pub fn inspect<R>(&self, look: impl FnOnce(&Module<'w>) -> R) -> R {
        look(&self.0.borrow().module)
    }

    #[inline]
    pub fn inst(&self, value: Value) -> Inst {
        self.inspect(|module| module[value])
    }

    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.inspect(|module| module.ty(value))
    }

    /// The bits of a `Const`.
    #[inline]
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        self.inspect(|module| module.constant(value))
    }

    /// Whether control can get to the next instruction. It cannot after a terminator.
    #[inline]
    pub fn is_reachable(&self) -> bool {
        self.0.borrow().reachable
    }

    /// Keeps the low bits that `ty` has.
    pub fn constant(&self, ty: Type, bits: u64) -> Value {
        self.0.borrow_mut().intern(Op::Const, ty, bits & ty.mask())
    }

    pub fn undef(&self, ty: Type) -> Value {
        self.0.borrow_mut().intern(Op::Undef, ty, 0)
    }

    /// Appends any instruction outside `Class::Structure`, and gives its value or an equal one.
    pub fn emit(&self, mut inst: Inst) -> Value {
        let mut state = self.0.borrow_mut();
        if let Some(bits) = state.fold(&inst) {
            return state.intern(Op::Const, inst.ty, bits);
        }
        if !state.reachable {
            return state.intern(Op::Undef, inst.ty, 0);
        }
        if !state.optimising {
            return state.push(inst);
        }
        drop(state);
        simplify::simplify(self, &mut inst).unwrap_or_else(|| self.0.borrow_mut().push_or_reuse(inst))
    }

    pub fn begin_function(&self, id: u32) {
        let state = &mut *self.0.borrow_mut();
        state.forget_memory();
        state.begin(Inst::new(Op::Function, Type::Void, []).with_imm(id.into()));
    }

    pub fn begin_block(&self) -> Label {
        self.0.borrow_mut().begin(Inst::new(Op::Block, Type::Void, []).with_imm(Value::NONE.bits().into()))
    }

    pub fn begin_if(&self, condition: Value, flags: Flags) {
        let state = &mut *self.0.borrow_mut();
        if !state.reachable || !condition.is_constant() {
            state.begin(Inst::new(Op::If, Type::Void, [condition]).with_flags(flags));
            return;
        }
        state.reachable = state.module[condition].imm != 0;
        let outcome = state.open.push(if state.reachable { Open::Transparent } else { Open::Skipped });
        state.note(outcome);
    }

    /// Takes the pending arguments as the first values of its parameters.
    pub fn begin_loop(&self, flags: Flags) {
        let state = &mut *self.0.borrow_mut();
        state.forget_memory();
        state.begin(Inst::new(Op::Loop, Type::Void, []).with_flags(flags));
    }

    /// Closes the innermost construct, whose sequence must have had its terminator.
    pub fn end(&self) {
        self.0.borrow_mut().end();
    }

    /// The next parameter of the function, loop or call just begun, or of the block just ended.
    pub fn param(&self, ty: Type) -> Value {
        self.0.borrow_mut().param(ty)
    }

    /// The next argument of the jump, loop, repeat, return or call that follows. Emit nothing else in between.
    pub fn arg(&self, value: Value) {
        let state = &mut *self.0.borrow_mut();
        let count = state.pending_args + 1;
        state.push(Inst::new(Op::Arg, Type::Void, [value]));
        state.pending_args = count;
    }

    pub fn jump(&self, block: Label) {
        let state = &mut *self.0.borrow_mut();
        if state.reachable {
            let links = (state.pending_args as u64) << 32 | state.module[block].imm;
            let jump = state.push(Inst::new(Op::Jump, Type::Void, [block]).with_imm(links));
            state.module.insts[block.index()].imm = jump.bits().into();
        }
        (state.reachable, state.pending_args) = (false, 0);
    }

    pub fn repeat(&self) {
        self.terminate(Op::Repeat);
    }

    pub fn ret(&self) {
        self.terminate(Op::Return);
    }

    pub fn call(&self, id: u32) {
        self.push_call(Inst::new(Op::Call, Type::Void, []).with_imm(id.into()));
    }

    pub fn call_indirect(&self, address: Value) {
        self.push_call(Inst::new(Op::CallIndirect, Type::Void, [address]));
    }

    /// Appends any instruction whose operands are values of this module, as the method for its kind would.
    pub fn append(&self, inst: Inst) -> Value {
        match inst.op {
            Op::Nop => {}
            Op::Function => self.begin_function(inst.function_id()),
            Op::Block => return self.begin_block(),
            Op::If => self.begin_if(inst.args[0], inst.flags),
            Op::Loop => self.begin_loop(inst.flags),
            Op::End => self.end(),
            Op::Param => return self.param(inst.ty),
            Op::Arg => self.arg(inst.args[0]),
            Op::Jump => self.jump(inst.args[0]),
            Op::Repeat | Op::Return => self.terminate(inst.op),
            Op::Call | Op::CallIndirect => self.push_call(inst),
            Op::Const => return self.constant(inst.ty, inst.imm),
            Op::Undef => return self.undef(inst.ty),
            _ => return self.emit(inst),
        }
        Value::NONE
    }

    fn terminate(&self, op: Op) {
        let state = &mut *self.0.borrow_mut();
        state.push(Inst::new(op, Type::Void, []));
        state.reachable = false;
    }

    fn push_call(&self, call: Inst) {
        let state = &mut *self.0.borrow_mut();
        state.push(call);
        state.forget_memory();
    }
}

fn mix(words: [u64; 3]) -> usize {
    // Both halves of each product, so that every bit of a word reaches the low bits.
    let spread = |word: u64, factor: u64| {
        let product = u128::from(word) * u128::from(factor);
        product as u64 ^ (product >> 64) as u64
    };
    (spread(words[0] ^ words[1].rotate_left(17), 0x9e37_79b9_7f4a_7c15) ^ spread(words[2], 0xd1b5_4a32_d192_ed03))
        as usize
}

impl State<'_> {
    fn reset(&mut self, expected_insts: usize) -> Result<(), Exhausted> {
        self.module.insts.clear();
        self.module.constants.clear();
        self.module.tables.clear();
        self.links.clear();
        self.open.clear();
        self.buckets.clear();
        self.constant_slots.clear();
        (self.scope, self.params, self.pending_args, self.reachable) = (Value::NONE, ParamSource::Plain, 0, true);
        self.forget_memory();
        let buckets = expected_insts.max(Builder::MIN_TABLE) * Builder::SPARSITY;
        self.buckets.resize(buckets.next_power_of_two(), Value::NONE)?;
        self.constant_slots.resize(Builder::MIN_TABLE, 0)?;
        self.module.constants.push(Inst::new(Op::Undef, Type::Void, []))
    }

    /// After a failure everything counts as unreachable, so nothing more is written.
    fn note(&mut self, outcome: Result<(), Exhausted>) {
        if let Err(failure) = outcome {
            self.failure.get_or_insert(failure);
            self.reachable = false;
        }
    }

    fn forget_memory(&mut self) {
        self.fresh_from.fill(self.module.insts.len());
    }

    fn constant_slot(&self, op: Op, ty: Type, bits: u64) -> usize {
        let last = self.constant_slots.len() - 1;
        let mut slot = mix([op as u64, ty as u64, bits]) & last;
        loop {
            let held = &self.module.constants[self.constant_slots[slot] as usize];
            if self.constant_slots[slot] == 0 || (held.imm == bits && held.ty == ty && held.op == op) {
                return slot;
            }
            slot = (slot + 1) & last;
        }
    }

    fn intern(&mut self, op: Op, ty: Type, bits: u64) -> Value {
        if ty == Type::Void {
            return Value::NONE;
        }
        let slot = self.constant_slot(op, ty, bits);
        if self.constant_slots[slot] != 0 {
            return Value::constant_at(self.constant_slots[slot] as usize);
        }
        let index = self.module.constants.len();
        let outcome = self.add_constant(slot, Inst::new(op, ty, []).with_imm(bits));
        self.note(outcome);
        outcome.map_or(Value::NONE, |()| Value::constant_at(index))
    }

    fn add_constant(&mut self, slot: usize, constant: Inst) -> Result<(), Exhausted> {
        self.module.constants.push(constant)?;
        let count = self.module.constants.len();
        self.constant_slots[slot] = count as u32 - 1;
        if count * Builder::SPARSITY > self.constant_slots.len() {
            self.constant_slots.resize(self.constant_slots.len() * 2, 0)?;
            self.constant_slots.fill(0);
            for index in 1..count {
                let Inst { op, ty, imm, .. } = self.module.constants[index];
                let slot = self.constant_slot(op, ty, imm);
                self.constant_slots[slot] = index as u32;
            }
        }
        Ok(())
    }

    #[inline]
    fn fold(&self, inst: &Inst) -> Option<u64> {
        if !inst.op.is_arithmetic() || !inst.args[..3].iter().all(|arg| arg.is_constant()) {
            return None;
        }
        let operands = [0, 1, 2].map(|position| self.module[inst.args[position]].imm);
        Some(evaluate(inst, self.module.ty(inst.args[0]), operands))
    }

    #[inline]
    fn push(&mut self, inst: Inst) -> Value {
        (self.params, self.pending_args) = (ParamSource::Plain, 0);
        if self.reachable {
            let value = Value::at(self.module.insts.len());
            let links = Links { scope: self.scope, same_hash: Value::NONE };
            match self.module.insts.push(inst).and_then(|()| self.links.push(links)) {
                Ok(()) => return value,
                failure => self.note(failure),
            }
        }
        self.intern(Op::Undef, inst.ty, 0)
    }

    fn push_or_reuse(&mut self, inst: Inst) -> Value {
        let disturbed = inst.disturbs();
        if disturbed != 0 {
            for space in Space::ALL.into_iter().filter(|space| disturbed & space.bit() != 0) {
                self.fresh_from[space as usize] = self.module.insts.len();
            }
            return self.push(inst);
        }
        let oldest = match inst.op.class() {
            Class::Effect | Class::Subgroup => return self.push(inst),
            Class::Read if !inst.flags.contains(Flags::READ_ONLY) => self.fresh_from[inst.space as usize],
            _ => 0,
        };
        let [a, b, c, _] = inst.args.map(|arg| u64::from(arg.bits()));
        let bucket = mix([a << 32 | b, c << 8 | inst.op as u64, inst.imm]) & (self.buckets.len() - 1);
        let mut candidate = self.buckets[bucket];
        for _ in 0..Builder::MAX_PROBES {
            if candidate == Value::NONE || candidate.index() < oldest {
                break;
            }
            if self.module[candidate] == inst && self.is_visible(candidate) {
                return candidate;
            }
            candidate = self.links[candidate.index()].same_hash;
        }
        let value = self.push(inst);
        if !value.is_constant() {
            self.links[value.index()].same_hash = core::mem::replace(&mut self.buckets[bucket], value);
        }
        value
    }

    fn is_visible(&self, value: Value) -> bool {
        if value.is_constant() {
            return true;
        }
        let mut scope = self.links[value.index()].scope;
        while self.module[scope].op == Op::Nop {
            scope = self.links[scope.index()].scope;
        }
        scope == Value::NONE || self.module.end(scope).index() == 0
    }

    fn begin(&mut self, opener: Inst) -> Value {
        let construct = self.push(opener);
        let outcome = self.open.push(if self.reachable { Open::Emitted(construct) } else { Open::Transparent });
        self.note(outcome);
        if self.reachable {
            self.scope = construct;
        }
        construct
    }

    fn end(&mut self) {
        debug_assert!(!self.reachable, "a sequence has no terminator");
        if self.failure.is_some() {
            return;
        }
        let construct = match self.open.pop() {
            Some(Open::Emitted(construct)) => construct,
            Some(Open::Skipped) => return self.reachable = true,
            Some(Open::Transparent) | None => return,
        };
        self.scope = self.links[construct.index()].scope;
        let op = self.module[construct].op;
        if op == Op::Block && self.dissolve(construct) {
            return;
        }
        self.reachable = true;
        let end = self.push(Inst::new(Op::End, Type::Void, [construct]));
        self.module.insts[construct.index()].imm |= (end.index() as u64) << 32;
        match op {
            Op::Loop => self.reachable = false,
            Op::Block => self.params = ParamSource::Block { block: construct, position: 0 },
            _ => {}
        }
    }

    /// Removes a block that nothing jumps to, or only its last instruction.
    fn dissolve(&mut self, block: Value) -> bool {
        let last = Value::at(self.module.insts.len() - 1);
        let mut jumps = self.module.jumps(block);
        let (latest, earlier) = (jumps.next(), jumps.next());
        drop(jumps);
        match (latest, earlier) {
            (None, _) => {}
            (Some(jump), None) if jump == last => {
                let first_arg = self.module.args(jump).start;
                self.module.insts[first_arg..].iter_mut().for_each(|inst| inst.op = Op::Nop);
                (self.params, self.reachable) = (ParamSource::Dissolved(first_arg), true);
            }
            _ => return false,
        }
        self.module.insts[block.index()].op = Op::Nop;
        true
    }

    fn param(&mut self, ty: Type) -> Value {
        let source = if self.reachable { self.params } else { ParamSource::Plain };
        if let ParamSource::Dissolved(index) = source {
            self.params = ParamSource::Dissolved(index + 1);
            return self.module.insts[index].args[0];
        }
        let param = self.push(Inst::new(Op::Param, ty, []));
        let ParamSource::Block { block, position } = source else { return param };
        self.params = ParamSource::Block { block, position: position + 1 };
        let module = &self.module;
        let mut incoming = module.jumps(block).map(|jump| module.insts[module.args(jump).start + position].args[0]);
        let only = incoming.next().filter(|&first| self.optimising && incoming.all(|other| other == first));
        only.filter(|&only| self.is_visible(only)).unwrap_or(param)
    }
}
