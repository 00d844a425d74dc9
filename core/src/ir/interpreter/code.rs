//! The interpreter's code: a header, a step for each instruction and each constant, and the tables.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::abi::KernelInfo;
use crate::ir::{Flags, Functions, Inst, Module, Op, Space, Type, Value};
use crate::storage::{Arena, Exhausted};

/// Roughly what one invocation spends on one step.
const CYCLES_PER_STEP: u32 = 32;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Header {
    pub group_size: [u32; 3],
    pub invocations: u32,
    pub subgroup_size: u32,
    pub shared_bytes: u32,
    pub private_bytes: u32,
    pub steps: u32,
    pub entry: u32,
    pub table_bytes: u32,
}

impl Header {
    pub fn scratch_words(&self) -> u64 {
        let invocations = u64::from(self.invocations);
        let memory = u64::from(self.shared_bytes) + u64::from(self.private_bytes) * invocations;
        (u64::from(self.steps) + 1) * invocations + memory.div_ceil(8)
    }
}

/// An [`Inst`] as plain bytes, with its operands as the indices of steps.
///
/// In control flow `imm` is the step that it leads to: the `End` for an `If` or a `Jump`, the `Loop` for a
/// `Repeat`, and the `Function` for a `Call` or a `Return`. What is known before running is a `Const`.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(super) struct Step {
    op: u8,
    ty: u8,
    flags: u8,
    space: u8,
    stored: u8,
    combine: u8,
    /// The type of the first operand.
    source: u16,
    pub args: [u32; 4],
    pub imm: u64,
}

impl Step {
    pub fn op(&self) -> Op {
        Op::ALL[usize::from(self.op)]
    }

    pub fn source(&self) -> Type {
        Type::ALL[usize::from(self.source)]
    }

    /// The instruction without its operands.
    pub fn inst(&self) -> Inst {
        Inst {
            op: self.op(),
            ty: Type::ALL[usize::from(self.ty)],
            flags: Flags::from_bits_retain(self.flags),
            space: Space::ALL[usize::from(self.space)],
            stored: Type::ALL[usize::from(self.stored)],
            combine: Op::ALL[usize::from(self.combine)],
            args: [Value::NONE; 4],
            imm: self.imm,
        }
    }

    fn new(module: &Module, inst: Inst) -> Self {
        let row = |value: Value| value.index() + if value.is_constant() { module.insts().len() } else { 0 };
        Self {
            op: inst.op as u8,
            ty: inst.ty as u8,
            flags: inst.flags.bits(),
            space: inst.space as u8,
            stored: inst.stored as u8,
            combine: inst.combine as u8,
            source: module.ty(inst.args[0]) as u16,
            args: inst.args.map(|arg| row(arg) as u32),
            imm: inst.imm,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Code<'a> {
    pub header: &'a Header,
    pub steps: &'a [Step],
    pub tables: &'a [u8],
}

impl<'a> Code<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let (header, rest) = Header::ref_from_prefix(bytes).expect("code is whole and aligned");
        let steps = <[Step]>::ref_from_prefix_with_elems(rest, header.steps as usize);
        let (steps, tables) = steps.expect("code is whole and aligned");
        Self { header, steps, tables: &tables[..header.table_bytes as usize] }
    }
}

/// Makes code for [`super::run`] from a valid module, whose scoping may be loose.
pub fn prepare<'w>(
    module: &Module,
    subgroup_size: u32,
    arena: &mut Arena<'w>,
) -> Result<(&'w [u8], KernelInfo), Exhausted> {
    let steps = module.insts().len() + module.constants().len();
    let len = size_of::<Header>() + steps * size_of::<Step>() + module.tables().len();
    let mut code = arena.list(len, "interpreter code")?;
    code.resize(size_of::<Header>(), 0)?;

    let mut arena = arena.scope();
    let functions = Functions::new(module, &mut arena)?;
    let function = |id: u32| functions.get(id).expect("a valid module has the functions that it names").index() as u64;
    let mut open = arena.list(module.insts().len(), "nested constructs")?;
    let mut private_bytes = 0u32;
    let constant = |bits: u64| Inst::new(Op::Const, Type::B64, []).with_imm(bits);
    for (value, &inst) in module.iter() {
        let resolved = match inst.op {
            Op::If => inst.with_imm(module.end(value).index() as u64),
            Op::Jump => inst.with_imm(module.end(inst.args[0]).index() as u64),
            Op::Repeat | Op::Return => inst.with_imm(open[open.len() - 1]),
            Op::Call => inst.with_imm(function(inst.function_id())),
            Op::FunctionAddress => constant(function(inst.function_id())),
            Op::Local => {
                let start = private_bytes;
                private_bytes = start.checked_add(inst.imm as u32).ok_or(Exhausted("private memory"))?;
                constant(start.into())
            }
            _ => inst,
        };
        if inst.op.opens_construct() {
            open.push(value.index() as u64)?;
        } else if inst.op == Op::End {
            open.pop();
        }
        code.extend_from_slice(Step::new(module, resolved).as_bytes())?;
    }
    for inst in module.constants() {
        code.extend_from_slice(Step::new(module, constant(inst.imm)).as_bytes())?;
    }
    code.extend_from_slice(module.tables())?;

    let (group_size, invocations) = (module.interface.group_size, module.interface.invocations());
    let header = Header {
        group_size,
        invocations,
        subgroup_size,
        shared_bytes: module.interface.shared_bytes,
        private_bytes,
        steps: steps as u32,
        entry: function(0) as u32,
        table_bytes: module.tables().len() as u32,
    };
    code[..size_of::<Header>()].copy_from_slice(header.as_bytes());
    let repeats = module.contains(|inst| matches!(inst.op, Op::Loop | Op::Call | Op::CallIndirect));
    let group_cost = (!repeats).then(|| header.steps.saturating_mul(invocations).saturating_mul(CYCLES_PER_STEP));
    let info = KernelInfo { scratch_bytes: header.scratch_words() * 8, group_cost, ..KernelInfo::new(group_size) };
    Ok((code.into_slice(), info))
}
