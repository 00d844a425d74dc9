//! Which invocations run which step next.

use core::ops::ControlFlow;
use core::sync::atomic::{AtomicU32, Ordering};

use super::{Group, Step};
use crate::ir::Op;

/// In place of the step that an invocation waits at.
const RUNNING: u32 = u32::MAX;

impl Group<'_> {
    /// Runs the group to its end, or breaks off if the dispatch is cancelled.
    pub(super) fn run(&mut self) -> ControlFlow<()> {
        let entry = self.code.header.entry as usize;
        self.waiting.fill(entry as u32);
        let mut index = self.resume_from(entry);
        loop {
            let step = &self.code.steps[index];
            let target = step.imm as usize;
            index = match step.op() {
                Op::Nop | Op::Const | Op::Function | Op::Block | Op::End | Op::Param => index + 1,
                Op::Arg => {
                    self.copy(step.args[0] as usize, index);
                    index + 1
                }
                Op::If => {
                    let condition = self.row(step.args[0] as usize);
                    self.park(target, |invocation| condition[invocation].get() == 0);
                    if self.active_count == 0 { self.resume_from(index) } else { index + 1 }
                }
                Op::Jump => {
                    self.pass_args(index, target);
                    self.park(target, |_| true);
                    self.resume_from(index)
                }
                Op::Loop => self.pass_args(index, index),
                Op::Repeat if self.is_cancelled() => return ControlFlow::Break(()),
                Op::Repeat => self.pass_args(index, target),
                Op::Call => self.call(index, target),
                Op::CallIndirect => self.call_indirect(index, step),
                Op::Return if target == entry => return ControlFlow::Continue(()),
                Op::Return => {
                    let call = self.row(target)[0].get() as usize;
                    self.pass_args(index, call);
                    self.park(call + 1, |_| true);
                    self.resume_from(call)
                }
                _ => {
                    self.compute(index, step);
                    index + 1
                }
            };
        }
    }

    fn is_cancelled(&self) -> bool {
        // SAFETY: the caller of `run` promises that the flag is a live `AtomicU32`.
        unsafe { AtomicU32::from_ptr(self.arguments.cancel_flag as *mut u32) }.load(Ordering::Relaxed) != 0
    }

    /// Makes the running invocations that `leaves` picks wait at `target`.
    fn park(&mut self, target: usize, leaves: impl Fn(usize) -> bool) {
        for position in 0..core::mem::take(&mut self.active_count) {
            let invocation = self.active[position];
            if leaves(invocation as usize) {
                self.waiting[invocation as usize] = target as u32;
            } else {
                self.active[self.active_count] = invocation;
                self.active_count += 1;
            }
        }
    }

    /// With none running, wakes the invocations that wait nearest to `from`, at or after it, and gives their step.
    ///
    /// Some always wait in the current function, and so are nearer than those in its callers.
    fn resume_from(&mut self, from: usize) -> usize {
        let distance = self.waiting.iter().map(|step| step.wrapping_sub(from as u32)).min().unwrap_or(0);
        let nearest = distance.wrapping_add(from as u32);
        self.active_count = 0;
        for (invocation, step) in self.waiting.iter_mut().enumerate().filter(|(_, step)| **step == nearest) {
            *step = RUNNING;
            self.active[self.active_count] = invocation as u32;
            self.active_count += 1;
        }
        nearest as usize
    }

    fn copy(&self, from: usize, to: usize) {
        let from = self.row(from);
        self.define(to, |invocation| from[invocation].get());
    }

    /// Hands the arguments before `user` to the parameters after `owner`, and gives the step after those.
    fn pass_args(&self, user: usize, owner: usize) -> usize {
        let count = self.code.steps[..user].iter().rev().take_while(|step| step.op() == Op::Arg).count();
        (0..count).for_each(|position| self.copy(user - count + position, owner + 1 + position));
        owner + 1 + count
    }

    /// A function has no value, so its row is free to remember the call.
    fn call(&self, call: usize, function: usize) -> usize {
        self.row(function)[0].set(call as u64);
        self.pass_args(call, function)
    }

    /// Calls what the first invocation names. Those that name something else take their turn after it returns.
    fn call_indirect(&mut self, call: usize, step: &Step) -> usize {
        let addresses = self.row(step.args[0] as usize);
        let function = addresses[self.active[0] as usize].get();
        self.park(call, |invocation| addresses[invocation].get() != function);
        self.call(call, function as usize)
    }
}
