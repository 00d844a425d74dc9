//! A thread's checked way to memory.

use crate::cpu::Cpu;
use crate::op::{Leave, Step};
use crate::{Access, FaultKind};

const WINDOWS: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Read,
    Write,
    Lock,
}

#[derive(Clone, Copy, Default)]
struct Window {
    start: u64,
    len: u64,
}

impl Window {
    /// Bytes from `address` to the end; zero from outside.
    #[inline(always)]
    fn room(self, address: u64) -> u64 {
        self.len.saturating_sub(address.wrapping_sub(self.start))
    }
}

/// Regions that the thread has used lately, each filed under a page that it was used at.
pub(crate) struct Windows {
    by_purpose: [[Window; WINDOWS]; 3],
    /// Apart from the others, so that every read of them takes the path that counts.
    remote: [Window; WINDOWS],
}

impl Windows {
    pub fn new() -> Self {
        Self { by_purpose: [[Window::default(); _]; _], remote: [Window::default(); _] }
    }
}

#[inline(always)]
fn slot(address: u64) -> usize {
    ((address >> 12) ^ (address >> 20)) as usize % WINDOWS
}

impl Cpu {
    /// A pointer that is good for `len` bytes, which are at least one. Writable bytes are readable too.
    #[inline(always)]
    pub fn reach(&mut self, address: u64, len: u64, purpose: Purpose) -> Result<*mut u8, Leave> {
        if self.windows.by_purpose[purpose as usize][slot(address)].room(address) < len {
            self.look_up(address, len, purpose)?;
        }
        Ok(address as *mut u8)
    }

    /// For `len` bytes, a power of two, that must be aligned to their number.
    #[inline(always)]
    pub fn reach_aligned(&mut self, address: u64, len: u64, purpose: Purpose) -> Result<*mut u8, Leave> {
        self.require_alignment(address, len)?;
        self.reach(address, len, purpose)
    }

    #[inline(always)]
    pub fn require_alignment(&mut self, address: u64, alignment: u64) -> Step {
        if address & (alignment - 1) == 0 { Ok(()) } else { Err(self.misaligned(address, alignment)) }
    }

    #[inline(always)]
    pub fn load<const N: usize>(&mut self, address: u64) -> Result<u64, Leave> {
        let pointer = self.reach(address, N as u64, Purpose::Read)?;
        // SAFETY: `reach` vouches for the bytes.
        Ok(unsafe { read::<N>(pointer) })
    }

    #[inline(always)]
    pub fn store<const N: usize>(&mut self, address: u64, value: u64) -> Step {
        let pointer = self.reach(address, N as u64, Purpose::Write)?;
        // SAFETY: `reach` vouches for the bytes.
        unsafe { write::<N>(pointer, value) };
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn misaligned(&mut self, address: u64, alignment: u64) -> Leave {
        self.fault(FaultKind::Misaligned, format!("{address:#x} is not aligned to {alignment} bytes"))
    }

    #[inline(never)]
    fn look_up(&mut self, address: u64, len: u64, purpose: Purpose) -> Step {
        if purpose == Purpose::Read && self.windows.remote[slot(address)].room(address) >= len {
            self.count_remote_read(len);
            return Ok(());
        }
        let (needed, verb) = if purpose == Purpose::Read { (Access::READ, "read") } else { (Access::WRITE, "write") };
        let (mut next, mut remote) = (address, false);
        while next - address < len {
            let region = match self.space.region_at(next) {
                Some(region) if region.access.contains(needed) => region,
                found => {
                    let why = if found.is_some() { "does not allow that" } else { "is not mapped" };
                    let cause = format!("cannot {verb} {len} bytes at {address:#x}: {next:#x} {why}");
                    return Err(self.fault(FaultKind::Unmapped, cause));
                }
            };
            remote |= region.access.contains(Access::REMOTE);
            let windows = match purpose {
                Purpose::Lock if remote => {
                    return Err(self.fault(FaultKind::RemoteLock, format!("{address:#x} is across the link")));
                }
                Purpose::Read if remote => &mut self.windows.remote,
                _ => &mut self.windows.by_purpose[purpose as usize],
            };
            if next == address {
                windows[slot(address)] = Window { start: region.start, len: region.end - region.start };
            }
            next = region.end;
        }
        if remote && purpose == Purpose::Read {
            self.count_remote_read(len);
        }
        Ok(())
    }

    /// The link carries a line at most in one read.
    fn count_remote_read(&mut self, len: u64) {
        self.tally.remote_reads += len.div_ceil(64);
        self.tally.remote_read_bytes += len;
    }
}

/// One move of the host's, so that it is as atomic and as ordered as the guest's.
///
/// # Safety
///
/// `N` bytes are readable.
#[inline(always)]
pub(crate) unsafe fn read<const N: usize>(pointer: *const u8) -> u64 {
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        match N {
            1 => pointer.read().into(),
            2 => pointer.cast::<u16>().read_unaligned().into(),
            4 => pointer.cast::<u32>().read_unaligned().into(),
            _ => pointer.cast::<u64>().read_unaligned(),
        }
    }
}

/// # Safety
///
/// `N` bytes are writable.
#[inline(always)]
pub(crate) unsafe fn write<const N: usize>(pointer: *mut u8, value: u64) {
    // SAFETY: the caller vouches for the bytes.
    unsafe {
        match N {
            1 => pointer.write(value as u8),
            2 => pointer.cast::<u16>().write_unaligned(value as u16),
            4 => pointer.cast::<u32>().write_unaligned(value as u32),
            _ => pointer.cast::<u64>().write_unaligned(value),
        }
    }
}
