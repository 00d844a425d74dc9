//! Copies, fills and updates, as walkers of the driver's own kernels.

use super::Context;
use super::bindings::{Bindings, Tables};
use super::chunks::{CHUNK_BYTES, STATE_ALIGNMENT};
use super::cut::Pace;
use super::pipe::Kernel;
use super::writer::{Halt, Writer};
use crate::abi::{BufferDescriptor, MAX_BUFFER_RANGE};
use crate::command::{BindKernel, Cycles, Dispatch};
use crate::kernels::{Transfer, Unit};
use crate::platform::Platform;

const COPY_WORDS: Transfer = Transfer::Copy(Unit::FourWords);
const FILL_WORDS: Transfer = Transfer::Fill(Unit::FourWords);

/// The kernels that a device needs, in the order in which it takes them.
pub const TRANSFERS: [Transfer; 3] = [COPY_WORDS, FILL_WORDS, Transfer::CopyInside];

/// The most bytes of an update that one chunk carries.
const LARGEST_UPDATE_BYTES: u64 = CHUNK_BYTES as u64 / 4;

#[derive(Clone, Copy)]
pub enum Origin<'s> {
    Memory(u64),
    Stream(&'s [u8]),
    Word(u32),
}

impl<P: Platform, C: Context> Writer<'_, P, C> {
    /// Writes `bytes` at `destination`. `done` counts those that have a walker.
    ///
    /// # Safety
    /// `kernels` must be the loaded code of [`TRANSFERS`].
    pub unsafe fn transfer(
        &mut self,
        kernels: &[BindKernel; TRANSFERS.len()],
        (origin, destination, bytes): (Origin, u64, u64),
        done: &mut u64,
    ) -> Result<(), Halt> {
        while *done < bytes {
            let (to, left) = (destination + *done, bytes - *done);
            let (transfer, most) = match origin {
                Origin::Memory(source) => choose_copy(source + *done, to, left),
                Origin::Stream(_) => choose_copy(0, to, left.min(LARGEST_UPDATE_BYTES)),
                Origin::Word(_) => (FILL_WORDS, left),
            };
            let (_, record) = TRANSFERS.iter().zip(kernels).find(|(kind, _)| **kind == transfer).expect("it is listed");
            // SAFETY: as the caller promises.
            let kernel = unsafe { Kernel::of(record)? };
            let pace = Pace::new(self.context.hardware(), &kernel.launch.header, Cycles(record.group_cost));
            // Half a surface leaves room to round both ends to words.
            let largest = (pace.groups * u64::from(transfer.group_bytes())).min((MAX_BUFFER_RANGE / 2).into());
            let length = most.min(largest) as u32;
            let piece = Dispatch { base: [0; 3], count: [transfer.groups(length), 1, 1] };

            let carried_bytes = if let Origin::Stream(_) = origin { length + STATE_ALIGNMENT } else { 0 };
            self.reserve(kernel.state_bytes() + carried_bytes, pace.cost(&piece))?;
            let bindings = match origin {
                Origin::Memory(source) => bind_copy(source + *done, to, length),
                Origin::Stream(data) => {
                    let chunks = &mut self.draft.pipe.chunks;
                    let offset = chunks.put_bytes(&data[*done as usize..][..length as usize]);
                    bind_copy(chunks.address(offset), to, length)
                }
                Origin::Word(word) => Bindings::of_transfer(&[words_around(to, length)], &[word]),
            };
            self.walk(&kernel, &bindings, &Tables::default(), &piece, piece.count)?;
            *done += u64::from(length);
        }
        Ok(())
    }
}

/// The kernel for the start of a copy, and how many bytes it may take.
fn choose_copy(source: u64, destination: u64, bytes: u64) -> (Transfer, u64) {
    match (source % 4, destination % 4) {
        (0, 0) if bytes >= 4 => (COPY_WORDS, bytes / 4 * 4),
        (source, destination) if source == destination => (Transfer::CopyInside, bytes.min(4 - source)),
        _ => (Transfer::CopyInside, bytes),
    }
}

fn bind_copy(source: u64, destination: u64, bytes: u32) -> Bindings {
    let buffers = [words_around(destination, bytes), words_around(source, bytes)];
    Bindings::of_transfer(&buffers, &[destination as u32 % 4, source as u32 % 4, bytes])
}

/// A surface starts and ends on a word.
fn words_around(start: u64, bytes: u32) -> BufferDescriptor {
    let address = start / 4 * 4;
    BufferDescriptor { address, size: (start + u64::from(bytes)).next_multiple_of(4) - address }
}
