//! Dispatches.

use core::ops::Range;

use super::crew::Leader;
use super::share::Work;
use super::{Activity, Engine};
use crate::abi::{GroupRun, Isa, KernelArguments, KernelEntry};
use crate::command::{BindKernel, Cycles, Dispatch};
use crate::platform::{Platform, pointer};

impl<P: Platform> Engine<P> {
    /// # Safety
    /// The calling thread must lead, and the kernel and arguments must be valid for this engine.
    pub(super) unsafe fn dispatch(
        &self,
        leader: Leader,
        kernel: &BindKernel,
        arguments: &KernelArguments,
        grid: &Dispatch,
    ) {
        if grid.count.iter().zip(self.capabilities.max_group_count).any(|(&count, limit)| count > limit) {
            return log::error!("ignored a dispatch of {:?} groups: more than maxComputeWorkGroupCount", grid.count);
        }
        let [width, height, depth] = grid.count.map(u64::from);
        // A unit is the groups that fill one vector.
        let groups_per_vector = u64::from(kernel.groups_per_vector);
        let units_per_row = width.div_ceil(groups_per_vector);
        let total = units_per_row * height * depth;
        if total == 0 {
            return;
        }
        let run = |units: Range<u64>, scratch: *mut u8| {
            let is_alone = (units == (0..total)).into();
            let (row, mut column) = (units.start / units_per_row, units.start % units_per_row);
            let (mut y, mut z) = (row % height, row / height);
            let mut left = units.end - units.start;
            while left > 0 && self.queue.check().is_ok() {
                let len = left.min(units_per_row - column);
                let [x, end] = [column, column + len].map(|unit| unit.saturating_mul(groups_per_vector).min(width));
                let first = [grid.base[0] + x as u32, grid.base[1] + y as u32, grid.base[2] + z as u32];
                // SAFETY: the caller vouches for the kernel and arguments, and the scratch memory is as large as asked.
                unsafe {
                    self.call(kernel, arguments, &GroupRun { first, count: (end - x) as u32, is_alone }, scratch)
                };
                left -= len;
                column = 0;
                (y, z) = if y + 1 < height { (y + 1, z) } else { (0, z + 1) };
            }
        };
        let unit_cost = Cycles(kernel.group_cost.max(1)).times(groups_per_vector.min(width));
        let work = Work { units: total, unit_cost, scratch_bytes: kernel.scratch_bytes, run: &run };
        // SAFETY: this thread leads.
        unsafe { self.share_if_faster(leader, kernel, &work) }
    }

    /// # Safety
    /// The kernel and arguments must be valid for this engine, and `scratch` as large as the kernel asks.
    pub(super) unsafe fn call(
        &self,
        kernel: &BindKernel,
        arguments: &KernelArguments,
        run: &GroupRun,
        scratch: *mut u8,
    ) {
        let code = pointer::<u8>(kernel.code);
        // SAFETY: the code was compiled for this engine's `isa`, and machine code is executable.
        let call = || unsafe {
            match self.isa {
                #[cfg(feature = "compiler")]
                Isa::Interpreter { .. } => {
                    let code = core::slice::from_raw_parts(code, kernel.code_bytes as usize);
                    crate::ir::interpreter::run(code, arguments, run, scratch);
                }
                #[cfg(not(feature = "compiler"))]
                Isa::Interpreter { .. } => self.queue.lose("this build has no interpreter"),
                _ => core::mem::transmute::<*mut u8, KernelEntry>(code)(arguments, run, scratch),
            }
        };
        self.timed(|| Activity::Kernel(kernel.code), call);
    }
}
