//! Finds memory that is freed under a running stream.

use core::ops::Range;

use zerocopy::FromBytes;

use crate::abi::draw::{Role, VertexBuffer};
use crate::abi::{BufferDescriptor, MAX_DESCRIPTOR_SETS};
use crate::command::{Command, Reader};

/// Whether a dispatch or a draw needs code, a buffer or a target at one of `addresses`. Other commands end by themselves.
///
/// # Safety
/// The stream's sets must be readable.
pub(super) unsafe fn uses(stream: &[u64], addresses: Range<u64>) -> bool {
    let (mut kernel, mut roles) = (None, [None; Role::COUNT]);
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
            Command::UseKernel(used, _) => roles[used.role as usize] = kernel,
            _ => {}
        }
        let kernels = match command {
            Command::Dispatch(..) | Command::DispatchIndirect(..) => core::slice::from_ref(&kernel),
            Command::Draw(..) | Command::DrawIndirect(..) => &roles[..],
            // These are recorded only for a draw or a clear that needs them.
            Command::SetTargets(set, _) => {
                return set.targets.planes.iter().any(|plane| addresses.contains(&plane.address));
            }
            Command::BindIndexBuffer(indices, _) => return addresses.contains(&indices.address),
            Command::BindVertexBuffers(_, tail) => {
                let buffers = <[VertexBuffer]>::ref_from_bytes(tail).unwrap_or_default();
                return buffers.iter().any(|buffer| addresses.contains(&buffer.address));
            }
            _ => &[],
        };
        kernels.iter().flatten().any(|kernel| {
            let mut buffers = sets.iter().zip(kernel.needed_descriptors).flat_map(|(&set, needed)| {
                let indices = (0..set.len().min(u32::BITS as usize)).filter(move |index| needed >> index & 1 == 1);
                // SAFETY: the descriptor is within the set, and may not change while work that needs it is pending.
                indices.map(move |index| unsafe { set.cast::<BufferDescriptor>().add(index).read() })
            });
            addresses.contains(&kernel.code) || buffers.any(|buffer| addresses.contains(&buffer.address))
        })
    })
}
