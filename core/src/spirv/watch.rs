//! What a watched shader gets: marks for the checks, and its prints.

use core::mem::offset_of;

use spirv::ExecutionModel;

use super::error::Result;
use super::ids::{Definition, InstructionSet};
use super::reader::Operands;
use super::translator::Translator;
use super::types::Number;
use crate::abi::watch::{Board, MAX_PRINTED_WORDS, PRINT_HEADER_WORDS, PRINTED_SCALAR_WORDS};
use crate::ir::stage::Input;
use crate::ir::{Access, Flags, Inst, Op, Space, Type, Value};

/// An index and the length that it should be below. Of several, the first that is not.
pub(super) type Bound = Option<[Value; 2]>;

impl Translator<'_, '_, '_> {
    #[inline]
    pub(super) fn is_checked(&self) -> bool {
        self.options.watch.is_some_and(|watch| watch.findings.is_some())
    }

    pub(super) fn also_below(&self, bound: Bound, index: Value, len: Value) -> Bound {
        let (b, new) = (self.b, [self.b.resize(index, Type::B32, true), len]);
        if b.as_constant(b.ult(new[0], len)) == Some(1) {
            return bound;
        }
        Some(bound.map_or(new, |old| [0, 1].map(|part| b.select(b.ult(old[0], old[1]), new[part], old[part]))))
    }

    /// Says that what follows comes from the instruction in hand.
    pub(super) fn mark(&self, bound: Bound, flags: Flags) {
        if !self.is_checked() {
            return;
        }
        let b = self.b;
        let [index, len] = bound.unwrap_or([b.u32(0), b.u32(1)]);
        let pixel = |axis| b.convert(Op::FToS, Type::B32, b.stage_input(Input::FragCoord, axis));
        let (is_real, [low, high]) = match self.options.model {
            ExecutionModel::Fragment => (b.not(self.is_helper()), [0, 1].map(pixel)),
            ExecutionModel::Vertex => {
                (b.bool(true), [Input::VertexIndex, Input::InstanceIndex].map(|port| b.stage_input(port, 0)))
            }
            _ => (b.bool(true), [b.u32(0); 2]),
        };
        let mark = Inst::new(Op::Mark, Type::Void, [index, len, is_real, b.join(low, high)]);
        b.emit(mark.with_imm(self.position as u64).with_flags(flags));
    }

    /// An instruction of a non-semantic set, which does nothing unless it is `debugPrintfEXT` and someone watches.
    pub(super) fn print(&mut self, operands: Operands) -> Result {
        let [_, _, set] = operands.take()?;
        let is_print = matches!(self.ids.get(set), Definition::Import(InstructionSet::Printf));
        let Some(watch) = self.options.watch.filter(|_| is_print) else { return Ok(()) };
        let (b, arguments) = (self.b, operands.split::<5>()?.1.0);
        let mut count = 0;
        for &id in arguments {
            let info = self.info(self.type_of(id)?);
            count += info.number.map_or(0, |_| info.scalars);
        }
        let board =
            |field: usize| Access::new(Space::Address, b.constant(Type::B64, watch.board + field as u64), b.u32(0));
        self.unless_helper(Space::Address, |this| {
            let words = b.constant(Type::B64, (PRINT_HEADER_WORDS + PRINTED_SCALAR_WORDS * count).into());
            b.store(board(offset_of!(Board, has_news)), b.u32(1));
            let start = b.atomic(Op::Add, board(offset_of!(Board, printed_words)), words);
            let done = b.begin_block();
            b.jump_if(b.not(b.ule(b.add(start, words), MAX_PRINTED_WORDS as u64)), done);
            let mut to =
                Access { offset: b.resize(start, Type::B32, false), scale: 4, ..board(offset_of!(Board, prints)) };
            let mut put = |words: [Value; 3]| {
                for word in words {
                    b.store(to, word);
                    to = to.displaced(4);
                }
            };
            put([watch.number, this.position as u32, count].map(|word| b.u32(word)));
            for &id in arguments {
                let Some((number, width)) = this.info(this.type_of(id)?).number else { continue };
                for &scalar in this.numbers(id, number)?.iter() {
                    let (bits, wide) = match number {
                        Number::Float if width == Type::B64 => (0, scalar),
                        Number::Float => (0, b.convert(Op::FToF, Type::B64, scalar)),
                        Number::Bool => (u32::BITS, b.select(scalar, b.constant(Type::B64, 1), 0)),
                        Number::Integer => (width.bits(), b.resize(scalar, Type::B64, false)),
                    };
                    let [low, high] = b.halves(wide);
                    put([b.u32(bits), low, high]);
                }
            }
            b.jump(done);
            b.end();
            Ok(())
        })
    }
}
