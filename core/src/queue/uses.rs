//! Finds memory that is freed under a running stream.

use core::ops::Range;

use crate::abi::{BufferDescriptor, MAX_DESCRIPTOR_SETS};
use crate::command::{Command, Reader};

/// Whether a dispatch of the stream needs code or a buffer at one of `addresses`. Other commands end by themselves.
///
/// # Safety
/// The stream's sets must be readable.
pub(super) unsafe fn uses(stream: &[u64], addresses: Range<u64>) -> bool {
    let mut kernel = None;
    let mut sets: [*const [BufferDescriptor]; MAX_DESCRIPTOR_SETS] = [&[]; _];
    Reader::new(stream).flatten().any(|command| {
        match command {
            Command::BindKernel(bound, _) => kernel = Some(bound),
            Command::BindSet(set, _) => {
                let count = set.bytes as usize / size_of::<BufferDescriptor>();
                let start = core::ptr::with_exposed_provenance(set.address as usize);
                sets[set.index as usize] = core::ptr::slice_from_raw_parts(start, count);
            }
            Command::PushSet(set, tail) => {
                let count = tail.len() / size_of::<BufferDescriptor>();
                sets[set.index as usize] = core::ptr::slice_from_raw_parts(tail.as_ptr().cast(), count);
            }
            _ => {}
        }
        let is_dispatch = matches!(command, Command::Dispatch(..) | Command::DispatchIndirect(..));
        kernel.filter(|_| is_dispatch).is_some_and(|kernel| {
            let mut buffers = sets.iter().zip(kernel.needed_descriptors).flat_map(|(&set, needed)| {
                let indices = (0..set.len().min(u32::BITS as usize)).filter(move |index| needed >> index & 1 == 1);
                // SAFETY: the descriptor is within the set, and may not change while work that needs it is pending.
                indices.map(move |index| unsafe { set.cast::<BufferDescriptor>().add(index).read() })
            });
            addresses.contains(&kernel.code) || buffers.any(|buffer| addresses.contains(&buffer.address))
        })
    })
}
