//! The simplest memory, for running kernels with no command streamer.

use std::collections::BTreeMap;

use crate::{Cache, Counters, Memory};

/// Separate runs of bytes with no caches. An access must lie within one of them.
pub struct Regions {
    by_start: BTreeMap<u64, Vec<u8>>,
    most_instructions: u64,
}

impl Regions {
    /// Memory that stops the simulator once it has counted `most_instructions`.
    pub fn new(most_instructions: u64) -> Regions {
        Regions { by_start: BTreeMap::new(), most_instructions }
    }

    /// Puts a run of bytes at `start`, in place of any that began there.
    pub fn place(&mut self, start: u64, bytes: Vec<u8>) {
        self.by_start.insert(start, bytes);
    }

    /// The run that was placed at `start`.
    pub fn placed_at(&self, start: u64) -> &[u8] {
        &self.by_start[&start]
    }

    fn range(&mut self, address: u64, length: usize) -> Result<&mut [u8], String> {
        let region = self.by_start.range_mut(..=address).next_back();
        region
            .and_then(|(start, bytes)| bytes.get_mut((address - start) as usize..)?.get_mut(..length))
            .ok_or_else(|| format!("nothing is mapped at the {length} bytes from {address:#x}"))
    }
}

impl Memory for Regions {
    fn read(&mut self, _: Cache, address: u64, bytes: &mut [u8]) -> Result<(), String> {
        self.range(address, bytes.len()).map(|mapped| bytes.copy_from_slice(mapped))
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), String> {
        self.range(address, bytes.len()).map(|mapped| mapped.copy_from_slice(bytes))
    }

    fn should_stop(&mut self, counters: &Counters) -> bool {
        counters.instructions > self.most_instructions
    }
}

/// The RENDER_SURFACE_STATE of a raw buffer, or of a null surface if it has no bytes.
pub fn buffer_surface(address: u64, bytes: u32) -> [u8; 64] {
    let mut dwords = [0u32; 16];
    let last = bytes.saturating_sub(1);
    dwords[0] = if bytes == 0 { 7 } else { 4 } << 29 | 0x1ff << 18;
    dwords[2] = last & 0x7f | (last >> 7 & 0x3fff) << 16;
    dwords[3] = last >> 21 << 21;
    (dwords[8], dwords[9]) = (address as u32, (address >> 32) as u32);
    std::array::from_fn(|byte| dwords[byte / 4].to_le_bytes()[byte % 4])
}
