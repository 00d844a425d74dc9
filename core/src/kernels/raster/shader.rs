//! Copies a shader into the middle of a stage's kernel.

use crate::abi::draw::{LOCATIONS, MAX_COLOUR_TARGETS};
use crate::ir::stage::{Input, Output};
use crate::ir::{Builder, Class, Inst, Module, Op, Rewriter, Space, Value};
use crate::kernels::image::{Action, Operation};
use crate::storage::{Arena, Exhausted};

/// Enough for any port's indices.
const INDICES: usize = 4 * LOCATIONS;
const _: () = assert!(INDICES >= 4 * MAX_COLOUR_TARGETS);
const LONG_OPERATIONS: usize = 48;

pub struct Shader<'a, 'w> {
    rewriter: Rewriter<'a, 'w>,
    entry: Value,
    /// For each port and index. `Value::NONE` is an output that is not given.
    outputs: &'a mut [[Value; INDICES]],
}

impl<'a, 'w> Shader<'a, 'w> {
    pub fn new<'s: 'a>(source: &'a Module<'w>, out: &'a Builder<'w>, arena: &mut Arena<'s>) -> Result<Self, Exhausted> {
        let entry = source.functions().find(|&function| source[function].function_id() == 0);
        Ok(Self {
            rewriter: Rewriter::new(source, out, arena)?,
            entry: entry.expect("a module has an entry point"),
            outputs: arena.slice(Output::COUNT, [Value::NONE; INDICES], "a shader's outputs")?,
        })
    }

    /// Copies all but the entry point's body, which `build` writes in its place.
    pub fn within<T>(mut self, build: impl FnOnce(&mut Self) -> T) -> Result<T, Exhausted> {
        let (source, b, entry) = (self.rewriter.source, self.rewriter.out, self.entry.index());
        (0..=entry).for_each(|index| _ = self.rewriter.copy(Value::at(index)));
        let built = build(&mut self);
        b.ret();
        (source.end(self.entry).index()..source.insts().len())
            .for_each(|index| _ = self.rewriter.copy(Value::at(index)));
        b.status().map(|()| built)
    }

    /// Copies the body. `input` gets each port, its index and its operands.
    pub fn run(&mut self, mut input: impl FnMut(Input, usize, [Value; 2]) -> Value) {
        let source = self.rewriter.source;
        for value in (self.entry.index() + 1..source.end(self.entry).index()).map(Value::at) {
            let inst = self.rewriter.renamed(value);
            match (inst.op, Input::of(&inst), Output::of(&inst)) {
                (Op::Input, Some((port, index)), _) => {
                    self.rewriter.set(value, input(port, index, [inst.args[0], inst.args[1]]))
                }
                (Op::Output, _, Some((port, index))) => self.outputs[port as usize][index] = inst.args[0],
                (Op::Return, ..) => {}
                _ => self.rewriter.set(value, self.rewriter.out.append(inst)),
            }
        }
    }

    /// Once it has run.
    pub fn output(&self, port: Output, index: usize) -> Option<Value> {
        Some(self.outputs[port as usize][index]).filter(|&value| value != Value::NONE)
    }

    /// The outputs from `first` on, with zeroes for those that are not given.
    pub fn outputs<const N: usize>(&self, port: Output, first: usize) -> [Value; N] {
        core::array::from_fn(|index| self.output(port, first + index).unwrap_or(self.rewriter.out.u32(0)))
    }

    pub fn gives(&self, port: Output) -> bool {
        self.contains(|inst| inst.op == Op::Output && Output::of(inst).is_some_and(|(given, _)| given == port))
    }

    /// Whether it writes memory that outlives it.
    pub fn has_effects(&self) -> bool {
        self.contains(|inst| {
            (inst.is_access() && inst.op != Op::Load && inst.space != Space::Private)
                || self.image_operation(inst).is_some_and(|operation| operation.action == Action::Write)
        })
    }

    fn image_operation(&self, inst: &Inst) -> Option<Operation> {
        self.rewriter.source.constant(inst.args[0]).filter(|_| inst.is_image_operation()).and_then(Operation::from_bits)
    }

    pub fn reads_attachments(&self) -> bool {
        self.contains(|inst| {
            inst.is_image_operation() && self.image_operation(inst).is_some_and(|read| read.is_attachment)
        })
    }

    pub fn uses_images(&self) -> bool {
        self.contains(Inst::is_image_operation)
    }

    /// Whether it uses the values of other invocations.
    pub fn needs_helpers(&self) -> bool {
        self.contains(|inst| inst.op == Op::QuadShuffle || inst.op.class() == Class::Subgroup)
    }

    /// Whether its own work outweighs that of the fixed function around it.
    pub fn is_long(&self) -> bool {
        let work = self.rewriter.source.insts().iter().filter(|inst| inst.op.is_arithmetic());
        work.count() >= LONG_OPERATIONS || self.contains(|inst| inst.op == Op::Loop)
    }

    pub fn inputs(&self) -> impl Iterator<Item = (Input, usize)> {
        self.rewriter.source.insts().iter().filter(|inst| inst.op == Op::Input).filter_map(Input::of)
    }

    fn contains(&self, wanted: impl Fn(&Inst) -> bool) -> bool {
        self.rewriter.source.contains(wanted)
    }
}
