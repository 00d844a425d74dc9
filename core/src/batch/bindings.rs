//! What a kernel is given: its descriptors and push constants.

use zerocopy::{FromZeros, IntoBytes};

use super::chunks::{Chunks, STATE_ALIGNMENT};
use crate::abi::{
    BufferDescriptor, DESCRIPTOR_BYTES, DescriptorTable, MAX_BUFFER_RANGE, MAX_DESCRIPTOR_SETS, MAX_DYNAMIC_BUFFERS,
    MAX_PUSH_CONSTANT_BYTES,
};
use crate::command::BindKernel;
use crate::platform::pointer;

#[derive(Clone, Copy, FromZeros)]
pub struct Set {
    pub address: u64,
    pub bytes: u32,
    /// Then it lies in the stream, which the device cannot read.
    pub is_pushed: bool,
}

/// Whoever fills in a set keeps it readable while it is used.
#[derive(FromZeros)]
pub struct Bindings {
    pub sets: [Set; MAX_DESCRIPTOR_SETS],
    pub dynamic_buffers: [BufferDescriptor; MAX_DYNAMIC_BUFFERS],
    pub push_constants: [u8; MAX_PUSH_CONSTANT_BYTES],
}

/// Where the device can read each table of descriptors.
#[derive(Default)]
pub struct Tables {
    sets: [u64; MAX_DESCRIPTOR_SETS],
    dynamic: u64,
}

impl Tables {
    pub fn address(&self, table: DescriptorTable) -> u64 {
        match table {
            DescriptorTable::Set(set) => self.sets[usize::from(set)],
            DescriptorTable::Dynamic => self.dynamic,
        }
    }
}

impl Bindings {
    /// For one of the driver's own kernels.
    pub fn of_transfer(buffers: &[BufferDescriptor], constants: &[u32]) -> Self {
        let mut bindings = Self::new_zeroed();
        bindings.dynamic_buffers[..buffers.len()].copy_from_slice(buffers);
        bindings.push_constants[..size_of_val(constants)].copy_from_slice(constants.as_bytes());
        bindings
    }

    /// What lies past the end of a set is an empty buffer.
    pub fn buffer(&self, table: DescriptorTable, offset: u32) -> BufferDescriptor {
        let buffer = match table {
            DescriptorTable::Dynamic => self.dynamic_buffers.get((offset / DESCRIPTOR_BYTES) as usize).copied(),
            DescriptorTable::Set(set) => {
                let set = self.sets[usize::from(set)];
                // SAFETY: the descriptor is within the set. One that no invocation uses may be changing.
                let read = || unsafe { pointer::<BufferDescriptor>(set.address + u64::from(offset)).read_volatile() };
                (offset + DESCRIPTOR_BYTES <= set.bytes).then(read)
            }
        };
        let BufferDescriptor { address, size } = buffer.unwrap_or_default();
        BufferDescriptor { address, size: size.min(MAX_BUFFER_RANGE.into()) }
    }

    /// Whether every set is as long as a kernel that reads descriptors itself expects.
    pub fn cover(&self, kernel: &BindKernel) -> bool {
        self.sets.iter().zip(kernel.set_bytes).all(|(set, needed)| set.bytes >= needed)
    }

    /// The state that [`Self::publish`] needs.
    pub fn published_bytes(&self) -> u32 {
        let pushed = self.sets.iter().filter(|set| set.is_pushed);
        pushed.fold(size_of_val(&self.dynamic_buffers) as u32, |sum, set| sum + set.bytes + STATE_ALIGNMENT)
    }

    /// Copies the tables that only the host has into a batch.
    pub fn publish(&self, chunks: &mut Chunks) -> Tables {
        let mut copy = |bytes: &[u8]| {
            let offset = chunks.put_bytes(bytes);
            chunks.address(offset)
        };
        let sets = self.sets.map(|set| match set.is_pushed {
            // SAFETY: the set is readable, and a stream does not change while it is pending.
            true => copy(unsafe { core::slice::from_raw_parts(pointer(set.address), set.bytes as usize) }),
            false => set.address,
        });
        Tables { sets, dynamic: copy(self.dynamic_buffers.as_bytes()) }
    }
}
