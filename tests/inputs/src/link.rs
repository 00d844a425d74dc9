//! A link within one process: a socket pair, and plain copies.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use scoria_core::abi::HOST_MEMORY;
use scoria_core::platform::{Platform, Task};
use scoria_core::wire::{CardLink, Channel, Fault, HostLink, Link};
use scoria_os_linux::base;
use scoria_os_linux::host::Host;
use scoria_os_linux::host::link::map_for_card;

pub const CARD_BYTES: u64 = 64 << 20;

/// What one end has done.
#[derive(Default)]
pub struct Tally {
    pub shared_bytes: AtomicU64,
    pub read_bytes: AtomicU64,
    pub sends: AtomicU64,
    pub shares: AtomicU64,
    pub must_not_seal: AtomicBool,
    /// While a test sets the first, sharing and unsharing take as long as gigabytes would. They then set the second.
    pub must_stall: AtomicBool,
    pub has_stalled: AtomicBool,
    /// The address and size of each range that the host has mapped, which [`Shared`] leaves in place.
    host_pages: Mutex<Vec<(u64, u64)>>,
}

impl Drop for Tally {
    fn drop(&mut self) {
        for &(address, bytes) in self.host_pages.get_mut().unwrap().iter() {
            let start = NonNull::new(ptr::with_exposed_provenance_mut(address as usize)).unwrap();
            // SAFETY: both ends are gone, and neither has unmapped these pages.
            unsafe { base::unmap(start, bytes as usize) }
        }
    }
}

impl Tally {
    fn stall(&self) {
        while self.must_stall.load(Relaxed) {
            self.has_stalled.store(true, Relaxed);
            thread::sleep(Duration::from_millis(1));
        }
    }
}

pub struct End<'t> {
    socket: UnixStream,
    tally: &'t Tally,
}

pub fn pair<'t>(host: &'t Tally, card: &'t Tally) -> (End<'t>, End<'t>) {
    let (first, second) = UnixStream::pair().unwrap();
    (End { socket: first, tally: host }, End { socket: second, tally: card })
}

fn copy(source: u64, destination: u64, bytes: u64) {
    let [source, destination] =
        [source, destination].map(|address| ptr::with_exposed_provenance_mut::<u8>(address as usize));
    // SAFETY: both ends copy only between pages that are mapped in this process.
    unsafe { destination.copy_from(source, bytes as usize) }
}

impl Channel for End<'_> {
    fn send(&self, bytes: &[u8], deadline: u64) -> Result<(), Fault> {
        self.tally.sends.fetch_add(1, Relaxed);
        self.socket.set_write_timeout(Some(Duration::from_nanos(deadline.saturating_sub(base::now()).max(1)))).unwrap();
        let sent = (&self.socket).write_all(bytes);
        sent.map_err(|error| if error.kind() == ErrorKind::WouldBlock { Fault::Timeout } else { Fault::Closed })
    }

    fn receive(&self, mut bytes: &mut [u8], deadline: u64) -> Result<(), Fault> {
        while !bytes.is_empty() {
            self.wait_to_receive(deadline)?;
            match (&self.socket).read(bytes) {
                Ok(count @ 1..) => bytes = &mut bytes[count..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return Err(Fault::Closed),
            }
        }
        Ok(())
    }
}

// SAFETY: copies are plain.
unsafe impl Link for End<'_> {
    fn wait_to_receive(&self, deadline: u64) -> Result<(), Fault> {
        let left = base::timespec(deadline.saturating_sub(base::now()));
        let ready = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&left)).unwrap();
        if ready > 0 { Ok(()) } else { Err(Fault::Timeout) }
    }

    unsafe fn share(&self, _: u64, bytes: u64) -> Result<(), Fault> {
        self.tally.stall();
        self.tally.shares.fetch_add(1, Relaxed);
        self.tally.shared_bytes.fetch_add(bytes, Relaxed);
        Ok(())
    }

    fn unshare(&self, _: u64, bytes: u64) {
        self.tally.stall();
        self.tally.shared_bytes.fetch_sub(bytes, Relaxed);
    }

    fn write(&self, local: u64, remote: u64, bytes: u64) -> Result<(), Fault> {
        copy(local, remote, bytes);
        Ok(())
    }
}

// SAFETY: these are the driver's own mappings.
unsafe impl HostLink for End<'_> {
    fn map(&self, bytes: u64) -> Option<u64> {
        map_for_card(bytes).inspect(|&address| self.tally.host_pages.lock().unwrap().push((address, bytes)))
    }

    fn is_inherited(&self) -> bool {
        false
    }
}

// SAFETY: the host's pages are in this process already, and the interpreter needs no executable ones.
unsafe impl CardLink for End<'_> {
    fn memory(&self) -> (u64, u64) {
        (CARD_BYTES, CARD_BYTES - self.tally.shared_bytes.load(Relaxed))
    }

    fn map(&self, bytes: u64) -> Option<u64> {
        Some(base::map(bytes as usize)?.as_ptr().expose_provenance() as u64)
    }

    unsafe fn map_host(&self, _: u64, _: u64) -> bool {
        true
    }

    unsafe fn seal(&self, _: u64, _: u64) -> bool {
        !self.tally.must_not_seal.load(Relaxed)
    }

    unsafe fn read(&self, local: u64, remote: u64, bytes: u64) -> Result<(), Fault> {
        self.tally.read_bytes.fetch_add(bytes, Relaxed);
        copy(remote, local, bytes);
        Ok(())
    }
}

/// The platform of both ends. The host's pages stay mapped, as on a real link they do for whichever end still has them.
pub struct Shared;

// SAFETY: it is `Host`, but for keeping some pages.
unsafe impl Platform for Shared {
    type Thread = <Host as Platform>::Thread;

    fn map(bytes: usize) -> Option<NonNull<u8>> {
        Host::map(bytes)
    }

    unsafe fn unmap(start: NonNull<u8>, bytes: usize) {
        if !HOST_MEMORY.contains(&(start.as_ptr().addr() as u64)) {
            // SAFETY: the caller's promises are the same.
            unsafe { Host::unmap(start, bytes) }
        }
    }

    unsafe fn spawn<T: Task>(task: &T) -> Option<Self::Thread> {
        // SAFETY: the caller's promises are the same.
        unsafe { Host::spawn(task) }
    }

    fn join(thread: Self::Thread) {
        Host::join(thread);
    }

    fn wait(word: &AtomicU32, expected: u32, deadline: u64) {
        Host::wait(word, expected, deadline);
    }

    fn wake_all(word: &AtomicU32) {
        Host::wake_all(word);
    }

    fn now() -> u64 {
        Host::now()
    }

    fn contain(work: impl FnOnce()) -> bool {
        Host::contain(work)
    }
}
