//! Pinned pages, the windows onto them, and mappings of those windows.

use std::collections::BTreeMap;
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::{Rc, Weak};

use rustix::fs::{Mode, OFlags, fstat, open};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process};

use super::{Answer, Caller, Kernel};
use crate::abi::{self, PAGE};
use crate::protocol::{EndpointId, Extent};
use crate::{Errno, HOST, Result};

const FIRST_AUTOMATIC_OFFSET: u64 = 1 << 62;
/// Windows leave this many descriptors free, without which the fabric could not even take requests.
const SPARE_FILES: u64 = 256;

/// A file of pinned pages, mapped here for DMA. They last while anything refers to them, whatever their owner does.
struct Pages {
    file: OwnedFd,
    start: *mut u8,
    length: usize,
}

impl Pages {
    /// A new opening of the file, with locks of its own.
    fn reopen(&self) -> Result<OwnedFd> {
        open(format!("/proc/self/fd/{}", self.file.as_raw_fd()), OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `Memory::pages` made, and no segment refers to it any more.
        _ = unsafe { munmap(self.start.cast(), self.length) };
    }
}

/// Bytes that are consecutive in one file. They lie within it.
#[derive(Clone)]
pub struct Segment {
    pages: Rc<Pages>,
    extent: Extent,
}

impl Segment {
    pub fn length(&self) -> u64 {
        self.extent.length
    }

    pub fn start(&self) -> *mut u8 {
        self.pages.start.wrapping_add(self.extent.start as usize)
    }

    /// Splits off the first bytes, or all if there are fewer.
    pub fn take(&mut self, length: u64) -> Self {
        let Extent { start, length: all } = self.extent;
        let length = length.min(all);
        self.extent = Extent { start: start + length, length: all - length };
        Self { pages: self.pages.clone(), extent: Extent { start, length } }
    }

    /// Hands segments to the caller as files and extents.
    pub(super) fn lend(segments: &[Self], mut prepare: impl FnMut(&Self, &OwnedFd) -> Result<()>) -> Result<Answer> {
        let file = |segment: &Self| segment.pages.reopen().and_then(|file| prepare(segment, &file).map(|()| file));
        let files = segments.iter().map(file).collect::<Result<_>>()?;
        Ok(Answer::with_files(segments.iter().map(|segment| segment.extent).collect::<Vec<_>>(), files))
    }
}

/// A process's mapping of pages. It is a lock on the opening that was mapped, which the kernel ends at `munmap`.
#[derive(Clone)]
struct Mapping {
    pages: Weak<Pages>,
    locked_byte: i64,
}

impl Mapping {
    fn lock(&self, file: &OwnedFd, command: i32) -> Option<i32> {
        let (l_type, l_whence) = (libc::F_WRLCK as i16, libc::SEEK_SET as i16);
        let mut lock = libc::flock { l_type, l_whence, l_start: self.locked_byte, l_len: 1, l_pid: 0 };
        // SAFETY: both commands take a `flock`.
        (unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock.l_type.into())
    }

    fn exists(&self) -> bool {
        self.pages.upgrade().is_some_and(|pages| self.lock(&pages.file, libc::F_OFD_GETLK) == Some(libc::F_WRLCK))
    }
}

struct HostMapping {
    process: i32,
    node: u16,
    mapping: Mapping,
    /// Keeps the mapping observable after its window has gone.
    _pages: Rc<Pages>,
}

#[derive(Default)]
pub struct Memory {
    by_inode: BTreeMap<u64, Weak<Pages>>,
    host_mappings: Vec<HostMapping>,
    mappings_made: i64,
}

impl Memory {
    fn pages(&mut self, file: OwnedFd) -> Result<Rc<Pages>> {
        let status = fstat(&file)?;
        if let Some(pages) = self.by_inode.get(&status.st_ino).and_then(Weak::upgrade) {
            return Ok(pages);
        }
        if getrlimit(Resource::Nofile).current.is_some_and(|limit| file.as_raw_fd() as u64 + SPARE_FILES > limit) {
            return Err(Errno::NOMEM);
        }
        let (length, protection) = (status.st_size as usize, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let start = unsafe { mmap(std::ptr::null_mut(), length, protection, MapFlags::SHARED, &file, 0) }?.cast();
        let pages = Rc::new(Pages { file, start, length });
        if self.by_inode.len().is_power_of_two() {
            self.by_inode.retain(|_, pages| pages.strong_count() > 0);
        }
        self.by_inode.insert(status.st_ino, Rc::downgrade(&pages));
        Ok(pages)
    }

    pub fn reopen(&self, inode: u64) -> Result<OwnedFd> {
        self.by_inode.get(&inode).and_then(Weak::upgrade).ok_or(Errno::NOENT)?.reopen()
    }

    pub fn kill_host_processes_that_map(&mut self, node: u16) {
        for lost in self.host_mappings.extract_if(.., |host| host.node == node).filter(|host| host.mapping.exists()) {
            _ = Pid::from_raw(lost.process).map(|process| kill_process(process, Signal::KILL));
        }
    }
}

struct Window {
    length: u64,
    protection: i32,
    segments: Vec<Segment>,
    mappings: Vec<Mapping>,
    /// After `UNREG`, a window that the peer still maps keeps its offset.
    registered: bool,
}

/// One endpoint's windows, by offset.
#[derive(Default)]
pub struct Windows(BTreeMap<u64, Window>);

impl Windows {
    pub fn count(&self) -> usize {
        self.0.values().filter(|window| window.is_live()).count()
    }

    /// The offsets of the windows that cover a range without a gap.
    fn covering(&self, offset: u64, length: u64, protection: i32) -> Result<Vec<u64>> {
        let end = (offset as i64).checked_add_unsigned(length).filter(|_| length > 0).ok_or(Errno::INVAL)? as u64;
        let (mut next, mut found) = (offset, Vec::new());
        while next < end {
            let window = self.0.range(..=next).next_back();
            let (&start, window) = window
                .filter(|(start, window)| window.registered && next < *start + window.length)
                .ok_or(Errno::NXIO)?;
            if window.protection & protection != protection {
                return Err(Errno::PERM);
            }
            found.push(start);
            next = start + window.length;
        }
        if found.is_empty() { Err(Errno::NXIO) } else { Ok(found) }
    }

    pub fn resolve(&self, offset: u64, length: u64, protection: i32) -> Result<Vec<Segment>> {
        let windows = self.covering(offset, length, protection)?;
        let (mut skipped, mut left) = (offset - windows[0], length);
        let parts = windows.iter().flat_map(|start| &self.0[start].segments).cloned().map(|mut segment| {
            skipped -= segment.take(skipped).length();
            let part = segment.take(left);
            left -= part.length();
            part
        });
        Ok(parts.filter(|part| part.length() > 0).collect())
    }

    fn place(&mut self, request: &abi::Register) -> Result<u64> {
        self.0.retain(|_, window| window.is_live());
        if request.flags == abi::MAP_FIXED {
            let last = self.0.range(..request.offset + request.length).next_back();
            let is_taken = last.is_some_and(|(start, window)| start + window.length > request.offset);
            return if is_taken { Err(Errno::ADDRINUSE) } else { Ok(request.offset) };
        }
        let mut offset = FIRST_AUTOMATIC_OFFSET;
        for (&start, window) in &self.0 {
            if start < offset + request.length {
                offset = offset.max(start + window.length);
            }
        }
        Ok(offset)
    }
}

impl Window {
    fn is_live(&self) -> bool {
        self.registered || self.mappings.iter().any(Mapping::exists)
    }
}

impl Kernel {
    fn count_round_trip(&mut self, id: EndpointId) {
        self.counters.round_trips += u64::from(self.endpoints[&id].node == HOST);
    }

    pub(super) fn register(
        &mut self,
        id: EndpointId,
        request: abi::Register,
        extents: &[Extent],
        caller: &mut Caller,
    ) -> Result<u64> {
        self.peer(id)?;
        let segment = |(file, &extent): (OwnedFd, &Extent)| {
            let pages = self.memory.pages(file)?;
            if extent.start + extent.length > pages.length as u64 {
                Err(Errno::FAULT)
            } else {
                Ok(Segment { pages, extent })
            }
        };
        let segments = caller.files.drain(1..).zip(extents).map(segment).collect::<Result<_>>()?;
        let windows = &mut self.endpoint(id)?.windows;
        let offset = windows.place(&request)?;
        let abi::Register { length, protection, .. } = request;
        windows.0.insert(offset, Window { length, protection, segments, mappings: Vec::new(), registered: true });
        self.count_round_trip(id);
        Ok(offset)
    }

    pub(super) fn unregister(&mut self, id: EndpointId, offset: u64, length: u64) -> Result<()> {
        if !(offset | length).is_multiple_of(PAGE) {
            return Err(Errno::INVAL);
        }
        self.peer(id)?;
        let windows = &mut self.endpoint(id)?.windows;
        let covering = windows.covering(offset, length, 0)?;
        if covering.iter().map(|start| windows.0[start].length).sum::<u64>() != length {
            return Err(Errno::NXIO);
        }
        windows.0.range_mut(offset..offset + length).for_each(|(_, window)| window.registered = false);
        windows.0.retain(|_, window| window.is_live());
        self.count_round_trip(id);
        Ok(())
    }

    pub(super) fn map(
        &mut self,
        id: EndpointId,
        offset: u64,
        length: u64,
        protection: i32,
        caller: &Caller,
    ) -> Result<Answer> {
        if !offset.is_multiple_of(PAGE) {
            return Err(Errno::INVAL);
        }
        let peer = self.peer(id)?;
        let on_host = self.endpoint(id)?.node == HOST;
        let (memory, peer) = (&mut self.memory, self.endpoints.get_mut(&peer).ok_or(Errno::CONNRESET)?);
        let protection = protection & (abi::PROT_READ | abi::PROT_WRITE);
        let segments = peer.windows.resolve(offset, length, protection)?;
        memory.host_mappings.retain(|host| host.mapping.exists());

        let mut mappings = Vec::new();
        let answer = Segment::lend(&segments, |Segment { pages, .. }, file| {
            memory.mappings_made += 1;
            let mapping = Mapping { pages: Rc::downgrade(pages), locked_byte: memory.mappings_made };
            mapping.lock(file, libc::F_OFD_SETLK).ok_or(Errno::NOMEM)?;
            mappings.push(mapping.clone());
            if on_host {
                let (process, node) = (caller.process, peer.node);
                memory.host_mappings.push(HostMapping { process, node, mapping, _pages: pages.clone() });
            }
            Ok(())
        })?;
        for start in peer.windows.covering(offset, length, protection)? {
            peer.windows.0.entry(start).and_modify(|window| window.mappings.extend_from_slice(&mappings));
        }
        Ok(answer)
    }
}
