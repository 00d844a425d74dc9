//! Control flow. Every lane has an instruction pointer of its own, and runs when the thread's equals it.

use crate::isa::{Opcode, Place, Rule, require};
use crate::kernel::{Step, UNLINKED};
use crate::thread::Thread;

/// Where the thread goes on.
pub(crate) enum Successor {
    Step(u32),
    Address(u32),
}

pub(crate) fn execute(step: &Step, thread: &mut Thread) -> Result<Successor, Rule> {
    let (instruction, lanes) = (&step.instruction, &step.instruction.lanes);
    let predicate = thread.predicate(lanes);
    // A branch of one lane decides for the whole thread.
    let (scope, chosen) = match lanes.count {
        1 => (u32::MAX, (predicate & 1).wrapping_neg()),
        _ => (lanes.written << lanes.first, predicate << lanes.first),
    };
    let (taken, others) = (thread.active & scope & chosen, thread.active & scope & !chosen);
    let jumps = match instruction.opcode {
        Opcode::Jmpi => chosen != 0,
        Opcode::Endif | Opcode::Join => thread.active & scope == 0,
        Opcode::If => leave(step, thread, scope, others, step.destination(instruction.jip)),
        Opcode::Else => leave(step, thread, scope, taken, step.destination(instruction.jip)),
        Opcode::Break | Opcode::Cont | Opcode::Halt => leave(step, thread, scope, taken, step.rejoin),
        // On Gen9, as with `if`, the lanes whose predicate fails are those that leave.
        Opcode::Goto if instruction.uip > 0 => {
            leave(step, thread, scope, if instruction.gen11 { taken } else { others }, step.rejoin)
        }
        Opcode::Ret => {
            let link = instruction.operands[0].start;
            let address = thread.dword(link);
            thread.park(taken, address);
            thread.called &= !taken;
            if thread.called == 0 {
                thread.called = thread.dword(link + 4);
                return Ok(Successor::Address(address));
            }
            false
        }
        opcode => {
            if taken != 0 {
                thread.park(others, step.end);
            }
            let jumps = taken != 0 || lanes.no_mask && lanes.count == 1 && chosen != 0;
            if jumps && matches!(opcode, Opcode::Call | Opcode::Calla) {
                thread.write(instruction.destination.start, 8, u64::from(step.end) | u64::from(thread.called) << 32);
                thread.called = taken;
            }
            jumps
        }
    };
    Ok(match (jumps, step.next, step.target) {
        (false, UNLINKED, _) => Successor::Address(step.end),
        (false, next, _) => Successor::Step(next),
        (true, _, UNLINKED) => {
            let distance = &instruction.operands[0];
            require!(distance.place == Place::General, "a jump's distance is immediate or in a general register");
            Successor::Address(step.destination(thread.dword(distance.start) as i32))
        }
        (true, _, target) => Successor::Step(target),
    })
}

/// Sends `lanes` ahead to `address`, and says whether no lane is left for the next instruction.
fn leave(step: &Step, thread: &mut Thread, scope: u32, lanes: u32, address: u32) -> bool {
    thread.park(lanes, address);
    thread.wake(step.end);
    thread.active & scope == 0
}
