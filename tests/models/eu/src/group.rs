//! Starts the threads of a group, and runs them in turn until all have ended.

use crate::branch::{self, Successor};
use crate::isa::{Descriptor, Instruction, REGISTER_BYTES, Rule, low_lanes, require};
use crate::kernel::{Action, Kernel};
use crate::message::{Message, Port};
use crate::thread::{FILE_BYTES, MOST_SHARED_BYTES, Thread, junk};
use crate::{Counters, Dispatch, Error, Part, alu};

/// Instructions that a thread runs before the next has its turn.
const TURN: u32 = 4096;

/// The bits of r0.2 that name the group's barrier.
fn barrier_bits(part: Part) -> u32 {
    if part == Part::IceLake { 0x7f00_0000 } else { 0x8f00_0000 }
}

pub(crate) fn check_dispatch(part: Part, dispatch: &Dispatch<'_>) -> Result<(), Rule> {
    let (threads, most) = (dispatch.threads as usize, part.threads_per_subslice() as usize);
    require!(matches!(dispatch.simd_width, 8 | 16 | 32), "the SIMD width is 8, 16 or 32");
    require!((1..=most).contains(&threads), "a group has 1 to {most} threads, not {threads}");
    require!(dispatch.kernel_offset.is_multiple_of(64), "a kernel starts on 64 bytes");
    require!(dispatch.kernel_offset < 1 << 32, "a kernel lies within 4 GiB of the instruction base");
    require!(dispatch.shared_bytes as usize <= MOST_SHARED_BYTES, "shared memory is at most 64 KiB");
    let (common, own) = (dispatch.cross_thread_data.len(), dispatch.per_thread_data.len());
    require!(
        common.is_multiple_of(REGISTER_BYTES) && own.is_multiple_of(threads * REGISTER_BYTES),
        "payloads are whole registers"
    );
    require!(REGISTER_BYTES + common + own / threads <= FILE_BYTES, "the payload exceeds the register file");
    if let Some(scratch) = dispatch.scratch {
        require!(scratch.slots >= dispatch.threads, "scratch memory has fewer slots than a group has threads");
        let end = scratch.offset + u64::from(scratch.slots) * u64::from(scratch.bytes_per_thread);
        require!(end <= 1 << 32, "scratch memory lies within 4 GiB of the general state base");
    }
    Ok(())
}

pub(crate) struct Group<'a> {
    pub(crate) kernel: &'a mut Kernel,
    pub(crate) threads: &'a mut [Thread],
    pub(crate) port: Port<'a>,
    pub(crate) counters: &'a mut Counters,
    /// How many groups ran before, which varies all that a kernel must not rely on.
    pub(crate) serial: usize,
}

/// Why a thread's turn is over.
#[derive(PartialEq)]
enum Pause {
    /// It could do nothing at all.
    Stuck,
    Progressed,
}

impl Group<'_> {
    pub(crate) fn run(&mut self, id: [u32; 3]) -> Result<(), Error> {
        self.serial += 1;
        self.start(id);
        let count = self.threads.len();
        let mut next_poll = self.counters.instructions;
        while let Some(waiting) = self.threads.iter().position(|thread| !thread.ended) {
            let mut stuck = true;
            for turn in 0..count {
                // Alternate the order, so that a missing barrier shows whichever way the data flows.
                let index = if self.serial.is_multiple_of(2) { count - 1 - turn } else { turn };
                if self.threads[index].ended {
                    continue;
                }
                if self.counters.instructions >= next_poll {
                    next_poll = self.counters.instructions + u64::from(TURN);
                    if self.port.memory.should_stop(self.counters) {
                        return Err(Error::Stopped);
                    }
                }
                stuck &= self.take_turn(index)? == Pause::Stuck;
            }
            if self.threads.iter().all(|thread| thread.at_barrier) {
                for thread in self.threads.iter_mut() {
                    (thread.at_barrier, thread.notifications) = (false, thread.notifications + 1);
                }
            } else if stuck {
                let rule = "the thread waits for ever: not all of its group reach the barrier";
                return Err(self.kernel.failure(self.threads[waiting].step, rule.into()));
            }
        }
        Ok(())
    }

    fn start(&mut self, id: [u32; 3]) {
        let dispatch = self.port.dispatch;
        let count = self.threads.len();
        let own_bytes = dispatch.per_thread_data.len() / count;
        let control = u32::from(dispatch.rounding_mode & 3) << 4 | u32::from(dispatch.keep_denormals) << 7;
        self.port.shared.copy_from_slice(junk(self.serial, dispatch.shared_bytes as usize));
        self.port.barrier = ((self.serial as u32).wrapping_mul(0x9d) << 24) & barrier_bits(self.port.part);
        for (index, thread) in self.threads.iter_mut().enumerate() {
            let lanes = if index + 1 == count { dispatch.right_mask } else { u32::MAX };
            thread.start(self.serial * 7 + index, lanes & low_lanes(dispatch.simd_width as usize), control);
            thread.slot = dispatch.scratch.map_or(0, |scratch| scratch.slots - count as u32) + index as u32;
            let (scratch_size, scratch_start) = dispatch.scratch.map_or((0, 0), |scratch| {
                let size = (scratch.bytes_per_thread >> 10).trailing_zeros();
                (size, scratch.offset as u32 + thread.slot * scratch.bytes_per_thread)
            });
            let header = [
                thread.dword(0),
                id[0],
                self.port.barrier,
                scratch_size,
                dispatch.binding_table_offset,
                scratch_start | thread.slot & 0x3ff,
                id[1],
                id[2],
            ];
            header.iter().enumerate().for_each(|(index, &dword)| thread.write(4 * index, 4, dword.into()));
            let (common, rest) = thread.general[REGISTER_BYTES..].split_at_mut(dispatch.cross_thread_data.len());
            common.copy_from_slice(dispatch.cross_thread_data);
            rest[..own_bytes].copy_from_slice(&dispatch.per_thread_data[index * own_bytes..][..own_bytes]);
        }
    }

    fn take_turn(&mut self, index: usize) -> Result<Pause, Error> {
        let thread = &mut self.threads[index];
        for executed in 0..TURN {
            let at = thread.step;
            let step = &self.kernel.steps[at as usize];
            let failure = |rule| self.kernel.failure(at, rule);
            if step.wakes {
                thread.wake(step.address);
            }
            thread.step = step.next;
            let mut weight = step.weight;
            match &step.action {
                Action::Quick(quick) => {
                    if !quick.execute(thread) {
                        alu::execute(step, thread, self.counters).map_err(failure)?;
                    }
                }
                Action::General => alu::execute(step, thread, self.counters).map_err(failure)?,
                Action::Branch => {
                    thread.step = match branch::execute(step, thread).map_err(failure)? {
                        Successor::Step(next) => next,
                        Successor::Address(address) => self.kernel.locate(address, self.port.memory)?,
                    }
                }
                Action::Send(message) => {
                    let late;
                    let message = match message {
                        Some(message) => message,
                        None => {
                            late = late_message(self.port.part, &step.instruction, thread).map_err(failure)?;
                            &late
                        }
                    };
                    self.port.send(message, &step.instruction.lanes, thread, self.counters).map_err(failure)?;
                    weight = weight.max(message.response_registers as u32);
                }
                Action::Wait if thread.notifications == 0 => {
                    thread.step = at;
                    return Ok(if executed == 0 { Pause::Stuck } else { Pause::Progressed });
                }
                Action::Wait => thread.notifications -= 1,
                Action::Nothing => {}
            }
            self.counters.instructions += u64::from(weight);
            if thread.ended {
                break;
            }
        }
        Ok(Pause::Progressed)
    }
}

/// The message of a `send` that has a descriptor in a0.
fn late_message(part: Part, instruction: &Instruction, thread: &Thread) -> Result<Message, Rule> {
    let envelope = instruction.envelope.expect("a send has an envelope");
    let value = |descriptor| match descriptor {
        Descriptor::Immediate(value) => value,
        Descriptor::Address(dword) => u32::from_le_bytes(thread.address.as_chunks().0[dword]),
    };
    Message::decode(part, instruction, value(envelope.descriptor), value(envelope.extended))
}
