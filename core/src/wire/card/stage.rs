//! Copies onto the card what a dispatch would otherwise read from the host, uncached and a few bytes at a time.
//!
//! Staging is never needed for a right answer: whatever is not copied is read in place. A copy serves later
//! dispatches of its stream, until something may have written its source.

use core::ops::Range;
use core::sync::atomic::Ordering::Release;

use super::{Kind, Region, Session};
use crate::abi::{
    BufferDescriptor, DescriptorTable, DescriptorUse, KernelArguments, MEMORY_PADDING, PAGE_BYTES, Touch, Uses,
};
use crate::command::{BindKernel, Cycles};
use crate::platform::{Platform, pointer};
use crate::wire::protocol::Failure;
use crate::wire::{CardLink, is_host};

const LINE_BYTES: u64 = MEMORY_PADDING as u64;
/// A range this short is always worth copying.
const SHORT_BYTES: u64 = 64 << 10;
/// DMA moves about this much in the time that one invocation spends on reads in place: without loops, and with.
const BYTES_PER_INVOCATION: u64 = 512;
const BYTES_PER_LOOPING_INVOCATION: u64 = 64 << 10;
const SMALLEST_ARENA_BYTES: u64 = 1 << 20;
/// The arena takes at most this share of the card's memory.
const ARENA_SHARE: u64 = 4;
const KEPT_COPIES: usize = 64;

struct Copy {
    source: Range<u64>,
    address: u64,
}

/// A descriptor that a kernel uses, and the part of the host's memory that it names.
struct Target {
    used: DescriptorUse,
    range: Range<u64>,
}

type Targets = heapless::Vec<Target, { Uses::CAPACITY }>;

pub struct Stage<'a, P: Platform, L: CardLink> {
    session: &'a Session<'a, P, L>,
    /// Shared pages, which copies fill from the front.
    arena: Range<u64>,
    used: u64,
    /// The size past which the arena does not grow.
    limit: u64,
    /// The room that the copies of this dispatch would take in an empty arena, and whether one did not fit.
    demand: u64,
    has_overflowed: bool,
    copies: heapless::Vec<Copy, KEPT_COPIES>,
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl<'a, P: Platform, L: CardLink> Stage<'a, P, L> {
    pub fn new(session: &'a Session<'a, P, L>) -> Self {
        let (limit, copies) = (session.link.memory().0 / ARENA_SHARE, heapless::Vec::new());
        Self { session, arena: 0..0, used: 0, limit, demand: 0, has_overflowed: false, copies }
    }

    pub fn forget_all(&mut self) {
        self.copies.clear();
        self.used = 0;
    }

    /// Drops the copies of memory that is about to change.
    pub fn forget(&mut self, address: u64, bytes: u64) {
        self.copies.retain(|copy| !overlap(&copy.source, &(address..address + bytes)));
    }

    /// Gives the arena back.
    pub fn release(&mut self) {
        self.forget_all();
        self.limit = self.session.link.memory().0 / ARENA_SHARE;
        let Range { start, end } = core::mem::take(&mut self.arena);
        if start < end {
            // SAFETY: no dispatch is running.
            unsafe { self.session.free(Region { start, bytes: end - start, kind: Kind::Private }) };
            self.session.has_arena.store(false, Release);
            self.session.engine.queue().announce();
        }
    }

    /// Calls `launch` with arguments that name copies wherever those are as good.
    ///
    /// # Safety
    /// Each set of `arguments` must be readable for as many bytes as the kernel asks.
    pub unsafe fn run(
        &mut self,
        kernel: &BindKernel,
        uses: &Uses,
        arguments: KernelArguments,
        launch: impl FnOnce(&KernelArguments),
    ) -> Result<(), Failure> {
        let (longest, mut may_renew) = (longest_worth_copying(kernel, uses, &arguments), true);
        loop {
            (self.demand, self.has_overflowed) = (LINE_BYTES, false);
            let (mut staged, mut targets) = (arguments, Targets::new());
            // SAFETY: as the caller promises.
            unsafe {
                self.stage_sets(kernel, &mut staged, longest)?;
                find_targets(kernel, uses, &mut staged, &mut targets);
                self.stage_buffers(kernel, uses, &mut staged, &targets, longest)?;
            }
            if self.has_overflowed && core::mem::take(&mut may_renew) {
                self.renew();
                continue;
            }
            launch(&staged);
            for target in &targets {
                // SAFETY: the descriptor was read before, and is written only if it has been redirected, in a copy.
                unsafe {
                    let address = &raw mut (*locate(&mut staged, &target.used)).address;
                    if !is_host(address as u64) && address.read() != target.range.start {
                        address.write(target.range.start);
                    }
                }
                if target.used.touch() == Touch::Live {
                    self.forget(target.range.start, target.range.end - target.range.start);
                }
            }
            if uses.reaches_anywhere() {
                self.forget_all();
            }
            return Ok(());
        }
    }

    /// Empties the arena, and makes it large enough for the last attempt if the card has the memory.
    fn renew(&mut self) {
        self.forget_all();
        if self.demand > self.arena.end - self.arena.start {
            let (demand, limit) = (self.demand, self.limit);
            self.release();
            // Half as much again leaves room for the next dispatch, and makes growth geometric.
            let sizes = [(demand + demand / 2).min(limit).max(SMALLEST_ARENA_BYTES), demand, SMALLEST_ARENA_BYTES];
            let mut arenas = sizes.into_iter().map(|bytes| bytes.next_multiple_of(PAGE_BYTES));
            self.arena = arenas
                .find_map(|bytes| self.session.allocate(bytes).map(|start| start..start + bytes))
                .unwrap_or_default();
            let bytes = self.arena.end - self.arena.start;
            self.session.has_arena.store(bytes > 0, Release);
            self.limit = if bytes < demand { bytes } else { limit };
        }
    }

    unsafe fn stage_sets(
        &mut self,
        kernel: &BindKernel,
        arguments: &mut KernelArguments,
        longest: u64,
    ) -> Result<(), Failure> {
        for (set, bytes) in arguments.sets.iter_mut().zip(kernel.set_bytes) {
            if is_host(*set) && (1..=longest).contains(&bytes.into()) {
                // SAFETY: the caller vouches for the set.
                *set = unsafe { self.copy_of(*set..*set + u64::from(bytes)) }?.unwrap_or(*set);
            }
        }
        Ok(())
    }

    unsafe fn stage_buffers(
        &mut self,
        kernel: &BindKernel,
        uses: &Uses,
        arguments: &mut KernelArguments,
        targets: &Targets,
        longest: u64,
    ) -> Result<(), Failure> {
        let live = || targets.iter().filter(|target| target.used.touch() == Touch::Live);
        for Target { used, range } in targets {
            let bytes = range.end - range.start;
            let is_steady = (used.touch() == Touch::Constant || !uses.reaches_anywhere())
                && !live().any(|live| overlap(&live.range, range));
            let is_worthwhile = bytes <= longest || self.find(range).is_some();
            let set = match used.table() {
                DescriptorTable::Set(set) => Some(usize::from(set)),
                DescriptorTable::Dynamic => None,
            };
            let has_short_table = set.is_none_or(|set| u64::from(kernel.set_bytes[set]) <= longest);
            // An unused descriptor may name memory that has been freed.
            if !(is_steady && is_worthwhile && has_short_table && self.session.holds(range.start, bytes)) {
                continue;
            }
            // SAFETY: the range is the client's, and the caller vouches for the set. Only a copy of it is written.
            unsafe {
                let copy = self.copy_of(range.clone())?;
                // Pushed descriptors lie in the stream, which must stay as it is.
                if let Some(set) = set.filter(|&set| !self.arena.contains(&arguments.sets[set])) {
                    let start = arguments.sets[set];
                    let Some(table) = self.copy_of(start..start + u64::from(kernel.set_bytes[set]))? else { continue };
                    arguments.sets[set] = table;
                }
                if let Some(copy) = copy {
                    (*locate(arguments, used)).address = copy;
                }
            }
        }
        Ok(())
    }

    fn find(&self, source: &Range<u64>) -> Option<u64> {
        let copy =
            self.copies.iter().find(|copy| copy.source.start <= source.start && source.end <= copy.source.end)?;
        Some(copy.address + (source.start - copy.source.start))
    }

    /// A copy that is padded, and at the same place in a cache line. `None` if there is no room.
    ///
    /// # Safety
    /// The pages of the source must be readable.
    unsafe fn copy_of(&mut self, source: Range<u64>) -> Result<Option<u64>, Failure> {
        // Whole lines suit DMA, and stay within the source's pages.
        let unit = if source.end - source.start > LINE_BYTES { LINE_BYTES } else { 8 };
        let (start, end) = (source.start / unit * unit, source.end.next_multiple_of(unit));
        let room = LINE_BYTES + (end - start / LINE_BYTES * LINE_BYTES).next_multiple_of(LINE_BYTES);
        if self.demand + room > self.limit {
            return Ok(None);
        }
        self.demand += room;
        if let Some(copy) = self.find(&source) {
            return Ok(Some(copy));
        }
        if self.used + room + LINE_BYTES > self.arena.end - self.arena.start {
            self.has_overflowed = true;
            return Ok(None);
        }
        let destination = self.arena.start + self.used + LINE_BYTES + start % LINE_BYTES;
        self.used += room;
        // SAFETY: the destination is unused room in the arena, and the caller vouches for the source.
        unsafe {
            if is_host(start) {
                self.session.copy_across(start, destination, end - start)?;
            } else {
                pointer::<u8>(destination).copy_from_nonoverlapping(pointer(start), (end - start) as usize);
            }
        }
        let address = destination + (source.start - start);
        if self.copies.is_full() {
            self.copies.remove(0);
        }
        _ = self.copies.push(Copy { source, address });
        Ok(Some(address))
    }
}

impl<P: Platform, L: CardLink> Drop for Stage<'_, P, L> {
    fn drop(&mut self) {
        self.release();
    }
}

fn longest_worth_copying(kernel: &BindKernel, uses: &Uses, arguments: &KernelArguments) -> u64 {
    let is_looping = Cycles(kernel.group_cost) == Cycles::UNKNOWN;
    let per_group =
        u64::from(uses.invocations) * if is_looping { BYTES_PER_LOOPING_INVOCATION } else { BYTES_PER_INVOCATION };
    let worthwhile = arguments.group_count.iter().fold(per_group, |bytes, &count| bytes.saturating_mul(count.into()));
    worthwhile.max(SHORT_BYTES)
}

fn locate(arguments: &mut KernelArguments, used: &DescriptorUse) -> *mut BufferDescriptor {
    let table = match used.table() {
        DescriptorTable::Set(set) => pointer(arguments.sets[usize::from(set)]),
        DescriptorTable::Dynamic => arguments.dynamic_buffers.as_mut_ptr(),
    };
    table.wrapping_byte_add(used.offset as usize)
}

/// # Safety
/// Each set of `arguments` must be readable for as many bytes as the kernel asks.
unsafe fn find_targets(kernel: &BindKernel, uses: &Uses, arguments: &mut KernelArguments, targets: &mut Targets) {
    for &used in uses.descriptors() {
        let table_bytes = match used.table() {
            DescriptorTable::Set(set) => kernel.set_bytes[usize::from(set)] as usize,
            DescriptorTable::Dynamic => size_of_val(&arguments.dynamic_buffers),
        };
        let place = locate(arguments, &used);
        if place.is_aligned() && used.offset as usize + size_of::<BufferDescriptor>() <= table_bytes {
            // SAFETY: the descriptor is aligned, and within its table.
            let BufferDescriptor { address, size } = unsafe { place.read_volatile() };
            if is_host(address) && size > 0 {
                _ = targets.push(Target { used, range: address..address.saturating_add(size) });
            }
        }
    }
}
