//! A model of the execution units and shared functions of Intel Gen9 and Gen11 graphics.
//!
//! It is stricter than the hardware: an instruction that breaks a documented rule is an error, whatever is undefined
//! is junk, and math functions are no more precise than promised. It knows nothing of time, and a thread's messages
//! take effect at once and in order.

mod alu;
mod branch;
mod group;
mod isa;
mod kernel;
mod launch;
mod message;
mod regions;
mod thread;

use std::collections::HashMap;

use group::Group;
use kernel::Kernel;
pub use launch::{Bases, Cache, Counters, Dispatch, Error, Memory, Part, Scratch};
use message::Port;
pub use regions::{Regions, buffer_surface};
use thread::Thread;

/// Names a folder that gets the instructions of every kernel, in a subfolder for each [`Part`], for others to judge.
pub const RECORD_VARIABLE: &str = "SCORIA_SIM_KERNELS";

/// How many decoded kernels are kept.
const MOST_KERNELS: usize = 256;

/// The execution units of one device. It keeps decoded kernels, so keep it between dispatches.
pub struct Simulator {
    part: Part,
    counters: Counters,
    /// By instruction base and offset.
    kernels: HashMap<(u64, u64), Kernel>,
    threads: Vec<Thread>,
    groups_run: usize,
}

impl Simulator {
    /// Execution units of `part` that have run nothing.
    pub fn new(part: Part) -> Simulator {
        Simulator { part, counters: Counters::default(), kernels: HashMap::new(), threads: Vec::new(), groups_run: 0 }
    }

    /// Runs the groups with these ids, one after another.
    ///
    /// Code and surface states are read afresh in each call. All code that the kernel can reach is checked first,
    /// even if there is no group.
    pub fn run(
        &mut self,
        dispatch: &Dispatch<'_>,
        groups: &mut dyn Iterator<Item = [u32; 3]>,
        memory: &mut dyn Memory,
    ) -> Result<(), Error> {
        group::check_dispatch(self.part, dispatch).map_err(Error::Dispatch)?;
        let key = (dispatch.bases.instruction, dispatch.kernel_offset);
        let mut kernel = match self.kernels.remove(&key) {
            Some(kernel) if kernel.is_current(memory) => kernel,
            _ => {
                let kernel = Kernel::new(self.part, key.0, key.1 as u32, memory)?;
                if let Some(folder) = std::env::var_os(RECORD_VARIABLE) {
                    kernel
                        .record(folder.as_ref())
                        .map_err(|error| Error::Dispatch(format!("{RECORD_VARIABLE}: {error}")))?;
                }
                kernel
            }
        };
        let threads = dispatch.threads as usize;
        if self.threads.len() < threads {
            self.threads.resize_with(threads, Thread::new);
        }
        let mut group = Group {
            kernel: &mut kernel,
            threads: &mut self.threads[..threads],
            port: Port::new(self.part, dispatch, memory),
            counters: &mut self.counters,
            serial: self.groups_run,
        };
        for id in groups {
            group.run(id)?;
        }
        self.groups_run = group.serial;
        if self.kernels.len() == MOST_KERNELS {
            self.kernels.clear();
        }
        self.kernels.insert(key, kernel);
        Ok(())
    }

    /// All that has been executed so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }
}
