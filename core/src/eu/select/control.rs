//! Branches, calls and barriers.

use super::fences::Memories;
use super::flags::{Bits, Flags};
use super::memory::Addresses;
use super::{Selector, header, unsigned, word};
use crate::abi::gen9::Part;
use crate::eu::layout::SHARED_MEMORY;
use crate::eu::machine::{Alu, Inst, Kind, Label, Opcode, Operand, Ty};
use crate::ir::{Class, Op, Value};
use crate::storage::Exhausted;

/// The word of `r0` that names the group's barrier.
const BARRIER_WORD: u32 = 2;

impl Selector<'_, '_, '_> {
    /// Gives a function its labels, and the registers through which it is called.
    pub(super) fn declare(&mut self, function: Value) {
        let (module, end) = (self.module, self.module.end(function));
        for labelled in [function, end] {
            self.labels[labelled.index()] = self.code.add_label(None, false);
        }
        if module[function].function_id() == 0 {
            return;
        }
        let link = self.scalar(Ty::D);
        self.values[function.index()] = self.of_kind(link, Kind::Linkage);
        for index in module.params(function).chain(self.results(function)) {
            let inst = &module.insts()[index];
            let vector = self.vector(unsigned(if inst.op == Op::Arg { module.ty(inst.args[0]) } else { inst.ty }));
            self.values[index] = self.of_kind(vector, Kind::Linkage);
        }
    }

    /// The `Arg`s of its `Return`.
    fn results(&self, function: Value) -> core::ops::Range<usize> {
        let last = Value::at(self.module.end(function).index() - 1);
        if self.module[last].op == Op::Return { self.module.args(last) } else { 0..0 }
    }

    fn of_kind(&mut self, operand: Operand, kind: Kind) -> Operand {
        operand.reg().into_iter().for_each(|reg| self.code[reg].kind = kind);
        operand
    }

    fn within(&self) -> Label {
        self.open.last().map_or(Label(0), |&(_, label)| label)
    }

    fn place(&mut self, label: Opcode) {
        self.flags = Flags::default();
        self.code.push(Inst::bare(label));
    }

    pub(super) fn control(&mut self, value: Value) -> Result<(), Exhausted> {
        let (module, inst) = (self.module, &self.module[value]);
        match inst.op {
            Op::Function => {
                self.open.push((value, self.labels[module.end(value).index()]))?;
                self.begin_function(value);
            }
            Op::Block => {
                let label = self.begin(value, self.uniformity.diverges(value));
                self.open.push((value, label))?;
            }
            Op::If => {
                // A uniform condition that only sends the lanes to wait for others can be that jump's own.
                let first =
                    module.insts()[value.index() + 1..].iter().find(|inst| !matches!(inst.op, Op::Arg | Op::Nop));
                let only_leaves =
                    first.is_some_and(|first| first.op == Op::Jump && self.uniformity.diverges(first.args[0]));
                let diverges = self.uniformity.diverges(value) || only_leaves;
                let skips =
                    self.predicate(inst.args[0], if diverges { Bits::Active } else { Bits::First }).inverted_if(true);
                let label = self.begin(value, diverges);
                let branch = Inst::bare(Opcode::Branch { target: label, within: label, all: false });
                self.code.push(Inst { predicate: Some(skips), ..branch });
                self.open.push((value, label))?;
            }
            Op::Loop => {
                let label = self.begin(value, false);
                self.pass_args(value, value);
                self.place(if module.back_edge(value).is_some() { Opcode::Loop(label) } else { Opcode::Label(label) });
                self.open.push((value, self.within()))?;
            }
            Op::Repeat => {
                let looped = self.open.last().map_or(value, |&(looped, _)| looped);
                self.pass_args(value, looped);
                self.code.push(Inst::bare(Opcode::Repeat { head: self.labels[looped.index()], exit: None }));
            }
            Op::Jump => self.jump(value),
            Op::End => self.end(value),
            Op::Call => self.call(value),
            Op::Return => {
                for (result, arg) in module.args(value).zip(module.arg_values(value)) {
                    let source = self.source(arg, self.values[result].ty);
                    self.emit(Alu::Mov, self.values[result], [source]);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn begin_function(&mut self, function: Value) {
        let module = self.module;
        self.place(Opcode::Label(self.labels[function.index()]));
        let uses_floats = |inst: &crate::ir::Inst| {
            [inst.op, inst.combine].iter().any(|op| matches!(op.class(), Class::Float | Class::FloatCompare))
                || matches!(inst.op, Op::FToF | Op::ToHalf | Op::FromHalf)
        };
        if module[function].function_id() == 0 && module.contains(uses_floats) {
            self.code.push(Inst::bare(Opcode::KeepDenormals));
        }
        self.addresses = Addresses::default();
        if self.layout.private_in_registers {
            self.declare_private();
        }
        if self.layout.threads() > 1 {
            let id_bits = if self.code.part == Part::IceLake { 0x7f00_0000 } else { 0x8f00_0000 };
            self.barrier_message = self.registers(1, Ty::UD);
            self.emit_unmasked(Alu::And, 8, self.barrier_message, [header(BARRIER_WORD), word(id_bits)]);
        }
    }

    /// Gives a construct its label, and its parameters their registers.
    fn begin(&mut self, construct: Value, diverges: bool) -> Label {
        let label = self.code.add_label(Some(self.within()), diverges);
        self.labels[construct.index()] = label;
        if self.module[construct].op != Op::If {
            for param in self.module.params(construct).map(Value::at) {
                let operand = self.destination(param, Ty::UD);
                self.of_kind(operand, Kind::Param(label));
            }
        }
        label
    }

    fn end(&mut self, end: Value) {
        let construct = self.module[end].args[0];
        self.open.pop();
        match self.module[construct].op {
            Op::Loop => {}
            Op::Function => {
                let is_entry = self.module[construct].function_id() == 0;
                let link = self.values[construct.index()];
                self.code.push(Inst::new(if is_entry { Opcode::End } else { Opcode::Return }, Operand::NONE, [link]));
                self.place(Opcode::Label(self.labels[end.index()]));
            }
            _ => self.place(Opcode::Label(self.labels[construct.index()])),
        }
    }

    fn pass_args(&mut self, user: Value, owner: Value) {
        let module = self.module;
        // All sources first, since one may need an instruction and the copies must stand together.
        for (index, arg) in module.args(user).zip(module.arg_values(user)) {
            self.values[index] = self.source(arg, unsigned(module.ty(arg)));
        }
        for (param, index) in (module.params_start(owner)..).zip(module.args(user)) {
            self.code.push(self.inst(Opcode::Copy, self.values[param], [self.values[index]]));
        }
    }

    fn jump(&mut self, jump: Value) {
        let block = self.module[jump].args[0];
        self.pass_args(jump, block);
        // The hardware wants a predicate even where all go, and the condition that led here may still be in a flag.
        let around =
            self.open.last().map(|&(construct, _)| &self.module[construct]).filter(|around| around.op == Op::If);
        let predicate = around.filter(|_| self.uniformity.diverges(block)).and_then(|branch| {
            let (condition, inverted) = self.affirmed(branch.args[0]);
            Some(self.flags.find(condition, Bits::Active)?.inverted_if(inverted))
        });
        let branch = Opcode::Branch { target: self.labels[block.index()], within: self.within(), all: true };
        self.code.push(Inst { predicate, ..Inst::bare(branch) });
    }

    fn call(&mut self, call: Value) {
        let module = self.module;
        let Some(callee) = self.functions.get(module[call].function_id()) else { return };
        for (param, arg) in module.params(callee).zip(module.arg_values(call)) {
            let source = self.source(arg, self.values[param].ty);
            self.emit(Alu::Mov, self.values[param], [source]);
        }
        let (from, to) = (self.labels[module.end(callee).index()], self.code.add_label(None, false));
        self.code.push(Inst::new(Opcode::Link { from, to }, self.values[callee.index()], []));
        self.code.push(Inst::bare(Opcode::Call(self.labels[callee.index()])));
        self.place(Opcode::Label(to));
        let mut results = self.results(callee);
        for param in module.params(call).map(Value::at) {
            let dst = self.destination(param, unsigned(module.ty(param)));
            let result = results.next().map_or(word(0), |result| self.values[result]);
            self.emit(Alu::Mov, dst, [result]);
        }
    }

    pub(super) fn synchronise(&mut self, value: Value) {
        for (memory, entry) in [(Memories::GLOBAL, 0), (Memories::SHARED, SHARED_MEMORY as u8)] {
            if self.fences[value.index()].contains(memory) {
                let reply = self.registers(1, Ty::UD);
                self.code.push(Inst::new(Opcode::Fence(entry), reply, []));
            }
        }
        if self.module[value].op == Op::Barrier && self.layout.threads() > 1 {
            self.layout.has_barrier = true;
            self.code.push(Inst::new(Opcode::Barrier, Operand::NONE, [self.barrier_message]));
        } else {
            // It keeps the scheduler from moving accesses past.
            let label = self.code.add_label(None, false);
            self.place(Opcode::Label(label));
        }
    }
}
