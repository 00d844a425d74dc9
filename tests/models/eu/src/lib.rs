//! A model of the execution units and shared functions of Intel Gen9 and Gen11 graphics.

mod launch;

pub use launch::{Bases, Cache, Counters, Dispatch, Error, Memory, Part, Scratch};

/// The execution units of one device. It keeps decoded kernels, so keep it between dispatches.
pub struct Simulator {
    part: Part,
    counters: Counters,
}

impl Simulator {
    /// Execution units of `part` that have run nothing.
    pub fn new(part: Part) -> Simulator {
        Simulator { part, counters: Counters::default() }
    }

    /// Runs the groups with these ids, one after another.
    ///
    /// Code and surface states are read afresh in each call.
    pub fn run(
        &mut self,
        dispatch: &Dispatch<'_>,
        groups: &mut dyn Iterator<Item = [u32; 3]>,
        memory: &mut dyn Memory,
    ) -> Result<(), Error> {
        let _ = (dispatch, groups, memory);
        Err(Error::Dispatch(format!("{:?} executes nothing yet", self.part)))
    }

    /// All that has been executed so far.
    pub fn counters(&self) -> Counters {
        self.counters
    }
}
