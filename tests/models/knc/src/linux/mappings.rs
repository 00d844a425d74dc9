//! The calls that map memory. The host can always write the guest's own pages: only the model protects them.

use std::io;
use std::ops::Range;

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_HUGETLB, MAP_NORESERVE, MAP_POPULATE, MAP_PRIVATE, MAP_SHARED, MAP_STACK};

use super::files::File;
use super::{Answer, Process, Refusal, error, host, only_flags, unknown};
use crate::Access;

pub(super) const PAGE: u64 = 4096;
const PROTECTIONS: Access = Access::READ.union(Access::WRITE).union(Access::EXECUTE);
const END_OF_USER_SPACE: u64 = (1 << 47) - PAGE;

/// With `MAP_FIXED`, the pages must be the guest's.
pub(super) fn map_anonymous(address: u64, len: u64, flags: i32) -> io::Result<u64> {
    let flags = flags | MAP_ANONYMOUS | MAP_NORESERVE | if flags & MAP_SHARED == 0 { MAP_PRIVATE } else { 0 };
    // SAFETY: the mapping is new, or replaces pages in which Rust keeps nothing.
    match unsafe { libc::mmap(address as *mut _, len as usize, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start as u64),
    }
}

fn pages(address: u64, len: u64) -> Answer<Range<u64>> {
    match address.checked_add(len).filter(|&end| end <= END_OF_USER_SPACE) {
        Some(end) if address.is_multiple_of(PAGE) => Ok(address..end.next_multiple_of(PAGE)),
        _ => error(libc::EINVAL),
    }
}

fn access_of(protection: u64) -> Answer<Access> {
    only_flags("protection", protection, PROTECTIONS.bits().into())?;
    let access = Access::from_bits_truncate(protection as u8);
    if access.contains(Access::WRITE | Access::EXECUTE) {
        return Err(Refusal::Fatal("a page would be both writable and executable".into()));
    }
    Ok(if access.is_empty() { access } else { access | Access::READ })
}

impl Process {
    pub(super) fn mmap(&self, [address, len, protection, flags, descriptor, offset]: [u64; 6]) -> Answer {
        let known = MAP_SHARED | MAP_PRIVATE | MAP_FIXED | MAP_ANONYMOUS | MAP_NORESERVE | MAP_POPULATE;
        only_flags("mmap flag", flags, known | MAP_STACK | MAP_HUGETLB)?;
        let (has, mut access) = (|flag: i32| flags as i32 & flag != 0, access_of(protection)?);
        let Some(len) = len.checked_next_multiple_of(PAGE).filter(|&len| len <= END_OF_USER_SPACE && !has(MAP_HUGETLB))
        else {
            return error(libc::ENOMEM);
        };
        if len == 0 || has(MAP_SHARED) == has(MAP_PRIVATE) || !offset.is_multiple_of(PAGE) {
            return error(libc::EINVAL);
        }
        let state = self.state();
        let file = if has(MAP_ANONYMOUS) { None } else { Some(state.files.get(descriptor)?) };
        let device = match file.as_deref() {
            None => None,
            Some(File::Device(device)) if has(MAP_SHARED) => Some(device),
            Some(_) => return unknown("mapping of the descriptor", descriptor),
        };
        if device.is_none() && access.contains(Access::WRITE) && (has(MAP_POPULATE) || !has(MAP_NORESERVE)) {
            self.afford(len, if has(MAP_FIXED) { pages(address, len)? } else { 0..0 })?;
            access |= Access::COMMITTED;
        }
        let sharing = if device.is_none() { flags as i32 & MAP_SHARED } else { 0 };
        let start = match has(MAP_FIXED) {
            true => self.replace(pages(address, len)?, sharing)?,
            false => map_anonymous(address / PAGE * PAGE, len, sharing)?,
        };
        if let Some(device) = device {
            access |= Access::REMOTE;
            // SAFETY: the pages were mapped just now, and are not yet lent.
            let give_back = |_: &_| drop(unsafe { host(libc::SYS_munmap, &[start, len]) });
            device.mmap(start..start + len, protection as i32, offset).inspect_err(give_back)?;
        }
        // SAFETY: the pages are new and the guest's alone.
        unsafe { self.space.lend(start..start + len, access) };
        Ok(start)
    }

    /// Whether the card has room for `len` more bytes once `replaced` is gone.
    fn afford(&self, len: u64, replaced: Range<u64>) -> Answer<()> {
        let wanted = self.committed(0..u64::MAX) - self.committed(replaced) + len;
        if wanted > self.machine.memory_bytes() { error(libc::ENOMEM) } else { Ok(()) }
    }

    pub(super) fn committed(&self, range: Range<u64>) -> u64 {
        let regions = self.space.regions_in(range).into_iter();
        regions.filter(|region| region.access.contains(Access::COMMITTED)).map(|region| region.end - region.start).sum()
    }

    /// Puts new pages, not yet lent, in place of whatever the guest has there. The model's own pages are safe.
    fn replace(&self, pages: Range<u64>, sharing: i32) -> Answer {
        let regions = self.space.regions_in(pages.clone());
        let starts = [pages.start].into_iter().chain(regions.iter().map(|region| region.end));
        let ends = regions.iter().map(|region| region.start).chain([pages.end]);
        for (start, end) in starts.zip(ends).filter(|(start, end)| start < end) {
            map_anonymous(start, end - start, libc::MAP_FIXED_NOREPLACE)
                .map_err(|_| Refusal::Fatal(format!("the model cannot map {start:#x}..{end:#x}")))?;
        }
        self.machine.unmapping(pages.clone());
        self.space.withdraw(pages.clone());
        Ok(map_anonymous(pages.start, pages.end - pages.start, MAP_FIXED | sharing)?)
    }

    pub(super) fn munmap(&self, address: u64, len: u64) -> Answer {
        let (pages, _state) = (pages(address, len)?, self.state());
        if pages.is_empty() {
            return error(libc::EINVAL);
        }
        let regions = self.space.regions_in(pages.clone());
        self.machine.unmapping(pages.clone());
        self.space.withdraw(pages);
        // SAFETY: the pages were the guest's.
        regions
            .iter()
            .try_fold(0, |_, region| unsafe { host(libc::SYS_munmap, &[region.start, region.end - region.start]) })
    }

    fn mapped_pages(&self, address: u64, len: u64) -> Answer<Range<u64>> {
        let pages = pages(address, len)?;
        if self.space.allows(pages.clone(), Access::empty()) { Ok(pages) } else { error(libc::ENOMEM) }
    }

    pub(super) fn mprotect(&self, address: u64, len: u64, protection: u64) -> Answer {
        let (access, _state) = (access_of(protection)?, self.state());
        let pages = self.mapped_pages(address, len)?;
        for region in
            self.space.regions_in(pages.clone()).iter().filter(|region| region.access.contains(Access::REMOTE))
        {
            let protection = (access - Access::EXECUTE).bits().into();
            // SAFETY: the pages are the guest's.
            unsafe { host(libc::SYS_mprotect, &[region.start, region.end - region.start, protection]) }?;
        }
        // SAFETY: the host now allows as much.
        unsafe { self.space.change(pages, |old| (old - PROTECTIONS) | access) };
        Ok(0)
    }

    pub(super) fn madvise(&self, address: u64, len: u64, advice: u64) -> Answer {
        use libc::{
            MADV_DOFORK, MADV_DONTFORK, MADV_DONTNEED, MADV_HUGEPAGE, MADV_NOHUGEPAGE, MADV_NORMAL, MADV_WILLNEED,
        };
        let _state = self.state();
        let pages = self.mapped_pages(address, len)?;
        match advice as i32 {
            MADV_NORMAL..=MADV_WILLNEED | MADV_HUGEPAGE | MADV_NOHUGEPAGE => {}
            // SAFETY: no access is added.
            MADV_DONTFORK => unsafe { self.space.change(pages, |old| old | Access::UNINHERITED) },
            // SAFETY: no access is added.
            MADV_DOFORK => unsafe { self.space.change(pages, |old| old - Access::UNINHERITED) },
            MADV_DONTNEED
                if self.space.regions_in(pages.clone()).iter().any(|region| region.access.contains(Access::REMOTE)) =>
            {
                return error(libc::EINVAL);
            }
            MADV_DONTNEED if pages.is_empty() => {}
            MADV_DONTNEED => {
                self.machine.unmapping(pages.clone());
                map_anonymous(pages.start, pages.end - pages.start, MAP_FIXED)?;
                // SAFETY: no access is added. Code that was decoded there is forgotten.
                unsafe { self.space.change(pages, |old| old) };
            }
            _ => return unknown("madvise advice", advice),
        }
        Ok(0)
    }

    /// For a new child, whose only thread this is.
    pub(super) fn drop_uninherited(&self) {
        for region in
            self.space.regions_in(0..u64::MAX).iter().filter(|region| region.access.contains(Access::UNINHERITED))
        {
            drop(self.munmap(region.start, region.end - region.start));
        }
    }
}
