//! Copies and fills: across the link by DMA, and within the card by kernels.

use zerocopy::{FromZeros, IntoBytes};

use super::{RELAY_BYTES, Session};
use crate::abi::{BufferDescriptor, KernelArguments};
use crate::command::{BindKernel, Command, CopyBytes, Dispatch, FillWords};
use crate::engine::Walk;
use crate::platform::{Platform, pointer};
use crate::wire::protocol::{Failure, Movers};
use crate::wire::{CardLink, is_host, pieces};

/// Up to this many loads from the host's memory, or stores to it, are quicker than starting the DMA engine.
const DIRECT_READS: u64 = 12;
const DIRECT_WRITES: u64 = 64;
/// Between pieces, a transfer looks for cancellation.
const PIECE_BYTES: u64 = 256 << 20;
/// Less is not worth a kernel.
const KERNEL_BYTES: u64 = 1 << 10;

impl<P: Platform, L: CardLink> Session<'_, P, L> {
    /// Copies between the host's memory and shared pages of the card.
    ///
    /// # Safety
    /// The ranges must be valid, and one on each side.
    pub(super) unsafe fn copy_across(&self, source: u64, destination: u64, bytes: u64) -> Result<(), Failure> {
        unsafe fn copy_directly<T>(source: u64, destination: u64, count: u64) {
            for index in 0..count as usize {
                // SAFETY: the caller's ranges are aligned, and hold this many.
                unsafe {
                    pointer::<T>(destination).add(index).write_volatile(pointer::<T>(source).add(index).read_volatile())
                };
            }
        }

        let is_read = is_host(source);
        let most = if is_read { DIRECT_READS } else { DIRECT_WRITES };
        let width = 1 << (source | destination | bytes | 8).trailing_zeros();
        // SAFETY: as the caller promises.
        unsafe {
            match (width, bytes / width) {
                (8, count) if count <= most => copy_directly::<u64>(source, destination, count),
                (4, count) if count <= most => copy_directly::<u32>(source, destination, count),
                _ => {
                    for (offset, piece) in pieces(bytes, PIECE_BYTES) {
                        self.check_engine()?;
                        let (source, destination) = (source + offset, destination + offset);
                        if is_read {
                            self.link.read(destination, source, piece)
                        } else {
                            self.link.write(source, destination, piece)
                        }?;
                    }
                }
            }
        }
        Ok(())
    }
}

pub struct Transfers<'a, P: Platform, L: CardLink> {
    session: &'a Session<'a, P, L>,
    relay: u64,
}

/// DMA is quickest where both ends are at the same place in a cache line.
const LINE_BYTES: u64 = 64;
const RELAY_ROOM: u64 = RELAY_BYTES - LINE_BYTES;

impl<'a, P: Platform, L: CardLink> Transfers<'a, P, L> {
    /// # Safety
    /// `relay` must be [`RELAY_BYTES`] of shared pages that are this value's alone.
    pub unsafe fn new(session: &'a Session<'a, P, L>, relay: u64) -> Self {
        Self { session, relay }
    }

    /// Sends `bytes` to the host through the relay, which `load` fills given its address, an offset and a length.
    unsafe fn relay(
        &self,
        destination: u64,
        bytes: u64,
        mut load: impl FnMut(u64, u64, u64) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let relay = self.relay + destination % LINE_BYTES;
        pieces(bytes, RELAY_ROOM).try_for_each(|(offset, piece)| {
            load(relay, offset, piece)?;
            // SAFETY: the piece fits the relay, and the caller vouches for the destination.
            unsafe { self.session.copy_across(relay, destination + offset, piece) }
        })
    }

    /// # Safety
    /// The destination must be the client's.
    pub unsafe fn write_to_host(&self, destination: u64, data: &[u8]) -> Result<(), Failure> {
        // SAFETY: each piece lies within the data, and fits the relay.
        unsafe {
            self.relay(destination, data.len() as u64, |relay, offset, piece| {
                pointer::<u8>(relay).copy_from_nonoverlapping(data.as_ptr().add(offset as usize), piece as usize);
                Ok(())
            })
        }
    }

    /// # Safety
    /// Both ranges must be the client's.
    pub unsafe fn copy(&self, walk: &Walk<P>, copy: &CopyBytes) -> Result<(), Failure> {
        let &CopyBytes { source, destination, bytes } = copy;
        // SAFETY: as the caller promises.
        unsafe {
            match (is_host(source), is_host(destination)) {
                (true, true) => self.relay(destination, bytes, |relay, offset, piece| {
                    self.session.copy_across(source + offset, relay, piece)
                }),
                (true, false) | (false, true) => self.session.copy_across(source, destination, bytes),
                (false, false) => {
                    let words = if (source | destination).is_multiple_of(4) { bytes / 4 } else { 0 };
                    let done = self.run_mover(walk, |movers| movers.copy, [destination, source], words, 0)?;
                    walk.copy(&CopyBytes {
                        source: source + done,
                        destination: destination + done,
                        bytes: bytes - done,
                    });
                    Ok(())
                }
            }
        }
    }

    /// # Safety
    /// The range must be the client's.
    pub unsafe fn fill(&self, walk: &Walk<P>, fill: &FillWords) -> Result<(), Failure> {
        let &FillWords { destination, words, value } = fill;
        // SAFETY: as the caller promises. The first piece is the longest, and fits the relay.
        unsafe {
            if is_host(destination) {
                return self.relay(destination, words * 4, |relay, offset, piece| match offset {
                    0 => self.fill(walk, &FillWords { destination: relay, words: piece / 4, value }),
                    _ => Ok(()),
                });
            }
            if self.run_mover(walk, |movers| movers.fill, [destination; 2], words, value as u32)? == 0 {
                walk.fill(fill);
            }
        }
        Ok(())
    }

    /// Runs a transfer kernel over `words` at both addresses if that is worth it, and returns the bytes that it did.
    unsafe fn run_mover(
        &self,
        walk: &Walk<P>,
        choose: impl Fn(Movers) -> BindKernel,
        addresses: [u64; 2],
        words: u64,
        value: u32,
    ) -> Result<u64, Failure> {
        let bytes = words * 4;
        let Some(kernel) = (bytes >= KERNEL_BYTES).then(|| self.session.movers.lock().map(choose)).flatten() else {
            return Ok(0);
        };
        let group_bytes = u64::from(self.session.uses_of(&kernel)?.invocations) * 4;
        if group_bytes == 0 || !Command::BindKernel(&kernel, &[]).is_sound() {
            return Err(Failure::Malformed);
        }
        let mut arguments = KernelArguments { cancel_flag: walk.cancel_flag(), ..KernelArguments::new_zeroed() };
        arguments.push_constants[..4].copy_from_slice(value.as_bytes());
        for (offset, size) in pieces(bytes, PIECE_BYTES) {
            arguments.dynamic_buffers[..2]
                .copy_from_slice(&addresses.map(|address| BufferDescriptor { address: address + offset, size }));
            arguments.group_count = [size.div_ceil(group_bytes) as u32, 1, 1];
            // SAFETY: the kernel is loaded, and the caller vouches for the ranges.
            unsafe { walk.launch(&kernel, &arguments, &Dispatch { base: [0; 3], count: arguments.group_count }) };
        }
        Ok(bytes)
    }
}
