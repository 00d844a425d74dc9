//! Runs code that the host cannot, on the model of a processor that can.

use std::ops::Range;
use std::sync::Arc;

use scoria_core::abi::{GroupRun, HOST_MEMORY, Isa};
use scoria_model_knc::{Access, AddressSpace, Processor, Thread};

/// For one run of groups. Far more than any test needs, so that an endless loop is reported with its place.
const MAX_INSTRUCTIONS: u64 = 1 << 30;
const LINE: u64 = 64;

/// Whether this host can run code for `isa` on a model.
pub fn is_modelled(isa: Isa) -> bool {
    matches!(isa, Isa::Imci | Isa::Avx512) && Thread::is_supported()
}

/// The memory that a kernel may touch, and not a line more.
pub struct Model {
    space: Arc<AddressSpace>,
    code: Range<u64>,
    /// The card's pages hold whole lines, and it counts on that.
    granule: u64,
}

impl Model {
    /// # Safety
    ///
    /// `code` stays readable, to the end of its last line, while the model is in use.
    pub unsafe fn new(isa: Isa, code: &[u8]) -> Self {
        let (processor, granule) =
            if isa == Isa::Imci { (Processor::KnightsCorner, LINE) } else { (Processor::Avx512, 1) };
        let model = Self { space: AddressSpace::new(processor), code: addresses(code), granule };
        // SAFETY: the caller vouches for the bytes.
        unsafe { model.lend(code, Access::READ | Access::EXECUTE) };
        model
    }

    /// # Safety
    ///
    /// The lines that hold `bytes` allow `access`, and hold nothing of Rust's, while the model is in use.
    pub unsafe fn lend(&self, bytes: &[u8], mut access: Access) {
        let Range { start, end } = addresses(bytes);
        access.set(Access::REMOTE, HOST_MEMORY.contains(&start));
        // SAFETY: the caller vouches for the lines.
        unsafe { self.space.lend(start - start % self.granule..end.next_multiple_of(self.granule), access) };
    }

    /// Runs each of `runs` on one thread, and gives the number of instructions executed.
    pub fn run<'a>(
        &self,
        arguments: u64,
        runs: impl Iterator<Item = &'a GroupRun>,
        scratch: u64,
    ) -> Result<u64, String> {
        let mut thread = Thread::new(&self.space);
        for run in runs {
            let executed = thread.tally().instructions;
            thread.registers().scramble(executed);
            thread.limit_instructions(executed + MAX_INSTRUCTIONS);
            thread.call(self.code.start, &[arguments, &raw const *run as u64, scratch]).map_err(|fault| {
                let offset = fault.address.wrapping_sub(self.code.start);
                format!("{:?} at byte {offset:#x} of the kernel, in {run:?}: {fault}", fault.kind)
            })?;
        }
        Ok(thread.tally().instructions)
    }
}

fn addresses(bytes: &[u8]) -> Range<u64> {
    bytes.as_ptr_range().start as u64..bytes.as_ptr_range().end as u64
}
