//! Pinning. Another process can reach a page only through a file, so a registered page moves into one.

use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use zerocopy::IntoBytes;

use crate::abi::PAGE;
use crate::protocol::{Extent, Request};
use crate::{Errno, Link, Result};

const FILE_NAME: &str = "scif-pages";

/// Gives the files that now hold these pages.
///
/// # Safety
/// No other thread may write or unmap the range meanwhile.
pub unsafe fn pin(link: &Link, range: Range<u64>) -> Result<Vec<(OwnedFd, Extent)>> {
    let (start, length) = (range.start as *mut c_void, (range.end - range.start) as usize);
    // SAFETY: the caller's promise. The advice, which only private anonymous memory accepts, is undone at once.
    unsafe {
        let is_anonymous = madvise(start, length, Advice::LinuxWipeOnFork).is_ok();
        madvise(start, length, Advice::LinuxKeepOnFork).map_err(|_| Errno::FAULT)?;
        if is_anonymous {
            return Ok(vec![move_to_file(range.clone(), &touched(range))?]);
        }
    }

    let maps = std::fs::read_to_string("/proc/self/maps").map_err(|_| Errno::FAULT)?;
    let pin_area = |area: Area| {
        let part = area.range.start.max(range.start)..area.range.end.min(range.end);
        let reopened = area.ours.then(|| link.call::<()>(Request::Reopen { inode: area.inode }, &[], false).ok());
        match reopened.flatten().and_then(|(_, mut files)| files.pop()) {
            Some(file) => {
                let start = area.offset + (part.start - area.range.start);
                Ok((file, Extent { start, length: part.end - part.start }))
            }
            // A copy would part the range from whoever shares it.
            None if area.shared && !area.ours => Err(Errno::FAULT),
            // SAFETY: the caller's promise.
            None => unsafe { move_to_file(part.clone(), std::slice::from_ref(&part)) },
        }
    };
    let areas = maps.lines().filter_map(Area::parse);
    areas.filter(|area| area.range.start < range.end && range.start < area.range.end).map(pin_area).collect()
}

/// A line of `/proc/self/maps`.
struct Area {
    range: Range<u64>,
    shared: bool,
    offset: u64,
    inode: u64,
    ours: bool,
}

impl Area {
    fn parse(line: &str) -> Option<Self> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            range: hex(start)?..hex(end)?,
            shared: fields.next()?.ends_with('s'),
            offset: hex(fields.next()?)?,
            inode: fields.nth(1)?.parse().ok()?,
            ours: fields.next().is_some_and(|name| name.strip_prefix("/memfd:") == Some(FILE_NAME)),
        })
    }
}

/// The parts of an anonymous range that may hold anything but zeroes. Copying only those keeps large windows cheap.
fn touched(range: Range<u64>) -> Vec<Range<u64>> {
    const PRESENT_OR_SWAPPED: u64 = 3 << 62;
    let mut entries = vec![0u64; ((range.end - range.start) / PAGE) as usize];
    let read = |map: File| map.read_exact_at(entries.as_mut_bytes(), range.start / PAGE * 8);
    if File::open("/proc/self/pagemap").and_then(read).is_err() {
        return vec![range];
    }
    let mut next = range.start;
    let runs = entries.chunk_by(|a, b| (a & PRESENT_OR_SWAPPED == 0) == (b & PRESENT_OR_SWAPPED == 0));
    runs.filter_map(|run| {
        let start = next;
        next += run.len() as u64 * PAGE;
        (run[0] & PRESENT_OR_SWAPPED != 0).then_some(start..next)
    })
    .collect()
}

/// # Safety
/// As [`pin`]. All of `range` outside `kept` must be zero.
unsafe fn move_to_file(range: Range<u64>, kept: &[Range<u64>]) -> Result<(OwnedFd, Extent)> {
    let length = range.end - range.start;
    let file = memfd_create(FILE_NAME, MemfdFlags::CLOEXEC)?;
    ftruncate(&file, length)?;
    for part in kept {
        let extent = Extent { start: part.start - range.start, length: part.end - part.start };
        // SAFETY: only reads the memory.
        unsafe { copy(&file, extent, part.start, true) }?;
    }
    let (protection, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::SHARED | MapFlags::FIXED);
    // SAFETY: the new pages hold what the old ones did.
    unsafe { mmap(range.start as *mut c_void, length as usize, protection, flags, &file, 0) }?;
    Ok((file, Extent { start: 0, length }))
}

/// Copies between this process's memory and a file. The kernel does it, so a bad address is an error and no crash.
///
/// # Safety
/// Unless `outward`, the memory at `address` may be overwritten.
pub unsafe fn copy(file: &OwnedFd, extent: Extent, address: u64, outward: bool) -> Result<()> {
    let file = std::os::fd::AsRawFd::as_raw_fd(file);
    let mut done = 0;
    while done < extent.length {
        let (memory, left) = ((address + done) as *mut c_void, (extent.length - done) as usize);
        let position = (extent.start + done) as i64;
        // SAFETY: the caller's promise.
        let count = unsafe {
            if outward { libc::pwrite(file, memory, left, position) } else { libc::pread(file, memory, left, position) }
        };
        done += u64::try_from(count).ok().filter(|&count| count > 0).ok_or(Errno::FAULT)?;
    }
    Ok(())
}
