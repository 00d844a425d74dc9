//! Writes a finding.

use core::mem::offset_of;

use crate::abi::watch::{Board, Fault, Finding};
use crate::ir::{Access, Builder, Flags, Inst, Op, Space, Type, Value};

/// The instruction of the module that is being checked.
#[derive(Clone, Copy)]
pub struct Site<'a, 'w> {
    pub b: &'a Builder<'w>,
    board: u64,
    findings: u64,
    is_compute: bool,
    position: u64,
    /// Helpers may go astray as they like.
    is_real: Value,
    who: Value,
}

impl<'a, 'w> Site<'a, 'w> {
    pub fn new(b: &'a Builder<'w>, board: u64, findings: u64, is_compute: bool) -> Self {
        Self { b, board, findings, is_compute, position: 0, is_real: b.bool(false), who: b.constant(Type::B64, 0) }
    }

    #[must_use]
    pub fn moved_to(self, mark: &Inst) -> Self {
        Self { position: mark.imm, is_real: mark.args[2], who: mark.args[3], ..self }
    }

    fn at(&self, address: u64) -> Access {
        Access::new(Space::Address, self.b.constant(Type::B64, address), self.b.u32(0))
    }

    pub fn board(&self, field: usize) -> Access {
        self.at(self.board + field as u64)
    }

    pub fn finding(&self, fault: Fault, field: usize) -> Access {
        let slot = self.position + u64::from(fault.slot());
        self.at(self.findings + slot * size_of::<Finding>() as u64).displaced(field as i32)
    }

    pub fn report(&self, fault: Fault, is_wrong: Value, numbers: impl FnOnce() -> [Value; 2]) {
        let b = self.b;
        let volatile = |access| Access { flags: Flags::VOLATILE, ..access };
        let state = volatile(self.finding(fault, offset_of!(Finding, state)));
        let write = || {
            let who = if self.is_compute {
                [(Op::LocalIndex, 0), (Op::GroupId, 0), (Op::GroupId, 1), (Op::GroupId, 2)]
                    .map(|(op, axis)| b.input(op, axis))
            } else {
                let [first, second] = b.halves(self.who);
                [first, second, b.u32(0), b.u32(0)]
            };
            let words = [b.u32(fault as u32)].into_iter().chain(numbers()).chain(who);
            for (at, word) in (offset_of!(Finding, fault)..).step_by(4).zip(words) {
                b.store(self.finding(fault, at), word);
            }
            for flag in [state, volatile(self.at(self.findings)), volatile(self.board(offset_of!(Board, has_news)))] {
                b.store(flag, b.u32(Finding::WRITTEN));
            }
        };
        let is_wrong = b.and(is_wrong, self.is_real);
        if b.as_constant(is_wrong) != Some(0) {
            b.seldom(is_wrong, || {
                b.when(b.eq(b.load(Type::B32, state), 0), || {
                    b.when(b.eq(b.atomic(Op::Or, state, b.u32(Finding::CLAIMED)), 0), write);
                });
            });
        }
    }
}

/// The first of several candidates for one finding that is wrong.
pub struct Earliest {
    is_wrong: Value,
    numbers: [Value; 2],
}

impl Earliest {
    pub fn new(b: &Builder) -> Self {
        Self { is_wrong: b.bool(false), numbers: [b.u32(0); 2] }
    }

    pub fn add(&mut self, b: &Builder, is_wrong: Value, numbers: [Value; 2]) {
        self.numbers = [0, 1].map(|index| b.select(self.is_wrong, self.numbers[index], numbers[index]));
        self.is_wrong = b.or(self.is_wrong, is_wrong);
    }

    pub fn report(&self, site: &Site, fault: Fault) {
        site.report(fault, self.is_wrong, || self.numbers);
    }
}
