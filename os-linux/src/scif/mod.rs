//! SCIF, the kernel's link between a host and its Xeon Phi cards.
//!
//! No request here blocks on the peer. Waiting is by `poll`, so that every wait has a deadline.

mod card;
mod request;

use request::{Driver, Request};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, Result, retry_on_intr};
use scoria_core::platform::FOREVER;
use scoria_core::wire::{Channel, Fault, Link};

use crate::base;

/// The host is node 0, and card `micN` is node N + 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Address {
    pub node: u16,
    pub port: u16,
}

/// One end of a connection, or a listener. Waits that reach their deadline fail with `TIMEDOUT`.
pub struct Endpoint {
    file: OwnedFd,
    driver: Driver,
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Endpoint {
    pub fn open() -> Result<Self> {
        match Self::open_with(Driver::Mpss3) {
            Err(Errno::NOENT) => Self::open_with(Driver::Mainline),
            opened => opened,
        }
    }

    fn open_with(driver: Driver) -> Result<Self> {
        // Only connecting heeds `NONBLOCK`.
        let flags = OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK;
        Ok(Self { file: rustix::fs::open(driver.path(), flags, Mode::empty())?, driver })
    }

    /// # Safety
    /// As for [`Driver::call`].
    unsafe fn call<T>(&self, request: Request, argument: &mut T) -> Result<()> {
        // SAFETY: the caller's promises are the same.
        retry_on_intr(|| unsafe { self.driver.call(self.as_fd(), request, argument) })
    }

    /// Takes `port`, or any free one for zero, and returns it.
    pub fn bind(&self, port: u16) -> Result<u16> {
        let mut port = u64::from(port);
        // SAFETY: the kernel rewrites the low half.
        unsafe { self.call(Request::Bind, &mut port) }?;
        Ok(port as u16)
    }

    pub fn listen(&self, backlog: u16) -> Result<()> {
        request::listen(self.as_fd(), backlog)
    }

    pub fn accept(&self, deadline: u64) -> Result<(Self, Address)> {
        loop {
            self.wait_for(PollFlags::IN, deadline)?;
            // Opened first, since the kernel keeps a connection that is accepted and never adopted.
            let endpoint = Self::open_with(self.driver)?;
            let mut accept = request::Accept::default();
            // SAFETY: each argument is its request's, and names no memory.
            unsafe {
                match self.call(Request::Accept, &mut accept) {
                    Err(Errno::AGAIN) if base::now() >= deadline => return Err(Errno::TIMEDOUT),
                    Err(Errno::AGAIN) => continue,
                    accepted => accepted?,
                }
                endpoint.call(Request::Adopt, &mut accept.cookie)?;
            }
            return Ok((endpoint, accept.peer));
        }
    }

    /// The kernel binds the endpoint if need be.
    pub fn connect(&self, peer: Address, deadline: u64) -> Result<()> {
        loop {
            // SAFETY: the argument is the request's. Asking again gives the outcome of the first request.
            match unsafe { self.call(Request::Connect, &mut request::Connect { peer, ..Default::default() }) } {
                Err(Errno::INPROGRESS) => self.wait_for(PollFlags::OUT, deadline).inspect_err(|_| self.linger())?,
                outcome => return outcome,
            };
        }
    }

    /// The last close of an endpoint waits until its connection is accepted, or for half a minute. So that falls to
    /// a thread which nobody waits for.
    fn linger(&self) {
        #[cfg(feature = "host")]
        if let Ok(file) = self.file.try_clone() {
            let copy = Self { file, driver: self.driver };
            _ = std::thread::Builder::new().spawn(move || copy.wait_for(PollFlags::OUT, FOREVER));
        }
    }

    /// Returns what has happened: one of `wanted`, a hang-up or an error.
    fn wait_for(&self, wanted: PollFlags, deadline: u64) -> Result<PollFlags> {
        let mut files = [PollFd::new(self, wanted)];
        let ready = retry_on_intr(|| {
            let left = (deadline != FOREVER).then(|| base::timespec(deadline.saturating_sub(base::now())));
            poll(&mut files, left.as_ref())
        })?;
        if ready == 0 { Err(Errno::TIMEDOUT) } else { Ok(files[0].revents()) }
    }

    /// Returns how many bytes there was room for, which may be none.
    pub fn try_send(&self, bytes: &[u8]) -> Result<usize> {
        // SAFETY: sending only reads the bytes.
        unsafe { self.try_move(Request::Send, bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// Returns how many bytes had arrived, which may be none.
    pub fn try_receive(&self, bytes: &mut [u8]) -> Result<usize> {
        // SAFETY: the bytes are this call's to write.
        unsafe { self.try_move(Request::Receive, bytes.as_mut_ptr(), bytes.len()) }
    }

    unsafe fn try_move(&self, request: Request, start: *mut u8, len: usize) -> Result<usize> {
        let (address, bytes) = (start.expose_provenance() as u64, len.try_into().unwrap_or(i32::MAX));
        let mut message = request::Message { address, bytes, ..Default::default() };
        // SAFETY: the caller's memory is fit for the request.
        unsafe { self.call(request, &mut message) }?;
        usize::try_from(message.moved).ok().filter(|&moved| moved <= len).ok_or(Errno::IO)
    }

    /// Calls `step` with the count so far, until that is `len`.
    fn move_all(
        &self,
        len: usize,
        wanted: PollFlags,
        deadline: u64,
        mut step: impl FnMut(usize) -> Result<usize>,
    ) -> Result<()> {
        let (mut done, mut happened) = (0, wanted);
        while done < len {
            match step(done)? {
                0 if !happened.contains(wanted) => return Err(Errno::CONNRESET),
                0 if base::now() >= deadline => return Err(Errno::TIMEDOUT),
                0 => happened = self.wait_for(wanted, deadline)?,
                moved => done += moved,
            }
        }
        Ok(())
    }

    /// Pins whole pages, and opens them to the peer as a window whose offset is their address.
    ///
    /// # Safety
    /// The pages must be the caller's, and hold nothing that the peer may not read and write.
    unsafe fn register(&self, address: u64, bytes: u64) -> Result<()> {
        let (protection, flags) = (request::READ_AND_WRITE, request::FIXED_OFFSET);
        let mut window = request::Register { address, bytes, offset: address, protection, flags, chosen_offset: 0 };
        // SAFETY: as the caller promises.
        unsafe { self.call(Request::Register, &mut window) }
    }

    /// Closes a whole window. Its pages stay pinned while the peer maps them or a transfer uses them.
    fn unregister(&self, address: u64, bytes: u64) -> Result<()> {
        // SAFETY: the argument is the request's, and names no memory.
        unsafe { self.call(Request::Unregister, &mut request::Unregister { offset: address, bytes }) }
    }

    /// Copies from the peer's windows to ours, and returns when that is over.
    ///
    /// # Safety
    /// The local bytes must be the caller's to write.
    unsafe fn read_from(&self, local: u64, remote: u64, bytes: u64) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.call(Request::ReadFrom, &mut transfer(local, remote, bytes, 0)) }
    }

    /// Copies from our windows to the peer's, and returns when that is over.
    fn write_to(&self, local: u64, remote: u64, bytes: u64) -> Result<()> {
        /// Up to this, the host's write-combined stores are quicker than a round through the DMA engine.
        const SHORT_BYTES: u64 = 4 << 10;
        let flags = if cfg!(feature = "host") && bytes <= SHORT_BYTES { request::BY_PROCESSOR } else { 0 };
        // SAFETY: the argument is the request's, and only the peer's memory is written.
        unsafe { self.call(Request::WriteTo, &mut transfer(local, remote, bytes, flags)) }
    }
}

fn transfer(local_offset: u64, remote_offset: u64, bytes: u64, flags: i32) -> request::Transfer {
    request::Transfer { local_offset, remote_offset, bytes, flags: flags | request::SYNCHRONOUS, ..Default::default() }
}

fn fault(error: Errno) -> Fault {
    match error {
        Errno::TIMEDOUT => Fault::Timeout,
        Errno::NOMEM => Fault::Exhausted,
        // The peer named a window that is not there.
        Errno::NXIO => Fault::Malformed,
        _ => Fault::Closed,
    }
}

impl Channel for Endpoint {
    fn send(&self, bytes: &[u8], deadline: u64) -> core::result::Result<(), Fault> {
        self.move_all(bytes.len(), PollFlags::OUT, deadline, |done| self.try_send(&bytes[done..])).map_err(fault)
    }

    fn receive(&self, bytes: &mut [u8], deadline: u64) -> core::result::Result<(), Fault> {
        self.move_all(bytes.len(), PollFlags::IN, deadline, |done| self.try_receive(&mut bytes[done..])).map_err(fault)
    }
}

// SAFETY: transfers are synchronous.
unsafe impl Link for Endpoint {
    fn wait_to_receive(&self, deadline: u64) -> core::result::Result<(), Fault> {
        self.wait_for(PollFlags::IN, deadline).map(drop).map_err(fault)
    }

    unsafe fn share(&self, address: u64, bytes: u64) -> core::result::Result<(), Fault> {
        // SAFETY: the caller's promises are the same.
        match unsafe { self.register(address, bytes) } {
            // The pages could not all be pinned, or that would pass the limit on locked memory.
            Err(Errno::FAULT | Errno::AGAIN) => Err(Fault::Exhausted),
            registered => registered.map_err(fault),
        }
    }

    fn unshare(&self, address: u64, bytes: u64) {
        // This fails once the connection has ended, and then closing the endpoint unpins the pages.
        _ = self.unregister(address, bytes);
    }

    fn write(&self, local: u64, remote: u64, bytes: u64) -> core::result::Result<(), Fault> {
        self.write_to(local, remote, bytes).map_err(fault)
    }
}
