//! Runs a hardware thread, block by block.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::access::Windows;
use crate::code::Block;
use crate::cpu::{Cpu, RAX, RBP, RBX, RCX, RDI, RDX, RSI, RSP};
use crate::op::Leave;
use crate::{Access, AddressSpace, Fault, FaultKind, Registers, Tally};

const RECENT_BLOCKS: usize = 4096;
const STACK_BYTES: usize = 256 << 10;
/// Where a called function returns to. No memory is there.
const RETURN_ADDRESS: u64 = 0xffff_ffff_dead_0000;
const ARGUMENT_REGISTERS: [usize; 6] = [RDI, RSI, RDX, RCX, 8, 9];
const PRESERVED_REGISTERS: [(usize, &str); 7] =
    [(RBX, "rbx"), (RSP, "rsp"), (RBP, "rbp"), (12, "r12"), (13, "r13"), (14, "r14"), (15, "r15")];

/// Why a thread has stopped.
pub(crate) enum Stop {
    SystemCall,
    Returned,
}

/// One of the card's hardware threads.
pub struct Thread {
    pub(crate) cpu: Box<Cpu>,
    /// Instructions at these addresses also count in `image_instructions`.
    pub(crate) image: Range<u64>,
    pub(crate) image_instructions: u64,
    /// The instruction that ran last, once the thread has stopped.
    pub(crate) last_address: u64,
    recent: Box<[Option<Arc<Block>>; RECENT_BLOCKS]>,
    generation: u64,
    code_generation: u64,
    instruction_limit: u64,
    /// Lent to the guest by the first call.
    stack: Vec<u8>,
}

impl Thread {
    /// # Panics
    ///
    /// If the host lacks AVX2, FMA or F16C.
    pub fn new(space: &Arc<AddressSpace>) -> Self {
        Self::with_registers(space, Registers::new(space.processor))
    }

    pub(crate) fn with_registers(space: &Arc<AddressSpace>, registers: Registers) -> Self {
        assert!(Self::is_supported(), "the model of Knights Corner needs a host with AVX2, FMA and F16C");
        Self {
            cpu: Box::new(Cpu::new(Arc::clone(space), registers)),
            image: 0..0,
            image_instructions: 0,
            last_address: 0,
            recent: Box::new([const { None }; _]),
            generation: space.generation(),
            code_generation: space.code_generation(),
            instruction_limit: u64::MAX,
            stack: Vec::new(),
        }
    }

    /// Whether this host can run the model.
    pub fn is_supported() -> bool {
        is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c")
    }

    pub fn registers(&mut self) -> &mut Registers {
        &mut self.cpu.registers
    }

    pub fn tally(&self) -> Tally {
        self.cpu.tally
    }

    /// Makes it a fault to go on once the tally has passed this.
    pub fn limit_instructions(&mut self, limit: u64) {
        self.instruction_limit = limit;
    }

    /// Calls a System V function with up to six integer arguments, on a stack of the thread's own. It is a fault
    /// to break that convention, to make a system call, or to leave a weakly ordered store without a barrier.
    pub fn call(&mut self, function: u64, arguments: &[u64]) -> Result<u64, Fault> {
        assert!(arguments.len() <= ARGUMENT_REGISTERS.len(), "arguments on the stack are not supported");
        if self.stack.is_empty() {
            self.stack = vec![0xa5; STACK_BYTES];
            let stack = self.stack_range();
            // SAFETY: only the guest uses the stack, until `drop` withdraws it.
            unsafe { self.cpu.space.lend(stack, Access::READ | Access::WRITE) };
        }
        // Aligned as the convention says, and no better.
        let top = (self.stack_range().end & !63) - 16;
        self.cpu.space.write(top - 8, &RETURN_ADDRESS.to_le_bytes()).expect("the stack is lent");
        let registers = &mut self.cpu.registers;
        ARGUMENT_REGISTERS.iter().zip(arguments).for_each(|(&register, &value)| registers.general[register] = value);
        registers.general[RSP] = top;
        let (general, mxcsr) = (registers.general, registers.mxcsr);
        (registers.general[RSP], registers.rip) = (top - 8, function);

        let stop = self.run()?;
        let after = &self.cpu.registers;
        let changed = PRESERVED_REGISTERS.iter().find(|&&(register, _)| after.general[register] != general[register]);
        let cause = match (stop, changed) {
            (Stop::SystemCall, _) => "there is no kernel to call".into(),
            (_, Some((_, name))) => format!("the function has changed {name}"),
            _ if after.mxcsr.control() != mxcsr.control() => "the function has changed MXCSR".into(),
            _ if mem::take(&mut self.cpu.unfenced) => "no locked instruction follows a weakly ordered store".into(),
            _ => return Ok(after.general[RAX]),
        };
        Err(self.cpu.space.fault(self.last_address, FaultKind::Contract, cause))
    }

    pub(crate) fn run(&mut self) -> Result<Stop, Fault> {
        loop {
            if self.cpu.space.generation() != self.generation {
                self.forget();
            }
            let rip = self.cpu.registers.rip;
            let slot = (rip ^ (rip >> 12)) as usize % RECENT_BLOCKS;
            let Some(block) = self.recent[slot].as_deref().filter(|block| block.start == rip) else {
                if rip == RETURN_ADDRESS {
                    return Ok(Stop::Returned);
                }
                self.recent[slot] = Some(self.fetch(rip)?);
                continue;
            };
            let cpu = &mut *self.cpu;
            cpu.registers.rip = block.end;
            let mut rest = block.ops.iter();
            let step = rest.try_for_each(|op| (op.run)(cpu, op));
            let executed = block.ops.len() - rest.len();
            cpu.tally.instructions += executed as u64;
            self.image_instructions += if self.image.contains(&rip) { executed as u64 } else { 0 };
            self.last_address = block.ops[executed - 1].address;
            let (kind, cause) = match step {
                Ok(()) | Err(Leave::Jump) if cpu.tally.instructions <= self.instruction_limit => continue,
                Ok(()) | Err(Leave::Jump) => (FaultKind::Contract, "the limit on instructions has been passed".into()),
                Err(Leave::SystemCall) => return Ok(Stop::SystemCall),
                Err(Leave::Fault) => cpu.trouble.take().expect("a fault has a cause"),
            };
            return Err(cpu.space.fault(self.last_address, kind, cause));
        }
    }

    #[cold]
    fn fetch(&self, address: u64) -> Result<Arc<Block>, Fault> {
        self.cpu.space.block(address).map_err(|fault| match fault.kind {
            // The instruction that led there says more than the bytes that are missing.
            FaultKind::Unmapped => self.cpu.space.fault(self.last_address, fault.kind, fault.cause),
            _ => fault,
        })
    }

    #[cold]
    fn forget(&mut self) {
        self.generation = self.cpu.space.generation();
        self.cpu.windows = Windows::new();
        let code_generation = self.cpu.space.code_generation();
        if mem::replace(&mut self.code_generation, code_generation) != code_generation {
            self.recent.fill(None);
        }
    }

    fn stack_range(&mut self) -> Range<u64> {
        let start = self.stack.as_mut_ptr() as u64;
        start..start + self.stack.len() as u64
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let stack = self.stack_range();
        self.cpu.space.withdraw(stack);
    }
}
