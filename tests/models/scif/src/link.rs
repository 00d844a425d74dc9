//! The way to the fabric, from any process.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::{fs, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, AddressFamily, RecvFlags, Shutdown, SocketAddrUnix, SocketFlags, SocketType};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::protocol::{self, Envelope, MESSAGE_BYTES, Request};
use crate::{Action, Errno, Flavour, Note, Report, Result};

const FILE_NAME: &str = ".scif";
/// The most that a socket takes at once by default.
const REPORT_BYTES: usize = 208 << 10;
const F_SETSIG: i32 = 10;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link {
    pub flavour: Flavour,
    name: u64,
    pub(crate) key: u64,
}

impl Link {
    pub(crate) fn new(flavour: Flavour) -> Self {
        Self { flavour, name: fastrand::u64(..), key: fastrand::u64(..) }
    }

    /// Leaves the link in the root of a tree, for `load`.
    pub fn save(&self, root: &Path) -> io::Result<()> {
        fs::write(root.join(FILE_NAME), protocol::encode(self))
    }

    pub fn load(root: &Path) -> io::Result<Self> {
        postcard::from_bytes(&fs::read(root.join(FILE_NAME))?).map_err(io::Error::other)
    }

    /// The link of the `scoria-sim phi` that this process runs under.
    pub fn of_this_machine() -> io::Result<Self> {
        let link = std::env::var_os("SCORIA_SIM_ROOT").and_then(|root| Self::load(root.as_ref()).ok());
        link.ok_or_else(|| io::Error::other("this must run under `scoria-sim phi`"))
    }

    /// Returns once it has happened: killed processes are then gone.
    pub fn act(&self, card: u16, action: Action) -> Result<()> {
        self.ask(Request::Act { card, action })
    }

    pub fn report(&self) -> Result<Report> {
        self.ask(Request::Report)
    }

    pub fn note(&self, note: Note) -> Result<()> {
        self.ask(Request::Note(note))
    }

    /// How many bytes of a card's memory [`Action::Occupy`] has taken.
    pub fn occupied(&self, card: u16) -> Result<u64> {
        self.ask(Request::Occupied { card })
    }

    /// Makes this a process of that card, which dies with it. A forked child attaches anew, and names the boot that
    /// its parent got. Gives the card's boot, and a descriptor that must stay open in this process alone.
    pub fn attach(&self, card: u16, boot: Option<u64>, user: u32) -> Result<(u64, OwnedFd)> {
        let (boot, mut files) = self.call(Request::Attach { card, boot, user }, &[], false)?;
        let lifeline = files.pop().ok_or(Errno::NODEV)?;
        // The kernel then kills us when the fabric's end of the pipe closes, even if the fabric itself was killed.
        let process = std::process::id() as i32;
        for (command, value) in [(libc::F_SETOWN, process), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)] {
            // SAFETY: these commands take an integer.
            if unsafe { libc::fcntl(lifeline.as_raw_fd(), command, value) } != 0 {
                return Err(Errno::NODEV);
            }
        }
        match poll(&mut [PollFd::new(&lifeline, PollFlags::IN)], Some(&Timespec::default()))? {
            0 => Ok((boot, lifeline)),
            _ => Err(Errno::NODEV),
        }
    }

    pub(crate) fn socket(&self) -> Result<(OwnedFd, SocketAddrUnix)> {
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        Ok((socket, SocketAddrUnix::new_abstract_name(format!("scoria-scif-{:016x}", self.name).as_bytes())?))
    }

    pub(crate) fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        Ok(self.call(request, &[], false)?.0)
    }

    pub(crate) fn call<T: DeserializeOwned>(
        &self,
        request: Request,
        files: &[BorrowedFd],
        interruptible: bool,
    ) -> Result<(T, Vec<OwnedFd>)> {
        let room = if matches!(request, Request::Report | Request::Stop) { REPORT_BYTES } else { MESSAGE_BYTES };
        let (process, thread) = (std::process::id() as i32, rustix::thread::gettid().as_raw_nonzero().get());
        let envelope = protocol::encode(&Envelope { key: self.key, process, thread, request });
        let (socket, address) = self.socket()?;
        net::connect(&socket, &address).map_err(|_| Errno::NODEV)?;
        let (answers, theirs) = protocol::socket_pair(SocketType::SEQPACKET)?;
        protocol::send(socket, &envelope, &[&[theirs.as_fd()], files].concat())?;
        drop(theirs);
        loop {
            match protocol::receive::<std::result::Result<T, i32>>(&answers, room, RecvFlags::empty()) {
                // The fabric answers that with EINTR, unless it has already done the work.
                Err(Errno::INTR) if interruptible => net::shutdown(&answers, Shutdown::Write)?,
                Err(Errno::INTR) => {}
                received => {
                    let (answer, files) = received?;
                    return Ok((answer.map_err(Errno::from_raw_os_error)?, files));
                }
            }
        }
    }
}
