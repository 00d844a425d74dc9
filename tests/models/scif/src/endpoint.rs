//! One opening of the SCIF device: the part of each call that needs the caller's memory.

use std::ffi::c_void;
use std::mem::offset_of;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::retry_on_intr;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use rustix::net::{self, Shutdown, SocketType};
use serde::de::DeserializeOwned;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::abi::{self, BLOCK, Command, PAGE, RING_BYTES};
use crate::protocol::{Call, EndpointId, Extent, Moved, Request, socket_pair};
use crate::{Errno, Flavour, Link, Result, pages};

/// The memory of the process that makes a call. Its addresses are this process's.
///
/// # Safety
/// What `allows` accepts, the model may read, or write and replace, as a kernel would on that process's word.
pub unsafe trait UserMemory {
    fn allows(&self, range: Range<u64>, write: bool) -> bool;
}

/// Takes the caller's word for every address but those of the first page.
pub struct ThisProcess(());

impl ThisProcess {
    /// # Safety
    /// The calls that get this must be ones that would be sound on the real device.
    pub unsafe fn trusted() -> Self {
        Self(())
    }
}

// SAFETY: see `trusted`.
unsafe impl UserMemory for ThisProcess {
    fn allows(&self, range: Range<u64>, _write: bool) -> bool {
        range.start >= PAGE
    }
}

pub struct Endpoint {
    link: Link,
    node: u16,
    id: EndpointId,
    /// The process whose connection attempt is in progress, or 0. A forked child's `close` is not the last.
    connecting: AtomicU32,
    /// As in the kernel, one thread's message is not mixed with another's.
    sending: Mutex<()>,
    receiving: Mutex<()>,
}

impl Endpoint {
    /// Opens the device on that node. The descriptor serves `poll`, and closing it closes the endpoint.
    pub fn open(link: Link, node: u16, flags: i32) -> Result<(OwnedFd, Self)> {
        let (id, mut files) = link.call(Request::Open { node }, &[], false)?;
        let descriptor = files.pop().ok_or(Errno::NODEV)?;
        fcntl_setfl(&descriptor, OFlags::from_bits_retain(flags as u32) & OFlags::NONBLOCK)?;
        let (sending, receiving) = Default::default();
        Ok((descriptor, Self { link, node, id, connecting: 0.into(), sending, receiving }))
    }

    pub fn ioctl(&self, descriptor: BorrowedFd, memory: &dyn UserMemory, request: u32, argument: u64) -> Result<i32> {
        let caller = Caller { endpoint: self, descriptor, memory };
        match self.link.flavour.command(request).ok_or(Errno::INVAL)? {
            Command::Version => return Ok(1),
            Command::Bind => {
                let port: u16 = caller.ask(Call::Bind { port: caller.read::<i32>(argument)? as u16 })?;
                caller.write(argument, &i32::from(port))
            }
            Command::Listen => caller.ask(Call::Listen { backlog: argument as i32 }),
            Command::Connect => caller.connect(argument),
            Command::AcceptRequest => caller.accept(argument),
            Command::AcceptRegister => caller.ask(Call::Adopt { cookie: caller.read(argument)? }),
            Command::Send => caller.message(argument, true),
            Command::Receive => caller.message(argument, false),
            Command::Register => caller.register(argument),
            Command::Unregister => {
                let [offset, length] = caller.read(argument)?;
                caller.ask(Call::Unregister { offset, length })
            }
            Command::ReadFrom => caller.ask(Call::Transfer { transfer: caller.read(argument)?, outward: false }),
            Command::WriteTo => caller.ask(Call::Transfer { transfer: caller.read(argument)?, outward: true }),
            Command::VirtualReadFrom => caller.virtual_transfer(caller.read(argument)?, false),
            Command::VirtualWriteTo => caller.virtual_transfer(caller.read(argument)?, true),
            Command::NodeIds => caller.node_ids(argument),
            Command::FenceMark => {
                let abi::FenceMark { flags, mark_address } = caller.read(argument)?;
                caller.write(mark_address, &caller.ask::<i32>(Call::FenceMark { flags })?)
            }
            Command::FenceWait => caller.ask(Call::FenceWait { mark: argument as i32 }),
            Command::FenceSignal => caller.ask(Call::FenceSignal(caller.read(argument)?)),
        }?;
        Ok(0)
    }

    /// Maps the peer's windows at `offset` over `pages`.
    ///
    /// # Safety
    /// Whatever is mapped at `pages` is replaced.
    pub unsafe fn map(&self, descriptor: BorrowedFd, pages: Range<u64>, protection: i32, offset: u64) -> Result<()> {
        let call = Call::Map { offset, length: pages.end - pages.start, protection };
        let (extents, files): (Vec<Extent>, _) =
            self.link.call(Request::Endpoint(self.id, call), &[descriptor], false)?;
        let protection = ProtFlags::from_bits_retain(protection as u32) & (ProtFlags::READ | ProtFlags::WRITE);
        let mut next = pages.start;
        for (extent, file) in extents.iter().zip(files) {
            let (address, length) = (next as *mut c_void, extent.length as usize);
            // SAFETY: the extents add up to `pages`.
            unsafe {
                mmap(address, length, protection, MapFlags::SHARED | MapFlags::FIXED, file, extent.start)?;
                madvise(address, length, Advice::LinuxDontFork)?;
            }
            next += extent.length;
        }
        Ok(())
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        if self.connecting.load(Relaxed) == std::process::id() {
            _ = self.link.ask::<()>(Request::Settle(self.id));
        }
    }
}

/// One `ioctl` in progress.
struct Caller<'a> {
    endpoint: &'a Endpoint,
    descriptor: BorrowedFd<'a>,
    memory: &'a dyn UserMemory,
}

impl Caller<'_> {
    fn checked(&self, address: u64, length: u64, write: bool) -> Result<Range<u64>> {
        let range = address..address.checked_add(length).ok_or(Errno::FAULT)?;
        if length == 0 || self.memory.allows(range.clone(), write) { Ok(range) } else { Err(Errno::FAULT) }
    }

    fn read<T: FromBytes>(&self, address: u64) -> Result<T> {
        self.checked(address, size_of::<T>() as u64, false)?;
        // SAFETY: the bytes are readable, and any bytes are a `T`.
        Ok(unsafe { (address as *const T).read_unaligned() })
    }

    fn write<T: IntoBytes + Immutable + ?Sized>(&self, address: u64, value: &T) -> Result<()> {
        let bytes = value.as_bytes();
        self.checked(address, bytes.len() as u64, true)?;
        // SAFETY: the bytes are writable.
        unsafe { (address as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn call<T: DeserializeOwned>(&self, call: Call, files: &[BorrowedFd]) -> Result<(T, Vec<OwnedFd>)> {
        let files = [&[self.descriptor], files].concat();
        self.endpoint.link.call(Request::Endpoint(self.endpoint.id, call), &files, true)
    }

    fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        Ok(self.call(call, &[])?.0)
    }

    fn connect(&self, argument: u64) -> Result<()> {
        let abi::Connect { peer, .. } = self.read(argument)?;
        let own = self.ask(Call::Connect(peer));
        self.endpoint.connecting.store(if own == Err(Errno::INPROGRESS) { std::process::id() } else { 0 }, Relaxed);
        self.write(argument, &abi::Connect { own: own?, peer })
    }

    fn accept(&self, argument: u64) -> Result<()> {
        let abi::Accept { flags, .. } = self.read(argument)?;
        if flags & !BLOCK != 0 {
            return Err(Errno::INVAL);
        }
        let (peer, cookie) = self.ask(Call::Accept { blocks: flags == BLOCK })?;
        self.write(argument, &abi::Accept { flags, peer, cookie })
    }

    fn message(&self, argument: u64, outward: bool) -> Result<()> {
        let abi::Message { address, length, flags, .. } = self.read(argument)?;
        let blocks = flags & BLOCK != 0;
        if length < 0 || (length > 0 && flags != 0 && !blocks) {
            return Err(Errno::INVAL);
        }
        let Range { mut start, end } = self.checked(address, length as u64, !outward)?;
        let lock = if outward { &self.endpoint.sending } else { &self.endpoint.receiving };
        let _alone = lock.lock().unwrap_or_else(PoisonError::into_inner);
        while start < end {
            let length = RING_BYTES.min((end - start) as usize);
            let moved = if outward {
                // SAFETY: checked above.
                let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, length) }.to_vec();
                self.ask(Call::Send { bytes, blocks })
            } else {
                self.ask(Call::Receive { length, blocks }).and_then(|Moved::<Vec<u8>> { what, cut_short }| {
                    self.write(start, &what[..]).map(|()| Moved { what: what.len(), cut_short })
                })
            };
            match moved {
                Ok(moved) => {
                    start += moved.what as u64;
                    if moved.cut_short || !blocks {
                        break;
                    }
                }
                Err(error) if start == address => return Err(error),
                Err(_) => break,
            }
        }
        self.write(argument + offset_of!(abi::Message, done) as u64, &((start - address) as i32))
    }

    fn register(&self, argument: u64) -> Result<()> {
        let window: abi::Register = self.read(argument)?;
        let is_fixed = window.flags == abi::MAP_FIXED;
        let end = (window.offset as i64).checked_add_unsigned(window.length).filter(|_| window.offset as i64 >= 0);
        if (window.flags != 0 && !is_fixed)
            || window.protection & !(abi::PROT_READ | abi::PROT_WRITE) != 0
            || window.length == 0
            || !(window.address | window.length).is_multiple_of(PAGE)
            || (is_fixed && (!window.offset.is_multiple_of(PAGE) || end.is_none()))
        {
            return Err(Errno::INVAL);
        }
        let range = self.checked(window.address, window.length, window.protection & abi::PROT_WRITE != 0)?;
        // SAFETY: the range is the caller's, which keeps other threads off it, as the crate's description asks.
        let (files, extents): (Vec<_>, _) = unsafe { pages::pin(&self.endpoint.link, range) }?.into_iter().unzip();
        let files: Vec<_> = files.iter().map(AsFd::as_fd).collect();
        let offset: u64 = self.call(Call::Register(window, extents), &files)?.0;
        self.write(argument + offset_of!(abi::Register, chosen_offset) as u64, &offset)
    }

    fn virtual_transfer(&self, transfer: abi::Transfer, outward: bool) -> Result<()> {
        self.checked(transfer.address, transfer.length, !outward)?;
        let is_late = transfer.flags & (abi::RMA_SYNC | abi::RMA_USECPU) == 0;
        let turn = is_late.then(|| socket_pair(SocketType::STREAM)).transpose()?;
        let theirs = turn.as_ref().map(|(_, theirs)| theirs.as_fd());
        let (extents, files): (Vec<Extent>, _) =
            self.call(Call::VirtualTransfer { transfer, outward }, theirs.as_slice())?;
        let copy = move || {
            let mut address = transfer.address;
            extents.iter().zip(&files).try_for_each(|(&extent, file)| {
                address += extent.length;
                // SAFETY: checked above, and the caller leaves the memory to the transfer until it is over.
                unsafe { pages::copy(file, extent, address - extent.length, outward) }
            })
        };
        let Some((ours, _)) = turn else { return copy() };
        let late = move || {
            if retry_on_intr(|| rustix::io::read(&ours, &mut [0])) == Ok(1) {
                _ = copy();
            }
            _ = net::shutdown(&ours, Shutdown::Both);
        };
        std::thread::Builder::new().spawn(late).map(drop).map_err(|_| Errno::NOMEM)
    }

    fn node_ids(&self, argument: u64) -> Result<()> {
        let (room_field, own_field) = if self.endpoint.link.flavour == Flavour::Mpss3 { (8, 16) } else { (16, 8) };
        let room = self.read::<i32>(argument + room_field)?.max(0) as usize;
        let nodes: Vec<u16> = self.endpoint.link.ask(Request::Nodes)?;
        self.write(self.read(argument)?, &nodes[..room.min(nodes.len())])?;
        self.write(self.read(argument + own_field)?, &self.endpoint.node)?;
        self.write(argument + room_field, &(nodes.len() as i32))
    }
}
