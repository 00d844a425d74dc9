//! Functions and calls.

use spirv::Op;

use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::ids::Definition;
use super::reader::{Instruction, Operands};
use super::translator::Translator;
use super::types::{Kind, Members, TypeId};
use super::values::Object;
use crate::ir::{Value, Variable};

#[derive(Clone, Copy)]
pub(super) struct Function {
    /// The word after its `OpFunction`.
    pub start: usize,
    result: TypeId,
    parameters: Members,
    pub visit: Visit,
    /// Whether it, or any that it calls, can kill the invocation.
    pub kills: bool,
    /// Its id in the IR, once it is called.
    id: Option<u32>,
}

/// How far the survey has come with a function.
#[derive(Clone, Copy)]
pub(super) enum Visit {
    NotYet,
    Inside { caller: u32, resume: usize },
    Done,
}

impl Translator<'_, '_, '_> {
    pub(super) fn declare_function(&mut self, operands: Operands, start: usize) -> Result {
        let [_, id, _, ty] = operands.take()?;
        let Kind::Function { result, parameters } = self.info(self.ids.ty(ty)?).kind else {
            return Cause::Id(ty, "a function type").into();
        };
        self.ids.define(id, Definition::Function(self.functions.len() as u32))?;
        Ok(self.functions.push(Function { start, result, parameters, visit: Visit::NotYet, kills: false, id: None })?)
    }

    pub(super) fn function(&self, id: u32) -> Result<u32> {
        match self.ids.get(id) {
            Definition::Function(index) => Ok(index),
            _ => Cause::Id(id, "a function").into(),
        }
    }

    /// Gives a function's id in the IR, and sees that it will be translated.
    fn request(&mut self, index: u32) -> Result<u32> {
        let next = self.called.len() as u32;
        let id = *self.functions[index as usize].id.get_or_insert(next);
        if id == next {
            self.called.push(index)?;
        }
        Ok(id)
    }

    pub(super) fn translate_functions(&mut self, entry: u32) -> Result {
        let Function { result, parameters, .. } = self.functions[entry as usize];
        require(parameters.len == 0 && self.info(result).scalars == 0, "the entry point has parameters or a result")?;
        let (constants, mut id) = (self.scalars.len(), self.request(entry)?);
        while let Some(&index) = self.called.get(id as usize) {
            self.scalars.truncate(constants);
            self.pointers.clear();
            self.translate_function(index, id)?;
            id += 1;
        }
        Ok(())
    }

    fn translate_function(&mut self, index: u32, id: u32) -> Result {
        let (b, function) = (self.b, self.functions[index as usize]);
        self.ids.scope = index;
        b.begin_function(id);
        let body = self.read_parameters(function)?;
        let result = self.declare_slots(function.result)?;
        self.scan_body(body)?;
        if id == 0 {
            self.set_killed(false);
            self.initialise_globals()?;
        }
        self.translate_body(result)?;
        if id == 0 {
            self.give_outputs()?;
        }
        let values = self.read_slots(result)?;
        self.scalars[self.range(values)].iter().for_each(|&value| b.arg(value));
        b.ret();
        b.end();
        Ok(b.status()?)
    }

    /// Gives the position of the first block.
    fn read_parameters(&mut self, function: Function) -> Result<usize> {
        const WRONG_COUNT: &str = "a function's parameters do not match its type";
        let (b, mut cursor, mut parameters) = (self.b, function.start, function.parameters.indices());
        loop {
            let Instruction { op, operands } = self.read(&mut cursor)?;
            match op {
                Op::FunctionParameter => {
                    let member = parameters.next().ok_or(Cause::Invalid(WRONG_COUNT))?;
                    let object = self.generate(self.members[member].ty, |width| b.param(width))?;
                    self.define_object(operands.take::<2>()?[1], object)?;
                }
                Op::Label => return require(parameters.is_empty(), WRONG_COUNT).map(|()| self.position),
                Op::FunctionEnd => return Cause::Invalid("a function has no body").into(),
                _ => {}
            }
        }
    }

    pub(super) fn call(&mut self, operation: Operation) -> Result {
        let b = self.b;
        let ([callee], arguments) = operation.operands.split()?;
        let index = self.function(callee)?;
        let Function { result, parameters, kills, .. } = self.functions[index as usize];
        require(arguments.0.len() == parameters.len as usize, "a call has the wrong number of arguments")?;
        // Nothing may be emitted between two arguments, so all are made first.
        self.parts.clear();
        for (&argument, member) in arguments.0.iter().zip(parameters.indices()) {
            let ty = self.members[member].ty;
            let first = self.scalars_as(argument, ty)?.start as u32;
            self.parts.push(Object { ty, first })?;
        }
        self.parts.iter().flat_map(|&part| &self.scalars[self.range(part)]).for_each(|&value| b.arg(value));
        b.call(self.request(index)?);
        let values = self.generate(result, |width| b.param(width))?;
        if kills && !self.may_linger() {
            self.return_if_killed();
        }
        self.define_pushed(operation.id, Object { ty: operation.ty, ..values })
    }

    /// Makes a `Local` for each scalar of a type: the slots of a phi or a result.
    pub(super) fn declare_slots(&mut self, ty: TypeId) -> Result<Object> {
        let b = self.b;
        self.generate(ty, |width| b.variable(width).local)
    }

    pub(super) fn read_slots(&mut self, slots: Object) -> Result<Object> {
        let object = self.begin_object(slots.ty);
        for index in 0..self.list_widths(slots.ty)? {
            let local = self.scalars[slots.first as usize + index];
            self.scalars.push(self.b.get(Variable { local, ty: self.leaf(index).width }))?;
        }
        Ok(object)
    }

    pub(super) fn clear_slots(&mut self, slots: Object) -> Result {
        for index in 0..self.list_widths(slots.ty)? {
            let (local, ty) = (self.scalars[slots.first as usize + index], self.leaf(index).width);
            self.b.set(Variable { local, ty }, self.b.constant(ty, 0));
        }
        Ok(())
    }

    pub(super) fn write_slots(&mut self, slots: Object, value: u32) -> Result {
        let values = self.scalars_as(value, slots.ty)?;
        let set = |(&local, &value): (&Value, &Value)| self.b.set(Variable { local, ty: self.b.ty(value) }, value);
        self.scalars[self.range(slots)].iter().zip(&self.scalars[values]).for_each(set);
        Ok(())
    }
}
