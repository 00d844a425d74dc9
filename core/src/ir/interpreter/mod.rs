//! Runs IR as it stands: the referee for every back end, and the fallback where none can run.
//!
//! The invocations of a group run in lock-step, so a barrier has nothing to wait for. Those that branch away wait
//! at their target, and the nearest target ahead runs next; in structured code that is the reconvergence that
//! [`super`] states. Functions do not recurse, so every value has one row of scratch memory, with a cell for each
//! invocation.

#![allow(unsafe_code)]

mod code;
mod control;
mod memory;
mod subgroup;

use core::cell::Cell;

pub use code::prepare;
use code::{Code, Step};

use super::{Class, Inst, Op, evaluate};
use crate::abi::{GroupRun, KernelArguments};

/// Runs groups of a kernel that [`prepare`] made, as a [`crate::abi::KernelEntry`] would.
///
/// # Safety
///
/// `code` is a copy of what `prepare` gave for a valid module. It and `scratch` are aligned to
/// [`crate::abi::KERNEL_ALIGNMENT`], and `scratch` has the bytes that `prepare` asked for, used by nothing else.
/// The addresses in `arguments`, in the descriptors that the module names and in its accesses to
/// [`super::Space::Address`] are valid for the whole call.
pub unsafe fn run(code: &[u8], arguments: &KernelArguments, run: &GroupRun, scratch: *mut u8) {
    let code = Code::new(code);
    // SAFETY: the caller lends this many bytes, and they are aligned for words.
    let scratch = unsafe { core::slice::from_raw_parts_mut(scratch.cast(), code.header.scratch_words() as usize) };
    let mut group = Group::new(code, arguments, scratch);
    let [x, y, z] = run.first;
    for offset in 0..run.count {
        group.id = [x.wrapping_add(offset), y, z];
        if group.run().is_break() {
            return;
        }
    }
}

/// One group in flight. It exists only inside [`run`], and so may rely on what the caller of that promises.
struct Group<'a> {
    code: Code<'a>,
    arguments: &'a KernelArguments,
    id: [u32; 3],
    /// A row for each step, holding zero-extended values.
    cells: &'a [Cell<u64>],
    /// The step at which each invocation waits, or `control::RUNNING`.
    waiting: &'a mut [u32],
    /// The first `active_count` are the running invocations, in order.
    active: &'a mut [u32],
    active_count: usize,
    shared: &'a [Cell<u8>],
    /// `Header::private_bytes` for each invocation in turn.
    private: &'a [Cell<u8>],
}

impl<'a> Group<'a> {
    fn new(code: Code<'a>, arguments: &'a KernelArguments, scratch: &'a mut [u64]) -> Self {
        let (header, invocations) = (code.header, code.header.invocations as usize);
        let (cells, rest) = scratch.split_at_mut(code.steps.len() * invocations);
        let (lists, memory) = rest.split_at_mut(invocations);
        let lists: &mut [u32] = zerocopy::transmute_mut!(lists);
        let (waiting, active) = lists.split_at_mut(invocations);
        let memory = Cell::from_mut(zerocopy::IntoBytes::as_mut_bytes(memory)).as_slice_of_cells();
        let (shared, private) = memory.split_at(header.shared_bytes as usize);
        let cells = Cell::from_mut(cells).as_slice_of_cells();
        let group = Self { code, arguments, id: [0; 3], cells, waiting, active, active_count: 0, shared, private };
        for (index, step) in code.steps.iter().enumerate().filter(|(_, step)| step.op() == Op::Const) {
            group.row(index).iter().for_each(|cell| cell.set(step.imm));
        }
        group
    }

    fn row(&self, step: usize) -> &'a [Cell<u64>] {
        let invocations = self.waiting.len();
        &self.cells[step * invocations..][..invocations]
    }

    fn operands(&self, step: &Step) -> [&'a [Cell<u64>]; 4] {
        step.args.map(|arg| self.row(arg as usize))
    }

    fn active(&self) -> impl Iterator<Item = usize> {
        self.active[..self.active_count].iter().map(|&invocation| invocation as usize)
    }

    /// Gives each running invocation its value of a step.
    fn define(&self, step: usize, value: impl Fn(usize) -> u64) {
        let row = self.row(step);
        self.active().for_each(|invocation| row[invocation].set(value(invocation)));
    }

    /// Runs a step that is not control flow.
    fn compute(&self, index: usize, step: &Step) {
        let inst = step.inst();
        let [a, b, c, _] = self.operands(step);
        match inst.op {
            op if op.is_arithmetic() => {
                let source = step.source();
                self.define(index, |i| evaluate(&inst, source, [a[i].get(), b[i].get(), c[i].get()]));
            }
            _ if inst.is_access() => self.access(index, step),
            Op::Buffer => self.define(index, |i| self.descriptor_address(&inst, a[i].get())),
            Op::BufferSize => self.define(index, |i| self.descriptor(a[i].get()).size),
            Op::Barrier | Op::Fence => core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst),
            Op::QuadShuffle => {
                self.define(index, |i| [a, b][i / 2 % 2][i & !3 | (inst.imm as usize >> (i % 4 * 2) & 3)].get())
            }
            op if op.class() == Class::Subgroup => self.communicate(index, step),
            _ => self.define(index, |i| self.input(&inst, i as u32).into()),
        }
    }

    fn input(&self, inst: &Inst, invocation: u32) -> u32 {
        let (size, lanes, axis) = (self.code.header.group_size, self.code.header.subgroup_size, inst.imm as usize);
        let local_id = || invocation / size[..axis].iter().product::<u32>() % size[axis];
        match inst.op {
            Op::LocalId => local_id(),
            Op::GlobalId => self.id[axis].wrapping_mul(size[axis]).wrapping_add(local_id()),
            Op::GroupId => self.id[axis],
            Op::GroupCount => self.arguments.group_count[axis],
            Op::LocalIndex => invocation,
            Op::SubgroupId => invocation / lanes,
            Op::SubgroupSize => lanes,
            Op::LaneIndex => invocation % lanes,
            op => unreachable!("{op:?} belongs to a back end"),
        }
    }
}
