//! Switches, as a chain of tests. A case that another falls into stands after a block around that chain.

use spirv::Op;

use super::error::{Cause, Result, require};
use super::flow::{BlockIndex, Task};
use super::ids::Definition;
use super::reader::{Instruction, Operands, literal};
use super::translator::Translator;
use super::types::Number;
use crate::ir::{Type, Value};

/// A block's part in a depth-first search of its function.
#[derive(Clone, Copy)]
pub(super) enum Ranking {
    Unreached,
    Searching {
        parent: Option<BlockIndex>,
        next_successor: u32,
    },
    /// In post-order: lower than that of any block which falls through to it.
    Ranked(u32),
}

/// The blocks that branch to one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WaysIn {
    None,
    Only(BlockIndex),
    Several,
}

#[derive(Clone, Copy)]
pub(super) struct Switch {
    from: BlockIndex,
    default: BlockIndex,
    selector: Value,
    /// Where its cases start in `Flow::cases`.
    first_case: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Case {
    rank: u32,
    target: BlockIndex,
    /// `None` for the default.
    literal: Option<u64>,
}

impl Translator<'_, '_, '_> {
    /// Ranks the blocks of the function whose first label is at `start`. Nothing else says where a default belongs
    /// among cases that fall through.
    pub(super) fn rank_blocks(&mut self, start: usize) -> Result {
        self.note_wide_results(start)?;
        self.block(0).ranking = Ranking::Searching { parent: None, next_successor: 0 };
        let (mut current, mut rank) = (Some(0), 0);
        while let Some(block) = current {
            let Ranking::Searching { parent, next_successor } = self.block(block).ranking else { break };
            let Some(successor) = self.successor(block, next_successor as usize)? else {
                self.block(block).ranking = Ranking::Ranked(rank);
                (current, rank) = (parent, rank + 1);
                continue;
            };
            self.block(block).ranking = Ranking::Searching { parent, next_successor: next_successor + 1 };
            let ways_in = &mut self.block(successor).ways_in;
            let only = WaysIn::Only(block);
            *ways_in = if [WaysIn::None, only].contains(ways_in) { only } else { WaysIn::Several };
            if let Ranking::Unreached = self.block(successor).ranking {
                self.block(successor).ranking = Ranking::Searching { parent: Some(block), next_successor: 0 };
                current = Some(successor);
            }
        }
        Ok(())
    }

    /// The literals of a switch are as wide as its selector, which has not been translated yet.
    fn note_wide_results(&mut self, mut cursor: usize) -> Result {
        loop {
            let Instruction { op, operands } = self.read(&mut cursor)?;
            match (op, operands.0) {
                (Op::FunctionEnd, _) => return Ok(()),
                (_, &[ty, id, ..]) => {
                    if let Definition::Type(ty) = self.ids.get(ty)
                        && self.info(ty).number == Some((Number::Integer, Type::B64))
                    {
                        self.ids.entry_mut(id)?.is_wide = true;
                    }
                }
                _ => {}
            }
        }
    }

    /// The words of a literal and its target.
    fn case_words(&self, selector: u32) -> usize {
        let has_wide_type = self.type_of(selector).is_ok_and(|ty| matches!(self.info(ty).number, Some((_, Type::B64))));
        if has_wide_type || self.ids.entry(selector).is_wide { 3 } else { 2 }
    }

    fn successor(&mut self, block: BlockIndex, nth: usize) -> Result<Option<BlockIndex>> {
        let Some(position) = self.block(block).terminator else { return Ok(None) };
        let Instruction { op, operands } = self.read(&mut (position as usize))?;
        let label = match (op, operands.0) {
            (Op::Branch, [target]) => (nth == 0).then_some(target),
            (Op::BranchConditional, [_, taken, other, ..]) => [taken, other].get(nth).copied(),
            // Last first, so that cases are ranked in the order that they are written.
            (Op::Switch, [selector, targets @ ..]) => targets.iter().step_by(self.case_words(*selector)).nth_back(nth),
            _ => None,
        };
        label.map(|&label| self.block_index(label)).transpose()
    }

    fn add_case(&mut self, label: u32, literal: Option<u64>) -> Result {
        let target = self.block_index(label)?;
        let Ranking::Ranked(rank) = self.block(target).ranking else { return Cause::Id(label, "a case").into() };
        Ok(self.flow.cases.push(Case { rank, target, literal })?)
    }

    pub(super) fn switch(&mut self, from: BlockIndex, operands: Operands) -> Result {
        let ([selector, default], cases) = operands.split()?;
        let (case_words, selector) = (self.case_words(selector), self.integer(selector)?);
        require(cases.0.len() % case_words == 0, "the literals of a switch are not as wide as its selector")?;
        let first_case = self.flow.cases.len();
        self.add_case(default, None)?;
        for case in cases.0.chunks(case_words).filter(|case| case[case_words - 1] != default) {
            self.add_case(case[case_words - 1], Some(literal(&case[..case_words - 1])))?;
        }
        self.flow.cases[first_case..].sort_unstable_by_key(|case| (case.rank, case.literal));
        for index in first_case..self.flow.cases.len() {
            let target = self.flow.cases[index].target;
            if self.block(target).ways_in == WaysIn::Several {
                self.open(target)?;
            }
        }
        self.test_next_case(Switch {
            from,
            default: self.block_index(default)?,
            selector,
            first_case: first_case as u32,
        })
    }

    pub(super) fn test_next_case(&mut self, switch: Switch) -> Result {
        let (b, cases) = (self.b, &mut self.flow.cases);
        let by_target = cases[switch.first_case as usize..].chunk_by(|a, b| a.target == b.target);
        let Some(next) = by_target.rev().find(|cases| cases[0].target != switch.default) else {
            cases.truncate(switch.first_case as usize);
            return self.branch(switch.from, switch.default);
        };
        let (target, literals) = (next[0].target, next.iter().filter_map(|case| case.literal));
        let condition = literals.map(|literal| b.eq(switch.selector, literal)).reduce(|either, or| b.or(either, or));
        while cases.len() > switch.first_case as usize
            && cases.last().is_some_and(|last| [target, switch.default].contains(&last.target))
        {
            cases.pop();
        }
        self.fork(switch.from, condition.unwrap_or(b.bool(false)), target, Task::Switch(switch))
    }
}
