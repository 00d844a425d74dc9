//! Walks a stream. Each command is over before the next starts, so barriers cost nothing; only draws are gathered.

use zerocopy::{FromZeros, IntoBytes};

use super::crew::Leader;
use super::raster::Renderer;
use super::{Activity, Engine};
use crate::abi::{KernelArguments, MAX_DESCRIPTOR_SETS};
use crate::command::{BindKernel, Command, CopyBytes, Cycles, Dispatch, FillWords, Reader};
use crate::platform::{FOREVER, Platform, pointer};
use crate::queue::{Event, Query, SUBMIT_BUDGET};

/// The address and size of each.
type Sets = [(u64, u32); MAX_DESCRIPTOR_SETS];

/// A leader's way through one stream, with what its commands have bound so far.
pub(crate) struct Walk<'e, 's, P: Platform> {
    engine: &'e Engine<P>,
    leader: Leader,
    kernel: Option<&'s BindKernel>,
    sets: Sets,
    arguments: KernelArguments,
    /// From the first command of drawing on.
    renderer: Option<Renderer<'e, 's, P>>,
}

impl<P: Platform> Engine<P> {
    /// # Safety
    /// As for [`crate::queue::Executor::execute`].
    pub(super) unsafe fn run_stream(&self, stream: &[u64], leader: Leader) {
        let mut walk = Walk::new(self, leader, 0);
        for command in Reader::new(stream) {
            match command {
                _ if self.queue.check().is_err() => break,
                // SAFETY: the reader has checked the command, and the caller vouches for its addresses.
                Ok(command) => unsafe {
                    walk.make_way(command);
                    walk.run(command);
                },
                Err(_) => self.queue.lose("a command buffer is malformed"),
            }
        }
        // SAFETY: as above.
        unsafe { walk.finish() };
        self.observer(false).inspect(|observer| observer.stream_ended());
    }

    /// Each set that is as long as a kernel needs, and the empty one in place of the others.
    #[inline]
    fn choose_sets(&self, sets: &Sets, needed: [u32; MAX_DESCRIPTOR_SETS]) -> [u64; MAX_DESCRIPTOR_SETS] {
        core::array::from_fn(|set| if sets[set].1 >= needed[set] { sets[set].0 } else { self.empty_set.address() })
    }
}

impl<'e, 's, P: Platform> Walk<'e, 's, P> {
    #[inline(always)]
    fn new(engine: &'e Engine<P>, leader: Leader, host_locks: u64) -> Self {
        let sets = [(engine.empty_set.address(), 0); MAX_DESCRIPTOR_SETS];
        let mut walk =
            Self { engine, leader, kernel: None, sets, arguments: KernelArguments::new_zeroed(), renderer: None };
        walk.arguments.cancel_flag = engine.queue.cancel_flag().as_ptr().expose_provenance() as u64;
        walk.arguments.host_locks = host_locks;
        walk
    }

    /// For a thread that reads a stream of this cost itself, as on a card.
    ///
    /// # Safety
    /// No other thread may lead the engine while the walk lasts.
    pub(crate) unsafe fn led_by_caller(engine: &'e Engine<P>, cost: Cycles, host_locks: u64) -> Self {
        Self::new(engine, if cost <= SUBMIT_BUDGET { Leader::Alone } else { Leader::Caller }, host_locks)
    }

    pub(crate) fn cancel_flag(&self) -> u64 {
        self.arguments.cancel_flag
    }

    pub(crate) fn kernel(&self) -> Option<&'s BindKernel> {
        self.kernel
    }

    pub(crate) fn group_cost(&self) -> Cycles {
        self.kernel.map_or(Cycles(0), |kernel| Cycles(kernel.group_cost))
    }

    pub(crate) fn unbind_set(&mut self, index: usize) {
        self.sets[index] = (self.engine.empty_set.address(), 0);
    }

    /// Finishes the draws before a command, if that may need them done.
    ///
    /// # Safety
    /// As for [`Self::finish`].
    #[inline(always)]
    pub(crate) unsafe fn make_way(&mut self, command: Command) {
        use Command::*;
        let Some(renderer) = &mut self.renderer else { return };
        match command {
            BindSet(..) | PushSet(..) | BindDynamicBuffers(..) | PushConstants(..) => renderer.rebind(),
            _ if matches!(command, BindKernel(..)) || command.is_graphics() => {}
            // SAFETY: as the caller promises.
            _ => unsafe { renderer.flush() },
        }
    }

    /// Finishes every draw.
    ///
    /// # Safety
    /// The addresses of the commands that have been run must still be valid.
    pub(crate) unsafe fn finish(&mut self) {
        // SAFETY: as the caller promises.
        self.renderer.iter_mut().for_each(|renderer| unsafe { renderer.flush() });
    }

    /// # Safety
    /// The command must be sound, its way made, and its addresses valid for what it does with them.
    #[inline(always)]
    pub(crate) unsafe fn run(&mut self, command: Command<'s>) {
        let queue = &self.engine.queue;
        // SAFETY: this thread leads, and each address is valid and aligned for what its command does with it.
        unsafe {
            let event = |address| &*pointer::<Event>(address);
            let queries = |first, count: u64| core::slice::from_raw_parts(pointer::<Query>(first), count as usize);
            let finish_query = |query, value| {
                queries(query, 1)[0].finish(value);
                queue.announce();
            };
            match command {
                Command::BindKernel(kernel, _) => self.kernel = Some(kernel),
                Command::BindSet(set, _) => self.sets[set.index as usize] = (set.address, set.bytes),
                Command::PushSet(set, tail) => {
                    self.sets[set.index as usize] = (tail.as_ptr().expose_provenance() as u64, tail.len() as u32);
                }
                Command::BindDynamicBuffers(bind, tail) => {
                    self.arguments.dynamic_buffers[bind.first as usize..].as_mut_bytes()[..tail.len()]
                        .copy_from_slice(tail);
                }
                Command::PushConstants(push, tail) => {
                    self.arguments.push_constants[push.offset as usize..][..tail.len()].copy_from_slice(tail);
                }
                Command::Dispatch(grid, _) => self.dispatch(grid),
                Command::DispatchIndirect(indirect, _) => {
                    let count = pointer::<[u32; 3]>(indirect.address).read();
                    self.dispatch(&Dispatch { base: [0; 3], count });
                }
                Command::CopyBytes(copy, _) => self.engine.timed(|| Activity::Transfer, || self.copy(copy)),
                Command::FillWords(fill, _) => self.engine.timed(|| Activity::Transfer, || self.fill(fill)),
                Command::WriteBytes(write, tail) => {
                    pointer::<u8>(write.destination).copy_from(tail.as_ptr(), tail.len())
                }
                Command::Barrier(..) => {}
                Command::WriteEvent(write, _) => event(write.event).write(write.value != 0),
                // The wait fails only if the device is lost, which ends the stream.
                Command::WaitEvent(wait, _) => _ = queue.wait_until(FOREVER, || event(wait.event).is_set()),
                Command::ResetQueries(reset, _) => queries(reset.first, reset.count).iter().for_each(Query::reset),
                Command::EndQuery(end, _) => finish_query(end.query, 0),
                Command::WriteTimestamp(write, _) => finish_query(write.query, P::now()),
                Command::CopyQueries(copy, _) => _ = Query::copy_results(copy),
                _ => self.draw(command),
            }
        }
    }

    #[inline(never)]
    unsafe fn draw(&mut self, command: Command<'s>) {
        let Self { engine, leader, kernel, sets, arguments, renderer } = self;
        if renderer.is_none() {
            // SAFETY: this thread leads while the walk lasts.
            *renderer = unsafe { Renderer::new(engine, *leader) };
        }
        let Some(renderer) = renderer else { return engine.queue.lose("there is no memory for drawing") };
        let mut arguments = |needed| {
            arguments.sets = engine.choose_sets(sets, needed);
            *arguments
        };
        // SAFETY: the caller vouches for the command.
        unsafe { renderer.run(command, *kernel, &mut arguments) }
    }

    unsafe fn dispatch(&mut self, grid: &Dispatch) {
        let (engine, leader) = (self.engine, self.leader);
        if let Some((kernel, arguments)) = self.prepare(grid) {
            engine.observer(true).inspect(|observer| observer.dispatch_begins(grid));
            // The driver's own kernels count no invocations.
            let activity = || if kernel.invocations == 0 { Activity::Transfer } else { Activity::Dispatch };
            // SAFETY: this thread leads, and every set is as long as the kernel expects.
            engine.timed(activity, || unsafe { engine.dispatch(leader, kernel, arguments, grid) })
        }
    }

    /// The bound kernel and its arguments, in which every set is as long as the kernel expects.
    #[inline]
    pub(crate) fn prepare(&mut self, grid: &Dispatch) -> Option<(&'s BindKernel, &KernelArguments)> {
        let Some(kernel) = self.kernel else {
            log::error!("ignored a dispatch with no pipeline bound");
            return None;
        };
        self.arguments.sets = self.engine.choose_sets(&self.sets, kernel.set_bytes);
        if let Some(renderer) = &mut self.renderer {
            renderer.count_invocations(
                grid.count.into_iter().map(u64::from).fold(kernel.invocations.into(), u64::wrapping_mul),
            );
        }
        self.arguments.group_count = grid.count;
        Some((kernel, &self.arguments))
    }

    /// Runs a kernel without regard to what is bound.
    ///
    /// # Safety
    /// The kernel and arguments must be valid for the engine.
    pub(crate) unsafe fn launch(&self, kernel: &BindKernel, arguments: &KernelArguments, grid: &Dispatch) {
        // SAFETY: this thread leads, and the caller vouches for the rest.
        unsafe { self.engine.dispatch(self.leader, kernel, arguments, grid) }
    }

    /// # Safety
    /// Both ranges must be valid.
    pub(crate) unsafe fn copy(&self, copy: &CopyBytes) {
        // SAFETY: this thread leads.
        unsafe { self.engine.copy(self.leader, copy) }
    }

    /// # Safety
    /// The range must be valid and aligned.
    pub(crate) unsafe fn fill(&self, fill: &FillWords) {
        // SAFETY: this thread leads.
        unsafe { self.engine.fill(self.leader, fill) }
    }
}
