//! Structured control flow.
//!
//! A merge block, a continue target or a case that another falls into gets an IR block, whose end is where its code
//! goes; a branch to it is a jump. Any other block has one way in, and its code goes where that branch is.
//! The back edge of a loop jumps to an IR block around the loop's content, which the builder dissolves.

use spirv::Op;

use super::dispatch::Operation;
use super::error::{Cause, Result, require};
use super::ids::Definition;
use super::reader::{Instruction, Operands};
use super::switches::{Case, Ranking, Switch, WaysIn};
use super::translator::Translator;
use super::types::Number;
use super::values::Object;
use crate::ir::{Flags, Label, Value};
use crate::storage::{Arena, List};

/// An index into `Flow::blocks`.
pub(super) type BlockIndex = u32;

#[derive(Clone, Copy)]
pub(super) struct Block {
    id: u32,
    /// The word after its label.
    start: u32,
    /// Where its merge instruction is.
    merge: Option<u32>,
    /// Where its last instruction is.
    pub terminator: Option<u32>,
    /// Where a branch to it jumps, while that IR block is open.
    pub label: Option<Label>,
    is_translated: bool,
    /// Whether a branch has jumped to it. An invocation that lingers comes with none.
    is_branched_to: bool,
    pub ranking: Ranking,
    pub ways_in: WaysIn,
}

/// What one edge gives one phi.
#[derive(Clone, Copy)]
struct Move {
    /// The ids of the edge's two blocks.
    edge: (u32, u32),
    slots: Object,
    value: u32,
    position: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Task {
    Enter(BlockIndex),
    Branch {
        from: BlockIndex,
        to: BlockIndex,
    },
    EndIf,
    /// Tests for the next case.
    Switch(Switch),
    /// Ends the IR block that branches to this block jump to, and enters it.
    Arrive(BlockIndex),
    /// Ends the loop with this header.
    Repeat(BlockIndex),
}

/// The function being translated.
pub(super) struct Flow<'a> {
    pub blocks: List<'a, Block>,
    /// Sorted by edge.
    moves: List<'a, Move>,
    /// What is left to do, last first.
    pub tasks: List<'a, Task>,
    /// Those not yet tested, of each switch that is open.
    pub cases: List<'a, Case>,
    /// Where a return jumps.
    pub exit: Label,
    open_loops: u32,
}

impl<'a> Flow<'a> {
    pub fn new(blocks: usize, words: usize, arena: &mut Arena<'a>) -> Result<Self> {
        Ok(Self {
            blocks: arena.list_up_to(blocks, "SPIR-V blocks")?,
            moves: arena.list_up_to(words / 2, "SPIR-V phis")?,
            tasks: arena.list_up_to(3 * blocks + 1, "nested SPIR-V constructs")?,
            cases: arena.list_up_to(words / 2, "SPIR-V switch cases")?,
            exit: Value::NONE,
            open_loops: 0,
        })
    }
}

fn is_terminator(op: Op) -> bool {
    use Op::*;
    matches!(op, Branch | BranchConditional | Switch | Return | ReturnValue | Unreachable | Kill | TerminateInvocation)
}

impl Translator<'_, '_, '_> {
    pub(super) fn block_index(&self, id: u32) -> Result<BlockIndex> {
        match self.ids.get(id) {
            Definition::Block(index) => Ok(index),
            _ => Cause::Id(id, "a block of this function").into(),
        }
    }

    pub(super) fn block(&mut self, index: BlockIndex) -> &mut Block {
        &mut self.flow.blocks[index as usize]
    }

    /// Finds the blocks of a function from its first label on, and makes the `Local`s of its variables and phis.
    pub(super) fn scan_body(&mut self, mut cursor: usize) -> Result {
        self.flow.blocks.clear();
        self.flow.moves.clear();
        let mut has_switch = false;
        let start = cursor;
        loop {
            let Instruction { op, operands } = self.read(&mut cursor)?;
            let position = self.position as u32;
            match (op, self.flow.blocks.last_mut()) {
                (Op::Label | Op::FunctionEnd, Some(Block { terminator: None, .. })) => {
                    return Cause::Invalid("a block does not end in a branch or a return").into();
                }
                (Op::FunctionEnd, _) => break,
                (Op::Label, _) => self.declare_block(operands.take::<1>()?[0], cursor as u32)?,
                (Op::Variable, _) => self.place_private(self.local_variable(operands.take::<2>()?[1])? as usize)?,
                (Op::Phi, Some(&mut Block { id, .. })) => self.declare_phi(operands, id)?,
                (Op::SelectionMerge | Op::LoopMerge, Some(block)) => block.merge = Some(position),
                (_, Some(block)) if is_terminator(op) => {
                    require(block.terminator.replace(position).is_none(), "a block ends twice")?;
                    has_switch |= op == Op::Switch;
                }
                _ => {}
            }
        }
        self.flow.moves.sort_unstable_by_key(|step| (step.edge, step.position));
        if has_switch { self.rank_blocks(start) } else { Ok(()) }
    }

    fn declare_block(&mut self, id: u32, start: u32) -> Result {
        self.ids.define(id, Definition::Block(self.flow.blocks.len() as u32))?;
        let ranking = Ranking::Unreached;
        Ok(self.flow.blocks.push(Block {
            id,
            start,
            merge: None,
            terminator: None,
            label: None,
            is_translated: false,
            is_branched_to: false,
            ranking,
            ways_in: WaysIn::None,
        })?)
    }

    fn declare_phi(&mut self, operands: Operands, block: u32) -> Result {
        let ([ty, id], sources) = operands.split()?;
        let slots = self.declare_slots(self.ids.ty(ty)?)?;
        for &[value, parent] in sources.0.as_chunks().0 {
            self.flow.moves.push(Move { edge: (parent, block), slots, value, position: self.position as u32 })?;
        }
        self.ids.define(id, Definition::Phi(slots))
    }

    /// A phi's value is read once, here, so the moves of an edge cannot disturb each other.
    pub(super) fn phi(&mut self, operation: Operation) -> Result {
        let Definition::Phi(slots) = self.ids.get(operation.id) else { return Cause::Id(operation.id, "a phi").into() };
        let object = self.read_slots(slots)?;
        self.ids.entry_mut(operation.id)?.definition = Definition::Object(object);
        Ok(())
    }

    /// Translates the blocks. A return writes the slots of `result`, and arrives at the end.
    pub(super) fn translate_body(&mut self, result: Object) -> Result {
        let b = self.b;
        self.flow.exit = b.begin_block();
        self.flow.tasks.push(Task::Enter(0))?;
        while let Some(task) = self.flow.tasks.pop() {
            match task {
                Task::Enter(block) => self.enter(block, result)?,
                Task::Branch { from, to } => self.branch(from, to)?,
                Task::EndIf => b.end(),
                Task::Switch(switch) => self.test_next_case(switch)?,
                Task::Arrive(block) => {
                    self.block(block).label = None;
                    b.end();
                    if self.block(block).is_branched_to {
                        self.flow.tasks.push(Task::Enter(block))?;
                    } else if b.is_reachable() {
                        self.go_on_killed()?;
                    }
                }
                Task::Repeat(header) => {
                    self.block(header).label = None;
                    self.flow.open_loops -= 1;
                    b.end();
                    b.repeat();
                    b.end();
                }
            }
        }
        b.end();
        Ok(())
    }

    /// From here until the tasks that are pushed next are done, a branch to `block` is a jump.
    pub(super) fn open(&mut self, block: BlockIndex) -> Result {
        if self.block(block).label.is_none() {
            self.clear_phis(block)?;
            self.block(block).label = Some(self.b.begin_block());
            self.flow.tasks.push(Task::Arrive(block))?;
        }
        Ok(())
    }

    /// Shows that a block's phis keep nothing from before here. Otherwise every loop around would carry each of them.
    fn clear_phis(&mut self, block: BlockIndex) -> Result {
        let mut cursor = self.block(block).start as usize;
        while let Instruction { op: op @ (Op::Phi | Op::Line | Op::NoLine), operands } = self.read(&mut cursor)? {
            if op == Op::Phi
                && let Definition::Phi(slots) = self.ids.get(operands.take::<2>()?[1])
            {
                self.clear_slots(slots)?;
            }
        }
        Ok(())
    }

    fn enter(&mut self, index: BlockIndex, result: Object) -> Result {
        let b = self.b;
        if !b.is_reachable() {
            return Ok(b.status()?);
        }
        let block = *self.block(index);
        self.position = block.start as usize;
        require(!block.is_translated, "control flow is not structured")?;
        self.block(index).is_translated = true;
        let selection_merge = self.open_loop(index)?;
        let mut cursor = block.start as usize;
        let Instruction { op, operands } = loop {
            let instruction = self.read(&mut cursor)?;
            if is_terminator(instruction.op) {
                break instruction;
            }
            self.execute(instruction)?;
        };
        selection_merge.map_or(Ok(()), |merge| self.open(merge))?;
        match op {
            Op::Branch => return self.branch(index, self.block_index(operands.take::<1>()?[0])?),
            Op::BranchConditional => return self.branch_conditionally(index, operands, selection_merge),
            Op::Switch => return self.switch(index, operands),
            Op::ReturnValue => self.write_slots(result, operands.take::<1>()?[0])?,
            Op::Return | Op::Unreachable => {}
            _ => {
                self.require_fragment()?;
                self.set_killed(true);
                return self.go_on_killed();
            }
        }
        b.jump(self.flow.exit);
        Ok(())
    }

    pub(super) fn may_linger(&self) -> bool {
        self.discards.lingers() && self.flow.open_loops == 0
    }

    /// Leaves the function, or if the invocation may linger, only the innermost construct.
    fn go_on_killed(&mut self) -> Result {
        let mut label = None;
        if self.may_linger() {
            let tasks = &self.flow.tasks;
            let nearest = tasks.iter().rposition(|task| matches!(task, Task::Arrive(_))).unwrap_or(0);
            if let Some(&Task::Arrive(block)) = tasks.get(nearest) {
                label = self.flow.blocks[block as usize].label;
            }
            self.spend(tasks.len() - nearest)?;
        }
        self.b.jump(label.unwrap_or(self.flow.exit));
        Ok(())
    }

    /// Begins the loop that a block heads, if any. If it heads a selection instead, gives the merge block.
    fn open_loop(&mut self, header: BlockIndex) -> Result<Option<BlockIndex>> {
        let Some(position) = self.block(header).merge else { return Ok(None) };
        let Instruction { op, operands } = self.read(&mut (position as usize))?;
        let [merge, continue_target] = operands.take()?;
        let merge = self.block_index(merge)?;
        if op == Op::SelectionMerge {
            return Ok(Some(merge));
        }
        require(merge != header, "a loop is its own merge block")?;
        if self.may_linger() {
            self.return_if_killed();
        }
        self.flow.open_loops += 1;
        self.open(merge)?;
        self.b.begin_loop(Flags::empty());
        self.block(header).label = Some(self.b.begin_block());
        self.flow.tasks.push(Task::Repeat(header))?;
        self.open(self.block_index(continue_target)?)?;
        Ok(None)
    }

    pub(super) fn branch(&mut self, from: BlockIndex, to: BlockIndex) -> Result {
        if !self.b.is_reachable() {
            return Ok(());
        }
        let edge = (self.block(from).id, self.block(to).id);
        let mut next = self.flow.moves.partition_point(|step| step.edge < edge);
        while let Some(&Move { slots, value, position, .. }) =
            self.flow.moves.get(next).filter(|step| step.edge == edge)
        {
            self.position = position as usize;
            self.write_slots(slots, value)?;
            next += 1;
        }
        self.block(to).is_branched_to = true;
        match self.block(to).label {
            Some(label) => self.b.jump(label),
            None => self.flow.tasks.push(Task::Enter(to))?,
        }
        Ok(())
    }

    fn branch_conditionally(&mut self, from: BlockIndex, operands: Operands, merge: Option<BlockIndex>) -> Result {
        let [condition, taken, other] = operands.take()?;
        let condition = self.scalar(condition, Number::Bool)?;
        let (taken, other) = (self.block_index(taken)?, self.block_index(other)?);
        if taken == other {
            return self.branch(from, taken);
        }
        // A selection falls through to its merge block. Otherwise the `If` takes the way that leads furthest out.
        let inverts = match (merge, self.block(taken).label, self.block(other).label) {
            (Some(merge), ..) => taken == merge,
            (None, Some(taken), Some(other)) => other < taken,
            (None, _, other) => other.is_some(),
        };
        let (condition, inside, to) =
            if inverts { (self.b.not(condition), other, taken) } else { (condition, taken, other) };
        self.fork(from, condition, inside, Task::Branch { from, to })
    }

    pub(super) fn fork(&mut self, from: BlockIndex, condition: Value, inside: BlockIndex, after: Task) -> Result {
        self.b.begin_if(condition, Flags::empty());
        self.flow.tasks.extend_from_slice(&[after, Task::EndIf])?;
        self.branch(from, inside)
    }
}
