//! Assembles instructions, and runs them on the model and on the host.

use std::ops::Range;
use std::sync::Arc;
use std::{env, mem, ptr, slice};

use iced_x86::{Code, Encoder, EncodingKind, Instruction, MvexRegMemConv, OpCodeOperandKind as Kind, OpKind, Register};
use scoria_model_knc::{Access, AddressSpace, Fault, FaultKind, Mxcsr, Processor, Thread, Vector};

pub const PAGE: u64 = 4096;
const RET: u8 = 0xc3;

/// `quick` seeds, twenty times as many if `SCORIA_TEST_FULL` is set, or `SCORIA_TEST_SEED` alone.
pub fn seeds(quick: u64) -> Range<u64> {
    let alone = env::var("SCORIA_TEST_SEED").ok().map(|seed| seed.parse::<u64>().expect("a seed is a number"));
    alone.map_or(0..quick * if env::var_os("SCORIA_TEST_FULL").is_some() { 20 } else { 1 }, |seed| seed..seed + 1)
}

/// An instruction of this form. `number` chooses each operand's register; memory, if the form needs it or
/// `in_memory` wants it, is at `rdi`, and `zmm2` indexes it if anything does.
pub fn instance(
    code: Code,
    in_memory: bool,
    immediate: u64,
    mut number: impl FnMut(u32) -> u32,
) -> Option<Instruction> {
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    for (operand, &kind) in (0..).zip(code.op_code().op_kinds()) {
        let name = format!("{kind:?}");
        let files = [("r8", Register::AL), ("r16", Register::AX), ("r32", Register::EAX), ("r64", Register::RAX)];
        let vectors = [("xmm", Register::XMM0), ("ymm", Register::YMM0), ("zmm", Register::ZMM0), ("k", Register::K0)];
        let file = files.into_iter().chain(vectors).find(|(prefix, _)| name.split('_').next() == Some(prefix));
        let (kind, register) = match kind {
            Kind::mem_vsib32z => {
                instruction.set_memory_index(Register::ZMM2);
                (OpKind::Memory, Register::None)
            }
            _ if kind == Kind::mem || in_memory && name.ends_with("or_mem") => (OpKind::Memory, Register::None),
            Kind::es_rDI => (OpKind::MemoryESRDI, Register::None),
            Kind::seg_rSI => (OpKind::MemorySegRSI, Register::None),
            Kind::al => (OpKind::Register, Register::AL),
            Kind::cl => (OpKind::Register, Register::CL),
            Kind::ax => (OpKind::Register, Register::AX),
            Kind::eax => (OpKind::Register, Register::EAX),
            Kind::rax => (OpKind::Register, Register::RAX),
            Kind::imm8 | Kind::imm8_const_1 => (OpKind::Immediate8, Register::None),
            Kind::imm16 => (OpKind::Immediate16, Register::None),
            Kind::imm32 => (OpKind::Immediate32, Register::None),
            Kind::imm64 => (OpKind::Immediate64, Register::None),
            Kind::imm8sex16 => (OpKind::Immediate8to16, Register::None),
            Kind::imm8sex32 => (OpKind::Immediate8to32, Register::None),
            Kind::imm8sex64 => (OpKind::Immediate8to64, Register::None),
            Kind::imm32sex64 => (OpKind::Immediate32to64, Register::None),
            _ => (OpKind::Register, file?.1 + number(operand)),
        };
        instruction.set_op_kind(operand, kind);
        match kind {
            OpKind::Register => instruction.set_op_register(operand, register),
            OpKind::Memory => instruction.set_memory_base(Register::RDI),
            _ => _ = instruction.try_set_immediate_u64(operand, if name.ends_with("const_1") { 1 } else { immediate }),
        }
    }
    if code.encoding() == EncodingKind::MVEX && instruction.memory_base() == Register::None {
        // Or else the encoder would set the bit that overrides rounding.
        instruction.set_mvex_reg_mem_conv(MvexRegMemConv::RegSwizzleNone);
    }
    Some(instruction)
}

/// With each operand in the register of its own number, under `k1`.
pub fn masked(code: Code, in_memory: bool, immediate: u64) -> Instruction {
    let mut instruction = instance(code, in_memory, immediate, |operand| operand).expect("the form is ordinary");
    instruction.set_op_mask(Register::K1);
    instruction
}

pub fn converting(mut instruction: Instruction, conversion: MvexRegMemConv) -> Instruction {
    instruction.set_mvex_reg_mem_conv(conversion);
    instruction
}

pub fn displaced(mut instruction: Instruction, displacement: i64) -> Instruction {
    instruction.set_memory_displacement64(displacement as u64);
    instruction.set_memory_displ_size(8);
    instruction
}

/// `None` if the operands do not go together.
pub fn assemble(instructions: &[Instruction]) -> Option<Vec<u8>> {
    let mut encoder = Encoder::new(64);
    instructions.iter().try_for_each(|instruction| encoder.encode(instruction, 0).map(drop)).ok()?;
    Some(encoder.take_buffer())
}

/// A thread with a page of code, and a page of data between two that are not lent.
pub struct Rig {
    pub thread: Thread,
    pub space: Arc<AddressSpace>,
    pub data: u64,
    code: u64,
}

impl Rig {
    pub fn card() -> Self {
        Self::new(Processor::KnightsCorner)
    }

    pub fn new(processor: Processor) -> Self {
        let (everything, flags) =
            (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping disturbs nothing.
        let code = unsafe { libc::mmap(ptr::null_mut(), 4 * PAGE as usize, everything, flags, -1, 0) };
        assert_ne!(code, libc::MAP_FAILED);
        let space = AddressSpace::new(processor);
        let rig = Self { thread: Thread::new(&space), space, data: code as u64 + 2 * PAGE, code: code as u64 };
        rig.lend_data(Access::READ | Access::WRITE);
        rig
    }

    pub fn lend_data(&self, access: Access) {
        // SAFETY: the page is the rig's own.
        unsafe { self.space.lend(self.data..self.data + PAGE, access) };
    }

    pub fn memory(&mut self) -> &mut [u8] {
        // SAFETY: the page is the rig's own, and nothing runs while it is borrowed.
        unsafe { slice::from_raw_parts_mut(self.data as *mut u8, PAGE as usize) }
    }

    pub fn zmm(&mut self, number: usize) -> &mut Vector {
        &mut self.thread.registers().vectors[number]
    }

    pub fn k(&mut self, number: usize) -> &mut u16 {
        &mut self.thread.registers().masks[number]
    }

    /// Adds rounding, DAZ and FZ bits to the card's usual MXCSR.
    pub fn set_mode(&mut self, bits: u32) {
        self.thread.registers().mxcsr = Mxcsr::new(Processor::KnightsCorner, 1 << 21 | bits).unwrap();
    }

    /// Makes these bytes and a `ret` the code, and gives its address.
    pub fn load(&mut self, bytes: &[u8]) -> u64 {
        let code = [bytes, &[RET]].concat();
        assert!(code.len() as u64 <= PAGE);
        // SAFETY: the page is the rig's own, and nothing runs.
        unsafe {
            (self.code as *mut u8).copy_from(code.as_ptr(), code.len());
            self.space.lend(self.code..self.code + PAGE, Access::READ | Access::EXECUTE);
        }
        self.code
    }

    /// Calls the loaded code with `rdi` at `address`.
    pub fn call(&mut self, address: u64) -> Result<u64, Fault> {
        self.thread.call(self.code, &[address])
    }

    pub fn run(&mut self, instructions: &[Instruction], address: u64) -> Result<(), FaultKind> {
        self.load(&assemble(instructions).expect("the instructions can be encoded"));
        self.call(address).map(drop).map_err(|fault| fault.kind)
    }

    /// Runs one instruction on a copy of `value` in every lane of its sources, and gives the first lane.
    pub fn lane(&mut self, code: Code, immediate: u64, sources: &[u64]) -> u64 {
        let is_double = format!("{:?}", code.op_code().mvex_conversion_func()).ends_with("64");
        for (register, &value) in (1..).zip(sources) {
            *self.zmm(register) = if is_double { Vector::from_fn(|_| value) } else { Vector([value as u32; 16]) };
        }
        (*self.zmm(0), *self.k(1)) = (Vector::default(), 1);
        self.run(&[masked(code, false, immediate)], 0).unwrap();
        self.zmm(0).lanes()[0]
    }

    /// Has the host call the loaded code with `rdi` at the data.
    ///
    /// # Safety
    ///
    /// The host can run the code, which keeps to System V's rules and to the data page.
    pub unsafe fn call_on_host(&mut self) {
        // SAFETY: the caller vouches for the code.
        unsafe { mem::transmute::<u64, extern "sysv64" fn(u64)>(self.code)(self.data) }
    }

    /// Runs the loaded code on the model and then, from the same data, on the host. Gives the data after each.
    ///
    /// # Safety
    ///
    /// As for `call_on_host`, unless the model faults.
    pub unsafe fn on_both(&mut self) -> Result<[Vec<u8>; 2], Fault> {
        let before = self.memory().to_vec();
        self.call(self.data)?;
        let modelled = self.memory().to_vec();
        self.memory().copy_from_slice(&before);
        // SAFETY: the caller vouches for the code.
        unsafe { self.call_on_host() };
        Ok([modelled, self.memory().to_vec()])
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // SAFETY: the pages are the rig's own.
        unsafe { libc::munmap(self.code as *mut _, 4 * PAGE as usize) };
    }
}
