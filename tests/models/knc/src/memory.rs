//! Which of this process's bytes the guest may touch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::Processor;
use crate::code::Block;

bitflags::bitflags! {
    /// The low three are `mmap`'s protections.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u8 {
        const READ = 1;
        const WRITE = 2;
        const EXECUTE = 4;
        /// Across the link: reads are counted, and a locked access faults.
        const REMOTE = 8;
        /// Counts against the card's memory.
        const COMMITTED = 16;
        /// Absent from a forked child.
        const UNINHERITED = 32;
    }
}

/// What the kernel reports as `EFAULT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadAddress;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub start: u64,
    pub end: u64,
    pub access: Access,
}

/// By their starts. None overlap.
type Regions = BTreeMap<u64, Region>;
type Blocks = BTreeMap<u64, Arc<Block>>;

/// The memory of one guest process, exact to the byte.
#[derive(Default)]
pub struct AddressSpace {
    /// What the code here is for.
    pub(crate) processor: Processor,
    /// Locked before `regions`.
    blocks: Mutex<Blocks>,
    regions: RwLock<Regions>,
    /// Changes when what a thread remembers of the regions may be wrong.
    generation: AtomicU64,
    /// Changes, before `generation`, when blocks have been dropped.
    code_generation: AtomicU64,
}

impl AddressSpace {
    /// With nothing lent.
    pub fn new(processor: Processor) -> Arc<Self> {
        Arc::new(Self { processor, ..Self::default() })
    }

    /// Lets the guest use `range`, in place of whatever it could do there before.
    ///
    /// # Safety
    ///
    /// The host allows that access (reading, for executable bytes), and Rust code assumes nothing that it could
    /// break, for as long as the range is lent and a guest thread runs.
    pub unsafe fn lend(&self, range: Range<u64>, access: Access) {
        self.edit(range.clone(), |_| vec![Region { start: range.start, end: range.end, access }]);
    }

    pub fn withdraw(&self, range: Range<u64>) {
        self.edit(range, |_| Vec::new());
    }

    /// Whether every byte allows all of `access`.
    pub fn allows(&self, range: Range<u64>, access: Access) -> bool {
        self.extent(range.clone(), access) >= range.end
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), BadAddress> {
        self.check(address, bytes.len() as u64, Access::READ)?;
        if !bytes.is_empty() {
            // SAFETY: the guest's readable bytes are readable here.
            unsafe { ptr::copy(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        }
        Ok(())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), BadAddress> {
        self.check(address, bytes.len() as u64, Access::WRITE)?;
        if !bytes.is_empty() {
            // SAFETY: the guest's writable bytes are writable here.
            unsafe { ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        }
        Ok(())
    }

    pub(crate) fn check(&self, address: u64, len: u64, access: Access) -> Result<(), BadAddress> {
        let end = address.checked_add(len).ok_or(BadAddress)?;
        if self.allows(address..end, access) { Ok(()) } else { Err(BadAddress) }
    }

    /// Where the bytes that allow `access` stop, from the start of `range` up to its end.
    pub(crate) fn extent(&self, range: Range<u64>, access: Access) -> u64 {
        let regions = self.regions();
        let mut next = range.start;
        while next < range.end
            && let Some(region) = containing(&regions, next).filter(|region| region.access.contains(access))
        {
            next = region.end;
        }
        next.min(range.end)
    }

    pub(crate) fn region_at(&self, address: u64) -> Option<Region> {
        containing(&self.regions(), address)
    }

    /// In order, and cut to fit `range`.
    pub(crate) fn regions_in(&self, range: Range<u64>) -> Vec<Region> {
        let cut = |old: Region| Region { start: old.start.max(range.start), end: old.end.min(range.end), ..old };
        overlapping(&self.regions(), &range).into_iter().map(cut).collect()
    }

    /// Changes the access of whatever is lent within `range`.
    ///
    /// # Safety
    ///
    /// As for [`Self::lend`].
    pub(crate) unsafe fn change(&self, range: Range<u64>, change: impl Fn(Access) -> Access) {
        self.edit(range, |old| old.into_iter().map(|old| Region { access: change(old.access), ..old }).collect());
    }

    fn edit(&self, range: Range<u64>, replace: impl FnOnce(Vec<Region>) -> Vec<Region>) {
        if range.is_empty() {
            return;
        }
        let (mut blocks, mut regions) = self.freeze();
        let mut inside = overlapping(&regions, &range);
        for region in &mut inside {
            regions.remove(&region.start);
            if region.start < range.start {
                regions.insert(region.start, Region { end: range.start, ..*region });
            }
            if region.end > range.end {
                regions.insert(range.end, Region { start: range.end, ..*region });
            }
            (region.start, region.end) = (region.start.max(range.start), region.end.min(range.end));
        }
        if inside.iter().any(|region| region.access.contains(Access::EXECUTE)) {
            let near = blocks.range(range.start.saturating_sub(Block::MAX_BYTES)..range.end);
            let stale: Vec<u64> = near.filter(|(_, block)| block.end > range.start).map(|(&start, _)| start).collect();
            stale.iter().for_each(|start| drop(blocks.remove(start)));
            self.code_generation.fetch_add(1, Ordering::Release);
        }
        if !inside.is_empty() {
            self.generation.fetch_add(1, Ordering::Release);
        }
        regions.extend(replace(inside).into_iter().map(|region| (region.start, region)));
    }

    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    pub(crate) fn code_generation(&self) -> u64 {
        self.code_generation.load(Ordering::Acquire)
    }

    /// Nothing is lent or withdrawn while this is held.
    pub(crate) fn blocks(&self) -> MutexGuard<'_, Blocks> {
        self.blocks.lock().expect("no holder panics")
    }

    /// Keeps every other thread out.
    pub(crate) fn freeze(&self) -> (MutexGuard<'_, Blocks>, RwLockWriteGuard<'_, Regions>) {
        (self.blocks(), self.regions.write().expect("no holder panics"))
    }

    fn regions(&self) -> RwLockReadGuard<'_, Regions> {
        self.regions.read().expect("no holder panics")
    }
}

fn containing(regions: &Regions, address: u64) -> Option<Region> {
    regions.range(..=address).next_back().map(|(_, &region)| region).filter(|region| region.end > address)
}

fn overlapping(regions: &Regions, range: &Range<u64>) -> Vec<Region> {
    let first = containing(regions, range.start).map_or(range.start, |region| region.start);
    regions.range(first..range.end).map(|(_, &region)| region).collect()
}
