//! The command streamer: it fetches commands, runs its own, and passes on the others.

use zerocopy::{Immutable, IntoBytes};

use super::command::{self, Kind, MAX_WORDS, Words};
use super::registers::{JUMP_PREDICATE, PREDICATE};
use super::{Engine, Progress, Result, Stop, broken, not_modelled, rule};

const RENDER_REGISTERS: u32 = 0x2000;
/// Modelled time for one command.
const COMMAND_MILLISECONDS: f64 = 1e-4;

/// What comes after a command.
enum Next {
    Command,
    End,
    /// The same command again, later.
    Retry,
}

/// The name of each command that the model runs, and its length if that is fixed.
fn describe(kind: Kind, generation: u32) -> Option<(&'static str, Option<usize>)> {
    Some(match kind {
        Kind::Streamer(0x00) => ("MI_NOOP", None),
        Kind::Streamer(0x05) => ("MI_ARB_CHECK", None),
        Kind::Streamer(0x0a) => ("MI_BATCH_BUFFER_END", None),
        Kind::Streamer(0x0c) => ("MI_PREDICATE", None),
        Kind::Streamer(0x1a) => ("MI_MATH", None),
        Kind::Streamer(0x1c) => ("MI_SEMAPHORE_WAIT", Some(4)),
        Kind::Streamer(0x20) => ("MI_STORE_DATA_IMM", None),
        Kind::Streamer(0x22) => ("MI_LOAD_REGISTER_IMM", None),
        Kind::Streamer(0x24) => ("MI_STORE_REGISTER_MEM", Some(4)),
        Kind::Streamer(0x29) => ("MI_LOAD_REGISTER_MEM", Some(4)),
        Kind::Streamer(0x2a) => ("MI_LOAD_REGISTER_REG", Some(3)),
        Kind::Streamer(0x2e) => ("MI_COPY_MEM_MEM", Some(5)),
        Kind::Streamer(0x31) => ("MI_BATCH_BUFFER_START", Some(3)),
        Kind::Streamer(0x36) => ("MI_CONDITIONAL_BATCH_BUFFER_END", Some(4)),
        Kind::Pipeline(0x6101) => ("STATE_BASE_ADDRESS", Some(if generation == 9 { 19 } else { 22 })),
        Kind::Pipeline(0x6102) => ("STATE_SIP", Some(3)),
        Kind::Pipeline(0x6104) => ("GPGPU_CSR_BASE_ADDRESS", Some(3)),
        Kind::Pipeline(0x680b) => ("3DSTATE_VF_STATISTICS", None),
        Kind::Pipeline(0x6904) => ("PIPELINE_SELECT", None),
        Kind::Pipeline(0x7000) => ("MEDIA_VFE_STATE", Some(9)),
        Kind::Pipeline(0x7001) => ("MEDIA_CURBE_LOAD", Some(4)),
        Kind::Pipeline(0x7002) => ("MEDIA_INTERFACE_DESCRIPTOR_LOAD", Some(4)),
        Kind::Pipeline(0x7004) => ("MEDIA_STATE_FLUSH", Some(2)),
        Kind::Pipeline(0x7105) => ("GPGPU_WALKER", Some(15)),
        Kind::Pipeline(0x780e) => ("3DSTATE_CC_STATE_POINTERS", Some(2)),
        Kind::Pipeline(0x7919) => ("3DSTATE_BINDING_TABLE_POOL_ALLOC", Some(4)),
        Kind::Pipeline(0x7800..0x7a00) => ("3D state", None),
        Kind::Pipeline(0x7a00) => ("PIPE_CONTROL", Some(6)),
        Kind::Pipeline(0x7b00) => ("3DPRIMITIVE", None),
        _ => return None,
    })
}

/// The bit that picks the global address space, which only the kernel may use.
fn refuse_global(command: Words, bit: u32) -> Result {
    rule!("unprivileged-batch", !command.flag(0, bit), "the command names the global address space");
    Ok(())
}

impl Engine<'_> {
    pub fn run(&mut self) -> Result<Progress> {
        let mut words = [0; MAX_WORDS];
        loop {
            self.spend(COMMAND_MILLISECONDS)?;
            let (address, mut name) = (self.batch.next_command, "the command");
            let next = self.step(&mut words, &mut name).map_err(|stop| match stop {
                Stop::Failure(failure) => Stop::Failure(format!("{failure} (at {name}, {address:#x})")),
                other => other,
            })?;
            match next {
                Next::Command => {}
                Next::End => return self.finish().map(|()| Progress::Finished),
                Next::Retry => {
                    self.batch.next_command = address;
                    return Ok(Progress::Waiting);
                }
            }
        }
    }

    /// Lets modelled time pass.
    pub fn spend(&mut self, milliseconds: f64) -> Result {
        self.batch.milliseconds += milliseconds;
        let limit = self.gpu.config.request_limit;
        if (self.abandoned)() {
            Err(Stop::Abandoned)
        } else if self.batch.milliseconds > limit {
            Err(Stop::Cancelled(format!("it took more than {limit} ms")))
        } else {
            Ok(())
        }
    }

    pub fn fetch(&self, address: u64, bytes: &mut [u8]) -> Result {
        self.batch.memory.read_directly(address, bytes).map_err(|why| broken("residency", why))
    }

    fn load(&self, address: u64) -> Result<u32> {
        let mut word = 0;
        self.fetch(address, word.as_mut_bytes())?;
        Ok(word)
    }

    pub fn store<T: IntoBytes + Immutable + ?Sized>(&self, address: u64, value: &T) -> Result {
        self.batch.memory.write_directly(address, value.as_bytes()).map_err(|why| broken("residency", why))
    }

    fn step(&mut self, words: &mut [u32], name: &mut &'static str) -> Result<Next> {
        let header = self.load(self.batch.next_command)?;
        let unknown = || not_modelled(format_args!("the command {header:#010x}"));
        let (kind, length) = command::decode(header).ok_or_else(unknown)?;
        let expected;
        (*name, expected) = describe(kind, self.gpu.facts.generation).ok_or_else(unknown)?;
        rule!("encoding", expected.is_none_or(|expected| expected == length), "a length of {length} words is wrong");
        self.fetch(self.batch.next_command, words[..length].as_mut_bytes())?;
        self.batch.next_command += 4 * length as u64;
        match kind {
            Kind::Streamer(opcode) => self.execute(opcode, Words(&words[..length])),
            Kind::Pipeline(opcode) => self.pass_on(opcode, Words(&words[..length])).map(|()| Next::Command),
        }
    }

    fn pass_on(&mut self, opcode: u32, command: Words) -> Result {
        match opcode {
            0x6101 => self.set_bases(command)?,
            0x6904 => self.select_pipeline(command)?,
            0x7000 => self.set_front_end(command)?,
            0x7001 => self.load_curbe(command)?,
            0x7002 => self.load_descriptors(command)?,
            0x7004 => self.image.media.release_loads(),
            0x7105 => self.walk(command)?,
            0x780e => self.image.media.colour_state_valid = Some(command.flag(1, 0)),
            0x7919 if command.flag(1, 11) => return Err(not_modelled("a binding table pool")),
            0x7a00 => self.pipe_control(command)?,
            0x7b00 => return Err(not_modelled("drawing; with ANV_QUEUE_OVERRIDE=gc=0,c=1, ANV copies without it")),
            // State for drawing and for preemption within a thread.
            _ => {}
        }
        Ok(())
    }

    fn execute(&mut self, opcode: u32, command: Words) -> Result<Next> {
        // On Gen11, a bit makes a register's offset count from the engine's own registers.
        let base = if self.gpu.facts.generation > 9 { RENDER_REGISTERS } else { 0 };
        let register = |index, bit| (command.field(index, 2..=22) << 2) + if command.flag(0, bit) { base } else { 0 };
        if matches!(opcode, 0x1c | 0x20 | 0x24 | 0x29 | 0x2e | 0x36) {
            refuse_global(command, 22)?;
        }
        match opcode {
            0x0a => return Ok(self.end_batch()),
            0x0c => self.image.registers.predicate(command)?,
            0x1a => self.image.registers.calculate(&command.0[1..])?,
            0x1c => return self.wait_for_semaphore(command),
            0x20 => self.store_immediate(command)?,
            0x22 => {
                rule!("encoding", command.0.len() % 2 == 1, "a register lacks its value");
                if command.field(0, 8..=11) != 0 {
                    return Err(not_modelled("byte write disables"));
                }
                for index in (1..command.0.len()).step_by(2) {
                    self.write_register(register(index, 19), command.word(index + 1))?;
                }
            }
            0x24 if command.flag(0, 21) && !self.image.registers.is_set(PREDICATE) => {}
            0x24 => self.store(command.address(2, 2), &self.read_register(register(1, 19))?)?,
            0x29 => self.write_register(register(1, 19), self.load(command.address(2, 2))?)?,
            0x2a => self.write_register(register(2, 19), self.read_register(register(1, 18))?)?,
            0x2e => {
                refuse_global(command, 21)?;
                self.store(command.address(1, 2), &self.load(command.address(3, 2))?)?;
            }
            0x31 => self.jump(command)?,
            0x36 if command.flag(0, 19) => return Err(not_modelled("a masked comparison")),
            0x36 if command.flag(0, 21) && self.load(command.address(2, 3))? <= command.word(1) => {
                return Ok(self.end_batch());
            }
            _ => {}
        }
        Ok(Next::Command)
    }

    fn end_batch(&mut self) -> Next {
        let Some(address) = self.batch.return_address.take() else { return Next::End };
        self.batch.next_command = address;
        Next::Command
    }

    fn jump(&mut self, command: Words) -> Result {
        rule!("unprivileged-batch", command.flag(0, 8), "the command names the global address space");
        if command.flag(0, 15) && !self.image.registers.is_set(JUMP_PREDICATE) {
            return Ok(());
        }
        if command.flag(0, 22) {
            let outer = self.batch.return_address.replace(self.batch.next_command);
            rule!("batch-levels", outer.is_none(), "a second-level batch calls another");
        }
        self.batch.next_command = command.address(1, 2);
        Ok(())
    }

    fn store_immediate(&self, command: Words) -> Result {
        // The length decides: ANV stores two words without the Store Qword bit.
        let words = command.0.len().saturating_sub(3);
        rule!("encoding", words == 2 || (words == 1 && !command.flag(0, 21)), "a store of {words} words");
        let address = command.address(1, 2);
        rule!("alignment", !command.flag(0, 21) || address.is_multiple_of(8), "a store of 8 bytes at {address:#x}");
        self.store(address, &command.0[3..])
    }

    fn wait_for_semaphore(&mut self, command: Words) -> Result<Next> {
        if !command.flag(0, 15) || command.flag(0, 16) {
            return Err(not_modelled("a semaphore that is not polled in memory"));
        }
        let order = self.load(command.address(2, 2))?.cmp(&command.word(1));
        let outcomes = [order.is_gt(), order.is_ge(), order.is_lt(), order.is_le(), order.is_eq(), order.is_ne()];
        match outcomes.get(command.field(0, 12..=14) as usize) {
            Some(true) => Ok(Next::Command),
            // Work in flight goes on while the streamer waits.
            Some(false) => self.drain().map(|()| Next::Retry),
            None => Err(broken("encoding", "a reserved comparison")),
        }
    }
}
