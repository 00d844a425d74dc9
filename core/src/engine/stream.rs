//! Walks a stream. Each command is over before the next starts, so barriers cost nothing.

use zerocopy::{FromZeros, IntoBytes};

use super::crew::Leader;
use super::{Engine, pointer};
use crate::abi::{KernelArguments, MAX_DESCRIPTOR_SETS};
use crate::command::{BindKernel, Command, Dispatch, Reader, ResultFormat};
use crate::platform::{FOREVER, Platform};
use crate::queue::{Event, Query};

/// What earlier commands have bound.
struct Bound<'s> {
    kernel: Option<&'s BindKernel>,
    /// The address and size of each.
    sets: [(u64, u32); MAX_DESCRIPTOR_SETS],
    arguments: KernelArguments,
}

impl<P: Platform> Engine<P> {
    /// # Safety
    /// As for [`crate::queue::Executor::execute`].
    pub(super) unsafe fn run_stream(&self, stream: &[u64], leader: Leader) {
        let sets = [(self.empty_set.address(), 0); MAX_DESCRIPTOR_SETS];
        let mut bound = Bound { kernel: None, sets, arguments: KernelArguments::new_zeroed() };
        bound.arguments.cancel_flag = self.queue.cancel_flag().as_ptr().expose_provenance() as u64;
        for command in Reader::new(stream).take_while(|_| self.queue.check().is_ok()) {
            match command {
                // SAFETY: the reader has checked the command, and the caller vouches for its addresses.
                Ok(command) => unsafe { self.run_command(command, &mut bound, leader) },
                Err(_) => self.queue.lose("a command buffer is malformed"),
            }
        }
    }

    unsafe fn run_command<'s>(&self, command: Command<'s>, bound: &mut Bound<'s>, leader: Leader) {
        // SAFETY: this thread leads, and each address is valid and aligned for what its command does with it.
        unsafe {
            let event = |address| &*pointer::<Event>(address);
            let queries = |first, count: u64| core::slice::from_raw_parts(pointer::<Query>(first), count as usize);
            let finish_query = |query, value| {
                queries(query, 1)[0].finish(value);
                self.queue.announce();
            };
            match command {
                Command::BindKernel(kernel, _) => bound.kernel = Some(kernel),
                Command::BindSet(set, _) => bound.sets[set.index as usize] = (set.address, set.bytes),
                Command::PushSet(set, tail) => {
                    bound.sets[set.index as usize] = (tail.as_ptr().expose_provenance() as u64, tail.len() as u32);
                }
                Command::BindDynamicBuffers(bind, tail) => {
                    bound.arguments.dynamic_buffers[bind.first as usize..].as_mut_bytes()[..tail.len()]
                        .copy_from_slice(tail);
                }
                Command::PushConstants(push, tail) => {
                    bound.arguments.push_constants[push.offset as usize..][..tail.len()].copy_from_slice(tail);
                }
                Command::Dispatch(grid, _) => self.dispatch_bound(bound, leader, grid),
                Command::DispatchIndirect(indirect, _) => {
                    let count = pointer::<[u32; 3]>(indirect.address).read();
                    self.dispatch_bound(bound, leader, &Dispatch { base: [0; 3], count });
                }
                Command::CopyBytes(copy, _) => self.copy(leader, copy),
                Command::FillWords(fill, _) => self.fill(leader, fill),
                Command::WriteBytes(write, tail) => {
                    pointer::<u8>(write.destination).copy_from(tail.as_ptr(), tail.len())
                }
                Command::Barrier(..) => {}
                Command::WriteEvent(write, _) => event(write.event).write(write.value != 0),
                // The wait fails only if the device is lost, which ends the stream.
                Command::WaitEvent(wait, _) => _ = self.queue.wait_until(FOREVER, || event(wait.event).is_set()),
                Command::ResetQueries(reset, _) => queries(reset.first, reset.count).iter().for_each(Query::reset),
                Command::EndQuery(end, _) => finish_query(end.query, 0),
                Command::WriteTimestamp(write, _) => finish_query(write.query, P::now()),
                Command::CopyQueries(copy, _) => {
                    let format = ResultFormat::from_bits_truncate(copy.format);
                    Query::copy_results(
                        queries(copy.first, copy.count.into()),
                        format,
                        pointer(copy.destination),
                        copy.stride,
                    );
                }
            }
        }
    }

    unsafe fn dispatch_bound(&self, bound: &mut Bound, leader: Leader, grid: &Dispatch) {
        let Some(kernel) = bound.kernel else { return log::error!("ignored a dispatch with no pipeline bound") };
        for ((argument, &(address, bytes)), needed) in
            bound.arguments.sets.iter_mut().zip(&bound.sets).zip(kernel.set_bytes)
        {
            *argument = if bytes >= needed { address } else { self.empty_set.address() };
        }
        bound.arguments.group_count = grid.count;
        // SAFETY: this thread leads, and every set is as long as the kernel expects.
        unsafe { self.dispatch(leader, kernel, &bound.arguments, grid) }
    }
}
