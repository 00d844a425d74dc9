//! Which of this process's bytes the guest may touch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::RwLock;

bitflags::bitflags! {
    /// The low three are `mmap`'s protections.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Access: u8 {
        const READ = 1;
        const WRITE = 2;
        const EXECUTE = 4;
        /// Across the link: reads are counted, and a locked access faults.
        const REMOTE = 8;
    }
}

/// What the kernel reports as `EFAULT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BadAddress;

/// The memory of one guest process, exact to the byte.
#[derive(Default)]
pub struct AddressSpace {
    regions: RwLock<BTreeMap<u64, (u64, Access)>>,
}

impl AddressSpace {
    /// Whether every byte allows all of `access`.
    pub fn allows(&self, range: Range<u64>, access: Access) -> bool {
        let regions = self.regions.read().expect("no holder panics");
        let mut next = range.start;
        while next < range.end {
            match regions.range(..=next).next_back() {
                Some((_, &(end, allowed))) if end > next && allowed.contains(access) => next = end,
                _ => return false,
            }
        }
        true
    }

    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), BadAddress> {
        self.check(address, bytes.len(), Access::READ)?;
        // SAFETY: the guest's readable bytes are readable here.
        unsafe { ptr::copy(address as *const u8, bytes.as_mut_ptr(), bytes.len()) };
        Ok(())
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), BadAddress> {
        self.check(address, bytes.len(), Access::WRITE)?;
        // SAFETY: the guest's writable bytes are writable here.
        unsafe { ptr::copy(bytes.as_ptr(), address as *mut u8, bytes.len()) };
        Ok(())
    }

    fn check(&self, address: u64, len: usize, access: Access) -> Result<(), BadAddress> {
        let end = address.checked_add(len as u64).ok_or(BadAddress)?;
        if self.allows(address..end, access) { Ok(()) } else { Err(BadAddress) }
    }
}
